/* Reads a program's text by recursive descent. docs/reference/fused.md has the grammar. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/ops/fused/compiler.h"

enum { MAX_WORD = 63, COMPARISON = 1, UNARY = 8 };

#define BYTE_ORDER_MARK "\xef\xbb\xbf" /* Some editors start a UTF-8 file with it. */

static struct term read_expression(struct compiler *c, int least_precedence);

static bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

static bool is_letter(char letter) {
    return ((letter | 32) >= 'a' && (letter | 32) <= 'z') || letter == '_';
}

/* Skips spaces and comments, and returns the next character. */
static char peek(struct compiler *c) {
    for (;; c->next++) {
        if (*c->next == '#')
            c->next += strcspn(c->next, "\r\n");
        unsigned char byte = (unsigned char)*c->next;
        if (!byte || (byte > ' ' && byte <= '~'))
            return *c->next;
        if (byte != ' ' && byte != '\n' && byte != '\t' && byte != '\r') {
            c->blamed = c->next;
            fused_refuse(c, "the byte 0x%02x is not printable ASCII; retype this character", byte);
        }
    }
}

/* Within a definition, refusals go on naming the caller's text. */
static void blame(struct compiler *c, const char *place) {
    if (!c->definition_depth)
        c->blamed = place;
}

static _Noreturn void expected(struct compiler *c, const char *what) {
    peek(c);
    blame(c, c->next);
    fused_refuse(c, "expected %s", what);
}

static bool accept(struct compiler *c, char letter) {
    if (peek(c) != letter)
        return false;
    c->next++;
    return true;
}

static struct word read_word(struct compiler *c) {
    bool is_word = is_letter(peek(c));
    struct word word = {c->next};
    for (; is_word && (is_letter(*c->next) || is_digit(*c->next)); c->next++)
        word.length++;
    if (word.length > MAX_WORD) {
        blame(c, word.start);
        fused_refuse(c, "a name may have at most %d characters", MAX_WORD);
    }
    return word;
}

/* Reads `name =` if that comes next, and otherwise nothing. */
static struct word read_label(struct compiler *c) {
    struct word word = read_word(c);
    if (word.length && accept(c, '=') && *c->next != '=')
        return word;
    c->next = word.start;
    return (struct word){word.start};
}

static struct binding *find_name(struct compiler *c, struct word name) {
    for (int i = c->name_count - 1; i >= c->first_name; i--) {
        struct word other = c->names[i].name;
        if (other.length == name.length && *other.start == *name.start &&
            !memcmp(other.start, name.start, (size_t)name.length))
            return &c->names[i];
    }
    return NULL;
}

static void define(struct compiler *c, struct word name, struct term term) {
    enum { MOST = MAX_NAMES - 48 }; /* The rest are for definitions. */
    struct binding *binding = find_name(c, name);
    if (!binding && c->name_count == (c->definition_depth ? MAX_NAMES : MOST))
        fused_refuse(c, "a program may have at most %d names; assign to one again", MOST);
    *(binding ? binding : &c->names[c->name_count++]) = (struct binding){name, term};
}

/* strtod() gets the digits without their point, which it would read by the locale. */
static struct term read_number(struct compiler *c) {
    char digits[MAX_WORD + 24];
    int length = 0;
    long exponent = 0;
    bool is_real = false, overflows = false;
    uint64_t integer = 0;
    for (; is_digit(*c->next) || (*c->next == '.' && !is_real); c->next++) {
        if (*c->next == '.') {
            is_real = true;
            continue;
        }
        if (length == MAX_WORD)
            fused_refuse(c, "a number may have at most %d digits", MAX_WORD);
        digits[length++] = *c->next;
        exponent -= is_real;
        overflows |= __builtin_mul_overflow(integer, 10, &integer) ||
                     __builtin_add_overflow(integer, (uint64_t)(*c->next - '0'), &integer);
    }
    if ((*c->next | 32) == 'e' && is_digit(c->next[1 + (c->next[1] == '-' || c->next[1] == '+')])) {
        char *end;
        long power = strtol(c->next + 1, &end, 10);
        exponent += power < -9999 ? -9999 : power > 9999 ? 9999 : power;
        c->next = end;
        is_real = true;
    }
    bool is_imaginary = *c->next == 'j';
    c->next += is_imaginary;
    if (!is_real && !is_imaginary) {
        if (overflows)
            fused_refuse(c, "an integer must be below 2^64");
        return fused_number(c, integer > INT64_MAX ? FUSED_U64 : FUSED_I64, (fused_value){integer});
    }
    snprintf(digits + length, sizeof digits - (size_t)length, "e%ld", exponent);
    struct term x = fused_number(c, FUSED_F64, (fused_value){.f64 = strtod(digits, NULL)});
    if (is_imaginary) {
        x.is_complex = true;
        x.parts[1] = x.parts[0];
        x.parts[0] = fused_number(c, FUSED_F64, (fused_value){0}).parts[0];
    }
    return x;
}

