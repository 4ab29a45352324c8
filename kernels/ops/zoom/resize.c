/* Describes resize, which gives Pillow's values.
 *
 * Pillow resamples one axis, rounds to the image's dtype, and then resamples the other. That
 * rounding clips what a bicubic filter overshoots, so it has to be repeated here. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/zoom/taps.h"

enum { SIZE, METHOD, ANTIALIAS, TOP, LEFT, BOTTOM, RIGHT };

static gpud_tensor images_of(const gpud_call *call) {
    gpud_tensor images = call->inputs[0];
    tensor_as_images(&images);
    return images;
}

/* `axis` is 0 for the height and 1 for the width. */
static struct filter_rule rule_of(const gpud_call *call, int axis) {
    const gpud_arg *args = call->args;
    double end = args[BOTTOM + axis].real;
    return (struct filter_rule){(enum resize_method)args[METHOD].integer, args[ANTIALIAS].integer,
                                call->inputs[0].dtype, (float)args[TOP + axis].real,
                                end ? (float)end : (float)images_of(call).shape[1 + axis]};
}

static gpud_status infer(gpud_call *call) {
    static const char *const sides[] = {"top", "left", "bottom", "right"};
    const gpud_arg *size = &call->args[SIZE];
    gpud_tensor images = images_of(call), *output = &call->outputs[0];
    if (size->count != 2)
        return call->host->refuse(call, "size has %u lengths; it must be a height and a width",
                                  size->count);
    tensor_copy_layout(output, &call->inputs[0]);
    for (int axis = 0; axis < 2; axis++) {
        int64_t from = images.shape[1 + axis], to = size->ints[axis];
        struct filter_rule rule = rule_of(call, axis);
        if (to < 1 || to > ZOOM_MAX_LENGTH)
            return call->host->refuse(call, "size has %" PRId64 "; it must be from 1 to 2^31 - 1",
                                      to);
        if (from < 1 || from > ZOOM_MAX_LENGTH)
            return call->host->refuse(call,
                                      "images has shape %s; its height and width must be from 1 to "
                                      "2^31 - 1",
                                      shape_text(&call->inputs[0]).text);
        if (!(0 <= rule.begin && rule.begin < rule.end && rule.end <= (float)from))
            return call->host->refuse(
                call, "the box has %s %g and %s %g; it must have 0 <= %s < %s <= %" PRId64,
                sides[axis], rule.begin, sides[2 + axis], rule.end, sides[axis], sides[2 + axis],
                from);
        output->shape[(output->rank == 4) + axis] = to;
    }
    return GPUD_OK;
}

/* The job for both axes at once. They have no tables yet. */
static struct zoom_job job_of(const gpud_call *call) {
    gpud_tensor images = images_of(call);
    const int64_t *size = call->args[SIZE].ints;
    return (struct zoom_job){
        images.data,
        call->outputs[0].data,
        images.dtype,
        images.dtype,
        images.shape[0],
        images.shape[3],
        {zoom_unchanged(1), {images.shape[1], size[0], 1}, {images.shape[2], size[1], 1}}};
}

/* Pillow's rule since its version 13. Earlier ones start with the horizontal pass. */
static bool starts_vertically(const struct zoom_job *job) {
    int64_t fewer_rows = job->axes[1].from - job->axes[1].to;
    return fewer_rows > 0 && fewer_rows > 2 * (job->axes[2].from - job->axes[2].to);
}

/* The job along W alone, for the rows that `rows` picks. */
static struct zoom_job horizontal_pass(const struct zoom_job *job, struct zoom_axis rows) {
    struct zoom_job pass = *job;
    pass.axes[1] = rows;
    pass.is_fixed = job->dtype == GPUD_U8;
    return pass;
}

/* The job along H alone. To it, a whole row of `width` pixels is the channels of one. */
static struct zoom_job vertical_pass(const struct zoom_job *job, int64_t width) {
    struct zoom_job pass = horizontal_pass(job, zoom_unchanged(job->batch));
    pass.axes[2] = job->axes[1];
    pass.batch = 1;
    pass.channels = width * job->channels;
    return pass;
}

/* `used` picks the rows that the vertical pass reads, if that is the second. */
static void split(const struct zoom_job *job, bool is_vertical_first, struct zoom_axis used,
                  struct zoom_job passes[2]) {
    passes[0] =
        is_vertical_first ? vertical_pass(job, job->axes[2].from) : horizontal_pass(job, used);
    passes[1] = is_vertical_first ? horizontal_pass(job, zoom_unchanged(job->axes[1].to))
                                  : vertical_pass(job, job->axes[2].to);
}

/* Floats round too little for the order to matter, and the CPU is quicker without a pause. */
static bool takes_one_pass(const gpud_call *call, bool is_tuned_cpu) {
    return call->args[METHOD].integer == RESIZE_NEAREST ||
           (is_tuned_cpu && dtype_is_float(call->inputs[0].dtype));
}

