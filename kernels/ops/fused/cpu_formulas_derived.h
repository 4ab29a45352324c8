/* The formulas that build on those of cpu_formulas.h, which includes this. */

/* e^|x| is kept as e^|x| - 1, so that small arguments lose no digits. */
FORMULA(sinh) {
    VECTOR e = NAME(expm1_of)(V(abs)(x), y, rare);
    return NAME(with_sign)((e + e / (e + 1)) * 0.5f, x);
}

FORMULA(cosh) {
    VECTOR e = NAME(exp_of)(V(abs)(x), y, rare);
    *rare = NAME(exceeds)(V(abs)(x), BY_PRECISION(87, 708));
    return FMA(e, 0.5f, 0.5f / e);
}

FORMULA(tan) {
    return NAME(sin_of)(x, y, rare) / NAME(cos_of)(x, y, rare);
}

/* The angle of the point (`across`, `up`). It is a multiple of pi / 4, plus the arctangent of a
 * number of at most tan(pi / 8). */
SIMD_INLINE VECTOR NAME(angle)(VECTOR up, VECTOR across, MASK *rare) {
    static const REAL terms[] = {-1 / 3.0,  1 / 5.0,   -1 / 7.0,  1 / 9.0,   -1 / 11.0,
                                 1 / 13.0,  -1 / 15.0, 1 / 17.0,  -1 / 19.0, 1 / 21.0,
                                 -1 / 23.0, 1 / 25.0,  -1 / 27.0, 1 / 29.0,  -1 / 31.0,
                                 1 / 33.0,  -1 / 35.0, 1 / 37.0,  -1 / 39.0, 1 / 41.0};
    VECTOR a = V(abs)(up), b = V(abs)(across), least = V(min)(a, b), most = V(max)(a, b);
    *rare = NAME(exceeds)(V(abs)(a + b), BY_PRECISION(0x1p127f, 0x1p1023));
    MASK is_diagonal = (MASK)(least * (REAL)2.4142135623730951 > most);
    VECTOR below = V(select)(is_diagonal, a + b, V(select)((MASK)(most == 0), V(splat)(1), most));
    VECTOR t = V(select)(is_diagonal, least - most, least) / below, square = t * t;
    VECTOR rest = V(fma)(V(polynomial)(square, terms, BY_PRECISION(8, 20)), square * t, t);
    VECTOR eighths = (VECTOR)(is_diagonal & (MASK)V(splat)(1));
    MASK is_steep = (MASK)(a > b), is_behind = (MASK)across < 0;
    eighths = V(select)(is_steep, 2 - eighths, eighths);
    eighths = V(select)(is_behind, 4 - eighths, eighths);
    rest = (VECTOR)((MASK)rest ^ ((is_steep ^ is_behind) & SIGN));
    rest = FMA(eighths, BY_PRECISION(0x1.5110b4p-23f, 0x1.1a62633145c07p-55), rest);
    return NAME(with_sign)(FMA(eighths, BY_PRECISION(0x1.921fbp-1f, 0x1.921fb54442d18p-1), rest),
                           up);
}

FORMULA(arctan2) {
    return NAME(angle)(x, y, rare);
}

FORMULA(arctan) {
    return NAME(angle)(x, V(splat)(1), rare);
}

/* 1 - x^2, with little error even near 1. */
SIMD_INLINE VECTOR NAME(one_less_square)(VECTOR x) {
    VECTOR square = x * x;
    return HAS_FMA ? V(fma)(x, -x, V(splat)(1)) : 1 - square - NAME(product_error)(x, x, square);
}

FORMULA(arcsin) {
    return NAME(angle)(x, V(sqrt)(NAME(one_less_square)(x)), rare);
}

FORMULA(arccos) {
    return NAME(angle)(V(sqrt)(NAME(one_less_square)(x)), x, rare);
}

FORMULA(arcsinh) {
    VECTOR a = V(abs)(x), root = V(sqrt)(V(fma)(a, a, V(splat)(1)));
    return NAME(with_sign)(NAME(log1p_of)(a + a * a / (1 + root), y, rare), x);
}

FORMULA(arccosh) {
    VECTOR t = x - 1, result = NAME(log1p_of)(t + V(sqrt)(V(fma)(t, t, 2 * t)), y, rare);
    *rare |= (MASK)t;
    return result;
}

FORMULA(arctanh) {
    VECTOR a = V(abs)(x), result = NAME(log1p_of)(2 * a + 2 * a * a / (1 - a), y, rare);
    *rare |= (MASK)(1 - a);
    return NAME(with_sign)(result * 0.5f, x);
}

/* One step of Newton's method restores the digits that the logarithm has lost. */
FORMULA(cbrt) {
    VECTOR a = V(abs)(x), root = NAME(exp_of)(NAME(log_of)(a, y, rare) * (REAL)(1 / 3.0), y, rare);
    root = FMA(a / (root * root) - root, (REAL)(1 / 3.0), root);
    return V(select)((MASK)(x == 0), x, NAME(with_sign)(root, x));
}

/* A rounded quotient is at most 1 too large, and with a fused multiply-add the rest is exact. */
FORMULA(fmod) {
    VECTOR a = V(abs)(x), b = V(abs)(y), ratio = a / b;
    VECTOR rest = V(fma)(-NAME(floor_of)(ratio, y, rare), b, a);
    *rare = NAME(exceeds)(ratio, ALL_WHOLE) | NAME(exceeds)(b, BY_PRECISION(0x1p127f, 0x1p1023)) |
            (HAS_FMA ? 0 : -1);
    return NAME(with_sign)(V(select)((MASK)(rest < 0), rest + b, rest), x);
}

/* Where fmod's quotient is above the floor. The next two take the steps of scalar_real.h. */
SIMD_INLINE MASK NAME(is_above)(VECTOR rest, VECTOR y) {
    return (MASK)(rest != 0) & ((MASK)(y < 0) ^ (MASK)(rest < 0));
}

FORMULA(remainder) {
    VECTOR rest = NAME(fmod_of)(x, y, rare);
    return NAME(with_sign)(V(select)(NAME(is_above)(rest, y), rest + y, rest), y);
}

FORMULA(floor_divide) {
    VECTOR rest = NAME(fmod_of)(x, y, rare), one = V(splat)(1);
    VECTOR quotient = (x - rest) / y - (VECTOR)(NAME(is_above)(rest, y) & (MASK)one);
    VECTOR whole = NAME(floor_of)(quotient, y, rare);
    whole += (VECTOR)((MASK)(quotient - whole > 0.5f) & (MASK)one);
    return NAME(with_sign)(whole, (VECTOR)((MASK)x ^ (MASK)y));
}
