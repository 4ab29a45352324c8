/* The constants of the fast code, on the CPU and the GPU.
 *
 * Both forms have P(x) = 1 - P(-x), so all follows from the lower tail at a = |x|, which can be
 * found without cancellation:
 *
 *     q = P(-a)          gelu(x)  = max(x, 0) - a q
 *     d = q - a P'(a)    gelu'(x) = x < 0 ? d : 1 - d
 *
 * Each form takes one exponential and one division. With L = TANH_LINEAR and C = TANH_CUBIC:
 *
 *     tanh     e = exp(-a (L + C a^2))    q = e / (1 + e)    P' = q (1 - q) (L + 3 C a^2)
 *     exact    e = exp(-a^2 / 2) / 2      q = e erfcx(a / sqrt(2))    P' = e sqrt(2 / pi)
 *
 * where a ratio of polynomials stands in for erfcx. */
#ifndef GPUD_GELU_TAIL_H
#define GPUD_GELU_TAIL_H

#define GELU_SQRT_2_OVER_PI 0.7978845608028654
#define GELU_TANH_LINEAR (2 * GELU_SQRT_2_OVER_PI)
#define GELU_TANH_CUBIC (0.044715 * GELU_TANH_LINEAR)

/* From these a on, q and d count as 0. They are below 3e-26 (f32) or 1e-250 (f64) there, which
 * leaves space to multiply by a small gradient without meeting the slow subnormal numbers. */
#define GELU_TANH_END_F32 9
#define GELU_TANH_END_F64 20
#define GELU_EXACT_END_F32 11
#define GELU_EXACT_END_F64 36

/* erfcx(a / sqrt(2)) up to the end, lowest power first. Remez's algorithm brought the relative
 * error down to (1 + a^2 / 2) times 5e-8 (f32) or 2e-16 (f64): rounding a^2 costs as much. */
#define GELU_ERFCX_NUMERATOR_F32 1, 0.6757402f, 0.2119584f, 0.02782084f
#define GELU_ERFCX_DENOMINATOR_F32 1, 1.4736227f, 0.8877649f, 0.2651942f, 0.034883097f
#define GELU_ERFCX_NUMERATOR_F64                                                       \
    1, 1.3958633817952901, 0.9642437034351271, 0.4182688530775507, 0.1231987125994755, \
        0.025126587992372804, 0.003468633987795387, 0.0002980685465662735, 1.2365554130542317e-05
#define GELU_ERFCX_DENOMINATOR_F64                                                            \
    1, 2.193747942598176, 2.2146013171264527, 1.3543526013258975, 0.5549676223402263,         \
        0.1587229295646425, 0.03186508335456283, 0.004362785891066346, 0.0003735735239961487, \
        1.5497923802952786e-05

#endif
