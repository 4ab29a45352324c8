/* The definitions, summed term by term in double. */
#include <complex.h>
#include <math.h>

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/outliers.h"

struct reference {
    gpud_call *call;
    struct nufft_problem problem;
    bool is_gridding;
    int64_t shape[NUFFT_MAX_RANK]; /* The grid's, with ones in front. */
    double complex
        *factors[NUFFT_MAX_RANK];      /* What each node of an axis gives the current point. */
    double complex *sums, *point_sums; /* The outputs, before they are rounded. */
};

static double real_at(const struct nufft_points *points, int64_t index) {
    return points->dtype == GPUD_C64 ? ((const float *)points->data)[index]
                                     : ((const double *)points->data)[index];
}

static double coordinate(const struct nufft_points *points, int64_t set, int64_t point, int axis) {
    return real_at(points, (set * points->count + point) * points->dimensions + axis);
}

static double complex complex_at(const gpud_tensor *tensor, int64_t index) {
    if (tensor->dtype == GPUD_F32)
        return ((const float *)tensor->data)[index];
    if (tensor->dtype == GPUD_F64)
        return ((const double *)tensor->data)[index];
    return tensor->dtype == GPUD_C64 ? ((const float complex *)tensor->data)[index]
                                     : ((const double complex *)tensor->data)[index];
}

static void round_into(const gpud_call *call, gpud_tensor *tensor, const double complex *sums) {
    for (int64_t i = 0, count = gpud_tensor_elements(tensor); i < count && !should_stop_at(call, i);
         i++) {
        if (tensor->dtype == GPUD_C64)
            ((float complex *)tensor->data)[i] = (float complex)sums[i];
        else if (tensor->dtype == GPUD_C128)
            ((double complex *)tensor->data)[i] = sums[i];
        else if (tensor->dtype == GPUD_F32)
            ((float *)tensor->data)[i] = (float)creal(sums[i]);
        else
            ((double *)tensor->data)[i] = creal(sums[i]);
    }
}

/* Returns NULL if memory runs out or the call is stopped. */
static double complex *zeros(gpud_call *call, int64_t count) {
    double complex *memory = call->host->scratch(call, (size_t)count * sizeof *memory);
    for (int64_t i = 0; memory && i < count; i++) {
        if (should_stop_at(call, i))
            return NULL;
        memory[i] = 0;
    }
    return memory;
}

static bool raises(const gpud_call *call, const struct nufft_points *points) {
    for (int64_t i = 0;
         i < points->sets * points->count * points->dimensions && !should_stop_at(call, i); i++) {
        if (!(fabs(real_at(points, i)) <= points->bound)) {
            gpud_raise(call, points->refusal + i);
            return true;
        }
    }
    return false;
}

/* exp(i angle). The angle is wider than a double because it can be many turns. */
static double complex turn(long double angle) {
    return cexp(I * (double)remainderl(angle, 2 * M_PIl));
}

static void gridding_weights(int width, int64_t length, double x, double complex *weights) {
    double beta = width * (width == 2 ? 2.20 : width == 3 ? 2.26 : width == 4 ? 2.38 : 2.30);
    double area = 0;
    for (int m = 0; m < 100; m++)
        area += width / 100.0 * exp(beta * sqrt(1 - pow(m / 50.0 - 1, 2)));
    double n = (double)length, position = (fmod(x, 2 * M_PI) + M_PI) * n / (2 * M_PI);
    for (int64_t m = 0; m < length; m++) {
        double distance = (double)m - position;
        double z = 2 * (distance - n * floor(distance / n + 0.5)) / width;
        weights[m] = z >= -1 && z < 1 ? exp(beta * sqrt(1 - z * z)) / area : 0;
    }
}

static double frequency(const struct reference *r, int axis, int64_t node) {
    int64_t middle = r->shape[axis] / 2;
    return (double)(node - middle);
}

