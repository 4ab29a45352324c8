/* Checks the reference of a `_grad` operator against finite differences of the reference of its
 * forward operator. op_check() then ties the fast paths to that.
 *
 *     gpud_tensor gradients[CASE_OPERANDS];
 *     op_reference(&backward, gradients);
 *     gradient_check(&forward, 0, &backward.inputs[2], &gradients[0], 0x1p-10, 1e-9);
 */
#ifndef GPUD_TESTS_GRADIENT_CHECK_H
#define GPUD_TESTS_GRADIENT_CHECK_H

#include <inttypes.h>

#include "kernels/common/element.h"
#include "kernels/common/tensor.h"
#include "support/op_check.h"

/* Of an input with more elements, one is drawn from each of this many equal stretches. */
enum { GRADIENT_PROBES = 48 };

/* The sum of the first output times `incoming`. */
static inline double gradient_loss(const struct op_case *forward, const gpud_tensor *incoming) {
    gpud_tensor outputs[CASE_OPERANDS];
    op_reference(forward, outputs);
    assert_true(tensor_same_shape(&outputs[0], incoming));
    double loss = 0;
    for (int64_t i = 0, count = gpud_tensor_elements(incoming); i < count; i++)
        loss += element_get(&outputs[0], i) * element_get(incoming, i);
    return loss;
}

/* A central difference, over the distance that is left after rounding to the input's dtype. */
static inline double gradient_estimate(const struct op_case *forward, const gpud_tensor *x,
                                       int64_t index, const gpud_tensor *incoming, double step) {
    double original = element_get(x, index), at[2], loss[2];
    for (int side = 0; side < 2; side++) {
        element_set(x, index, side ? original + step : original - step);
        at[side] = element_get(x, index);
        loss[side] = gradient_loss(forward, incoming);
    }
    element_set(x, index, original);
    return (loss[1] - loss[0]) / (at[1] - at[0]);
}

/* `gradient` is that of the loss by forward->inputs[input], to `tolerance` (1 + |slope|). Elements
 * of that input move by `step` either way and are put back, so keep them that far from any kink. */
static inline void gradient_check(const struct op_case *forward, uint32_t input,
                                  const gpud_tensor *incoming, const gpud_tensor *gradient,
                                  double step, double tolerance) {
    const gpud_tensor *x = &forward->inputs[input];
    assert_true(tensor_same_shape(x, gradient));
    int64_t count = gpud_tensor_elements(x);
    int64_t probes = count < GRADIENT_PROBES ? count : GRADIENT_PROBES;
    for (int64_t probe = 0; probe < probes; probe++) {
        int64_t i = random_int(probe * count / probes, (probe + 1) * count / probes - 1);
        double want = gradient_estimate(forward, x, i, incoming, step);
        double got = element_get(gradient, i);
        if (!(fabs(got - want) <= tolerance * (1 + fabs(want))))
            fail_msg("%s: the gradient by input %u, %s, is %.17g at %" PRId64
                     ", but finite differences give %.17g",
                     forward->op, input, shape_text(x).text, got, i, want);
    }
}

#endif
