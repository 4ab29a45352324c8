/* Turns the graph into a program: orders the nodes that the results need, merges the loop's axes,
 * checks every address and assigns slots. */
#include "kernels/common/tensor.h"
#include "kernels/ops/fused/compiler.h"

struct schedule {
    int count;
    node_id order[MAX_NODES];
    uint16_t height[MAX_NODES]; /* The longest path to a load or an index; 0 if uniform. */
    uint16_t uses[MAX_NODES];
    uint8_t slots[MAX_NODES];
};

static int operand_count(const struct node *node) {
    return node->opcode == NODE_CONSTANT ? 0 : fused_operand_count(node->opcode);
}

static bool moves(const struct fused_access *access) {
    for (int k = 0; k < FUSED_MAX_RANK; k++) {
        if (access->axes[k].stride)
            return true;
    }
    return false;
}

static void measure_heights(const struct compiler *c, struct schedule *s) {
    for (int id = 0; id < c->node_count; id++) {
        const struct node *node = &c->nodes[id];
        s->uses[id] = 0;
        s->height[id] = node->opcode < FUSED_CAST && moves(&c->accesses[node->operands[0]]);
        for (int i = 0; i < operand_count(node); i++) {
            uint16_t below = s->height[node->operands[i]];
            if (below && below >= s->height[id])
                s->height[id] = below + 1;
        }
    }
}

/* The highest operand goes first, which keeps few values alive. */
static void visit(const struct compiler *c, struct schedule *s, node_id id) {
    if (s->uses[id]++)
        return;
    const struct node *node = &c->nodes[id];
    int count = operand_count(node), first = 0;
    for (int i = 1; i < count; i++)
        first = s->height[node->operands[i]] > s->height[node->operands[first]] ? i : first;
    for (int i = 0; i < count; i++)
        visit(c, s, node->operands[(first + i) % count]);
    s->order[s->count++] = id;
}

static uint8_t take_slot(struct compiler *c, struct fused_program *p, bool is_uniform,
                         uint32_t *busy) {
    if (is_uniform) {
        if (p->uniform_count == FUSED_MAX_UNIFORMS)
            fused_refuse(c, "the program has more than %d scalars; split it", FUSED_MAX_UNIFORMS);
        return (uint8_t)(FUSED_REGISTERS + p->uniform_count++);
    }
    if (*busy == UINT32_MAX)
        fused_refuse(c, "the program keeps more than %d values at once; split it", FUSED_REGISTERS);
    uint32_t slot = (uint32_t)__builtin_ctz(~*busy);
    *busy |= 1u << slot;
    p->register_count = slot < p->register_count ? p->register_count : slot + 1;
    return (uint8_t)slot;
}

/* Compilation keeps addresses in bounds by construction. This check does not rely on that. */
static void check_bounds(struct compiler *c, const struct fused_access *access,
                         const struct term *loop) {
    const gpud_tensor *input = &c->call->inputs[access->input];
    int64_t ends[2] = {access->offset, access->offset};
    bool overflows = false;
    for (int k = 0; k < FUSED_MAX_RANK; k++) {
        int axis = k - (FUSED_MAX_RANK - loop->rank);
        int64_t length = access->modes[k] ? access->axes[k].length
                         : axis < 0       ? 1
                                          : loop->shape[axis],
                reach;
        overflows |=
            __builtin_mul_overflow(access->axes[k].stride, length - 1, &reach) || length < 1;
        overflows |= __builtin_add_overflow(ends[reach > 0], reach, &ends[reach > 0]);
    }
    int parts = input->dtype == GPUD_C64 || input->dtype == GPUD_C128 ? 2 : 1;
    if (overflows || ends[0] < 0 || ends[1] >= parts * gpud_tensor_elements(input))
        fused_refuse(c, "a load would reach outside input %u", access->input);
}

static void emit(struct compiler *c, struct schedule *s, node_id id, const struct term *loop,
                 struct fused_program *p, uint32_t *busy) {
    const struct node *node = &c->nodes[id];
    s->slots[id] = take_slot(c, p, !s->height[id], busy);
    if (!s->height[id])
        p->uniforms[s->slots[id] - FUSED_REGISTERS] = node->constant;
    if (node->opcode == NODE_CONSTANT)
        return;
    if (p->instruction_count == FUSED_MAX_INSTRUCTIONS)
        fused_refuse(c, "the program has more than %d instructions; split it",
                     FUSED_MAX_INSTRUCTIONS);
    struct fused_instruction *instruction = &p->instructions[p->instruction_count++];
    *instruction = (struct fused_instruction){
        node->opcode, (uint8_t)fused_register_type(node->result), node->result, s->slots[id]};
    if (node->opcode < FUSED_CAST) {
        if (p->access_count == FUSED_MAX_ACCESSES)
            fused_refuse(c, "the program has more than %d loads; split it", FUSED_MAX_ACCESSES);
        instruction->access = (uint8_t)p->access_count;
        p->accesses[p->access_count++] = c->accesses[node->operands[0]];
        if (node->opcode == FUSED_LOAD && p->count)
            check_bounds(c, &c->accesses[node->operands[0]], loop);
        return;
    }
    instruction->type = (uint8_t)fused_register_type(c->nodes[node->operands[1]].result);
    for (int i = 0; i < 3; i++) {
        node_id operand = node->operands[i];
        instruction->operands[i] = s->slots[operand];
        if (i < operand_count(node) && !--s->uses[operand] && s->height[operand])
            *busy &= ~(1u << s->slots[operand]);
    }
}

