/* Turns a program's instructions into the steps that run over each block. A pass over a block costs
 * more than its arithmetic, so common groups of instructions become one step. No bit changes. */
#include "kernels/ops/fused/cpu_block.h"

enum { VALUES = FUSED_MAX_INSTRUCTIONS + FUSED_MAX_UNIFORMS, NO_VALUE = -1 };

/* Value i is instruction i's result, and the uniform values follow those. */
struct value {
    struct block_step step;
    int operands[6], operand_count, uses;
    int partner; /* The other part, if one step makes both. That is the real part's step. */
    bool is_imaginary;
    bool is_absorbed;
    uint8_t slot;
};

/* Whether the value is still the result of that one instruction. */
static bool is_instruction(const struct value *values, int id, int opcode) {
    return id < FUSED_MAX_INSTRUCTIONS && values[id].step.instruction.opcode == opcode &&
           values[id].operand_count <= 2 && !values[id].is_absorbed &&
           values[id].partner == NO_VALUE;
}

static bool is_only_used_as(const struct value *values, int id, int opcode) {
    return is_instruction(values, id, opcode) && values[id].uses == 1;
}

/* If an operand is a negation, replaces it by what is negated, and returns true. */
static bool absorb_negation(struct value *values, int *operand) {
    if (!is_instruction(values, *operand, FUSED_NEGATIVE))
        return false;
    struct value *negation = &values[*operand];
    negation->is_absorbed = --negation->uses == 0;
    *operand = negation->operands[0];
    values[*operand].uses += !negation->is_absorbed;
    return true;
}

static void group_arithmetic(struct value *values, struct value *v) {
    int opcode = v->step.instruction.opcode, a = v->operands[0], b = v->operands[1], group;
    bool is_sum = opcode == FUSED_ADD || opcode == FUSED_SUBTRACT, adds = opcode == FUSED_ADD;
    int inner = is_sum ? FUSED_MULTIPLY : FUSED_SUBTRACT;
    bool takes_a = is_only_used_as(values, a, inner);
    bool takes_b =
        is_only_used_as(values, b, inner) && (is_sum || (opcode == FUSED_MULTIPLY && !takes_a));
    if ((!is_sum && opcode != FUSED_MULTIPLY && opcode != FUSED_DIVIDE) || (!takes_a && !takes_b))
        return;
    if (is_sum && takes_b && absorb_negation(values, &values[b].operands[0]))
        adds = !adds;
    if (!is_sum)
        group = opcode == FUSED_MULTIPLY ? DIFFERENCE_TIMES : DIFFERENCE_OVER;
    else if (takes_a && takes_b)
        group = adds ? PRODUCT_PLUS_PRODUCT : PRODUCT_MINUS_PRODUCT;
    else
        group = adds ? PRODUCT_PLUS : takes_a ? PRODUCT_MINUS : MINUS_PRODUCT;
    struct value *first = &values[takes_a ? a : b];
    memcpy(v->operands, first->operands, 2 * sizeof(int));
    v->operands[2] = takes_a ? b : a;
    first->is_absorbed = true;
    v->operand_count = 3;
    if (takes_a && takes_b) {
        memcpy(v->operands + 2, values[b].operands, 2 * sizeof(int));
        values[b].is_absorbed = true;
        v->operand_count = 4;
    }
    v->step.loop = fused_group_loop(group, v->step.instruction.type);
}

/* A narrow integer that is loaded only to become a float32 does so at once. */
static void group_cast(struct value *values, struct value *v) {
    struct value *load = &values[v->operands[0]];
    if (!is_only_used_as(values, v->operands[0], FUSED_LOAD) || load->step.loaded < FUSED_BOOL ||
        v->step.instruction.result != FUSED_F32)
        return;
    v->step = load->step;
    v->step.instruction.result = FUSED_F32;
    v->operand_count = 0;
    load->is_absorbed = true;
}

static void make_partners(struct value *values, int real, int imaginary) {
    values[real].partner = imaginary;
    values[imaginary].partner = real;
    values[imaginary].is_imaginary = true;
}

static bool are_parts(const struct block_program *program, const struct value *values, int real,
                      int imaginary) {
    int type = values[real].step.loaded;
    if (!is_instruction(values, imaginary, FUSED_LOAD) || (type != FUSED_F32 && type != FUSED_F64))
        return false;
    const struct fused_access *accesses = program->p.accesses;
    struct fused_access moved = accesses[values[real].step.instruction.access];
    moved.offset++;
    return moved.axes[program->plan.column_axis].stride == 2 &&
           !memcmp(&moved, &accesses[values[imaginary].step.instruction.access], sizeof moved);
}

