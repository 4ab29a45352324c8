/* Functions that move elements, and those that make arrays from positions. A change of layout
 * copies the nodes beneath a term, and changes the accesses of their loads and indices. */
#include <math.h>

#include "kernels/common/tensor.h"
#include "kernels/ops/fused/compiler.h"

/* For an extension whose new elements are never used, so that any address in bounds will do. */
enum { MODE_ANY = FUSED_SYMMETRIC + 1 };

struct change {
    void (*apply)(struct compiler *c, const struct change *change, struct fused_access *access,
                  bool is_load);
    const struct term *from;
    struct term to;
    int axis, mode;
    int64_t start, step;
    int8_t sources[FUSED_MAX_RANK]; /* For each new axis, the old one, or -1. */
};

static int place_of(const struct term *x, int axis) {
    return FUSED_MAX_RANK - x->rank + axis;
}

static double element_count(const struct term *x) {
    double count = 1;
    for (int k = 0; k < x->rank; k++)
        count *= (double)x->shape[k];
    return count;
}

/* Not inlined, so that the frames of copy_node() stay small. */
static __attribute__((noinline)) node_id
copy_access(struct compiler *c, const struct change *change, const struct node *node) {
    struct fused_access access = c->accesses[node->operands[0]];
    change->apply(c, change, &access, node->opcode == FUSED_LOAD);
    return fused_access_node(c, node->opcode, node->result, &access);
}

/* `copies` holds the id of the copy of each node, plus 1, once it has one. */
static node_id copy_node(struct compiler *c, const struct change *change, node_id id,
                         node_id *copies) {
    const struct node *node = &c->nodes[id];
    if (copies[id] || node->opcode == NODE_CONSTANT)
        return copies[id] ? copies[id] - 1 : id;
    fused_spend(c, 1);
    node_id operands[3], copy;
    if (node->opcode < FUSED_CAST) {
        copy = copy_access(c, change, node);
    } else {
        for (int i = 0; i < 3; i++)
            operands[i] = copy_node(c, change, node->operands[i], copies);
        copy = fused_node(c, node->opcode, node->result, operands[0], operands[1], operands[2]);
    }
    copies[id] = copy + 1;
    return copy;
}

static struct term apply_change(struct compiler *c, const struct change *change) {
    struct term result = change->to;
    fused_check_size(c, &result);
    c->uses_shapes = true;
    result.is_weak = false;
    node_id copies[MAX_NODES] = {0};
    for (int i = 0; i <= result.is_complex; i++) {
        result.parts[i] = element_count(&result) == 0
                              ? fused_number(c, result.type, (fused_value){0}).parts[0]
                              : copy_node(c, change, result.parts[i], copies);
    }
    return result;
}

/* Position i of the new axis is position start + step * i of the old one. */
static void move_axis(struct compiler *c, const struct change *change, struct fused_access *access,
                      bool is_load) {
    (void)is_load;
    int place = place_of(change->from, change->axis);
    struct fused_axis *axis = &access->axes[place];
    int64_t last = change->to.shape[change->axis] - 1;
    double reach = fabs((double)change->start) + fabs((double)change->step * (double)last);
    bool is_plain = access->modes[place] == FUSED_PLAIN;
    if (fabs((double)(is_plain ? access->offset : axis->start)) +
            reach * fabs((double)(is_plain ? axis->stride : axis->step)) >
        4 * MAX_ELEMENTS)
        fused_refuse(c, "a position is too large; the most is 2^58");
    if (is_plain) {
        access->offset += axis->stride * change->start;
        axis->stride *= last ? change->step : 0;
        return;
    }
    axis->start += axis->step * change->start;
    axis->step *= last ? change->step : 0;
    int64_t end = axis->start + axis->step * last;
    if (!last ||
        (axis->start >= 0 && axis->start < axis->length && end >= 0 && end < axis->length)) {
        access->offset += fused_axis_offset(access, (uint32_t)place, 0);
        *axis = (struct fused_axis){axis->stride * axis->step};
        access->modes[place] = FUSED_PLAIN;
    }
}

