/* The fused kernels' instructions that compute. Each replaces x with its result. */
#ifndef GPUD_FUSED_ARITHMETIC_CUH
#define GPUD_FUSED_ARITHMETIC_CUH

#include "kernels/ops/fused/access.cuh"
#include "kernels/ops/fused/trigonometry.cuh"

namespace fused {

/* Applies a short function of two Ts to every element. */
template <typename T, typename W, typename F>
GPU_INLINE void unrolled(values<W> &x, const values<W> &y, F function) {
    EACH(i, pass_size<W>) {
        x.at[i] = to_word<W>(function(from_word<T>(x.at[i]), from_word<T>(y.at[i])));
    }
}

/* Applies a long one, which is compiled only once. Registers cannot be indexed, so the elements
 * move past the first. */
template <typename T, typename W, typename F>
GPU_INLINE void looped(values<W> &x, values<W> y, F function) {
#pragma unroll 1
    for (int left = pass_size<W>; left; left--) {
        W result = to_word<W>(function(from_word<T>(x.at[0]), from_word<T>(y.at[0])));
        EACH(i, pass_size<W> - 1) {
            x.at[i] = x.at[i + 1];
            y.at[i] = y.at[i + 1];
        }
        x.at[pass_size<W> - 1] = result;
    }
}

template <int OPCODE, typename R> GPU_INLINE auto real_function(R a, R b) {
    if constexpr (OPCODE >= FUSED_EQUAL)
        return OPCODE == FUSED_EQUAL       ? a == b
               : OPCODE == FUSED_NOT_EQUAL ? a != b
               : OPCODE == FUSED_LESS      ? a < b
                                           : a <= b;
    else if constexpr (sizeof(R) == 4)
        return fused_apply_f32(OPCODE, a, b);
    else
        return fused_apply_f64(OPCODE, a, b);
}

#define REAL_CASE(how, opcode, function) \
    case FUSED_##opcode:                 \
        return how<R>(x, y, [](R a, R b) { return function; })
#define SHORT_CASE(opcode) REAL_CASE(unrolled, opcode, real_function<FUSED_##opcode>(a, b))

/* The functions that fused_gpu_has_single() leaves out. */
template <typename W> GPU_INLINE void apply_double(int opcode, values<W> &x) {
    using R = double;
    const values<W> y = {};
    switch (opcode) {
        REAL_CASE(looped, CBRT, cbrt(a));
        REAL_CASE(looped, LOG10, log10(a));
        REAL_CASE(looped, ARCSIN, asin(a));
        REAL_CASE(looped, ARCCOS, acos(a));
        REAL_CASE(looped, ARCTAN, atan(a));
        REAL_CASE(looped, SINH, sinh(a));
        REAL_CASE(looped, COSH, cosh(a));
        REAL_CASE(looped, ARCSINH, asinh(a));
        REAL_CASE(looped, ARCCOSH, acosh(a));
        REAL_CASE(looped, ARCTANH, atanh(a));
    }
}

template <typename R, typename W>
GPU_INLINE void apply_real(int opcode, values<W> &x, const values<W> &y) {
    if (opcode == FUSED_MULTIPLY)
        return unrolled<R>(x, y, [](R a, R b) { return a * b; });
    if (opcode == FUSED_ADD)
        return unrolled<R>(x, y, [](R a, R b) { return a + b; });
    if (opcode == FUSED_SUBTRACT)
        return unrolled<R>(x, y, [](R a, R b) { return a - b; });
    switch (opcode) {
        SHORT_CASE(NEGATIVE);
        SHORT_CASE(ABS);
        SHORT_CASE(SQRT);
        SHORT_CASE(FLOOR);
        SHORT_CASE(CEIL);
        SHORT_CASE(TRUNC);
        SHORT_CASE(RINT);
        SHORT_CASE(MINIMUM);
        SHORT_CASE(MAXIMUM);
        SHORT_CASE(DIVIDE);
        SHORT_CASE(COPYSIGN);
        SHORT_CASE(EQUAL);
        SHORT_CASE(NOT_EQUAL);
        SHORT_CASE(LESS);
        SHORT_CASE(LESS_EQUAL);
        REAL_CASE(looped, EXP2, exp2(a));
        REAL_CASE(looped, EXPM1, expm1(a));
        REAL_CASE(looped, LOG, log(a));
        REAL_CASE(looped, LOG2, log2(a));
        REAL_CASE(looped, LOG1P, log1p(a));
        REAL_CASE(looped, TANH, tanh(a));
        REAL_CASE(looped, POWER, pow(a, b));
        REAL_CASE(looped, ARCTAN2, atan2(a, b));
        REAL_CASE(looped, HYPOT, hypot(a, b));
    case FUSED_EXP:
        if constexpr (is_wide<W>)
            return looped<R>(x, y, [](R a, R) { return exp(a); });
        else
            return unrolled<R>(x, y, [](R a, R) { return exp(a); });
    case FUSED_SIN:
    case FUSED_COS:
    case FUSED_TAN:
        return looped<R>(x, y, [=](R a, R) { return trigonometric(opcode, a); });
    default:
        if constexpr (is_wide<W>) {
            looped<R>(x, y, [=](R a, R b) {
                if constexpr (sizeof(R) == 4)
                    return fused_divide_f32(opcode, a, b);
                else
                    return fused_divide_f64(opcode, a, b);
            });
        }
    }
}

#define INTEGER_CASE(opcode)                                                          \
    case FUSED_##opcode:                                                              \
        return unrolled<W>(x, y, [=](W a, W b) {                                      \
            return fused_apply_integer(FUSED_##opcode, has_sign, whole(a), whole(b)); \
        })

template <typename W>
GPU_INLINE void apply_integer(int opcode, int type, values<W> &x, values<W> y) {
    bool has_sign = is_signed(type);
    if (is_wide<W> && type < FUSED_I64) {
        EACH(i, pass_size<W>) {
            x.at[i] = (W)extend(x.at[i], type);
            y.at[i] = (W)extend(y.at[i], type);
        }
    }
    auto whole = [=](W word) { return is_wide<W> ? word : extend(word, type); };
    switch (opcode) {
        INTEGER_CASE(NEGATIVE);
        INTEGER_CASE(ABS);
        INTEGER_CASE(ADD);
        INTEGER_CASE(SUBTRACT);
        INTEGER_CASE(MULTIPLY);
        INTEGER_CASE(MINIMUM);
        INTEGER_CASE(MAXIMUM);
        INTEGER_CASE(AND);
        INTEGER_CASE(OR);
        INTEGER_CASE(XOR);
        INTEGER_CASE(LEFT_SHIFT);
        INTEGER_CASE(RIGHT_SHIFT);
        INTEGER_CASE(EQUAL);
        INTEGER_CASE(NOT_EQUAL);
        INTEGER_CASE(LESS);
        INTEGER_CASE(LESS_EQUAL);
    default:
        if constexpr (is_wide<W>) {
            looped<W>(x, y, [=](W a, W b) {
                return opcode == FUSED_POWER ? fused_integer_power(has_sign, a, b)
                                             : fused_divide_integers(opcode, has_sign, a, b);
            });
        }
    }
}

#undef REAL_CASE
#undef SHORT_CASE
#undef INTEGER_CASE

/* The common casts are unrolled, and fused_cast() does the others. */
template <typename W> GPU_INLINE void cast(int from, int to, values<W> &x) {
    if (from == FUSED_F32 && to >= FUSED_F16) {
        narrow(to, x);
        return widen(to, x);
    }
    if (from == FUSED_I32 && to == FUSED_F32)
        return unrolled<int32_t>(x, x, [](int32_t a, int32_t) { return (float)a; });
    if constexpr (is_wide<W>) {
        if (from == FUSED_F32 && to == FUSED_F64)
            return unrolled<float>(x, x, [](float a, float) { return (double)a; });
        if (from == FUSED_F64 && to == FUSED_F32)
            return unrolled<double>(x, x, [](double a, double) { return (float)a; });
    }
    if (from == FUSED_F32 && to != FUSED_BOOL && fused_register_type(to) == FUSED_I32) {
        unrolled<float>(x, x,
                        [](float a, float) { return fabsf(a) < 0x1p31f ? (int)a : INT32_MIN; });
        from = FUSED_I32;
    }
    if (from < FUSED_F32 && !fused_is_float(to)) {
        W mask = to == FUSED_U8 ? 0xff : to == FUSED_U16 ? 0xffff : ~W(0);
        EACH(i, pass_size<W>) x.at[i] = (W)extend(x.at[i], from) & mask;
        return widen(to, x);
    }
    looped<W>(x, x, [=](W a, W) { return fused_cast({a}, from, to).u64; });
}

template <typename W>
GPU_INLINE void apply(int opcode, int type, int result, values<W> &x, const values<W> &y) {
    if (opcode == FUSED_CAST)
        return cast(type, result, x);
    if constexpr (is_wide<W>) {
        if (opcode >= FUSED_UNIFORM) {
            return looped<W>(x, y, [=](W seed, W counter) {
                return result == FUSED_F32 ? to_word<W>(fused_noise_f32(opcode, seed, counter))
                                           : to_word<W>(fused_noise_f64(opcode, seed, counter));
            });
        }
        if (!fused_gpu_has_single(opcode)) {
            unrolled<W>(x, x, [=](W a, W) { return real_of(a, type); });
            apply_double(opcode, x);
            if (type == FUSED_F32)
                unrolled<double>(x, x, [](double a, double) { return (float)a; });
            return;
        }
        if (type == FUSED_F64)
            return apply_real<double>(opcode, x, y);
    }
    if (type == FUSED_F32)
        apply_real<float>(opcode, x, y);
    else
        apply_integer(opcode, type, x, y);
}

} // namespace fused

#endif
