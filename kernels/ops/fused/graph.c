/* The graph of real operations, and NumPy's rules for dtypes and shapes. */
#include <stdarg.h>
#include <stdio.h>

#include "kernels/common/tensor.h"
#include "kernels/ops/fused/compiler.h"
#include "kernels/ops/fused/scalar.h"

static const gpud_dtype dtypes[FUSED_TYPES] = {
    [FUSED_I32] = GPUD_I32,   [FUSED_U32] = GPUD_U32, [FUSED_I64] = GPUD_I64,
    [FUSED_U64] = GPUD_U64,   [FUSED_F32] = GPUD_F32, [FUSED_F64] = GPUD_F64,
    [FUSED_BOOL] = GPUD_BOOL, [FUSED_I8] = GPUD_I8,   [FUSED_U8] = GPUD_U8,
    [FUSED_I16] = GPUD_I16,   [FUSED_U16] = GPUD_U16, [FUSED_F16] = GPUD_F16,
    [FUSED_BF16] = GPUD_BF16};

void fused_refuse(struct compiler *c, const char *format, ...) {
    char rule[320];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    int shown = 0;
    while (shown < 16 && c->blamed[shown] >= ' ' && c->blamed[shown] <= '~')
        shown++;
    c->call->host->refuse(c->call, "at character %td of the program (\"%.*s\"): %s",
                          c->blamed - c->text + 1, shown, c->blamed, rule);
    longjmp(c->exit, 1);
}

static _Noreturn void refuse_size(struct compiler *c) {
    fused_refuse(c, "the program is too long for one step; split it");
}

void fused_spend(struct compiler *c, int work) {
    c->work += work;
    if (c->work > MAX_WORK)
        refuse_size(c);
}

static node_id intern(struct compiler *c, struct node node) {
    enum { BUCKETS = sizeof c->buckets / sizeof *c->buckets };
    uint64_t words[2], other[2];
    _Static_assert(sizeof words == sizeof node, "A node has no padding.");
    memcpy(words, &node, sizeof words);
    uint64_t hash = (words[0] * 0xff51afd7ed558ccd ^ words[1]) * 0x9e3779b97f4a7c15;
    size_t at = (hash >> 53) % BUCKETS;
    for (; c->buckets[at]; at = (at + 1) % BUCKETS) {
        fused_spend(c, 1);
        memcpy(other, &c->nodes[c->buckets[at] - 1], sizeof other);
        if (words[0] == other[0] && words[1] == other[1])
            return c->buckets[at] - 1;
    }
    if (c->node_count == MAX_NODES)
        refuse_size(c);
    c->nodes[c->node_count++] = node;
    c->buckets[at] = (node_id)c->node_count;
    return c->buckets[at] - 1;
}

node_id fused_node(struct compiler *c, int opcode, int result, node_id x, node_id y, node_id z) {
    const struct node *first = &c->nodes[x], *second = &c->nodes[y], *third = &c->nodes[z];
    if (opcode == FUSED_WHERE && first->opcode == NODE_CONSTANT)
        return first->constant.i32 ? y : z;
    if (first->opcode != NODE_CONSTANT || second->opcode != NODE_CONSTANT ||
        third->opcode != NODE_CONSTANT)
        return intern(c, (struct node){{0}, {x, y, z}, (uint8_t)opcode, (uint8_t)result});
    fused_value value = fused_apply(opcode, fused_register_type(second->result), result,
                                    first->constant, second->constant, third->constant);
    return fused_number(c, result, value).parts[0];
}

node_id fused_access_node(struct compiler *c, int opcode, int result,
                          const struct fused_access *access) {
    int at = 0;
    while (at < c->access_count && (c->accesses[at].offset != access->offset ||
                                    memcmp(&c->accesses[at], access, sizeof *access) != 0))
        at++;
    fused_spend(c, at / 8);
    if (at == MAX_GRAPH_ACCESSES)
        refuse_size(c);
    if (at == c->access_count)
        c->accesses[c->access_count++] = *access;
    return intern(c, (struct node){{0}, {(node_id)at}, (uint8_t)opcode, (uint8_t)result});
}

struct term fused_number(struct compiler *c, int type, fused_value value) {
    node_id node = intern(c, (struct node){value, {0}, NODE_CONSTANT, (uint8_t)type});
    return (struct term){TERM_ARRAY, (uint8_t)type, .is_weak = type != FUSED_BOOL, .parts = {node}};
}

gpud_dtype fused_dtype(int type, bool is_complex) {
    return !is_complex ? dtypes[type] : type == FUSED_F32 ? GPUD_C64 : GPUD_C128;
}

gpud_tensor fused_layout_of(const struct term *term) {
    gpud_tensor layout = {NULL, fused_dtype(term->type, term->is_complex), term->rank};
    memcpy(layout.shape, term->shape, sizeof term->shape);
    return layout;
}

static void set_dtype(struct term *term, gpud_dtype dtype) {
    term->is_complex = dtype == GPUD_C64 || dtype == GPUD_C128;
    term->type = dtype == GPUD_C64 ? FUSED_F32 : FUSED_F64;
    for (int type = 0; type < FUSED_TYPES; type++)
        term->type = dtypes[type] == dtype ? (uint8_t)type : term->type;
}

bool fused_find_dtype(struct word name, struct term *like) {
    for (int i = 0; i < FUSED_TYPES + 2; i++) {
        gpud_dtype dtype = i < FUSED_TYPES ? dtypes[i] : i == FUSED_TYPES ? GPUD_C64 : GPUD_C128;
        if (word_is(name, dtype_name(dtype))) {
            set_dtype(like, dtype);
            return true;
        }
    }
    return false;
}

