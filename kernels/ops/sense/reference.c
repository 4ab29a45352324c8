/* The definitions, summed term by term in double. */
#include <complex.h>
#include <string.h>

#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/sense/sense.h"

struct reference {
    gpud_call *call;
    struct sense_problem problem;
    double complex *phases[SENSE_AXES]; /* Of the current point, along each axis. */
    double complex *samples, *solution, *residual, *direction, *change;
};

static double complex complex_at(const gpud_tensor *tensor, int64_t index) {
    return tensor->dtype == GPUD_C64 ? ((const float complex *)tensor->data)[index]
                                     : ((const double complex *)tensor->data)[index];
}

/* These copy item `index` of a batch whose items have `count` elements. */
static void read_item(const gpud_call *call, const gpud_tensor *tensor, int64_t index,
                      int64_t count, double complex *to) {
    for (int64_t i = 0; i < count && !should_stop_at(call, i); i++)
        to[i] = complex_at(tensor, index * count + i);
}

static void write_item(const gpud_call *call, const gpud_tensor *tensor, int64_t index,
                       int64_t count, const double complex *from) {
    for (int64_t i = 0; i < count && !should_stop_at(call, i); i++) {
        if (tensor->dtype == GPUD_C64)
            ((float complex *)tensor->data)[index * count + i] = (float complex)from[i];
        else
            ((double complex *)tensor->data)[index * count + i] = from[i];
    }
}

static void set_phases(const struct reference *reference, int64_t point) {
    const struct sense_problem *problem = &reference->problem;
    const gpud_tensor *points = &reference->call->inputs[SENSE_POINTS];
    for (int axis = 0; axis < SENSE_AXES; axis++) {
        int column = axis == 2 ? problem->dimensions - 1 : axis, length = problem->shape[axis];
        long double coordinate = element_get(points, point * problem->dimensions + column);
        for (int i = 0; i < length; i++) {
            int frequency = i - length / 2;
            reference->phases[axis][i] =
                cexp(-I * (double)remainderl(coordinate * frequency, 2 * M_PIl));
        }
    }
}

/* One row of A: returns its product with the image, or adds `value` times its conjugate to it. */
static double complex visit_row(const struct reference *reference, int64_t coil,
                                double complex *image, bool is_adjoint, double complex value) {
    const struct sense_problem *problem = &reference->problem;
    const gpud_tensor *maps = &reference->call->inputs[SENSE_MAPS];
    double complex sum = 0;
    int64_t pixel = 0;
    for (int z = 0; z < problem->shape[0] && !should_stop(reference->call); z++) {
        for (int y = 0; y < problem->shape[1]; y++) {
            double complex outer = reference->phases[0][z] * reference->phases[1][y];
            for (int x = 0; x < problem->shape[2]; x++, pixel++) {
                double complex entry = complex_at(maps, coil * problem->pixels + pixel) * outer *
                                       reference->phases[2][x];
                if (is_adjoint)
                    image[pixel] += conj(entry) * value;
                else
                    sum += entry * image[pixel];
            }
        }
    }
    return sum;
}

/* samples = A image, or image = A^H samples. */
static void encode(const struct reference *reference, bool is_adjoint, double complex *image) {
    const struct sense_problem *problem = &reference->problem;
    for (int64_t i = 0; is_adjoint && i < problem->pixels && !should_stop_at(reference->call, i);
         i++)
        image[i] = 0;
    for (int64_t point = 0; point < problem->points && !should_stop(reference->call); point++) {
        set_phases(reference, point);
        for (int64_t coil = 0; coil < problem->coils; coil++) {
            double complex *sample = &reference->samples[coil * problem->points + point];
            if (is_adjoint)
                visit_row(reference, coil, image, true, *sample);
            else
                *sample = visit_row(reference, coil, image, false, 0);
        }
    }
}

static void weigh(const struct reference *reference) {
    const gpud_call *call = reference->call;
    int64_t points = reference->problem.points;
    for (int64_t i = 0; call->input_count > SENSE_WEIGHTS && i < reference->problem.coils * points;
         i++)
        reference->samples[i] *= element_get(&call->inputs[SENSE_WEIGHTS], i % points);
}

/* change = A^H W A direction. */
static void apply_normal(const struct reference *reference) {
    encode(reference, false, reference->direction);
    weigh(reference);
    encode(reference, true, reference->change);
}

static double dot(const double complex *a, const double complex *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += creal(conj(a[i]) * b[i]);
    return sum;
}

