/* The element-wise functions: their dtypes, and their meaning in real instructions. */
#include "kernels/common/tensor.h"
#include "kernels/ops/fused/compiler.h"

/* The dtype that a function computes in, given its operands' common one. */
enum rule {
    SAME,
    NO_BOOL,
    BOOL_AS_INT8,
    BITWISE,
    SHIFT,
    FLOAT,    /* An integer becomes the least float that holds it. */
    QUOTIENT, /* An integer becomes float64. */
    ROUNDING, /* An integer is the result already. */
    COMPARISON,
    LOGICAL
};

/* A function of real numbers is the definition `real`, or else the instruction `opcode`.
 * Definitions call the operands a, b and c, and the parts of complex ones a = x + yj, b = u + vj.
 */
struct function {
    const char *name;
    uint8_t operands, rule, opcode;
    const char *of_complex, *real;
};

static const struct function functions[] = {
    {"add", 2, SAME, FUSED_ADD, "complex(x+u,y+v)"},
    {"subtract", 2, NO_BOOL, FUSED_SUBTRACT, "complex(x-u,y-v)"},
    {"multiply", 2, SAME, FUSED_MULTIPLY, "complex(x*u-y*v,x*v+y*u)"},
    /* Smith's method, which does not overflow before the quotient does. */
    {"divide", 2, QUOTIENT, FUSED_DIVIDE,
     "m=abs(u)>=abs(v);p=where(m,u,v);q=where(m,v,u);r=where(p==0,0,q/p);s=1/(p+q*r+0);"
     "complex(where(m,x+y*r,x*r+y)*s,where(m,y-x*r,y*r-x)*s)"},
    {"negative", 1, NO_BOOL, FUSED_NEGATIVE, "complex(-x,-y)"},
    {"equal", 2, COMPARISON, FUSED_EQUAL, "(x==u)&(y==v)"},
    {"not_equal", 2, COMPARISON, FUSED_NOT_EQUAL, "(x!=u)|(y!=v)"},
    {"less", 2, COMPARISON, FUSED_LESS, "(x<u)&(y==y)&(v==v)|(x==u)&(y<v)"},
    {"less_equal", 2, COMPARISON, FUSED_LESS_EQUAL, "(x<u)&(y==y)&(v==v)|(x==u)&(y<=v)"},
    {"abs", 1, SAME, FUSED_ABS, "hypot(x,y)"},
    {"conj", 1, BOOL_AS_INT8, 0, "complex(x,-y)", "a"},
    {"real", 1, SAME, 0, "x", "a"},
    {"imag", 1, SAME, 0, "y", "where(False,a,False)"},
    {"angle", 1, FLOAT, 0, "arctan2(y,x)", "arctan2(0,a)"},
    {"minimum", 2, SAME, FUSED_MINIMUM, "where(isnan(a)|(a<=b),a,b)"},
    {"maximum", 2, SAME, FUSED_MAXIMUM, "where(isnan(a)|(a>=b),a,b)"},
    {"fmin", 2, SAME, 0, "where(isnan(b)|(a<=b),a,b)", "where(isnan(b)|(a<=b),a,b)"},
    {"fmax", 2, SAME, 0, "where(isnan(b)|(a>=b),a,b)", "where(isnan(b)|(a>=b),a,b)"},
    {"clip", 3, SAME, 0, NULL, "minimum(maximum(a,b),c)"},
    {"floor_divide", 2, BOOL_AS_INT8, FUSED_FLOOR_DIVIDE},
    {"remainder", 2, BOOL_AS_INT8, FUSED_REMAINDER},
    {"fmod", 2, BOOL_AS_INT8, FUSED_FMOD},
    {"power", 2, BOOL_AS_INT8, FUSED_POWER,
     "where(b==0,1,where(a==0,where(u>0,0,complex(nan,nan)),exp(b*log(complex128(a)))))"},
    {"square", 1, BOOL_AS_INT8, 0, "a*a", "a*a"},
    {"sign", 1, NO_BOOL, 0, "h=abs(a);where(h==0,0,complex(x/h,y/h))",
     "where(a>0,1,where(a<0,-1,abs(a)))"},
    {"bitwise_and", 2, BITWISE, FUSED_AND},
    {"bitwise_or", 2, BITWISE, FUSED_OR},
    {"bitwise_xor", 2, BITWISE, FUSED_XOR},
    {"invert", 1, BITWISE, 0, NULL, "-a-1"},
    {"left_shift", 2, SHIFT, FUSED_LEFT_SHIFT},
    {"right_shift", 2, SHIFT, FUSED_RIGHT_SHIFT},
    {"logical_and", 2, LOGICAL, FUSED_AND},
    {"logical_or", 2, LOGICAL, FUSED_OR},
    {"logical_xor", 2, LOGICAL, FUSED_XOR},
    {"logical_not", 1, LOGICAL, 0, NULL, "a^True"},
    {"isnan", 1, COMPARISON, 0, "a!=a", "a!=a"},
    {"isinf", 1, COMPARISON, 0, "isinf(x)|isinf(y)", "abs(a)==inf"},
    {"isfinite", 1, COMPARISON, 0, "isfinite(x)&isfinite(y)", "abs(a)<inf"},
    {"signbit", 1, COMPARISON, 0, NULL, "copysign(1,a)<0"},
    {"copysign", 2, FLOAT, FUSED_COPYSIGN},
    {"arctan2", 2, FLOAT, FUSED_ARCTAN2},
    {"hypot", 2, FLOAT, FUSED_HYPOT},
    {"floor", 1, ROUNDING, FUSED_FLOOR},
    {"ceil", 1, ROUNDING, FUSED_CEIL},
    {"trunc", 1, ROUNDING, FUSED_TRUNC},
    {"rint", 1, FLOAT, FUSED_RINT, "complex(rint(x),rint(y))"},
    /* Operands are scaled by 1/4 or 2^24 first, so that the sum neither overflows nor underflows.
     */
    {"sqrt", 1, FLOAT, FUSED_SQRT,
     "m=maximum(abs(x),abs(y))>1;k=where(m,0.25,imag(x)+16777216);"
     "t=sqrt((abs(x*k)+hypot(x*k,y*k))*0.5)/sqrt(k);t=where(isinf(y),inf,t);"
     "s=where(isinf(y),inf,where(t==0,0,abs(y)/(2*t)));"
     "complex(where(x>=0,t,s),copysign(where(x>=0,s,t),y))"},
    {"exp", 1, FLOAT, FUSED_EXP, "e=exp(x);complex(e*cos(y),where(y==0,y,e*sin(y)))"},
    {"exp2", 1, FLOAT, FUSED_EXP2, "k=0.6931471805599453;exp(complex(float64(x)*k,float64(y)*k))"},
    {"expm1", 1, FLOAT, FUSED_EXPM1, "s=sin(y/2);complex(expm1(x)*cos(y)-2*s*s,exp(x)*sin(y))"},
    {"log", 1, FLOAT, FUSED_LOG, "complex(log(hypot(float64(x),y)),arctan2(y,x))"},
    {"log2", 1, FLOAT, FUSED_LOG2, "w=log(a);k=1.4426950408889634;complex(real(w)*k,imag(w)*k)"},
    {"log10", 1, FLOAT, FUSED_LOG10, "w=log(a);k=0.4342944819032518;complex(real(w)*k,imag(w)*k)"},
    {"log1p", 1, FLOAT, FUSED_LOG1P, "log(complex(float64(x)+1,y))"},
    {"sin", 1, FLOAT, FUSED_SIN, "w=sinh(complex(-y,x));complex(imag(w),-real(w))"},
    {"cos", 1, FLOAT, FUSED_COS, "cosh(complex(-y,x))"},
    {"tan", 1, FLOAT, FUSED_TAN, "w=tanh(complex(-y,x));complex(imag(w),-real(w))"},
    {"sinh", 1, FLOAT, FUSED_SINH, "complex(sinh(x)*cos(y),where(y==0,y,cosh(x)*sin(y)))"},
    {"cosh", 1, FLOAT, FUSED_COSH, "complex(cosh(x)*cos(y),where(y==0,y,sinh(x)*sin(y)))"},
    /* Kahan's formula. */
    {"tanh", 1, FLOAT, FUSED_TANH,
     "t=tan(float64(y));s=sinh(clip(float64(x),-300,300));p=(1+t*t)*s;d=1+p*s;"
     "complex(p*sqrt(1+s*s)/d,t/d)"},
    {"cbrt", 1, FLOAT, FUSED_CBRT},
    {"arcsin", 1, FLOAT, FUSED_ARCSIN},
    {"arccos", 1, FLOAT, FUSED_ARCCOS},
    {"arctan", 1, FLOAT, FUSED_ARCTAN},
    {"arcsinh", 1, FLOAT, FUSED_ARCSINH},
    {"arccosh", 1, FLOAT, FUSED_ARCCOSH},
    {"arctanh", 1, FLOAT, FUSED_ARCTANH},
};

