/* Describes projective_transform: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/convert.h"
#include "kernels/common/element.h"
#include "kernels/common/operator.h"
#include "kernels/ops/projective/projective.h"

static bool has_planes(const gpud_call *call) {
    return call->args[PROJECTIVE_DATA_FORMAT].integer && call->inputs[0].rank > 2;
}

static uint32_t height_axis(const gpud_call *call) {
    return (call->inputs[0].rank == 4) + has_planes(call);
}

static int64_t batch_of(const gpud_tensor *images) {
    return images->rank == 4 ? images->shape[0] : 1;
}

static int64_t transform_count(const gpud_tensor *transforms) {
    return transforms->rank == 2 ? transforms->shape[0] : 1;
}

union eight_bytes {
    uint16_t f16[4];
    float f32[2];
    double f64;
    int32_t i32[2];
    uint64_t bits;
};

static union eight_bytes repeated(double value, gpud_dtype dtype) {
    union eight_bytes elements = {.bits = 0};
    for (size_t i = 0; i < sizeof elements / gpud_dtype_bytes(dtype); i++)
        element_set(&(gpud_tensor){&elements, dtype}, (int64_t)i, value);
    return elements;
}

struct projective_job projective_job_of(const gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0], *output = &call->outputs[0];
    uint32_t axis = height_axis(call);
    int64_t planes = has_planes(call) ? images->shape[axis - 1] : 1;
    int64_t count = batch_of(images) * planes;
    bool rounds = call->args[PROJECTIVE_ROUNDING].integer;
    union eight_bytes fill = repeated(call->args[PROJECTIVE_FILL_VALUE].real, images->dtype);
    struct projective_job job = {.images = images->data,
                                 .transforms = call->inputs[1].data,
                                 .output = output->data,
                                 .batch = count,
                                 .height = images->shape[axis],
                                 .width = images->shape[axis + 1],
                                 .channels = images->rank > axis + 2 ? images->shape[axis + 2] : 1,
                                 .output_height = output->shape[axis],
                                 .output_width = output->shape[axis + 1],
                                 .sharing = transform_count(&call->inputs[1]) == 1 ? count : planes,
                                 .fill = fill.bits,
                                 .mode = (enum fill_mode)call->args[PROJECTIVE_FILL_MODE].integer,
                                 .is_bilinear =
                                     (uint32_t)call->args[PROJECTIVE_INTERPOLATION].integer,
                                 .rounding = rounds ? 0.5f : 0,
                                 .wide_rounding = rounds ? 0x1.fffffffffffffp-2 : 0};
    bool is_infinite = isinf(element_get(&(gpud_tensor){&fill, images->dtype}, 0));
    job.ends_in_fill = job.mode == FILL_CONSTANT && !(job.is_bilinear && is_infinite);
    job.fill_fraction = is_infinite ? 0.5f : 0;
    return job;
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0], *transforms = &call->inputs[1];
    if (require_last_axis(call, "transforms", transforms, 8, NULL))
        return GPUD_INVALID;
    if (transform_count(transforms) != 1 && transform_count(transforms) != batch_of(images))
        return call->host->refuse(call,
                                  "transforms has shape %s; it must hold one transform, or one for "
                                  "each image, and images of shape %s holds %" PRId64,
                                  shape_text(transforms).text, shape_text(images).text,
                                  batch_of(images));
    tensor_copy_layout(&call->outputs[0], images);

    const gpud_arg *shape = &call->args[PROJECTIVE_OUTPUT_SHAPE];
    if (!shape->given)
        return GPUD_OK;
    if (shape->count != 2)
        return call->host->refuse(call, "output_shape has length %u; it must be height,width",
                                  shape->count);
    if (shape->ints[0] < 1 || shape->ints[1] < 1)
        return call->host->refuse(
            call, "output_shape is %" PRId64 ",%" PRId64 "; both must be at least 1",
            shape->ints[0], shape->ints[1]);
    memcpy(&call->outputs[0].shape[height_axis(call)], shape->ints, 2 * sizeof *shape->ints);
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    const gpud_tensor *output = &call->outputs[0];
    if (gpud_tensor_elements(output) == 0)
        return 0;
    struct projective_job job = projective_job_of(call);
    double pixels = (double)(job.batch * job.output_height * job.output_width);
    double bytes = (double)gpud_tensor_bytes(output);
    double misses = 0.04 * uncached_bytes(call, 1);
    if (!job.is_bilinear)
        return 0.55 * pixels + 0.06 * bytes + misses;
    /* Up to four channels of uint8 or float32 share vectors, as does one of other narrow integers.
     * Other pixels are blended one by one. */
    bool is_narrow =
        output->dtype == GPUD_I8 || output->dtype == GPUD_I16 || output->dtype == GPUD_U16;
    if ((job.channels <= 4 && output->dtype == GPUD_U8) || (job.channels == 1 && is_narrow))
        return 0.75 * pixels + 0.17 * bytes + misses;
    if (job.channels <= 4 && output->dtype == GPUD_F32)
        return 0.8 * pixels + 0.08 * bytes + misses;
    double per_byte = output->dtype == GPUD_F16 ? 0.25 : output->dtype == GPUD_I64 ? 0.21 : 0.08;
    return 2.5 * pixels + per_byte * bytes + misses;
}

/* One transform for several images is shared. */
static uint32_t batch(const gpud_call *call, gpud_tensor *inputs) {
    if (call->args[PROJECTIVE_DATA_FORMAT].integer && inputs[0].rank == 2)
        inputs[0] =
            (gpud_tensor){NULL, inputs[0].dtype, 3, {1, inputs[0].shape[0], inputs[0].shape[1]}};
    tensor_as_images(&inputs[0]);
    tensor_merge_leading_axes(&inputs[1], 1);
    return inputs[1].shape[0] == inputs[0].shape[0] ? 0 : 1 << 1;
}

