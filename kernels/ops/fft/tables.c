#include "kernels/ops/fft/tables.h"

#include <math.h>
#include <string.h>

#include "kernels/common/stop.h"

struct fft_complex fft_root(int64_t numerator, int64_t denominator) {
    /* Whole quarter turns are taken out exactly, which leaves an angle of at most pi / 4. */
    int64_t within = (numerator % denominator + denominator) % denominator;
    int64_t quarters = (4 * within + denominator / 2) / denominator;
    double angle = M_PI_2 * ((double)(4 * within - quarters * denominator) / (double)denominator);
    double cosine = cos(angle), sine = sin(angle);
    struct fft_complex turned[] = {
        {cosine, sine}, {-sine, cosine}, {-cosine, -sine}, {sine, -cosine}};
    return turned[quarters % 4];
}

struct fft_complex *fft_new_values(gpud_call *call, int64_t count) {
    return call->host->builder_scratch(call, (size_t)count * sizeof(struct fft_complex));
}

static const void *keep_bytes(gpud_call *call, const void *table, size_t bytes) {
    enum { PIECE = 4 << 20 };
    char *kept = call->host->plan_memory(call, bytes ? bytes : 1, 1);
    for (size_t done = 0; kept && done < bytes; done += PIECE) {
        size_t piece = bytes - done < PIECE ? bytes - done : PIECE;
        if (should_stop(call) ||
            call->host->write(call, kept + done, (const char *)table + done, piece))
            return NULL;
    }
    return kept;
}

const void *fft_keep_values(gpud_call *call, gpud_dtype dtype, struct fft_complex *values,
                            int64_t count) {
    for (int64_t i = 0; i < count && dtype == GPUD_C64; i++) {
        if (should_stop_at(call, i))
            return NULL;
        float narrow[2] = {(float)values[i].re, (float)values[i].im};
        memcpy((char *)values + i * sizeof narrow, narrow, sizeof narrow);
    }
    return keep_bytes(call, values, (size_t)count * gpud_dtype_bytes(dtype));
}

const void *fft_keep_products(gpud_call *call, gpud_dtype dtype, int64_t rows, int64_t columns,
                              int64_t step, int64_t length) {
    struct fft_complex *values = fft_new_values(call, rows * columns);
    if (!values)
        return NULL;
    struct stop_poll poll = {call};
    for (int64_t row = 0; row < rows; row++) {
        if (should_stop_after(&poll, columns))
            return NULL;
        for (int64_t column = 0; column < columns; column++)
            values[row * columns + column] = fft_root(row * column * step, length);
    }
    return fft_keep_values(call, dtype, values, rows * columns);
}

const void *fft_keep_roots(gpud_call *call, gpud_dtype dtype, int64_t count, int64_t step,
                           int64_t length) {
    struct fft_complex *values = fft_new_values(call, count);
    if (!values)
        return NULL;
    for (int64_t k = 0; k < count; k++) {
        if (should_stop_at(call, k))
            return NULL;
        values[k] = fft_root(k * step, length);
    }
    return fft_keep_values(call, dtype, values, count);
}

static const void *keep_twiddles(gpud_call *call, gpud_dtype dtype, struct fft_passes *passes) {
    struct fft_complex *values =
        fft_new_values(call, passes->length + FFT_MOST_PASSES * FFT_LARGEST_RADIX);
    if (!values)
        return NULL;
    int32_t count = 0, span = 1;
    struct stop_poll poll = {call};
    for (struct fft_pass *pass = passes->pass; pass < passes->pass + passes->count; pass++) {
        pass->span = span;
        pass->table = count;
        span *= pass->radix;
        for (int64_t q = 0; q < pass->radix; q++)
            values[count++] = fft_root(-q, pass->radix);
        for (int64_t butterfly = 0; butterfly < pass->span; butterfly++) {
            if (should_stop_after(&poll, pass->radix))
                return NULL;
            for (int64_t q = 1; q < pass->radix; q++)
                values[count++] = fft_root(-q * butterfly, span);
        }
    }
    return fft_keep_values(call, dtype, values, count);
}