static void extend_axis(struct compiler *c, const struct change *change,
                        struct fused_access *access, bool is_load) {
    int place = place_of(change->from, change->axis);
    struct fused_axis *axis = &access->axes[place];
    int64_t length = change->from->shape[change->axis];
    uint8_t *mode = &access->modes[place];
    if (*mode == FUSED_PLAIN && axis->stride && (is_load || change->mode != MODE_ANY)) {
        *axis = (struct fused_axis){axis->stride, 0, 1, length};
        *mode = (uint8_t)(change->mode == MODE_ANY ? FUSED_EDGE : change->mode);
    } else if (*mode != FUSED_PLAIN && change->mode != MODE_ANY &&
               (*mode != FUSED_WRAP || change->mode != FUSED_WRAP || axis->length != length)) {
        fused_refuse(c, "axis %d is already padded, rolled or joined; do this in another step",
                     change->axis);
    }
    move_axis(c, change, access, is_load);
}

static void permute_axes(struct compiler *c, const struct change *change,
                         struct fused_access *access, bool is_load) {
    (void)c, (void)is_load;
    struct fused_access old = *access;
    *access = (struct fused_access){old.offset, old.input};
    for (int k = 0; k < change->to.rank; k++) {
        if (change->sources[k] < 0)
            continue;
        int from = place_of(change->from, change->sources[k]), to = place_of(&change->to, k);
        access->axes[to] = old.axes[from];
        access->modes[to] = old.modes[from];
    }
}

/* Walks both shapes from their ends. `left` is what remains of the old axes merged so far. */
static void reshape_axes(struct compiler *c, const struct change *change,
                         struct fused_access *access, bool is_load) {
    (void)is_load;
    struct fused_access old = *access;
    *access = (struct fused_access){old.offset, old.input};
    int next = change->from->rank - 1;
    int64_t left = 1, stride = 0;
    for (int k = change->to.rank - 1; k >= 0; k--) {
        int64_t length = change->to.shape[k];
        int to = place_of(&change->to, k);
        for (; left % length != 0; left *= change->from->shape[next--]) {
            int from = place_of(change->from, next);
            if (change->from->shape[next] == 1)
                continue;
            if (left == 1 && change->from->shape[next] == length) {
                access->axes[to] = old.axes[from];
                access->modes[to] = old.modes[from];
            } else if (old.modes[from] || (left > 1 && old.axes[from].stride != stride * left)) {
                fused_refuse(
                    c, "this reshape needs a copy; make its operand the result of an earlier step");
            }
            stride = left == 1 ? old.axes[from].stride : stride;
        }
        access->axes[to].stride = length > 1 ? stride : 0;
        stride *= access->modes[to] ? 1 : length;
        left /= length;
    }
}

static struct term move(struct compiler *c, struct term x, int axis, int64_t start, int64_t step,
                        int64_t length) {
    struct change change = {move_axis, &x, x, axis, .start = start, .step = step};
    change.to.shape[axis] = length;
    return apply_change(c, &change);
}

static struct term extend(struct compiler *c, struct term x, int axis, int64_t before,
                          int64_t length, int mode) {
    struct change change = {extend_axis, &x, x, axis, mode, -before, 1};
    change.to.shape[axis] = length;
    return apply_change(c, &change);
}

static struct term permute(struct compiler *c, struct term x, int rank, const int8_t *sources) {
    struct change change = {permute_axes, &x, x};
    change.to.rank = (uint8_t)rank;
    for (int k = 0; k < rank; k++) {
        change.sources[k] = sources[k];
        change.to.shape[k] = sources[k] < 0 ? 1 : x.shape[sources[k]];
    }
    return apply_change(c, &change);
}

struct term fused_slice(struct compiler *c, struct term x, int axis, const struct term bounds[3]) {
    int64_t length = x.shape[axis],
            step = bounds[2].kind ? fused_constant(c, &bounds[2], "a step") : 1;
    if (step == 0)
        fused_refuse(c, "a slice's step is 0; it must be above or below");
    int64_t low = step < 0 ? -1 : 0, high = length + low;
    int64_t ends[2] = {step < 0 ? high : low, step < 0 ? low : high};
    for (int i = 0; i < 2; i++) {
        if (!bounds[i].kind)
            continue;
        int64_t at = fused_constant(c, &bounds[i], "a slice's end");
        at += at < 0 ? length : 0;
        ends[i] = at < low ? low : at > high ? high : at;
    }
    int64_t span = ends[1] - ends[0];
    bool is_empty = step < 0 ? span >= 0 : span <= 0;
    return move(c, x, axis, ends[0], step, is_empty ? 0 : (span + (step < 0 ? 1 : -1)) / step + 1);
}

