// Turns one PTX instruction into one or a few of the machine's. Every modifier must be taken by
// the code that decodes the instruction; one that is left over makes the instruction unknown.
#include "machine/arithmetic.h"
#include "ptx/parser.h"

#include <stdio.h>

enum { MAX_MODIFIERS = 12, GUESS_DISTANCE = 64 };

struct decoder {
    struct parser *parser;
    struct instruction out;
    uint32_t first_token, end_token; // of the name and its modifiers
    const char *name;
    const char *modifiers[MAX_MODIFIERS]; // not yet taken, and not types
    struct type types[MAX_MODIFIERS];
    unsigned modifier_count, type_count;
};

static _Noreturn void refuse(const struct decoder *decoder) {
    char mnemonic[128];
    size_t length = 0;
    for (uint32_t at = decoder->first_token; at < decoder->end_token; at++)
        if (length < sizeof mnemonic)
            length += snprintf(mnemonic + length, sizeof mnemonic - length, "%s",
                               decoder->parser->tokens[at].text);
    parse_error(decoder->parser, "the instruction %s is not supported", mnemonic);
}

static void parse_mnemonic(struct decoder *decoder) {
    struct parser *parser = decoder->parser;
    struct format *format = &decoder->out.format;
    decoder->first_token = parser->position;
    decoder->name = next_token(parser);
    while (*peek(parser) == '.' && decoder->modifier_count + decoder->type_count < MAX_MODIFIERS) {
        const char *word = next_token(parser);
        if (type_from_name(word, &format->source))
            decoder->types[decoder->type_count++] = format->source;
        else
            decoder->modifiers[decoder->modifier_count++] = word;
    }
    format->type = decoder->types[0];
    decoder->end_token = parser->position;
}

// Takes the first modifier that occurs in `choices`, which is written like ".a.b.c". Returns its
// position there, or -1.
static int take_one_of(struct decoder *decoder, const char *choices) {
    for (unsigned i = 0; i < decoder->modifier_count; i++) {
        const char *modifier = decoder->modifiers[i];
        int position = 0;
        for (const char *choice = choices; *choice; position++) {
            size_t length = strchrnul(choice + 1, '.') - choice;
            if (strncmp(modifier, choice, length) == 0 && !modifier[length]) {
                decoder->modifiers[i] = decoder->modifiers[--decoder->modifier_count];
                return position;
            }
            choice += length;
        }
    }
    return -1;
}

static bool take(struct decoder *decoder, const char *choices) {
    return take_one_of(decoder, choices) >= 0;
}

static int require_one_of(struct decoder *decoder, const char *choices) {
    int position = take_one_of(decoder, choices);
    if (position < 0)
        refuse(decoder);
    return position;
}

static void emit_move(struct decoder *decoder, compute_function *compute, uint32_t result,
                      struct operand source) {
    struct instruction move = decoder->out;
    move.opcode = OP_COMPUTE;
    move.compute = compute;
    move.spread = MOVES_BITS;
    move.results[0] = result;
    move.result_bits = source.bits;
    move.sources[0] = source;
    move.sources[1] = move.sources[2] = move.sources[3] = constant_operand(decoder->parser, 0);
    emit(decoder->parser, &move);
    decoder->out.is_counted = false;
}

// Reads a comma and the source operand after it.
static struct operand next_source(struct decoder *decoder, struct type type) {
    expect_token(decoder->parser, ",");
    if (!accept_token(decoder->parser, "!"))
        return parse_source(decoder->parser, type);
    emit_move(decoder, compute_not, REGISTER_NEGATED, parse_source(decoder->parser, type));
    return (struct operand){NULL, REGISTER_NEGATED, 1};
}

// Reads "d" or "d|p".
static void parse_results(struct decoder *decoder) {
    decoder->out.results[0] = parse_register(decoder->parser);
    if (accept_token(decoder->parser, "|"))
        decoder->out.results[1] = parse_register(decoder->parser);
}

static void finish(struct decoder *decoder, enum opcode opcode) {
    decoder->out.opcode = opcode;
    emit(decoder->parser, &decoder->out);
}