const int32_t *fft_keep_positions(gpud_call *call, int sign, const struct fft_passes *passes) {
    int32_t length = passes->length,
            *position = call->host->builder_scratch(call, (size_t)length * sizeof *position);
    if (!position)
        return NULL;
    for (int32_t n = 0; n < length; n++) {
        if (should_stop_at(call, n))
            return NULL;
        int32_t digits = sign < 0 || n == 0 ? n : length - n;
        position[n] = 0;
        for (int p = passes->count - 1; p >= 0; p--) {
            position[n] += digits % passes->pass[p].radix * passes->pass[p].span;
            digits /= passes->pass[p].radix;
        }
    }
    return keep_bytes(call, position, (size_t)length * sizeof *position);
}

bool fft_keep_passes(gpud_call *call, gpud_dtype dtype, int sign, struct fft_passes *passes) {
    passes->backward = sign > 0;
    passes->twiddles = keep_twiddles(call, dtype, passes);
    passes->position = passes->twiddles ? fft_keep_positions(call, sign, passes) : NULL;
    return passes->position;
}

static struct fft_complex times(struct fft_complex a, struct fft_complex b) {
    return (struct fft_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

/* One self-sorting pass over `interleaved` transforms of length `rest`, with a radix up to 7. */
static void plain_pass(struct stop_poll *poll, const struct fft_complex *from,
                       struct fft_complex *to, int64_t rest, int64_t interleaved, int radix) {
    struct fft_complex roots[7];
    for (int q = 0; q < radix; q++)
        roots[q] = fft_root(-q, radix);
    int64_t part = rest / radix;
    for (int64_t j = 0; j < part; j++) {
        for (int k = 0; k < radix; k++) {
            struct fft_complex *sums = to + (j * radix + k) * interleaved;
            struct fft_complex twiddle = k ? fft_root(-j * k, rest) : roots[0];
            memset(sums, 0, (size_t)interleaved * sizeof *sums);
            for (int q = 0; q < radix; q++) {
                if (should_stop_after(poll, interleaved))
                    return;
                struct fft_complex factor = times(twiddle, roots[q * k % radix]);
                for (int64_t i = 0; i < interleaved; i++) {
                    struct fft_complex term = times(from[(j + q * part) * interleaved + i], factor);
                    sums[i] = (struct fft_complex){sums[i].re + term.re, sums[i].im + term.im};
                }
            }
        }
    }
}

/* A forward transform of a fast length, in double whatever the plan's dtype and device. It
 * overwrites `values`, and returns the result. */
static struct fft_complex *plain_transform(gpud_call *call, struct fft_complex *values,
                                           int64_t length) {
    struct fft_complex *spare = fft_new_values(call, length);
    if (!spare)
        return NULL;
    struct stop_poll poll = {call};
    static const int radices[] = {4, 2, 3, 5, 7};
    int64_t rest = length;
    for (size_t r = 0; r < sizeof radices / sizeof *radices; r++) {
        for (; rest % radices[r] == 0; rest /= radices[r]) {
            struct fft_complex *result = spare;
            plain_pass(&poll, values, result, rest, length / rest, radices[r]);
            spare = values;
            values = result;
        }
    }
    return should_stop(call) ? NULL : values;
}

bool fft_keep_chirp(gpud_call *call, gpud_dtype dtype, int sign, int64_t length,
                    struct fft_chirp *chirp) {
    int64_t padded = chirp->padded = fft_fast_length(2 * length - 1);
    struct fft_complex *values = fft_new_values(call, length),
                       *filter = fft_new_values(call, padded);
    if (!values || !filter)
        return false;
    for (int64_t n = length; n <= padded - length; n++)
        filter[n] = (struct fft_complex){0};
    for (int64_t n = 0, square = 0; n < length; n++) {
        if (should_stop_at(call, n))
            return false;
        values[n] = fft_root(sign * square, 2 * length);
        filter[n] = filter[n ? padded - n : 0] =
            (struct fft_complex){values[n].re / (double)padded, -values[n].im / (double)padded};
        square = (square + 2 * n + 1) % (2 * length);
    }
    chirp->chirp = fft_keep_values(call, dtype, values, length);
    filter = chirp->chirp ? plain_transform(call, filter, padded) : NULL;
    chirp->spectrum = filter ? fft_keep_values(call, dtype, filter, padded) : NULL;
    return chirp->chirp && chirp->spectrum;
}
