/* Describes fft: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/operator.h"
#include "kernels/ops/fft/plan.h"

static gpud_status infer(gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    int64_t rank = call->args[FFT_RANK].integer;
    if (rank < 1 || rank > FFT_MAX_RANK)
        return call->host->refuse(call, "rank is %" PRId64 "; it must be 1, 2 or 3", rank);
    if (x->rank < rank)
        return call->host->refuse(call, "x has shape %s; with rank %d it needs at least %d axes",
                                  shape_text(x).text, (int)rank, (int)rank);
    tensor_copy_layout(&call->outputs[0], x);
    return GPUD_OK;
}

/* The transformed axes, without those of length 1, unless that leaves none. */
static struct fft_grid grid_of(const gpud_call *call) {
    const gpud_tensor *x = &call->inputs[0];
    struct fft_grid grid = {
        .dtype = x->dtype, .sign = call->args[FFT_DIRECTION].integer ? 1 : -1, .length = {1}};
    for (int64_t axis = x->rank - call->args[FFT_RANK].integer; axis < x->rank; axis++)
        if (x->shape[axis] != 1)
            grid.length[grid.rank++] = x->shape[axis];
    grid.rank += grid.rank == 0;
    for (int axis = grid.rank - 1; axis >= 0; axis--)
        grid.stride[axis] =
            axis == grid.rank - 1 ? 1 : grid.stride[axis + 1] * grid.length[axis + 1];
    return grid;
}

/* A call also reads a cold input and writes a cold output, and takes about this much longer. */
#define OUT_OF_PLACE 3.5

static double cost(const gpud_call *call) {
    struct fft_grid grid = grid_of(call);
    double elements = (double)gpud_tensor_elements(&call->inputs[0]);
    double grids = elements ? elements / (double)(grid.length[0] * grid.stride[0]) : 0;
    return grids ? OUT_OF_PLACE * fft_cost(&grid) * grids : 0;
}

static uint32_t batch(const gpud_call *call, gpud_tensor *inputs) {
    tensor_merge_leading_axes(&inputs[0], (uint32_t)call->args[FFT_RANK].integer);
    return 0;
}

static gpud_status run(gpud_call *call, enum fft_use use) {
    const gpud_tensor *x = &call->inputs[0];
    if (gpud_tensor_elements(x) == 0)
        return GPUD_OK;
    struct fft_grid grid = grid_of(call);
    int64_t cells = grid.length[0] * grid.stride[0], count = gpud_tensor_elements(x) / cells;
    struct fft fft;
    gpud_status status = fft_prepare(call, &grid, count, use, &fft);
    if (status != GPUD_OK)
        return status;
    if (use == FFT_ON_GPU)
        return fft_run_gpu_from(call, &fft, x->data, call->outputs[0].data, count, cells);
    fft_touch_pages(call, call->outputs[0].data, gpud_tensor_bytes(x));
    fft_run_from(call, &fft, x->data, call->outputs[0].data, count, cells);
    return GPUD_OK;
}

static gpud_status run_cpu(gpud_call *call) {
    return run(call, FFT_ON_CPU);
}

static gpud_status run_gpu(gpud_call *call) {
    return run(call, FFT_ON_GPU);
}

static const gpud_attr_schema attrs[] = {
    [FFT_RANK] = {"rank", "How many of the last axes are transformed: 1, 2 or 3.", GPUD_ATTR_INT,
                  .default_int = 1},
    [FFT_DIRECTION] = {"fft_direction", "The exponent's sign: negative forward, positive backward.",
                       GPUD_ATTR_CHOICE, CHOICES("forward", "backward")}};

static const gpud_input_schema inputs[] = {{"x", DTYPES(GPUD_C64, GPUD_C128), 1, GPUD_MAX_RANK}};

static const char *const examples[] = {
    "x={complex64|complex128}[N,1024] fft_direction={forward|backward} ~l2={1.2e-6|2.3e-15}",
    "x={complex64|complex128}[N,{18,35|18,35|6,5,8|6,5,8}] rank={2|2|3|3} "
    "fft_direction={backward|forward} ~l2={1.1e-6|2e-15|9.6e-7|1.8e-15}",
    "x={complex64|complex128}[N,{263|263|5000|5000}] ~l2={9.6e-7|1.8e-15|1.5e-6|2.8e-15}", NULL};

SCHEMA(fft, .version = 1, .summary = "The unscaled discrete Fourier transform.", INPUTS(inputs),
       OUTPUTS("output"), ATTRS(attrs), .examples = examples);
OPERATOR(fft, .infer = infer, .cost = cost, .reference = fft_reference, .run_cpu = run_cpu,
         .run_gpu = run_gpu, .batch = batch);
