/* Reads the questions that need operator code, which the server never runs. */
#include <gpud/placement.h>

#include "daemon/cuda/gpu.h"
#include "daemon/worker/serve.h"
#include "kernels/common/tensor.h"
#include "proto/convert.h"

struct reply {
    struct channel *channel;
    uint64_t id;
    struct program program; /* Also the memory of the message. */
    struct error error;
};

static gpud_status send_reply(struct reply *reply, envelope message) {
    message.id = reply->id;
    return channel_queue(reply->channel, &message, -1, &reply->error);
}

static gpud_status bind_output(struct program *program, const Gpud__Output *output,
                               struct error *error) {
    struct value *value =
        output->value < program->value_count ? program->values[output->value] : NULL;
    if (!value || value->role != VALUE_TEMPORARY)
        return fail(error, GPUD_INVALID, "value %u is no step's output, or is asked for twice",
                    output->value);
    gpud_tensor given;
    if (tensor_from_wire(output->tensor, &given, error) ||
        tensor_check_destination(&value->tensor, &given, error))
        return error->status;
    value->role = VALUE_OUTPUT;
    return mappings_bind(value, output->tensor, error);
}

/* A client checks dtypes, shapes and attributes before it sends them, so a refusal of those means
 * that its operators accept more than ours. */
static gpud_status as_unsupported(gpud_status status, struct error *error) {
    if (status == GPUD_INVALID)
        status = error->status = STATUS_UNSUPPORTED;
    return status;
}

gpud_status program_from_wire(const Gpud__Run *request, struct program *program,
                              struct error *error) {
    gpud_status status =
        as_unsupported(inputs_from_wire(program, request->inputs, request->n_inputs, error), error);
    for (size_t i = 0; !status && i < request->n_inputs; i++)
        status = mappings_bind(program->values[i], request->inputs[i], error);
    for (size_t i = 0; !status && i < request->n_steps; i++)
        status = as_unsupported(step_from_wire(request->steps[i], program, error), error);
    for (size_t i = 0; !status && i < request->n_outputs; i++)
        status = bind_output(program, request->outputs[i], error);
    return status ? status : program_check_whole(program, error);
}

static gpud_status infer(struct reply *reply, const Gpud__Infer *request) {
    struct program *program = &reply->program;
    if (inputs_from_wire(program, request->inputs, request->n_inputs, &reply->error) ||
        step_from_wire(request->step, program, &reply->error))
        return reply->error.status;
    Gpud__Tensor *outputs[GPUD_MAX_OPERANDS];
    Gpud__Layouts layouts = GPUD__LAYOUTS__INIT;
    layouts.tensors = outputs;
    for (size_t i = request->n_inputs; i < program->value_count; i++) {
        if (!(outputs[layouts.n_tensors++] = tensor_to_wire(program, &program->values[i]->tensor)))
            return fail_no_memory(&reply->error);
    }
    return send_reply(reply, ENVELOPE(0, LAYOUTS, layouts, &layouts));
}

static gpud_status describe(struct reply *reply, const char *op) {
    const struct op_entry *entry = registry_find_wire(op);
    if (!entry && registry_find(op))
        return fail(&reply->error, GPUD_INVALID,
                    "unknown operator \"%s\"; did you mean \"" BUILTIN_PREFIX "%s\"?", op, op);
    if (!entry) {
        registry_refuse(op, &reply->error);
        return GPUD_INVALID;
    }
    Gpud__Schema *schema = schema_to_wire(&reply->program, &entry->schema);
    if (!schema)
        return fail_no_memory(&reply->error);
    schema->name = (char *)entry->wire_name;
    return send_reply(reply, ENVELOPE(0, SCHEMA, schema, schema));
}

static gpud_status list_ops(struct reply *reply, gpud_place place) {
    const struct registry *registry = registry_get();
    Gpud__Names names = GPUD__NAMES__INIT;
    if (!(names.names = program_alloc(&reply->program, registry->count * sizeof(char *))))
        return fail_no_memory(&reply->error);
    for (size_t i = 0; i < registry->count; i++) {
        const struct op_entry *entry = registry->entries[i];
        if (place != GPUD_ON_GPU || (gpu_coverage && entry->op.run_gpu))
            names.names[names.n_names++] = (char *)entry->wire_name;
    }
    return send_reply(reply, ENVELOPE(0, NAMES, names, &names));
}

static gpud_status dispatch(struct reply *reply, const envelope *question) {
    switch (question->body_case) {
    case GPUD__ENVELOPE__BODY_INFER:
        return infer(reply, question->infer);
    case GPUD__ENVELOPE__BODY_DESCRIBE:
        return describe(reply, question->describe->text);
    case GPUD__ENVELOPE__BODY_LIST_OPS:
        return list_ops(reply, question->list_ops->place);
    default:
        return fail(&reply->error, GPUD_INVALID, "a worker cannot answer message %d",
                    question->body_case);
    }
}

gpud_status answer_question(struct channel *channel, const envelope *question,
                            struct error *error) {
    struct reply reply;
    reply.channel = channel;
    reply.id = question->id;
    program_init(&reply.program);
    gpud_status status = dispatch(&reply, question);
    program_release(&reply.program);
    if (!status)
        return GPUD_OK;
    Gpud__Outcome outcome = outcome_of(&reply.error);
    return channel_queue(channel, &ENVELOPE(question->id, OUTCOME, outcome, &outcome), -1, error);
}
