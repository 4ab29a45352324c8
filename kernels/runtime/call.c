#include "kernels/runtime/call.h"

#include <inttypes.h>

#include "kernels/common/tensor.h"

static gpud_status host_refuse(gpud_call *api, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static gpud_status host_refuse(gpud_call *api, const char *format, ...) {
    struct call *call = (struct call *)api;
    if (call->status)
        return call->status;
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    return call->status = fail(call->error, GPUD_INVALID, "%s: %s", call->step->schema->name, text);
}

/* Records an operator's breach of pack.h unless `allowed`. Returns whether the call may go on. */
static bool permit(struct call *call, bool allowed, const char *function) {
    if (!call->status && !allowed)
        call->status = fail(call->error, GPUD_FAILED, "%s called `%s` where it may not",
                            call->step->schema->name, function);
    return !call->status;
}

static void *host_scratch(gpud_call *api, size_t bytes) {
    struct call *call = (struct call *)api;
    if (!permit(call, call->backend, "scratch"))
        return NULL;
    return call_alloc(call, &call->resources, RESOURCE_DEVICE_MEMORY, bytes);
}

/* A built-in operator's builder may use other plans, if they depend on no further inputs. */
static bool may_plan(const struct call *call, uint32_t inputs) {
    if (!call->backend || inputs >> call->api.input_count)
        return false;
    return !call->building ||
           (call->step->entry->is_builtin && !(inputs & ~plan_input_bits(call->building)));
}

static gpud_status host_plan(gpud_call *api, gpud_plan_builder *build, const void *key,
                             size_t key_bytes, uint32_t inputs, const void **plan) {
    struct call *call = (struct call *)api;
    *plan = NULL;
    if (permit(call, may_plan(call, inputs), "plan"))
        plan_find_or_build(call, &(struct plan_key){build, key, key_bytes, inputs}, plan);
    return call->status;
}

static void *host_plan_memory(gpud_call *api, size_t bytes, int on_device) {
    struct call *call = (struct call *)api;
    if (!permit(call, call->building, "plan_memory"))
        return NULL;
    return plan_alloc(call, bytes, on_device);
}

static void *host_builder_scratch(gpud_call *api, size_t bytes) {
    struct call *call = (struct call *)api;
    if (!permit(call, call->building, "builder_scratch"))
        return NULL;
    return call_alloc(call, &call->resources, RESOURCE_HOST_MEMORY, bytes);
}

static gpud_status host_read(gpud_call *api, void *host, const void *device, size_t bytes) {
    struct call *call = (struct call *)api;
    if (permit(call, call->backend, "read") && bytes)
        call->status = call->backend->read(call->backend, host, device, bytes, call->error);
    return call->status;
}

static gpud_status host_write(gpud_call *api, void *device, const void *host, size_t bytes) {
    struct call *call = (struct call *)api;
    if (permit(call, call->backend, "write") && bytes)
        call->status = call->backend->write(call->backend, device, host, bytes, call->error);
    return call->status;
}

static gpud_status host_fill(gpud_call *api, void *device, uint8_t byte, size_t bytes) {
    struct call *call = (struct call *)api;
    if (permit(call, call->backend, "fill") && bytes)
        call->status = call->backend->fill(call->backend, device, byte, bytes, call->error);
    return call->status;
}

static gpud_status host_launch(gpud_call *api, const gpud_launch *launch) {
    struct call *call = (struct call *)api;
    if (permit(call, call->backend && call->backend->is_gpu, "launch") && launch->grid[0])
        call->status = call->backend->launch(call->backend, call->step->entry, launch, call->error);
    return call->status;
}

static void *host_fetch_input(gpud_call *api, uint32_t index) {
    struct call *call = (struct call *)api;
    if (!permit(call, call->backend && index < api->input_count, "fetch_input"))
        return NULL;
    gpud_tensor *input = &call->inputs[index];
    if (!input->data) {
        const struct value *value = call->program->values[call->step->inputs[index]];
        void *copy = host_scratch(api, value->bytes);
        if (!host_write(api, copy, value->tensor.data, value->bytes))
            input->data = copy;
    }
    return input->data;
}

static const gpud_host host = {.size = sizeof host,
                               .refuse = host_refuse,
                               .scratch = host_scratch,
                               .parallel = call_parallel,
                               .plan = host_plan,
                               .plan_memory = host_plan_memory,
                               .read = host_read,
                               .write = host_write,
                               .fill = host_fill,
                               .launch = host_launch,
                               .fetch_input = host_fetch_input,
                               .should_stop = call_should_stop,
                               .builder_scratch = host_builder_scratch};

static void view(gpud_tensor *tensor, const struct value *value, const struct backend *backend) {
    tensor_copy_layout(tensor, &value->tensor);
    tensor->data = backend ? value->resident : NULL;
}

void call_init(struct call *call, const struct program *program, const struct step *step,
               struct backend *backend, struct error *error) {
    call->api = (gpud_call){.size = sizeof call->api,
                            .input_count = step->input_count,
                            .host = &host,
                            .inputs = call->inputs,
                            .outputs = call->outputs,
                            .args = step->args,
                            .isa = backend ? backend->isa : GPUD_ISA_BASELINE,
                            .threads = backend ? backend->threads : 1};
    call->program = program;
    call->step = step;
    call->backend = backend;
    call->error = error;
    call->status = GPUD_OK;
    call->resources = NULL;
    call->building = NULL;
    atomic_init(&call->is_stopped, false);
    call->exit = NULL;
    call->cost = -1;
    call->snapshot_inputs = 0;

    for (uint32_t i = 0; i < step->input_count; i++)
        view(&call->inputs[i], program->values[step->inputs[i]], backend);
    bool is_appended = step->first_output < program->value_count;
    for (uint32_t i = 0; is_appended && i < step->output_count; i++)
        view(&call->outputs[i], program->values[step->first_output + i], backend);
}

gpud_status call_settle(struct call *call, gpud_status returned) {
    const char *name = call->step->schema->name;
    if (call->is_stopped && !call->status)
        call->status = call->program->stop(call->program->stop_context, call->error);
    if (call->status || !returned)
        return call->status;
    if (returned == GPUD_NO_MEMORY)
        return call->status = fail(call->error, GPUD_NO_MEMORY, "%s: out of memory", name);
    return call->status = fail(call->error, GPUD_FAILED, "%s failed with status %d and no message",
                               name, returned);
}

void call_explain(struct call *call, uint64_t refusal) {
    for (uint32_t i = 0; i < call->step->input_count; i++) {
        if (!host_fetch_input(&call->api, i))
            return;
    }
    call->step->entry->op.explain(&call->api, refusal);
    /* Only the first failure counts, so this one is for an `explain` that said nothing. */
    host_refuse(&call->api, "the data was refused (code %" PRIu64 ")", refusal);
}
