/* Requests made from examples, and how their results are compared. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/selftest/selftest.h"
#include "kernels/common/element.h"

gpud_status call_extend(struct call *call, gpud_client *client, gpud_place place, const char *op,
                        const struct example *example, size_t fed) {
    const gpud_schema *schema;
    gpud_value inputs[GPUD_MAX_OPERANDS];
    gpud_status status = gpud_describe(client, place, op, &schema);
    for (size_t i = 0; !status && i < example->input_count; i++) {
        inputs[i] = call->values[0];
        if (i != fed)
            status = gpud_request_input(call->request, &example->inputs[i], &inputs[i]);
    }
    if (status)
        return status;
    call->output_count = schema->output_count;
    status =
        gpud_request_step(call->request, op, inputs, example->input_count, example->attrs.items,
                          example->attrs.count, call->values, call->output_count);
    while (!status && call->values[call->output_count - 1] == GPUD_NO_VALUE)
        call->output_count--;
    return status;
}

gpud_status call_build(struct call *call, gpud_client *client, gpud_place place, const char *op,
                       const struct example *example) {
    *call = (struct call){.result = {sizeof call->result}};
    gpud_options options = {sizeof options, .place = place};
    gpud_status status = gpud_request_new(client, &options, &call->request);
    return status ? status : call_extend(call, client, place, op, example, SIZE_MAX);
}

gpud_status call_seal(struct call *call) {
    static uint8_t garbage; /* It differs each time, so that no unwritten output can pass. */
    garbage += 0x35;
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < call->output_count; i++) {
        gpud_tensor *output = &call->outputs[i];
        if ((status = gpud_request_shape(call->request, call->values[i], output)))
            break;
        size_t bytes = gpud_tensor_bytes(output);
        if (!(output->data = malloc(bytes + 1)))
            return GPUD_NO_MEMORY;
        memset(output->data, garbage, bytes);
        status = gpud_request_output(call->request, call->values[i], output);
    }
    return status;
}

gpud_status call_run(struct call *call) {
    gpud_status status = call_seal(call);
    if (!status)
        status = gpud_request_run(call->request);
    return status ? status : gpud_wait(call->request, 0, &call->result);
}

gpud_status subject_run(struct subject *subject, const char *op, const struct example *example,
                        struct call *call) {
    gpud_status status = call_build(call, subject->client, subject->place, op, example);
    return status ? status : call_run(call);
}

gpud_status subject_run_oracle(struct subject *subject, const struct example *example,
                               struct call *call) {
    gpud_status status =
        call_build(call, subject->client, subject->oracle_place, subject->oracle, example);
    return status ? status : call_run(call);
}

void call_free(struct call *call) {
    gpud_request_free(call->request);
    for (size_t i = 0; i < GPUD_MAX_OPERANDS; i++)
        free(call->outputs[i].data);
    *call = (struct call){0};
}

static bool have_one_layout(const gpud_tensor *a, const gpud_tensor *b) {
    return a->dtype == b->dtype && a->rank == b->rank &&
           memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

bool calls_are_identical(const struct call *a, const struct call *b) {
    for (size_t i = 0; i < a->output_count; i++) {
        const gpud_tensor *output = &a->outputs[i];
        if (!have_one_layout(output, &b->outputs[i]) ||
            memcmp(output->data, b->outputs[i].data, gpud_tensor_bytes(output)) != 0)
            return false;
    }
    return true;
}

static struct tolerance usual_tolerance(gpud_dtype dtype) {
    double bound = dtype == GPUD_F16    ? 4e-3
                   : dtype == GPUD_BF16 ? 3e-2
                   : dtype == GPUD_F32  ? 1e-4
                   : dtype == GPUD_F64  ? 1e-10
                                        : 0;
    return (struct tolerance){.abs = bound, .rel = bound};
}

/* Infinite if only one is finite. A double does not hold every 64-bit integer. */
static double distance(const gpud_tensor *got, const gpud_tensor *want, int64_t index) {
    if (got->dtype == GPUD_I64) {
        __int128 a = ((const int64_t *)got->data)[index], b = ((const int64_t *)want->data)[index];
        return fabs((double)(a - b));
    }
    if (got->dtype == GPUD_U64) {
        __int128 a = ((const uint64_t *)got->data)[index],
                 b = ((const uint64_t *)want->data)[index];
        return fabs((double)(a - b));
    }
    double a = element_get(got, index), b = element_get(want, index);
    if (a == b || (isnan(a) && isnan(b)))
        return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

/* The error as a fraction of the tolerance, and words for it. */
static double fraction_of(const gpud_tensor *got, const gpud_tensor *want,
                          const struct tolerance *tolerance, char words[160]) {
    double worst = 0, error = 0, size = 0;
    bool is_by_element = !tolerance->l2 || tolerance->abs || tolerance->rel;
    for (int64_t i = 0, count = gpud_tensor_elements(got); i < count; i++) {
        double wanted = element_get(want, i), off = distance(got, want, i);
        double magnitude = isfinite(wanted) ? fabs(wanted) : 0;
        double bound = tolerance->abs + tolerance->rel * magnitude;
        error += off * off;
        size += magnitude * magnitude;
        if (!is_by_element || off == 0 || off <= worst * bound)
            continue;
        worst = off / bound;
        snprintf(words, 160, "has %.17g at %" PRId64 ", not %.17g within %.3g", element_get(got, i),
                 i, wanted, bound);
        if (worst > 1)
            return worst;
    }
    double relative = error == 0 ? 0 : sqrt(error / size);
    if (!tolerance->l2 || relative <= worst * tolerance->l2)
        return worst;
    snprintf(words, 160, "has a relative L2 error of %.3g, above %.3g", relative, tolerance->l2);
    return relative / tolerance->l2;
}

bool calls_agree(const struct call *got, const struct call *want, const gpud_schema *schema,
                 const struct tolerance *tolerance, struct score *score, char difference[256]) {
    bool has_elements = false;
    for (size_t i = 0; i < got->output_count; i++) {
        char words[160] = "has another dtype or shape";
        gpud_tensor a = real_parts(&got->outputs[i]), b = real_parts(&want->outputs[i]);
        struct tolerance usual = usual_tolerance(a.dtype);
        double fraction = have_one_layout(&got->outputs[i], &want->outputs[i])
                              ? fraction_of(&a, &b, tolerance->is_given ? tolerance : &usual, words)
                              : INFINITY;
        if (!(fraction <= 1)) {
            snprintf(difference, 256, "%s %s", schema->outputs[i], words);
            return false;
        }
        score->worst = fmax(score->worst, fraction);
        has_elements |= gpud_tensor_elements(&a) > 0;
    }
    score->cases += has_elements;
    return true;
}