struct term fused_select(struct compiler *c, struct term x, int axis, int64_t index) {
    int64_t length = x.shape[axis];
    if (index < -length || index >= length)
        fused_refuse(c, "the index %" PRId64 " is outside an axis of length %" PRId64, index,
                     length);
    int8_t sources[FUSED_MAX_RANK];
    for (int k = 0; k < FUSED_MAX_RANK; k++)
        sources[k] = (int8_t)(k + (k >= axis));
    return permute(c, move(c, x, axis, index < 0 ? index + length : index, 1, 1), x.rank - 1,
                   sources);
}

struct term fused_new_axis(struct compiler *c, struct term x, int axis) {
    if (x.rank == FUSED_MAX_RANK)
        fused_refuse(c, "a value may have at most %d axes", FUSED_MAX_RANK);
    int8_t sources[FUSED_MAX_RANK];
    for (int k = 0; k < FUSED_MAX_RANK; k++)
        sources[k] = (int8_t)(k == axis ? -1 : k - (k > axis));
    return permute(c, x, x.rank + 1, sources);
}

/* Each element's place in C order if `axis` is -1, and otherwise its place on that axis. */
static struct term positions(struct compiler *c, const struct term *like, int axis) {
    struct term x = {TERM_ARRAY, FUSED_I64, like->rank};
    memcpy(x.shape, like->shape, sizeof x.shape);
    fused_check_size(c, &x);
    c->uses_shapes = true;
    struct fused_access access = {0};
    int64_t stride = 1;
    for (int k = x.rank - 1; k >= 0; stride *= x.shape[k--])
        access.axes[place_of(&x, k)].stride = x.shape[k] < 2 ? 0 : axis < 0 ? stride : k == axis;
    x.parts[0] = fused_access_node(c, FUSED_INDEX, FUSED_I64, &access);
    return x;
}

static struct term integer(struct compiler *c, int64_t value) {
    return fused_number(c, FUSED_I64, (fused_value){.i64 = value});
}

static struct term transpose(struct compiler *c, const struct term *terms) {
    struct term x = terms[0], axes = terms[1].kind ? fused_tuple(c, &terms[1], "an axis") : x;
    if (fused_axes(c, &terms[1], x.rank) != (1u << x.rank) - 1)
        fused_refuse(c, "transpose got %d axes for a value of rank %d", axes.rank, x.rank);
    int8_t sources[FUSED_MAX_RANK] = {0};
    for (int k = 0; k < x.rank; k++)
        sources[k] =
            (int8_t)(terms[1].kind ? fused_axis(c, axes.shape[k], x.rank) : x.rank - 1 - k);
    return permute(c, x, x.rank, sources);
}

static struct term with_shape(struct compiler *c, struct term x, const struct term *shape) {
    struct term lengths = fused_tuple(c, shape, "a length");
    x.rank = lengths.rank;
    memcpy(x.shape, lengths.shape, sizeof x.shape);
    x.is_weak = false;
    c->uses_shapes = true;
    return x;
}

static int64_t exact_count(const struct term *x) {
    gpud_tensor layout = fused_layout_of(x);
    return gpud_tensor_elements(&layout);
}

static _Noreturn void refuse_shape(struct compiler *c, const struct term *from,
                                   const struct term *to) {
    gpud_tensor first = fused_layout_of(from), second = fused_layout_of(to);
    fused_refuse(c, "the shape %s does not fit the shape %s", shape_text(&first).text,
                 shape_text(&second).text);
}