ISA_DISPATCHER(projective_cpu)

static gpud_dtype blended_dtype(gpud_dtype dtype) {
    if (dtype == GPUD_BOOL || dtype == GPUD_BF16)
        return GPUD_F32;
    return dtype == GPUD_I8 ? GPUD_I16 : dtype == GPUD_U32 ? GPUD_I64 : dtype;
}

/* Nearest interpolation copies any dtype. For a blend in a wider dtype, the fill value is first
 * rounded to the images' own. */
static gpud_status run_in_blended_dtype(gpud_call *call, gpud_callback *run, bool on_gpu) {
    const gpud_arg *args = call->args;
    gpud_dtype dtype = call->inputs[0].dtype;
    if (!args[PROJECTIVE_INTERPOLATION].integer || blended_dtype(dtype) == dtype)
        return run(call);
    gpud_arg rounded[PROJECTIVE_ATTRS];
    memcpy(rounded, args, sizeof rounded);
    union eight_bytes fill = repeated(args[PROJECTIVE_FILL_VALUE].real, dtype);
    rounded[PROJECTIVE_FILL_VALUE].real = element_get(&(gpud_tensor){&fill, dtype}, 0);
    call->args = rounded;
    gpud_status status = run_converted(call, run, blended_dtype, 1, on_gpu);
    call->args = args;
    return status;
}

static gpud_status run_reference(gpud_call *call) {
    return run_in_blended_dtype(call, projective_reference, false);
}

static gpud_status run_cpu(gpud_call *call) {
    return run_in_blended_dtype(call, projective_cpu, false);
}

static gpud_status run_gpu(gpud_call *call) {
    return run_in_blended_dtype(call, projective_gpu, true);
}

static const gpud_attr_schema attrs[] = {
    [PROJECTIVE_INTERPOLATION] = {"interpolation", "Copy the nearest pixel, or blend four.",
                                  GPUD_ATTR_CHOICE, CHOICES("nearest", "bilinear")},
    [PROJECTIVE_FILL_MODE] = {"fill_mode", "What lies outside the image.", GPUD_ATTR_CHOICE,
                              CHOICES("constant", "reflect", "wrap", "nearest")},
    [PROJECTIVE_OUTPUT_SHAPE] = {"output_shape", "The output's height,width; the input's if unset.",
                                 GPUD_ATTR_INTS},
    [PROJECTIVE_FILL_VALUE] = {"fill_value",
                               "The value outside the image in constant mode, and wherever a "
                               "position is not finite.",
                               GPUD_ATTR_FLOAT, GPUD_ATTR_NONFINITE},
    [PROJECTIVE_DATA_FORMAT] =
        {"data_format", "With channels_first, images are [C, H, W] or [N, C, H, W], as in PyTorch.",
         GPUD_ATTR_CHOICE, CHOICES("channels_last", "channels_first")},
    [PROJECTIVE_ROUNDING] = {"rounding", "How a blend of integers becomes an integer.",
                             GPUD_ATTR_CHOICE, CHOICES("truncate", "nearest")}};

static const gpud_input_schema inputs[] = {
    {"images",
     DTYPES(GPUD_BOOL, GPUD_I8, GPUD_U8, GPUD_I16, GPUD_U16, GPUD_I32, GPUD_U32, GPUD_I64, GPUD_F16,
            GPUD_BF16, GPUD_F32, GPUD_F64),
     2, 4},
    {"transforms", DTYPES(GPUD_F32), 1, 2}};

static const char *const examples[] = {
    "images={float32|uint8|float16|float64|int32|int64}[2,N,N+3,3]:0..{4|256|4|4|1000|1000} "
    "transforms=float32[2,8]:0.9..1.1,-0.2..0.2,-3..3,-0.2..0.2,0.9..1.1,-3..3,0..1e-5,0..1e-5 "
    "interpolation=bilinear fill_mode={constant|reflect|wrap|nearest} fill_value=1 "
    "~abs={1e-6|1|6e-8|0|0|0} ~rel={0|0|1e-3|0|0|0}",
    "images={uint8|float32|int32|int64|float16|float64}[N+2,N,{1|4}] "
    "transforms=float32[8]:0.9..1.1,-0.2..0.2,-3..3,-0.2..0.2,0.9..1.1,-3..3,0..1e-5,0..1e-5 "
    "fill_mode={constant|reflect|wrap|nearest} output_shape=N,N+7 ~abs=0",
    "images={uint16|int16|bfloat16}[N,N+3,{1|3}]:{0..65536|-1024..3072|0..4} "
    "transforms=float32[8]:0.9..1.1,-0.2..0.2,-3..3,-0.2..0.2,0.9..1.1,-3..3,0..1e-5,0..1e-5 "
    "interpolation=bilinear ~abs={1|1|1e-6} ~rel={0|0|8e-3}",
    "images={uint8|int16|int32|float32}[2,3,N,N+3]:{0..256|-1024..3072|-1000..1000|0..4} "
    "transforms=float32[2,8]:0.9..1.1,-0.2..0.2,-3..3,-0.2..0.2,0.9..1.1,-3..3,0..1e-5,0..1e-5 "
    "interpolation=bilinear data_format=channels_first rounding=nearest ~abs={1|1|0|1e-6}",
    NULL};

SCHEMA(projective_transform, .version = 1,
       .summary = "Warps 2D images by a projective map; rank 3 is one image, by default [H, W, C].",
       INPUTS(inputs), OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(projective_transform, .infer = infer, .cost = cost, .reference = run_reference,
         .run_cpu = run_cpu, .run_gpu = run_gpu, .batch = batch);
