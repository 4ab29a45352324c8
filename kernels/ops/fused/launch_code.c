/* Translates a checked program into the GPU kernels' instructions. Slots are assigned afresh, since
 * most values go from one instruction to the next in registers, and shared memory is scarce. */
#include <string.h>

#include "kernels/ops/fused/gpu.h"

enum {
    NONE = -1,
    IMAGINARY = 255, /* Not an instruction: the second value of the complex load before it. */
    /* Loading both parts of a number at once can double the values that are alive. */
    MAX_SLOTS = 2 * FUSED_REGISTERS
};

/* An instruction, which also stands for the value that it gives. */
struct node {
    struct fused_gpu_instruction instruction;
    int operands[3];
    int last_read; /* The last node that reads it from a slot, or 0. */
    bool is_used;
    const struct fused_access *access;
    void *data;
    fused_value constant;
};

struct translation {
    const gpud_call *call;
    const struct fused_program *program;
    int count, uniform_count; /* The uniform nodes come first. */
    struct node nodes[FUSED_GPU_MAX_INSTRUCTIONS];
    int in_slot[FUSED_REGISTERS + FUSED_MAX_UNIFORMS];
    int loaded_early[FUSED_MAX_ACCESSES]; /* The node that has this access's value, or 0. */
    struct fused_access dense[2];         /* For real and complex outputs. */
    uint32_t reduction_count;
    struct fused_gpu_reduction reductions[FUSED_GPU_MAX_REDUCTIONS];
};

static struct node *add_node(struct translation *t, int opcode, int type, int result) {
    struct node *node = &t->nodes[t->count++];
    *node = (struct node){{(uint8_t)opcode, (uint8_t)type, (uint8_t)result, 1}, {NONE, NONE, NONE}};
    return node;
}

static void add_operand(struct translation *t, struct node *node, int index, int slot) {
    node->operands[index] = t->in_slot[slot];
    t->nodes[t->in_slot[slot]].is_used = true;
}

static void add_constants(struct translation *t) {
    const struct fused_program *p = t->program;
    bool is_computed[FUSED_MAX_UNIFORMS] = {0};
    for (uint32_t i = 0; i < p->uniform_instructions; i++)
        is_computed[p->instructions[i].target - FUSED_REGISTERS] = true;
    for (uint32_t k = 0; k < p->uniform_count; k++) {
        if (is_computed[k])
            continue;
        t->in_slot[FUSED_REGISTERS + k] = t->count;
        add_node(t, FUSED_GPU_CONSTANT, FUSED_U32, FUSED_U32)->constant = p->uniforms[k];
    }
}

/* The access of a later load of the same complex numbers' other part, or NONE. */
static int other_part(const struct translation *t, uint32_t index) {
    const struct fused_program *p = t->program;
    const struct fused_access *own = &p->accesses[p->instructions[index].access];
    gpud_dtype dtype = t->call->inputs[own->input].dtype;
    for (uint32_t i = index + 1;
         i < p->instruction_count && (dtype == GPUD_C64 || dtype == GPUD_C128); i++) {
        int access = p->instructions[i].access;
        const struct fused_access *other = &p->accesses[access];
        if (p->instructions[i].opcode == FUSED_LOAD && !t->loaded_early[access] &&
            other->input == own->input && other->offset == (own->offset ^ 1) &&
            !memcmp(other->modes, own->modes, sizeof own->modes) &&
            !memcmp(other->axes, own->axes, sizeof own->axes))
            return access;
    }
    return NONE;
}

static int add_load(struct translation *t, uint32_t index) {
    const struct fused_instruction *load = &t->program->instructions[index];
    if (t->loaded_early[load->access])
        return t->loaded_early[load->access] - 1;
    int id = t->count;
    struct node *node = add_node(t, load->opcode, load->result, load->result);
    node->access = &t->program->accesses[load->access];
    bool is_uniform = index < t->program->uniform_instructions;
    if (load->opcode == FUSED_INDEX) {
        if (is_uniform) {
            node->instruction.opcode = FUSED_GPU_CONSTANT;
            node->constant.i64 = node->access->offset;
        }
        return id;
    }
    node->data = t->call->inputs[node->access->input].data;
    if (is_uniform) {
        node->instruction.opcode = FUSED_GPU_SCALAR;
        return id;
    }
    int other = other_part(t, index), own_part = (int)(node->access->offset & 1);
    if (other == NONE)
        return id;
    node->instruction.parts = 2;
    add_node(t, IMAGINARY, load->result, load->result);
    t->loaded_early[other] = id + !own_part + 1;
    return id + own_part;
}