static struct term reshape(struct compiler *c, const struct term *terms) {
    struct change change = {reshape_axes, &terms[0], with_shape(c, terms[0], &terms[1])};
    struct term *to = &change.to;
    int open = 0;
    while (open < to->rank && to->shape[open] != -1)
        open++;
    if (open < to->rank)
        to->shape[open] = 1;
    fused_check_size(c, to);
    int64_t count = exact_count(&terms[0]), known = exact_count(to);
    if (open < to->rank)
        to->shape[open] = known && count % known == 0 ? count / known : -1;
    if ((open < to->rank && to->shape[open] < 0) || exact_count(to) != count)
        refuse_shape(c, &terms[0], to);
    return apply_change(c, &change);
}

static bool same_shape(const struct term *a, const struct term *b) {
    return a->rank == b->rank && !memcmp(a->shape, b->shape, a->rank * sizeof *a->shape);
}

static struct term broadcast_to(struct compiler *c, const struct term *terms) {
    struct term wanted = with_shape(c, terms[0], &terms[1]), x = wanted;
    fused_broadcast(c, &x, &terms[0]);
    if (!same_shape(&x, &wanted))
        refuse_shape(c, &terms[0], &wanted);
    return x;
}

static struct term roll(struct compiler *c, const struct term *terms) {
    int axis = fused_axis(c, fused_constant(c, &terms[2], "an axis"), terms[0].rank);
    int64_t shift = fused_constant(c, &terms[1], "a shift"), length = terms[0].shape[axis];
    if (!length || shift % length == 0)
        return terms[0];
    return extend(c, terms[0], axis, shift % length, length, FUSED_WRAP);
}

static int pad_mode(struct compiler *c, const struct term *mode) {
    static const char *const names[] = {[FUSED_EDGE] = "edge",
                                        [FUSED_WRAP] = "wrap",
                                        [FUSED_REFLECT] = "reflect",
                                        [FUSED_SYMMETRIC] = "symmetric",
                                        [MODE_ANY] = "constant"};
    for (int i = FUSED_EDGE; mode->kind == TERM_WORD && i <= MODE_ANY; i++) {
        if (word_is(mode->word, names[i]))
            return i;
    }
    if (mode->kind)
        fused_refuse(c, "pad's mode must be constant, edge, wrap, reflect or symmetric");
    return MODE_ANY;
}

static int64_t pad_width(struct compiler *c, const struct term *widths, int axis, int rank) {
    if (widths->kind == TERM_TUPLE && widths->rank != rank)
        fused_refuse(c, "pad got %d widths for a value of rank %d", widths->rank, rank);
    int64_t width =
        widths->kind == TERM_TUPLE ? widths->shape[axis] : fused_constant(c, widths, "a width");
    if (width < 0 || (double)width > MAX_ELEMENTS)
        fused_refuse(c, "pad got the width %" PRId64 "; it must be from 0 to 2^56", width);
    return width;
}

static struct term pad(struct compiler *c, const struct term *terms) {
    struct term x = terms[0], fill = terms[4].kind ? terms[4] : integer(c, 0);
    int mode = pad_mode(c, &terms[3]);
    fused_require_array(c, &fill);
    if (fill.rank || (terms[4].kind && mode != MODE_ANY))
        fused_refuse(c, "pad's value must have rank 0, and needs mode=constant");
    fill = fused_convert(c, fill, &x);
    for (int axis = 0; axis < x.rank; axis++) {
        int64_t length = x.shape[axis], before = pad_width(c, &terms[1], axis, x.rank);
        int64_t total = before + length + pad_width(c, &terms[terms[2].kind ? 2 : 1], axis, x.rank);
        if (total == length)
            continue;
        if (!length && mode != MODE_ANY)
            fused_refuse(c, "axis %d is empty, so only mode=constant can pad it", axis);
        if (!length)
            memcpy(x.parts, fill.parts, sizeof x.parts);
        x = extend(c, x, axis, before, total, mode);
        if (mode == MODE_ANY) {
            struct term operands[] = {positions(c, &x, axis), integer(c, before),
                                      integer(c, before + length), x, fill};
            x = fused_expand(c, "where((i>=s)&(i<e),x,v)", "isexv", operands);
        }
    }
    return x;
}

static struct term arange(struct compiler *c, const struct term *terms) {
    struct term shape = fused_tuple(c, &terms[0], "a length");
    return positions(c, &shape, -1);
}

