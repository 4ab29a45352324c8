/* Which conversions and complex FFTs a transform is made of.
 *
 * The real axis goes first in r2c and last in c2r, so that all others have half of the data. Two
 * real lines never share one complex FFT: a NaN or a huge value in one would spoil the other. */
#include "kernels/ops/dft/steps.h"

#include "kernels/common/stop.h"
#include "kernels/ops/fft/tables.h"

struct twiddles_key {
    int64_t length;
    gpud_dtype dtype;
    int16_t sign, quarter_turns;
};

/* Entry k is i^quarter_turns exp(sign 2 pi i k / length). */
static gpud_status build_twiddles(gpud_call *call, const void *key_bytes, void **plan) {
    const struct twiddles_key *key = key_bytes;
    int64_t length = key->length, count = length / 4 + 1;
    const void **kept = call->host->plan_memory(call, sizeof *kept, 0);
    struct fft_complex *values = fft_new_values(call, count);
    if (!kept || !values)
        return GPUD_NO_MEMORY;
    for (int64_t k = 0; k < count; k++) {
        if (should_stop_at(call, k))
            return GPUD_CANCELLED;
        values[k] = fft_root(4 * k * key->sign + length * key->quarter_turns, 4 * length);
    }
    *plan = (void *)kept;
    *kept = fft_keep_values(call, key->dtype, values, count);
    return *kept ? GPUD_OK : GPUD_NO_MEMORY;
}

static bool is_halved(const struct dft_step *step) {
    return step->axis.length != step->length;
}

static gpud_status find_twiddles(gpud_call *call, struct dft_step *step) {
    struct twiddles_key key = {step->length, step->axis.dtype, (int16_t)step->axis.sign,
                               step->kind == DFT_R2C ? -1 : 1};
    const void *plan;
    gpud_status status = call->host->plan(call, build_twiddles, &key, sizeof key, 0, &plan);
    if (status == GPUD_OK)
        step->twiddles = *(const void *const *)plan;
    return status;
}

/* A complex step in place, on a tensor of the spectrum's shape. */
static struct dft_step complex_step(const struct dft_problem *problem, const gpud_tensor *spectrum,
                                    uint32_t axis) {
    int64_t length = spectrum->shape[axis], count = 1, inner = 1;
    for (uint32_t other = 0; other < spectrum->rank; other++) {
        count *= other < axis ? spectrum->shape[other] : 1;
        inner *= other > axis ? spectrum->shape[other] : 1;
    }
    struct dft_matrices matrices = {spectrum->data, 2 * length * inner};
    return (struct dft_step){.kind = DFT_C2C,
                             .count = count,
                             .length = length,
                             .axis = {problem->dtype, problem->sign, length, inner},
                             .scale = 1,
                             .from = matrices,
                             .to = matrices};
}

static struct dft_step real_step(const gpud_call *call, const struct dft_problem *problem,
                                 const gpud_tensor *spectrum) {
    struct dft_step step = complex_step(problem, spectrum, problem->real_axis);
    int64_t length = problem->length, inner = step.axis.inner;
    step.kind = problem->kind;
    step.scale = problem->scale;
    step.length = length;
    step.axis.length = length % 2 ? length : length / 2;
    if (problem->kind == DFT_C2R)
        step.to = (struct dft_matrices){call->outputs[0].data, length * inner};
    if (length % 2 || (problem->kind == DFT_C2R && inner > 1))
        step.work_distance = 2 * step.axis.length * inner;
    return step;
}

gpud_status dft_make_steps(gpud_call *call, struct dft_steps *steps) {
    const gpud_tensor *x = &call->inputs[0];
    steps->count = 0;
    if (gpud_tensor_elements(x) == 0)
        return GPUD_OK;
    struct dft_problem problem = dft_problem_of(call);
    gpud_tensor spectrum = problem.kind == DFT_C2R ? *x : call->outputs[0];
    uint32_t axes[GPUD_MAX_RANK], count = 0;
    for (uint32_t i = 0; i < x->rank; i++) {
        /* The narrowest strides come next to the real step, so they can share its cache. */
        uint32_t axis = problem.kind == DFT_C2R ? i : x->rank - 1 - i;
        bool is_complex = problem.kind == DFT_C2C || axis != problem.real_axis;
        if (problem.axes >> axis & 1 && is_complex && x->shape[axis] > 1)
            axes[count++] = axis;
    }
    if (problem.kind == DFT_C2C && count == 0) /* Something has to copy the input. */
        axes[count++] = problem.real_axis;
    if (problem.kind == DFT_C2R && count > 0) {
        spectrum.data = call->host->scratch(call, gpud_tensor_bytes(x));
        if (!spectrum.data)
            return GPUD_NO_MEMORY;
    }

    struct dft_step *first = steps->step, *next = first;
    if (problem.kind == DFT_R2C)
        *next++ = real_step(call, &problem, &spectrum);
    for (uint32_t i = 0; i < count; i++)
        *next++ = complex_step(&problem, &spectrum, axes[i]);
    if (problem.kind == DFT_C2R)
        *next++ = real_step(call, &problem, &spectrum);
    steps->count = (int)(next - first);
    first->from.data = x->data;
    first->has_real_input = dft_is_real(x->dtype);
    if (first->has_real_input)
        first->from.distance = first->length * first->axis.inner;
    if (problem.kind == DFT_C2C)
        first->scale = problem.scale;
    struct dft_step *real = problem.kind == DFT_C2R ? next - 1 : first;
    return is_halved(real) ? find_twiddles(call, real) : GPUD_OK;
}

