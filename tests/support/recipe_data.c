#include <float.h>
#include <inttypes.h>

#include "support/recipe.h"

#include "kernels/common/element.h"
#include "kernels/common/tensor.h"

enum style { SIGNED, POSITIVE, HALVES, SPARSE, DENSE, RUNS, RAMP, WARP, HOSTILE, RAW, STYLES };
enum { SPOIL_CHANCE = 216 };

static uint64_t next_bits(uint64_t *state) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return *state ^ *state >> 32;
}

static double next_fraction(uint64_t *state) {
    return (double)(next_bits(state) >> 11) * 0x1p-53;
}

static double hostile_value(uint64_t choice) {
    static const double values[] = {NAN,    INFINITY, DBL_MAX, FLT_MAX,  0x1p63,     0x1p32, 0x1p31,
                                    0x1p30, 0x1p24,   0x1p15,  65504,    0x1p31 - 1, 1e20,   1e-40,
                                    5e-324, 1e-8,     M_PI,    3 * M_PI, 1,          0};
    double value = values[choice / 2 % COUNT_OF(values)];
    return choice % 2 ? -value : value;
}

void fill_with_hostile_values(const gpud_tensor *tensor, uint64_t seed) {
    gpud_tensor parts = tensor_real_parts(tensor);
    for (int64_t i = 0, count = gpud_tensor_elements(&parts); i < count; i++)
        element_set(&parts, i, hostile_value(next_bits(&seed)));
}

static double scale_of(const struct data_recipe *recipe, const struct drawn_call *call) {
    static const double fixed[] = {1, 2, M_PI, 3 * M_PI, 256, 1e-3, 1e4, 1e9, 1e30, 1e-40};
    size_t choice = recipe->scale % (COUNT_OF(fixed) + 2 * RECIPE_LENGTHS);
    return choice < COUNT_OF(fixed) ? fixed[choice]
                                    : (double)call->lengths[choice % RECIPE_LENGTHS];
}

static void fill_in_style(const struct data_recipe *recipe, double scale,
                          const gpud_tensor *parts) {
    static const double identity[] = {1, 0, 0, 0, 1, 0, 0, 0};
    uint64_t state = recipe->seed;
    double chance = exp2(-(double)(recipe->density % 16)), value = 0;
    for (int64_t i = 0, count = gpud_tensor_elements(parts); i < count; i++) {
        double fraction = next_fraction(&state), around_zero = 2 * fraction - 1;
        bool is_chosen = next_fraction(&state) < chance;
        switch (recipe->style % STYLES) {
        case SIGNED:
            value = around_zero * scale;
            break;
        case HALVES:
            value = round(2 * fraction * (scale + 3)) / 2 - 1.5;
            break;
        case SPARSE:
            value = is_chosen ? fraction * scale : 0;
            break;
        case DENSE:
            value = is_chosen ? 0 : 1;
            break;
        case RUNS:
            value = is_chosen ? floor(fraction * scale) : value;
            break;
        case RAMP:
            value = (double)i * scale / (double)count;
            break;
        case WARP: /* Eight numbers of a projective transform, of which the seed picks some. */
            around_zero *= i % 8 > 5 ? chance : i % 8 % 3 == 2 ? scale : 2;
            value = identity[i % 8] + (recipe->seed >> i % 8 & 1 ? around_zero : 0);
            break;
        case HOSTILE:
            value = is_chosen ? hostile_value(next_bits(&state)) : fraction * scale;
            break;
        default:
            value = fraction * scale;
        }
        element_set(parts, i, value);
    }
}

bool recipe_fill(const struct data_recipe *recipe, const struct drawn_call *call,
                 const gpud_tensor *tensor) {
    gpud_tensor parts = tensor_real_parts(tensor);
    int64_t count = gpud_tensor_elements(&parts);
    double scale = scale_of(recipe, call);
    bool is_tame = recipe->style % STYLES < HOSTILE && scale >= 1 && scale <= 300;
    if (recipe->style % STYLES == RAW) {
        uint64_t state = recipe->seed;
        for (size_t i = 0, bytes = gpud_tensor_bytes(tensor); i < bytes; i++)
            ((uint8_t *)tensor->data)[i] = (uint8_t)next_bits(&state);
    } else {
        fill_in_style(recipe, scale, &parts);
    }
    for (size_t i = 0; count && i < RECIPE_SPOILS; i++) {
        if (recipe->spoils[i].chance < SPOIL_CHANCE)
            continue;
        int64_t at = (recipe->spoils[i].position[0] | recipe->spoils[i].position[1] << 8) % count;
        uint8_t value = recipe->spoils[i].value;
        element_set(&parts, recipe->spoils[i].chance % 2 ? count - 1 - at : at,
                    value % 8 ? hostile_value(value / 4) : scale);
        is_tame = false;
    }
    return is_tame;
}

void tensors_like(const gpud_tensor *layouts, size_t count, gpud_tensor *tensors) {
    for (size_t i = 0; i < count; i++)
        tensors[i] = tensor_new(layouts[i].dtype, layouts[i].rank, layouts[i].shape);
}

bool drawn_call_is_tame(const struct drawn_call *call) {
    for (const gpud_attr *attr = call->attrs; attr < call->attrs + call->attr_count; attr++) {
        bool is_real = attr->type == GPUD_ATTR_FLOAT;
        if (strcmp(attr->name, "tol") == 0 ? !is_real || attr->value.real > 1e-5
                                           : is_real && !(fabs(attr->value.real) < 10))
            return false;
    }
    return true;
}

static double largest_of(const gpud_tensor *tensors, size_t count) {
    double largest = 1;
    for (size_t k = 0; k < count; k++) {
        gpud_tensor parts = tensor_real_parts(&tensors[k]);
        for (int64_t i = 0, elements = gpud_tensor_elements(&parts); i < elements; i++)
            largest = fmax(largest, fabs(element_get(&parts, i)));
    }
    return largest;
}

/* Sums can cancel, so errors are measured against the inputs too. */
bool drawn_call_agrees(const struct drawn_call *call, const gpud_tensor *inputs,
                       const gpud_tensor *got, const gpud_tensor *want, struct error *error) {
    for (uint32_t k = 0; k < call->output_count; k++) {
        gpud_tensor a = tensor_real_parts(&got[k]), b = tensor_real_parts(&want[k]);
        bool is_float = dtype_is_float(a.dtype);
        double size = fmax(largest_of(inputs, call->input_count), largest_of(&b, 1));
        /* Integers that were blended may round either way. */
        double slack = is_float ? size / 100
                                : inputs[call->input_count - 1].dtype == GPUD_F32 ||
                                      a.dtype == GPUD_U8 || a.dtype == GPUD_U16;
        for (int64_t i = 0, count = gpud_tensor_elements(&a); i < count; i++) {
            double x = element_get(&a, i), y = element_get(&b, i);
            if (x != y && !(fabs(x - y) <= slack)) {
                fail(error, GPUD_FAILED, "output %u has %.17g at %" PRId64 ", not %.17g", k, x, i,
                     y);
                return false;
            }
        }
    }
    return true;
}
