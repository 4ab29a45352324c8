/* Times one operator at one size, on the GPU and on this CPU. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/gpu.h"
#include "kernels/common/element.h"

/* This catches a result that is plainly wrong at a large size. selftest has the fine tolerances. */
#define MOST_DIFFERENCE 0.01

enum memory { ORDINARY, BUFFERS, CONSTANTS, MEMORIES };

struct trial {
    struct gpu_bench *suite;
    struct sweep *sweep;
    struct example example;
    gpud_tensor inputs[MEMORIES][GPUD_MAX_OPERANDS];
    gpud_tensor outputs[CONSTANTS][GPUD_MAX_OPERANDS];
    size_t output_bytes;
    size_t output_count;
};

struct side {
    struct trial *trial;
    gpud_place place;
    enum memory memory;
    gpud_result result;
    struct samples kernel, copy;
    struct gpu_metrics totals; /* After the last run that was counted. */
    double launches;           /* Of that run. */
};

#define fail(trial, ...) \
    (snprintf((trial)->sweep->problem, sizeof(trial)->sweep->problem, __VA_ARGS__), FAILED)

static enum outcome check(const struct trial *trial, gpud_status status) {
    return status ? fail(trial, "%s", gpud_error()) : DONE;
}

static gpud_status find_shapes(struct trial *trial, gpud_request *request) {
    const gpud_schema *schema = trial->sweep->schema;
    const struct example *example = &trial->example;
    gpud_value inputs[GPUD_MAX_OPERANDS], outputs[GPUD_MAX_OPERANDS];
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < example->input_count; i++)
        status = gpud_request_input(request, &example->inputs[i], &inputs[i]);
    if (!status)
        status = gpud_request_step(request, schema->name, inputs, example->input_count,
                                   example->attrs.items, example->attrs.count, outputs,
                                   schema->output_count);
    trial->output_bytes = 0;
    trial->output_count = 0;
    for (size_t i = 0; !status && i < schema->output_count && outputs[i] != GPUD_NO_VALUE; i++) {
        trial->output_count++;
        status = gpud_request_shape(request, outputs[i], &trial->outputs[ORDINARY][i]);
        trial->output_bytes += gpud_tensor_bytes(&trial->outputs[ORDINARY][i]);
    }
    return status;
}

static enum outcome read_example(struct trial *trial, size_t input_bytes) {
    const gpud_schema *schema = trial->sweep->schema;
    if (!example_read(&trial->example, schema, schema->examples[0], 0, input_bytes))
        return fail(trial, "its example is not valid: %s", trial->example.problem);
    gpud_request *request = NULL;
    gpud_status status =
        gpud_request_new(trial->suite->bench->client,
                         &(gpud_options){sizeof(gpud_options), .place = GPUD_ON_GPU}, &request);
    enum outcome outcome = check(trial, status ? status : find_shapes(trial, request));
    gpud_request_free(request);
    return outcome;
}

/* The first reading only tells what fraction of the bytes the inputs take. */
static enum outcome choose_size(struct trial *trial, size_t bytes) {
    if (read_example(trial, bytes))
        return FAILED;
    double inputs = (double)trial->example.bytes;
    double fraction = inputs / fmax(1, inputs + (double)trial->output_bytes);
    return read_example(trial, (size_t)(fraction * (double)bytes));
}

static enum outcome make_buffer(const struct trial *trial, gpud_tensor like, gpud_tensor *buffer) {
    size_t bytes = gpud_tensor_bytes(&like);
    *buffer = like;
    buffer->data = NULL;
    return check(trial, gpud_alloc(bytes ? bytes : 1, &buffer->data));
}

