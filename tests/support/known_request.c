#include "support/known_request.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { POINT_SETS = 4 };

/* gelu gives these back as they are. Points repeat, so that plans are shared. */
static float input_at(const struct known_request *known, uint32_t i) {
    if (known->work == WITH_PLAN)
        return (float)((known->seed % POINT_SETS + 1) * i % 97) / 16 - 3;
    return (float)(100 + (known->seed * UINT64_C(7919) + i) % 1000003);
}

static float amplitude(const struct known_request *known) {
    return (float)(1 + known->seed % 50);
}

static double wanted_at(const struct known_request *known, uint32_t i) {
    if (known->work != WITH_PLAN)
        return input_at(known, known->work == CHAIN ? known->length - 1 - i : i);
    double point = input_at(known, i / 2);
    return amplitude(known) * (i % 2 ? -sin(point) : cos(point));
}

static gpud_status add_input(struct known_request *known, gpud_value *value) {
    gpud_tensor input = {known->storage, GPUD_F32, 2, {known->length, 1}};
    gpud_status status = GPUD_OK;
    if (known->input_memory == BUFFER) {
        if ((status = gpud_alloc(gpud_tensor_bytes(&input), &input.data)))
            return status;
        known->input = input;
    }
    for (uint32_t i = 0; i < known->length; i++)
        ((float *)input.data)[i] = input_at(known, i);
    if (known->input_memory == LIBRARYS_OWN) {
        if ((status = gpud_constant(&input, &known->input)))
            return status;
        input = known->input;
    }
    return gpud_request_input(known->request, &input, value);
}

/* Adds `first` and a step that takes it and the request's latest value. */
static gpud_status add_step_with(struct known_request *known, const char *op,
                                 const gpud_tensor *first) {
    gpud_value inputs[2] = {0, known->value};
    gpud_status status = gpud_request_input(known->request, first, &inputs[0]);
    return status ? status
                  : gpud_request_step(known->request, op, inputs, 2, NULL, 0, &known->value, 1);
}

static gpud_status add_steps(struct known_request *known) {
    float *spare = known->storage + known->length;
    if (known->work == WITH_PLAN) { /* A grid that holds one wave. */
        memset(known->grid, 0, sizeof known->grid);
        known->grid[KNOWN_MODES / 2 + 1][0] = amplitude(known);
        return add_step_with(known, "nufft",
                             &(gpud_tensor){known->grid, GPUD_C64, 1, {KNOWN_MODES}});
    }
    gpud_value input = known->value;
    gpud_status status =
        gpud_request_step(known->request, "gelu", &input, 1, NULL, 0, &known->value, 1);
    if (status || known->work == ONE_STEP)
        return status;
    for (uint32_t i = 0; i < known->length; i++)
        memcpy(&spare[i], &(uint32_t){known->length - 1 - i}, sizeof *spare);
    return add_step_with(known, "embedding_bag",
                         &(gpud_tensor){spare, GPUD_I32, 2, {known->length, 1}});
}

static gpud_status add_output(struct known_request *known) {
    if (known->output_memory == LIBRARYS_OWN)
        return gpud_request_output(known->request, known->value, NULL);
    gpud_tensor *output = &known->output;
    gpud_status status = gpud_request_shape(known->request, known->value, output);
    if (!status && known->output_memory == BUFFER)
        status = gpud_alloc(gpud_tensor_bytes(output), &output->data);
    if (status)
        return status;
    if (known->output_memory == ORDINARY)
        output->data = known->storage + 2 * (size_t)known->length;
    memset(output->data, 0xff, gpud_tensor_bytes(output));
    return gpud_request_output(known->request, known->value, output);
}

gpud_status known_request_begin(struct known_request *known, gpud_client *client,
                                const gpud_options *options) {
    known->request = NULL;
    known->input.data = known->output.data = NULL;
    gpud_status status = gpud_request_new(client, options, &known->request);
    if (!status)
        status = add_input(known, &known->value);
    if (!status)
        status = add_steps(known);
    return status ? status : add_output(known);
}

bool known_request_is_right(struct known_request *known) {
    if (known->output_memory == LIBRARYS_OWN &&
        gpud_request_take(known->request, known->value, &known->output)) {
        fprintf(stderr, "an output cannot be taken: %s\n", gpud_error());
        return false;
    }
    const float *got = known->output.data;
    bool is_exact = known->work != WITH_PLAN;
    for (uint32_t i = 0; i < known->length * (is_exact ? 1 : 2); i++) {
        if (fabs(got[i] - wanted_at(known, i)) <= (is_exact ? 0 : 1e-4 * amplitude(known)))
            continue;
        fprintf(stderr, "work %d, memory %d and %d, length %u, seed %u: element %u is %g, not %g\n",
                known->work, known->input_memory, known->output_memory, known->length, known->seed,
                i, got[i], wanted_at(known, i));
        return false;
    }
    return true;
}

void known_request_end(struct known_request *known) {
    gpud_request_free(known->request);
    gpud_free(known->input.data);
    if (known->output_memory != ORDINARY)
        gpud_free(known->output.data);
}