/* The parts of a complex number are loaded together, when the first of them is needed. */
static void pair_load(const struct block_program *program, struct value *values, int real) {
    const struct fused_program *p = &program->p;
    for (int id = (int)p->uniform_instructions; id < (int)p->instruction_count; id++) {
        if (are_parts(program, values, real, id)) {
            make_partners(values, real, id);
            values[real].step.kind = STEP_COMPLEX_LOAD;
            return;
        }
    }
}

/* Whether the value is a sum or difference of products that nothing else uses. Lists the factors.
 */
static bool has_factors(const struct value *values, int id, int opcode, int factors[4]) {
    for (int k = 0; k < 2; k++) {
        if (!is_instruction(values, id, opcode) ||
            !is_only_used_as(values, values[id].operands[k], FUSED_MULTIPLY))
            return false;
        memcpy(factors + 2 * k, values[values[id].operands[k]].operands, 2 * sizeof(int));
    }
    return fused_is_float(values[id].step.instruction.type);
}

/* Finds x u - y v and x v + y u, which use each of the four twice. Their step uses each once. */
static void pair_product(const struct fused_program *p, struct value *values, int real) {
    int own[4], other[4];
    if (!has_factors(values, real, FUSED_SUBTRACT, own))
        return;
    int x = own[0], u = own[1], y = own[2], v = own[3], imaginary = (int)p->uniform_instructions;
    while (!has_factors(values, imaginary, FUSED_ADD, other) ||
           memcmp(other, (int[]){x, v, y, u}, sizeof other) != 0) {
        if (++imaginary == (int)p->instruction_count)
            return;
    }
    struct value *product = &values[real];
    for (int k = 0; k < 4; k++) {
        values[values[k < 2 ? real : imaginary].operands[k % 2]].is_absorbed = true;
        values[own[k]].uses--;
    }
    memcpy(product->operands, (int[]){x, y, u, v}, sizeof own);
    product->operand_count = 4;
    product->step.kind = STEP_COMPLEX_PRODUCT;
    for (int k = 0; k < 2; k++)
        product->step.product.conjugates[k] =
            absorb_negation(values, &product->operands[2 * k + 1]);
    make_partners(values, real, imaginary);
}

/* Whether the step that makes a value comes before that of value `place`. */
static bool is_made_before(const struct value *values, int id, int place) {
    return id >= FUSED_MAX_INSTRUCTIONS || id < place ||
           (values[id].partner != NO_VALUE && values[id].partner < place);
}

/* If the value is a sum or difference with a complex product's real part as operand `side`, and
 * another is the same with its imaginary part, the product's step makes those two instead. */
static void add_term(const struct fused_program *p, struct value *values, int real, int side) {
    int opcode = values[real].step.instruction.opcode;
    if ((opcode != FUSED_ADD && opcode != FUSED_SUBTRACT) || !is_instruction(values, real, opcode))
        return;
    struct value *product = &values[values[real].operands[side]], *sum = &values[real];
    if (product->step.kind != STEP_COMPLEX_PRODUCT || product->step.product.term != NO_TERM ||
        product->uses != 1 || values[product->partner].uses != 1)
        return;
    int imaginary = (int)p->uniform_instructions;
    while (!is_instruction(values, imaginary, opcode) ||
           values[imaginary].operands[side] != product->partner) {
        if (++imaginary == (int)p->instruction_count)
            return;
    }
    int term[] = {sum->operands[!side], values[imaginary].operands[!side]};
    int place = real < imaginary ? real : imaginary;
    if (!is_made_before(values, term[0], place) || !is_made_before(values, term[1], place))
        return;
    product->is_absorbed = values[product->partner].is_absorbed = true;
    memcpy(sum->operands, product->operands, 4 * sizeof(int));
    memcpy(sum->operands + 4, term, sizeof term);
    sum->operand_count = 6;
    sum->step.kind = STEP_COMPLEX_PRODUCT;
    sum->step.product = product->step.product;
    sum->step.product.term = opcode == FUSED_ADD ? PLUS_TERM : side ? TERM_MINUS : MINUS_TERM;
    make_partners(values, real, imaginary);
}

