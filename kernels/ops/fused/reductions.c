/* The reductions: their operands, dtypes and last steps. */
#include "kernels/common/tensor.h"
#include "kernels/ops/fused/compiler.h"

enum { DIVIDES = 1, TAKES_ROOT = 2, OF_BOOLS = 4, OF_SQUARES = 8, OF_PRODUCTS = 16 };

static const struct reduction {
    const char *name;
    uint8_t kind, flags;
} reductions[] = {{"sum", FUSED_SUM},
                  {"prod", FUSED_PRODUCT},
                  {"mean", FUSED_SUM, DIVIDES},
                  {"var", FUSED_VARIANCE, DIVIDES},
                  {"std", FUSED_VARIANCE, DIVIDES | TAKES_ROOT},
                  {"norm", FUSED_SUM, OF_SQUARES | TAKES_ROOT},
                  {"vdot", FUSED_SUM, OF_PRODUCTS},
                  {"min", FUSED_MIN},
                  {"max", FUSED_MAX},
                  {"argmin", FUSED_ARGMIN},
                  {"argmax", FUSED_ARGMAX},
                  {"all", FUSED_MIN, OF_BOOLS},
                  {"any", FUSED_MAX, OF_BOOLS}};

/* Returns the values to be reduced, and sets the output's kind and result. */
static struct term prepare(struct compiler *c, const struct reduction *r, struct term *terms,
                           struct fused_output *output) {
    struct term x = terms[0];
    if (r->flags & OF_BOOLS)
        x = fused_as(c, x, FUSED_BOOL);
    if (r->flags & (DIVIDES | OF_SQUARES) && !fused_is_float(x.type))
        x = fused_as(c, x, FUSED_F64);
    if (r->flags & OF_PRODUCTS) {
        fused_require_array(c, &terms[1]);
        fused_promote(&x, &terms[1]);
        struct term like = x;
        like.type = x.type >= FUSED_F16 ? FUSED_F32 : x.type;
        struct term pair[] = {fused_convert(c, terms[0], &like), fused_convert(c, terms[1], &like)};
        output->result = x.type;
        output->kind = x.type == FUSED_BOOL ? FUSED_MAX : FUSED_SUM;
        x = fused_expand(c, x.is_complex ? "conj(a)*b" : "a*b", "ab", pair);
        return fused_is_float(x.type) || x.type == FUSED_BOOL ? x : fused_as(c, x, FUSED_I64);
    }
    if (r->kind <= FUSED_PRODUCT && !fused_is_float(x.type))
        x = fused_as(c, x, fused_is_signed(x.type) || x.type == FUSED_BOOL ? FUSED_I64 : FUSED_U64);
    output->result = r->kind >= FUSED_ARGMIN ? FUSED_I64 : x.type;
    if (!(r->flags & OF_SQUARES))
        return x;
    x = x.is_complex ? x : fused_as(c, x, fused_register_type(x.type));
    return fused_expand(c, x.is_complex ? "x=real(a);y=imag(a);x*x+y*y" : "a*a", "a", &x);
}

static struct term reduce(struct compiler *c, const struct reduction *r,
                          const struct arguments *arguments) {
    struct term terms[4] = {0};
    int operands = r->flags & OF_PRODUCTS ? 2 : 1;
    const char *parameters = r->kind == FUSED_VARIANCE ? "x axes keepdims ddof" : "x axes keepdims";
    fused_bind(c, arguments, operands == 2 ? "x y axes keepdims" : parameters, operands, terms);
    fused_require_array(c, &terms[0]);
    struct fused_output output = {r->kind, .takes_root = r->flags & TAKES_ROOT, .divisor = 1};
    struct term x = prepare(c, r, terms, &output);
    if (x.is_complex && output.kind >= FUSED_MIN)
        fused_refuse(c, "%s does not take %s", r->name, dtype_name(fused_dtype(x.type, true)));
    x.axes = (uint8_t)fused_axes(c, &terms[operands], x.rank);
    x.keeps_axes = terms[operands + 1].kind && fused_constant(c, &terms[operands + 1], "keepdims");

    double count = 1;
    for (int k = 0; k < x.rank; k++)
        count *= x.axes >> k & 1 ? (double)x.shape[k] : 1;
    if (count == 0 && r->kind >= FUSED_MIN && !(r->flags & OF_BOOLS))
        fused_refuse(c, "%s has no value over an empty axis", r->name);
    if (r->kind == FUSED_VARIANCE && terms[3].kind)
        count -= (double)fused_constant(c, &terms[3], "ddof");
    if (r->flags & DIVIDES)
        output.divisor = count < 0 ? 0 : count;
    x.kind = TERM_REDUCTION;
    x.output = output;
    return x;
}

bool fused_call_reduction(struct compiler *c, const struct arguments *arguments,
                          struct term *result) {
    for (size_t i = 0; i < sizeof reductions / sizeof *reductions; i++) {
        if (word_is(arguments->function, reductions[i].name)) {
            *result = reduce(c, &reductions[i], arguments);
            return true;
        }
    }
    return false;
}