static int64_t real_bytes(const struct dft_step *step) {
    return (int64_t)gpud_dtype_bytes(step->axis.dtype) / 2;
}

size_t dft_work_bytes(const struct dft_step *step, int64_t count) {
    return (size_t)(count * step->work_distance * real_bytes(step));
}

/* Some of a step's matrices. */
struct part {
    const struct dft_runner *runner;
    const struct dft_step *step;
    int64_t count;
    struct dft_matrices from, to, work;
};

static void convert(const struct part *part, enum dft_conversion_kind kind,
                    struct dft_matrices from, struct dft_matrices to, int64_t rows) {
    const struct dft_step *step = part->step;
    struct dft_conversion conversion = {.kind = kind,
                                        .from = from.data,
                                        .to = to.data,
                                        .from_distance = from.distance,
                                        .to_distance = to.distance,
                                        .count = part->count,
                                        .rows = rows,
                                        .inner = step->axis.inner,
                                        .mirror = step->axis.length,
                                        .twiddles = step->twiddles,
                                        .scale = kind == DFT_SPLIT ? step->scale / 2 : step->scale};
    part->runner->convert(part->runner, step->axis.dtype, &conversion);
}

static void transform(const struct part *part, struct dft_matrices from, struct dft_matrices to) {
    part->runner->transform(part->runner, &part->step->fft,
                            (struct fft_array){from.data, from.distance / 2},
                            (struct fft_array){to.data, to.distance / 2}, part->count);
}

/* For c2c, and for r2c of an odd length, which drops the second half at the end. */
static void run_whole_length(const struct part *part) {
    const struct dft_step *step = part->step;
    struct dft_matrices whole = step->work_distance ? part->work : part->to;
    if (step->has_real_input)
        convert(part, DFT_WIDEN, part->from, whole, step->length);
    transform(part, step->has_real_input ? whole : part->from, whole);
    if (step->kind == DFT_R2C)
        convert(part, DFT_SCALE, whole, part->to, step->length / 2 + 1);
    else if (step->scale != 1)
        convert(part, DFT_SCALE, whole, part->to, step->length);
}

/* Along the last axis, pairs of real numbers lie in memory as complex numbers do. */
static void run_even_r2c(const struct part *part) {
    int64_t half = part->step->axis.length;
    bool is_packed = part->step->axis.inner == 1;
    if (!is_packed)
        convert(part, DFT_PACK, part->from, part->to, half);
    transform(part, is_packed ? part->from : part->to, part->to);
    convert(part, DFT_SPLIT, part->to, part->to, half / 2 + 1);
}

static void run_c2r(const struct part *part) {
    const struct dft_step *step = part->step;
    struct dft_matrices whole = step->work_distance ? part->work : part->to;
    int64_t rows = step->axis.length;
    convert(part, is_halved(step) ? DFT_MERGE : DFT_MIRROR, part->from, whole, rows / 2 + 1);
    transform(part, whole, whole);
    if (step->work_distance)
        convert(part, is_halved(step) ? DFT_UNPACK : DFT_REAL_PART, whole, part->to, rows);
}

void dft_run_step(const struct dft_runner *runner, const struct dft_step *step, int64_t first,
                  int64_t count) {
    struct part part = {runner,     step,     count,
                        step->from, step->to, {runner->work, step->work_distance}};
    part.from.data += first * part.from.distance * real_bytes(step);
    part.to.data += first * part.to.distance * real_bytes(step);
    if (step->kind == DFT_C2R)
        run_c2r(&part);
    else if (is_halved(step))
        run_even_r2c(&part);
    else
        run_whole_length(&part);
}
