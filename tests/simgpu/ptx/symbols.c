// Scoped names, and the declarations of registers and variables.
#include "machine/memory.h"
#include "machine/numbers.h"
#include "ptx/parser.h"

#include <ctype.h>
#include <stdlib.h>

static uint32_t bucket_of(const char *name, size_t length) {
    uint32_t hash = 0;
    for (size_t i = 0; i < length; i++)
        hash = hash * 31 + (unsigned char)name[i];
    return hash % SYMBOL_BUCKETS;
}

void declare(struct parser *parser, struct symbol symbol) {
    uint32_t *bucket = &parser->buckets[bucket_of(symbol.name, strlen(symbol.name))];
    symbol.shadowed = *bucket;
    *bucket = parser->symbol_count;
    parser->symbols = array_grow(parser->symbols, parser->symbol_count, sizeof symbol);
    parser->symbols[parser->symbol_count++] = symbol;
}

void forget_symbols(struct parser *parser, uint32_t kept) {
    while (parser->symbol_count > kept) {
        const struct symbol *symbol = &parser->symbols[--parser->symbol_count];
        parser->buckets[bucket_of(symbol->name, strlen(symbol->name))] = symbol->shadowed;
    }
}

static uint32_t find_index(const struct parser *parser, const char *name, size_t length,
                           bool is_range) {
    uint32_t index = parser->buckets[bucket_of(name, length)];
    for (; index; index = parser->symbols[index].shadowed) {
        const struct symbol *symbol = &parser->symbols[index];
        if (strncmp(symbol->name, name, length) == 0 && !symbol->name[length] &&
            (symbol->kind == SYMBOL_REGISTER_RANGE) == is_range &&
            (!is_range || strtoul(name + length, NULL, 10) < symbol->size))
            break;
    }
    return index;
}

const struct symbol *find_symbol(const struct parser *parser, const char *name) {
    size_t length = strlen(name), stem = length;
    while (stem && isdigit((unsigned char)name[stem - 1]))
        stem--;
    uint32_t exact = find_index(parser, name, length, false);
    uint32_t range = stem < length ? find_index(parser, name, stem, true) : 0;
    uint32_t innermost = exact > range ? exact : range;
    return innermost ? &parser->symbols[innermost] : NULL;
}

// Reads what follows the state space: ".align 8 .b8 name[4][2]". An open array has size 0.
struct declaration parse_declaration(struct parser *parser) {
    struct declaration declaration = {0};
    uint64_t elements = 1;
    bool describes_pointee = false;
    while (*peek(parser) == '.') {
        const char *word = next_token(parser);
        if (same(word, ".align")) {
            uint32_t alignment = parse_count(parser);
            declaration.alignment = describes_pointee ? declaration.alignment : alignment;
        } else if (same(word, ".v2") || same(word, ".v4")) {
            elements = word[2] - '0';
        } else if (same(word, ".ptr")) {
            describes_pointee = true;
        } else if (!describes_pointee && !type_from_name(word, &declaration.type)) {
            parse_error(parser, "\"%s\" is not supported in a declaration", word);
        }
    }
    declaration.token = parser->position;
    declaration.name = next_token(parser);
    uint64_t size = elements * declaration.type.bits / 8;
    if (size == 0)
        parse_error(parser, "%s has no type that memory can hold", declaration.name);
    if (declaration.alignment == 0)
        declaration.alignment = size;
    while (accept_token(parser, "[")) {
        size *= same(peek(parser), "]") ? 0 : parse_count(parser);
        if (size > INT32_MAX)
            parse_error(parser, "%s is too large", declaration.name);
        expect_token(parser, "]");
    }
    declaration.size = size;
    return declaration;
}

void declare_registers(struct parser *parser) {
    struct type type;
    const char *word = next_token(parser);
    if (!type_from_name(word, &type))
        parse_error(parser, "registers of type %s are not supported", word);
    do {
        struct symbol symbol = {next_token(parser), SYMBOL_REGISTER, parser->kernel->registers, 1};
        if (accept_token(parser, "<")) {
            symbol.kind = SYMBOL_REGISTER_RANGE;
            symbol.size = parse_count(parser);
            expect_token(parser, ">");
        }
        parser->kernel->registers += symbol.size;
        declare(parser, symbol);
    } while (accept_token(parser, ","));
    expect_token(parser, ";");
}

