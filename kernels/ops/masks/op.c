/* Describes label_regions and binary_morphology: arguments, output shapes and costs. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/masks/masks.h"

enum { MAX_STRUCTURE = 1 << 22, LEAST_STEP_LIMIT = 1024 };

struct morphology morphology_of(const gpud_call *call) {
    struct packing input = {mask_source_of(&call->inputs[MASKS_INPUT])};
    /* A structure that holds its centre changes each element once at most, so it has settled by
     * this step. Others can go round in a cycle. */
    int64_t limit = gpud_tensor_elements(&call->inputs[MASKS_INPUT]) + LEAST_STEP_LIMIT;
    if (call->args[MORPHOLOGY_OPERATION].integer == MORPHOLOGY_FILL_HOLES) {
        input.flip = UINT64_MAX;
        return (struct morphology){.changeable = input,
                                   .border = UINT64_MAX,
                                   .flip_output = UINT64_MAX,
                                   .steps = limit,
                                   .is_masked = true,
                                   .must_settle = true};
    }
    int64_t iterations = call->args[MORPHOLOGY_ITERATIONS].integer;
    bool is_masked = call->input_count > MASKS_MASK,
         must_settle = iterations < 1 || iterations > limit;
    input.flip = ones_if(call->args[MORPHOLOGY_OPERATION].integer == MORPHOLOGY_EROSION);
    return (struct morphology){
        .state = input,
        .changeable = is_masked ? (struct packing){mask_source_of(&call->inputs[MASKS_MASK])}
                                : (struct packing){.flip = UINT64_MAX},
        .border = ones_if(call->args[MORPHOLOGY_BORDER].integer) ^ input.flip,
        .flip_output = input.flip,
        .steps = must_settle ? limit : iterations,
        .is_masked = is_masked,
        .must_settle = must_settle};
}

gpud_status refuse_unsettled(gpud_call *call, const struct morphology *morphology) {
    return call->host->refuse(call,
                              "the result still changes after %" PRId64 " iterations; to be "
                              "sure to settle, structure must hold its centre",
                              morphology->steps);
}

static gpud_status check_structure(gpud_call *call) {
    const gpud_tensor *input = &call->inputs[MASKS_INPUT],
                      *structure = &call->inputs[MASKS_STRUCTURE];
    int64_t size = gpud_tensor_elements(structure);
    if (structure->rank != input->rank || size < 1 || size > MAX_STRUCTURE)
        return call->host->refuse(call,
                                  "structure has shape %s; it must have the %u axes of input, "
                                  "and 1 to %d elements",
                                  shape_text(structure).text, input->rank, MAX_STRUCTURE);
    return GPUD_OK;
}

static gpud_status check_axes(gpud_call *call, const gpud_arg *origins, bool is_by_regions) {
    struct mask_layout layout;
    if (mask_layout_of(call, origins, is_by_regions, &layout))
        return GPUD_OK;
    return call->host->refuse(call,
                              "structure has shape %s; it may have at most %d axes, where "
                              "adjacent ones of length 1 count as one",
                              shape_text(&call->inputs[MASKS_STRUCTURE]).text, OUTER_AXES + 1);
}

static gpud_status infer_label(gpud_call *call) {
    const gpud_tensor *input = &call->inputs[MASKS_INPUT],
                      *structure = &call->inputs[MASKS_STRUCTURE];
    if (check_structure(call))
        return GPUD_INVALID;
    for (uint32_t axis = 0; axis < structure->rank; axis++) {
        if (structure->shape[axis] != 1 && structure->shape[axis] != 3)
            return call->host->refuse(call, "structure has shape %s; each length must be 1 or 3",
                                      shape_text(structure).text);
    }
    if (gpud_tensor_elements(input) > MAX_LABELLED)
        return call->host->refuse(call, "input has shape %s; it may have at most %d elements",
                                  shape_text(input).text, MAX_LABELLED);
    tensor_copy_layout(&call->outputs[0], input);
    call->outputs[0].dtype = GPUD_I32;
    call->outputs[1].dtype = GPUD_I64;
    call->outputs[1].rank = 0;
    return check_axes(call, NULL, true);
}

static gpud_status check_origins(gpud_call *call, const gpud_arg *origins) {
    const gpud_tensor *structure = &call->inputs[MASKS_STRUCTURE];
    if (origins->count && origins->count != structure->rank)
        return call->host->refuse(call, "origins has %u entries; it must have none, or %u",
                                  origins->count, structure->rank);
    for (uint32_t axis = 0; axis < origins->count; axis++) {
        int64_t least = -(structure->shape[axis] / 2), most = (structure->shape[axis] - 1) / 2;
        if (origins->ints[axis] < least || origins->ints[axis] > most)
            return call->host->refuse(call,
                                      "origins has %" PRId64 " on axis %u; it must be from "
                                      "%" PRId64 " to %" PRId64,
                                      origins->ints[axis], axis, least, most);
    }
    return GPUD_OK;
}

