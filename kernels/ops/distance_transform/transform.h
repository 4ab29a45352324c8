/* distance_transform. Squared distances start as 0 at zeros and infinity elsewhere. A pass along
 * each axis in turn then replaces f(x) with the least f(i) + ((x - i) spacing)^2 of its line. */
#ifndef GPUD_DISTANCE_TRANSFORM_H
#define GPUD_DISTANCE_TRANSFORM_H

#include <math.h>

#include "kernels/common/nonzero.h"
#include "kernels/common/simd/isa.h"
#ifndef __CUDACC__
#include "kernels/common/stop.h"
#endif

/* The positions of inputs and attributes. */
enum { TRANSFORM_INPUT, TRANSFORM_SAMPLING };
enum { TRANSFORM_AXES, TRANSFORM_INDICES };

enum { TRANSFORM_MAX_AXES = 8 };

/* nvcc would unroll these loops, for no gain. */
#ifdef __CUDACC__
#define ROLLED _Pragma("unroll 1")
#else
#define ROLLED
#endif

/* An axis that distances are measured along. Its lines have `length` elements, `stride` apart. */
struct transform_axis {
    int64_t length, stride;
    double spacing;
};

struct transform {
    struct mask_source input;
    double *distances;
    int32_t *indices; /* NULL unless they are wanted. */
    /* With `indices`: by axis and element, the i that its pass chose. The first of equals wins. */
    int32_t *winners;
    int64_t size;
    int32_t count;
    struct transform_axis axes[TRANSFORM_MAX_AXES]; /* In the tensor's order. */
};

HOST_DEVICE double square_of(int64_t steps, double spacing) {
    double distance = (double)steps * spacing;
    return distance * distance;
}

/* Where there is no zero at all, SciPy measures from index -1 on the first axis and 0 on the
 * others, and so does this. */
HOST_DEVICE double square_without_zero(const struct transform *job, int64_t element) {
    double sum = 0;
    ROLLED
    for (int32_t i = 0; i < job->count; i++)
        sum += square_of(element / job->axes[i].stride % job->axes[i].length + (i == 0),
                         job->axes[i].spacing);
    return sum;
}

/* After the last pass: writes an element's distance, and follows the winners back to its zero. */
HOST_DEVICE void finish_element(const struct transform *job, int64_t element, double square) {
    bool has_zero = square < INFINITY;
    job->distances[element] = sqrt(has_zero ? square : square_without_zero(job, element));
    int64_t at = element;
    ROLLED
    for (int32_t i = job->count - 1; job->indices && i >= 0; i--) {
        struct transform_axis axis = job->axes[i];
        int32_t winner = job->winners[i * job->size + at];
        at += (winner - at / axis.stride % axis.length) * axis.stride;
        job->indices[i * job->size + element] = has_zero ? winner : -(i == 0);
    }
}

/* A line's pass. Each array has its own stride. */
struct line {
    const double *from;
    double *to;
    int32_t *winners; /* May be NULL. They have the stride of `to`. */
    int32_t *stack;   /* Space for `length` entries. */
    int64_t from_stride, to_stride, stack_stride;
    int32_t length;
    double spacing;
    const gpud_call *call; /* On the CPU, where a very long line asks whether to stop. */
};

#ifdef __CUDACC__
#define LINE_SHOULD_STOP(line, index) false
#else
#define LINE_SHOULD_STOP(line, index) should_stop_at((line).call, index)
#endif

/* Does a pass in linear time, whatever the distances. Each i offers a parabola, and the stack keeps
 * those that form the lower envelope. */
HOST_DEVICE void search_envelope(struct line line) {
    double weight = line.spacing * line.spacing, top_square = 0, below_square = 0;
    int32_t count = 0, top = 0, below = 0;
    ROLLED
    for (int32_t i = 0; i < line.length; i++) {
        if (LINE_SHOULD_STOP(line, i))
            return;
        double square = line.from[i * line.from_stride];
        if (!(square < INFINITY))
            continue;
        while (count >= 2) {
            double a = top - below, b = i - top;
            /* The top one stays unless its neighbours cross below it. */
            if ((top_square - below_square) * b + (top_square - square) * a <=
                weight * a * b * (a + b))
                break;
            top = below;
            top_square = below_square;
            if (--count >= 2) {
                below = line.stack[(count - 2) * line.stack_stride];
                below_square = line.from[below * line.from_stride];
            }
        }
        line.stack[count++ * line.stack_stride] = i;
        below = top;
        below_square = top_square;
        top = i;
        top_square = square;
    }

    /* The search starts from a parabola that is infinite, which any other beats. */
    int32_t taken = 0, winner = 0, next = count ? line.stack[0] : 0;
    double square = INFINITY, next_square = count ? line.from[next * line.from_stride] : INFINITY;
    ROLLED
    for (int32_t x = 0; x < line.length && !LINE_SHOULD_STOP(line, x); x++) {
        double least = square + square_of(x - winner, line.spacing);
        for (;;) {
            double offer = next_square + square_of(x - next, line.spacing);
            if (!(offer < least))
                break;
            least = offer;
            winner = next;
            square = next_square;
            next = ++taken < count ? line.stack[taken * line.stack_stride] : 0;
            next_square = taken < count ? line.from[next * line.from_stride] : INFINITY;
        }
        line.to[x * line.to_stride] = least;
        if (line.winners)
            line.winners[x * line.to_stride] = winner;
    }
}

/* The one parameter of the kernels that do a pass. */
struct transform_pass {
    struct transform_axis axis;
    int64_t size;
    const double *from;
    double *to;
    int32_t *winners, *stacks;
    uint8_t *is_far; /* By line: whether a short search has left any element of it unsettled. */
};

enum { TRANSFORM_THREADS = 256, TRANSFORM_LINE_THREADS = 64 };

#ifndef __CUDACC__
/* Reads and checks the sampling, and allocates the winners. */
gpud_status transform_of(gpud_call *call, struct transform *job);

gpud_callback transform_reference, transform_gpu;
ISA_DECLARE(transform_cpu);
#endif

#endif
