/* Choosing the kernel and the fine grid. A finer grid costs more FFT and allows a narrower kernel.
 */
#include <float.h>
#include <math.h>

#include "kernels/ops/fft/fft.h"
#include "kernels/ops/nufft/layout.h"

_Static_assert(sizeof(struct nufft_layout) == 6 * 4 + 6 * 8 + 2 * 4 + 8, "a key has no padding");

static const double LEAST_OVERSAMPLING = 1.25, USUAL_OVERSAMPLING = 2, MOST_OVERSAMPLING = 2.5;

/* Half of the least rounding error that is stated, in units of the dtype's epsilon. */
static const double ROUNDING = 32;

int nufft_gridding_width(gpud_dtype dtype, double tol) {
    tol = fmin(tol, 1);
    if (dtype == GPUD_C64)
        return (int)fmin(fmax(ceil(1 - log10(tol) - 1e-6), 2), 9);
    return (int)fmin(fmax(ceil(1 - log10((double)(float)tol)), 2), NUFFT_MAX_WIDTH);
}

void nufft_gridding_layout(const struct nufft_demand *demand, struct nufft_kernel kernel,
                           struct nufft_layout *layout) {
    *layout = (struct nufft_layout){demand->dtype, demand->dimensions, .kernel = kernel};
    for (int axis = 0; axis < layout->rank; axis++) {
        layout->column[axis] = axis;
        layout->modes[axis] = layout->fine[axis] = demand->modes[axis];
    }
}

/* The error for the worst frequency and the worst point. The exponent is from the asymptotic form
 * of the prolate function, and the factor from a search over widths. The errors of three axes add
 * up; fewer get the same kernel, as a margin for results that happen to be small. */
static double aliasing(const struct nufft_kernel *kernel) {
    return NUFFT_MAX_RANK * fmax(13, 1.4 * kernel->width) *
           exp(-M_PI * kernel->width * sqrt(1 - 1 / kernel->oversampling));
}

double nufft_kernel_gain(const struct nufft_kernel *kernel) {
    double inverse = 1 / kernel->oversampling;
    return exp(M_PI * kernel->width * (1 - inverse / 2 - sqrt(1 - inverse)));
}

bool nufft_choose_kernel(gpud_dtype dtype, int rank, double tol, double oversampling,
                         struct nufft_kernel *kernel) {
    double epsilon = dtype == GPUD_C64 ? FLT_EPSILON : DBL_EPSILON;
    /* The stated bound is for the worst input. A usual one has a tenth of that error or less. */
    double allowed = 5 * fmin(fmax(tol, epsilon), 0.05);
    *kernel = (struct nufft_kernel){NUFFT_PROLATE, 2, oversampling};
    while (kernel->width < NUFFT_MAX_WIDTH && aliasing(kernel) > allowed)
        kernel->width++;
    return aliasing(kernel) <= allowed + ROUNDING * epsilon &&
           epsilon * pow(nufft_kernel_gain(kernel), rank) <= allowed / 2 + ROUNDING * epsilon;
}

static double fine_cells(const struct nufft_layout *layout) {
    double cells = 1;
    for (int axis = 0; axis < layout->rank; axis++)
        cells *= (double)layout->fine[axis];
    return cells;
}

static double layout_cost(const struct nufft_layout *layout, int64_t points,
                          const struct nufft_costs *costs) {
    struct fft_grid grid = {layout->dtype, layout->rank, .pruning = FFT_BAND_INPUT};
    for (int axis = 0; axis < layout->rank; axis++) {
        grid.length[axis] = layout->fine[axis];
        grid.band[axis] = layout->modes[axis];
    }
    int width = layout->kernel.width;
    double gridding = (double)points * costs->point(layout->dtype, layout->rank, width);
    if (costs->dense_line && layout->rank == 1 && points >= layout->fine[0])
        gridding = costs->dense_line(points, layout->fine[0], width);
    return costs->setup + costs->fft * fft_cost(&grid) + costs->cell * fine_cells(layout) +
           gridding;
}

/* Completes a layout whose axes are oversampled by at least `least`. */
static bool try_oversampling(struct nufft_layout *layout, double least, double tol,
                             const struct nufft_costs *costs) {
    double oversampling = MOST_OVERSAMPLING;
    for (int axis = 0; axis < layout->rank; axis++) {
        double modes = (double)layout->modes[axis];
        layout->fine[axis] = fft_fast_length((int64_t)ceil(least * modes));
        oversampling = fmin(oversampling, (double)layout->fine[axis] / modes);
    }
    if (!nufft_choose_kernel(layout->dtype, layout->rank, tol, oversampling, &layout->kernel) &&
        least < USUAL_OVERSAMPLING)
        return false;
    int shortest = costs->least_widths * layout->kernel.width;
    for (int axis = 0; axis < layout->rank; axis++) {
        if (layout->fine[axis] < shortest)
            layout->fine[axis] = fft_fast_length(shortest);
    }
    return true;
}

double nufft_choose_layout(const struct nufft_demand *demand, const struct nufft_costs *costs,
                           struct nufft_layout *layout) {
    struct nufft_layout candidate = {demand->dtype, .has_fft = true};
    for (int column = 0; column < demand->dimensions; column++) {
        if (demand->modes[column] > 1) {
            candidate.column[candidate.rank] = column;
            candidate.modes[candidate.rank++] = demand->modes[column];
        }
    }
    enum { STEPS = 6, LARGE_BYTES = 5 << 19 };
    double least_cost = INFINITY;
    for (int step = 0; candidate.rank && step <= STEPS; step++) {
        double least =
            USUAL_OVERSAMPLING - (USUAL_OVERSAMPLING - LEAST_OVERSAMPLING) * step / STEPS;
        if (!try_oversampling(&candidate, least, demand->tol, costs))
            break;
        double cost = layout_cost(&candidate, demand->points, costs);
        least_cost = fmin(least_cost, cost);
        bool is_large = step && fine_cells(layout) * gpud_dtype_bytes(layout->dtype) > LARGE_BYTES;
        if (cost <= least_cost * (is_large ? 1 + costs->thrift : 1))
            *layout = candidate;
    }
    return least_cost;
}