static struct term read_call(struct compiler *c, struct word function) {
    struct arguments arguments = {function, &c->pending[c->pending_count]};
    while (!accept(c, ')')) {
        struct word name = read_label(c);
        if (!name.length && arguments.count && arguments.items[arguments.count - 1].name.length)
            expected(c, "NAME=, since an earlier argument has a name");
        struct term term = read_expression(c, 0);
        if (arguments.count == MAX_ARGUMENTS || c->pending_count == MAX_PENDING)
            fused_refuse(c, "too many arguments; a call may have at most %d", MAX_ARGUMENTS);
        c->pending[c->pending_count++] = (struct binding){name, term};
        arguments.count++;
        if (!accept(c, ',') && peek(c) != ')')
            expected(c, "a comma or )");
    }
    blame(c, function.start);
    struct term result;
    if (!fused_call_elementwise(c, &arguments, &result) &&
        !fused_call_layout(c, &arguments, &result) && !fused_call_reduction(c, &arguments, &result))
        fused_refuse(c, "there is no function \"%.*s\"", function.length, function.start);
    c->pending_count -= arguments.count;
    return result;
}

static struct term read_parentheses(struct compiler *c) {
    struct term tuple = {TERM_TUPLE};
    while (!accept(c, ')')) {
        struct term x = read_expression(c, 0);
        if (!tuple.rank && accept(c, ')'))
            return x;
        if (!accept(c, ',') && peek(c) != ')')
            expected(c, "a comma or )");
        if (tuple.rank == FUSED_MAX_RANK)
            fused_refuse(c, "a tuple may have at most %d entries", FUSED_MAX_RANK);
        tuple.shape[tuple.rank++] = fused_constant(c, &x, "a tuple's entry");
    }
    return tuple;
}

static struct term read_atom(struct compiler *c) {
    char first = peek(c);
    blame(c, c->next);
    if (is_digit(first) || (first == '.' && is_digit(c->next[1])))
        return read_number(c);
    if (accept(c, '('))
        return read_parentheses(c);
    struct word word = read_word(c);
    if (!word.length)
        expected(c, "a name, a number or (");
    if (accept(c, '('))
        return read_call(c, word);
    const struct binding *binding = find_name(c, word);
    if (binding)
        return binding->term;
    if (word_is(word, "True") || word_is(word, "False"))
        return fused_number(c, FUSED_BOOL, (fused_value){.i32 = first == 'T'});
    if (word_is(word, "inf") || word_is(word, "nan"))
        return fused_number(c, FUSED_F64, (fused_value){.f64 = first == 'i' ? INFINITY : NAN});
    return (struct term){TERM_WORD, .word = word};
}

/* Reads one entry between brackets, and advances *axis past what it leaves. */
static struct term read_index(struct compiler *c, struct term x, int *axis) {
    struct term bounds[3] = {0};
    int colons = 0;
    do {
        if (peek(c) != ':' && *c->next != ',' && *c->next != ']')
            bounds[colons] = read_expression(c, 0);
    } while (colons < 2 && accept(c, ':') && ++colons);
    if (!colons && bounds[0].kind == TERM_WORD && word_is(bounds[0].word, "None"))
        return fused_new_axis(c, x, (*axis)++);
    if (*axis == x.rank)
        fused_refuse(c, "there are more indices than axes");
    if (colons)
        return fused_slice(c, x, (*axis)++, bounds);
    return fused_select(c, x, *axis, fused_constant(c, &bounds[0], "an index"));
}

static struct term read_postfix(struct compiler *c) {
    struct term x = read_atom(c);
    for (;;) {
        if (accept(c, '.')) {
            fused_require_array(c, &x);
            if (!word_is(read_word(c), "shape"))
                fused_refuse(c, "only \"shape\" may follow a dot");
            c->uses_shapes = true;
            x.kind = TERM_TUPLE;
            continue;
        }
        if (!accept(c, '['))
            return x;
        if (x.kind == TERM_TUPLE) {
            struct term index = read_expression(c, 0);
            int64_t entry = x.shape[fused_axis(c, fused_constant(c, &index, "an index"), x.rank)];
            x = fused_number(c, FUSED_I64, (fused_value){.i64 = entry});
        } else {
            fused_require_array(c, &x);
            int axis = 0;
            do
                x = read_index(c, x, &axis);
            while (accept(c, ','));
        }
        if (!accept(c, ']'))
            expected(c, "]");
    }
}

static struct term read_unary(struct compiler *c) {
    char sign = peek(c);
    const char *place = c->next;
    if (sign != '-' && sign != '~')
        return read_postfix(c);
    c->next++;
    struct term x = read_expression(c, UNARY);
    blame(c, place);
    if (sign == '-' && x.kind == TERM_ARRAY && x.is_weak && x.type == FUSED_U64) {
        if (c->nodes[x.parts[0]].constant.i64 != INT64_MIN)
            fused_refuse(c, "an integer must be at least -2^63");
        return fused_number(c, FUSED_I64, (fused_value){.i64 = INT64_MIN});
    }
    return fused_function(c, sign == '-' ? "negative" : "invert", 1, &x);
}

