/* A checked program of the fused operator, in the form that the CPU and GPU code run.
 * docs/reference/fused.md defines the text that it is compiled from.
 *
 * A program is one loop over `shape`. First the uniform instructions run, once. Then the others run
 * for each position of the loop, in any order of positions, and each output takes its value from
 * the slots. If `count` is 0, no instruction may run, not even a uniform one.
 *
 * All that is left of broadcasting and layout is each access's strides. Complex numbers are pairs
 * of real values, and narrow types are computed in a wider one and rounded by explicit casts. So an
 * instruction only computes in the six register types. scalar.h defines each. */
#ifndef GPUD_FUSED_H
#define GPUD_FUSED_H

#include <stdbool.h>

#include "kernels/common/host_device.h"
#include "kernels/common/simd/isa.h"

enum { FUSED_PROGRAM }; /* The attribute's position. */

enum {
    FUSED_MAX_RANK = 8,
    FUSED_MAX_OUTPUTS = 8,
    FUSED_MAX_INSTRUCTIONS = 256,
    FUSED_MAX_ACCESSES = 64,
    /* Slots below this are registers, with a value for each position. Slot FUSED_REGISTERS + k is
     * uniform value k, which is the same for all positions and is written only once. */
    FUSED_REGISTERS = 32,
    FUSED_MAX_UNIFORMS = 128
};

enum fused_type {
    /* The register types. */
    FUSED_I32,
    FUSED_U32,
    FUSED_I64,
    FUSED_U64,
    FUSED_F32,
    FUSED_F64,
    /* These are held as FUSED_I32, and a bool as 0 or 1. Any byte but 0 loads as true. */
    FUSED_BOOL,
    FUSED_I8,
    FUSED_U8,
    FUSED_I16,
    FUSED_U16,
    /* These are held as FUSED_F32. */
    FUSED_F16,
    FUSED_BF16,
    FUSED_TYPES
};

enum fused_opcode {
    /* No operands; `access` says where. */
    FUSED_LOAD,  /* The element of type `result` at the access's address. */
    FUSED_INDEX, /* The address itself, as FUSED_I64. */

    /* One operand. From FUSED_SQRT on, it is a float. */
    FUSED_CAST, /* To `result`, which may be any type. */
    FUSED_NEGATIVE,
    FUSED_ABS,
    FUSED_SQRT,
    FUSED_CBRT,
    FUSED_EXP,
    FUSED_EXP2,
    FUSED_EXPM1,
    FUSED_LOG,
    FUSED_LOG2,
    FUSED_LOG10,
    FUSED_LOG1P,
    FUSED_SIN,
    FUSED_COS,
    FUSED_TAN,
    FUSED_ARCSIN,
    FUSED_ARCCOS,
    FUSED_ARCTAN,
    FUSED_SINH,
    FUSED_COSH,
    FUSED_TANH,
    FUSED_ARCSINH,
    FUSED_ARCCOSH,
    FUSED_ARCTANH,
    FUSED_FLOOR,
    FUSED_CEIL,
    FUSED_TRUNC,
    FUSED_RINT,

    /* Two operands, both of `type`. */
    FUSED_ADD,
    FUSED_SUBTRACT,
    FUSED_MULTIPLY,
    FUSED_FLOOR_DIVIDE,
    FUSED_REMAINDER,
    FUSED_FMOD,
    FUSED_POWER,
    FUSED_MINIMUM,
    FUSED_MAXIMUM,
    FUSED_DIVIDE, /* These four take floats. */
    FUSED_COPYSIGN,
    FUSED_ARCTAN2,
    FUSED_HYPOT,
    FUSED_AND, /* These five take integers. */
    FUSED_OR,
    FUSED_XOR,
    FUSED_LEFT_SHIFT,
    FUSED_RIGHT_SHIFT,
    FUSED_EQUAL, /* These four give a bool. */
    FUSED_NOT_EQUAL,
    FUSED_LESS,
    FUSED_LESS_EQUAL,
    FUSED_UNIFORM, /* These two take a 64-bit seed and counter, and give FUSED_F32 or FUSED_F64. */
    FUSED_NORMAL,

    FUSED_WHERE, /* A bool, and two operands of `type`. */
    FUSED_OPCODES
};

/* One slot's value. Only the member of its register type is meaningful. */
typedef union fused_value {
    uint64_t u64;
    int64_t i64;
    uint32_t u32;
    int32_t i32;
    float f32;
    double f64;
} fused_value;

/* `target` is never one of the instruction's own operands. Any operand may be uniform, but an
 * instruction with only uniform operands is itself uniform. Unused operands repeat the first. */
struct fused_instruction {
    uint8_t opcode;
    uint8_t type; /* The operands' register type. */
    uint8_t result;
    uint8_t target;
    uint8_t operands[3];
    uint8_t access;
};

/* How a coordinate outside 0 to length - 1 is brought inside; see fused_fold(). */
enum fused_mode { FUSED_PLAIN, FUSED_EDGE, FUSED_WRAP, FUSED_REFLECT, FUSED_SYMMETRIC };