static struct term noise(struct compiler *c, const struct term *terms, int opcode) {
    struct term x = arange(c, &terms[1]), like = {.type = FUSED_F64};
    if (terms[0].rank || fused_is_float(terms[0].type))
        fused_refuse(c, "a seed must be an integer of rank 0");
    if (terms[2].kind && (terms[2].kind != TERM_WORD || !fused_find_dtype(terms[2].word, &like) ||
                          like.is_complex || (like.type != FUSED_F32 && like.type != FUSED_F64)))
        fused_refuse(c, "the dtype of noise must be float32 or float64");
    node_id seed = fused_as(c, terms[0], FUSED_I64).parts[0];
    x.type = like.type;
    x.parts[0] = fused_node(c, opcode, x.type, seed, x.parts[0], seed);
    return x;
}

static struct term uniform(struct compiler *c, const struct term *terms) {
    return noise(c, terms, FUSED_UNIFORM);
}

static struct term normal(struct compiler *c, const struct term *terms) {
    return noise(c, terms, FUSED_NORMAL);
}

/* Each piece is extended to the whole length, and the position chooses between them. */
static struct term join(struct compiler *c, const struct arguments *arguments, bool is_stack) {
    int count = 0;
    while (count < arguments->count && !arguments->items[count].name.length)
        count++;
    struct term given, pieces[MAX_ARGUMENTS];
    fused_bind(c,
               &(struct arguments){arguments->function, arguments->items + count,
                                   arguments->count - count},
               "axis", 0, &given);
    if (!count)
        fused_refuse(c, "there is nothing to join; give at least one array");
    int axis = fused_axis(c, given.kind ? fused_constant(c, &given, "an axis") : 0,
                          arguments->items[0].term.rank + is_stack);
    struct term whole = {0};
    for (int i = 0; i < count; i++) {
        pieces[i] = arguments->items[i].term;
        fused_require_array(c, &pieces[i]);
        pieces[i] = is_stack ? fused_new_axis(c, pieces[i], axis) : pieces[i];
        struct term other = pieces[i];
        other.shape[axis] = pieces[0].shape[axis];
        if (!same_shape(&other, &pieces[0]))
            refuse_shape(c, &pieces[i], &pieces[0]);
        whole = i ? whole : pieces[0];
        fused_promote(&whole, &pieces[i]);
        whole.shape[axis] += i ? pieces[i].shape[axis] : 0;
    }
    struct term operands[4] = {positions(c, &whole, axis)},
                result = fused_convert(c, pieces[0], &whole);
    int64_t start = 0;
    for (int i = 0; i < count; start += pieces[i++].shape[axis]) {
        if (!pieces[i].shape[axis])
            continue;
        operands[1] = integer(c, start);
        operands[2] = result;
        operands[3] = fused_convert(
            c, extend(c, pieces[i], axis, start, whole.shape[axis], MODE_ANY), &whole);
        result = start ? fused_expand(c, "where(i<s,a,b)", "isab", operands) : operands[3];
    }
    return result;
}

bool fused_call_layout(struct compiler *c, const struct arguments *arguments, struct term *result) {
    static const struct {
        const char *name, *parameters;
        int required;
        struct term (*make)(struct compiler *c, const struct term *terms);
    } functions[] = {
        {"transpose", "x axes", 1, transpose},        {"reshape", "x shape", 2, reshape},
        {"broadcast_to", "x shape", 2, broadcast_to}, {"roll", "x shift axis", 3, roll},
        {"pad", "x before after mode value", 2, pad}, {"arange", "shape", 1, arange},
        {"uniform", "seed shape dtype", 2, uniform},  {"normal", "seed shape dtype", 2, normal}};
    for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
        if (!word_is(arguments->function, functions[i].name))
            continue;
        struct term terms[5];
        fused_bind(c, arguments, functions[i].parameters, functions[i].required, terms);
        if (functions[i].make != arange)
            fused_require_array(c, &terms[0]);
        *result = functions[i].make(c, terms);
        return true;
    }
    bool is_stack = word_is(arguments->function, "stack");
    if (!is_stack && !word_is(arguments->function, "concatenate"))
        return false;
    *result = join(c, arguments, is_stack);
    return true;
}