static bool can_merge(const struct fused_program *p, uint32_t outer, int inner, int64_t length) {
    for (uint32_t i = 0; i < p->access_count; i++) {
        const struct fused_access *access = &p->accesses[i];
        int64_t span;
        if (access->modes[outer] || access->modes[inner] ||
            __builtin_mul_overflow(access->axes[inner].stride, length, &span) ||
            access->axes[outer].stride != span)
            return false;
    }
    return true;
}

/* The accesses' axes move from the end of their array to its start. */
static void merge_axes(struct fused_program *p, const struct term *loop, unsigned reduced) {
    for (int k = 0; k < loop->rank && p->count; k++) {
        int place = FUSED_MAX_RANK - loop->rank + k;
        unsigned is_reduced = reduced >> k & 1;
        if (loop->shape[k] == 1)
            continue;
        if (!p->rank || (p->reduced >> (p->rank - 1) & 1) != is_reduced ||
            !can_merge(p, p->rank - 1, place, loop->shape[k])) {
            p->reduced |= is_reduced << p->rank;
            p->shape[p->rank++] = 1;
        }
        p->shape[p->rank - 1] *= loop->shape[k];
        for (uint32_t i = 0; i < p->access_count; i++) {
            p->accesses[i].axes[p->rank - 1] = p->accesses[i].axes[place];
            p->accesses[i].modes[p->rank - 1] = p->accesses[i].modes[place];
        }
    }
    for (uint32_t i = 0; i < p->access_count; i++) {
        for (uint32_t k = p->rank; k < FUSED_MAX_RANK; k++) {
            p->accesses[i].axes[k] = (struct fused_axis){0};
            p->accesses[i].modes[k] = FUSED_PLAIN;
        }
    }
    if (!p->rank) {
        p->rank = p->count ? 1 : 2;
        p->reduced = p->count ? 0 : 2;
        p->shape[0] = p->kept_count;
        p->shape[1] = p->reduced_count;
    }
}

static int pattern_of(const struct fused_program *p, const struct fused_access *access) {
    bool is_dense = true, is_paired = true;
    int64_t stride = 1;
    for (uint32_t k = p->rank; k-- > 0; stride *= p->shape[k]) {
        if (access->modes[k])
            return FUSED_FOLDED;
        is_dense &= access->axes[k].stride == stride;
        is_paired &= access->axes[k].stride == 2 * stride;
    }
    return !moves(access) ? FUSED_SINGLE
           : is_dense     ? FUSED_DENSE
           : is_paired    ? FUSED_PAIRED
                          : FUSED_STRIDED;
}

/* Returns the bits of the reduced axes. */
static unsigned check_results(struct compiler *c, const struct term *results, int count) {
    const struct term *reduction = NULL;
    gpud_tensor first = fused_layout_of(&results[0]);
    for (int i = 0; i < count; i++) {
        gpud_tensor own = fused_layout_of(&results[i]);
        if (!tensor_same_shape(&own, &first))
            fused_refuse(
                c, "result 1 runs over the shape %s, and result %d over %s; one step has one shape",
                shape_text(&first).text, i + 1, shape_text(&own).text);
        if (results[i].kind != TERM_REDUCTION)
            continue;
        if (reduction && reduction->axes != results[i].axes)
            fused_refuse(
                c, "result %d reduces other axes than an earlier one; one step has one set", i + 1);
        reduction = &results[i];
    }
    c->uses_shapes |= reduction != NULL;
    return reduction ? reduction->axes : 0;
}

static void describe(const struct term *x, const struct fused_output *output, gpud_tensor *layout) {
    layout->dtype = fused_dtype(output->result, x->is_complex && output->kind != FUSED_VARIANCE);
    layout->rank = 0;
    for (int k = 0; k < x->rank; k++) {
        bool is_reduced = output->kind != FUSED_STORE && x->axes >> k & 1;
        if (!is_reduced || x->keeps_axes)
            layout->shape[layout->rank++] = is_reduced ? 1 : x->shape[k];
    }
}

void fused_lower(struct compiler *c, const struct term *results, int count, struct fused_program *p,
                 gpud_tensor *layouts) {
    const struct term *loop = &results[0];
    unsigned reduced = check_results(c, results, count);
    memset(p, 0, offsetof(struct fused_program, outputs));
    p->elementwise_rank = c->uses_shapes ? 0 : loop->rank;
    p->kept_count = p->reduced_count = 1;
    for (int k = 0; k < loop->rank; k++)
        *(reduced >> k & 1 ? &p->reduced_count : &p->kept_count) *= loop->shape[k];
    p->count = p->kept_count * p->reduced_count;

    struct schedule s;
    s.count = 0;
    measure_heights(c, &s);
    for (int i = 0; i < count; i++) {
        for (int part = 0; part <= results[i].is_complex; part++)
            visit(c, &s, results[i].parts[part]);
    }
    uint32_t busy = 0;
    for (int varies = 0; varies < 2; varies++) {
        p->uniform_instructions = p->instruction_count;
        for (int i = 0; i < s.count; i++) {
            if ((s.height[s.order[i]] > 0) == varies)
                emit(c, &s, s.order[i], loop, p, &busy);
        }
    }
    merge_axes(p, loop, reduced);
    for (uint32_t i = 0; i < p->access_count; i++)
        p->accesses[i].pattern = (uint8_t)pattern_of(p, &p->accesses[i]);

    for (const struct term *x = results; x < results + count; x++) {
        struct fused_output *output = &p->outputs[p->output_count++];
        *output = x->kind == TERM_REDUCTION ? x->output
                                            : (struct fused_output){FUSED_STORE, .result = x->type};
        output->type = (uint8_t)fused_register_type(x->type);
        output->parts = 1 + x->is_complex;
        output->slots[0] = s.slots[x->parts[0]];
        output->slots[1] = s.slots[x->parts[x->is_complex]];
        if (layouts)
            describe(x, output, &layouts[x - results]);
    }
}
