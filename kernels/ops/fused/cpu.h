/* What the files of the fused operator's SIMD code share.
 *
 * The loop is cut into blocks. Each instruction runs over a whole block before the next one starts,
 * so its choice is paid for once, and its result is still in the L1 cache when it is used. */
#ifndef GPUD_FUSED_CPU_H
#define GPUD_FUSED_CPU_H

#include "kernels/common/simd/simd.h"
#include "kernels/ops/fused/blocks.h"
#include "kernels/ops/fused/scalar.h"

enum {
    /* Loops take this many elements at a time, and have no tails. So they read and write up to
     * BUNDLE - 1 elements past their count. No result depends on those. */
    BUNDLE = SIMD_BYTES > 16 ? 64 : 32,
    SLOTS = 256
};

/* Where a slot's values for this block are. The bundle from element i on is at i & mask. */
struct slot {
    const void *data;
    int64_t mask; /* -1, or 0 if all values are equal and only one bundle holds them. */
};

/* Two pieces of memory that the next block will use, with 4 bytes for each element of this one. A
 * loop prefetches them as it goes, so that memory and arithmetic overlap. Either may be 0. */
struct upcoming {
    uintptr_t first, second;
};

#define NOTHING_UPCOMING ((struct upcoming){0})

/* These two prefetch the share of the bundle from element i on. */
SIMD_INLINE void prefetch_piece(uintptr_t piece, int64_t i) {
    for (int k = 0; k < 4 * BUNDLE; k += 64)
        __builtin_prefetch((const void *)(piece + (uintptr_t)(4 * i + k)));
}

SIMD_INLINE void prefetch_share(struct upcoming upcoming, int64_t i) {
    if (upcoming.first)
        prefetch_piece(upcoming.first, i);
    if (upcoming.second)
        prefetch_piece(upcoming.second, i);
}

/* For a vector that is used twice. GCC would load it twice, and it may span two cache lines. */
SIMD_INLINE vf32 load_once(const void *from) {
    vf32 v;
    memcpy(&v, from, sizeof v);
#if SIMD_BYTES > 16
    __asm__("" : "+v"(v));
#endif
    return v;
}

/* Runs an instruction over `count` elements. `to` may be an operand of the same type. */
typedef void fused_loop(void *to, const struct fused_instruction *instruction,
                        const struct slot *slots, int64_t count, struct upcoming upcoming);

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names. */
#ifdef __clang__
/* Sanitizers and low optimisation leave these loops scalar, which is no fault. */
#pragma clang diagnostic ignored "-Wpass-failed"
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define BUNDLE_OF(type, slot, i) ((const type *)(slot).data + ((i) & (slot).mask))

/* Defines a fused_loop that runs a statement with each bundle's operands `x` and `y` and its
 * `results`. */
#define DEFINE_BUNDLE_LOOP(name, from, result, ...)                                       \
    static void name(void *to, const struct fused_instruction *instruction,               \
                     const struct slot *slots, int64_t count, struct upcoming upcoming) { \
        struct slot first = slots[instruction->operands[0]];                              \
        struct slot second = slots[instruction->operands[1]];                             \
        for (int64_t i = 0; i < count; i += BUNDLE) {                                     \
            const from *x = BUNDLE_OF(from, first, i), *y = BUNDLE_OF(from, second, i);   \
            result *results = (result *)to + i;                                           \
            (void)y;                                                                      \
            prefetch_share(upcoming, i);                                                  \
            __VA_ARGS__;                                                                  \
        }                                                                                 \
    }

/* Likewise for an expression in the elements `a` and `b`, which the compiler vectorizes. */
#define DEFINE_LOOP(name, from, result, expression)                        \
    DEFINE_BUNDLE_LOOP(                                                    \
        name, from, result, INDEPENDENT for (int k = 0; k < BUNDLE; k++) { \
            from a = x[k], b = y[k];                                       \
            (void)b;                                                       \
            results[k] = (result)(expression);                             \
        })
/* NOLINTEND(bugprone-macro-parentheses) */

#define fused_loop_for ISA_NAME(fused_loop_for)
#define fused_function_loop ISA_NAME(fused_function_loop)
#define fused_convert_block ISA_NAME(fused_convert_block)
#define fused_widen ISA_NAME(fused_widen)
#define fused_widen_spaced ISA_NAME(fused_widen_spaced)
#define fused_narrow ISA_NAME(fused_narrow)
#define fused_group_loop ISA_NAME(fused_group_loop)
#define fused_deinterleave ISA_NAME(fused_deinterleave)
#define fused_multiply_complex ISA_NAME(fused_multiply_complex)
#define fused_stream ISA_NAME(fused_stream)
#define fused_copy ISA_NAME(fused_copy)
#define fused_interleave ISA_NAME(fused_interleave)
#define fused_reduce_lanes ISA_NAME(fused_reduce_lanes)
#define fused_reduce_run ISA_NAME(fused_reduce_run)
#define fused_merge ISA_NAME(fused_merge)
#define fused_finish ISA_NAME(fused_finish)

