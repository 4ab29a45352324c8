/* The fused operator's program in the form that its kernels interpret.
 *
 * The loop is seen as rows and columns. The rows are the kept positions of a reduction; without one
 * there is a single row. A team of threads shares a row, and in each pass a thread runs the whole
 * program on a few 16-byte packets of neighbouring columns. The latest result stays in its
 * registers, and values that are needed later wait in slots of shared memory.
 *
 * The kernel fused_32 has 32-bit values and addresses, and the common functions. fused_64 runs any
 * program, on a quarter as many elements a pass. An element-wise result has the same bits from
 * both. */
#ifndef GPUD_FUSED_GPU_H
#define GPUD_FUSED_GPU_H

#include "kernels/ops/fused/fused.h"

enum {
    FUSED_GPU_MAX_THREADS = 256,
    FUSED_GPU_MAX_SHARED_BYTES = 32 << 10,
    FUSED_GPU_PACKETS_32 = 4, /* In a value's slot. */
    FUSED_GPU_PACKETS_64 = 2,
    FUSED_GPU_STATE_PACKETS = 2, /* In the slot of a reduction's state. */
    /* Slots are located in packets of shared memory. This many threads have their first packets
     * side by side, and then their second ones, which avoids bank conflicts. */
    FUSED_GPU_INTERLEAVE = 8,
    FUSED_GPU_NO_SLOT = 0xffff,
    FUSED_GPU_INLINE_BYTES = 3072
};

/* The kernels' own opcodes. */
enum {
    FUSED_GPU_CONSTANT = FUSED_OPCODES, /* `detail` locates a fused_value. */
    FUSED_GPU_SCALAR,                   /* Loads one element of `type`, and casts it to `result`. */
    FUSED_GPU_STORE,
    FUSED_GPU_REDUCE /* `result` is the output's kind, and operand 2 the state's slot. */
};

/* Without a slot, operand 0 is the value in registers, and the result is left only there. A complex
 * load puts its imaginary part in operand 1's slot. */
struct fused_gpu_instruction {
    uint8_t opcode, type, result, parts;
    uint16_t operands[3], target;
    uint32_t detail; /* A byte offset in the code; for loads and stores, of a fused_gpu_access. */
};

/* For n below 2^(bits - 1), n / divisor is (2 n multiplier) >> (bits + shift). */
struct fused_gpu_divider {
    uint64_t divisor, multiplier, shift;
};

/* The members after `mode` are for folded axes. Unless the mode is FUSED_EDGE, no coordinate is
 * negative. */
struct fused_gpu_axis {
    struct fused_gpu_divider length;
    int64_t stride, mode;
    int64_t start, step, folded_length;
    struct fused_gpu_divider period;
};

enum fused_gpu_spacing {
    FUSED_GPU_SCATTERED,
    FUSED_GPU_FOLDED, /* A packet lies along the first axis, which is folded. */
    FUSED_GPU_EVEN,   /* Its elements are `stride` apart. */
    FUSED_GPU_PACKED  /* They are adjacent, and aligned as a whole. */
};

/* Turns the position row * pitch + column into an address, in whole elements. The axes follow it,
 * innermost first. With none, the address is offset + position. */
struct fused_gpu_access {
    void *data;
    int64_t offset, stride;
    uint32_t spacing, rank;
};

/* Each part of a complex sum or variance has one of these, and a complex product has one in all.
 * Reduction i has its state in each thread's slot i. */
struct fused_gpu_reduction {
    void *data;
    struct fused_output output;
    uint64_t part;
};

/* Blocks take groups of rows along the grid's first axis. If it has a second, they share the
 * columns along that, and leave their reductions' states in `partials` for fused_finish. */
