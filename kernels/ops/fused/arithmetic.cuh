/* The fused kernels' instructions that compute. Each replaces x with its result. */
#ifndef GPUD_FUSED_ARITHMETIC_CUH
#define GPUD_FUSED_ARITHMETIC_CUH

#include "kernels/ops/fused/access.cuh"
#include "kernels/ops/fused/trigonometry.cuh"

namespace fused {

template <typename T, typename F> constexpr bool is_unary = std::is_invocable_v<F, T>;

template <typename T, typename W, typename F> GPU_INLINE values<W> operand_for(slot second) {
    return is_unary<T, F> ? values<W>{} : second.read<values<W>>();
}

template <typename T, typename W, typename F> GPU_INLINE W call(F function, W a, W b) {
    if constexpr (is_unary<T, F>)
        return to_word<W>(function(from_word<T>(a)));
    else
        return to_word<W>(function(from_word<T>(a), from_word<T>(b)));
}

/* Applies a short function of one or two Ts to every element. */
template <typename T, typename W, typename F>
GPU_INLINE void unrolled(values<W> &x, slot second, F function) {
    auto y = operand_for<T, W, F>(second);
    EACH(i, pass_size<W>) {
        x.at[i] = call<T>(function, x.at[i], y.at[i]);
    }
}

/* Applies a long one, of which only a few copies are compiled. Registers cannot be indexed, so the
 * elements move past those at the front. fused_64 has few elements, and so takes them singly. */
template <typename T, int COPIES = 1, typename W, typename F>
GPU_INLINE void looped(values<W> &x, slot second, F function) {
    auto y = operand_for<T, W, F>(second);
    constexpr int N = is_wide<W> ? 1 : COPIES, rest = pass_size<W> - N;
#pragma unroll 1
    for (int left = pass_size<W> / N; left; left--) {
        W results[N];
        EACH(i, N) results[i] = call<T>(function, x.at[i], y.at[i]);
        EACH(i, rest) {
            x.at[i] = x.at[i + N];
            y.at[i] = y.at[i + N];
        }
        EACH(i, N) x.at[rest + i] = results[i];
    }
}

/* For the long functions that are used most. */
template <typename T, typename W, typename F>
GPU_INLINE void looped_by_four(values<W> &x, slot y, F function) {
    looped<T, 4>(x, y, function);
}

template <int OPCODE, typename R> GPU_INLINE auto real_function(R a, R b) {
    if constexpr (OPCODE >= FUSED_EQUAL && sizeof(R) == 4)
        return fused_compare_f32(OPCODE, a, b);
    else if constexpr (OPCODE >= FUSED_EQUAL)
        return fused_compare_f64(OPCODE, a, b);
    else if constexpr (sizeof(R) == 4)
        return fused_apply_f32(OPCODE, a, b);
    else
        return fused_apply_f64(OPCODE, a, b);
}

#define UNARY(how, opcode) \
    case FUSED_##opcode:   \
        return how<R>(x, {}, [](R a) { return real_function<FUSED_##opcode>(a, a); })
#define BINARY(how, opcode) \
    case FUSED_##opcode:    \
        return how<R>(x, y, [](R a, R b) { return real_function<FUSED_##opcode>(a, b); })

/* The functions that fused_gpu_has_single() leaves out. */
template <typename W> GPU_INLINE void apply_double(int opcode, values<W> &x) {
    using R = double;
    switch (opcode) {
        UNARY(looped, CBRT);
        UNARY(looped, LOG10);
        UNARY(looped, ARCSIN);
        UNARY(looped, ARCCOS);
        UNARY(looped, ARCTAN);
        UNARY(looped, SINH);
        UNARY(looped, COSH);
        UNARY(looped, ARCSINH);
        UNARY(looped, ARCCOSH);
        UNARY(looped, ARCTANH);
    }
}

template <typename R, typename W> GPU_INLINE void apply_real(int opcode, values<W> &x, slot y) {
    if (opcode == FUSED_MULTIPLY)
        return unrolled<R>(x, y, [](R a, R b) { return a * b; });
    if (opcode == FUSED_ADD)
        return unrolled<R>(x, y, [](R a, R b) { return a + b; });
    if (opcode == FUSED_SUBTRACT)
        return unrolled<R>(x, y, [](R a, R b) { return a - b; });
    switch (opcode) {
        UNARY(unrolled, NEGATIVE);
        UNARY(unrolled, ABS);
        UNARY(unrolled, SQRT);
        UNARY(unrolled, FLOOR);
        UNARY(unrolled, CEIL);
        UNARY(unrolled, TRUNC);
        UNARY(unrolled, RINT);
        BINARY(unrolled, MINIMUM);
        BINARY(unrolled, MAXIMUM);
        BINARY(unrolled, DIVIDE);
        BINARY(unrolled, COPYSIGN);
        BINARY(unrolled, EQUAL);
        BINARY(unrolled, NOT_EQUAL);
        BINARY(unrolled, LESS);
        BINARY(unrolled, LESS_EQUAL);
        UNARY(looped, EXP2);
        UNARY(looped, EXPM1);
        UNARY(looped_by_four, LOG);
        UNARY(looped, LOG2);
        UNARY(looped, LOG1P);
        UNARY(looped_by_four, TANH);
        BINARY(looped_by_four, POWER);
        BINARY(looped, ARCTAN2);
        BINARY(looped_by_four, HYPOT);
        UNARY(looped_by_four, EXP);
    case FUSED_SIN:
    case FUSED_COS:
    case FUSED_TAN:
        return looped<R>(x, y, [=](R a) { return trigonometric(opcode, a); });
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

#define INTEGER_CASE(how, opcode)                                                     \
    case FUSED_##opcode:                                                              \
        return how<W>(x, y, [=](W a, W b) {                                           \
            return fused_apply_integer(FUSED_##opcode, has_sign, whole(a), whole(b)); \
        })

template <typename W> GPU_INLINE void apply_integer(int opcode, int type, values<W> &x, slot y) {
    bool has_sign = is_signed(type);
    auto whole = [=](W word) { return extend(word, type); };
    switch (opcode) {
    case FUSED_NEGATIVE:
        return unrolled<W>(x, {}, [](W a) { return 0 - a; });
    case FUSED_ABS:
        return unrolled<W>(
            x, {}, [=](W a) { return fused_apply_integer(FUSED_ABS, has_sign, whole(a), 0); });
        INTEGER_CASE(unrolled, ADD);
        INTEGER_CASE(unrolled, SUBTRACT);
        INTEGER_CASE(unrolled, MULTIPLY);
        INTEGER_CASE(looped_by_four, MINIMUM);
        INTEGER_CASE(looped_by_four, MAXIMUM);
        INTEGER_CASE(unrolled, AND);
        INTEGER_CASE(unrolled, OR);
        INTEGER_CASE(unrolled, XOR);
        INTEGER_CASE(looped_by_four, LEFT_SHIFT);
        INTEGER_CASE(looped_by_four, RIGHT_SHIFT);
        INTEGER_CASE(unrolled, EQUAL);
        INTEGER_CASE(unrolled, NOT_EQUAL);
        INTEGER_CASE(unrolled, LESS);
        INTEGER_CASE(unrolled, LESS_EQUAL);
    default:
        if constexpr (is_wide<W>) {
            looped<W>(x, y, [=](W a, W b) {
                return opcode == FUSED_POWER
                           ? fused_integer_power(has_sign, whole(a), whole(b))
                           : fused_divide_integers(opcode, has_sign, whole(a), whole(b));
            });
        }
    }
}

#undef UNARY
#undef BINARY
#undef INTEGER_CASE

/* The common casts are unrolled, and fused_cast() does the others. */
template <typename W> GPU_INLINE void cast(int from, int to, values<W> &x) {
    if (from == FUSED_F32 && to >= FUSED_F16) {
        narrow(to, x);
        return widen(to, x);
    }
    if (from == FUSED_I32 && to == FUSED_F32)
        return unrolled<int32_t>(x, {}, [](int32_t a) { return (float)a; });
    if constexpr (is_wide<W>) {
        if (from == FUSED_F32 && to == FUSED_F64)
            return unrolled<float>(x, {}, [](float a) { return (double)a; });
        if (from == FUSED_F64 && to == FUSED_F32)
            return unrolled<double>(x, {}, [](double a) { return (float)a; });
    }
    if (from == FUSED_F32 && to != FUSED_BOOL && fused_register_type(to) == FUSED_I32) {
        unrolled<float>(x, {}, [](float a) { return fabsf(a) < 0x1p31f ? (int)a : INT32_MIN; });
        from = FUSED_I32;
    }
    if (from < FUSED_F32 && !fused_is_float(to)) {
        W mask = to == FUSED_U8 ? 0xff : to == FUSED_U16 ? 0xffff : ~W(0);
        EACH(i, pass_size<W>) x.at[i] = (W)extend(x.at[i], from) & mask;
        return widen(to, x);
    }
    looped<W>(x, {}, [=](W a) { return fused_cast({a}, from, to).u64; });
}

template <typename W>
GPU_INLINE void apply(int opcode, int type, int result, values<W> &x, slot y) {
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
            unrolled<W>(x, {}, [=](W a) { return real_of(a, type); });
            apply_double(opcode, x);
            if (type == FUSED_F32)
                unrolled<double>(x, {}, [](double a) { return (float)a; });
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