/* Python's, with the longer spellings first. */
static const struct infix {
    char text[3];
    int precedence;
    const char *function;
} infixes[] = {{"**", UNARY, "power"},
               {"//", 7, "floor_divide"},
               {"<<", 5, "left_shift"},
               {">>", 5, "right_shift"},
               {"<=", COMPARISON, "less_equal"},
               {">=", COMPARISON, "less_equal"},
               {"==", COMPARISON, "equal"},
               {"!=", COMPARISON, "not_equal"},
               {"<", COMPARISON, "less"},
               {">", COMPARISON, "less"},
               {"|", 2, "bitwise_or"},
               {"^", 3, "bitwise_xor"},
               {"&", 4, "bitwise_and"},
               {"+", 6, "add"},
               {"-", 6, "subtract"},
               {"*", 7, "multiply"},
               {"/", 7, "divide"},
               {"%", 7, "remainder"}};

static const struct infix *peek_infix(struct compiler *c) {
    char first = peek(c);
    for (size_t i = 0; i < sizeof infixes / sizeof *infixes; i++) {
        if (first == infixes[i].text[0] &&
            (!infixes[i].text[1] || c->next[1] == infixes[i].text[1]))
            return &infixes[i];
    }
    return NULL;
}

static struct term read_expression(struct compiler *c, int least_precedence) {
    if (++c->depth > MAX_DEPTH)
        fused_refuse(c, "the expression is nested too deeply; give a part of it a name");
    fused_spend(c, 1);
    struct term x = read_unary(c);
    bool has_compared = false;
    for (const struct infix *infix;
         (infix = peek_infix(c)) && infix->precedence >= least_precedence;) {
        const char *place = c->next;
        c->next += strlen(infix->text);
        struct term y = read_expression(c, infix->precedence + (infix->precedence != UNARY));
        blame(c, place);
        if (has_compared)
            fused_refuse(c, "comparisons cannot be chained; write (a < b) & (b < c)");
        has_compared = infix->precedence == COMPARISON;
        bool is_swapped = has_compared && *place == '>';
        x = fused_function(c, infix->function, 2,
                           (struct term[]){is_swapped ? y : x, is_swapped ? x : y});
    }
    c->depth--;
    return x;
}

static void read_assignments(struct compiler *c) {
    for (struct word name; (name = read_label(c)).length;) {
        struct term x = read_expression(c, 0);
        if (x.kind == TERM_WORD)
            fused_require_array(c, &x);
        define(c, name, x);
        if (!accept(c, ';'))
            expected(c, "a semicolon, and after it the results");
    }
}

struct term fused_expand(struct compiler *c, const char *text, const char *names,
                         const struct term *terms) {
    const char *next = c->next;
    int first_name = c->first_name;
    c->definition_depth++;
    c->first_name = c->name_count;
    for (int i = 0; names[i]; i++)
        define(c, (struct word){&names[i], 1}, terms[i]);
    c->next = text;
    read_assignments(c);
    struct term result = read_expression(c, 0);
    c->next = next;
    c->name_count = c->first_name;
    c->first_name = first_name;
    c->definition_depth--;
    return result;
}

static void read_inputs(struct compiler *c) {
    uint32_t count = 0;
    for (; !accept(c, ':'); count++) {
        if (count && !accept(c, ','))
            expected(c,
                     "a comma or a colon; a program starts with its inputs, as in \"x, y: x + y\"");
        struct word name = read_word(c);
        if (!name.length)
            expected(c, "an input's name");
        blame(c, name.start);
        if (find_name(c, name))
            fused_refuse(c, "two inputs are named \"%.*s\"", name.length, name.start);
        if (count < c->call->input_count)
            define(c, name, fused_input(c, count));
    }
    blame(c, c->text);
    if (count != c->call->input_count)
        fused_refuse(c, "the program names %u inputs, and got %u", count, c->call->input_count);
}

static void read_program(struct compiler *c, struct fused_program *program, gpud_tensor *layouts) {
    read_inputs(c);
    read_assignments(c);
    struct term results[FUSED_MAX_OUTPUTS];
    int count = 0;
    const char *first = c->next;
    do {
        if (count == FUSED_MAX_OUTPUTS)
            fused_refuse(c, "a program may have at most %d results", FUSED_MAX_OUTPUTS);
        results[count] = read_expression(c, 0);
        if (results[count].kind != TERM_REDUCTION)
            fused_require_array(c, &results[count]);
        count++;
    } while (accept(c, ','));
    if (peek(c))
        expected(c, "an operator, a comma or the end");
    blame(c, first);
    fused_lower(c, results, count, program, layouts);
}

gpud_status fused_compile(gpud_call *call, struct fused_program *program, gpud_tensor *layouts) {
    struct compiler compiler;
    memset(&compiler, 0, offsetof(struct compiler, nodes));
    compiler.call = call;
    compiler.text = compiler.next = compiler.blamed = gpud_arg_text(&call->args[FUSED_PROGRAM]);
    if (!strncmp(compiler.text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        compiler.text = compiler.next = compiler.blamed = compiler.text + strlen(BYTE_ORDER_MARK);
    if (setjmp(compiler.exit))
        return GPUD_INVALID;
    read_program(&compiler, program, layouts);
    return GPUD_OK;
}