static bool types_fit(const struct decoder *decoder, const struct operation *row) {
    const struct type *types = decoder->types;
    bool names_each = row->options & NAMES_TYPE_OF_EACH;
    return decoder->type_count ==
               (row->kinds != 0) + (row->source_kinds != 0) + (unsigned)names_each &&
           (!row->kinds || row->kinds & types[0].kind) &&
           (!row->source_kinds || row->source_kinds & types[1].kind) &&
           (!names_each || types[1].kind == types[2].kind);
}

// Finds the first operation with this name whose types and modifiers fit, and takes the latter.
static const struct operation *take_operation(struct decoder *decoder,
                                              const struct operation *table, const char *name) {
    size_t length = strlen(name);
    for (const struct operation *row = table; row->name; row++) {
        if (row->name[0] != name[0] || strncmp(row->name, name, length) != 0 ||
            (row->name[length] && row->name[length] != '.'))
            continue;
        if (!types_fit(decoder, row))
            continue;
        struct decoder attempt = *decoder;
        const char *missing = row->name + length;
        while (*missing && take(&attempt, row->name + length))
            missing = strchrnul(missing + 1, '.');
        if (!*missing) {
            *decoder = attempt;
            return row;
        }
    }
    return NULL;
}

static void take_comparison(struct decoder *decoder) {
    struct format *format = &decoder->out.format;
    // The position of each in the list, plus one, is its set of outcomes.
    int position = take_one_of(decoder, ".lt.eq.le.gt.ne.ge.num.nan.ltu.equ.leu.gtu.neu.geu");
    if (position < 0)
        position = require_one_of(decoder, ".lo.eq.ls.hi.ne.hs");
    format->comparison = position + 1;
    format->combination = take_one_of(decoder, ".and.or.xor") + 1;
}

static void take_options(struct decoder *decoder, unsigned options) {
    struct format *format = &decoder->out.format;
    if (options & TAKES_ROUNDING) {
        int position = take_one_of(decoder, ".rn.rz.rm.rp.rni.rzi.rmi.rpi");
        format->rounding = position < 0 ? ROUND_NEAREST : position % 4;
        format->to_integer = position >= 4;
    }
    format->flush = options & TAKES_FLUSH && take(decoder, ".ftz");
    format->saturate = options & TAKES_SATURATION && take(decoder, ".sat");
    if (options & TAKES_COMPARISON)
        take_comparison(decoder);
}

static struct type operand_type(const struct format *format, char letter) {
    switch (letter) {
    case 't':
        return format->type;
    case 's':
        return format->source;
    case 'w':
        return (struct type){format->type.kind, 2 * format->type.bits};
    case 'p':
        return TYPE_PREDICATE;
    case 'a':
        return TYPE_U64;
    default:
        return TYPE_U32;
    }
}

// The second result is computed first and stored last, since either may replace a source.
static void emit_with_second_result(struct decoder *decoder, compute_function *compute) {
    struct instruction second = decoder->out;
    second.compute = compute;
    second.results[0] = REGISTER_SECOND_RESULT;
    second.result_bits = 1;
    second.spread = SPREADS_EVERYWHERE;
    emit(decoder->parser, &second);
    decoder->out.is_counted = false;
    finish(decoder, OP_COMPUTE);
    emit_move(decoder, compute_move, second.results[1],
              (struct operand){NULL, REGISTER_SECOND_RESULT, 1});
}

static void decode_computation(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    const struct operation *row = take_operation(decoder, integer_operations, decoder->name);
    row = row ? row : take_operation(decoder, float_operations, decoder->name);
    row = row ? row : take_operation(decoder, conversion_operations, decoder->name);
    if (!row)
        refuse(decoder);
    take_options(decoder, row->options);
    out->spread = out->format.saturate ? SPREADS_EVERYWHERE : row->spread;
    out->compute = specialise(row->compute, out->format);
    out->result_bits = operand_type(&out->format, row->operands[0]).bits;

    parse_results(decoder);
    unsigned count = 0;
    for (const char *letter = row->operands + 1; *letter; letter++)
        out->sources[count++] = next_source(decoder, operand_type(&out->format, *letter));
    if (out->format.combination != COMBINE_NONE)
        out->sources[count] = next_source(decoder, TYPE_PREDICATE);
    if (row->options & READS_CARRY)
        out->sources[3] = (struct operand){NULL, REGISTER_CARRY, 1};
    if (row->second && take(decoder, ".cc"))
        out->results[1] = REGISTER_CARRY;

    if (out->results[1] == REGISTER_SINK)
        finish(decoder, OP_COMPUTE);
    else if (row->second)
        emit_with_second_result(decoder, row->second);
    else
        refuse(decoder);
}