struct fused_gpu_job {
    int64_t rows, columns, pitch;
    void *partials;       /* [rows][blocks that share them][reduction_count] */
    const void *uploaded; /* The code, if it is too long for `code`. */
    /* A thread's number has `team_bits` bits that give its place in a team, from `team_shift` up.
     * They are its lowest or its highest, and the others give the row. */
    uint32_t team_bits, team_shift, row_bits, row_shift;
    uint32_t uniform_end;    /* Slots before this location belong to the whole block. */
    uint32_t thread_packets; /* In all the slots of one thread. */
    uint32_t uniform_instructions, instruction_count;
    uint32_t reductions, reduction_count; /* The first is a byte offset in the code. */
    uint64_t code[FUSED_GPU_INLINE_BYTES / 8]
        __attribute__((aligned(16))); /* Instructions first. */
};

/* Whether this function of float32 is computed in float32. The others are computed in float64. */
HOST_DEVICE_CONSTEXPR bool fused_gpu_has_single(int opcode) {
    return !(opcode == FUSED_CBRT || opcode == FUSED_LOG10 ||
             (opcode >= FUSED_ARCSIN && opcode <= FUSED_ARCTANH && opcode != FUSED_TANH));
}

HOST_DEVICE_CONSTEXPR bool fused_gpu_is_division(int opcode) {
    return opcode >= FUSED_FLOOR_DIVIDE && opcode <= FUSED_FMOD;
}

#ifndef __CUDACC__
enum {
    FUSED_GPU_MAX_RANK = FUSED_MAX_RANK + 1,
    FUSED_GPU_MAX_REDUCTIONS = 2 * FUSED_MAX_OUTPUTS,
    FUSED_GPU_MAX_INSTRUCTIONS =
        FUSED_MAX_INSTRUCTIONS + FUSED_MAX_UNIFORMS + FUSED_GPU_MAX_REDUCTIONS
};

/* The order in which the kernels count positions. Position i on an axis here is position
 * scale * i on the program's axis `source`. */
struct fused_gpu_loop {
    uint32_t rank, packet_elements, packets;
    bool is_wide;      /* For fused_64. */
    bool reduces_rows; /* Neighbours in the largest input belong to different results. */
    int64_t rows, columns, pitch;
    struct fused_gpu_loop_axis {
        uint32_t source;
        int64_t length, scale;
    } axes[FUSED_GPU_MAX_RANK];
};

struct fused_gpu_code {
    uint32_t bytes;
    uint64_t words[(FUSED_GPU_MAX_INSTRUCTIONS * sizeof(struct fused_gpu_instruction) +
                    FUSED_MAX_UNIFORMS * sizeof(struct fused_gpu_access) +
                    FUSED_GPU_MAX_REDUCTIONS * sizeof(struct fused_gpu_reduction) +
                    (FUSED_MAX_ACCESSES + FUSED_MAX_OUTPUTS) *
                        (sizeof(struct fused_gpu_access) +
                         FUSED_GPU_MAX_RANK * sizeof(struct fused_gpu_axis))) /
                   8];
};

/* Returns the offset of the copy. */
uint32_t fused_gpu_append(struct fused_gpu_code *code, const void *data, size_t bytes);

/* Whether every position and address suits fused_32. */
bool fused_gpu_is_small(const gpud_call *call, const struct fused_program *p);

void fused_gpu_order_loop(const gpud_call *call, const struct fused_program *p, bool is_wide,
                          struct fused_gpu_loop *loop);

/* Appends the access, for elements of `parts` reals, and returns its offset. */
uint32_t fused_gpu_append_access(struct fused_gpu_code *code, const struct fused_gpu_loop *loop,
                                 const struct fused_access *access, void *data, int parts);

/* Fills in the loop, the code, and the job's members from `uniform_end` to `reduction_count`. */
void fused_gpu_translate(const gpud_call *call, const struct fused_program *p,
                         struct fused_gpu_loop *loop, struct fused_gpu_code *code,
                         struct fused_gpu_job *job);

gpud_callback fused_gpu;
#endif

#endif
