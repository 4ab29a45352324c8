// Splits PTX into tokens, walks over them and reads literals.
#include "machine/numbers.h"
#include "ptx/parser.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_word_character(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%';
}

static const char *comment_end(const char *at, const char *end) {
    if (end - at < 2 || at[0] != '/' || (at[1] != '/' && at[1] != '*'))
        return at;
    const char *closing = at[1] == '/' ? "\n" : "*/";
    const char *found = memmem(at + 2, end - at - 2, closing, strlen(closing));
    return found ? found + strlen(closing) : end;
}

static const char *token_end(const char *start, const char *end) {
    const char *at = start + 1;
    if (*start == '"') {
        const char *quote = memchr(at, '"', end - at);
        return quote ? quote + 1 : end;
    }
    if (*start != '.' && !is_word_character(*start))
        return at;
    bool is_number = isdigit((unsigned char)*start);
    while (at < end &&
           (is_word_character(*at) || (*at == '.' && is_number) || (*at == ':' && *start == '.')))
        at++;
    return at;
}

static void add_token(struct parser *parser, const char *text, uint32_t line) {
    parser->tokens = array_grow(parser->tokens, parser->token_count, sizeof *parser->tokens);
    parser->tokens[parser->token_count++] = (struct token){text, line};
}

void tokenize(struct parser *parser, const char *text, size_t length) {
    char *word = parser->program->words = allocate_zeroed(2 * length + 1, 1);
    const char *end = text + length;
    uint32_t line = 1;
    while (text < end) {
        const char *stop = isspace((unsigned char)*text) ? text + 1 : comment_end(text, end);
        if (stop == text) {
            stop = token_end(text, end);
            add_token(parser, memcpy(word, text, stop - text), line);
            word += stop - text + 1;
        }
        while (text < stop)
            line += *text++ == '\n';
    }
    add_token(parser, word, line);
}

void parse_error(struct parser *parser, const char *format, ...) {
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    uint32_t line = parser->tokens[parser->position ? parser->position - 1 : 0].line;
    if (parser->kernel)
        snprintf(parser->error, parser->error_size, "kernel %s, PTX line %u: %s",
                 parser->kernel->name, line, reason);
    else
        snprintf(parser->error, parser->error_size, "PTX line %u: %s", line, reason);
    longjmp(parser->failure, 1);
}

const char *peek(const struct parser *parser) {
    return parser->tokens[parser->position].text;
}

const char *next_token(struct parser *parser) {
    if (!*peek(parser))
        parse_error(parser, "the text ends too soon");
    return parser->tokens[parser->position++].text;
}

bool accept_token(struct parser *parser, const char *text) {
    bool found = same(peek(parser), text);
    parser->position += found;
    return found;
}

void expect_token(struct parser *parser, const char *text) {
    const char *found = next_token(parser);
    if (!same(found, text))
        parse_error(parser, "expected \"%s\", found \"%s\"", text, found);
}

void skip_past(struct parser *parser, const char *text) {
    while (!accept_token(parser, text))
        next_token(parser);
}

void skip_line(struct parser *parser) {
    uint32_t line = parser->tokens[parser->position - 1].line;
    while (*peek(parser) && parser->tokens[parser->position].line == line)
        parser->position++;
}

void skip_braces(struct parser *parser) {
    skip_past(parser, "{");
    for (int depth = 1; depth > 0;) {
        char first = *next_token(parser);
        depth += (first == '{') - (first == '}');
    }
}

bool type_from_name(const char *name, struct type *type) {
    static const char letters[] = "busf"; // in the order of enum kind
    if (same(name, ".pred") || same(name, ".f16x2")) {
        *type = name[1] == 'p' ? TYPE_PREDICATE : (struct type){KIND_HALF_PAIR, 32};
        return true;
    }
    const char *letter = name[0] == '.' && name[1] ? strchr(letters, name[1]) : NULL;
    if (!letter)
        return false;
    char *end;
    unsigned long bits = strtoul(name + 2, &end, 10);
    if (*end || (bits != 8 && bits != 16 && bits != 32 && bits != 64))
        return false;
    *type = (struct type){1 << (letter - letters), bits};
    return true;
}

bool at_literal(const struct parser *parser) {
    const char *text = peek(parser);
    return isdigit((unsigned char)*text) || *text == '-' || same(text, "WARP_SZ");
}

static uint64_t parse_digits(struct parser *parser, const char *text, int base) {
    char *end;
    uint64_t value = strtoull(text, &end, base);
    if (end == text || (*end && !same(end, "U")))
        parse_error(parser, "\"%s\" is not a number", text);
    return value;
}

uint64_t parse_literal(struct parser *parser, struct type type) {
    bool negative = accept_token(parser, "-");
    const char *text = next_token(parser);
    if (same(text, "WARP_SZ"))
        return WARP_SIZE;
    int prefix = text[0] == '0' ? tolower((unsigned char)text[1]) : 0;
    if (prefix == 'f' || prefix == 'd') {
        unsigned bits = prefix == 'f' ? 32 : 64;
        uint64_t value = parse_digits(parser, text + 2, 16) ^ (uint64_t)negative << (bits - 1);
        if (bits == type.bits)
            return value;
        return bits == 32 ? bits_of_double(float_from_bits(value))
                          : bits_of_float((float)double_from_bits(value));
    }
    if (strchr(text, '.')) {
        double value = strtod(text, NULL) * (negative ? -1 : 1);
        return type.bits == 64 ? bits_of_double(value) : bits_of_float((float)value);
    }
    uint64_t value =
        prefix == 'b' ? parse_digits(parser, text + 2, 2) : parse_digits(parser, text, 0);
    return negative ? -value : value;
}

uint32_t parse_count(struct parser *parser) {
    uint64_t count = parse_literal(parser, TYPE_U64);
    if (count > 1u << 28)
        parse_error(parser, "a size is too large");
    return count;
}

// Reads the "+4", "+-4" or "-4" that may follow a base address.
int64_t parse_offset(struct parser *parser) {
    bool present = accept_token(parser, "+") || same(peek(parser), "-");
    return present ? (int64_t)parse_literal(parser, TYPE_U64) : 0;
}
