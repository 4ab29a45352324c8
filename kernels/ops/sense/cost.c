/* What the operators cost, and whether the normal operator is cheaper as a convolution. */
#include "kernels/ops/sense/sense.h"

/* An embedding is assumed to serve this many products, in one call or from the plan cache. The true
 * number is not used, so that more iterations repeat the steps of fewer. */
enum { USUAL_PRODUCTS = 10 };

/* A larger spectrum is not likely to stay in the plan cache until the next call. */
enum { LARGEST_CACHED_BYTES = 256 << 20 };

void sense_pad(const struct sense_problem *problem, const struct sense_device *device,
               int32_t padded[SENSE_AXES]) {
    for (int axis = 0; axis < SENSE_AXES; axis++) {
        bool is_absent = axis == 1 && problem->dimensions == 2;
        padded[axis] = is_absent ? 1 : (int32_t)device->pad(problem->shape[axis]);
    }
}

/* These are for one coil, but for `embedding`. */
struct costs {
    double transform, convolution, embedding, spectrum_bytes;
};

static struct costs estimate(const struct sense_problem *problem,
                             const struct sense_device *device) {
    const struct nufft_costs *units = &device->nufft->costs;
    struct nufft_demand demand = sense_demand(problem);
    struct nufft_layout layout;
    double pixels = (double)problem->pixels, points = (double)problem->points;
    double transform =
        fmin(pixels * points * units->term, nufft_choose_layout(&demand, units, &layout)) +
        (2 * pixels + points) * units->cell;

    int32_t padded[SENSE_AXES];
    sense_pad(problem, device, padded);
    struct fft_grid grid = {.dtype = problem->dtype, .pruning = FFT_BAND_INPUT};
    double cells = 1;
    for (int axis = 0; axis < SENSE_AXES; axis++) {
        grid.length[grid.rank] = padded[axis];
        grid.band[grid.rank] = problem->shape[axis];
        grid.rank += padded[axis] > 1;
        cells *= padded[axis];
    }
    double fft = units->fft * fft_cost(&grid), blocks = 1 << (problem->dimensions - 1);
    return (struct costs){transform, device->convolution * (2 * fft + cells * units->cell),
                          blocks * (transform + 16 * points * units->cell) + fft +
                              8 * cells * units->cell,
                          cells * (double)gpud_dtype_bytes(problem->dtype) / 2};
}

static bool should_embed(const struct sense_problem *problem, const struct costs *costs) {
    if (problem->task != SENSE_NORMAL && !problem->iterations)
        return false;
    if (problem->method != SENSE_AUTO)
        return problem->method == SENSE_TOEPLITZ;
    bool is_used_once =
        problem->task == SENSE_NORMAL && costs->spectrum_bytes > LARGEST_CACHED_BYTES;
    double convolutions = (double)problem->coils * (is_used_once ? 1 : USUAL_PRODUCTS);
    return costs->convolution + costs->embedding / convolutions < 2 * costs->transform;
}

bool sense_should_embed(const struct sense_problem *problem, const struct sense_device *device) {
    struct costs costs = estimate(problem, device);
    return should_embed(problem, &costs);
}

/* Whether the plans are cached is not known here. This takes them to be. */
double sense_cost(const struct sense_problem *problem, const struct sense_device *device) {
    double images = (double)problem->images, coils = (double)problem->coils;
    double iterations = (double)problem->iterations;
    if (sense_is_empty(problem))
        return images * (iterations + (double)problem->pixels + coils * (double)problem->points);
    struct costs costs = estimate(problem, device);
    double normal = should_embed(problem, &costs) ? costs.convolution : 2 * costs.transform;
    if (problem->task == SENSE_NORMAL)
        return images * coils * normal;
    double vectors = 1000 + 3 * (double)problem->pixels * device->nufft->costs.cell;
    return images * (coils * costs.transform + iterations * (coils * normal + vectors));
}
