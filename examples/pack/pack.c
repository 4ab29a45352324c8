/* median_filter(images) -> output: the median of each size x size window, channel by channel.
 * Beyond an image's edge lies its nearest pixel. */
#include "median.h"

enum { BLOCK = 128, MAX_GRID_Y = 65535 };

struct median_job median_job_of(const gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0];
    int is_batch = images->rank == 4;
    const int64_t *axes = &images->shape[is_batch];
    int64_t count = is_batch ? images->shape[0] : 1;
    return (struct median_job){.input = images->data,
                               .output = call->outputs[0].data,
                               .lines = gpud_tensor_elements(images) ? count * axes[0] : 0,
                               .height = axes[0],
                               .width = axes[1],
                               .channels = images->rank > 2 ? axes[2] : 1,
                               .size = (int32_t)call->args[0].integer,
                               .dtype = images->dtype};
}

static gpud_status infer(gpud_call *call) {
    int64_t size = call->args[0].integer;
    if (size < 3 || size > MEDIAN_MAX_SIZE || size % 2 == 0)
        return call->host->refuse(call, "size is %lld; it must be 3, 5 or 7", (long long)size);
    call->outputs[0] = call->inputs[0];
    return GPUD_OK;
}

/* About how many nanoseconds one core takes. The exchanges grow with the square of the taps. */
static double cost(const gpud_call *call) {
    double taps = (double)(call->args[0].integer * call->args[0].integer);
    return 0.008 * taps * taps * (double)gpud_tensor_bytes(&call->inputs[0]);
}

/* Lets a GPU join small requests, by showing every input as a batch [N, H, W, C]. */
static uint32_t batch(const gpud_call *call, gpud_tensor *layouts) {
    struct median_job job = median_job_of(call);
    if (layouts[0].rank < 4)
        layouts[0] = (gpud_tensor){NULL, job.dtype, 4, {1, job.height, job.width, job.channels}};
    return 0;
}

static gpud_status run_gpu(gpud_call *call) {
    struct median_job job = median_job_of(call);
    int64_t across = job.lines ? (job.width * job.channels + BLOCK - 1) / BLOCK : 0;
    gpud_launch launch = {
        .kernel = job.dtype == GPUD_U8 ? "median_u8" : "median_f32",
        .grid = {(uint32_t)across, (uint32_t)(job.lines < MAX_GRID_Y ? job.lines : MAX_GRID_Y)},
        .block = {BLOCK},
        .parameter_bytes = sizeof job,
        .parameter = &job};
    return call->host->launch(call, &launch);
}

static const gpud_dtype dtypes[] = {GPUD_U8, GPUD_F32, 0};
static const gpud_input_schema inputs[] = {{"images", dtypes, 2, 4}};
static const char *const outputs[] = {"output"};

static const gpud_attr_schema attrs[] = {
    {"size", "The side of the window: 3, 5 or 7.", GPUD_ATTR_INT, .default_int = 3}};

static const char *const examples[] = {
    "images={uint8|float32}[N,N+3,3]:{0..256|-1..1} size={3|3|5|5|7|7} ~abs=0",
    "images={uint8|float32}[{2,N,5,1|N+1,N}] ~abs=0", NULL};

static const gpud_schema schema = {.size = sizeof schema,
                                   .version = 1,
                                   .name = "median_filter",
                                   .summary = "The median of the window round each pixel.",
                                   .inputs = inputs,
                                   .input_count = 1,
                                   .outputs = outputs,
                                   .output_count = 1,
                                   .attrs = attrs,
                                   .attr_count = 1,
                                   .examples = examples};

static const gpud_op median_filter = {.size = sizeof median_filter,
                                      .schema = &schema,
                                      .infer = infer,
                                      .cost = cost,
                                      .reference = median_reference,
                                      .run_cpu = median_cpu,
                                      .run_gpu = run_gpu,
                                      .batch = batch};

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_op *const ops[] = {&median_filter, NULL};
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "median", ops, GPUD_PACK_FATBIN};
    return &pack;
}
