// Reads the top level of a module: its variables, functions and kernels.
#include "machine/memory.h"
#include "ptx/parser.h"

#include <stdlib.h>

enum { MAX_PARAMETER_BYTES = 32764 };

// Notes where each function is defined, so that a call can come before the definition.
static void declare_functions(struct parser *parser) {
    while (*peek(parser)) {
        if (!same(next_token(parser), ".func"))
            continue;
        uint32_t header = parser->position;
        if (accept_token(parser, "("))
            skip_past(parser, ")");
        const char *name = next_token(parser);
        while (!same(peek(parser), "{") && !same(peek(parser), ";"))
            next_token(parser);
        if (same(peek(parser), "{"))
            declare(parser, (struct symbol){name, SYMBOL_FUNCTION, .token = header});
    }
    parser->position = 0;
}

static void skip_function(struct parser *parser) {
    while (!same(peek(parser), "{"))
        if (same(next_token(parser), ";"))
            return;
    skip_braces(parser);
}

static void parse_parameters(struct parser *parser, struct kernel *kernel) {
    while (!accept_token(parser, ")")) {
        expect_token(parser, ".param");
        struct declaration parameter = parse_declaration(parser);
        uint32_t offset = round_up(kernel->parameter_bytes, parameter.alignment);
        kernel->parameter_bytes = offset + parameter.size;
        if (kernel->parameter_bytes > MAX_PARAMETER_BYTES)
            parse_error(parser, "parameters are limited to %d bytes", MAX_PARAMETER_BYTES);
        kernel->parameters =
            array_grow(kernel->parameters, kernel->parameter_count, sizeof(struct extent));
        kernel->parameters[kernel->parameter_count++] = (struct extent){offset, parameter.size};
        declare(parser, (struct symbol){parameter.name, SYMBOL_ADDRESS, PARAMETER_WINDOW + offset});
        accept_token(parser, ",");
    }
}

static void parse_dimensions(struct parser *parser, uint32_t size[3]) {
    size[0] = parse_count(parser);
    for (int axis = 1; axis < 3; axis++)
        size[axis] = accept_token(parser, ",") ? parse_count(parser) : 1;
}

static void parse_tuning(struct parser *parser, struct kernel *kernel) {
    while (*peek(parser) == '.') {
        const char *word = next_token(parser);
        if (same(word, ".maxntid")) {
            uint32_t size[3];
            parse_dimensions(parser, size);
            kernel->max_threads = size[0] * size[1] * size[2];
        } else if (same(word, ".reqntid")) {
            parse_dimensions(parser, kernel->required_block);
        } else if (same(word, ".minnctapersm") || same(word, ".maxnctapersm") ||
                   same(word, ".maxnreg")) {
            parse_count(parser);
        } else if (same(word, ".pragma")) {
            skip_past(parser, ";");
        } else {
            parse_error(parser, "the directive %s is not supported", word);
        }
    }
}

static void finish_kernel(struct parser *parser, struct kernel *kernel) {
    struct instruction end = blank_instruction(parser);
    end.opcode = OP_EXIT;
    end.is_counted = false;
    emit(parser, &end);
    for (uint32_t i = 0; i < kernel->length; i++)
        for (uint32_t j = 0; j < kernel->code[i].target_count; j++)
            kernel->code[i].targets[j] = parser->labels[kernel->code[i].targets[j]];
    kernel->dynamic_shared_limit = STATIC_SHARED_LIMIT - kernel->shared_bytes;
    kernel_rank(kernel);
}

static void parse_kernel(struct parser *parser) {
    struct program *program = parser->program;
    uint32_t outer_symbols = parser->symbol_count;
    const char *name = next_token(parser);
    program->kernels = array_grow(program->kernels, program->kernel_count, sizeof(struct kernel));
    struct kernel *kernel = parser->kernel = &program->kernels[program->kernel_count++];
    *kernel = (struct kernel){name, program, .registers = FIXED_REGISTERS, .max_threads = 1024};
    parser->label_count = 0;
    parser->return_label = NO_LABEL;

    if (accept_token(parser, "("))
        parse_parameters(parser, kernel);
    parse_tuning(parser, kernel);
    parse_body(parser);
    finish_kernel(parser, kernel);
    forget_symbols(parser, outer_symbols);
    parser->kernel = NULL;
}

static void parse_top_level(struct parser *parser) {
    const char *word = next_token(parser);
    if (same(word, ".entry"))
        parse_kernel(parser);
    else if (same(word, ".func"))
        skip_function(parser);
    else if (same(word, ".global") || same(word, ".const"))
        declare_global(parser, same(word, ".const"));
    else if (same(word, ".shared"))
        declare_shared(parser);
    else if (same(word, ".address_size"))
        expect_token(parser, "64");
    else if (same(word, ".version") || same(word, ".target") || same(word, ".file"))
        skip_line(parser);
    else if (same(word, ".pragma"))
        skip_past(parser, ";");
    else if (same(word, ".section"))
        skip_braces(parser);
    else if (!same(word, ".visible") && !same(word, ".extern") && !same(word, ".weak"))
        parse_error(parser, "\"%s\" is not supported outside a function", word);
}

static bool parse_module(struct parser *parser) {
    if (setjmp(parser->failure))
        return false;
    declare(parser, (struct symbol){""});
    declare_functions(parser);
    while (*peek(parser))
        parse_top_level(parser);
    return true;
}

struct program *program_load(const char *text, size_t length, int device, char *error,
                             size_t error_size) {
    struct program *program = allocate_zeroed(1, sizeof *program);
    struct parser *parser = allocate_zeroed(1, sizeof *parser);
    parser->program = program;
    parser->device = device;
    parser->error = error;
    parser->error_size = error_size;
    tokenize(parser, text, length);
    program->sites = allocate_zeroed(parser->token_count, 1);

    bool parsed = parse_module(parser);
    free(parser->tokens);
    free(parser->symbols);
    free(parser->labels);
    free(parser);
    if (parsed)
        return program;
    program_free(program);
    return NULL;
}

void program_free(struct program *program) {
    for (uint32_t i = 0; i < program->kernel_count; i++) {
        struct kernel *kernel = &program->kernels[i];
        for (uint32_t j = 0; j < kernel->length; j++)
            free(kernel->code[j].targets);
        free(kernel->code);
        free(kernel->parameters);
        free(kernel->shared_arrays);
    }
    for (uint32_t i = 0; i < program->variable_count; i++)
        memory_free(memory_find(program->variables[i]));
    for (uint32_t i = 0; i < program->constant_count; i++)
        free(program->constants[i]);
    free(program->kernels);
    free(program->variables);
    free(program->constants);
    free(program->sites);
    free(program->words);
    free(program);
}
