#include "client/lib/request/build.h"

#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "client/lib/clock.h"
#include "client/lib/connection/connection.h"
#include "client/lib/interrupt.h"
#include "client/lib/request/catalog.h"
#include "client/lib/request/library.h"
#include "client/lib/request/stop.h"
#include "client/lib/settings.h"
#include "client/lib/stack.h"
#include "client/lib/thread_error.h"
#include "kernels/common/tensor.h"
#include "kernels/runtime/backend.h"

_Static_assert(GPUD_MAX_STEPS == PROGRAM_MAX_STEPS && GPUD_MAX_VALUES == PROGRAM_MAX_VALUES,
               "the header states the runtime's limits");

static gpud_status read_options(const gpud_options *given, gpud_options *options,
                                struct error *error) {
    *options = (gpud_options){0};
    if (given && sized_read(options, sizeof *options, SIZE_THROUGH(gpud_options, reserved), given,
                            "gpud_options", error))
        return error->status;
    if (options->flags || options->reserved)
        return fail(
            error, GPUD_INVALID,
            "gpud_options has flags 0x%x and reserved %u; this version of gpud knows only 0",
            options->flags, options->reserved);
    if (timeout_check(options->timeout, error))
        return error->status;
    return place_resolve(&options->place, error);
}

gpud_status request_init(gpud_request *request, gpud_client *client, const gpud_options *options) {
    struct error *error = thread_error();
    /* The text and the program are large, and a small call has no time to clear them. */
    memset(request, 0, offsetof(gpud_request, error));
    request->error.status = GPUD_OK;
    memset(&request->result, 0, offsetof(gpud_result, device_name));
    memset((char *)&request->result + FIRST_RESULT_SIZE, 0,
           sizeof request->result - FIRST_RESULT_SIZE);
    request->result.device_name[0] = request->result.why[0] = '\0';
    request->operands_end = &request->operands;
    list_init(&request->started_link);
    list_init(&request->queue_link);
    list_init(&request->waker.link);
    list_init(&request->ticket.link);
    request->waker.waiter = &request->waiter;
    request->ticket.waker = &request->waker;
    program_init(&request->program);

    gpud_options known;
    if (read_options(options, &known, error))
        return error->status;
    request->place = known.place;
    request->timeout = known.timeout;
    request->result.user = known.user;
    if (known.place == GPUD_ON_LOCAL)
        return GPUD_OK;
    library_enter();
    gpud_status status = client_retain(&client, error);
    library_leave();
    request->client = status ? NULL : client;
    return status;
}

void request_release(gpud_request *request) {
    for (struct operand *operand = request->operands; operand; operand = operand->next) {
        if (operand->is_library_owned)
            host_free(operand->value->tensor.data);
    }
    if (request->client || request->has_buffers) {
        library_enter();
        for (struct operand *operand = request->operands; operand; operand = operand->next) {
            if (operand->buffer)
                buffer_release(operand->buffer);
        }
        if (request->client)
            client_release(request->client);
        library_leave();
    }
    program_release(&request->program);
}

gpud_status gpud_request_new(gpud_client *client, const gpud_options *options,
                             gpud_request **request) {
    if (!request)
        return refuse_null(__func__, "request");
    if (!(*request = malloc(sizeof **request)))
        return fail_no_memory(thread_error());
    gpud_status status = request_init(*request, client, options);
    if (status) {
        free(*request);
        *request = NULL;
    }
    return status;
}

static gpud_status check_building(const gpud_request *request, const char *function) {
    if (!request)
        return refuse_null(function, "request");
    if (request->phase != PHASE_BUILDING)
        return fail(thread_error(), GPUD_INVALID, "%s: the request has already been started",
                    function);
    return GPUD_OK;
}

static struct value *find_value(const gpud_request *request, gpud_value value) {
    if (value < request->program.value_count)
        return request->program.values[value];
    fail(thread_error(), GPUD_INVALID, "there is no value %u; the request has %u", value,
         request->program.value_count);
    return NULL;
}

static void bind(gpud_request *request, struct operand *operand, uint32_t index,
                 struct buffer *buffer) {
    *operand = (struct operand){NULL, request->program.values[index], index, buffer};
    *request->operands_end = operand;
    request->operands_end = &operand->next;
    request->has_buffers |= buffer != NULL;
}

gpud_status gpud_request_input(gpud_request *request, const gpud_tensor *tensor,
                               gpud_value *value) {
    struct error *error = thread_error();
    if (check_building(request, __func__))
        return error->status;
    if (!tensor || !value)
        return refuse_null(__func__, tensor ? "value" : "tensor");
    struct operand *operand = program_alloc(&request->program, sizeof *operand);
    if (!operand)
        return fail_no_memory(error);
    if (program_add_input(&request->program, tensor, value, error))
        return error->status;
    struct value *input = request->program.values[*value];
    struct buffer *buffer = buffer_retain(tensor->data, input->bytes);
    if (buffer && buffer->constant)
        input->constant_id = buffer->constant->id;
    bind(request, operand, *value, buffer);
    return GPUD_OK;
}

/* A timeout runs during the building calls that can take long, and then during the run. */
static void start_timeout(gpud_request *request) {
    request->deadline = timeout_deadline(request->timeout) - request->seconds_spent;
}

static gpud_status pause_timeout(gpud_request *request, gpud_status status) {
    if (!status && request->deadline != NEVER)
        request->seconds_spent = request->timeout - (request->deadline - clock_now());
    return status;
}

gpud_status gpud_request_describe(gpud_request *request, const char *op,
                                  const gpud_schema **schema) {
    struct error *error = thread_error();
    if (check_building(request, __func__))
        return error->status;
    if (!op || !schema)
        return refuse_null(__func__, op ? "schema" : "op");
    *schema = NULL;
    start_timeout(request);
    return pause_timeout(request, catalog_describe(request->client, request->place,
                                                   request->deadline, op, schema, error));
}

