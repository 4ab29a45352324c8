#include "client/lib/request/attempt.h"

#include <string.h>

#include "client/lib/connection/connection.h"
#include "client/lib/lock.h"
#include "client/lib/request/layout.h"
#include "client/lib/request/placement.h"
#include "client/lib/request/stop.h"
#include "proto/convert.h"

enum { LARGE_COPY_BYTES = 64 << 10, BYTES_PER_POLL = 32 << 20 };

static bool is_staged(const struct operand *operand) {
    return operand->value->bytes && !operand->region;
}

static bool is_written_in_place(const struct operand *operand) {
    return operand->region && operand->value->role == VALUE_OUTPUT;
}

static bool copy_input(gpud_request *request, char *to, const struct value *value) {
    for (size_t at = 0; at < value->bytes; at += BYTES_PER_POLL) {
        if (at > 0 && request_poll_stop(request, &(struct error){0}))
            return false;
        size_t bytes = value->bytes - at < BYTES_PER_POLL ? value->bytes - at : BYTES_PER_POLL;
        memcpy(to + at, (const char *)value->tensor.data + at, bytes);
    }
    return true;
}

/* Returns false only if the request is stopped while its inputs are being copied. */
static bool copy_staged(gpud_request *request, const struct block *staging, enum role role) {
    if (!staging)
        return true;
    bool is_large = staging->bytes >= LARGE_COPY_BYTES;
    if (is_large) {
        connection_flush(request->client);
        lock_release();
    }
    bool is_whole = true;
    for (struct operand *operand = request->operands; operand && is_whole;
         operand = operand->next) {
        const struct value *value = operand->value;
        if (!is_staged(operand) || value->role != role)
            continue;
        if (role == VALUE_INPUT)
            is_whole = copy_input(request, staging->start + operand->offset, value);
        else
            memcpy(value->tensor.data, staging->start + operand->offset, value->bytes);
    }
    if (is_large)
        lock_acquire();
    return is_whole;
}

static Gpud__Tensor *operand_to_wire(gpud_request *request, const struct operand *operand,
                                     const struct block *staging) {
    Gpud__Tensor *wire = tensor_to_wire(&request->program, &operand->value->tensor);
    if (wire && operand->region) {
        wire->region = operand->region->id;
        wire->offset = operand->offset;
    } else if (wire && staging && is_staged(operand)) {
        wire->region = staging->region->id;
        wire->offset = (size_t)(staging->start - staging->region->start) + operand->offset;
    }
    return wire;
}

/* The wire numbers all inputs first, where a request numbers its values as they come. */
static void number_values(const struct program *program, uint32_t *numbers) {
    uint32_t next = 0;
    for (uint32_t i = 0; i < program->value_count; i++) {
        if (program->values[i]->role == VALUE_INPUT)
            numbers[i] = next++;
    }
    for (uint32_t i = 0; i < program->value_count; i++) {
        if (program->values[i]->role != VALUE_INPUT)
            numbers[i] = next++;
    }
}

static bool encode_operands(gpud_request *request, const struct block *staging,
                            const uint32_t *numbers, Gpud__Run *run) {
    for (const struct operand *operand = request->operands; operand; operand = operand->next) {
        Gpud__Tensor *tensor = operand_to_wire(request, operand, staging);
        if (!tensor)
            return false;
        if (operand->value->role == VALUE_INPUT) {
            run->inputs[run->n_inputs++] = tensor;
            continue;
        }
        Gpud__Output *output = program_alloc(&request->program, sizeof *output);
        if (!output)
            return false;
        gpud__output__init(output);
        output->value = numbers[operand->index];
        output->tensor = tensor;
        run->outputs[run->n_outputs++] = output;
    }
    return true;
}

static bool encode_steps(struct program *program, const uint32_t *numbers, Gpud__Run *run) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        const struct step *step = program->steps[s];
        uint32_t inputs[GPUD_MAX_OPERANDS];
        for (uint32_t i = 0; i < step->input_count; i++)
            inputs[i] = numbers[step->inputs[i]];
        if (!(run->steps[run->n_steps++] = step_to_wire(program, step, inputs)))
            return false;
    }
    return true;
}

static gpud_status queue_run(gpud_request *request, gpud_place place) {
    const struct block *staging = request->exchange->staging;
    Gpud__Tensor *inputs[GPUD_MAX_VALUES];
    Gpud__Output *outputs[GPUD_MAX_VALUES];
    Gpud__Step *steps[GPUD_MAX_STEPS];
    Gpud__Run run = GPUD__RUN__INIT;
    run.place = place;
    run.inputs = inputs;
    run.outputs = outputs;
    run.steps = steps;

    uint32_t numbers[GPUD_MAX_VALUES];
    number_values(&request->program, numbers);
    if (!encode_operands(request, staging, numbers, &run) ||
        !encode_steps(&request->program, numbers, &run)) {
        exchange_withdraw(request->client, request->exchange);
        return fail_no_memory(&request->error);
    }
    return exchange_send(request->client, request->exchange, &ENVELOPE(0, RUN, run, &run),
                         &request->error);
}

