#include <gpud/gpud.h>
#include <unistd.h>

#include "frames.h"
#include "proto/convert.h"
#include "support/recipe.h"

enum { REGION_BYTES = 1 << 16, OPERAND_BYTES = 4096 };

static struct channel channel;
static struct error error;

static void add(envelope message) {
    bool has_descriptor = message.body_case == GPUD__ENVELOPE__BODY_ADD_REGION;
    fuzz_require(!channel_queue(&channel, &message, has_descriptor ? STDERR_FILENO : -1, &error));
}

static void begin(void) {
    channel_open(&channel, -1);
    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.oldest = hello.newest = PROTOCOL_VERSION;
    add(ENVELOPE(1, HELLO, hello, &hello));
}

static void end(void) {
    fuzz_add_seed(channel.out.data, channel_backlog(&channel));
    channel_close(&channel);
}

static Gpud__Text *text(Gpud__Text *message, const char *words) {
    gpud__text__init(message);
    message->text = (char *)words;
    return message;
}

static void add_run(struct program *program, uint32_t place) {
    const struct step *step = program->steps[0];
    Gpud__Tensor *tensors[2 * CASE_OPERANDS];
    Gpud__Output outputs[CASE_OPERANDS], *output_list[CASE_OPERANDS];
    Gpud__Run run = GPUD__RUN__INIT;
    for (uint32_t i = 0; i < program->value_count; i++) {
        tensors[i] = tensor_to_wire(program, &program->values[i]->tensor);
        tensors[i]->region = 1;
        tensors[i]->offset = i * OPERAND_BYTES;
        if (i < step->input_count)
            continue;
        outputs[run.n_outputs] =
            (Gpud__Output){PROTOBUF_C_MESSAGE_INIT(&gpud__output__descriptor), i, tensors[i]};
        output_list[run.n_outputs] = &outputs[run.n_outputs];
        run.n_outputs++;
    }
    Gpud__Infer infer = GPUD__INFER__INIT;
    infer.step = step_to_wire(program, step, (uint32_t[]){0, 1, 2, 3});
    run.place = place;
    run.n_inputs = infer.n_inputs = step->input_count;
    run.inputs = infer.inputs = tensors;
    run.n_steps = 1;
    run.steps = &infer.step;
    run.outputs = output_list;
    add(ENVELOPE(2, RUN, run, &run));
    add(ENVELOPE(3, INFER, infer, &infer));
}

static void add_operator_seed(size_t op) {
    struct call_recipe recipe;
    struct drawn_call call;
    struct program program;
    recipe_find(op, 1, 250, &recipe, &call);
    fuzz_require(!drawn_call_build(&call, call.inputs, &program, &error));
    Gpud__AddRegion region = GPUD__ADD_REGION__INIT;
    Gpud__DropRegion drop = GPUD__DROP_REGION__INIT;
    region.region = drop.region = 1;
    region.bytes = REGION_BYTES;
    begin();
    add(ENVELOPE(0, ADD_REGION, add_region, &region));
    add_run(&program, op % 2 ? GPUD_ON_GPU : GPUD_ON_DAEMON);
    add(ENVELOPE(0, DROP_REGION, drop_region, &drop));
    if (op % 3 == 0)
        add(ENVELOPE(2, CANCEL, cancel, &(Gpud__Empty)GPUD__EMPTY__INIT));
    end();

    channel_open(&channel, -1);
    add(ENVELOPE(1, SCHEMA, schema, schema_to_wire(&program, &call.entry->schema)));
    end();
    program_release(&program);
}

void frames_make_seeds(void) {
    random_seed(1);
    for (size_t op = 0; op < registry_get()->count; op++)
        add_operator_seed(op);
    Gpud__Text words;
    begin();
    add(ENVELOPE(2, PING, ping, &(Gpud__Empty)GPUD__EMPTY__INIT));
    add(ENVELOPE(3, REPORT, report, text(&words, "status.json")));
    add(ENVELOPE(4, DESCRIBE, describe, text(&words, "gelu")));
    Gpud__ListOps list = GPUD__LIST_OPS__INIT;
    list.place = GPUD_ON_GPU;
    add(ENVELOPE(5, LIST_OPS, list_ops, &list));
    add(ENVELOPE(6, COMMAND, command, text(&words, "drain")));
    add(ENVELOPE(7, COMMAND, command, text(&words, "resume")));
    Gpud__Outcome outcome = outcome_of(&(struct error){GPUD_BUSY, "busy"});
    add(ENVELOPE(8, OUTCOME, outcome, &outcome));
    end();
}
