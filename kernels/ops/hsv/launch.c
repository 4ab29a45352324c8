#include "kernels/common/launch.h"
#include "kernels/ops/hsv/hsv.h"

gpud_status hsv_gpu(gpud_call *call) {
    const gpud_tensor *image = &call->inputs[0];
    const char *kernel = image->dtype == GPUD_U8     ? "hsv_u8"
                         : image->dtype == GPUD_U16  ? "hsv_u16"
                         : image->dtype == GPUD_BF16 ? "hsv_bf16"
                         : image->dtype == GPUD_F16  ? "hsv_f16"
                         : image->dtype == GPUD_F32  ? "hsv_f32"
                                                     : "hsv_f64";
    struct hsv_job job = {image->data, call->outputs[0].data, gpud_tensor_elements(image) / 3,
                          hsv_matrix_for(call)};
    for (int i = 0; i < 9; i++)
        job.rounded[i / 3][i % 3] = (float)job.matrix.weights[i / 3][i % 3];
    uint32_t blocks = blocks_for((int64_t)gpud_tensor_bytes(image), HSV_BLOCK_BYTES);
    return LAUNCH(call, kernel, blocks, HSV_BLOCK_THREADS, job);
}
