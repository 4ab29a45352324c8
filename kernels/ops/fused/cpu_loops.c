/* The loops of arithmetic, comparisons, casts and noise. They give the bits that scalar.h defines.
 * Rare instructions have no loop of their own, and run scalar.h's code. */
#include "kernels/common/simd/narrow.h"
#include "kernels/ops/fused/cpu.h"

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression) */

/* Instructions whose bits do not depend on whether the integers are signed. */
#define DEFINE_BIT_LOOPS(bits, type)                                                              \
    DEFINE_LOOP(copy_##bits, type, type, a)                                                       \
    DEFINE_LOOP(negative_##bits, type, type, 0 - a)                                               \
    DEFINE_LOOP(add_##bits, type, type, a + b)                                                    \
    DEFINE_LOOP(subtract_##bits, type, type, a - b)                                               \
    DEFINE_LOOP(multiply_##bits, type, type, (a * b))                                             \
    DEFINE_LOOP(and_##bits, type, type, (a & b))                                                  \
    DEFINE_LOOP(or_##bits, type, type, a | b)                                                     \
    DEFINE_LOOP(xor_##bits, type, type, a ^ b)                                                    \
    DEFINE_LOOP(left_shift_##bits, type, type, b < bits ? a << b : 0)                             \
    DEFINE_LOOP(equal_##bits, type, int32_t, a == b)                                              \
    DEFINE_LOOP(not_equal_##bits, type, int32_t, a != b)                                          \
    DEFINE_LOOP(nonzero_##bits, type, int32_t, a != 0)                                            \
    DEFINE_LOOP(right_shift_u##bits, type, type, b < bits ? a >> b : 0)                           \
    DEFINE_LOOP(right_shift_i##bits, int##bits##_t, type, a >> ((type)b < bits ? b : bits - 1))   \
    DEFINE_LOOP(abs_i##bits, int##bits##_t, type, a < 0 ? 0 - (type)a : (type)a)                  \
    static void where_##bits(void *to, const struct fused_instruction *instruction,               \
                             const struct slot *slots, int64_t count, struct upcoming upcoming) { \
        const uint8_t *operands = instruction->operands;                                          \
        struct slot condition = slots[operands[0]], yes = slots[operands[1]];                     \
        struct slot no = slots[operands[2]];                                                      \
        for (int64_t i = 0; i < count; i += BUNDLE) {                                             \
            const int32_t *holds = BUNDLE_OF(int32_t, condition, i);                              \
            const type *x = BUNDLE_OF(type, yes, i), *y = BUNDLE_OF(type, no, i);                 \
            prefetch_share(upcoming, i);                                                          \
            INDEPENDENT for (int k = 0; k < BUNDLE; k++) {                                        \
                type a = x[k], b = y[k];                                                          \
                ((type *)to)[i + k] = holds[k] ? a : b;                                           \
            }                                                                                     \
        }                                                                                         \
    }

#define DEFINE_ORDER_LOOPS(name, type)                                     \
    DEFINE_LOOP(less_##name, type, int32_t, a < b)                         \
    DEFINE_LOOP(less_equal_##name, type, int32_t, a <= b)                  \
    DEFINE_LOOP(minimum_##name, type, type, ((a < b) | is_nan(a)) ? a : b) \
    DEFINE_LOOP(maximum_##name, type, type, ((a > b) | is_nan(a)) ? a : b)

#define DEFINE_FLOAT_LOOPS(name, type, libm)                                             \
    DEFINE_ORDER_LOOPS(name, type)                                                       \
    DEFINE_LOOP(negative_##name, type, type, -a)                                         \
    DEFINE_LOOP(abs_##name, type, type, fabs##libm(a))                                   \
    DEFINE_LOOP(sqrt_##name, type, type, sqrt##libm(a))                                  \
    DEFINE_LOOP(add_##name, type, type, a + b)                                           \
    DEFINE_LOOP(subtract_##name, type, type, a - b)                                      \
    DEFINE_LOOP(multiply_##name, type, type, (a * b))                                    \
    DEFINE_LOOP(divide_##name, type, type, a / b)                                        \
    DEFINE_LOOP(copysign_##name, type, type, copysign##libm(a, b))                       \
    DEFINE_LOOP(equal_##name, type, int32_t, a == b)                                     \
    DEFINE_LOOP(not_equal_##name, type, int32_t, a != b)                                 \
    DEFINE_LOOP(nonzero_##name, type, int32_t, a != 0)                                   \
    DEFINE_LOOP(uniform_##name, uint64_t, type, fused_noise_##name(FUSED_UNIFORM, a, b)) \
    DEFINE_LOOP(normal_##name, uint64_t, type, fused_noise_##name(FUSED_NORMAL, a, b))

#define is_nan(x) ((x) != (x))

DEFINE_BIT_LOOPS(32, uint32_t)
DEFINE_BIT_LOOPS(64, uint64_t)
DEFINE_FLOAT_LOOPS(f32, float, f)
DEFINE_FLOAT_LOOPS(f64, double, )

#undef is_nan
#define is_nan(x) 0

DEFINE_ORDER_LOOPS(i32, int32_t)
DEFINE_ORDER_LOOPS(u32, uint32_t)
DEFINE_ORDER_LOOPS(i64, int64_t)
DEFINE_ORDER_LOOPS(u64, uint64_t)

/* A quotient of doubles truncates to that of the integers, and vectors can divide doubles. */
SIMD_INLINE uint32_t divide_i32(int opcode, int32_t a, int32_t b) {
    int32_t is_special = (b == 0) | (b == -1), divisor = (b & (is_special - 1)) | is_special;
    int32_t quotient = (int32_t)((double)a / divisor), rest = a - quotient * divisor;
    uint32_t is_above = (opcode != FUSED_FMOD) & (rest != 0) & ((rest ^ b) < 0);
    if (opcode != FUSED_FLOOR_DIVIDE)
        return (uint32_t)rest + is_above * (uint32_t)b;
    return ((uint32_t)quotient - is_above) * (uint32_t)(is_special ? b : 1);
}

#define DEFINE_DIVISION_LOOPS(name, opcode)                                                 \
    DEFINE_LOOP(name##_i32, int32_t, uint32_t, divide_i32(opcode, a, b))                    \
    DEFINE_LOOP(name##_u32, uint32_t, uint32_t, fused_divide_integers(opcode, false, a, b)) \
    DEFINE_LOOP(name##_i64, uint64_t, uint64_t, fused_divide_integers(opcode, true, a, b))  \
    DEFINE_LOOP(name##_u64, uint64_t, uint64_t, fused_divide_integers(opcode, false, a, b))

DEFINE_DIVISION_LOOPS(floor_divide, FUSED_FLOOR_DIVIDE)
DEFINE_DIVISION_LOOPS(remainder, FUSED_REMAINDER)
DEFINE_DIVISION_LOOPS(fmod, FUSED_FMOD)

#define FOR_EACH_VECTOR(k) for (int k = 0; k < BUNDLE; k += LANES)

/* NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression) */

static void run_scalar(void *to, const struct fused_instruction *instruction,
                       const struct slot *slots, int64_t count, struct upcoming upcoming) {
    (void)upcoming; /* The arithmetic takes far longer than the memory. */
    struct slot x = slots[instruction->operands[0]], y = slots[instruction->operands[1]];
    int type = instruction->type, result = instruction->result;
    for (int64_t i = 0; i < count; i++) {
        fused_value a = fused_load(x.data, i & x.mask, type);
        fused_store(to, i, fused_register_type(result),
                    fused_apply(instruction->opcode, type, result, a,
                                fused_load(y.data, i & y.mask, type), a));
    }
}

SIMD_INLINE vi32 truncate_f32(vf32 x) {
    return vi32_truncate(vf32_select(vf32_abs(x) < 0x1p31f, x, vf32_splat(-0x1p31f)));
}

SIMD_INLINE vf32 round_to_16(vf32 x, gpud_dtype dtype) {
    uint16_t narrow[LANES];
    vf32_store_16(narrow, x, dtype);
    return vf32_load_16(narrow, dtype);
}

DEFINE_LOOP(i32_to_64, int32_t, int64_t, a)
DEFINE_LOOP(u32_to_64, uint32_t, uint64_t, a)
DEFINE_LOOP(low_32_bits, uint64_t, uint32_t, a)
DEFINE_LOOP(wrap_i8, int32_t, int32_t, (int32_t)((uint32_t)a << 24) >> 24)
DEFINE_LOOP(wrap_u8, int32_t, int32_t, a & 0xff)
DEFINE_LOOP(wrap_i16, int32_t, int32_t, (int32_t)((uint32_t)a << 16) >> 16)
DEFINE_LOOP(wrap_u16, int32_t, int32_t, a & 0xffff)
DEFINE_LOOP(i32_to_f32, int32_t, float, a)
DEFINE_LOOP(i32_to_f64, int32_t, double, a)
DEFINE_LOOP(u32_to_f32, uint32_t, float, a)
DEFINE_LOOP(u32_to_f64, uint32_t, double, a)
DEFINE_LOOP(i64_to_f32, int64_t, float, a)
DEFINE_LOOP(i64_to_f64, int64_t, double, a)
DEFINE_LOOP(f32_to_f64, float, double, a)
DEFINE_LOOP(f64_to_f32, double, float, a)
DEFINE_LOOP(f64_to_i32, double, int32_t, fabs(a) < 0x1p31 ? a : -0x1p31)
DEFINE_LOOP(f32_to_i64, float, int64_t, fabsf(a) < 0x1p63f ? a : -0x1p63f)
DEFINE_LOOP(f64_to_i64, double, int64_t, fabs(a) < 0x1p63 ? a : -0x1p63)
DEFINE_BUNDLE_LOOP(f32_to_i32, float, int32_t,
                   FOR_EACH_VECTOR(k) vi32_store(results + k, truncate_f32(vf32_load(x + k))))
DEFINE_BUNDLE_LOOP(f32_to_f16, float, float,
                   FOR_EACH_VECTOR(k)
                       vf32_store(results + k, round_to_16(vf32_load(x + k), GPUD_F16)))
DEFINE_LOOP(f32_to_bf16, float, float, bfloat16_to_float(bfloat16_from_float(a)))

static void through_register_type(void *to, const struct fused_instruction *instruction,
                                  const struct slot *slots, int64_t count,
                                  struct upcoming upcoming) {
    (void)upcoming;
    int held = fused_register_type(instruction->result);
    fused_convert_block(to, held, slots[instruction->operands[0]], instruction->type, count);
    fused_convert_block(to, instruction->result, (struct slot){to, -1}, held, count);
}

/* By the operand's type, and then the result's. */
static fused_loop *const casts[FUSED_BOOL][FUSED_TYPES] = {
    [FUSED_I32] = {copy_32, copy_32, i32_to_64, i32_to_64, i32_to_f32, i32_to_f64, nonzero_32,
                   wrap_i8, wrap_u8, wrap_i16, wrap_u16},
    [FUSED_U32] = {copy_32, copy_32, u32_to_64, u32_to_64, u32_to_f32, u32_to_f64, nonzero_32},
    [FUSED_I64] = {low_32_bits, low_32_bits, copy_64, copy_64, i64_to_f32, i64_to_f64, nonzero_64},
    [FUSED_U64] = {low_32_bits, low_32_bits, copy_64, copy_64, run_scalar, run_scalar, nonzero_64},
    [FUSED_F32] = {f32_to_i32, run_scalar, f32_to_i64, run_scalar, copy_32, f32_to_f64,
                   nonzero_f32, [FUSED_F16] = f32_to_f16, f32_to_bf16},
    [FUSED_F64] = {f64_to_i32, run_scalar, f64_to_i64, run_scalar, f64_to_f32, copy_64,
                   nonzero_f64, [FUSED_F16] = run_scalar}};

#define INTEGERS(name) name##_32, name##_32, name##_64, name##_64
#define ORDERED(name) name##_i32, name##_u32, name##_i64, name##_u64
#define FLOATS(name) [FUSED_F32] = name##_f32, name##_f64

/* By the opcode, and then the operands' type; for noise, the result's. */
static fused_loop *const loops[FUSED_OPCODES][FUSED_BOOL] = {
    [FUSED_NEGATIVE] = {INTEGERS(negative), FLOATS(negative)},
    [FUSED_ABS] = {abs_i32, copy_32, abs_i64, copy_64, FLOATS(abs)},
    [FUSED_SQRT] = {FLOATS(sqrt)},
    [FUSED_ADD] = {INTEGERS(add), FLOATS(add)},
    [FUSED_SUBTRACT] = {INTEGERS(subtract), FLOATS(subtract)},
    [FUSED_MULTIPLY] = {INTEGERS(multiply), FLOATS(multiply)},
    [FUSED_FLOOR_DIVIDE] = {ORDERED(floor_divide)},
    [FUSED_REMAINDER] = {ORDERED(remainder)},
    [FUSED_FMOD] = {ORDERED(fmod)},
    [FUSED_MINIMUM] = {ORDERED(minimum), FLOATS(minimum)},
    [FUSED_MAXIMUM] = {ORDERED(maximum), FLOATS(maximum)},
    [FUSED_DIVIDE] = {FLOATS(divide)},
    [FUSED_COPYSIGN] = {FLOATS(copysign)},
    [FUSED_AND] = {INTEGERS(and)},
    [FUSED_OR] = {INTEGERS(or)},
    [FUSED_XOR] = {INTEGERS(xor)},
    [FUSED_LEFT_SHIFT] = {INTEGERS(left_shift)},
    [FUSED_RIGHT_SHIFT] = {ORDERED(right_shift)},
    [FUSED_EQUAL] = {INTEGERS(equal), FLOATS(equal)},
    [FUSED_NOT_EQUAL] = {INTEGERS(not_equal), FLOATS(not_equal)},
    [FUSED_LESS] = {ORDERED(less), FLOATS(less)},
    [FUSED_LESS_EQUAL] = {ORDERED(less_equal), FLOATS(less_equal)},
    [FUSED_UNIFORM] = {FLOATS(uniform)},
    [FUSED_NORMAL] = {FLOATS(normal)},
    [FUSED_WHERE] = {INTEGERS(where), where_32, where_64}};

fused_loop *fused_loop_for(const struct fused_instruction *instruction) {
    int opcode = instruction->opcode, type = instruction->type, result = instruction->result;
    if (opcode == FUSED_CAST)
        return casts[type][result] ? casts[type][result] : through_register_type;
    fused_loop *loop =
        loops[opcode][opcode == FUSED_UNIFORM || opcode == FUSED_NORMAL ? result : type];
    loop = loop ? loop : fused_function_loop(opcode, type);
    return loop ? loop : run_scalar;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DEFINE_GROUP_LOOP(name, type, vector, expression)                                   \
    static void name(void *to, const struct fused_instruction *instruction,                 \
                     const struct slot *slots, int64_t count, struct upcoming upcoming) {   \
        const uint8_t *operands = instruction->operands;                                    \
        struct slot w = slots[operands[0]], x = slots[operands[1]], y = slots[operands[2]]; \
        struct slot z = slots[instruction->access];                                         \
        for (int64_t i = 0; i < count; i += BUNDLE) {                                       \
            prefetch_share(upcoming, i);                                                    \
            for (size_t k = 0; k < BUNDLE; k += SIMD_BYTES / sizeof(type)) {                \
                vector a = vector##_load(BUNDLE_OF(type, w, i) + k),                        \
                       b = vector##_load(BUNDLE_OF(type, x, i) + k);                        \
                vector c = vector##_load(BUNDLE_OF(type, y, i) + k),                        \
                       d = vector##_load(BUNDLE_OF(type, z, i) + k);                        \
                (void)d;                                                                    \
                vector##_store((type *)to + i + k, expression);                             \
            }                                                                               \
        }                                                                                   \
    }
#define DEFINE_GROUP_LOOPS(name, expression)               \
    DEFINE_GROUP_LOOP(name##_f32, float, vf32, expression) \
    DEFINE_GROUP_LOOP(name##_f64, double, vf64, expression)
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_GROUP_LOOPS(product_plus, (a * b + c))
DEFINE_GROUP_LOOPS(product_minus, (a * b - c))
DEFINE_GROUP_LOOPS(minus_product, (c - a * b))
DEFINE_GROUP_LOOPS(product_plus_product, (a * b + c * d))
DEFINE_GROUP_LOOPS(product_minus_product, (a * b - c * d))
DEFINE_GROUP_LOOPS(difference_times, ((a - b) * c))
DEFINE_GROUP_LOOPS(difference_over, ((a - b) / c))

fused_loop *fused_group_loop(int group, int type) {
    static fused_loop *const groups[][FUSED_BOOL] = {
        {FLOATS(product_plus)},         {FLOATS(product_minus)},         {FLOATS(minus_product)},
        {FLOATS(product_plus_product)}, {FLOATS(product_minus_product)}, {FLOATS(difference_times)},
        {FLOATS(difference_over)}};
    return groups[group][type];
}

void fused_convert_block(void *to, int result, struct slot from, int type, int64_t count) {
    struct fused_instruction cast = {FUSED_CAST, (uint8_t)type, (uint8_t)result};
    fused_loop_for (&cast)(to, &cast, &from, count, NOTHING_UPCOMING);
}

/* LANES bytes, zero-extended. */
SIMD_INLINE vi32 vi32_load_8(const uint8_t *from) {
#if SIMD_BYTES == 64
    return (vi32)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
#elif SIMD_BYTES == 32
    return (vi32)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from));
#else
    vu8 bytes = (vu8)vbits_load_part(from, LANES);
    vu16 shorts = (vu16)__builtin_shufflevector(bytes, (vu8){0}, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                                5, 21, 6, 22, 7, 23);
    return (vi32)__builtin_shufflevector(shorts, (vu16){0}, 0, 8, 1, 9, 2, 10, 3, 11);
#endif
}

/* Of integers or bools that have been zero-extended. */
SIMD_INLINE vi32 widen_integers(vi32 v, int type, bool to_float) {
    int sign_bit = type == FUSED_I8 ? 0x80 : type == FUSED_I16 ? 0x8000 : 0;
    v = type == FUSED_BOOL ? -(v != 0) : (v ^ sign_bit) - sign_bit;
    return to_float ? (vi32)vf32_from_i32(v) : v;
}

SIMD_INLINE void widen(void *to, bool to_float, const void *from, int type, int64_t count) {
    for (int64_t i = 0; i < count; i += LANES) {
        const uint16_t *shorts = (const uint16_t *)from + (type >= FUSED_I16 ? i : 0);
        vi32 v = type < FUSED_I16 ? vi32_load_8((const uint8_t *)from + i) : vi32_load_16(shorts);
        if (type >= FUSED_F16)
            v = (vi32)vf32_load_16(shorts, type == FUSED_F16 ? GPUD_F16 : GPUD_BF16);
        else
            v = widen_integers(v, type, to_float);
        vi32_store((int32_t *)to + i, v);
    }
}

void fused_widen(void *to, int result, const void *from, int type, int64_t count) {
#define WIDEN(own)                               \
    if (type == (own) && result == FUSED_F32)    \
        widen(to, true, from, own, count);       \
    else if (type == (own) && (own) < FUSED_F16) \
    widen(to, false, from, own, count)
    WIDEN(FUSED_BOOL);
    WIDEN(FUSED_I8);
    WIDEN(FUSED_U8);
    WIDEN(FUSED_I16);
    WIDEN(FUSED_U16);
    WIDEN(FUSED_F16);
    WIDEN(FUSED_BF16);
}

#if SIMD_BYTES > 16
/* Each group of four lanes gets the 16 bytes from its first element on, and picks its own of them.
 * A pick with the top bit set gives 0. */
SIMD_INLINE vi32 load_spaced(const char *from, int spacing, int bytes) {
    vi32 lane = vi32_lane_numbers(), first = (lane & 3) * spacing;
    vi32 picks = bytes == 1 ? first | ~0xff : first | (first + 1) << 8 | ~0xffff;
    vi32 words = (lane >> 2) * spacing + (lane & 3);
#if SIMD_BYTES == 64
    return (vi32)_mm512_shuffle_epi8(
        _mm512_permutexvar_epi32((__m512i)words, _mm512_loadu_si512(from)), (__m512i)picks);
#else
    return (vi32)_mm256_shuffle_epi8(
        _mm256_permutevar8x32_epi32(_mm256_loadu_si256((const void *)from), (__m256i)words),
        (__m256i)picks);
#endif
}

SIMD_INLINE void widen_spaced(int32_t *to, bool to_float, const char *from, int type, int spacing,
                              int64_t count, struct upcoming upcoming) {
    int bytes = type_bytes(type);
    for (int64_t i = 0; i < count; i += BUNDLE) {
        prefetch_share(upcoming, i);
        FOR_EACH_VECTOR(k) {
            vi32 v = load_spaced(from + (i + k) * spacing, spacing, bytes);
            vi32_store(to + i + k, widen_integers(v, type, to_float));
        }
    }
}

void fused_widen_spaced(void *to, int result, const void *from, int type, int spacing,
                        int64_t count, struct upcoming upcoming) {
    if (type == FUSED_U8 && result == FUSED_F32)
        widen_spaced(to, true, from, FUSED_U8, spacing, count, upcoming);
    else
        widen_spaced(to, result == FUSED_F32, from, type, spacing, count, upcoming);
}
#endif

DEFINE_LOOP(narrow_8, uint32_t, uint8_t, a)
DEFINE_LOOP(narrow_16, uint32_t, uint16_t, a)
DEFINE_LOOP(narrow_bf16, float, uint16_t, bfloat16_from_float(a))
DEFINE_BUNDLE_LOOP(narrow_f16, float, uint16_t,
                   FOR_EACH_VECTOR(k) vf32_store_half(results + k, vf32_load(x + k)))

void fused_narrow(void *to, int type, const void *from, int64_t count) {
    fused_loop *loop = type < FUSED_I16    ? narrow_8
                       : type < FUSED_F16  ? narrow_16
                       : type == FUSED_F16 ? narrow_f16
                                           : narrow_bf16;
    loop(to, &(struct fused_instruction){0}, &(struct slot){from, -1}, count, NOTHING_UPCOMING);
}
