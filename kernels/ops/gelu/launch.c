#include <stdbool.h>

#include "kernels/common/dispatch.h"
#include "kernels/common/launch.h"
#include "kernels/ops/gelu/gelu.h"

#define FORMS(type)                                      \
    {                                                    \
        {"gelu_exact_" type, "gelu_grad_exact_" type}, { \
            "gelu_tanh_" type, "gelu_grad_tanh_" type    \
        }                                                \
    }

gpud_status gelu_gpu(gpud_call *call) {
    static const char *const kernels[4][2][2] = {FORMS("f16"), FORMS("f32"), FORMS("f64"),
                                                 FORMS("bf16")};
    bool is_gradient = call->input_count == 2, approximate = call->args[GELU_APPROXIMATE].integer;
    const gpud_tensor *x = &call->inputs[is_gradient];
    int type = x->dtype == GPUD_BF16 ? 3 : BY_FLOAT_DTYPE(x->dtype, 0, 1, 2);
    struct gelu_job job = {x->data, is_gradient ? call->inputs[0].data : NULL,
                           call->outputs[0].data, gpud_tensor_elements(x)};
    uint32_t blocks =
        blocks_for(job.count, GELU_BLOCK_ELEMENTS((int64_t)gpud_dtype_bytes(x->dtype)));
    return LAUNCH(call, kernels[type][approximate][is_gradient], blocks, GELU_BLOCK_THREADS, job);
}