static int least_float(int type) {
    if (fused_is_float(type))
        return type;
    return fused_bits(type) == 8 ? FUSED_F16 : fused_bits(type) == 16 ? FUSED_F32 : FUSED_F64;
}

static bool is_integer(const struct term *x) {
    return !fused_is_float(x->type) && x->type != FUSED_BOOL;
}

/* Whether `x` is anything but a written integer that the integer type cannot hold. */
static bool fits(struct compiler *c, const struct term *x, int type) {
    if (!x->is_weak || !is_integer(x) || fused_is_float(type) || type == FUSED_BOOL)
        return true;
    fused_value value = c->nodes[x->parts[0]].constant;
    int bits = fused_bits(type) - fused_is_signed(type);
    if (x->type == FUSED_I64 && value.i64 < 0)
        return fused_is_signed(type) && !(~value.u64 >> bits);
    return bits == 64 || !(value.u64 >> bits);
}

/* The operands' broadcast shape and common dtype. */
static struct term unite(struct compiler *c, int count, const struct term *operands) {
    struct term common = operands[0];
    for (int i = 0; i < count; i++) {
        fused_require_array(c, &operands[i]);
        if (i > 0) {
            fused_promote(&common, &operands[i]);
            fused_broadcast(c, &common, &operands[i]);
        }
    }
    return common;
}

