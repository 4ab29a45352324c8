#include "support/errand.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { POINT_SETS = 4 };

/* gelu gives these back as they are. Points repeat, so that plans are shared. */
static float input_at(const struct errand *errand, uint32_t i) {
    if (errand->work == WITH_PLAN)
        return (float)((errand->seed % POINT_SETS + 1) * i % 97) / 16 - 3;
    return (float)(100 + (errand->seed * UINT64_C(7919) + i) % 1000003);
}

static float amplitude(const struct errand *errand) {
    return (float)(1 + errand->seed % 50);
}

static double wanted_at(const struct errand *errand, uint32_t i) {
    if (errand->work != WITH_PLAN)
        return input_at(errand, errand->work == CHAIN ? errand->length - 1 - i : i);
    double point = input_at(errand, i / 2);
    return amplitude(errand) * (i % 2 ? -sin(point) : cos(point));
}

static gpud_status add_input(struct errand *errand, gpud_value *value) {
    gpud_tensor input = {errand->room, GPUD_F32, 2, {errand->length, 1}};
    gpud_status status = GPUD_OK;
    if (errand->input_memory == BUFFER) {
        if ((status = gpud_alloc(gpud_tensor_bytes(&input), &input.data)))
            return status;
        errand->input = input;
    }
    for (uint32_t i = 0; i < errand->length; i++)
        ((float *)input.data)[i] = input_at(errand, i);
    if (errand->input_memory == LIBRARYS_OWN) {
        if ((status = gpud_constant(&input, &errand->input)))
            return status;
        input = errand->input;
    }
    return gpud_request_input(errand->request, &input, value);
}

/* Adds `first` and a step that takes it and the errand's latest value. */
static gpud_status add_step_with(struct errand *errand, const char *op, const gpud_tensor *first) {
    gpud_value inputs[2] = {0, errand->value};
    gpud_status status = gpud_request_input(errand->request, first, &inputs[0]);
    return status ? status
                  : gpud_request_step(errand->request, op, inputs, 2, NULL, 0, &errand->value, 1);
}

static gpud_status add_steps(struct errand *errand) {
    float *spare = errand->room + errand->length;
    if (errand->work == WITH_PLAN) { /* A grid that holds one wave. */
        memset(errand->grid, 0, sizeof errand->grid);
        errand->grid[ERRAND_MODES / 2 + 1][0] = amplitude(errand);
        return add_step_with(errand, "nufft",
                             &(gpud_tensor){errand->grid, GPUD_C64, 1, {ERRAND_MODES}});
    }
    gpud_value input = errand->value;
    gpud_status status =
        gpud_request_step(errand->request, "gelu", &input, 1, NULL, 0, &errand->value, 1);
    if (status || errand->work == ONE_STEP)
        return status;
    for (uint32_t i = 0; i < errand->length; i++)
        memcpy(&spare[i], &(uint32_t){errand->length - 1 - i}, sizeof *spare);
    return add_step_with(errand, "embedding_bag",
                         &(gpud_tensor){spare, GPUD_I32, 2, {errand->length, 1}});
}

static gpud_status add_output(struct errand *errand) {
    if (errand->output_memory == LIBRARYS_OWN)
        return gpud_request_output(errand->request, errand->value, NULL);
    gpud_tensor *output = &errand->output;
    gpud_status status = gpud_request_shape(errand->request, errand->value, output);
    if (!status && errand->output_memory == BUFFER)
        status = gpud_alloc(gpud_tensor_bytes(output), &output->data);
    if (status)
        return status;
    if (errand->output_memory == ORDINARY)
        output->data = errand->room + 2 * (size_t)errand->length;
    memset(output->data, 0xff, gpud_tensor_bytes(output));
    return gpud_request_output(errand->request, errand->value, output);
}

gpud_status errand_begin(struct errand *errand, gpud_client *client, const gpud_options *options) {
    errand->request = NULL;
    errand->input.data = errand->output.data = NULL;
    gpud_status status = gpud_request_new(client, options, &errand->request);
    if (!status)
        status = add_input(errand, &errand->value);
    if (!status)
        status = add_steps(errand);
    return status ? status : add_output(errand);
}

bool errand_is_right(struct errand *errand) {
    if (errand->output_memory == LIBRARYS_OWN &&
        gpud_request_take(errand->request, errand->value, &errand->output)) {
        fprintf(stderr, "an output cannot be taken: %s\n", gpud_error());
        return false;
    }
    const float *got = errand->output.data;
    bool is_exact = errand->work != WITH_PLAN;
    for (uint32_t i = 0; i < errand->length * (is_exact ? 1 : 2); i++) {
        if (fabs(got[i] - wanted_at(errand, i)) <= (is_exact ? 0 : 1e-4 * amplitude(errand)))
            continue;
        fprintf(stderr, "work %d, memory %d and %d, length %u, seed %u: element %u is %g, not %g\n",
                errand->work, errand->input_memory, errand->output_memory, errand->length,
                errand->seed, i, got[i], wanted_at(errand, i));
        return false;
    }
    return true;
}

void errand_end(struct errand *errand) {
    gpud_request_free(errand->request);
    gpud_free(errand->input.data);
    if (errand->output_memory != ORDINARY)
        gpud_free(errand->output.data);
}