// Counts the elements of the "{a, b}" that comes next, and enters it.
static unsigned enter_vector(struct decoder *decoder) {
    struct parser *parser = decoder->parser;
    expect_token(parser, "{");
    uint32_t start = parser->position;
    unsigned count = 1;
    while (!accept_token(parser, "}"))
        count += same(next_token(parser), ",");
    parser->position = start;
    if (count > 4 || count == 3)
        refuse(decoder);
    return count;
}

static void parse_vector_results(struct decoder *decoder, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        decoder->out.results[i] = parse_register(decoder->parser);
        expect_token(decoder->parser, i + 1 < count ? "," : "}");
    }
}

static void parse_vector_sources(struct decoder *decoder, unsigned count, struct type type) {
    for (unsigned i = 0; i < count; i++) {
        decoder->out.sources[i] = parse_source(decoder->parser, type);
        expect_token(decoder->parser, i + 1 < count ? "," : "}");
    }
}

static void decode_unpack(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    unsigned count = enter_vector(decoder);
    parse_vector_results(decoder, count);
    out->sources[0] = next_source(decoder, out->format.type);
    out->compute = compute_shift_right;
    out->spread = MOVES_BITS;
    out->result_bits = out->format.type.bits / count;
    for (unsigned i = 0; i < count; i++) {
        out->results[0] = out->results[i];
        out->sources[1] = constant_operand(decoder->parser, i * out->result_bits);
        finish(decoder, OP_COMPUTE);
    }
}

static void decode_pack(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    expect_token(decoder->parser, ",");
    unsigned count = enter_vector(decoder);
    out->format.source.bits /= count;
    parse_vector_sources(decoder, count, out->format.source);
    out->compute = compute_pack;
    out->spread = MOVES_BITS;
    out->result_bits = out->format.type.bits;
    finish(decoder, OP_COMPUTE);
}

static void decode_move(struct decoder *decoder) {
    struct parser *parser = decoder->parser;
    if (decoder->type_count != 1)
        refuse(decoder);
    if (same(peek(parser), "{")) {
        decode_unpack(decoder);
        return;
    }
    decoder->out.results[0] = parse_register(parser);
    if (same(peek(parser), ",") && same(parser->tokens[parser->position + 1].text, "{"))
        decode_pack(decoder);
    else
        emit_move(decoder, compute_move, decoder->out.results[0],
                  next_source(decoder, decoder->out.format.type));
}

static void take_access_modifiers(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    if (decoder->type_count != 1 || out->format.type.kind == KIND_PREDICATE)
        refuse(decoder);
    out->variant = take_one_of(decoder, ".global.shared.local.const.param") + 1;
    if (take(decoder, ".shared::cta"))
        out->variant = SPACE_SHARED;
    out->elements = 1 << (take_one_of(decoder, ".v2.v4") + 1);
    out->is_release = take(decoder, ".release.acq_rel");
    out->is_strong = out->is_release || take(decoder, ".volatile.relaxed.acquire");
    out->is_block_scoped = take_one_of(decoder, ".cta.gpu.sys.weak") == 0;
    take(decoder, ".L1::evict_normal.L1::evict_unchanged.L1::evict_first.L1::evict_last"
                  ".L1::no_allocate");
}

// A single element may stand in braces too.
static bool enter_access_vector(struct decoder *decoder) {
    bool is_vector = same(peek(decoder->parser), "{");
    if ((is_vector ? enter_vector(decoder) : 1) != decoder->out.elements)
        refuse(decoder);
    return is_vector;
}

static void decode_load(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    take_access_modifiers(decoder);
    out->is_read_only = take(decoder, ".nc") || same(decoder->name, "ldu");
    // These two bypass the cache that is not coherent, so they see other blocks' atomics.
    out->is_strong |= take(decoder, ".cg.cv");
    take(decoder, ".ca.cs.lu");
    take(decoder, ".L2::64B.L2::128B.L2::256B");
    if (enter_access_vector(decoder))
        parse_vector_results(decoder, out->elements);
    else
        out->results[0] = parse_register(decoder->parser);
    expect_token(decoder->parser, ",");
    parse_address(decoder->parser, out);
    finish(decoder, OP_LOAD);
}

