/* Describes connected_components: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/components/components.h"

static uint64_t infinity_bits(gpud_dtype dtype) {
    switch (dtype) {
    case GPUD_F16:
        return 0x7c00;
    case GPUD_BF16:
        return 0x7f80;
    case GPUD_F32:
        return 0x7f800000;
    case GPUD_F64:
        return UINT64_C(0x7ff) << 52;
    default:
        return 0;
    }
}

struct components_view components_view_of(const gpud_tensor *images) {
    const int64_t *axes = &images->shape[images->rank - 2];
    int32_t bytes = (int32_t)gpud_dtype_bytes(images->dtype);
    uint64_t all = UINT64_MAX >> (64 - 8 * bytes), infinity = infinity_bits(images->dtype);
    return (struct components_view){.pixels = gpud_tensor_elements(images),
                                    .width = axes[1],
                                    .area = axes[0] * axes[1],
                                    .magnitude = infinity ? all >> 1 : all,
                                    .greatest = infinity ? infinity : all,
                                    .bytes = bytes,
                                    .is_bool = images->dtype == GPUD_BOOL};
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0];
    if (gpud_tensor_elements(images) > COMPONENTS_MAX_PIXELS)
        return call->host->refuse(call,
                                  "images has shape %s; it may have at most %" PRId64 " pixels",
                                  shape_text(images).text, COMPONENTS_MAX_PIXELS);
    tensor_copy_layout(&call->outputs[0], images);
    call->outputs[0].dtype = GPUD_I32;
    return GPUD_OK;
}

static gpud_status explain(gpud_call *call, uint64_t components) {
    return call->host->refuse(call, "images has %" PRIu64 " components; int32 can label at most %d",
                              components, INT32_MAX);
}

/* Noise takes about 4 times as long as smooth shapes, and this lies between. */
static double cost(const gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0];
    double per_pixel = gpud_dtype_bytes(images->dtype) == 1 ? 0.525 : 1.14;
    return per_pixel * (double)gpud_tensor_elements(images) + 0.08 * uncached_bytes(call, 1);
}

ISA_DISPATCHER(components_cpu)

static const gpud_dtype dtypes[] = {GPUD_BOOL, INTEGER_DTYPES, GPUD_F16, GPUD_BF16,
                                    GPUD_F32,  GPUD_F64,       0};

static const gpud_input_schema inputs[] = {{"images", dtypes, 2, 3}};

static const char *const examples[] = {
    "images={uint8|bool|int16|int32|int64|float16|float32|float64}[N,2N+1]:{0..2|0..2|0..3|0..3|0.."
    "3|1,0,1,1,2,1,1|1,1,0,1,1|1,1,1,0,2,2,1}",
    "images=uint8[3,N+1,N]:0..2,1,0..2", NULL};

/* Labels count on through the batch, so requests cannot be joined. */
SCHEMA(connected_components, .version = 1,
       .summary = "Labels the 4-connected regions of equal pixels that are not zero. Rank 3 is [N, "
                  "H, W], a batch of images; for volumes, see label_regions or gpud.ndimage.label.",
       INPUTS(inputs), OUTPUTS("output"), .examples = examples);
OPERATOR(connected_components, .infer = infer, .cost = cost, .reference = components_reference,
         .run_cpu = components_cpu, .run_gpu = components_gpu, .explain = explain);
