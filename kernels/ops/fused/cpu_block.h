/* One thread's run of a program over one block. */
#ifndef GPUD_FUSED_CPU_BLOCK_H
#define GPUD_FUSED_CPU_BLOCK_H

#include "kernels/ops/fused/cpu.h"

#define fused_prepare_steps ISA_NAME(fused_prepare_steps)
#define fused_run_block ISA_NAME(fused_run_block)
#define fused_store_block ISA_NAME(fused_store_block)

enum { NO_OUTPUT = 0xff, SPARE_BUFFERS = 3, MOST_PIECES = 32 };

struct block {
    int64_t starts[FUSED_MAX_RANK + 1];
    int64_t rows, columns;
    int64_t seen; /* How many values each lane of a reduction has taken before this block. */
    /* It has the last block's shape, and is the next along the plan's inner axis. So every address
     * has moved by a known amount, and nothing else needs to be worked out again. */
    bool follows;
};

enum step_kind {
    STEP_LOOP,
    STEP_COMPLEX_PRODUCT,
    STEP_LOAD,             /* Or an index. */
    STEP_COMPLEX_LOAD,     /* It also loads the elements after its own, the imaginary parts. */
    STEP_INTERLEAVED_LOAD, /* Likewise, but only complex products use them, so they may stay. */
};

/* How far the next block's part of a tensor is from this one's; a guess if an axis is folded. */
struct shift {
    uintptr_t usual;
    uintptr_t last; /* For the last block along the inner axis. */
};

static inline struct shift shift_in_bytes(struct shift elements, int bytes) {
    return (struct shift){elements.usual * (uintptr_t)bytes, elements.last * (uintptr_t)bytes};
}

/* One or more instructions, with what is known of them before the first block. */
struct block_step {
    struct fused_instruction instruction;
    fused_loop *loop;
    struct shift shift; /* Of a load, in bytes. */
    uint8_t kind;
    uint8_t loaded; /* The type in memory. The instruction's result is a register type. */
    uint8_t buffer; /* The target's own, unless a load keeps its values for the next block. */
    uint8_t output; /* One that the values can go straight to. */
    uint8_t sum;    /* Or one that a complex product can add them to. */
    uint8_t imaginary_target;
    bool is_folded;
    struct complex_product product;
};

/* Whether a load's values serve the blocks that follow too. It then has a buffer of its own. */
static inline bool keeps_values(const struct block_step *step) {
    return !step->shift.usual && step->kind == STEP_LOAD;
}

/* What the threads share. */
struct block_program {
    const gpud_call *call;
    struct fused_program p;
    struct fused_blocks plan;
    int64_t strides[FUSED_MAX_RANK + 1], kept_strides[FUSED_MAX_RANK + 1]; /* Of outputs. */
    struct shift output_shift;                                             /* In elements. */
    const char *input_ends[GPUD_MAX_OPERANDS];
    uint32_t step_count, buffer_count;
    struct block_step steps[FUSED_MAX_INSTRUCTIONS];
};

/* Whether a sum would have so few terms that it needs no extra precision. */
static inline bool adds_floats(const struct block_program *program,
                               const struct fused_output *output) {
    return output->type == FUSED_F32 && !program->plan.reduces_columns &&
           program->p.reduced_count <= FUSED_SHORT_SUM;
}

/* How a load gets a block's values. All but the first take them from one evenly spaced run. */
enum load_method { GATHER, BROADCAST, READ_IN_PLACE, WIDEN, WIDEN_SPACED, DEINTERLEAVE };

/* What one thread knows of a step. The addresses are those for the current block. */
struct step_state {
    uint8_t method;
    uint8_t first_piece, piece_count; /* Those that it prefetches. */
    int spacing;                      /* In bytes. */
    uintptr_t from, last_from; /* A later run than the last would be read past the input's end. */
    struct slot loaded;
};

/* The pieces of memory that the next block will use, in the order of their use. Each has 4 bytes
 * for each element of a block. */
struct pieces {
    uintptr_t addresses[MOST_PIECES];
    struct shift shifts[MOST_PIECES];
    uint32_t count;
};

struct interpreter {
    const struct block_program *program;
    char *buffers; /* The spare ones come first. */
    size_t buffer_bytes;
    int64_t address; /* The block's, in the outputs that are stored. */
    bool is_dense;   /* Loops may write the block straight to those. */
    struct accumulators accumulators[FUSED_MAX_OUTPUTS];
    struct pieces pieces;
    struct slot slots[SLOTS];
    /* The one after the last step's has what a reduction may prefetch. */
    struct step_state states[FUSED_MAX_INSTRUCTIONS + 1];
};

static inline int buffer_for(int slot) {
    return SPARE_BUFFERS + (slot < FUSED_REGISTERS ? slot : slot - FUSED_MAX_UNIFORMS);
}

static inline void *buffer_of(const struct interpreter *in, int index) {
    return in->buffers + (size_t)index * in->buffer_bytes;
}

/* Fills in the rest from the call, the program and the plan, and renumbers the outputs' slots. */
void fused_prepare_steps(struct block_program *program);

/* Computes the slots. Some may point into the outputs that they belong to, or at the totals of a
 * sum that has taken them. Returns memory for a reduction to prefetch, or 0. */
uintptr_t fused_run_block(struct interpreter *in, const struct block *block);

/* Writes a rectangle of an output. The parts are in registers' types, and may be in the first two
 * spare buffers. The second is NULL if a dense rectangle's are interleaved in the first. */
void fused_store_block(const struct interpreter *in, uint32_t output, const void *const parts[2],
                       int64_t address, struct strides strides, int64_t rows, int64_t columns);

static inline int64_t address_of(const struct block_program *program, const int64_t *strides,
                                 const struct block *block) {
    int64_t address = 0;
    for (uint32_t k = 0; k < program->p.rank; k++)
        address += strides[k] * block->starts[k];
    return address;
}

#endif