/* A complex load stays interleaved if every use of a part is a product's use of both. */
static void leave_interleaved(const struct fused_program *p, struct value *values, int real) {
    int imaginary = values[real].partner, uses = 0;
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        const struct value *v = &values[i];
        bool is_product = v->step.kind == STEP_COMPLEX_PRODUCT && !v->is_absorbed;
        for (int k = 0; is_product && k < v->operand_count; k += 2)
            uses += v->operands[k] == real && v->operands[k + 1] == imaginary;
    }
    if (uses == values[real].uses && uses == values[imaginary].uses)
        values[real].step.kind = STEP_INTERLEAVED_LOAD;
}

static void group_instructions(const struct block_program *program, struct value *values) {
    const struct fused_program *p = &program->p;
    int begin = (int)p->uniform_instructions, end = (int)p->instruction_count;
    for (int id = begin; id < end; id++) {
        if (is_instruction(values, id, FUSED_LOAD))
            pair_load(program, values, id);
        else
            pair_product(p, values, id);
    }
    for (int id = begin; id < end; id++) {
        for (int side = 0; side < 2; side++)
            add_term(p, values, id, side);
    }
    for (int id = begin; id < end; id++) {
        struct value *v = &values[id];
        if (v->step.kind == STEP_COMPLEX_LOAD)
            leave_interleaved(p, values, id);
        else if (v->step.instruction.opcode == FUSED_CAST)
            group_cast(values, v);
        else if (v->operand_count == 2 && v->partner == NO_VALUE && !v->is_absorbed &&
                 fused_is_float(v->step.instruction.type))
            group_arithmetic(values, v);
    }
}

/* Lets the step that makes an output's values write them there. */
static void link_output(const struct block_program *program, struct value *values, uint32_t index,
                        int real, int imaginary) {
    const struct fused_output *output = &program->p.outputs[index];
    struct value *v = &values[real];
    /* Nothing else can read a product once it is interleaved, or added to a sum. */
    bool is_whole = v->step.kind == STEP_COMPLEX_PRODUCT && v->partner == imaginary &&
                    v->uses == 1 && values[imaginary].uses == 1;
    if (output->kind == FUSED_STORE && output->result == output->type &&
        (output->parts == 2 ? is_whole : v->step.kind == STEP_LOOP))
        v->step.output = (uint8_t)index;
    bool has_lane_each = program->plan.lanes == program->plan.block_elements;
    if (output->kind == FUSED_SUM && adds_floats(program, output) && has_lane_each && is_whole &&
        v->step.product.term == NO_TERM)
        v->step.sum = (uint8_t)index;
}

/* Grouping keeps more values alive, so the numbers after the uniform slots are registers too. */
static uint8_t take_register(struct block_program *program, bool *is_busy) {
    uint32_t index = 0;
    while (is_busy[index])
        index++;
    is_busy[index] = true;
    if (SPARE_BUFFERS + index == program->buffer_count)
        program->buffer_count++;
    return (uint8_t)(index < FUSED_REGISTERS ? index : index + FUSED_MAX_UNIFORMS);
}

/* Emits the step that makes the value, and its partner if it has one. */
static void emit(struct block_program *program, struct value *values, struct value *v,
                 bool *is_busy) {
    v = v->is_imaginary ? &values[v->partner] : v;
    struct block_step *step = &program->steps[program->step_count++];
    *step = v->step;
    step->instruction.target = v->slot = take_register(program, is_busy);
    step->buffer = (uint8_t)buffer_for(v->slot);
    if (v->partner != NO_VALUE)
        step->imaginary_target = values[v->partner].slot = take_register(program, is_busy);
    uint8_t *slots = step->product.slots;
    for (int k = 0; k < 6 && v->operand_count; k++) {
        int id = v->operands[k < v->operand_count ? k : 0];
        slots[k] = values[id].slot;
        if (k < v->operand_count && id < FUSED_MAX_INSTRUCTIONS && !--values[id].uses)
            is_busy[buffer_for(values[id].slot) - SPARE_BUFFERS] = false;
    }
    slots[6] = v->slot;
    slots[7] = step->imaginary_target;
    if (step->kind == STEP_LOOP) {
        memcpy(step->instruction.operands, slots, 3);
        step->instruction.access = slots[3];
    }
}

