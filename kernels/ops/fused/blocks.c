/* Chooses the blocks of the SIMD code, and estimates its time. */
#include "kernels/ops/fused/blocks.h"

#include <stdlib.h>

enum {
    BLOCK_BYTES = 48 << 10, /* For all of a block's values, so that they stay in the L1 cache. */
    LEAST_BLOCK = 256,
    MOST_BLOCK = 4096,
    /* After so many bytes of loads and stores, outputs would leave the caches before their use. */
    STREAM_BYTES = 16 << 20,
    STREAMED_BLOCK_BYTES = 8 << 10, /* So few can be on their way while the next block runs. */
    LONG_ROW = 512,   /* A block of one such row is read in place, and one of several is copied. */
    SQUARE_SIDE = 32, /* The columns of a block that transposes. */
    ENOUGH_TASKS = 256,
    LEAST_CHUNK = 32768,    /* Positions. */
    MOST_CHUNK_LANES = 8192 /* For all chunks together, which bounds their memory. */
};

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t pieces(int64_t length, int64_t piece) {
    return (length + piece - 1) / piece;
}

static bool is_reduced(const struct fused_program *p, uint32_t axis) {
    return p->reduced >> axis & 1;
}

static uint32_t last_axis_before(const struct fused_program *p, uint32_t end, bool reduced) {
    while (end-- > 0) {
        if (is_reduced(p, end) == reduced)
            return end;
    }
    return NO_AXIS;
}

static int64_t distance(const struct fused_access *access, uint32_t axis) {
    return llabs(access->axes[axis].stride);
}

/* The length of an axis together with the one of its kind before it. */
static int64_t span(const struct fused_program *p, uint32_t axis) {
    uint32_t before = last_axis_before(p, axis, is_reduced(p, axis));
    return p->shape[axis] * (before == NO_AXIS ? 1 : p->shape[before]);
}

/* Roughly the cycles for each position if vectors lie along this axis. */
static double column_cycles(const struct fused_program *p, uint32_t axis) {
    double cycles = (is_reduced(p, axis) ? 80.0 : 40.0) / (double)span(p, axis);
    for (uint32_t i = 0; i < p->access_count; i++) {
        int64_t step = distance(&p->accesses[i], axis);
        cycles += step <= 1 ? 0 : step <= 4 ? 0.4 : step <= 16 ? 1.5 : 4;
    }
    return cycles;
}

/* An axis along which some load is dense, although it jumps from column to column. */
static uint32_t transposed_axis(const struct fused_program *p, uint32_t column_axis) {
    for (uint32_t i = 0; i < p->access_count; i++) {
        for (uint32_t k = 0; k < p->rank && distance(&p->accesses[i], column_axis) >= 16; k++) {
            int64_t step = distance(&p->accesses[i], k);
            if ((step == 1 || step == 2) && p->shape[k] >= 16)
                return k;
        }
    }
    return NO_AXIS;
}

/* For each position. */
static int64_t stored_bytes(const struct fused_program *p) {
    int64_t bytes = 0;
    for (const struct fused_output *own = p->outputs; own < p->outputs + p->output_count; own++)
        bytes += own->kind == FUSED_STORE ? own->parts * type_bytes(own->result) : 0;
    return bytes;
}

static bool is_worth_streaming(const struct fused_program *p) {
    int64_t bytes = stored_bytes(p);
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        const struct fused_instruction *own = &p->instructions[i];
        int pattern = own->opcode == FUSED_LOAD ? p->accesses[own->access].pattern : FUSED_SINGLE;
        bytes += pattern == FUSED_DENSE || pattern == FUSED_PAIRED ? type_bytes(own->result) : 0;
    }
    return 4 * stored_bytes(p) >= bytes && (double)bytes * (double)p->count >= STREAM_BYTES;
}