static void decode_store(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    take_access_modifiers(decoder);
    take(decoder, ".wb.cg.cs.wt");
    parse_address(decoder->parser, out);
    expect_token(decoder->parser, ",");
    if (enter_access_vector(decoder))
        parse_vector_sources(decoder, out->elements, out->format.type);
    else
        out->sources[0] = parse_source(decoder->parser, out->format.type);
    finish(decoder, OP_STORE);
}

// Sees through a register that was last given a variable's address.
static struct operand base_of(const struct kernel *kernel, struct operand address) {
    for (uint32_t at = kernel->length; at > 0 && !address.constant; at--) {
        const struct instruction *earlier = &kernel->code[at - 1];
        if (earlier->results[0] == address.index)
            return earlier->compute == compute_move && earlier->sources[0].constant
                       ? earlier->sources[0]
                       : address;
    }
    return address;
}

static bool have_same_address(const struct kernel *kernel, const struct instruction *a,
                              const struct instruction *b) {
    struct operand first = base_of(kernel, a->address), second = base_of(kernel, b->address);
    if (first.constant && second.constant)
        return first.constant[0] + a->offset == second.constant[0] + b->offset;
    return first.index == second.index && a->offset == b->offset;
}

// In `old = *p; atomicCAS(p, old, new)` and `if (x < *p) atomicMin(p, x)`, the plain load is meant
// to race with other threads' atomics.
static void excuse_guess(struct kernel *kernel, const struct instruction *atomic) {
    for (uint32_t back = 1; back <= GUESS_DISTANCE && back <= kernel->length; back++) {
        struct instruction *earlier = &kernel->code[kernel->length - back];
        if (earlier->opcode == OP_BARRIER)
            return;
        if (earlier->opcode == OP_LOAD && have_same_address(kernel, earlier, atomic))
            earlier->is_strong = true;
    }
}

static void decode_atomic(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    take_access_modifiers(decoder);
    take(decoder, ".noftz");
    const struct operation *row = take_operation(decoder, atomic_operations, "atom");
    if (!row || out->elements != 1)
        refuse(decoder);
    out->compute = row->compute;
    out->is_strong = true;
    out->spread = row->spread;
    if (same(decoder->name, "atom")) {
        out->results[0] = parse_register(decoder->parser);
        expect_token(decoder->parser, ",");
    }
    parse_address(decoder->parser, out);
    if (row->options & CHECKS_A_GUESS)
        excuse_guess(decoder->parser->kernel, out);
    // The first source is the value in memory.
    for (size_t i = 1; i + 1 < strlen(row->operands); i++)
        out->sources[i] = next_source(decoder, out->format.type);
    finish(decoder, OP_ATOMIC);
}

static void decode_fence(struct decoder *decoder) {
    take(decoder, ".sc.acq_rel.acquire.release");
    decoder->out.is_block_scoped = require_one_of(decoder, ".cta.gl.gpu.sys") == 0;
    finish(decoder, OP_FENCE);
}

static void decode_hint(struct decoder *decoder) {
    take(decoder, ".global.local");
    take(decoder, ".L1.L2.L2::evict_last.L2::evict_normal");
    while (!same(peek(decoder->parser), ";"))
        next_token(decoder->parser);
    finish(decoder, OP_NOTHING);
}

static void decode_collective(struct decoder *decoder) {
    struct instruction *out = &decoder->out;
    require_one_of(decoder, ".sync");
    parse_results(decoder);
    if (same(decoder->name, "shfl")) {
        out->variant = SHUFFLE_UP + require_one_of(decoder, ".up.down.bfly.idx");
        for (int i = 0; i < 3; i++)
            out->sources[i] = next_source(decoder, TYPE_U32);
    } else if (same(decoder->name, "vote")) {
        out->variant = VOTE_ALL + require_one_of(decoder, ".all.any.uni.ballot");
        out->sources[0] = next_source(decoder, TYPE_PREDICATE);
    } else {
        out->variant = MATCH_ANY + require_one_of(decoder, ".any.all");
        out->sources[0] = next_source(decoder, out->format.type);
    }
    out->sources[MEMBER_MASK_SOURCE] = next_source(decoder, TYPE_U32);
    finish(decoder, OP_COLLECTIVE);
}