static gpud_status run(gpud_call *call, zoom_runner *runner) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return GPUD_OK;
    struct zoom_job job = job_of(call), passes[2];
    struct filter_rule down = rule_of(call, 0), along = rule_of(call, 1);
    struct zoom_axis *y = &job.axes[1], *x = &job.axes[2], used = zoom_unchanged(y->from);
    gpud_status status = filter_table(call, &along, x, NULL);
    bool is_whole = takes_one_pass(call, runner == zoom_job_cpu);
    bool is_vertical_first = !x->taps || starts_vertically(&job);
    if (!status)
        status = filter_table(call, &down, y, is_whole || is_vertical_first ? NULL : &used);
    if (status)
        return status;
    if (is_whole && x->taps)
        return runner(call, &job);
    split(&job, is_vertical_first, used, passes);
    if (!x->taps || !y->taps)
        return runner(call, &passes[0]);

    int64_t rows = job.batch * (is_vertical_first ? y->to : used.to);
    size_t pixel_bytes = (size_t)job.channels * gpud_dtype_bytes(job.dtype), bytes;
    if (__builtin_mul_overflow(rows, (is_vertical_first ? x->from : x->to) * pixel_bytes, &bytes))
        bytes = SIZE_MAX / 2;
    if (!(passes[1].x = passes[0].output = call->host->scratch(call, bytes)))
        return GPUD_NO_MEMORY;
    status = runner(call, &passes[0]);
    return status || call->host->should_stop(call) ? status : runner(call, &passes[1]);
}

static gpud_status reference(gpud_call *call) {
    return run(call, zoom_job_reference);
}

static gpud_status run_cpu(gpud_call *call) {
    return run(call, zoom_job_cpu);
}

static gpud_status run_gpu(gpud_call *call) {
    return run(call, zoom_job_gpu);
}

static double cost(const gpud_call *call) {
    if (gpud_tensor_elements(&call->outputs[0]) == 0)
        return 0;
    struct zoom_job job = job_of(call), passes[2];
    job.axes[0].width = 0;
    for (int axis = 0; axis < 2; axis++) {
        struct filter_rule rule = rule_of(call, axis);
        struct zoom_axis *each = &job.axes[1 + axis];
        each->from = (int64_t)ceil((double)rule.end - rule.begin);
        each->width = (int64_t)ceil(filter_width(&rule, each->to));
    }
    double memory = 0.12 * uncached_bytes(call, 1);
    if (takes_one_pass(call, true))
        return zoom_job_cost(&job) + memory;
    split(&job, starts_vertically(&job), zoom_unchanged(job.axes[1].from), passes);
    passes[0].axes[1].width = passes[1].axes[1].width = 0;
    return zoom_job_cost(&passes[0]) + zoom_job_cost(&passes[1]) + memory;
}

static const gpud_input_schema inputs[] = {
    {"images", DTYPES(GPUD_F32, GPUD_F64, INTEGER_DTYPES), 2, 4}};

static const gpud_attr_schema attrs[] = {
    [SIZE] = {"size", "The output's height and width.", GPUD_ATTR_INTS, GPUD_ATTR_REQUIRED},
    [METHOD] = {"method", "The filter.", GPUD_ATTR_CHOICE,
                CHOICES("bilinear", "nearest", "bicubic")},
    [ANTIALIAS] = {"antialias", "Whether shrinking widens the filter. Nearest ignores it.",
                   GPUD_ATTR_BOOL, .default_int = 1},
    [TOP] = {"top", "Where the box that is resized begins, in pixels.", GPUD_ATTR_FLOAT},
    [LEFT] = {"left", "Likewise.", GPUD_ATTR_FLOAT},
    [BOTTOM] = {"bottom", "Where it ends; 0 stands for the image's height.", GPUD_ATTR_FLOAT},
    [RIGHT] = {"right", "Likewise; 0 stands for the image's width.", GPUD_ATTR_FLOAT}};

static const char *const examples[] = {
    "images={uint8|float32|uint8}[3N+5,4N+9,3]:{0..256|-1..1} size=N+2,N+3 "
    "method={bilinear|bilinear|bicubic|bicubic|nearest|nearest}",
    "images=float32[2,N+4,N+5,1] size=2N,3N top=0.5 left=1 bottom=N+3 right=N+4 antialias=false",
    NULL};

SCHEMA(resize, .version = 1,
       .summary = "Resizes [H, W], [H, W, C] or [N, H, W, C] images as Pillow does.",
       INPUTS(inputs), OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(resize, .infer = infer, .cost = cost, .reference = reference, .run_cpu = run_cpu,
         .run_gpu = run_gpu);
