/* The definition of interpolate, a point at a time and in double precision. The tuned code comes
 * here too, for the few points that it cannot be sure of. */
#include "kernels/common/stop.h"
#include "kernels/ops/interpolate/interpolate.h"

struct neighbours {
    struct spline_taps axes[3];
    int counts[3];
};

/* Returns false if the point takes cval. */
static bool find_neighbours(const struct interpolation *job, int64_t point,
                            struct neighbours *near) {
    int64_t position[3] = {0};
    if (job->matrix_columns)
        interpolation_position(job, point, position);
    for (int axis = 0; axis < 3; axis++) {
        near->counts[axis] = axis < job->first_axis ? 1 : job->order + 1;
        if (axis < job->first_axis)
            near->axes[axis] = (struct spline_taps){{0}, {1}};
        else if (!spline_taps(interpolation_coordinate(job, axis, point, position) + job->pad,
                              job->lengths[axis], job->order, job->mode, &near->axes[axis]))
            return false;
    }
    return true;
}

/* The element of x at a tap of each axis, or -1 for cval. */
static int64_t element_at(const struct interpolation *job, const struct neighbours *near,
                          int64_t first, int i, int j, int k) {
    int64_t z = near->axes[0].indices[i], y = near->axes[1].indices[j];
    int64_t x = near->axes[2].indices[k];
    return z < 0 || y < 0 || x < 0
               ? -1
               : first + z * job->strides[0] + y * job->strides[1] + x * job->strides[2];
}

static uint64_t bits_at(const struct interpolation *job, int64_t element) {
    return element < 0 ? job->cval_bits : load_bits(job->x, element, job->element_bytes);
}

/* The products and the sum are in SciPy's order, which decides how ties round to integers. */
static double blend(const struct interpolation *job, const struct neighbours *near, int64_t first) {
    double sum = 0;
    for (int i = 0; i < near->counts[0]; i++) {
        for (int j = 0; j < near->counts[1]; j++) {
            for (int k = 0; k < near->counts[2]; k++) {
                int64_t at = element_at(job, near, first, i, j, k);
                sum += (at < 0 ? job->cval : real_element_get(job->x, at, job->x_dtype)) *
                       near->axes[0].weights[i] * near->axes[1].weights[j] *
                       near->axes[2].weights[k];
            }
        }
    }
    return sum;
}

static uint64_t vote(const struct interpolation *job, const struct neighbours *near,
                     int64_t first) {
    uint64_t labels[8];
    double weights[8];
    bool is_unanimous = true;
    for (int corner = 0; corner < 8; corner++) {
        int i = corner >> 2, j = corner >> 1 & 1, k = corner & 1;
        labels[corner] = bits_at(job, element_at(job, near, first, i, j, k));
        weights[corner] =
            near->axes[0].weights[i] * near->axes[1].weights[j] * near->axes[2].weights[k];
        is_unanimous &= labels[corner] == labels[0];
    }
    return is_unanimous ? labels[0] : winning_label(job, labels, weights);
}

void interpolate_point(const gpud_call *call, const struct interpolation *job, int64_t image,
                       int64_t point) {
    struct neighbours near;
    bool has_value = find_neighbours(job, point, &near);
    int bytes = job->element_bytes;
    for (int64_t channel = 0; channel < job->channels && !should_stop_at(call, channel);
         channel++) {
        int64_t first = image * job->image_elements + channel;
        int64_t to = (image * job->points + point) * job->channels + channel;
        if (!has_value)
            store_bits(job->output, to, bytes, job->cval_bits);
        else if (job->method == METHOD_COPY)
            store_bits(job->output, to, bytes,
                       bits_at(job, element_at(job, &near, first, 0, 0, 0)));
        else if (job->method == METHOD_VOTE)
            store_bits(job->output, to, bytes, vote(job, &near, first));
        else
            real_element_round(job->output, to, job->dtype, blend(job, &near, first));
    }
}

gpud_status interpolate_reference(gpud_call *call) {
    struct interpolation job = interpolation_of(call);
    struct stop_poll poll = {call};
    for (int64_t i = 0; job.channels && i < job.images * job.points; i++) {
        if (should_stop_after(&poll, job.channels))
            break;
        interpolate_point(call, &job, i / job.points, i % job.points);
    }
    return GPUD_OK;
}
