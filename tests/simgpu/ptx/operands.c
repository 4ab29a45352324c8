// Reads the operands of instructions.
#include "machine/memory.h"
#include "machine/numbers.h"
#include "ptx/parser.h"

#include <stdlib.h>

static const struct {
    const char *name;
    enum special special;
} specials[] = {
    {"%tid", SPECIAL_THREAD},
    {"%ntid", SPECIAL_BLOCK_SIZE},
    {"%ctaid", SPECIAL_BLOCK},
    {"%nctaid", SPECIAL_GRID_SIZE},
    {"%laneid", SPECIAL_LANE},
    {"%warpid", SPECIAL_WARP},
    {"%lanemask_eq", SPECIAL_LANES_EQUAL},
    {"%lanemask_lt", SPECIAL_LANES_BELOW},
    {"%lanemask_le", SPECIAL_LANES_UP_TO},
    {"%lanemask_gt", SPECIAL_LANES_ABOVE},
    {"%lanemask_ge", SPECIAL_LANES_FROM},
    {"%dynamic_smem_size", SPECIAL_DYNAMIC_SHARED},
};

struct operand constant_operand(struct parser *parser, uint64_t value) {
    const uint64_t **recent = &parser->recent_constants[scramble(value) % CONSTANT_BUCKETS];
    if (!*recent || **recent != value) {
        struct program *program = parser->program;
        uint64_t *lanes = allocate_zeroed(WARP_SIZE, sizeof *lanes);
        for (int lane = 0; lane < WARP_SIZE; lane++)
            lanes[lane] = value;
        program->constants = array_grow(program->constants, program->constant_count, sizeof lanes);
        *recent = program->constants[program->constant_count++] = lanes;
    }
    return (struct operand){*recent, REGISTER_NONE, 64};
}

static bool is_register(const struct symbol *symbol) {
    return symbol && (symbol->kind == SYMBOL_REGISTER || symbol->kind == SYMBOL_REGISTER_RANGE);
}

uint32_t parse_register(struct parser *parser) {
    const char *name = next_token(parser);
    if (same(name, "_"))
        return REGISTER_SINK;
    const struct symbol *symbol = find_symbol(parser, name);
    if (!is_register(symbol))
        parse_error(parser, "\"%s\" is not a register", name);
    return symbol->value + strtoul(name + strlen(symbol->name), NULL, 10);
}

static uint32_t parse_special(struct parser *parser) {
    const char *name = next_token(parser);
    for (size_t i = 0; i < COUNT_OF(specials); i++) {
        if (!same(name, specials[i].name))
            continue;
        unsigned special = specials[i].special;
        if (special < SPECIAL_LANE && !accept_token(parser, ".x")) {
            bool is_y = accept_token(parser, ".y");
            if (!is_y)
                expect_token(parser, ".z");
            special += is_y ? 1 : 2;
        }
        uint32_t *index = &parser->kernel->specials[special];
        if (*index == REGISTER_NONE)
            *index = parser->kernel->registers++;
        return *index;
    }
    parse_error(parser, "the operand \"%s\" is unknown", name);
}

struct operand parse_source(struct parser *parser, struct type type) {
    if (at_literal(parser))
        return constant_operand(parser, parse_literal(parser, type));
    const struct symbol *symbol = find_symbol(parser, peek(parser));
    if (!symbol || is_register(symbol))
        return (struct operand){NULL, symbol ? parse_register(parser) : parse_special(parser),
                                type.bits};
    next_token(parser);
    return constant_operand(parser, address_of(parser, symbol) + parse_offset(parser));
}

void parse_address(struct parser *parser, struct instruction *instruction) {
    expect_token(parser, "[");
    const struct symbol *symbol = find_symbol(parser, peek(parser));
    bool needs_window =
        symbol && symbol->kind == SYMBOL_SHARED && instruction->variant == SPACE_GENERIC;
    instruction->address =
        parse_source(parser, instruction->variant == SPACE_SHARED ? TYPE_U32 : TYPE_U64);
    instruction->offset = parse_offset(parser) + (needs_window ? SHARED_WINDOW : 0);
    expect_token(parser, "]");
}

uint32_t parse_label(struct parser *parser) {
    const char *name = next_token(parser);
    const struct symbol *symbol = find_symbol(parser, name);
    if (!symbol || symbol->kind != SYMBOL_LABEL)
        parse_error(parser, "\"%s\" is not a label", name);
    return symbol->value;
}
