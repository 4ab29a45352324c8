/* The definitions, in double precision. */
#include "kernels/common/element.h"
#include "kernels/common/stop.h"
#include "kernels/ops/resampler/resampler.h"

struct tap {
    int64_t first; /* The element of data that is its first channel; -1 if it is outside. */
    double weight;
};

struct cell {
    struct tap taps[RESAMPLER_TAPS];
    double right, down; /* The point's distances from the first tap. */
};

/* Returns whether the point is within range. */
static bool find_cell(const gpud_call *call, const struct resampler *r, int64_t point,
                      struct cell *cell) {
    double x = element_get(&call->inputs[RESAMPLER_WARP], 2 * point);
    double y = element_get(&call->inputs[RESAMPLER_WARP], 2 * point + 1);
    if (!(x > -1 && x < (double)r->width && y > -1 && y < (double)r->height))
        return false;
    cell->right = x - floor(x);
    cell->down = y - floor(y);
    for (int i = 0; i < RESAMPLER_TAPS; i++) {
        int64_t column = (int64_t)floor(x) + i % 2, row = (int64_t)floor(y) + i / 2;
        bool is_inside = column >= 0 && column < r->width && row >= 0 && row < r->height;
        int64_t pixel = (point / r->points * r->height + row) * r->width + column;
        cell->taps[i] = (struct tap){is_inside ? pixel * r->channels : -1,
                                     (i % 2 ? cell->right : 1 - cell->right) *
                                         (i / 2 ? cell->down : 1 - cell->down)};
    }
    return true;
}

static double value_at(const gpud_call *call, struct tap tap, int64_t channel) {
    return tap.first < 0 ? 0 : element_get(&call->inputs[RESAMPLER_DATA], tap.first + channel);
}

gpud_status resampler_reference(gpud_call *call) {
    if (resampler_clear_if_empty(call))
        return GPUD_OK;
    struct resampler r = resampler_of(call);
    struct stop_poll poll = {call};
    for (int64_t point = 0; point < r.images * r.points; point++) {
        if (should_stop_after(&poll, r.channels))
            return GPUD_CANCELLED;
        struct cell cell;
        bool is_in_range = find_cell(call, &r, point, &cell);
        for (int64_t channel = 0; channel < r.channels; channel++) {
            double sum = 0;
            for (int i = 0; is_in_range && i < RESAMPLER_TAPS; i++)
                sum += cell.taps[i].weight * value_at(call, cell.taps[i], channel);
            element_set(&call->outputs[0], point * r.channels + channel, sum);
        }
    }
    return GPUD_OK;
}

gpud_status resampler_grad_reference(gpud_call *call) {
    if (resampler_clear_if_empty(call))
        return GPUD_OK;
    struct resampler r = resampler_of(call);
    int64_t elements = gpud_tensor_elements(&call->outputs[0]);
    double *sums = call->host->scratch(call, elements * sizeof *sums);
    if (!sums)
        return GPUD_NO_MEMORY;
    memset(sums, 0, elements * sizeof *sums);

    struct stop_poll poll = {call};
    for (int64_t point = 0; point < r.images * r.points; point++) {
        if (should_stop_after(&poll, r.channels))
            return GPUD_CANCELLED;
        struct cell cell;
        bool is_in_range = find_cell(call, &r, point, &cell);
        double by_x = 0, by_y = 0;
        for (int64_t channel = 0; is_in_range && channel < r.channels; channel++) {
            double grad =
                element_get(&call->inputs[RESAMPLER_GRAD_OUTPUT], point * r.channels + channel);
            double v[RESAMPLER_TAPS];
            for (int i = 0; i < RESAMPLER_TAPS; i++) {
                v[i] = value_at(call, cell.taps[i], channel);
                if (cell.taps[i].first >= 0)
                    sums[cell.taps[i].first + channel] += cell.taps[i].weight * grad;
            }
            by_x += grad * ((1 - cell.down) * (v[1] - v[0]) + cell.down * (v[3] - v[2]));
            by_y += grad * ((1 - cell.right) * (v[2] - v[0]) + cell.right * (v[3] - v[1]));
        }
        element_set(&call->outputs[1], 2 * point, by_x);
        element_set(&call->outputs[1], 2 * point + 1, by_y);
    }
    for (int64_t i = 0; i < elements; i++)
        element_set(&call->outputs[0], i, sums[i]);
    return GPUD_OK;
}
