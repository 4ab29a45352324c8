/* Gives an example's inputs their elements. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/common/element.h"
#include "kernels/common/tensor.h"
#include "kernels/examples/example.h"

enum { MAX_RANGES = 64 };

struct range {
    double least, bound;
    int64_t stride, length; /* Of the axis whose index is added; 0 if none is. */
};

double example_random(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15); /* SplitMix64. */
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (double)((bits ^ bits >> 31) >> 11) * 0x1p-53;
}

gpud_tensor real_parts(const gpud_tensor *tensor) {
    if (tensor->dtype != GPUD_C64 && tensor->dtype != GPUD_C128)
        return *tensor;
    gpud_dtype part = tensor->dtype == GPUD_C64 ? GPUD_F32 : GPUD_F64;
    return (gpud_tensor){tensor->data, part, 1, {2 * gpud_tensor_elements(tensor)}};
}

/* Reads LEAST[..BOUND][@AXIS], and cuts `text` up. */
static bool read_range(char *text, const gpud_tensor *tensor, struct range *range) {
    *range = (struct range){0};
    char *axis_text = text;
    strsep(&axis_text, "@");
    if (axis_text) {
        double axis;
        if (!parse_real(axis_text, &axis) || !(axis >= 0 && axis < tensor->rank))
            return false;
        range->length = tensor->shape[(int)axis];
        range->stride = 1;
        for (uint32_t later = (uint32_t)axis + 1; later < tensor->rank; later++)
            range->stride *= tensor->shape[later];
    }
    char *dots = strstr(text, "..");
    if (dots)
        *dots = '\0';
    return parse_real(text, &range->least) && parse_real(dots ? dots + 2 : text, &range->bound) &&
           (!dots || (range->least < range->bound && isfinite(range->bound - range->least)));
}

/* Returns how many there are, or 0 if one is not valid. */
static size_t read_ranges(const char *text, const gpud_tensor *tensor, struct range *ranges) {
    char copy[EXAMPLE_TEXT_BYTES];
    snprintf(copy, sizeof copy, "%s", text);
    size_t count = 0;
    for (char *rest = copy, *item; (item = strsep(&rest, ","));) {
        if (count == MAX_RANGES || !read_range(item, tensor, &ranges[count++]))
            return 0;
    }
    return count;
}

static bool fill(const gpud_tensor *tensor, const char *text, uint64_t *state) {
    gpud_tensor parts = real_parts(tensor);
    bool is_float = dtype_is_float(parts.dtype);
    const char *usual = is_float ? "-1..1" : parts.dtype == GPUD_BOOL ? "0..2" : "0..100";
    struct range ranges[MAX_RANGES];
    size_t count = read_ranges(text ? text : usual, tensor, ranges);
    int64_t elements = gpud_tensor_elements(tensor), width = parts.dtype == tensor->dtype ? 1 : 2;
    for (int64_t i = 0, next = 0; count && i < elements; i++) {
        const struct range *range = &ranges[next];
        next = next + 1 < (int64_t)count ? next + 1 : 0;
        for (int64_t part = 0; part < width; part++) {
            double value = range->least;
            if (range->bound > range->least)
                value += (range->bound - range->least) * example_random(state);
            if (range->length)
                value += (double)(i / range->stride % range->length);
            element_set(&parts, width * i + part, is_float ? value : floor(value));
        }
    }
    return count > 0;
}

bool example_fill(struct example *example, uint64_t seed) {
    uint64_t state = seed;
    for (size_t i = 0; i < example->input_count; i++) {
        gpud_tensor *input = &example->inputs[i];
        if (!input->data && !(input->data = malloc(gpud_tensor_bytes(input) + 1))) {
            snprintf(example->problem, sizeof example->problem, "out of memory");
            return false;
        }
        if (!fill(input, example->ranges[i], &state)) {
            snprintf(example->problem, sizeof example->problem,
                     "the values \"%.60s\" must be at most %d such as 3, -1..1 or 0..2@AXIS",
                     example->ranges[i], MAX_RANGES);
            return false;
        }
    }
    return true;
}

void example_free(struct example *example) {
    for (size_t i = 0; i < example->input_count; i++) {
        free(example->inputs[i].data);
        example->inputs[i].data = NULL;
    }
}