static int64_t block_capacity(const struct fused_program *p, uint32_t column_axis) {
    int64_t bytes = 4, capacity = MOST_BLOCK;
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        int type = p->instructions[i].result;
        bytes = type == FUSED_I64 || type == FUSED_U64 || type == FUSED_F64 ? 8 : bytes;
    }
    /* The next block's loads take the cache's space too, and so do outputs and their lanes. */
    int64_t values = p->register_count;
    for (uint32_t i = 0; i < p->output_count; i++)
        values += p->outputs[i].kind == FUSED_STORE || !is_reduced(p, column_axis);
    for (uint32_t i = 0; i < p->access_count; i++)
        values += distance(&p->accesses[i], column_axis) != 0;
    while (capacity > LEAST_BLOCK && capacity * bytes * values > BLOCK_BYTES)
        capacity /= 2;
    return capacity;
}

static void choose_block(const struct fused_program *p, struct fused_blocks *plan) {
    uint32_t kept = last_axis_before(p, p->rank, false),
             reduced = last_axis_before(p, p->rank, true);
    plan->reduces_columns = kept == NO_AXIS || (reduced != NO_AXIS &&
                                                column_cycles(p, reduced) < column_cycles(p, kept));
    uint32_t column = plan->reduces_columns ? reduced : kept;
    uint32_t other_kind = plan->reduces_columns ? kept : reduced;
    uint32_t row = last_axis_before(p, column, plan->reduces_columns);
    if (other_kind != NO_AXIS && (row == NO_AXIS || span(p, column) < 64))
        row = other_kind;
    for (uint32_t k = 0; !p->reduced && k < column; k++) {
        if (p->shape[row] * p->shape[column] < 128 && p->shape[k] > p->shape[row])
            row = k;
    }
    int64_t capacity = block_capacity(p, column), most_columns = capacity;
    if (!p->reduced && transposed_axis(p, column) != NO_AXIS) {
        row = transposed_axis(p, column);
        most_columns = SQUARE_SIDE;
    }
    /* Only whole rows of the outputs, or long parts of one, are dense enough. */
    plan->streams = most_columns == capacity && column == p->rank - 1 &&
                    (row == NO_AXIS || row == column - 1) && is_worth_streaming(p);
    while (plan->streams && capacity > LEAST_BLOCK &&
           capacity * stored_bytes(p) > STREAMED_BLOCK_BYTES)
        most_columns = capacity /= 2;
    for (uint32_t k = 0; k <= NO_AXIS; k++)
        plan->extents[k] = 1;
    plan->extents[column] = least(p->shape[column], most_columns);
    if (row != NO_AXIS) {
        /* If it can, a block holds whole vectors, which go straight to the outputs. */
        int64_t rows = capacity / plan->extents[column];
        if (plan->extents[column] > LONG_ROW && row != other_kind)
            rows = 1;
        int64_t unit = rows >= 64 ? 64 : rows >= 32 ? 32 : 1;
        plan->extents[row] = least(p->shape[row], rows / unit * unit);
    }
    plan->row_axis = row;
    plan->column_axis = column;
    plan->reduces_rows = is_reduced(p, row);
}

static bool multiplies_floats(const struct fused_program *p) {
    for (uint32_t i = 0; i < p->output_count; i++) {
        if (p->outputs[i].kind == FUSED_PRODUCT && fused_is_float(p->outputs[i].type))
            return true;
    }
    return false;
}