static int add_instruction(struct translation *t, uint32_t index) {
    const struct fused_instruction *own = &t->program->instructions[index];
    if (own->opcode < FUSED_CAST)
        return add_load(t, index);
    struct node *node = add_node(t, own->opcode, own->type, own->result);
    const struct node *first = &t->nodes[t->in_slot[own->operands[0]]];
    /* A scalar is cast as it is loaded, so that a float64 one does not need fused_64. */
    if (own->opcode == FUSED_CAST && first->instruction.opcode == FUSED_GPU_SCALAR &&
        first->instruction.type == first->instruction.result) {
        *node = *first;
        node->instruction.result = own->result;
        node->is_used = false;
    } else {
        for (int i = 0; i < fused_operand_count(own->opcode); i++)
            add_operand(t, node, i, own->operands[i]);
    }
    return t->count - 1;
}

static void add_output(struct translation *t, const struct fused_output *output, void *data) {
    bool is_store = output->kind == FUSED_STORE;
    int together = is_store || output->kind == FUSED_PRODUCT ? output->parts : 1;
    for (int part = 0; part < output->parts; part += together) {
        if (!is_store)
            t->reductions[t->reduction_count++] =
                (struct fused_gpu_reduction){data, *output, (uint64_t)part};
        if (!t->program->count)
            continue;
        struct node *node = is_store ? add_node(t, FUSED_GPU_STORE, output->result, output->result)
                                     : add_node(t, FUSED_GPU_REDUCE, output->type, output->kind);
        node->instruction.parts = (uint8_t)together;
        node->is_used = true;
        node->access = &t->dense[output->parts - 1];
        node->data = data;
        for (int i = 0; i < together; i++)
            add_operand(t, node, i, output->slots[part + i]);
    }
}

static void add_nodes(struct translation *t) {
    const struct fused_program *p = t->program;
    if (p->count) {
        add_constants(t);
        t->uniform_count = t->count;
        for (uint32_t i = 0; i < p->instruction_count; i++) {
            t->in_slot[p->instructions[i].target] = add_instruction(t, i);
            t->uniform_count = i < p->uniform_instructions ? t->count : t->uniform_count;
        }
        int64_t stride = 1;
        for (uint32_t k = p->rank; k-- > 0; stride *= p->shape[k]) {
            t->dense[0].axes[k].stride = stride;
            t->dense[1].axes[k].stride = 2 * stride;
        }
    }
    for (uint32_t i = 0; i < p->output_count; i++)
        add_output(t, &p->outputs[i], t->call->outputs[i].data);
}

static bool is_emitted(const struct node *node) {
    return node->is_used && node->instruction.opcode != IMAGINARY;
}

static bool is_wide_type(int type) {
    return type == FUSED_I64 || type == FUSED_U64 || type == FUSED_F64;
}

static bool needs_wide(const struct fused_gpu_instruction *own) {
    if (own->opcode == FUSED_GPU_SCALAR)
        return is_wide_type(own->result);
    if (own->opcode == FUSED_GPU_REDUCE)
        return is_wide_type(own->type) || own->result == FUSED_PRODUCT;
    return is_wide_type(own->type) || is_wide_type(own->result) ||
           !fused_gpu_has_single(own->opcode) || fused_gpu_is_division(own->opcode) ||
           (own->opcode == FUSED_POWER && own->type != FUSED_F32);
}

/* Drops each first operand that is still in registers, and notes the reads that remain. */
static void forward_results(struct translation *t) {
    int held = NONE;
    for (int id = 0; id < t->count; id++) {
        struct node *node = &t->nodes[id];
        int opcode = node->instruction.opcode, *operands = node->operands;
        held = id == t->uniform_count ? NONE : held;
        if (!is_emitted(node))
            continue;
        if ((opcode == FUSED_ADD || opcode == FUSED_MULTIPLY) && operands[1] == held) {
            operands[1] = operands[0];
            operands[0] = held;
        }
        int first = operands[0];
        operands[0] = first == held ? NONE : first;
        for (int i = 0; i < 3; i++) {
            if (operands[i] != NONE)
                t->nodes[operands[i]].last_read = id;
        }
        held = opcode == FUSED_GPU_STORE || opcode == FUSED_GPU_REDUCE ? first : id;
        if (opcode == FUSED_GPU_STORE && node->instruction.type >= FUSED_F16)
            held = NONE; /* It has been narrowed in place. */
    }
}

