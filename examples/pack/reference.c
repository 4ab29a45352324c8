/* The definition: sort each window, and take its middle. */
#include <stdlib.h>

#include "median.h"

static int compare_keys(const void *left, const void *right) {
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

static int32_t median_at(const struct median_job *job, int64_t line, int64_t x, int64_t channel) {
    int32_t keys[MEDIAN_MAX_SIZE * MEDIAN_MAX_SIZE];
    size_t count = 0;
    for (int down = -job->size / 2; down <= job->size / 2; down++) {
        for (int right = -job->size / 2; right <= job->size / 2; right++) {
            int64_t at = median_line_start(job, line, down) +
                         median_clamp(x + right, job->width) * job->channels + channel;
            keys[count++] = job->dtype == GPUD_U8 ? ((const uint8_t *)job->input)[at]
                                                  : median_key(((const int32_t *)job->input)[at]);
        }
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    return keys[count / 2];
}

gpud_status median_reference(gpud_call *call) {
    struct median_job job = median_job_of(call);
    int64_t length = job.width * job.channels;
    for (int64_t at = 0; at < job.lines * length; at++) {
        if (at % 4096 == 0 && median_should_stop(call))
            break;
        int32_t key = median_at(&job, at / length, at % length / job.channels, at % job.channels);
        if (job.dtype == GPUD_U8)
            ((uint8_t *)job.output)[at] = (uint8_t)key;
        else
            ((int32_t *)job.output)[at] = median_key(key);
    }
    return GPUD_OK;
}
