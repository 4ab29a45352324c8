/* Every kind as a whole complex transform, in double. */
#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/common/tensor.h"
#include "kernels/ops/dft/dft.h"
#include "kernels/ops/fft/plan.h"

/* A tensor as a list of real numbers, with one or two for each element. */
struct parts {
    gpud_tensor list;
    int64_t per_element, rows; /* `rows` is the length of the real axis. */
};

static struct parts parts_of(const gpud_tensor *tensor, const struct dft_problem *problem) {
    return (struct parts){{tensor->data, problem->dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64},
                          dft_is_real(tensor->dtype) ? 1 : 2,
                          tensor->shape[problem->real_axis]};
}

gpud_status dft_reference(gpud_call *call) {
    struct dft_problem problem = dft_problem_of(call);
    gpud_tensor whole = call->inputs[0];
    whole.dtype = GPUD_C128;
    int64_t length = whole.shape[problem.real_axis] = problem.length, inner = 1;
    int64_t elements = gpud_tensor_elements(&whole);
    if (elements == 0)
        return GPUD_OK;
    double *values = whole.data = call->host->scratch(call, gpud_tensor_bytes(&whole));
    if (!values)
        return GPUD_NO_MEMORY;
    for (uint32_t axis = problem.real_axis + 1; axis < whole.rank; axis++)
        inner *= whole.shape[axis];

    /* A frequency that c2r is not given is the conjugate of one that it is. So the two add up to
     * twice the real part of that one. */
    struct parts x = parts_of(&call->inputs[0], &problem);
    for (int64_t i = 0; i < elements; i++) {
        if (should_stop_at(call, i))
            return GPUD_CANCELLED;
        int64_t k = i / inner % length, at = (i / inner / length * x.rows + k) * inner + i % inner;
        double weight = problem.kind == DFT_C2R && k > 0 && 2 * k < length ? 2 : 1;
        for (int part = 0; part < 2; part++)
            values[2 * i + part] = k < x.rows && part < x.per_element
                                       ? weight * element_get(&x.list, at * x.per_element + part)
                                       : 0;
    }
    for (uint32_t axis = 0; axis < whole.rank; axis++) {
        if (!(problem.axes >> axis & 1))
            continue;
        gpud_status status = fft_reference_axis(call, &whole, &whole, axis, problem.sign);
        if (status != GPUD_OK)
            return status;
    }
    struct parts y = parts_of(&call->outputs[0], &problem);
    for (int64_t i = 0; i < elements && !should_stop_at(call, i); i++) {
        int64_t k = i / inner % length, at = (i / inner / length * y.rows + k) * inner + i % inner;
        for (int part = 0; part < y.per_element && k < y.rows; part++)
            element_set(&y.list, at * y.per_element + part, problem.scale * values[2 * i + part]);
    }
    return GPUD_OK;
}