struct term fused_input(struct compiler *c, uint32_t index) {
    const gpud_tensor *input = &c->call->inputs[index];
    struct term x = {TERM_ARRAY, .rank = (uint8_t)input->rank};
    set_dtype(&x, input->dtype);
    struct fused_access access = {.input = (uint8_t)index};
    int64_t stride = 1 + x.is_complex;
    for (int k = x.rank - 1; k >= 0; stride *= x.shape[k--]) {
        x.shape[k] = input->shape[k];
        access.axes[FUSED_MAX_RANK - x.rank + k].stride = x.shape[k] > 1 ? stride : 0;
    }
    for (; access.offset <= x.is_complex; access.offset++)
        x.parts[access.offset] = fused_access_node(c, FUSED_LOAD, x.type, &access);
    return x;
}

bool fused_is_signed(int type) {
    return type == FUSED_I8 || type == FUSED_I16 || type == FUSED_I32 || type == FUSED_I64;
}

int fused_bits(int type) {
    return 8 * (int)gpud_dtype_bytes(dtypes[type]);
}

static int promote_types(int a, int b) {
    if (a == b || a == FUSED_BOOL || b == FUSED_BOOL)
        return a == FUSED_BOOL ? b : a;
    if (fused_is_float(a) && fused_is_float(b))
        return a == FUSED_F64 || b == FUSED_F64 ? FUSED_F64 : FUSED_F32;
    if (fused_is_float(a) || fused_is_float(b)) {
        int real = fused_is_float(a) ? a : b, bits = fused_bits(a + b - real);
        return bits < fused_bits(real) ? real : bits == 16 ? FUSED_F32 : FUSED_F64;
    }
    if (fused_is_signed(a) == fused_is_signed(b))
        return fused_bits(a) > fused_bits(b) ? a : b;
    int with_sign = fused_is_signed(a) ? a : b, bits = fused_bits(a + b - with_sign);
    if (bits < fused_bits(with_sign))
        return with_sign;
    return bits == 8 ? FUSED_I16 : bits == 16 ? FUSED_I32 : bits == 32 ? FUSED_I64 : FUSED_F64;
}

static int category(int type) {
    return fused_is_float(type) ? 2 : type != FUSED_BOOL;
}

void fused_promote(struct term *x, const struct term *y) {
    const struct term *weak = x->is_weak ? x : y, *strong = x->is_weak ? y : x;
    int type = promote_types(x->type, y->type);
    if (x->is_weak != y->is_weak)
        type = category(weak->type) > category(strong->type) ? weak->type : strong->type;
    x->is_complex |= y->is_complex;
    x->is_weak &= y->is_weak;
    x->type = (uint8_t)(x->is_complex && type >= FUSED_F16 ? FUSED_F32 : type);
}

static node_id cast(struct compiler *c, node_id x, int to) {
    int from = c->nodes[x].result;
    bool is_held_alike = fused_register_type(from) == fused_register_type(to);
    if (is_held_alike && promote_types(from, to) == to)
        return x;
    return fused_node(c, FUSED_CAST, to, x, x, x);
}

struct term fused_convert(struct compiler *c, struct term x, const struct term *like) {
    if (x.is_complex && like->type == FUSED_BOOL) {
        node_id real = cast(c, x.parts[0], FUSED_BOOL);
        x.parts[0] =
            fused_node(c, FUSED_OR, FUSED_BOOL, real, cast(c, x.parts[1], FUSED_BOOL), real);
    }
    x.parts[0] = cast(c, x.parts[0], like->type);
    if (like->is_complex)
        x.parts[1] = x.is_complex ? cast(c, x.parts[1], like->type)
                                  : fused_number(c, like->type, (fused_value){0}).parts[0];
    x.type = like->type;
    x.is_complex = like->is_complex;
    x.is_weak = false;
    return x;
}

struct term fused_as(struct compiler *c, struct term x, int type) {
    return fused_convert(c, x, &(struct term){.type = (uint8_t)type});
}

void fused_check_size(struct compiler *c, const struct term *x) {
    double elements = 1;
    for (int k = 0; k < x->rank; k++) {
        if (x->shape[k] < 0)
            fused_refuse(c, "an axis has length %" PRId64 "; it must be at least 0", x->shape[k]);
        elements *= x->shape[k] ? (double)x->shape[k] : 1;
    }
    if (elements > MAX_ELEMENTS)
        fused_refuse(c, "a value has %g elements; the most is 2^56", elements);
}

void fused_broadcast(struct compiler *c, struct term *x, const struct term *y) {
    int rank = x->rank > y->rank ? x->rank : y->rank;
    int64_t shape[FUSED_MAX_RANK] = {0};
    for (int back = 1; back <= rank; back++) {
        int64_t a = back <= x->rank ? x->shape[x->rank - back] : 1;
        int64_t b = back <= y->rank ? y->shape[y->rank - back] : 1;
        if (a != b && a != 1 && b != 1) {
            gpud_tensor first = fused_layout_of(x), second = fused_layout_of(y);
            fused_refuse(c, "the shapes %s and %s do not broadcast", shape_text(&first).text,
                         shape_text(&second).text);
        }
        shape[rank - back] = a == 1 ? b : a;
    }
    x->rank = (uint8_t)rank;
    memcpy(x->shape, shape, sizeof shape);
    fused_check_size(c, x);
}
