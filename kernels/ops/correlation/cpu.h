/* What the CPU code for the costs and for the gradients shares. */
#ifndef GPUD_CORRELATION_CPU_H
#define GPUD_CORRELATION_CPU_H

#include "kernels/common/simd/simd.h"
#include "kernels/common/stop.h"
#include "kernels/ops/correlation/tiles.h"

#if SIMD_BYTES == 64 || !defined(SIMD_X86)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name. */
#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)

/* Keeps the compiler from loading a vector again for each instruction that uses it. */
#ifdef SIMD_X86
#define KEEP_IN_REGISTER(vector) __asm__("" : "+v"(vector))
#else
#define KEEP_IN_REGISTER(vector) (void)(vector)
#endif

enum { LINE_FLOATS = 16 };

/* What one pass over a tile counts for, toward a poll. The longest take a few milliseconds. */
enum { PASS_UNITS = STOP_POLL_UNITS / 16 };

/* Element (pixel, channel) is at data[pixel `pixel` + channel `channel`]. */
struct view {
    float *data;
    int64_t pixel, channel;
};

/* Copies between any two layouts, times `scale`. It never writes through `from`. */
#define copy_view ISA_NAME(correlation_copy_view)
void copy_view(struct view to, struct view from, int pixels, int channels, float scale);

static inline int round_up(int count, int multiple) {
    return (count + multiple - 1) / multiple * multiple;
}

/* A row of a tensor, from (y, x) on in steps of `step` pixels. */
static inline struct view view_of(const float *tensor, const struct correlation_layout *layout,
                                  int64_t image, int64_t y, int64_t x, int64_t channel,
                                  int64_t step) {
    int64_t offset = image * layout->image + y * layout->axis[ALONG_Y] + x * layout->axis[ALONG_X] +
                     channel * layout->channel;
    return (struct view){(float *)tensor + offset, step * layout->axis[ALONG_X], layout->channel};
}

/* Copies the costs of some pixels at two runs of shifts between `costs`, which starts at
 * displacement 0, and `packed`, whose channels are those shifts in C order. */
#define copy_costs ISA_NAME(correlation_copy_costs)
void copy_costs(const struct correlation_job *job, struct run shifts_y, struct run shifts_x,
                struct view costs, struct view packed, int pixels, bool is_store);

/* The tiles to hand out at a time, for tiles of so many costs and channels. Moving a cost takes as
 * long as some 32 channels do. */
static inline int64_t grain_for(const struct correlation_job *job, int costs, int64_t channels) {
    double side = (double)job->shape.kernel_size;
    return 1 + (int64_t)(4e6 / (costs * ((double)channels + 32) * side * side + 3e4));
}

#endif
