#include "client/cli/formats/npy_header.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_STRING = 63 };

/* ml_dtypes saves bfloat16 as "<V2", two raw bytes, and NumPy would save those again as "|V2". */
static const struct {
    const char *code;
    gpud_dtype dtype;
} dtypes[] = {{"b1", GPUD_BOOL}, {"u1", GPUD_U8},    {"i2", GPUD_I16}, {"i4", GPUD_I32},
              {"i8", GPUD_I64},  {"f2", GPUD_F16},   {"f4", GPUD_F32}, {"f8", GPUD_F64},
              {"c8", GPUD_C64},  {"c16", GPUD_C128}, {"i1", GPUD_I8},  {"u2", GPUD_U16},
              {"u4", GPUD_U32},  {"u8", GPUD_U64},   {"V2", GPUD_BF16}};

struct parser {
    const char *path;
    const char *next, *end;
};

static enum outcome refuse_syntax(const struct parser *parser, const char *expected) {
    int rest = parser->end - parser->next < 24 ? (int)(parser->end - parser->next) : 24;
    return complain(INVALID, "%s: its .npy header is damaged: expected %s at \"%.*s\"",
                    parser->path, expected, rest, parser->next);
}

/* Skips space, and returns the next character without taking it: 0 at the end. */
static int peek(struct parser *parser) {
    while (parser->next < parser->end && isspace((unsigned char)*parser->next))
        parser->next++;
    return parser->next < parser->end ? (unsigned char)*parser->next : 0;
}

static bool take(struct parser *parser, const char *token) {
    size_t length = strlen(token);
    if (!peek(parser) || (size_t)(parser->end - parser->next) < length ||
        memcmp(parser->next, token, length) != 0)
        return false;
    parser->next += length;
    return true;
}

static bool take_string(struct parser *parser, char text[LONGEST_STRING + 1]) {
    int quote = peek(parser);
    if (quote != '\'' && quote != '"')
        return false;
    const char *start = parser->next + 1;
    const char *close = memchr(start, quote, (size_t)(parser->end - start));
    if (!close || close - start > LONGEST_STRING)
        return false;
    *(char *)mempcpy(text, start, (size_t)(close - start)) = '\0';
    parser->next = close + 1;
    return true;
}

static bool take_length(struct parser *parser, int64_t *length) {
    if (!isdigit(peek(parser)))
        return false;
    const char *digit = parser->next;
    for (*length = 0; digit < parser->end && isdigit((unsigned char)*digit); digit++) {
        if (__builtin_mul_overflow(*length, 10, length) ||
            __builtin_add_overflow(*length, *digit - '0', length))
            return false;
    }
    parser->next = digit;
    take(parser, "L"); /* As Python 2 wrote long integers. */
    return true;
}

/* `code` is a kind and a size in bytes, such as "f16". */
static enum outcome refuse_dtype(const char *path, const char *code) {
    static const struct {
        char kind;
        bool is_sized;
        const char *name;
    } kinds[] = {{'i', true, "int"},         {'u', true, "uint"},        {'f', true, "float"},
                 {'c', true, "complex"},     {'O', false, "object"},     {'U', false, "string"},
                 {'S', false, "string"},     {'V', false, "raw (void)"}, {'M', false, "datetime64"},
                 {'m', false, "timedelta64"}};
    char name[LONGEST_STRING + 3];
    snprintf(name, sizeof name, "\"%s\"", code);
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (code[0] != kinds[i].kind)
            continue;
        unsigned long bytes = strtoul(code + 1, NULL, 10);
        if (!kinds[i].is_sized)
            snprintf(name, sizeof name, "%s", kinds[i].name);
        else if (bytes > 0 && bytes <= 32)
            snprintf(name, sizeof name, "%s%lu", kinds[i].name, 8 * bytes);
    }
    return complain(INVALID,
                    "%s: its dtype is %s; it must be bool, an integer of 8 to 64 bits, float16, "
                    "bfloat16, float32, float64, complex64 or complex128",
                    path, name);
}

static enum outcome parse_descr(struct parser *parser, struct npy_header *header) {
    if (peek(parser) == '[')
        return complain(INVALID, "%s: it is a structured array; save one of its fields",
                        parser->path);
    char descr[LONGEST_STRING + 1];
    if (!take_string(parser, descr))
        return refuse_syntax(parser, "a dtype");
    header->is_big_endian = descr[0] == '>';
    const char *code = descr + (descr[0] && strchr("<>|=", descr[0]));
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (strcmp(code, dtypes[i].code) == 0) {
            header->layout.dtype = dtypes[i].dtype;
            return DONE;
        }
    }
    return refuse_dtype(parser->path, code);
}

static enum outcome parse_order(struct parser *parser, struct npy_header *header) {
    header->is_fortran = take(parser, "True");
    if (!header->is_fortran && !take(parser, "False"))
        return refuse_syntax(parser, "True or False");
    return DONE;
}

static enum outcome parse_shape(struct parser *parser, struct npy_header *header) {
    gpud_tensor *layout = &header->layout;
    if (!take(parser, "("))
        return refuse_syntax(parser, "a shape");
    for (layout->rank = 0; !take(parser, ")"); layout->rank++) {
        if (layout->rank == GPUD_MAX_RANK)
            return complain(INVALID, "%s: it has more than %d axes", parser->path, GPUD_MAX_RANK);
        if (!take_length(parser, &layout->shape[layout->rank]))
            return refuse_syntax(parser, "a length from 0 to 2^63 - 1");
        if (!take(parser, ",") && peek(parser) != ')')
            return refuse_syntax(parser, "a comma");
    }
    return DONE;
}

static const struct {
    const char *key;
    enum outcome (*parse)(struct parser *parser, struct npy_header *header);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

static enum outcome parse_field(struct parser *parser, struct npy_header *header, bool *seen) {
    struct parser start = *parser;
    char key[LONGEST_STRING + 1];
    if (take_string(parser, key) && take(parser, ":")) {
        for (size_t i = 0; i < COUNT_OF(fields); i++) {
            if (strcmp(key, fields[i].key) == 0 && !seen[i]) {
                seen[i] = true;
                return fields[i].parse(parser, header);
            }
        }
    }
    return refuse_syntax(&start, "one each of descr, fortran_order and shape");
}

enum outcome npy_header_parse(const char *path, const char *text, size_t length,
                              struct npy_header *header) {
    struct parser parser = {path, text, text + length};
    bool seen[COUNT_OF(fields)] = {0};
    if (!take(&parser, "{"))
        return refuse_syntax(&parser, "a dict");
    while (!take(&parser, "}")) {
        enum outcome outcome = parse_field(&parser, header, seen);
        if (outcome)
            return outcome;
        if (!take(&parser, ",") && peek(&parser) != '}')
            return refuse_syntax(&parser, "a comma");
    }
    if (peek(&parser))
        return refuse_syntax(&parser, "its end");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (!seen[i])
            return complain(INVALID, "%s: its .npy header is damaged: it has no %s", path,
                            fields[i].key);
    }
    return DONE;
}

size_t npy_header_format(const gpud_tensor *tensor, char text[NPY_HEADER_BYTES]) {
    const char *code = "";
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (dtypes[i].dtype == tensor->dtype)
            code = dtypes[i].code;
    }
    char *end = text;
    end += sprintf(end, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                   gpud_dtype_bytes(tensor->dtype) == 1 ? '|' : '<', code);
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    end += sprintf(end, "%s), }", tensor->rank == 1 ? "," : "");
    return (size_t)(end - text);
}
