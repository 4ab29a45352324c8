/* Estimates how long the CPU takes for a job of zoom or resize. */
#include "kernels/common/tensor.h"
#include "kernels/ops/zoom/cpu.h"

double zoom_job_cost(const struct zoom_job *job) {
    const struct zoom_axis *z = &job->axes[0], *y = &job->axes[1], *x = &job->axes[2];
    double channels = (double)zoom_input_channels(job), tables = 0, widest = 0;
    double items = (double)job->batch * (job->are_classes_in_batch ? (double)job->classes : 1);
    for (int a = 0; a < 3; a++) {
        tables += 8 * (double)job->axes[a].to * (double)job->axes[a].width;
        widest = fmax(widest, (double)job->axes[a].width);
    }
    double planes = items * (double)z->to, rows = planes * (double)y->to;
    double outputs = rows * (double)x->to * channels, taps = fmax((double)x->width, 1);
    if (widest <= 1 && job->x_dtype == job->dtype && !job->classes) {
        double pixel_bytes = channels * (double)gpud_dtype_bytes(job->dtype);
        double per_pixel = pixel_bytes <= 4 ? 0.6 : pixel_bytes <= 12 ? 1 : 4;
        double picked = items * (double)zoom_min(z->from, z->to) * (double)zoom_min(y->from, y->to);
        return tables + 8 * rows + per_pixel * picked * (double)x->to +
               0.02 * outputs * (double)gpud_dtype_bytes(job->dtype);
    }
    double row_length = (double)x->from * channels;
    if (job->is_fixed)
        return tables + outputs * (0.04 + 0.018 * taps) +
               (channels < ZOOM_MANY_CHANNELS ? rows * row_length * 0.04 : 0);

    double staged = planes * fmin((double)y->from, (double)y->to * fmax((double)y->width, 1));
    bool gathers = channels < ZOOM_MANY_CHANNELS && (x->from > 2 * x->to || x->width > 6);
    double product = zoom_is_single(job) ? 0.036 : 0.09;
    double conversion = job->x_dtype == job->dtype && dtype_is_float(job->dtype) ? 0 : 0.08;
    double cost = staged * row_length * fmax((double)z->width, 1) * (product + conversion) +
                  rows * (14 + row_length * (double)y->width * product) +
                  outputs * (taps * (gathers ? 0.35 : product) + product + 2 * conversion);
    if (job->classes)
        cost += outputs * (job->are_classes_in_batch ? 2 * product : 0.8);
    return tables + cost;
}
