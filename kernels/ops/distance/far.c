/* Bands whose squared distances need 64 bits: the lower envelope of each row's parabolas. */
#include "kernels/common/element.h"
#include "kernels/ops/distance/bands.h"

static int64_t gap_at(const struct candidate *candidate, int32_t row) {
    int32_t before = candidate->zeros & ((2 << row) - 1), after = candidate->zeros >> row;
    int64_t up = before ? row - (31 - __builtin_clz(before)) : (int64_t)candidate->above + row;
    int64_t down = after ? __builtin_ctz(after) : (int64_t)candidate->below + BAND_ROWS - 1 - row;
    return lesser(up, down);
}

static int64_t height_at(const struct parabola *parabola, int64_t x) {
    return (x - parabola->column) * (x - parabola->column) + parabola->gap_squared;
}

static bool is_lower(const struct parabola *a, const struct parabola *b, int64_t x) {
    return height_at(a, x) < height_at(b, x);
}

/* Returns the depth of the stack. */
static int64_t stack_parabolas(const struct band *band, int32_t row, struct parabola *stack) {
    int64_t depth = 0;
    for (int32_t i = 0; i < band->count; i++) {
        int64_t gap = gap_at(&band->candidates[i], row);
        struct parabola next = {band->candidates[i].column, gap * gap, 0};
        while (depth > 0 && is_lower(&next, &stack[depth - 1], stack[depth - 1].start))
            depth--;
        if (depth > 0) {
            const struct parabola *top = &stack[depth - 1];
            if (!is_lower(&next, top, band->columns - 1))
                continue;
            next.start =
                (height_at(&next, 0) - height_at(top, 0)) / (2 * (next.column - top->column)) + 1;
        }
        stack[depth++] = next;
    }
    return depth;
}

void distance_write_far_band(const struct band *band, const struct distance_view *view,
                             const gpud_tensor *output, int64_t first, struct parabola *stack) {
    for (int32_t row = 0; row < band->rows; row++) {
        int64_t depth = stack_parabolas(band, row, stack);
        for (int64_t x = band->columns - 1; x >= 0; x--) {
            double distance = INFINITY;
            if (depth > 0) {
                const struct parabola *top = &stack[depth - 1];
                distance = distance_root(height_at(top, x), output->dtype == GPUD_F64);
                depth -= x == top->start;
            }
            element_set(output, first + row * view->row_stride + x * view->column_stride, distance);
        }
    }
}