static enum outcome make_tensors(struct trial *trial) {
    if (!example_fill(&trial->example, 1))
        return fail(trial, "cannot make its inputs: %s", trial->example.problem);
    for (size_t i = 0; i < trial->example.input_count; i++) {
        gpud_tensor input = trial->inputs[ORDINARY][i] = trial->example.inputs[i];
        if (make_buffer(trial, input, &trial->inputs[BUFFERS][i]) ||
            check(trial, gpud_constant(&input, &trial->inputs[CONSTANTS][i])))
            return FAILED;
        memcpy(trial->inputs[BUFFERS][i].data, input.data, gpud_tensor_bytes(&input));
    }
    for (size_t i = 0; i < trial->output_count; i++) {
        gpud_tensor *output = &trial->outputs[ORDINARY][i];
        if (make_buffer(trial, *output, &trial->outputs[BUFFERS][i]))
            return FAILED;
        memset(trial->outputs[BUFFERS][i].data, 0xff, gpud_tensor_bytes(output));
        if (!(output->data = malloc(gpud_tensor_bytes(output) + 1)))
            return fail(trial, "out of memory");
    }
    return DONE;
}

static void release(struct trial *trial) {
    for (size_t i = 0; i < GPUD_MAX_OPERANDS; i++) {
        gpud_free(trial->inputs[BUFFERS][i].data);
        gpud_free(trial->inputs[CONSTANTS][i].data);
        gpud_free(trial->outputs[BUFFERS][i].data);
        free(trial->outputs[ORDINARY][i].data);
    }
    example_free(&trial->example);
}

static enum outcome run(void *context) {
    struct side *side = context;
    struct trial *trial = side->trial;
    const gpud_schema *schema = trial->sweep->schema;
    const struct example *example = &trial->example;
    gpud_options options = {sizeof options, .place = side->place,
                            .timeout = side->place == GPUD_ON_GPU ? MOST_REQUEST_SECONDS : 0};
    side->result.size = sizeof side->result;
    return check(trial,
                 gpud_run(trial->suite->bench->client, schema->name, trial->inputs[side->memory],
                          example->input_count, example->attrs.items, example->attrs.count,
                          trial->outputs[side->memory == ORDINARY ? ORDINARY : BUFFERS],
                          trial->output_count, &options, &side->result));
}

static enum outcome run_with_metrics(void *context) {
    struct side *side = context;
    struct trial *trial = side->trial;
    struct gpu_bench *suite = trial->suite;
    const char *op = trial->sweep->schema->name;
    struct gpu_metrics before, after;
    if (check(trial, gpu_metrics_read(suite->bench->client, op, &before)) || run(side) ||
        check(trial, gpu_metrics_read(suite->bench->client, op, &after)))
        return FAILED;
    suite->has_moved |= strcmp(side->result.device_name, suite->device) != 0;
    if (after.requests != before.requests + 1) {
        suite->is_disturbed = true;
        return DONE;
    }
    side->totals = after;
    side->launches = after.launches - before.launches;
    /* A tiny request has no events. Its copies are then given no time, and its compute time is the
     * whole request's by the host's clock. */
    if (after.copy == before.copy)
        return DONE;
    if (samples_add(&side->kernel, after.compute - before.compute) ||
        samples_add(&side->copy, after.copy - before.copy))
        return fail(trial, "out of memory");
    return DONE;
}

/* Relative, in the Euclidean norm. */
static double difference(const gpud_tensor *got_tensor, const gpud_tensor *wanted_tensor) {
    gpud_tensor got = real_parts(got_tensor), wanted = real_parts(wanted_tensor);
    double error = 0, size = 0;
    for (int64_t i = 0, count = gpud_tensor_elements(&got); i < count; i++) {
        double a = element_get(&got, i), b = element_get(&wanted, i);
        if (a != b && !(isnan(a) && isnan(b)))
            error += (a - b) * (a - b);
        if (isfinite(b))
            size += b * b;
    }
    return error == 0 ? 0 : sqrt(error / size);
}

static enum outcome compare_outputs(const struct trial *trial) {
    const gpud_schema *schema = trial->sweep->schema;
    for (size_t i = 0; i < trial->output_count; i++) {
        double found = difference(&trial->outputs[BUFFERS][i], &trial->outputs[ORDINARY][i]);
        if (!(found <= MOST_DIFFERENCE))
            return fail(trial, "%s differs from the CPU's by %.3g of its norm, with %.300s",
                        schema->outputs[i], found, trial->example.text);
    }
    return DONE;
}

