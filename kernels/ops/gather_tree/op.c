/* Describes gather_tree: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/gather_tree/gather_tree.h"

enum { STEP_IDS, PARENT_IDS, LENGTHS };

struct gather_tree gather_tree_of(const gpud_call *call) {
    const int64_t *shape = call->inputs[STEP_IDS].shape;
    return (struct gather_tree){.ids = call->inputs[STEP_IDS].data,
                                .parents = call->inputs[PARENT_IDS].data,
                                .lengths = call->inputs[LENGTHS].data,
                                .beams = call->outputs[0].data,
                                .steps = shape[0],
                                .row = shape[1] * shape[2],
                                .width = (uint32_t)shape[2],
                                .end_token = (int32_t)call->args[GATHER_TREE_END_TOKEN].integer};
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *ids = &call->inputs[STEP_IDS], *parents = &call->inputs[PARENT_IDS],
                      *lengths = &call->inputs[LENGTHS];
    int64_t end_token = call->args[GATHER_TREE_END_TOKEN].integer;
    if (end_token < INT32_MIN || end_token > INT32_MAX)
        return call->host->refuse(call, "end_token is %" PRId64 "; it must fit int32", end_token);
    if (require_same_shape(call, "parent_ids", parents, "step_ids", ids))
        return GPUD_INVALID;
    if (lengths->shape[0] != ids->shape[1])
        return call->host->refuse(
            call, "max_sequence_lengths has shape %s; it must be [%" PRId64 "], as step_ids is %s",
            shape_text(lengths).text, ids->shape[1], shape_text(ids).text);
    if (gpud_tensor_elements(ids) > 0 && ids->shape[2] > INT32_MAX)
        return call->host->refuse(call, "step_ids has shape %s; the beam width must be at most %d",
                                  shape_text(ids).text, INT32_MAX);
    tensor_copy_layout(&call->outputs[0], ids);
    return GPUD_OK;
}

static gpud_status explain(gpud_call *call, uint64_t refusal) {
    struct gather_tree tree = gather_tree_of(call);
    int64_t step = tree.steps - 1 - (int64_t)refusal / tree.row, at = (int64_t)refusal % tree.row;
    int32_t parent = 0;
    call->host->read(call, &parent, tree.parents + step * tree.row + at, sizeof parent);
    return call->host->refuse(call,
                              "parent_ids[%" PRId64 ", %" PRId64 ", %" PRId64
                              "] is %d; a parent that a beam follows must be in 0..%u",
                              step, at / tree.width, at % tree.width, parent, tree.width - 1);
}

static double cost(const gpud_call *call) {
    const gpud_tensor *ids = &call->inputs[STEP_IDS];
    return (ids->shape[2] <= 8 ? 0.38 : 1.1) * (double)gpud_tensor_elements(ids);
}

ISA_DISPATCHER(gather_tree_cpu)

static const gpud_attr_schema attrs[] = {
    [GATHER_TREE_END_TOKEN] = {"end_token", "The token that ends a beam and pads it.",
                               GPUD_ATTR_INT, GPUD_ATTR_REQUIRED}};

static const gpud_dtype dtypes[] = {GPUD_I32, 0};

static const gpud_input_schema inputs[] = {[STEP_IDS] = {"step_ids", dtypes, 3, 3},
                                           [PARENT_IDS] = {"parent_ids", dtypes, 3, 3},
                                           [LENGTHS] = {"max_sequence_lengths", dtypes, 1, 1}};

static const char *const examples[] = {
    "step_ids=int32[N+1,N,{8|3|40}]:0..1000 parent_ids=int32[N+1,N,{8|3|40}]:0..{8|3|40} "
    "max_sequence_lengths=int32[N]:0..2N end_token=2",
    NULL};

SCHEMA(gather_tree, .version = 1,
       .summary = "Rebuilds the beams of a beam search from each step's tokens and parents.",
       INPUTS(inputs), OUTPUTS("beams"), ATTRS(attrs), .examples = examples);
OPERATOR(gather_tree, .infer = infer, .cost = cost, .reference = gather_tree_reference,
         .run_cpu = gather_tree_cpu, .run_gpu = gather_tree_gpu, .explain = explain);
