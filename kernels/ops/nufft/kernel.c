/* The spreading kernels, their polynomial fits and their Fourier transforms. */
#include <float.h>
#include <math.h>

#include "kernels/common/stop.h"
#include "kernels/ops/nufft/layout.h"

enum { LEGENDRE_TERMS = 48, NODES = 24 };

/* A kernel on -1 to 1, ready to evaluate. */
struct shape {
    enum nufft_kernel_kind kind;
    double bandwidth;                /* The semicircle's beta, or the prolate function's c. */
    double scale;                    /* The semicircle's value at 0. */
    double legendre[LEGENDRE_TERMS]; /* The prolate function, in P0, P2, P4 and so on. */
};

static long double shape_at(const struct shape *shape, long double z) {
    if (shape->kind == NUFFT_SEMICIRCLE)
        return shape->scale * expl(shape->bandwidth * (sqrtl(1 - z * z) - 1));
    long double sum = 0, even = 1, odd = z;
    for (int term = 0; term < LEGENDRE_TERMS; term++) {
        int n = 2 * term + 2;
        sum += shape->legendre[term] * even;
        even = ((2 * n - 1) * z * odd - (n - 1) * even) / n;
        odd = ((2 * n + 1) * z * even - n * odd) / (n + 1);
    }
    return sum;
}

/* In Legendre polynomials the prolate differential operator is tridiagonal. Its least eigenvalue is
 * just above c - 1 and the next about 4 c higher, so inverse iteration finds the function fast. */
static void solve_prolate(struct shape *shape) {
    double c = shape->bandwidth, *x = shape->legendre;
    double pivot[LEGENDRE_TERMS], above[LEGENDRE_TERMS], below[LEGENDRE_TERMS];
    for (int i = 0; i < LEGENDRE_TERMS; i++) {
        double n = 2 * i;
        above[i] = c * c * (n + 2) * (n + 1) / ((2 * n + 3) * (2 * n + 5));
        below[i] = i ? c * c * n * (n - 1) / ((2 * n - 3) * (2 * n - 1)) / pivot[i - 1] : 0;
        pivot[i] = n * (n + 1) + c * c * (2 * n * (n + 1) - 1) / ((2 * n + 3) * (2 * n - 1)) -
                   (c - 1) - (i ? below[i] * above[i - 1] : 0);
        x[i] = i == 0;
    }
    for (int iteration = 0; iteration < 16; iteration++) {
        for (int i = 1; i < LEGENDRE_TERMS; i++)
            x[i] -= below[i] * x[i - 1];
        for (int i = LEGENDRE_TERMS - 1; i >= 0; i--)
            x[i] = (x[i] - (i + 1 < LEGENDRE_TERMS ? above[i] * x[i + 1] : 0)) / pivot[i];
    }
    double peak = (double)shape_at(shape, 0);
    for (int i = 0; i < LEGENDRE_TERMS; i++)
        x[i] /= peak;
}

static struct shape shape_of(const struct nufft_kernel *kernel) {
    int width = kernel->width;
    struct shape shape = {kernel->kind, .scale = 1};
    if (kernel->kind == NUFFT_PROLATE) {
        /* Its transform is small beyond c, which goes just below the band's first alias. */
        shape.bandwidth = M_PI * width * (1 - 0.5 / kernel->oversampling) - 0.15;
        solve_prolate(&shape);
        return shape;
    }
    static const double narrow_betas[] = {[2] = 2.20, [3] = 2.26, [4] = 2.38};
    shape.bandwidth = width * (width <= 4 ? narrow_betas[width] : 2.30);
    long double area = 0;
    for (int m = 0; m < 100; m++)
        area += shape_at(&shape, m / 50.0L - 1) * width / 100;
    shape.scale = (double)(1 / area);
    return shape;
}

static void chebyshev_nodes(long double nodes[NODES]) {
    for (int i = 0; i < NODES; i++)
        nodes[i] = cosl(M_PIl * (i + 0.5L) / NODES);
}

/* The Chebyshev series that takes these values at the nodes. */
static void chebyshev_series(const long double *nodes, const long double *values, double *series) {
    long double sums[NODES] = {0};
    for (int i = 0; i < NODES; i++) {
        long double previous = nodes[i], current = 1;
        for (int term = 0; term < NODES; term++) {
            sums[term] += values[i] * current;
            long double next = 2 * nodes[i] * current - previous;
            previous = current;
            current = next;
        }
    }
    for (int term = 0; term < NODES; term++)
        series[term] = (double)(sums[term] * (term ? 2 : 1) / NODES);
}

/* Adds the first terms of a Chebyshev series to a tap and to its mirror image, as powers. */
static void set_tap(struct nufft_polynomials *polynomials, int width, int tap,
                    const double *series) {
    double basis[NUFFT_MAX_DEGREE + 1][NUFFT_MAX_DEGREE + 1] = {{1}, {0, 1}};
    for (int term = 2; term <= polynomials->degree; term++) {
        for (int power = 0; power <= term; power++)
            basis[term][power] =
                (power ? 2 * basis[term - 1][power - 1] : 0) - basis[term - 2][power];
    }
    for (int power = 0; power <= polynomials->degree; power++) {
        double sum = 0;
        for (int term = polynomials->degree; term >= power; term--)
            sum += series[term] * basis[term][power];
        if (2 * tap + 1 == width && power % 2)
            sum = 0;
        polynomials->coefficients[power][tap] = sum;
        polynomials->coefficients[power][width - 1 - tap] = power % 2 ? -sum : sum;
    }
}

