/* The instructions on floats. scalar.h includes this once for each precision. */

/* fmod(), or a part of Python's divmod(), which NumPy follows. */
HOST_DEVICE REAL REAL_NAME(fused_divide)(int opcode, REAL a, REAL b) {
    bool is_quotient = opcode == FUSED_FLOOR_DIVIDE;
    REAL rest = REAL_LIBM(fmod)(a, b);
    if (b == 0 || opcode == FUSED_FMOD)
        return is_quotient ? a / b : rest;
    bool is_above = rest != 0 && (b < 0) != (rest < 0);
    if (!is_quotient)
        return rest == 0 ? REAL_LIBM(copysign)((REAL)0, b) : is_above ? rest + b : rest;
    REAL quotient = (a - rest) / b - (REAL)is_above, whole = REAL_LIBM(floor)(quotient);
    if (quotient == 0)
        return REAL_LIBM(copysign)((REAL)0, a / b);
    return quotient - whole > (REAL)0.5 ? whole + 1 : whole;
}

HOST_DEVICE bool REAL_NAME(fused_compare)(int opcode, REAL a, REAL b) {
    if (opcode == FUSED_EQUAL || opcode == FUSED_NOT_EQUAL)
        return (a == b) == (opcode == FUSED_EQUAL);
    return opcode == FUSED_LESS ? a < b : a <= b;
}

HOST_DEVICE REAL REAL_NAME(fused_apply)(int opcode, REAL a, REAL b) {
    switch (opcode) {
    case FUSED_NEGATIVE:
        return -a;
    case FUSED_ABS:
        return REAL_LIBM(fabs)(a);
    case FUSED_SQRT:
        return REAL_LIBM(sqrt)(a);
    case FUSED_CBRT:
        return REAL_LIBM(cbrt)(a);
    case FUSED_EXP:
        return REAL_LIBM(exp)(a);
    case FUSED_EXP2:
        return REAL_LIBM(exp2)(a);
    case FUSED_EXPM1:
        return REAL_LIBM(expm1)(a);
    case FUSED_LOG:
        return REAL_LIBM(log)(a);
    case FUSED_LOG2:
        return REAL_LIBM(log2)(a);
    case FUSED_LOG10:
        return REAL_LIBM(log10)(a);
    case FUSED_LOG1P:
        return REAL_LIBM(log1p)(a);
    case FUSED_SIN:
        return REAL_LIBM(sin)(a);
    case FUSED_COS:
        return REAL_LIBM(cos)(a);
    case FUSED_TAN:
        return REAL_LIBM(tan)(a);
    case FUSED_ARCSIN:
        return REAL_LIBM(asin)(a);
    case FUSED_ARCCOS:
        return REAL_LIBM(acos)(a);
    case FUSED_ARCTAN:
        return REAL_LIBM(atan)(a);
    case FUSED_SINH:
        return REAL_LIBM(sinh)(a);
    case FUSED_COSH:
        return REAL_LIBM(cosh)(a);
    case FUSED_TANH:
        return REAL_LIBM(tanh)(a);
    case FUSED_ARCSINH:
        return REAL_LIBM(asinh)(a);
    case FUSED_ARCCOSH:
        return REAL_LIBM(acosh)(a);
    case FUSED_ARCTANH:
        return REAL_LIBM(atanh)(a);
    case FUSED_FLOOR:
        return REAL_LIBM(floor)(a);
    case FUSED_CEIL:
        return REAL_LIBM(ceil)(a);
    case FUSED_TRUNC:
        return REAL_LIBM(trunc)(a);
    case FUSED_RINT:
        return REAL_LIBM(rint)(a);
    case FUSED_POWER:
        return REAL_LIBM(pow)(a, b);
    case FUSED_COPYSIGN:
        return REAL_LIBM(copysign)(a, b);
    case FUSED_ARCTAN2:
        return REAL_LIBM(atan2)(a, b);
    case FUSED_HYPOT:
        return REAL_LIBM(hypot)(a, b);
    case FUSED_ADD:
        return a + b;
    case FUSED_SUBTRACT:
        return a - b;
    case FUSED_MULTIPLY:
        return a * b;
    case FUSED_DIVIDE:
        return a / b;
    case FUSED_MINIMUM:
        return a < b || a != a ? a : b;
    case FUSED_MAXIMUM:
        return a > b || a != a ? a : b;
    default:
        return REAL_NAME(fused_divide)(opcode, a, b);
    }
}

/* The bits of noise are part of the interface. So the functions below use only operations that IEEE
 * 754 rounds one way, and other code must do the same ones in the same order, with none fused. */

/* log(x) for a normal x above 0: x = 2^e m with m near 1, and log(m) = 2 atanh((m - 1) / (m + 1)).
 */
HOST_DEVICE REAL REAL_NAME(fused_noise_log)(REAL x) {
    const REAL least = (REAL)0.70710678118654752;
    REAL_BITS bits, least_bits;
    memcpy(&bits, &x, sizeof bits);
    memcpy(&least_bits, &least, sizeof bits);
    REAL_BITS doublings =
        (least_bits - 1 - bits + ((REAL_BITS)1 << (REAL_DIGITS - 1))) >> (REAL_DIGITS - 1);
    bits += doublings << (REAL_DIGITS - 1);
    memcpy(&x, &bits, sizeof x);
    REAL s = (x - 1) / (x + 1), sum = 0;
    for (int k = REAL_DIGITS == 24 ? 9 : 21; k > 0; k -= 2)
        sum = sum * (s * s) + 2 / (REAL)k;
    return s * sum - (REAL)(int)doublings * (REAL)0.69314718055994531;
}

/* Taylor's series, for |x| <= pi / 2. */
HOST_DEVICE REAL REAL_NAME(fused_noise_sin)(REAL x) {
    REAL sum = 1;
    for (int k = REAL_DIGITS == 24 ? 13 : 21; k > 1; k -= 2)
        sum = 1 - sum * (x * x) * (1 / (REAL)(k * (k - 1)));
    return x * sum;
}

/* Normal noise is Box and Muller's. Half a turn of a sine has the distribution of a whole one. */
HOST_DEVICE REAL REAL_NAME(fused_noise)(int opcode, uint64_t seed, uint64_t counter) {
    const REAL unit = 1 / (REAL)((uint64_t)1 << REAL_DIGITS);
    uint64_t bits[2];
    fused_philox(seed, counter, bits);
    REAL u = (REAL)(REAL_BITS)(bits[0] >> (64 - REAL_DIGITS)) * unit;
    if (opcode == FUSED_UNIFORM)
        return u;
    REAL v = (REAL)(REAL_BITS)(bits[1] >> (64 - REAL_DIGITS)) * unit;
    return REAL_LIBM(sqrt)(0 - 2 * REAL_NAME(fused_noise_log)(1 - u)) *
           REAL_NAME(fused_noise_sin)((v - (REAL)0.5) * (REAL)3.14159265358979324);
}

#undef REAL
#undef REAL_BITS
#undef REAL_DIGITS
#undef REAL_NAME
#undef REAL_LIBM
