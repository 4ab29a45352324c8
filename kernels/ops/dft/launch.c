/* The GPU runs each step on the whole tensor. */
#include "kernels/common/launch.h"
#include "kernels/ops/dft/steps.h"

static void convert(const struct dft_runner *runner, gpud_dtype dtype,
                    struct dft_conversion *conversion) {
    int64_t items = conversion->count * conversion->rows * conversion->inner;
    LAUNCH(runner->call, dtype == GPUD_C64 ? "dft_convert_c64" : "dft_convert_c128",
           blocks_for(items, 256), 256, *conversion);
}

static void transform(const struct dft_runner *runner, const struct fft *fft, struct fft_array from,
                      struct fft_array to, int64_t count) {
    fft_run_axis_gpu(runner->call, fft, runner->fft_scratch, from, to, count);
}

gpud_status dft_gpu(gpud_call *call) {
    struct dft_steps steps;
    gpud_status status = dft_make_steps(call, &steps);
    if (status != GPUD_OK)
        return status;
    size_t work_bytes = 0, fft_bytes = 0;
    for (struct dft_step *step = steps.step; step < steps.step + steps.count; step++) {
        status = fft_prepare_axis(call, &step->axis, FFT_ON_GPU, &step->fft);
        if (status != GPUD_OK)
            return status;
        size_t need = fft_axis_gpu_scratch_bytes(&step->fft, step->count);
        fft_bytes = need > fft_bytes ? need : fft_bytes;
        work_bytes += dft_work_bytes(step, step->count);
    }
    struct dft_runner runner = {convert, transform, call};
    runner.work = work_bytes ? call->host->scratch(call, work_bytes) : NULL;
    runner.fft_scratch = fft_bytes ? call->host->scratch(call, fft_bytes) : NULL;
    if ((work_bytes && !runner.work) || (fft_bytes && !runner.fft_scratch))
        return GPUD_NO_MEMORY;
    for (int i = 0; i < steps.count; i++)
        dft_run_step(&runner, &steps.step[i], 0, steps.step[i].count);
    return GPUD_OK;
}