/* Position i on a loop axis adds stride * i to an address if the axis's mode is FUSED_PLAIN, and
 * otherwise stride * fused_fold(start + step * i, length, mode). */
struct fused_axis {
    int64_t stride, start, step, length;
};

enum fused_pattern {
    FUSED_SINGLE, /* The address is `offset`. Only uniform instructions have this. */
    FUSED_DENSE,  /* It is offset + p, where p counts the loop's positions in C order. */
    FUSED_PAIRED, /* It is offset + 2 p, as for one part of a dense complex input. */
    FUSED_STRIDED,
    FUSED_FOLDED /* Some axis is not FUSED_PLAIN. */
};

/* Addresses count real elements from the input's start, so a complex element takes two. Every
 * address of a load has been checked to lie inside its input. */
struct fused_access {
    int64_t offset;
    uint8_t input;
    uint8_t pattern;
    uint8_t modes[FUSED_MAX_RANK];
    uint8_t unused[6];
    struct fused_axis axes[FUSED_MAX_RANK];
};

enum fused_output_kind {
    FUSED_STORE, /* The output has the loop's shape. The other kinds have its kept axes. */
    FUSED_SUM,
    FUSED_PRODUCT,
    FUSED_VARIANCE, /* The sum of squared distances from the mean. */
    FUSED_MIN,      /* Of no bools, true; and FUSED_MAX, false. Nothing else is ever empty here. */
    FUSED_MAX,
    FUSED_ARGMIN, /* The first, counted in C order over the reduced axes. A NaN wins. */
    FUSED_ARGMAX
};

/* A float sum or variance is divided by `divisor`, part by part; then its square root is taken if
 * `takes_root`; then it is rounded to `result`. */
struct fused_output {
    uint8_t kind;
    uint8_t type;   /* Of the slots. Integers that are summed or multiplied have 64 bits. */
    uint8_t result; /* Of the output's elements, or of their parts. */
    uint8_t parts;  /* 2 if the slots are a complex number, which only a variance makes real. */
    uint8_t slots[2];
    bool takes_root;
    double divisor;
};

struct fused_program {
    /* Axes of length 1 are dropped, and neighbours are merged where every access allows it. The
     * order is the outputs'. The rank is at least 1. An empty loop has the axes [kept, reduced]. */
    uint32_t rank;
    uint32_t reduced; /* Bit k is set if axis k is reduced. All reductions share these. */
    int64_t shape[FUSED_MAX_RANK];
    int64_t count, kept_count, reduced_count; /* count = kept_count * reduced_count */

    uint32_t instruction_count;
    uint32_t uniform_instructions; /* They come first. */
    uint32_t register_count, uniform_count, access_count, output_count;
    struct fused_output outputs[FUSED_MAX_OUTPUTS];
    struct fused_instruction instructions[FUSED_MAX_INSTRUCTIONS];
    fused_value uniforms[FUSED_MAX_UNIFORMS]; /* The constants, and 0 where instructions write. */
    struct fused_access accesses[FUSED_MAX_ACCESSES];

    /* If not 0, the text only maps and broadcasts, and its outputs have this rank. */
    uint32_t elementwise_rank;
};

HOST_DEVICE_CONSTEXPR int fused_register_type(int type) {
    return type < FUSED_BOOL ? type : type < FUSED_F16 ? FUSED_I32 : FUSED_F32;
}

HOST_DEVICE_CONSTEXPR bool fused_is_float(int type) {
    return type == FUSED_F32 || type == FUSED_F64 || type >= FUSED_F16;
}

HOST_DEVICE_CONSTEXPR int fused_operand_count(int opcode) {
    return opcode < FUSED_CAST ? 0 : opcode < FUSED_ADD ? 1 : opcode < FUSED_WHERE ? 2 : 3;
}

/* From 0 to length - 1, for any coordinate. A folded axis has a length of 2 or more. */
HOST_DEVICE int64_t fused_fold(int64_t at, int64_t length, int mode) {
    if (at >= 0 && at < length)
        return at;
    if (mode == FUSED_EDGE)
        return at < 0 ? 0 : length - 1;
    int64_t period = mode == FUSED_WRAP ? length : 2 * length - (mode == FUSED_REFLECT ? 2 : 0);
    at %= period;
    at += at < 0 ? period : 0;
    return at < length ? at : period - at - (mode == FUSED_SYMMETRIC);
}

/* What position `at` on a loop axis adds to an access's address. */
HOST_DEVICE int64_t fused_axis_offset(const struct fused_access *access, uint32_t axis,
                                      int64_t at) {
    const struct fused_axis *own = &access->axes[axis];
    if (access->modes[axis] != FUSED_PLAIN)
        at = fused_fold(own->start + own->step * at, own->length, access->modes[axis]);
    return own->stride * at;
}

#ifndef __CUDACC__
/* Compiles the call's text for its inputs' dtypes and shapes, or refuses the call. It reads no data
 * and allocates nothing. If `layouts` is not NULL, it gets the outputs' dtypes and shapes. */
gpud_status fused_compile(gpud_call *call, struct fused_program *program, gpud_tensor *layouts);

gpud_callback fused_reference;
ISA_DECLARE(fused_cpu);
#endif

#endif