void declare_shared(struct parser *parser) {
    struct declaration array = parse_declaration(parser);
    declare(parser, (struct symbol){array.name, SYMBOL_SHARED, 0, array.size, array.alignment,
                                    array.token});
    expect_token(parser, ";");
}

// The arguments of calls live in local memory too.
void declare_local(struct parser *parser) {
    struct declaration variable = parse_declaration(parser);
    uint32_t offset = round_up(parser->kernel->local_bytes, variable.alignment);
    parser->kernel->local_bytes = offset + variable.size;
    if (parser->kernel->local_bytes > 512 << 10)
        parse_error(parser, "a thread may have at most 512 KiB of local memory");
    declare(parser, (struct symbol){variable.name, SYMBOL_ADDRESS, LOCAL_WINDOW + offset});
    expect_token(parser, ";");
}

static uint64_t parse_initial_value(struct parser *parser, struct type type) {
    if (at_literal(parser))
        return parse_literal(parser, type);
    bool is_generic = accept_token(parser, "generic") && accept_token(parser, "(");
    const char *name = next_token(parser);
    const struct symbol *symbol = find_symbol(parser, name);
    if (!symbol || symbol->kind != SYMBOL_ADDRESS)
        parse_error(parser, "the address of %s is not supported as an initial value", name);
    if (is_generic)
        expect_token(parser, ")");
    return symbol->value + parse_offset(parser);
}

static void parse_initialiser(struct parser *parser, struct type type, struct region *region) {
    size_t size = type.bits / 8, offset = 0;
    while (!same(peek(parser), ";")) {
        if (accept_token(parser, "{") || accept_token(parser, "}") || accept_token(parser, ","))
            continue;
        uint64_t value = parse_initial_value(parser, type);
        if (offset + size > region->size)
            parse_error(parser, "there are more initial values than elements");
        memcpy(region->data + offset, &value, size);
        offset += size;
    }
}

void declare_global(struct parser *parser, bool is_constant) {
    struct program *program = parser->program;
    struct declaration variable = parse_declaration(parser);
    struct allocation *allocation =
        memory_allocate(parser->device, variable.size, is_constant ? USE_CONSTANT : USE_VARIABLE);
    if (!allocation)
        parse_error(parser, "the host has no memory for %s", variable.name);
    program->variables = array_grow(program->variables, program->variable_count, sizeof(uint64_t));
    program->variables[program->variable_count++] = allocation->address;
    memset(allocation->region.defined, 0xff, variable.size);
    declare(parser, (struct symbol){variable.name, SYMBOL_ADDRESS, allocation->address});
    if (accept_token(parser, "="))
        parse_initialiser(parser, variable.type, &allocation->region);
    expect_token(parser, ";");
}

static uint32_t place_shared_array(struct parser *parser, const struct symbol *symbol) {
    struct kernel *kernel = parser->kernel;
    uint32_t end = 0;
    for (uint32_t i = 0; i < kernel->shared_array_count; i++) {
        const struct extent *array = &kernel->shared_arrays[i];
        if (array->declaration == symbol->token)
            return array->offset;
        end = array->offset + array->size;
    }
    uint32_t offset = round_up(end + SHARED_GAP, symbol->alignment);
    kernel->shared_bytes = round_up(kernel->shared_bytes, symbol->alignment) + symbol->size;
    if (kernel->shared_bytes > STATIC_SHARED_LIMIT ||
        offset + symbol->size + SHARED_GAP > DYNAMIC_SHARED_START)
        parse_error(parser, "static shared memory is limited to 48 KiB");
    kernel->shared_arrays =
        array_grow(kernel->shared_arrays, kernel->shared_array_count, sizeof(struct extent));
    kernel->shared_arrays[kernel->shared_array_count++] =
        (struct extent){offset, symbol->size, symbol->token};
    return offset;
}

uint64_t address_of(struct parser *parser, const struct symbol *symbol) {
    if (symbol->kind == SYMBOL_SHARED)
        return symbol->size ? place_shared_array(parser, symbol) : DYNAMIC_SHARED_START;
    if (symbol->kind != SYMBOL_ADDRESS)
        parse_error(parser, "taking the address of %s is not supported", symbol->name);
    return symbol->value;
}
