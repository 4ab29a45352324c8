/* Describes euclidean_distance_transform: arguments, output shapes and cost. */
#include "kernels/common/convert.h"
#include "kernels/common/operator.h"
#include "kernels/ops/distance/distance.h"

static const char *const dtype_choices[] = {"float32", "float16", "float64", NULL};
static const gpud_dtype chosen_dtypes[] = {GPUD_F32, GPUD_F16, GPUD_F64};

struct distance_shape distance_shape_of(const gpud_tensor *images) {
    const int64_t *axes = images->shape;
    if (images->rank == 4)
        return (struct distance_shape){axes[0], axes[1], axes[2], axes[3]};
    return (struct distance_shape){1, axes[0], axes[1], images->rank == 3 ? axes[2] : 1};
}

/* Strided access costs more, so it takes very few rows, or rows too long for 32-bit squares. */
static bool is_better_transposed(int64_t height, int64_t width) {
    if (height < 4)
        return width > 4 * height;
    return (width > 16384 && width > 64 * height) || (width > 30000 && width > height);
}

struct distance_view distance_view_of(const gpud_tensor *images) {
    struct distance_shape shape = distance_shape_of(images);
    bool transposed = is_better_transposed(shape.height, shape.width);
    int64_t across = shape.channels, down = shape.width * across;
    int64_t columns = transposed ? shape.height : shape.width;
    return (struct distance_view){.images = shape.images,
                                  .rows = transposed ? shape.width : shape.height,
                                  .columns = columns,
                                  .channels = shape.channels,
                                  .image_stride = shape.height * down,
                                  .row_stride = transposed ? across : down,
                                  .column_stride = transposed ? down : across,
                                  .lines = columns * shape.channels};
}

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0];
    struct distance_shape shape = distance_shape_of(images);
    if (gpud_tensor_elements(images) > 0 &&
        (shape.height > DISTANCE_MAX_SIDE || shape.width > DISTANCE_MAX_SIDE))
        return call->host->refuse(call, "images has shape %s; height and width must be at most %d",
                                  shape_text(images).text, DISTANCE_MAX_SIDE);
    tensor_copy_layout(&call->outputs[0], images);
    call->outputs[0].dtype = chosen_dtypes[call->args[DISTANCE_DTYPE].integer];
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    if (gpud_tensor_elements(&call->inputs[0]) == 0)
        return 0;
    /* The data decides between 0.7 and 1.5 times this. Short rows and bands cost nearly as much as
     * whole ones. */
    struct distance_view view = distance_view_of(&call->inputs[0]);
    double per_pixel = 0.22 + 0.065 * (double)gpud_dtype_bytes(call->outputs[0].dtype);
    return per_pixel * (double)view.images * (double)(view.rows + 8) * (double)(view.lines + 24) +
           0.025 * uncached_bytes(call, 1);
}

static uint32_t batch(const gpud_call *call, gpud_tensor *inputs) {
    (void)call;
    tensor_as_images(&inputs[0]);
    return 0;
}

ISA_DISPATCHER(distance_cpu)

/* The code asks only whether a byte is zero. */
static gpud_dtype native_dtype(gpud_dtype dtype) {
    return dtype_is_float(dtype) || gpud_dtype_bytes(dtype) == 1 ? dtype : GPUD_BOOL;
}

CONVERTED_CALLBACKS(distance, native_dtype, 1)

static const gpud_attr_schema attrs[] = {[DISTANCE_DTYPE] = {"dtype", "The output's dtype.",
                                                             GPUD_ATTR_CHOICE,
                                                             .choices = dtype_choices}};

static const gpud_input_schema inputs[] = {{"images", DTYPES(GPUD_BOOL, INTEGER_DTYPES), 2, 4}};

static const char *const examples[] = {
    "images=uint8[N,N+3]:0..{50|3|256} dtype={float32|float16|float64} ~abs=0",
    "images=uint8[2,N+1,N,3]:0..20 ~abs=0", "images={bool|uint16|int64}[N,N+3]:0..{2|9|9} ~abs=0",
    NULL};

SCHEMA(euclidean_distance_transform, .version = 1,
       .summary = "The exact distance from each pixel to the nearest zero of its plane. Rank 3 is "
                  "[H, W, C], an image with channels; for volumes, see distance_transform or "
                  "gpud.ndimage.distance_transform_edt.",
       INPUTS(inputs), OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(euclidean_distance_transform, .infer = infer, .cost = cost,
         .reference = converted_distance_reference, .run_cpu = converted_distance_cpu,
         .run_gpu = converted_distance_gpu, .batch = batch);