static struct term convert_checked(struct compiler *c, const struct term *x,
                                   const struct term *like) {
    if (!fits(c, x, like->type))
        fused_refuse(c, "the integer %.17g is out of range for %s",
                     c->nodes[fused_as(c, *x, FUSED_F64).parts[0]].constant.f64,
                     dtype_name(fused_dtype(like->type, false)));
    return fused_convert(c, *x, like);
}

static void follow_rule(struct compiler *c, const struct function *f, const struct term *operands,
                        struct term *common) {
    bool is_bool = common->type == FUSED_BOOL, is_float = fused_is_float(common->type);
    if ((f->rule == NO_BOOL && is_bool) || ((f->rule == BITWISE || f->rule == SHIFT) && is_float) ||
        (common->is_complex && !f->of_complex && f->rule != LOGICAL))
        fused_refuse(c, "%s does not take %s", f->name,
                     dtype_name(fused_dtype(common->type, common->is_complex)));
    if (is_bool && (f->rule == BOOL_AS_INT8 || f->rule == SHIFT))
        common->type = FUSED_I8;
    if (f->rule == QUOTIENT && !is_float)
        common->type = FUSED_F64;
    if (f->rule == LOGICAL) {
        common->type = FUSED_BOOL;
        common->is_complex = false;
    }
    if (f->rule != FLOAT || is_float)
        return;
    const struct term *last = &operands[f->operands - 1];
    int wider =
        fused_bits(operands[0].type) > fused_bits(last->type) ? operands[0].type : last->type;
    common->type =
        (uint8_t)least_float(operands[0].is_weak || last->is_weak ? common->type : wider);
}

/* NumPy compares integers exactly, even where no integer dtype holds both. */
static bool compare_exactly(struct compiler *c, const struct function *f,
                            const struct term *operands, struct term *common) {
    const struct term *a = &operands[0], *b = &operands[1];
    if (!is_integer(a) || !is_integer(b) ||
        (is_integer(common) && fits(c, a, common->type) && fits(c, b, common->type)))
        return false;
    if (a->type != FUSED_U64 && b->type != FUSED_U64) {
        common->type = FUSED_I64;
        return false;
    }
    struct term wide[2] = {fused_as(c, *a, FUSED_U64), fused_as(c, *b, FUSED_U64)};
    bool if_negative =
        f->opcode == FUSED_NOT_EQUAL || (f->opcode != FUSED_EQUAL && a->type != FUSED_U64);
    struct term terms[] = {a->type == FUSED_U64 ? *b : *a,
                           fused_number(c, FUSED_BOOL, (fused_value){if_negative}),
                           fused_function(c, f->name, 2, wide)};
    *common = fused_expand(c, "where(s<0,n,r)", "snr", terms);
    return true;
}

/* Cheaper or more exact definitions for some dtypes and constants. */
static const char *special_case(struct compiler *c, const struct function *f,
                                const struct term *operands, const struct term *common) {
    bool is_float = fused_is_float(common->type);
    if (!is_float && f->rule == ROUNDING)
        return "a";
    if (common->type == FUSED_BOOL && !strcmp(f->name, "invert"))
        return "a^True";
    if (!is_float && !strcmp(f->name, "sign"))
        return "minimum(maximum(a,0),1)-(a<0)";
    if (f->opcode != FUSED_POWER || operands[1].is_complex ||
        c->nodes[operands[1].parts[0]].opcode != NODE_CONSTANT)
        return NULL;
    double exponent = c->nodes[fused_as(c, operands[1], FUSED_F64).parts[0]].constant.f64;
    if (!is_float && exponent < 0)
        fused_refuse(c, "an integer is raised to %g; its exponent must be at least 0", exponent);
    if (exponent == 1 || exponent == 2)
        return exponent == 1 ? "a" : "a*a";
    return exponent == 0.5 ? "sqrt(a)" : exponent == -1 ? "1/a" : NULL;
}