/* From the right-hand side, which is in `residual`. */
static void solve(const struct reference *reference, int64_t index) {
    const struct sense_problem *problem = &reference->problem;
    int64_t pixels = problem->pixels;
    double complex *solution = reference->solution, *residual = reference->residual;
    double complex *direction = reference->direction, *change = reference->change;
    memset(solution, 0, (size_t)pixels * sizeof *solution);
    memcpy(direction, residual, (size_t)pixels * sizeof *direction);
    double first_energy = dot(residual, residual, pixels), energy = first_energy;
    double gain = 0;
    bool has_stopped = energy == 0;
    for (int64_t iteration = 0; iteration < problem->iterations; iteration++) {
        double curvature = 0;
        if (!has_stopped) {
            apply_normal(reference);
            for (int64_t i = 0; i < pixels; i++)
                change[i] += problem->damping * direction[i];
            curvature = dot(direction, change, pixels);
            double quotient = curvature / dot(direction, direction, pixels);
            gain = fmax(gain, quotient);
            has_stopped =
                quotient <= sense_rounding(problem->dtype) * gain || should_stop(reference->call);
        }
        if (!has_stopped) {
            for (int64_t i = 0; i < pixels; i++) {
                solution[i] += energy / curvature * direction[i];
                residual[i] -= energy / curvature * change[i];
            }
            double before = energy;
            energy = dot(residual, residual, pixels);
            for (int64_t i = 0; i < pixels; i++)
                direction[i] = residual[i] + energy / before * direction[i];
            has_stopped = sqrt(energy / first_energy) <= problem->rtol;
        }
        element_set(&reference->call->outputs[1], index * problem->iterations + iteration,
                    first_energy == 0 ? 0 : sqrt(energy / first_energy));
    }
}

static void run_image(const struct reference *reference, int64_t index) {
    const struct sense_problem *problem = &reference->problem;
    const gpud_tensor *source = reference->call->inputs, *target = reference->call->outputs;
    int64_t pixels = problem->pixels, samples = problem->coils * problem->points;
    if (problem->task == SENSE_FORWARD) {
        read_item(reference->call, source, index, pixels, reference->direction);
        encode(reference, false, reference->direction);
        weigh(reference);
        write_item(reference->call, target, index, samples, reference->samples);
    } else if (problem->task == SENSE_NORMAL) {
        read_item(reference->call, source, index, pixels, reference->direction);
        apply_normal(reference);
        write_item(reference->call, target, index, pixels, reference->change);
    } else {
        read_item(reference->call, source, index, samples, reference->samples);
        weigh(reference);
        encode(reference, true, reference->residual);
        if (problem->task == SENSE_SOLVE)
            solve(reference, index);
        write_item(reference->call, target, index, pixels,
                   problem->task == SENSE_SOLVE ? reference->solution : reference->residual);
    }
}

static bool take(gpud_call *call, double complex **array, int64_t count) {
    return (*array = call->host->scratch(call, (size_t)count * sizeof **array));
}

gpud_status sense_reference(gpud_call *call, enum sense_task task) {
    struct reference reference = {call, sense_describe(call, task)};
    const struct sense_problem *problem = &reference.problem;
    for (int64_t i = 0; i < problem->points * problem->dimensions; i++) {
        if (!isfinite(element_get(&call->inputs[SENSE_POINTS], i))) {
            gpud_raise(call, (uint64_t)i);
            return GPUD_OK;
        }
    }
    if (sense_is_empty(problem)) {
        for (int i = 0; i <= (task == SENSE_SOLVE); i++)
            call->host->fill(call, call->outputs[i].data, 0, gpud_tensor_bytes(&call->outputs[i]));
        return GPUD_OK;
    }
    bool has_memory = take(call, &reference.samples, problem->coils * problem->points) &&
                      take(call, &reference.solution, problem->pixels) &&
                      take(call, &reference.residual, problem->pixels) &&
                      take(call, &reference.direction, problem->pixels) &&
                      take(call, &reference.change, problem->pixels);
    for (int axis = 0; has_memory && axis < SENSE_AXES; axis++)
        has_memory = take(call, &reference.phases[axis], problem->shape[axis]);
    for (int64_t index = 0; has_memory && index < problem->images && !should_stop(call); index++)
        run_image(&reference, index);
    return has_memory ? GPUD_OK : GPUD_NO_MEMORY;
}