/* Uniform values take the places of the threads in slots that the block has only once. */
static uint32_t assign_uniform_slots(struct translation *t, uint32_t packets) {
    uint32_t count = 0, end = 0, size = packets * FUSED_GPU_INTERLEAVE;
    for (struct node *node = t->nodes; node < t->nodes + t->uniform_count; node++) {
        if (!node->last_read)
            continue;
        end += count % FUSED_GPU_INTERLEAVE ? 0 : size;
        node->instruction.target = (uint16_t)(end - size + count++ % FUSED_GPU_INTERLEAVE);
    }
    return end;
}

static uint16_t location_of(const struct fused_gpu_job *job, uint32_t packet) {
    return (uint16_t)(job->uniform_end + packet * FUSED_GPU_INTERLEAVE);
}

/* Returns whether the smallest block's slots fit, as they always do in fused_64. */
static bool assign_slots(struct translation *t, uint32_t packets, struct fused_gpu_job *job) {
    for (int id = 0; id < t->count; id++)
        t->nodes[id].instruction.target = FUSED_GPU_NO_SLOT;
    job->uniform_end = assign_uniform_slots(t, packets);
    uint32_t first = t->reduction_count * FUSED_GPU_STATE_PACKETS, count = 0;
    int busy_until[MAX_SLOTS] = {0};
    for (int id = t->uniform_count; id < t->count; id++) {
        struct node *node = &t->nodes[id];
        if (!node->last_read)
            continue;
        uint32_t slot = 0;
        while (busy_until[slot] > id)
            slot++;
        busy_until[slot] = node->last_read;
        node->instruction.target = location_of(job, first + slot * packets);
        count += slot == count;
    }
    job->thread_packets = first + count * packets;
    return 16 * location_of(job, job->thread_packets) <= FUSED_GPU_MAX_SHARED_BYTES;
}

static uint32_t append_detail(const struct node *node, const struct fused_gpu_loop *loop,
                              struct fused_gpu_code *code) {
    const struct fused_gpu_instruction *own = &node->instruction;
    if (own->opcode == FUSED_GPU_CONSTANT)
        return fused_gpu_append(code, &node->constant, sizeof node->constant);
    if (own->opcode == FUSED_GPU_SCALAR) {
        struct fused_gpu_access access = {node->data, node->access->offset};
        return fused_gpu_append(code, &access, sizeof access);
    }
    if (own->opcode < FUSED_CAST || own->opcode == FUSED_GPU_STORE)
        return fused_gpu_append_access(code, loop, node->access, node->data, own->parts);
    return 0;
}

static void emit(const struct translation *t, const struct fused_gpu_loop *loop,
                 struct fused_gpu_code *code, struct fused_gpu_job *job) {
    for (int id = 0; id < t->count; id++) {
        job->instruction_count += is_emitted(&t->nodes[id]);
        job->uniform_instructions += is_emitted(&t->nodes[id]) && id < t->uniform_count;
    }
    code->bytes = job->instruction_count * (uint32_t)sizeof(struct fused_gpu_instruction);
    char *next = (char *)code->words;
    uint32_t reductions = 0;
    for (const struct node *node = t->nodes; node < t->nodes + t->count; node++) {
        if (!is_emitted(node))
            continue;
        struct fused_gpu_instruction own = node->instruction;
        for (int i = 0; i < 3; i++)
            own.operands[i] = node->operands[i] == NONE
                                  ? FUSED_GPU_NO_SLOT
                                  : t->nodes[node->operands[i]].instruction.target;
        if (own.opcode == FUSED_LOAD && own.parts == 2)
            own.operands[1] = node[1].instruction.target;
        if (own.opcode == FUSED_GPU_REDUCE)
            own.operands[2] = location_of(job, reductions++ * FUSED_GPU_STATE_PACKETS);
        own.detail = append_detail(node, loop, code);
        memcpy(next, &own, sizeof own);
        next += sizeof own;
    }
    job->reduction_count = t->reduction_count;
    job->reductions =
        fused_gpu_append(code, t->reductions, t->reduction_count * sizeof *t->reductions);
}

void fused_gpu_translate(const gpud_call *call, const struct fused_program *p,
                         struct fused_gpu_loop *loop, struct fused_gpu_code *code,
                         struct fused_gpu_job *job) {
    struct translation t = {call, p};
    add_nodes(&t);
    bool is_wide = !fused_gpu_is_small(call, p);
    for (const struct node *node = t.nodes; node < t.nodes + t.count; node++)
        is_wide |= is_emitted(node) && needs_wide(&node->instruction);
    forward_results(&t);
    is_wide = is_wide || !assign_slots(&t, FUSED_GPU_PACKETS_32, job);
    if (is_wide)
        assign_slots(&t, FUSED_GPU_PACKETS_64, job);
    fused_gpu_order_loop(call, p, is_wide, loop);
    emit(&t, loop, code, job);
}