static struct term part_of(struct term x, int part) {
    x.parts[0] = x.parts[part];
    x.is_complex = false;
    return x;
}

static struct term run_instruction(struct compiler *c, const struct function *f,
                                   const struct term *terms) {
    struct term result = terms[0];
    node_id x = terms[0].parts[0], y = terms[f->operands - 1].parts[0];
    int opcode = f->opcode, type = f->rule == COMPARISON ? FUSED_BOOL : result.type;
    bool needs_no_rounding = f->rule == COMPARISON || f->rule == BITWISE || f->rule == LOGICAL ||
                             f->rule == ROUNDING || opcode == FUSED_MINIMUM ||
                             opcode == FUSED_MAXIMUM;
    result.parts[0] =
        fused_node(c, opcode, needs_no_rounding ? type : fused_register_type(type), x, y, x);
    return fused_as(c, result, type);
}

static struct term apply(struct compiler *c, const struct function *f,
                         const struct term *operands) {
    struct term common = unite(c, f->operands, operands), terms[7], result;
    follow_rule(c, f, operands, &common);
    if (f->rule == COMPARISON && f->operands == 2 && compare_exactly(c, f, operands, &common))
        return common;
    for (int i = 0; i < 3; i++)
        terms[i] = i < f->operands ? convert_checked(c, &operands[i], &common) : terms[0];
    for (int i = 0; common.is_complex && i < 4; i++)
        terms[3 + i] = part_of(terms[i / 2], i % 2);
    const char *text = special_case(c, f, operands, &common);
    text = text ? text : common.is_complex ? f->of_complex : f->real;
    result = text ? fused_expand(c, text, common.is_complex ? "abcxyuv" : "abc", terms)
                  : run_instruction(c, f, terms);
    if (result.is_complex) /* Some definitions compute in double precision. */
        result = fused_convert(c, result, &common);
    fused_broadcast(c, &result, &common);
    result.is_weak = common.is_weak && result.type != FUSED_BOOL;
    return result;
}

static struct term where(struct compiler *c, const struct term *operands) {
    fused_require_array(c, &operands[0]);
    struct term result = unite(c, 2, operands + 1);
    fused_broadcast(c, &result, &operands[0]);
    node_id condition = fused_as(c, operands[0], FUSED_BOOL).parts[0];
    struct term x = convert_checked(c, &operands[1], &result),
                y = convert_checked(c, &operands[2], &result);
    for (int i = 0; i <= result.is_complex; i++)
        result.parts[i] =
            fused_node(c, FUSED_WHERE, result.type, condition, x.parts[i], y.parts[i]);
    result.is_weak = false;
    return result;
}

static struct term make_complex(struct compiler *c, const struct term *operands) {
    struct term result = unite(c, 2, operands);
    if (result.is_complex)
        fused_refuse(c, "the parts of a complex number must be real");
    result.type = least_float(result.type) == FUSED_F64 ? FUSED_F64 : FUSED_F32;
    for (int i = 0; i < 2; i++)
        result.parts[i] = fused_as(c, operands[i], result.type).parts[0];
    result.is_complex = true;
    return result;
}

bool fused_call_elementwise(struct compiler *c, const struct arguments *arguments,
                            struct term *result) {
    static const char *const parameters[] = {NULL, "x", "x y", "x low high"};
    struct word name = arguments->function;
    struct term operands[3];
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        const struct function *f = &functions[i];
        if (word_is(name, f->name)) {
            fused_bind(c, arguments, parameters[f->operands], f->operands, operands);
            *result = apply(c, f, operands);
            return true;
        }
    }
    if (word_is(name, "where")) {
        fused_bind(c, arguments, "condition x y", 3, operands);
        *result = where(c, operands);
    } else if (word_is(name, "complex")) {
        fused_bind(c, arguments, "x y", 2, operands);
        *result = make_complex(c, operands);
    } else if (fused_find_dtype(name, result)) {
        fused_bind(c, arguments, "x", 1, operands);
        fused_require_array(c, operands);
        *result = convert_checked(c, operands, result);
    } else {
        return false;
    }
    return true;
}

struct term fused_function(struct compiler *c, const char *name, int count,
                           const struct term *operands) {
    struct binding items[3] = {0};
    for (int i = 0; i < count; i++)
        items[i].term = operands[i];
    struct term result;
    fused_call_elementwise(c, &(struct arguments){{name, (int)strlen(name)}, items, count},
                           &result);
    return result;
}
