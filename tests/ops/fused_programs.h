/* Random programs of the fused operator, with their inputs and tolerances, for op_check().
 *
 * A rounding error inside a program could grow without bound, or flip a comparison. So a program
 * uses only functions that give the same bits everywhere, except for its last step, which may be
 * one inexact function or reductions of bounded values. */
#ifndef GPUD_TESTS_FUSED_PROGRAMS_H
#define GPUD_TESTS_FUSED_PROGRAMS_H

#include <math.h>
#include <stdio.h>

#include "kernels/common/element.h"
#include "kernels/common/tensor.h"
#include "support/op_check.h"

enum { DRAWN_RANK = 4, DRAWN_INPUTS = 12, DRAWN_BYTES = 4096 };

struct drawn_program {
    struct op_case test;
    char text[DRAWN_BYTES + 64], body[DRAWN_BYTES];
    int length, input_count, rank;
    int64_t shape[DRAWN_RANK]; /* The loop's. */
    bool has_special_values;
};

/* Narrow types are rarer than those that programs compute in. */
static const gpud_dtype drawn_dtypes[] = {GPUD_BOOL, GPUD_I8,  GPUD_U8,  GPUD_I16,  GPUD_U16,
                                          GPUD_I32,  GPUD_U32, GPUD_I64, GPUD_U64,  GPUD_F16,
                                          GPUD_BF16, GPUD_F32, GPUD_F32, GPUD_F32,  GPUD_F32,
                                          GPUD_F64,  GPUD_F64, GPUD_C64, GPUD_C128, GPUD_C64};

#define PICK_TEXT(...) RANDOM_PICK(((const char *[]){__VA_ARGS__}))

static inline bool is_complex_dtype(gpud_dtype dtype) {
    return dtype == GPUD_C64 || dtype == GPUD_C128;
}

/* Text that does not fit is cut, so that the program is refused and drawn again. */
__attribute__((format(printf, 2, 3))) static inline void append(struct drawn_program *d,
                                                                const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    d->length +=
        vsnprintf(d->body + d->length, (size_t)(DRAWN_BYTES - d->length), format, arguments);
    d->length = d->length < DRAWN_BYTES ? d->length : DRAWN_BYTES - 1;
    va_end(arguments);
}

static inline void draw_data(const struct drawn_program *d, const gpud_tensor *input) {
    static const double special[] = {0,   -0.0,  1,     -1,     0.5,      2.5,       65520,
                                     3e9, -1e19, 1e-40, 1e-310, INFINITY, -INFINITY, NAN};
    gpud_tensor x = tensor_real_parts(input);
    if (!dtype_is_float(x.dtype) && d->has_special_values) {
        for (size_t i = 0; i < gpud_tensor_bytes(&x); i++)
            ((uint8_t *)x.data)[i] =
                (uint8_t)(random_int(0, 1) ? random_int(-1, 0) : random_int(0, 255));
        return;
    }
    bool is_signed = x.dtype != GPUD_BOOL && dtype_name(x.dtype)[0] != 'u';
    tensor_randomize(&x, is_signed ? -8 : 0, x.dtype == GPUD_BOOL ? 2 : 8);
    int64_t count = gpud_tensor_elements(&x);
    for (int64_t i = 0; d->has_special_values && count && i < 1 + count / 50; i++)
        element_set(&x, random_int(0, count - 1), RANDOM_PICK(special));
}

/* Writes the name of a new input. */
static inline void draw_input(struct drawn_program *d, gpud_dtype dtype, int rank,
                              const int64_t *shape) {
    gpud_tensor *input = &d->test.inputs[d->input_count];
    *input = tensor_new(dtype, (uint32_t)rank, shape);
    draw_data(d, input);
    append(d, "x%d", d->input_count++);
}

static inline void append_tuple(struct drawn_program *d, const int64_t *values, int count) {
    append(d, "(");
    for (int k = 0; k < count; k++)
        append(d, "%d,", (int)values[k]);
    append(d, ")");
}

