// Reads the statements of a kernel. A call is replaced by the body of the function that it names,
// so the machine needs no stack.
#include "ptx/parser.h"
#include "report.h"

enum { MAX_CALL_DEPTH = 32, MAX_ARGUMENTS = 64 };

struct instruction blank_instruction(struct parser *parser) {
    struct operand zero = constant_operand(parser, 0);
    return (struct instruction){
        .is_counted = true,
        .site = parser->position,
        .line = parser->tokens[parser->position].line,
        .results = {REGISTER_SINK, REGISTER_SINK, REGISTER_SINK, REGISTER_SINK},
        .sources = {zero, zero, zero, zero},
        .address = zero,
    };
}

// Appends a copy of `instruction`. What is emitted from it afterwards counts as the same one.
void emit(struct parser *parser, struct instruction *instruction) {
    struct kernel *kernel = parser->kernel;
    if (kernel->length == MAX_INSTRUCTIONS)
        parse_error(parser, "a kernel may have at most %d instructions", MAX_INSTRUCTIONS);
    uint8_t *site = &parser->program->sites[instruction->site];
    if (instruction->is_counted && *site == SITE_NONE) {
        *site = SITE_LOADED;
        counters.instructions_loaded++;
    }
    kernel->code = array_grow(kernel->code, kernel->length, sizeof *instruction);
    kernel->code[kernel->length++] = *instruction;
    instruction->is_counted = false;
}

void emit_branch(struct parser *parser, struct instruction *instruction, uint32_t label) {
    instruction->opcode = OP_BRANCH;
    emit(parser, instruction);
    struct instruction *branch = &parser->kernel->code[parser->kernel->length - 1];
    branch->targets = allocate_zeroed(1, sizeof label);
    branch->targets[branch->target_count++] = label;
}

static uint32_t new_label(struct parser *parser) {
    parser->labels = array_grow(parser->labels, parser->label_count, sizeof *parser->labels);
    parser->labels[parser->label_count] = 0;
    return parser->label_count++;
}

// A label can be used before it is defined, so those of a scope are declared on entering it.
static void declare_labels(struct parser *parser) {
    int depth = 0;
    for (uint32_t at = parser->position; depth >= 0 && *parser->tokens[at].text; at++) {
        char first = *parser->tokens[at].text;
        depth += (first == '{') - (first == '}');
        if (first == ':' && depth == 0)
            declare(parser, (struct symbol){parser->tokens[at - 1].text, SYMBOL_LABEL,
                                            new_label(parser), .token = at + 1});
    }
}

static void parse_directive(struct parser *parser) {
    const char *word = next_token(parser);
    if (same(word, ".reg"))
        declare_registers(parser);
    else if (same(word, ".shared"))
        declare_shared(parser);
    else if (same(word, ".local") || same(word, ".param"))
        declare_local(parser);
    else if (same(word, ".pragma") || same(word, ".branchtargets"))
        skip_past(parser, ";");
    else if (same(word, ".loc"))
        skip_line(parser);
    else
        parse_error(parser, "the directive %s is not supported", word);
}

void parse_body(struct parser *parser) {
    uint32_t outer_symbols = parser->symbol_count;
    expect_token(parser, "{");
    declare_labels(parser);
    while (!accept_token(parser, "}")) {
        char first = *peek(parser);
        if (first == '{') {
            parse_body(parser);
        } else if (first == '.') {
            parse_directive(parser);
        } else if (first && same(parser->tokens[parser->position + 1].text, ":")) {
            uint32_t label = parse_label(parser);
            parser->labels[label] = parser->kernel->length;
            next_token(parser);
        } else if (!accept_token(parser, ";")) {
            parse_instruction(parser);
        }
    }
    forget_symbols(parser, outer_symbols);
}

struct arguments {
    uint64_t addresses[MAX_ARGUMENTS];
    unsigned count;
};

static void parse_arguments(struct parser *parser, struct arguments *arguments) {
    while (!accept_token(parser, ")")) {
        const char *name = next_token(parser);
        const struct symbol *symbol = find_symbol(parser, name);
        if (!symbol || symbol->kind != SYMBOL_ADDRESS || arguments->count == MAX_ARGUMENTS)
            parse_error(parser, "the argument %s is not supported", name);
        arguments->addresses[arguments->count++] = symbol->value;
        accept_token(parser, ",");
    }
}

// Makes each formal parameter another name for the caller's variable.
static void bind_parameters(struct parser *parser, const struct arguments *arguments) {
    if (!accept_token(parser, "("))
        return;
    for (unsigned i = 0; !accept_token(parser, ")"); i++) {
        expect_token(parser, ".param");
        const char *name = parse_declaration(parser).name;
        if (i == arguments->count)
            parse_error(parser, "the call gives nothing for %s", name);
        declare(parser, (struct symbol){name, SYMBOL_ADDRESS, arguments->addresses[i]});
        accept_token(parser, ",");
    }
}

static void inline_function(struct parser *parser, struct instruction *call, uint32_t header,
                            const struct arguments *results, const struct arguments *arguments) {
    uint32_t resume = parser->position, outer_symbols = parser->symbol_count;
    uint32_t outer_return = parser->return_label;
    if (++parser->call_depth > MAX_CALL_DEPTH)
        parse_error(parser, "recursion is not supported");
    parser->return_label = new_label(parser);
    if (call->guard) {
        call->guard_negated = !call->guard_negated;
        emit_branch(parser, call, parser->return_label);
    } else {
        call->opcode = OP_NOTHING;
        emit(parser, call);
    }

    parser->position = header;
    bind_parameters(parser, results);
    next_token(parser);
    bind_parameters(parser, arguments);
    accept_token(parser, ".noreturn");
    parse_body(parser);

    parser->labels[parser->return_label] = parser->kernel->length;
    parser->return_label = outer_return;
    parser->call_depth--;
    parser->position = resume;
    forget_symbols(parser, outer_symbols);
}

void parse_call(struct parser *parser, struct instruction *instruction) {
    struct arguments results = {0}, arguments = {0};
    if (accept_token(parser, "(")) {
        parse_arguments(parser, &results);
        expect_token(parser, ",");
    }
    const char *name = next_token(parser);
    if (accept_token(parser, ",")) {
        expect_token(parser, "(");
        parse_arguments(parser, &arguments);
    }

    const struct symbol *function = find_symbol(parser, name);
    if (function && function->kind == SYMBOL_FUNCTION) {
        inline_function(parser, instruction, function->token, &results, &arguments);
    } else if ((same(name, "__assertfail") || same(name, "vprintf")) && arguments.count >= 2) {
        instruction->opcode = same(name, "vprintf") ? OP_PRINT : OP_ASSERT;
        for (int i = 0; i < 2; i++)
            instruction->sources[i] = constant_operand(parser, arguments.addresses[i]);
        emit(parser, instruction);
    } else {
        parse_error(parser, "the call of %s is not supported: the module does not define it", name);
    }
}