static void set_factors(struct reference *r, int64_t set, int64_t point) {
    const struct nufft_problem *problem = &r->problem;
    int missing = NUFFT_MAX_RANK - problem->points.dimensions;
    for (int axis = 0; axis < missing; axis++)
        r->factors[axis][0] = 1;
    for (int axis = missing; axis < NUFFT_MAX_RANK; axis++) {
        double x = coordinate(&problem->points, set, point, axis - missing);
        if (r->is_gridding)
            gridding_weights(nufft_gridding_width(problem->demand.dtype, problem->demand.tol),
                             r->shape[axis], x, r->factors[axis]);
        for (int64_t m = 0; !r->is_gridding && m < r->shape[axis]; m++)
            r->factors[axis][m] = turn((long double)x * problem->sign * frequency(r, axis, m));
    }
}

/* The term source[from] * factor of target[to], for the given node and point. */
static void add_gradients(struct reference *r, int64_t from, int64_t to, double complex factor,
                          const int64_t *node, int64_t point) {
    double complex incoming = complex_at(&r->call->inputs[2], to);
    double complex term = conj(incoming) * complex_at(&r->call->inputs[0], from) * factor;
    int dimensions = r->problem.points.dimensions, missing = NUFFT_MAX_RANK - dimensions;
    r->sums[from] += incoming * conj(factor);
    for (int axis = missing; axis < NUFFT_MAX_RANK; axis++)
        r->point_sums[point * dimensions + axis - missing] -=
            r->problem.sign * frequency(r, axis, node[axis]) * cimag(term);
}

static void add_terms(struct reference *r, int64_t transform, int64_t set, int64_t point) {
    const struct nufft_problem *problem = &r->problem;
    int64_t source = nufft_batch_index(&problem->batch, transform, NUFFT_SOURCE);
    int64_t target = nufft_batch_index(&problem->batch, transform, NUFFT_TARGET);
    int64_t count = problem->points.count, modes = problem->mode_count, k = 0, node[NUFFT_MAX_RANK];
    for (node[0] = 0; node[0] < r->shape[0]; node[0]++) {
        for (node[1] = 0; node[1] < r->shape[1]; node[1]++) {
            double complex row_factor = r->factors[0][node[0]] * r->factors[1][node[1]];
            for (node[2] = 0; node[2] < r->shape[2]; node[2]++, k++) {
                if (should_stop_at(r->call, k))
                    return;
                double complex factor = row_factor * r->factors[2][node[2]];
                int64_t from = problem->spreads ? source * count + point : source * modes + k;
                int64_t to = problem->spreads ? target * modes + k : target * count + point;
                if (r->point_sums)
                    add_gradients(r, from, to, factor, node, set * count + point);
                else if (factor != 0)
                    r->sums[to] += complex_at(&r->call->inputs[0], from) * factor;
            }
        }
    }
}

static gpud_status sum_over_grid(struct reference *r) {
    const struct nufft_problem *problem = &r->problem;
    const struct nufft_batch *batch = &problem->batch;
    int missing = NUFFT_MAX_RANK - problem->points.dimensions;
    for (int axis = 0; axis < NUFFT_MAX_RANK; axis++) {
        r->shape[axis] = axis < missing ? 1 : problem->demand.modes[axis - missing];
        if (!(r->factors[axis] = zeros(r->call, r->shape[axis])))
            return GPUD_NO_MEMORY;
    }
    struct stop_poll poll = {r->call};
    for (int64_t set = 0; set < batch->sets; set++) {
        for (int64_t point = 0; point < problem->points.count; point++) {
            set_factors(r, set, point);
            for (int64_t member = 0; member < batch->members; member++) {
                if (should_stop_after(&poll, problem->mode_count + 100))
                    return GPUD_CANCELLED;
                add_terms(r, set * batch->members + member, set, point);
            }
        }
    }
    return GPUD_OK;
}