static inline void draw_slices(struct drawn_program *d, gpud_dtype dtype, int64_t *shape) {
    int64_t steps[DRAWN_RANK] = {0}, starts[DRAWN_RANK] = {0}, odd = random_int(0, d->rank - 1);
    for (int k = 0; k < d->rank; k++) {
        steps[k] = k == odd ? RANDOM_PICK(((int[]){1, -1, 2, 3, 4, 5, -2})) : 1;
        starts[k] = random_int(0, 1);
        shape[k] =
            starts[k] + (shape[k] ? (shape[k] - 1) * (steps[k] < 0 ? -steps[k] : steps[k]) + 1 : 0);
    }
    draw_input(d, dtype, d->rank, shape);
    for (int k = 0; k < d->rank; k++)
        append(d, "%s%d::%d", k ? "," : "[", (int)(steps[k] < 0 ? -1 - starts[k] : starts[k]),
               (int)steps[k]);
    append(d, "]");
}

static inline void draw_transpose(struct drawn_program *d, gpud_dtype dtype, int64_t *shape) {
    int64_t axes[DRAWN_RANK] = {0};
    for (int k = 0; k < d->rank; k++) {
        int64_t other = random_int(0, k);
        axes[k] = axes[other];
        axes[other] = k;
    }
    for (int k = 0; k < d->rank; k++)
        shape[axes[k]] = d->shape[k];
    append(d, "transpose(");
    draw_input(d, dtype, d->rank, shape);
    append(d, ",");
    append_tuple(d, axes, d->rank);
    append(d, ")");
}

/* Half of the padded arrays are also reversed or thinned along an axis. */
static inline void draw_pad(struct drawn_program *d, gpud_dtype dtype, int64_t *shape) {
    int64_t widths[2][DRAWN_RANK], odd = random_int(0, d->rank - 1);
    int step = RANDOM_PICK(((int[]){1, 1, 1, -1, 2, -3}));
    shape[odd] *= step < 0 ? -step : step;
    for (int k = 0; k < d->rank; k++) {
        for (int side = 0; side < 2; side++) {
            widths[side][k] = shape[k] && random_int(0, 1) ? random_int(0, shape[k] - 1) : 0;
            shape[k] -= widths[side][k];
        }
    }
    append(d, "pad(");
    draw_input(d, dtype, d->rank, shape);
    for (int side = 0; side < 2; side++) {
        append(d, ",");
        append_tuple(d, widths[side], d->rank);
    }
    append(d, ",mode=%s)[%.*s::%d]", PICK_TEXT("constant", "edge", "wrap", "reflect", "symmetric"),
           (int)(2 * odd), ":,:,:,", step);
}

/* An array of the loop's shape, or of one that broadcasts to it. */
static inline void draw_view(struct drawn_program *d, gpud_dtype dtype) {
    int64_t shape[DRAWN_RANK];
    memcpy(shape, d->shape, sizeof shape);
    int axis = (int)random_int(0, d->rank - 1);
    switch (d->input_count + 2 > DRAWN_INPUTS ? 0 : random_int(0, 13)) {
    case 0:
        append(d, "%s",
               PICK_TEXT("arange(s)", "uniform(7,s)", "uniform(-1,s,float32)", "normal(5,s)",
                         "normal(1<<40,s,float32)"));
        break;
    case 1:
    case 2:
        for (int k = 0; k < d->rank; k++)
            shape[k] = random_int(0, 1) ? shape[k] : 1;
        axis = (int)random_int(0, d->rank);
        draw_input(d, dtype, d->rank - axis, shape + axis);
        break;
    case 3:
    case 4:
        draw_slices(d, dtype, shape);
        break;
    case 5:
    case 6:
        draw_transpose(d, dtype, shape);
        break;
    case 7:
        draw_pad(d, dtype, shape);
        break;
    case 8:
        append(d, "roll(");
        draw_input(d, dtype, d->rank, shape);
        append(d, ",%d,%d)", (int)random_int(-2 * shape[axis], 2 * shape[axis]), axis);
        break;
    case 9:
        append(d, "concatenate(");
        shape[axis] = random_int(0, shape[axis]);
        draw_input(d, dtype, d->rank, shape);
        append(d, ",");
        shape[axis] = d->shape[axis] - shape[axis];
        draw_input(d, dtype, d->rank, shape);
        append(d, ",axis=%d)", axis);
        break;
    default:
        draw_input(d, dtype, d->rank, shape);
    }
}

