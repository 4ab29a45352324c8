/* Finds the medians of a strip of neighbouring elements at once, with minima and maxima alone.
 *
 * Among any taps / 2 + 2 values of a window, neither the least nor the greatest is its median. So
 * both are dropped and one more is taken in, until one is left. */
#include <string.h>

#include "median.h"

#define INLINE static inline __attribute__((always_inline))

enum { STRIP_BYTES = 256, MAX_KEPT = MEDIAN_MAX_SIZE * MEDIAN_MAX_SIZE / 2 + 2 };

union strip {
    uint8_t bytes[STRIP_BYTES];
    int32_t keys[STRIP_BYTES / 4];
};

INLINE void exchange(union strip *restrict low, union strip *restrict high, int64_t bytes) {
    for (int i = 0; bytes == 1 && i < STRIP_BYTES; i++) {
        uint8_t a = low->bytes[i], b = high->bytes[i];
        low->bytes[i] = a < b ? a : b;
        high->bytes[i] = a < b ? b : a;
    }
    for (int i = 0; bytes == 4 && i < STRIP_BYTES / 4; i++) {
        int32_t a = low->keys[i], b = high->keys[i];
        low->keys[i] = a < b ? a : b;
        high->keys[i] = a < b ? b : a;
    }
}

INLINE void flip_keys(union strip *strip, int64_t bytes) {
    for (int i = 0; bytes == 4 && i < STRIP_BYTES / 4; i++)
        strip->keys[i] = median_key(strip->keys[i]);
}

/* Loads the elements of a line from `first` on, which may lie beyond either end. */
INLINE void load(union strip *strip, const struct median_job *job, const char *line, int64_t first,
                 int64_t count, int64_t bytes) {
    int64_t channels = job->channels, length = job->width * channels, i = 0;
    for (; i < count && first + i < 0; i++) {
        int64_t channel = (first + i + MEDIAN_MAX_SIZE * channels) % channels;
        memcpy(&strip->bytes[i * bytes], line + channel * bytes, bytes);
    }
    int64_t inside = (length - first < count ? length - first : count) - i;
    if (inside > 0)
        memcpy(&strip->bytes[i * bytes], line + (first + i) * bytes, inside * bytes);
    for (i += inside > 0 ? inside : 0; i < count; i++)
        memcpy(&strip->bytes[i * bytes],
               line + (length - channels + (first + i) % channels) * bytes, bytes);
    flip_keys(strip, bytes);
}

INLINE void filter_line(const struct median_job *job, int64_t line, union strip *kept,
                        int64_t bytes) {
    int size = job->size, last = size * size / 2 + 1;
    const char *lines[MEDIAN_MAX_SIZE];
    for (int row = 0; row < size; row++)
        lines[row] =
            (const char *)job->input + median_line_start(job, line, row - size / 2) * bytes;
    int64_t length = job->width * job->channels, most = STRIP_BYTES / bytes;
    for (int64_t at = 0; at < length; at += most) {
        int64_t count = length - at < most ? length - at : most;
        for (int row = 0, tap = 0; row < size; row++) {
            for (int right = -size / 2; right <= size / 2; right++, tap++) {
                load(&kept[tap < last ? tap : last], job, lines[row], at + right * job->channels,
                     count, bytes);
                for (int least = tap - last, i = least + 1; least >= 0 && i <= last; i++)
                    exchange(&kept[least], &kept[i], bytes);
                for (int least = tap - last, i = least + 1; least >= 0 && i < last; i++)
                    exchange(&kept[i], &kept[last], bytes);
            }
        }
        flip_keys(&kept[last - 1], bytes);
        memcpy((char *)job->output + (line * length + at) * bytes, &kept[last - 1], count * bytes);
    }
}

INLINE void filter_lines(const gpud_call *call, int64_t begin, int64_t end) {
    struct median_job job = median_job_of(call);
    _Alignas(64) union strip kept[MAX_KEPT] = {0};
    for (int64_t line = begin; line < end; line++) {
        if (line % 16 == 0 && median_should_stop(call))
            return;
        if (job.dtype == GPUD_U8)
            filter_line(&job, line, kept, 1);
        else
            filter_line(&job, line, kept, 4);
    }
}

static void filter(void *call, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    filter_lines(call, begin, end);
}

/* The same code again, for the compiler to vectorise with AVX2. */
#ifdef __x86_64__
__attribute__((target("avx2")))
#endif
static void
filter_wide(void *call, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    filter_lines(call, begin, end);
}

gpud_status median_cpu(gpud_call *call) {
    struct median_job job = median_job_of(call);
    int64_t grain = 1 + (1 << 19) / (1 + job.width * job.channels * job.size * job.size);
    call->host->parallel(call, job.lines, grain, call->isa >= GPUD_ISA_AVX2 ? filter_wide : filter,
                         call);
    return GPUD_OK;
}