static void make_steps(struct block_program *program) {
    struct fused_program *p = &program->p;
    struct value values[VALUES];
    int in_slot[FUSED_REGISTERS + FUSED_MAX_UNIFORMS];
    for (uint32_t i = 0; i < p->uniform_count; i++) {
        in_slot[FUSED_REGISTERS + i] = (int)(FUSED_MAX_INSTRUCTIONS + i);
        values[FUSED_MAX_INSTRUCTIONS + i] = (struct value){.slot = (uint8_t)(FUSED_REGISTERS + i)};
    }
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        struct fused_instruction own = p->instructions[i];
        struct value *v = &values[i];
        bool is_load = own.opcode < FUSED_CAST;
        *v = (struct value){{own, is_load ? NULL : fused_loop_for(&own),
                             .kind = is_load ? STEP_LOAD : STEP_LOOP, .loaded = own.result,
                             .output = NO_OUTPUT, .sum = NO_OUTPUT},
                            .operand_count = fused_operand_count(own.opcode),
                            .partner = NO_VALUE};
        if (is_load)
            v->step.instruction.result = (uint8_t)fused_register_type(own.result);
        for (int k = 0; k < v->operand_count; k++)
            values[v->operands[k] = in_slot[own.operands[k]]].uses++;
        in_slot[own.target] = (int)i;
    }
    for (uint32_t i = 0; i < 2 * p->output_count; i++)
        values[in_slot[p->outputs[i / 2].slots[i % 2]]].uses++;
    group_instructions(program, values);
    for (uint32_t i = 0; i < p->output_count; i++) {
        const struct fused_output *output = &p->outputs[i];
        link_output(program, values, i, in_slot[output->slots[0]], in_slot[output->slots[1]]);
    }

    bool is_busy[SLOTS - FUSED_MAX_UNIFORMS] = {0};
    program->step_count = 0;
    program->buffer_count = SPARE_BUFFERS;
    for (int id = (int)p->uniform_instructions; id < (int)p->instruction_count; id++) {
        if (!values[id].is_absorbed && !is_made_before(values, id, id))
            emit(program, values, &values[id], is_busy);
    }
    for (uint32_t i = 0; i < 2 * p->output_count; i++)
        p->outputs[i / 2].slots[i % 2] = values[in_slot[p->outputs[i / 2].slots[i % 2]]].slot;
}

/* From a tensor's strides along the inner and the outer axis. It may wrap around. */
static struct shift shift_of(const struct fused_blocks *plan, int64_t inner, int64_t outer) {
    if (plan->inner_axis == NO_AXIS)
        return (struct shift){0};
    uintptr_t usual = (uintptr_t)inner * (uintptr_t)plan->extents[plan->inner_axis];
    return (struct shift){usual, (uintptr_t)outer * (uintptr_t)plan->extents[plan->outer_axis] -
                                     usual * (uintptr_t)(plan->blocks[plan->inner_axis] - 1)};
}

static int64_t stride_along(const struct fused_access *access, uint32_t axis) {
    return axis == NO_AXIS ? 0 : access->axes[axis].stride;
}

void fused_prepare_steps(struct block_program *program) {
    const struct fused_program *p = &program->p;
    const struct fused_blocks *plan = &program->plan;
    program->strides[NO_AXIS] = program->kept_strides[NO_AXIS] = 0;
    int64_t all = 1, kept = 1;
    for (uint32_t k = p->rank; k-- > 0; all *= p->shape[k]) {
        program->strides[k] = all;
        program->kept_strides[k] = p->reduced >> k & 1 ? 0 : kept;
        kept *= p->reduced >> k & 1 ? 1 : p->shape[k];
    }
    for (uint32_t i = 0; i < program->call->input_count; i++) {
        const gpud_tensor *input = &program->call->inputs[i];
        program->input_ends[i] =
            input->data ? (const char *)input->data + gpud_tensor_bytes(input) : NULL;
    }
    program->output_shift =
        shift_of(plan, program->strides[plan->inner_axis], program->strides[plan->outer_axis]);
    make_steps(program);
    for (struct block_step *step = program->steps; step < program->steps + program->step_count;
         step++) {
        if (step->kind < STEP_LOAD)
            continue;
        const struct fused_access *access = &p->accesses[step->instruction.access];
        step->is_folded = access->pattern == FUSED_FOLDED;
        step->shift = shift_in_bytes(shift_of(plan, stride_along(access, plan->inner_axis),
                                              stride_along(access, plan->outer_axis)),
                                     type_bytes(step->loaded));
        if (keeps_values(step))
            step->buffer = (uint8_t)program->buffer_count++;
    }
}