static void decode_active_mask(struct decoder *decoder) {
    parse_results(decoder);
    finish(decoder, OP_ACTIVE_MASK);
}

static void decode_barrier(struct decoder *decoder) {
    struct parser *parser = decoder->parser;
    struct instruction *out = &decoder->out;
    take(decoder, ".cta");
    out->is_aligned = take(decoder, ".aligned") || same(decoder->name, "bar");
    bool reduces = require_one_of(decoder, ".sync.red") == 1;
    if (take(decoder, ".warp")) {
        out->variant = SYNC_WARP;
        out->sources[MEMBER_MASK_SOURCE] = parse_source(parser, TYPE_U32);
        finish(decoder, OP_COLLECTIVE);
        return;
    }
    out->variant = reduces ? require_one_of(decoder, ".popc.and.or") : BARRIER_PLAIN;
    if (reduces) {
        parse_results(decoder);
        expect_token(parser, ",");
    }
    out->sources[1] = parse_source(parser, TYPE_U32);
    if (reduces)
        out->sources[0] = next_source(decoder, TYPE_PREDICATE);
    if (same(peek(parser), ","))
        parse_error(parser, "barriers with a thread count are not supported");
    finish(decoder, OP_BARRIER);
}

static void decode_branch(struct decoder *decoder) {
    take(decoder, ".uni");
    emit_branch(decoder->parser, &decoder->out, parse_label(decoder->parser));
}

static void decode_indexed_branch(struct decoder *decoder) {
    struct parser *parser = decoder->parser;
    require_one_of(decoder, ".idx");
    take(decoder, ".uni");
    decoder->out.sources[0] = parse_source(parser, TYPE_U32);
    expect_token(parser, ",");
    const char *list = peek(parser);
    parse_label(parser);
    finish(decoder, OP_BRANCH_INDEXED);

    struct instruction *branch = &parser->kernel->code[parser->kernel->length - 1];
    uint32_t resume = parser->position;
    parser->position = find_symbol(parser, list)->token;
    expect_token(parser, ".branchtargets");
    do {
        uint32_t label = parse_label(parser);
        branch->targets = array_grow(branch->targets, branch->target_count, sizeof label);
        branch->targets[branch->target_count++] = label;
    } while (accept_token(parser, ","));
    parser->position = resume;
}

static void decode_call(struct decoder *decoder) {
    take(decoder, ".uni");
    parse_call(decoder->parser, &decoder->out);
}

static void decode_return(struct decoder *decoder) {
    take(decoder, ".uni");
    if (same(decoder->name, "ret") && decoder->parser->return_label != NO_LABEL)
        emit_branch(decoder->parser, &decoder->out, decoder->parser->return_label);
    else
        finish(decoder, OP_EXIT);
}

static void decode_trap(struct decoder *decoder) {
    finish(decoder, OP_TRAP);
}

static const struct {
    const char *name;
    void (*decode)(struct decoder *);
} decoders[] = {
    {"mov", decode_move},
    {"ld", decode_load},
    {"ldu", decode_load},
    {"st", decode_store},
    {"atom", decode_atomic},
    {"red", decode_atomic},
    {"membar", decode_fence},
    {"fence", decode_fence},
    {"prefetch", decode_hint},
    {"prefetchu", decode_hint},
    {"nanosleep", decode_hint},
    {"shfl", decode_collective},
    {"vote", decode_collective},
    {"match", decode_collective},
    {"activemask", decode_active_mask},
    {"bar", decode_barrier},
    {"barrier", decode_barrier},
    {"bra", decode_branch},
    {"brx", decode_indexed_branch},
    {"call", decode_call},
    {"ret", decode_return},
    {"exit", decode_return},
    {"trap", decode_trap},
};

void parse_instruction(struct parser *parser) {
    struct decoder decoder = {parser, blank_instruction(parser)};
    if (accept_token(parser, "@")) {
        decoder.out.guard_negated = accept_token(parser, "!");
        decoder.out.guard = parse_register(parser);
    }
    parse_mnemonic(&decoder);
    void (*decode)(struct decoder *) = decode_computation;
    for (size_t i = 0; i < COUNT_OF(decoders); i++)
        if (same(decoder.name, decoders[i].name))
            decode = decoders[i].decode;
    decode(&decoder);
    if (decoder.modifier_count > 0 || !accept_token(parser, ";"))
        refuse(&decoder);
}