static void measure(const struct nufft_points *points, int64_t set, double *extents) {
    for (int axis = 0; axis < points->dimensions; axis++) {
        double least = INFINITY, greatest = -INFINITY;
        for (int64_t point = 0; point < points->count; point++) {
            /* Not fmin() and fmax(), on which gcc 12 crashes here for AArch64. */
            double x = coordinate(points, set, point, axis);
            least = x < least ? x : least;
            greatest = x > greatest ? x : greatest;
        }
        extents[2 * axis] = least;
        extents[2 * axis + 1] = greatest;
    }
}

static const void *array_at(const struct nufft_points *points, int64_t set) {
    return (const char *)points->data +
           set * points->count * points->dimensions * (gpud_dtype_bytes(points->dtype) / 2);
}

static gpud_status sum_type3(struct reference *r, int64_t transform) {
    const struct nufft_problem *problem = &r->problem;
    const struct nufft_points *points = &problem->points, *frequencies = &problem->frequencies;
    int64_t at[NUFFT_OPERANDS];
    for (int operand = 0; operand < NUFFT_OPERANDS; operand++)
        at[operand] = nufft_batch_index(&problem->batch, transform, operand);
    struct nufft_box boxes[2] = {0};
    measure(points, at[NUFFT_POINTS], boxes[0].extents);
    measure(frequencies, at[NUFFT_FREQUENCIES], boxes[1].extents);
    /* It refuses what the devices refuse. Any costs will do for that. */
    const void *arrays[] = {array_at(points, at[NUFFT_POINTS]),
                            array_at(frequencies, at[NUFFT_FREQUENCIES])};
    if (!nufft_boxes_fit(problem, boxes)) {
        gpud_status status =
            nufft_shrink_boxes(r->call, problem, &(struct nufft_costs){0}, arrays, boxes);
        if (status)
            return status;
    }

    for (int64_t k = 0; k < frequencies->count; k++) {
        for (int64_t p = 0; p < points->count; p++) {
            if (should_stop_at(r->call, (transform * frequencies->count + k) * points->count + p))
                return GPUD_CANCELLED;
            long double angle = 0;
            for (int axis = 0; axis < points->dimensions; axis++)
                angle += (long double)coordinate(points, at[NUFFT_POINTS], p, axis) *
                         coordinate(frequencies, at[NUFFT_FREQUENCIES], k, axis);
            r->sums[at[NUFFT_TARGET] * frequencies->count + k] +=
                complex_at(&r->call->inputs[0], at[NUFFT_SOURCE] * points->count + p) *
                turn(problem->sign * angle);
        }
    }
    return GPUD_OK;
}

static gpud_status sum_all(struct reference *r, enum nufft_operator op) {
    const struct nufft_problem *problem = &r->problem;
    int64_t transforms = problem->batch.sets * problem->batch.members;
    if (!transforms || !problem->points.count || !problem->mode_count)
        return GPUD_OK;
    if (op != NUFFT_TYPE3)
        return sum_over_grid(r);
    gpud_status status = GPUD_OK;
    for (int64_t i = 0; i < transforms && problem->frequencies.count && !status; i++)
        status = sum_type3(r, i);
    return status;
}

gpud_status nufft_reference(gpud_call *call, enum nufft_operator op) {
    struct reference r = {call, .is_gridding = op == NUFFT_INTERP || op == NUFFT_SPREAD};
    nufft_describe(call, op, &r.problem);
    if (raises(call, &r.problem.points) || raises(call, &r.problem.frequencies) ||
        should_stop(call))
        return GPUD_OK;
    if (!(r.sums = zeros(call, gpud_tensor_elements(&call->outputs[0]))))
        return GPUD_NO_MEMORY;
    if (op == NUFFT_GRAD && !(r.point_sums = zeros(call, gpud_tensor_elements(&call->outputs[1]))))
        return GPUD_NO_MEMORY;
    gpud_status status = sum_all(&r, op);
    if (status)
        return status;
    round_into(call, &call->outputs[0], r.sums);
    if (op == NUFFT_GRAD)
        round_into(call, &call->outputs[1], r.point_sums);
    return GPUD_OK;
}