struct new_step {
    gpud_request *request;
    const char *op;
    struct step_arguments arguments;
    double interrupt_at;
    bool is_interrupted;
};

/* An interrupt ends the building call alone, which must leave the request as it was. */
static gpud_status poll_during_infer(void *context, struct error *error) {
    struct new_step *step = context;
    step->is_interrupted = step->is_interrupted || interrupt_poll(&step->interrupt_at);
    if (step->is_interrupted)
        return fail(error, GPUD_CANCELLED, "the call was interrupted");
    return request_check_stop(step->request, error);
}

static NOINLINE gpud_status add_step(void *context) {
    struct new_step *step = context;
    gpud_request *request = step->request;
    request->program.stop = poll_during_infer;
    request->program.stop_context = step;
    start_timeout(request);
    gpud_status status =
        catalog_add_step(request->client, request->place, request->deadline, &request->program,
                         step->op, &step->arguments, thread_error());
    request->program.stop = NULL;
    return pause_timeout(request, status);
}

gpud_status gpud_request_step(gpud_request *request, const char *op, const gpud_value *inputs,
                              size_t input_count, const gpud_attr *attrs, size_t attr_count,
                              gpud_value *outputs, size_t output_count) {
    struct error *error = thread_error();
    if (check_building(request, __func__))
        return error->status;
    if (!op || (input_count && !inputs))
        return refuse_null(__func__, op ? "inputs" : "op");
    if ((attr_count && !attrs) || (output_count && !outputs))
        return refuse_null(__func__, attr_count && !attrs ? "attrs" : "outputs");
    uint32_t first = request->program.value_count;
    struct new_step step = {request, op, {inputs, input_count, attrs, attr_count, output_count}};
    if (stack_call(add_step, &step))
        return error->status;
    for (uint32_t i = 0; i < output_count; i++)
        outputs[i] = first + i < request->program.value_count ? first + i : GPUD_NO_VALUE;
    return GPUD_OK;
}

gpud_status gpud_request_shape(const gpud_request *request, gpud_value value, gpud_tensor *tensor) {
    if (!request || !tensor)
        return refuse_null(__func__, request ? "tensor" : "request");
    const struct value *found = find_value(request, value);
    if (!found)
        return GPUD_INVALID;
    tensor_copy_layout(tensor, &found->tensor);
    tensor->data = NULL;
    return GPUD_OK;
}

static gpud_status check_destination(const struct value *output, const gpud_tensor *tensor,
                                     struct error *error) {
    if (tensor_check_destination(&output->tensor, tensor, error))
        return error->status;
    if (!tensor_is_aligned(tensor) || (output->bytes && !tensor->data))
        return fail(error, GPUD_INVALID, "an output is at %p; it needs memory aligned for %s",
                    tensor->data, dtype_name(tensor->dtype));
    return GPUD_OK;
}

gpud_status gpud_request_output(gpud_request *request, gpud_value value,
                                const gpud_tensor *tensor) {
    struct error *error = thread_error();
    struct value *output = check_building(request, __func__) ? NULL : find_value(request, value);
    if (!output)
        return error->status;
    if (output->role != VALUE_TEMPORARY)
        return fail(error, GPUD_INVALID, "value %u is %s", value,
                    output->role == VALUE_INPUT ? "an input, not a step's output"
                                                : "already asked for");
    if (tensor && check_destination(output, tensor, error))
        return error->status;
    struct operand *operand = program_alloc(&request->program, sizeof *operand);
    if (!operand)
        return fail_no_memory(error);
    struct buffer *buffer = tensor ? buffer_retain(tensor->data, output->bytes) : NULL;
    if (buffer && buffer->constant) {
        library_enter();
        buffer_release(buffer);
        library_leave();
        return fail(error, GPUD_INVALID, "an output is in a constant, which is read-only");
    }
    bind(request, operand, value, buffer);
    operand->is_library_owned = !tensor;
    output->role = VALUE_OUTPUT;
    output->tensor.data = tensor ? tensor->data : NULL;
    return GPUD_OK;
}

gpud_status request_prepare(gpud_request *request) {
    struct error *error = thread_error();
    if (check_building(request, "gpud") || program_check_whole(&request->program, error))
        return error->status;
    for (struct operand *operand = request->operands; operand; operand = operand->next) {
        gpud_tensor *tensor = &operand->value->tensor;
        if (operand->is_library_owned && !tensor->data &&
            !(tensor->data = host_alloc(operand->value->bytes, error)))
            return error->status;
    }
    start_timeout(request);
    return GPUD_OK;
}

gpud_status gpud_request_take(gpud_request *request, gpud_value value, gpud_tensor *tensor) {
    struct error *error = thread_error();
    if (!request || !tensor)
        return refuse_null(__func__, request ? "tensor" : "request");
    library_enter();
    bool has_succeeded = request->phase == PHASE_DONE && request->error.status == GPUD_OK;
    struct operand *operand = request->operands;
    while (operand && !(operand->index == value && operand->is_library_owned))
        operand = operand->next;
    if (has_succeeded && operand) {
        tensor_copy_layout(tensor, &operand->value->tensor);
        tensor->data = operand->value->tensor.data;
        operand->is_library_owned = false;
    }
    library_leave();
    if (!has_succeeded)
        return fail(error, GPUD_INVALID, "the request has not succeeded, so it has no outputs");
    if (!operand)
        return fail(error, GPUD_INVALID,
                    "value %u is not an output that the library allocated and still has", value);
    return GPUD_OK;
}
