/* Frames and descriptors into a channel, in pieces of any size, and each message that comes out
 * into the conversions of both ends. No descriptor may be left behind. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "frames.h"
#include "kernels/runtime/schema.h"
#include "proto/convert.h"
#include "support/test.h"

enum { MOST_TOKENS = 100000 };

static void require_clean(const struct error *error) {
    fuzz_require(error->status != GPUD_OK &&
                 strnlen(error->message, MESSAGE_BYTES) < MESSAGE_BYTES);
    for (const char *next = error->message; *next; next++)
        fuzz_require((unsigned char)*next >= ' ');
}

/* skip_gram's validation draws a window for each token, which takes seconds at its limit. */
static bool is_slow_to_validate(const struct program *program, const Gpud__Step *step) {
    return step && strcmp(step->op, "skip_gram") == 0 && step->n_inputs == 1 &&
           step->inputs[0] < program->value_count &&
           gpud_tensor_elements(&program->values[step->inputs[0]]->tensor) > MOST_TOKENS;
}

static void convert_steps(Gpud__Tensor *const *inputs, size_t input_count, Gpud__Step *const *steps,
                          size_t step_count) {
    struct program program;
    struct error error = {0};
    program_init(&program);
    gpud_status status = inputs_from_wire(&program, inputs, input_count, &error);
    for (size_t i = 0; !status && i < step_count && !is_slow_to_validate(&program, steps[i]); i++) {
        if ((status = step_from_wire(steps[i], &program, &error)))
            break;
        const Gpud__Step *again = step_to_wire(&program, program.steps[i], steps[i]->inputs);
        fuzz_require(strcmp(again->op, steps[i]->op) == 0 && again->n_attrs == steps[i]->n_attrs);
    }
    if (status)
        require_clean(&error);
    fuzz_require(program_cost(&program) >= 0);
    program_release(&program);
}

static void convert_schema(const Gpud__Schema *wire) {
    struct program memory;
    struct error error = {0};
    gpud_schema schema, again;
    gpud_arg args[GPUD_MAX_ATTRS];
    program_init(&memory);
    if (schema_from_wire(&memory, wire, &schema, &error)) {
        require_clean(&error);
    } else {
        fuzz_require(!schema_from_wire(&memory, schema_to_wire(&memory, &schema), &again, &error));
        for (uint32_t i = 0; i < schema.input_count; i++)
            schema_check_input(&schema, i, &(gpud_tensor){NULL, GPUD_BOOL}, &error);
        schema_resolve(&schema, NULL, 0, args, &error);
    }
    program_release(&memory);
}

static void convert(const envelope *message) {
    struct error error;
    switch (message->body_case) {
    case GPUD__ENVELOPE__BODY_RUN:
        convert_steps(message->run->inputs, message->run->n_inputs, message->run->steps,
                      message->run->n_steps);
        break;
    case GPUD__ENVELOPE__BODY_INFER:
        convert_steps(message->infer->inputs, message->infer->n_inputs, &message->infer->step, 1);
        break;
    case GPUD__ENVELOPE__BODY_LAYOUTS:
        convert_steps(message->layouts->tensors, message->layouts->n_tensors, NULL, 0);
        break;
    case GPUD__ENVELOPE__BODY_SCHEMA:
        convert_schema(message->schema);
        break;
    case GPUD__ENVELOPE__BODY_OUTCOME:
        if (outcome_read(message->outcome, &error))
            require_clean(&error);
        break;
    default:
        break;
    }
}

/* Takes what has been sent so far, and queues each message again, as the server passes them on. */
static gpud_status receive(struct channel *channel, size_t bytes, struct error *error) {
    while (bytes > 0) {
        size_t before = channel->in.end - channel->in.start;
        if (channel_fill(channel, error))
            return error->status;
        bytes -= channel->in.end - channel->in.start - before;
        for (;;) {
            envelope *message;
            int descriptor;
            if (channel_next(channel, &message, &descriptor, error))
                return error->status;
            if (!message)
                break;
            convert(message);
            fuzz_require(channel_queue(channel, message, descriptor, error) == GPUD_OK ||
                         error->status == GPUD_TOO_LARGE);
            envelope_free(message);
            if (descriptor >= 0)
                close(descriptor);
        }
    }
    return GPUD_OK;
}

/* A frame brings as many descriptors as the first byte of its count says. The input's last byte
 * chooses the size of the pieces, and whether each brings one more. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2], open_before = fuzz_count_descriptors(), passed = eventfd(0, 0);
    fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    struct channel channel;
    struct error error = {0};
    channel_open(&channel, ends[0]);
    uint8_t last = size ? data[size - 1] : 0;
    size_t piece = last >= 0xf0 ? 1 + size / (2 + last % 16 * 4) : size;
    gpud_status status = GPUD_OK;
    for (size_t at = 0, end = 0; !status && at < size;) {
        size_t descriptors = last == 0xff;
        if (at == end) {
            end += frame_bytes(data + at, size - at);
            descriptors += end - at > 4 ? data[at + 4] % 8 : 0;
        }
        size_t bytes = end - at < piece ? end - at : piece;
        fuzz_require(send_with_descriptors(ends[1], data + at, bytes, passed, descriptors));
        status = receive(&channel, bytes, &error);
        at += bytes;
    }
    if (status)
        require_clean(&error);
    else
        fuzz_require(channel_flush(&channel, &error) == GPUD_OK);
    channel_close(&channel);
    close(ends[1]);
    close(passed);
    fuzz_require(fuzz_count_descriptors() == open_before);
    return 0;
}

void fuzz_make_seeds(void) {
    frames_make_seeds();
}