static gpud_status infer_morphology(gpud_call *call) {
    const gpud_tensor *input = &call->inputs[MASKS_INPUT];
    const gpud_arg *args = call->args;
    bool has_mask = call->input_count > MASKS_MASK;
    if (check_structure(call) || check_origins(call, &args[MORPHOLOGY_ORIGINS]) ||
        (has_mask && require_same_shape(call, "mask", &call->inputs[MASKS_MASK], "input", input)))
        return GPUD_INVALID;
    if (args[MORPHOLOGY_OPERATION].integer == MORPHOLOGY_FILL_HOLES &&
        (has_mask || args[MORPHOLOGY_ITERATIONS].integer != 1 || args[MORPHOLOGY_BORDER].integer))
        return call->host->refuse(
            call, "operation is fill_holes, which takes no mask, iterations or border_value");
    tensor_copy_layout(&call->outputs[0], input);
    call->outputs[0].dtype = GPUD_BOOL;
    return check_axes(call, &args[MORPHOLOGY_ORIGINS], false);
}

/* Noise takes several times as long as smooth shapes, and this lies between. */
static double regions_cost(const gpud_call *call, double per_element) {
    const gpud_tensor *input = &call->inputs[MASKS_INPUT];
    return per_element * (double)gpud_tensor_elements(input) +
           0.025 * (double)gpud_tensor_bytes(input) + 0.02 * uncached_bytes(call, 1);
}

static double label_cost(const gpud_call *call) {
    return regions_cost(call, 0.5);
}

static double morphology_cost(const gpud_call *call) {
    struct morphology morphology = morphology_of(call);
    if (morphology.must_settle)
        return regions_cost(call, 0.5);
    struct mask_layout layout;
    mask_layout_of(call, &call->args[MORPHOLOGY_ORIGINS], false, &layout);
    double spans =
        (double)gpud_tensor_elements(&call->inputs[MASKS_STRUCTURE]) / layout.extents[ROW_AXIS];
    return (double)layout.words * (1.5 + (double)morphology.steps * (1 + 0.07 * spans)) +
           regions_cost(call, 0);
}

ISA_DISPATCHER(label_cpu)
ISA_DISPATCHER(morphology_cpu)

static const gpud_dtype dtypes[] = {MASK_DTYPES, 0};

static const gpud_input_schema inputs[] = {
    [MASKS_INPUT] = {"input", dtypes, 0, GPUD_MAX_RANK},
    [MASKS_STRUCTURE] = {"structure", DTYPES(GPUD_BOOL, GPUD_U8), 0, GPUD_MAX_RANK},
    [MASKS_MASK] = {"mask", dtypes, 0, GPUD_MAX_RANK}};

static const char *const label_examples[] = {
    "input={uint8|bool|int16|float32|int64}[5,N,N+70]:0,0,0..2,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,0.."
    "2,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0 "
    "structure=bool[3,3,3]:0,0,0,0,1,0,0,0,0,0,1,0,1,1,1,0,1,0,0,0,0,0,1,0,0,0,0",
    "input=uint8[2,N+1,N]:0..2 structure=bool[{1|3|3},3,3]:{1|1|1,0}", NULL};

SCHEMA(label_regions, .version = 1,
       .summary = "Numbers the connected regions of elements that are not zero, on any axes.",
       INPUTS_BEFORE(inputs, MASKS_MASK), OUTPUTS("labels", "count"), .examples = label_examples);
OPERATOR(label_regions, .infer = infer_label, .cost = label_cost, .reference = label_reference,
         .run_cpu = label_cpu, .run_gpu = label_gpu, .plan_inputs = 1 << MASKS_STRUCTURE);

static const gpud_attr_schema attrs[] = {
    [MORPHOLOGY_OPERATION] = {"operation", "What to do.", GPUD_ATTR_CHOICE,
                              CHOICES("dilation", "erosion", "fill_holes")},
    [MORPHOLOGY_ITERATIONS] = {"iterations", "How many times; below 1, until nothing changes.",
                               GPUD_ATTR_INT, .default_int = 1},
    [MORPHOLOGY_BORDER] = {"border_value", "The value of everything outside the input.",
                           GPUD_ATTR_BOOL},
    [MORPHOLOGY_ORIGINS] = {
        "origins", "How far the structure's centre is from its middle, by axis.", GPUD_ATTR_INTS}};

static const char *const morphology_examples[] = {
    "input={uint8|bool|int16|float32|int64}[5,N,N+70]:0,0,0,0..2,0,0,0,0,0,0,0 "
    "structure=bool[3,3,3]:0,1",
    "input=uint8[N+2,N,3]:0..9 structure=bool[2,5,1]:1,1,0 mask=uint8[N+2,N,3]:0..4 "
    "operation=erosion iterations={1|3} border_value={false|true} origins=-1,1,0",
    "input=uint8[3,N,N+1]:0..2 structure=bool[1,3,3]:0,1,0,1,1,1,0,1,0 operation=fill_holes", NULL};

SCHEMA(binary_morphology, .version = 1,
       .summary = "Dilates or erodes a mask with any structure, or fills its holes.",
       INPUTS(inputs), .optional_inputs = 1, OUTPUTS("output"), ATTRS(attrs),
       .examples = morphology_examples);
OPERATOR(binary_morphology, .infer = infer_morphology, .cost = morphology_cost,
         .reference = morphology_reference, .run_cpu = morphology_cpu, .run_gpu = morphology_gpu,
         .plan_inputs = 1 << MASKS_STRUCTURE);