/* For each position. These are for AVX-512, since cpu_cost_scale() accounts for other CPUs. */
static double instruction_nanoseconds(const struct fused_instruction *instruction) {
    static const float times_of_4_bytes[FUSED_OPCODES] = {
        [FUSED_CAST] = 0.015f,  [FUSED_DIVIDE] = 0.05f, [FUSED_SQRT] = 0.1f,
        [FUSED_HYPOT] = 0.15f,  [FUSED_EXP] = 0.22f,    [FUSED_EXP2] = 0.22f,
        [FUSED_EXPM1] = 0.25f,  [FUSED_LOG] = 0.3f,     [FUSED_LOG2] = 0.3f,
        [FUSED_LOG10] = 0.3f,   [FUSED_LOG1P] = 0.4f,   [FUSED_SIN] = 0.4f,
        [FUSED_COS] = 0.4f,     [FUSED_TAN] = 0.7f,     [FUSED_SINH] = 0.4f,
        [FUSED_COSH] = 0.35f,   [FUSED_TANH] = 0.4f,    [FUSED_ARCTAN2] = 0.55f,
        [FUSED_ARCTAN] = 0.55f, [FUSED_ARCSIN] = 0.8f,  [FUSED_ARCCOS] = 0.8f,
        [FUSED_ARCSINH] = 0.8f, [FUSED_ARCCOSH] = 0.8f, [FUSED_ARCTANH] = 0.7f,
        [FUSED_POWER] = 0.75f,  [FUSED_CBRT] = 1.1f};
    int opcode = instruction->opcode, result = instruction->result;
    bool is_float = fused_is_float(instruction->type);
    if (opcode == FUSED_UNIFORM || opcode == FUSED_NORMAL)
        return opcode == FUSED_UNIFORM ? 4 : 7;
    if (opcode == FUSED_POWER && !is_float)
        return 9;
    if (opcode >= FUSED_FLOOR_DIVIDE && opcode <= FUSED_FMOD)
        return instruction->type == FUSED_F64               ? 0.5
               : is_float || instruction->type == FUSED_I32 ? 0.25
                                                            : 3;
    if (result == FUSED_F16 || result == FUSED_BF16)
        return 0.05;
    bool is_wide = result == FUSED_I64 || result == FUSED_U64 || result == FUSED_F64;
    return (times_of_4_bytes[opcode] > 0 ? times_of_4_bytes[opcode] : 0.025) * (is_wide ? 2.3 : 1);
}

static double nanoseconds(const struct fused_program *p, const struct fused_blocks *plan) {
    bool reduces_lanes = p->reduced && !plan->reduces_columns && p->reduced_count > FUSED_SHORT_SUM;
    double total = (reduces_lanes ? 0.25
                    : p->reduced  ? 0.045
                                  : 0.04) *
                       p->output_count +
                   3 / (double)plan->extents[plan->column_axis];
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        const struct fused_instruction *own = &p->instructions[i];
        if (own->opcode >= FUSED_CAST) {
            total += instruction_nanoseconds(own);
            continue;
        }
        const struct fused_access *access = &p->accesses[own->access];
        int64_t step = distance(access, plan->column_axis);
        if (step > 4)
            total += 0.8;
        else if (step)
            total += instruction_nanoseconds(own) + (access->pattern == FUSED_DENSE ? 0 : 0.03);
    }
    if (plan->reduces_columns && !plan->reduces_rows)
        total += 12.0 * p->output_count / (double)plan->extents[plan->column_axis];
    return total;
}

void fused_plan_blocks(const struct fused_program *p, struct fused_blocks *plan) {
    choose_block(p, plan);
    plan->block_elements = plan->lanes = plan->tiles = plan->tile_blocks = 1;
    for (uint32_t k = 0; k < p->rank; k++) {
        plan->blocks[k] = pieces(p->shape[k], plan->extents[k]);
        plan->block_elements *= plan->extents[k];
        plan->lanes *= is_reduced(p, k) ? 1 : plan->extents[k];
        *(is_reduced(p, k) ? &plan->tile_blocks : &plan->tiles) *= plan->blocks[k];
    }
    /* The reduced axes move fastest. */
    plan->inner_axis = plan->outer_axis = NO_AXIS;
    for (int reduced = 0; reduced < 2; reduced++) {
        for (uint32_t k = 0; k < p->rank; k++) {
            if (plan->blocks[k] > 1 && is_reduced(p, k) == reduced) {
                plan->outer_axis = plan->inner_axis;
                plan->inner_axis = k;
            }
        }
    }
    /* A float product keeps its order, and a short sum is not worth cutting. */
    int64_t chunks = least(least(ENOUGH_TASKS, MOST_CHUNK_LANES / plan->lanes) / plan->tiles,
                           plan->lanes * p->reduced_count / LEAST_CHUNK);
    if (chunks < 1 || multiplies_floats(p) || p->reduced_count <= FUSED_SHORT_SUM)
        chunks = 1;
    plan->chunk_blocks = pieces(plan->tile_blocks, chunks);
    plan->chunks = pieces(plan->tile_blocks, plan->chunk_blocks);
    plan->nanoseconds = nanoseconds(p, plan);
}