static inline int64_t whole_bundles(int64_t count) {
    return (count + BUNDLE - 1) & -BUNDLE;
}

static inline int64_t lesser(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* cpu_loops.c and cpu_functions.c: the instructions. */

/* For any instruction that has operands. */
fused_loop *fused_loop_for(const struct fused_instruction *instruction);

/* Float arithmetic on three or four operands. The instruction's `access` is the fourth. */
enum {
    PRODUCT_PLUS,
    PRODUCT_MINUS,
    MINUS_PRODUCT,
    PRODUCT_PLUS_PRODUCT,
    PRODUCT_MINUS_PRODUCT,
    DIFFERENCE_TIMES,
    DIFFERENCE_OVER
};
fused_loop *fused_group_loop(int group, int type);

/* NULL unless the opcode is an elementary function that has vector code. */
fused_loop *fused_function_loop(int opcode, int type);

/* A cast from a register type, or a copy if the types are equal. */
void fused_convert_block(void *to, int result, struct slot from, int type, int64_t count);

/* Between a narrow type's elements and the register type that holds them. `result` is that type, or
 * else FUSED_F32. */
void fused_widen(void *to, int result, const void *from, int type, int64_t count);
void fused_narrow(void *to, int type, const void *from, int64_t count);

/* As fused_widen(), for integers or bools that are `spacing` bytes apart, such as one channel of
 * pixels. It may read up to two bundles of them past the count, and exists only if SIMD_BYTES > 16.
 */
enum { MOST_SPACING = 4 };
void fused_widen_spaced(void *to, int result, const void *from, int type, int spacing,
                        int64_t count, struct upcoming upcoming);

/* cpu_copy.c: moving elements. These touch nothing past their counts. */

struct strides {
    int64_t row, column; /* In elements. */
};

void fused_copy(void *to, struct strides to_strides, const void *from, struct strides from_strides,
                int64_t rows, int64_t columns, int bytes);
/* Copies at least 64 bytes, past the caches. The task must end with simd_stream_fence(). */
void fused_stream(void *to, const void *from, size_t bytes);

/* cpu_complex.c: complex numbers. */

/* The mask of a real part's slot if the imaginary parts are between its values. Only complex
 * products and outputs read such a slot. */
enum { INTERLEAVED = -2, PRODUCT_SLOTS = 8 };

enum product_term { NO_TERM, PLUS_TERM, MINUS_TERM, TERM_MINUS };

/* a b, a b + c, a b - c or c - a b, with the roundings of the real instructions. */
struct complex_product {
    uint8_t slots[PRODUCT_SLOTS]; /* The parts of a, b, c and the result. */
    bool conjugates[2];           /* Of a and b. */
    uint8_t term;
};

/* The result's slots have their places already. `upcoming` lists pieces as in struct upcoming. */
void fused_multiply_complex(const struct complex_product *product, int type,
                            const struct slot *slots, int64_t count, const uintptr_t *upcoming,
                            int upcoming_count);

/* It takes whole bundles. */
void fused_deinterleave(void *real, void *imaginary, const void *from, int type, int64_t count,
                        struct upcoming upcoming);

/* It touches nothing past its count. `bytes` are those of a part. */
void fused_interleave(void *to, const void *real, const void *imaginary, int64_t count, int bytes);

/* cpu_reduce.c: reductions. */

/* The state of one reduction for several kept positions, its lanes. For each part it has up to
 * three arrays, each with `pitch` elements of at most 8 bytes. */
struct accumulators {
    const struct fused_output *output;
    fused_value *arrays;
    int64_t pitch;
    bool adds_floats; /* The sum has so few terms that it needs no extra precision. */
};

static inline int accumulator_arrays(const struct fused_output *output) {
    return output->kind == FUSED_STORE ? 0
                                       : output->parts * (output->kind == FUSED_VARIANCE ? 3 : 2);
}

/* The totals of a sum, or one part of them. */
static inline void *totals_of(const struct accumulators *a, int part) {
    return a->arrays + 2 * part * a->pitch;
}

/* In these, each lane has already taken `seen` values, and `parts` are the next. */

/* Each of `lanes` lanes takes one value. The pitch is whole bundles. */
void fused_reduce_lanes(const struct accumulators *a, const void *const parts[2], int64_t lanes,
                        int64_t seen);

/* One lane takes `count` values. As many bytes are prefetched from `upcoming`, unless it is 0. */
void fused_reduce_run(const struct accumulators *a, int64_t lane, const void *const parts[2],
                      int64_t count, int64_t seen, uintptr_t upcoming);

/* Each lane takes the `count` values that its like in `later` has taken. */
void fused_merge(const struct accumulators *a, const struct accumulators *later, int64_t lanes,
                 int64_t count, int64_t seen);

/* Returns one part of the results, in the register type that holds them. It may use `spare`, which
 * is a block, and spoils the accumulators. */
const void *fused_finish(const struct accumulators *a, int part, int64_t lanes, void *spare);

#endif