void nufft_fit_polynomials(const struct nufft_kernel *kernel, gpud_dtype dtype,
                           struct nufft_polynomials *polynomials) {
    struct shape shape = shape_of(kernel);
    int width = kernel->width, half = (width + 1) / 2;
    long double nodes[NODES], values[NODES];
    double series[NUFFT_MAX_WIDTH / 2][NODES];
    chebyshev_nodes(nodes);

    /* Cutting the kernel off is an error of the size of its last value; the fit's may be less. */
    double epsilon = dtype == GPUD_C64 ? FLT_EPSILON : DBL_EPSILON;
    double negligible = fmax(0.1 * (double)shape_at(&shape, 1), epsilon / 4 * shape.scale);
    *polynomials = (struct nufft_polynomials){.degree = 2};
    for (int tap = 0; tap < half; tap++) {
        for (int i = 0; i < NODES; i++)
            values[i] = shape_at(&shape, (2 * tap + 1 + nodes[i]) / width - 1);
        chebyshev_series(nodes, values, series[tap]);
        for (int term = polynomials->degree + 1; term <= width + 3; term++) {
            if (fabs(series[tap][term]) > negligible)
                polynomials->degree = term;
        }
    }
    for (int tap = 0; tap < half; tap++)
        set_tap(polynomials, width, tap, series[tap]);
}

/* A prolate function is its own Fourier transform, stretched by c and scaled by its integral. */
void nufft_fit_spectrum(const struct nufft_kernel *kernel, struct nufft_spectrum *spectrum) {
    struct shape shape = shape_of(kernel);
    long double nodes[NODES], values[NODES];
    double series[NODES];
    chebyshev_nodes(nodes);
    spectrum->limit = M_PI / kernel->oversampling;
    for (int i = 0; i < NODES; i++) {
        long double frequency = spectrum->limit * sqrtl((nodes[i] + 1) / 2);
        values[i] = shape_at(&shape, frequency * kernel->width / (2 * shape.bandwidth)) *
                    kernel->width * shape.legendre[0];
    }
    chebyshev_series(nodes, values, series);
    for (int term = 0; term < NUFFT_SPECTRUM_TERMS; term++)
        spectrum->terms[term] = series[term];
}

static const void *build_corrections(gpud_call *call, const struct nufft_layout *layout,
                                     const struct nufft_spectrum *spectrum, int axis) {
    enum { PIECE = 2048 };
    size_t bytes = gpud_dtype_bytes(layout->dtype) / 2;
    int64_t count = layout->modes[axis] / 2 + 1;
    double step = 2 * M_PI / (double)layout->fine[axis];
    char *corrections = call->host->plan_memory(call, count * bytes, 1);
    for (int64_t first = 0; corrections && first < count; first += PIECE) {
        if (should_stop_at(call, first + PIECE - 1))
            return NULL;
        union {
            float f32[PIECE];
            double f64[PIECE];
        } piece;
        int64_t length = count - first < PIECE ? count - first : PIECE;
        for (int64_t i = 0; i < length; i++) {
            double correction = 1 / nufft_spectrum_at(spectrum, step * (double)(first + i));
            if (layout->dtype == GPUD_C64)
                piece.f32[i] = (float)correction;
            else
                piece.f64[i] = correction;
        }
        call->host->write(call, corrections + first * bytes, &piece, length * bytes);
    }
    return corrections;
}

static gpud_status build_tables(gpud_call *call, const void *key, void **plan) {
    const struct nufft_layout *layout = key;
    struct nufft_tables *tables = *plan = call->host->plan_memory(call, sizeof *tables, 0);
    if (!tables)
        return GPUD_NO_MEMORY;
    *tables = (struct nufft_tables){0};
    nufft_fit_polynomials(&layout->kernel, layout->dtype, &tables->polynomials);
    if (!layout->has_fft)
        return GPUD_OK;
    struct nufft_spectrum spectrum;
    nufft_fit_spectrum(&layout->kernel, &spectrum);
    for (int axis = 0; axis < layout->rank; axis++) {
        if (!(tables->corrections[axis] = build_corrections(call, layout, &spectrum, axis)))
            return GPUD_NO_MEMORY;
    }
    return GPUD_OK;
}

gpud_status nufft_find_tables(gpud_call *call, const struct nufft_layout *layout,
                              const struct nufft_tables **tables) {
    /* Without an FFT the grid does not matter. */
    struct nufft_layout key = {.dtype = layout->dtype, .kernel = layout->kernel};
    const void *plan;
    gpud_status status =
        call->host->plan(call, build_tables, layout->has_fft ? layout : &key, sizeof key, 0, &plan);
    *tables = plan;
    return status;
}
