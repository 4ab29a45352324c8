/* Turns a program's instructions into the steps that run over each block. A pass over a block costs
 * more than its arithmetic, so common groups of instructions become one step. No bit changes. */
#include "kernels/ops/fused/cpu_block.h"

enum { VALUES = FUSED_MAX_INSTRUCTIONS + FUSED_MAX_UNIFORMS, NO_VALUE = -1 };

/* Value i is instruction i's result, and the uniform values follow those. */
struct value {
    struct block_step step;
    int operands[4], operand_count, uses;
    int partner; /* For a load, the imaginary part that is loaded with it. */
    bool is_absorbed;
    uint8_t slot;
};

static bool is_only_used_as(const struct value *values, int id, int opcode) {
    return id < FUSED_MAX_INSTRUCTIONS && values[id].step.instruction.opcode == opcode &&
           values[id].uses == 1 && values[id].operand_count <= 2;
}

static bool has_negated_factor(const struct value *values, int product) {
    int factor = values[product].operands[0];
    return factor < FUSED_MAX_INSTRUCTIONS &&
           values[factor].step.instruction.opcode == FUSED_NEGATIVE;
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
    if (is_sum && takes_b && has_negated_factor(values, b)) {
        struct value *negation = &values[values[b].operands[0]];
        negation->is_absorbed = --negation->uses == 0;
        values[negation->operands[0]].uses += !negation->is_absorbed;
        values[b].operands[0] = negation->operands[0];
        adds = !adds;
    }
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

static bool are_parts(const struct block_program *program, const struct value *real,
                      const struct value *imaginary) {
    if (real->step.loop || imaginary->step.loop || real->step.loaded != FUSED_F32 ||
        imaginary->step.loaded != FUSED_F32 || imaginary->is_absorbed ||
        imaginary->partner != NO_VALUE)
        return false;
    struct fused_access moved = program->p.accesses[real->step.instruction.access];
    moved.offset++;
    return moved.axes[program->plan.column_axis].stride == 2 &&
           !memcmp(&moved, &program->p.accesses[imaginary->step.instruction.access], sizeof moved);
}

/* The parts of a complex64 are loaded together, when the first of them is needed. */
static void pair_loads(const struct block_program *program, struct value *values) {
    const struct fused_program *p = &program->p;
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        struct value *real = &values[i];
        for (uint32_t k = p->uniform_instructions; k < p->instruction_count && !real->step.loop &&
                                                   !real->is_absorbed && real->partner == NO_VALUE;
             k++) {
            if (!are_parts(program, real, &values[k]))
                continue;
            real->partner = (int)k;
            values[k].partner = (int)i;
            real->step.part = 1;
            values[k].step.part = 2;
            values[k > i ? k : i].is_absorbed = true;
        }
    }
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

static void emit(struct block_program *program, struct value *values, struct value *v,
                 bool *is_busy) {
    struct block_step *step = &program->steps[program->step_count++];
    *step = v->step;
    step->instruction.target = v->slot = take_register(program, is_busy);
    if (v->partner != NO_VALUE) {
        struct value *other = &values[v->partner], *real = step->part == 1 ? v : other;
        other->slot = take_register(program, is_busy);
        *step = real->step;
        step->instruction.target = real->slot;
        step->imaginary_target = (real == v ? other : v)->slot;
    }
    step->buffer = (uint8_t)buffer_for(step->instruction.target);
    for (int k = 0; k < 4 && step->loop; k++) {
        int id = v->operands[k < v->operand_count ? k : 0];
        *(k < 3 ? &step->instruction.operands[k] : &step->instruction.access) = values[id].slot;
        if (k < v->operand_count && id < FUSED_MAX_INSTRUCTIONS && !--values[id].uses)
            is_busy[buffer_for(values[id].slot) - SPARE_BUFFERS] = false;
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
        *v = (struct value){{own, own.opcode < FUSED_CAST ? NULL : fused_loop_for(&own), own.result,
                             .output = NO_OUTPUT},
                            .operand_count = fused_operand_count(own.opcode),
                            .partner = NO_VALUE};
        if (!v->step.loop)
            v->step.instruction.result = (uint8_t)fused_register_type(own.result);
        for (int k = 0; k < v->operand_count; k++)
            values[v->operands[k] = in_slot[own.operands[k]]].uses++;
        in_slot[own.target] = (int)i;
    }
    for (uint32_t i = 0; i < p->output_count; i++) {
        const struct fused_output *output = &p->outputs[i];
        struct value *v = &values[in_slot[output->slots[0]]];
        v->uses++;
        values[in_slot[output->slots[1]]].uses++;
        if (output->kind == FUSED_STORE && output->parts == 1 && output->result == output->type)
            v->step.output = (uint8_t)i;
    }
    for (struct value *v = values + p->uniform_instructions; v < values + p->instruction_count;
         v++) {
        if (v->step.instruction.opcode == FUSED_CAST)
            group_cast(values, v);
        else if (v->operand_count == 2 && fused_is_float(v->step.instruction.type))
            group_arithmetic(values, v);
    }
    pair_loads(program, values);

    bool is_busy[SLOTS - FUSED_MAX_UNIFORMS] = {0};
    program->step_count = 0;
    program->buffer_count = SPARE_BUFFERS;
    for (struct value *v = values + p->uniform_instructions; v < values + p->instruction_count;
         v++) {
        if (!v->is_absorbed)
            emit(program, values, v, is_busy);
    }
    for (uint32_t i = 0; i < 2 * p->output_count; i++)
        p->outputs[i / 2].slots[i % 2] = values[in_slot[p->outputs[i / 2].slots[i % 2]]].slot;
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
    program->output_shift = program->strides[plan->inner_axis] * plan->extents[plan->inner_axis];
    make_steps(program);
    for (struct block_step *step = program->steps; step < program->steps + program->step_count;
         step++) {
        if (step->loop)
            continue;
        const struct fused_access *access = &p->accesses[step->instruction.access];
        uint32_t axis = plan->inner_axis;
        step->is_folded = access->pattern == FUSED_FOLDED;
        if (axis != NO_AXIS)
            step->shift =
                (int64_t)((uint64_t)access->axes[axis].stride * (uint64_t)plan->extents[axis] *
                          (uint64_t)type_bytes(step->loaded));
        if (keeps_values(step))
            step->buffer = (uint8_t)program->buffer_count++;
    }
}