/* In a form, each @ is an operand of the same dtype, and each $ one of any real dtype. */
static inline const char *draw_exact_form(gpud_dtype dtype) {
    if (dtype == GPUD_BOOL)
        return PICK_TEXT("@&@", "@|@", "@^@", "~@", "$<$", "$<=$", "$==$", "$!=$", "isnan($)",
                         "isfinite($)", "where(@,@,@)");
    if (!random_int(0, 2))
        return PICK_TEXT("@+@", "@-@", "@*@", "-@", "@*3", "2-@", "$", "where(@<@,@,1)",
                         "where(@<=@,2,@)", "where(@==@,@,@)", "where($,@,@)");
    if (is_complex_dtype(dtype))
        return PICK_TEXT("@*@", "conj(@)*@", "@/@", "@+@", "@*$", "complex($,$)", "@**2");
    if (dtype_is_float(dtype))
        return PICK_TEXT("@/@", "@*@+@", "@*@-@*@", "(@-@)*@", "(@-0.5)/@", "sqrt(@)", "abs(@)",
                         "minimum(@,@)", "maximum(@,@)", "clip(@,-1,2)", "floor(@)", "ceil(@)",
                         "trunc(@)", "rint(@)", "@//@", "@%@", "copysign(@,fmax(@,-1))", "sign(@)");
    return PICK_TEXT("@&@", "@|@", "@^@", "~@", "@<<@", "@>>@", "@//@", "@%@", "@//3", "fmod(@,@)",
                     "@**3", "abs(@)", "minimum(@,@)", "maximum(@,@)", "sign(@)");
}

static inline void draw_form(struct drawn_program *d, const char *form, gpud_dtype dtype,
                             int depth);

static inline void draw_expression(struct drawn_program *d, gpud_dtype dtype, int depth) {
    append(d, "%s(", dtype_name(dtype));
    if (depth > 0 && random_int(0, 3))
        draw_form(d, draw_exact_form(dtype), dtype, depth - 1);
    else
        draw_view(d, random_int(0, 3) ? dtype : RANDOM_PICK(drawn_dtypes));
    append(d, ")");
}

static inline void draw_form(struct drawn_program *d, const char *form, gpud_dtype dtype,
                             int depth) {
    for (; *form; form++) {
        gpud_dtype own =
            *form == '$' ? drawn_dtypes[random_int(0, COUNT_OF(drawn_dtypes) - 4)] : dtype;
        if (*form == '@' || *form == '$')
            draw_expression(d, own, depth);
        else
            append(d, "%c", *form);
    }
}

static inline double epsilon_of(gpud_dtype dtype) {
    return dtype == GPUD_F64 || dtype == GPUD_C128 ? 0x1p-52 : 0x1p-23;
}

static inline void draw_inexact_function(struct drawn_program *d) {
    gpud_dtype dtype = random_int(0, 1) ? GPUD_F32 : GPUD_F64;
    draw_form(d,
              PICK_TEXT("exp(@)", "exp2(@)", "expm1(@)", "log(@)", "log2(@)", "log10(@)",
                        "log1p(@)", "sin(@)", "cos(@)", "tan(@)", "sinh(@)", "cosh(@)", "tanh(@)",
                        "arcsin(@)", "arccos(@)", "arctan(@)", "arcsinh(@)", "arccosh(@)",
                        "arctanh(@)", "cbrt(@)", "hypot(@,@)", "arctan2(@,fmax(@,-9))", "@**@",
                        "@**0.8", "@**3"),
              dtype, 1);
    d->test.rtol = 8 * epsilon_of(dtype);
    d->test.atol = dtype == GPUD_F32 ? 0x1p-147 : 0x1p-1072;
}

/* The float terms lie from 1 to 17, or are NaN, so nothing cancels and a relative tolerance holds.
 */
