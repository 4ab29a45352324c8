/* Matching a call's arguments to a function's parameters, and reading those that are constants. */
#include "kernels/ops/fused/compiler.h"

void fused_bind(struct compiler *c, const struct arguments *arguments, const char *names,
                int required, struct term *terms) {
    struct word function = arguments->function;
    int used = 0, k = 0;
    for (const char *name = names; *name; k++) {
        int length = (int)strcspn(name, " ");
        terms[k] = (struct term){TERM_ABSENT};
        for (int i = 0; i < arguments->count && !terms[k].kind; i++) {
            struct word given = arguments->items[i].name;
            if (given.length ? given.length == length && !memcmp(given.start, name, (size_t)length)
                             : i == k) {
                terms[k] = arguments->items[i].term;
                used++;
            }
        }
        if (k < required && !terms[k].kind)
            fused_refuse(c, "%.*s lacks the argument %.*s", function.length, function.start, length,
                         name);
        name += length + (name[length] == ' ');
    }
    if (used < arguments->count)
        fused_refuse(c, "%.*s got an extra argument; it takes, once each: %s", function.length,
                     function.start, names);
}

void fused_require_array(struct compiler *c, const struct term *x) {
    if (x->kind == TERM_REDUCTION)
        fused_refuse(c, "a reduction can only be a result; use its value in another step");
    if (x->kind == TERM_WORD)
        fused_refuse(c, "the name \"%.*s\" is not defined", x->word.length, x->word.start);
    if (x->kind != TERM_ARRAY)
        fused_refuse(c, "got a tuple where an array or a number must be");
}

int64_t fused_constant(struct compiler *c, const struct term *x, const char *what) {
    if (x->kind != TERM_ARRAY || x->rank || (x->type != FUSED_I64 && x->type != FUSED_BOOL) ||
        c->nodes[x->parts[0]].opcode != NODE_CONSTANT)
        fused_refuse(c, "%s must be an integer that is written in the program", what);
    return c->nodes[fused_as(c, *x, FUSED_I64).parts[0]].constant.i64;
}

struct term fused_tuple(struct compiler *c, const struct term *x, const char *what) {
    if (x->kind == TERM_TUPLE)
        return *x;
    return (struct term){TERM_TUPLE, .rank = 1, .shape = {fused_constant(c, x, what)}};
}

int fused_axis(struct compiler *c, int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        fused_refuse(c, "there is no axis %" PRId64 " in a value of rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

unsigned fused_axes(struct compiler *c, const struct term *axes, int rank) {
    if (!axes->kind)
        return (1u << rank) - 1;
    struct term list = fused_tuple(c, axes, "an axis");
    unsigned bits = 0;
    for (int i = 0; i < list.rank; i++) {
        int axis = fused_axis(c, list.shape[i], rank);
        if (bits >> axis & 1)
            fused_refuse(c, "axis %d is given twice", axis);
        bits |= 1u << axis;
    }
    return bits;
}