static enum attempt wait_for_quota(gpud_request *request) {
    placement_explain(request, GPUD_REASON_LIMIT,
                      "earlier requests of this client use up its quota in the daemon "
                      "(--max-queued, --max-regions or --max-mapped)");
    quota_start_waiting(request->client, &request->ticket);
    return ATTEMPT_WAITS;
}

/* On success the exchange has the staging. */
static enum attempt open_exchange(gpud_request *request, struct region_set *regions,
                                  struct block *staging) {
    gpud_client *client = request->client;
    if (!quota_has_turn(request->client, &request->ticket))
        return wait_for_quota(request);
    if (staging)
        regions->items[regions->count++] = staging->region;
    struct reservation *reservation;
    gpud_status status = quota_reserve(client, regions, &reservation, &request->error);
    if (status)
        return status == GPUD_BUSY ? wait_for_quota(request) : ATTEMPT_FAILED;
    if (!(request->exchange = exchange_open(client, &request->waker, &request->error))) {
        quota_release(client, reservation);
        return ATTEMPT_FAILED;
    }
    request->exchange->reservation = reservation;
    request->exchange->staging = staging;
    request->result.reason = GPUD_REASON_NONE;
    request->result.why[0] = '\0';
    quota_stop_waiting(client, &request->ticket);
    return ATTEMPT_MADE;
}

enum attempt attempt_send(gpud_request *request, gpud_place place) {
    struct layout layout;
    if (layout_choose(request, &layout)) {
        if (connection_confirm(request->client))
            return ATTEMPT_FAILED;
        request->error.status = GPUD_OK; /* Those were the limits of a daemon that has gone. */
        return ATTEMPT_MADE;
    }
    if (!quota_has_turn(request->client, &request->ticket))
        return wait_for_quota(request);

    uint64_t changes = connections_changes();
    struct block *staging = NULL;
    if (layout.staged_bytes &&
        !(staging = pool_allocate(POOL_STAGING, layout.staged_bytes, layout.largest_arena,
                                  request_poll_stop, request, &request->error)))
        return ATTEMPT_FAILED;
    enum attempt attempt = changes == connections_changes()
                               ? open_exchange(request, &layout.in_place, staging)
                               : ATTEMPT_MADE;
    if (!request->exchange) {
        pool_release(staging);
        return attempt;
    }

    /* Placing a request again is also what reports that it has been stopped. */
    bool is_stopped = !copy_staged(request, staging, VALUE_INPUT);
    if (request->exchange->state != EXCHANGE_OPEN)
        return ATTEMPT_MADE;
    bool must_start_again = is_stopped || !quota_is_intact(request->exchange->reservation);
    if (must_start_again)
        exchange_withdraw(request->client, request->exchange);
    else if (!queue_run(request, place))
        return ATTEMPT_MADE;
    exchange_release(request->exchange);
    request->exchange = NULL;
    return must_start_again ? ATTEMPT_MADE : ATTEMPT_FAILED;
}

void attempt_probe(gpud_request *request, const struct step *step) {
    for (struct operand *operand = request->operands; operand; operand = operand->next)
        operand->region = NULL;
    struct error ignored;
    gpud_client *client = request->client;
    Gpud__Infer *infer = infer_to_wire(&request->program, step);
    if (!infer || client->state != CONNECTION_UP ||
        !(request->exchange = exchange_open(client, &request->waker, &ignored)))
        return;
    if (exchange_send(client, request->exchange, &ENVELOPE(0, INFER, infer, infer), &ignored)) {
        exchange_release(request->exchange);
        request->exchange = NULL;
    }
}

void attempt_collect(gpud_request *request) {
    copy_staged(request, request->exchange->staging, VALUE_OUTPUT);
}

bool attempt_writes_in_place(const gpud_request *request) {
    for (const struct operand *operand = request->operands; operand; operand = operand->next) {
        if (is_written_in_place(operand))
            return true;
    }
    return false;
}

bool attempt_detach_outputs(gpud_request *request) {
    for (const struct operand *operand = request->operands; operand; operand = operand->next) {
        if (is_written_in_place(operand) &&
            !buffer_detach(operand->buffer, operand->value->tensor.data, operand->value->bytes))
            return false;
    }
    return true;
}