static enum outcome compare_with_cpu(struct trial *trial, struct point *point) {
    struct side cpu = {trial, GPUD_ON_LOCAL, ORDINARY}, chosen = {trial, GPUD_ON_AUTO, BUFFERS};
    if (run(&cpu) || compare_outputs(trial) || run(&chosen))
        return FAILED;
    point->auto_uses_gpu = chosen.result.device == GPUD_DEVICE_GPU;
    return DONE;
}

/* A request that made more launches was split into chunks, whose kernels find their inputs in the
 * L2 cache and compete with copies. Otherwise the faster counts, since either can include a wait
 * for the host: for the launch if nothing was uploaded, and else for a plan to be looked up. */
static double kernel_seconds(struct side *constants, struct side *buffers) {
    double resident = samples_finish(&constants->kernel);
    double uploaded = samples_finish(&buffers->kernel);
    return buffers->launches > constants->launches ? resident : fmin(resident, uploaded);
}

static enum outcome take_point(struct trial *trial, double seconds, bool uses_cpu) {
    struct sweep *sweep = trial->sweep;
    struct point point = {(double)trial->example.bytes, (double)trial->output_bytes, .cpu = NAN};
    struct side constants = {trial, GPUD_ON_GPU, CONSTANTS},
                buffers = {trial, GPUD_ON_GPU, BUFFERS}, ordinary = {trial, GPUD_ON_GPU, ORDINARY},
                cpu = {trial, GPUD_ON_LOCAL, ORDINARY};
    double start = clock_now();
    /* The first runs upload the constants and make plans. */
    if (make_tensors(trial) || run(&buffers) || run(&constants))
        return FAILED;
    double setup = clock_now() - start;
    if (uses_cpu && compare_with_cpu(trial, &point))
        return FAILED;
    size_t bytes = trial->example.bytes + trial->output_bytes;
    /* A --timeout above the default also allows a longer warm-up. */
    double most_seconds =
        USUAL_WARM_UP_SECONDS * fmax(1, (trial->suite->deadline - start) / DEFAULT_TIMEOUT);
    if (warm_up_until_pinned(run, &buffers, bytes, most_seconds) ||
        warm_up_until_pinned(run, &ordinary, bytes, most_seconds))
        return FAILED;

    enum { RESIDENT, UPLOADED, IN_BUFFERS, IN_ORDINARY, ON_CPU };
    struct timed_call sides[] = {[RESIDENT] = {run_with_metrics, &constants, 1},
                                 [UPLOADED] = {run_with_metrics, &buffers, 1},
                                 [IN_BUFFERS] = {run, &buffers, 1},
                                 [IN_ORDINARY] = {run, &ordinary, 1},
                                 [ON_CPU] = {run, &cpu, 1, NAN}};
    char title[128];
    snprintf(title, sizeof title, "%s, %s", sweep->schema->name,
             size_text(point_bytes(&point)).text);
    enum outcome outcome = measure(title, seconds, sides, ON_CPU + uses_cpu);

    point.kernel = kernel_seconds(&constants, &buffers);
    point.pinned_bytes = buffers.totals.pinned_bytes;
    point.copy = samples_finish(&buffers.copy);
    samples_finish(&constants.copy);
    if (outcome)
        return outcome;
    point.buffers = sides[IN_BUFFERS].seconds;
    point.ordinary = sides[IN_ORDINARY].seconds;
    point.cpu = sides[ON_CPU].seconds;
    point.least_seconds = setup;
    for (int i = 0; i < ON_CPU; i++)
        point.least_seconds += MEASURE_LEAST_RUNS * sides[i].seconds;
    sweep->points[sweep->count++] = point;
    memcpy(sweep->example, trial->example.text, sizeof sweep->example);
    return DONE;
}

bool sweep_add(struct gpu_bench *suite, struct sweep *sweep, size_t bytes, double seconds,
               bool uses_cpu) {
    struct trial trial = {suite, sweep};
    enum outcome outcome = choose_size(&trial, bytes);
    if (!outcome && strcmp(trial.example.text, sweep->example) != 0)
        outcome = take_point(&trial, seconds, uses_cpu);
    release(&trial);
    return !outcome;
}