static inline void draw_reductions(struct drawn_program *d) {
    gpud_dtype dtype = RANDOM_PICK(drawn_dtypes);
    bool is_complex = is_complex_dtype(dtype), is_float = is_complex || dtype_is_float(dtype);
    int64_t axes[DRAWN_RANK];
    int count = 0;
    for (int k = 0; k < d->rank; k++) {
        if (random_int(0, 1))
            axes[count++] = k;
    }
    append(d, "a=");
    append_tuple(d, axes, count);
    append(d, ";y=broadcast_to(");
    draw_expression(d, dtype, (int)random_int(0, 2));
    append(d, ",s);z=%s;",
           is_complex ? "complex(clip(real(y),-8,8)+9,clip(imag(y),-8,8)+9)"
           : is_float ? "clip(y,-8,8)+9"
                      : "y");
    bool is_exact = !is_complex && random_int(0, 1);
    for (int64_t results = random_int(1, 3); results > 0; results--) {
        append(d, "%s,",
               is_exact ? PICK_TEXT("min(y,a)", "max(y,a)", "argmin(y,a)", "argmax(y,a)",
                                    "any(y,a)", "all(y,a)")
               : !is_float
                   ? PICK_TEXT("sum(y,a)", "prod(y|1,a)", "vdot(y,y,a)")
                   : PICK_TEXT("sum(z,a)", "mean(z,a,keepdims=True)", "var(z,a)", "std(z,a,ddof=1)",
                               "norm(z,a)", "vdot(z,z,a)", "prod(1+real(z)/65536,a)"));
    }
    if (!random_int(0, 3))
        append(d, "y,");
    d->length--;
    if (is_float && !is_exact)
        d->test.rtol = dtype == GPUD_F16                         ? 0x1p-10
                       : dtype == GPUD_BF16                      ? 0x1p-7
                       : dtype == GPUD_F64 || dtype == GPUD_C128 ? 1e-12
                                                                 : 2e-6;
}

/* Axes are short or long, so that every order of the two occurs. */
static inline void draw_loop(struct drawn_program *d, int64_t most_elements) {
    d->rank = (int)random_int(1, DRAWN_RANK);
    for (int k = 0; k < d->rank; k++) {
        int64_t other = random_int(0, k), length;
        if (k == d->rank - 1 && random_int(0, 3))
            length = random_int(1, most_elements);
        else
            length = random_int(1, RANDOM_PICK(((int[]){4, 4, 20, 150})));
        length = length < most_elements ? length : most_elements;
        length = length > 32 && !random_int(0, 3) ? length / 32 * 32 : length;
        most_elements /= length;
        d->shape[k] = d->shape[other];
        d->shape[other] = random_int(0, 99) ? length : 0;
    }
    append(d, "s=");
    append_tuple(d, d->shape, d->rank);
    append(d, ";");
}

/* The case points into `d`, and its tensors last until tensors_free(). It may be one to refuse. */
static inline void draw_any_program(struct drawn_program *d, int64_t most_elements) {
    *d = (struct drawn_program){.test = {"fused"}, .has_special_values = !random_int(0, 2)};
    draw_loop(d, most_elements);
    int64_t ending = random_int(0, 9);
    if (ending < 4)
        draw_reductions(d);
    for (int64_t i = ending < 4 ? 0 : ending == 9 ? 3 : 1; i > 0; i--) {
        append(d, "broadcast_to(");
        if (ending == 4)
            draw_inexact_function(d);
        else
            draw_expression(d, RANDOM_PICK(drawn_dtypes), (int)random_int(0, ending == 9 ? 1 : 3));
        append(d, i > 1 ? ",s)," : ",s)");
    }
    int at = 0;
    for (int i = 0; i < d->input_count; i++)
        at += sprintf(d->text + at, "%sx%d", i ? "," : "", i);
    sprintf(d->text + at, ":%.*s", d->length, d->body);
    d->test.attrs[0] = (gpud_attr){"program", GPUD_ATTR_TEXT, .value.text = d->text};
}

/* One that the operator takes, whose loop has at most `most_elements`. Frees all other tensors. */
static inline const struct op_case *draw_program(struct drawn_program *d, int64_t most_elements) {
    for (int tries = 0; tries < 50; tries++) {
        tensors_free();
        draw_any_program(d, most_elements);
        if (op_accepts(&d->test))
            return &d->test;
    }
    fail_msg("50 programs in a row were refused; the last is %s", d->text);
}

#endif
