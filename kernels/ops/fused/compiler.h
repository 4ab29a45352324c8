/* What the parts of the fused operator's compiler share. parse.c reads the text, and has
 * functions.c, layout.c and reductions.c add to a graph of real operations, which graph.c keeps.
 * lower.c turns the graph into a program. All memory is in `struct compiler`, on the stack. */
#ifndef GPUD_FUSED_COMPILER_H
#define GPUD_FUSED_COMPILER_H

#include <inttypes.h>
#include <setjmp.h>
#include <string.h>

#include "kernels/ops/fused/fused.h"

enum {
    MAX_NODES = 768,
    MAX_GRAPH_ACCESSES = 128,
    MAX_NAMES = 128,
    MAX_DEPTH = 48,
    MAX_ARGUMENTS = 20,
    MAX_PENDING = 64, /* Arguments of all the calls that are being read. */
    MAX_WORK = 16384, /* Nodes made or visited. It bounds the time that any text takes. */
    NODE_CONSTANT = FUSED_OPCODES
};

#define MAX_ELEMENTS 0x1p56

typedef uint16_t node_id;

struct node {
    fused_value constant;
    node_id operands[3]; /* For a load or an index, the first is its access. */
    uint8_t opcode, result;
};

struct word {
    const char *start;
    int length;
};

enum term_kind { TERM_ABSENT, TERM_ARRAY, TERM_TUPLE, TERM_WORD, TERM_REDUCTION };

/* The value of an expression. Nodes have no shapes: axis k of a term is axis FUSED_MAX_RANK - rank
 * + k of the accesses beneath it, and their stride is 0 wherever the term has length 1 or no axis.
 * So broadcasting changes no node. */
struct term {
    uint8_t kind, type, rank;
    bool is_complex;
    bool is_weak; /* A number that takes its dtype from the other operand, as Python's do. */
    node_id parts[2];
    /* For a reduction, the members above and the shape describe its operand. */
    uint8_t axes;
    bool keeps_axes;
    struct fused_output output;
    union {
        int64_t shape[FUSED_MAX_RANK]; /* Or a tuple's entries. */
        struct word word;
    };
};

struct binding {
    struct word name;
    struct term term;
};

/* A call's arguments. A positional one has a name of length 0. */
struct arguments {
    struct word function;
    const struct binding *items;
    int count;
};

struct compiler {
    gpud_call *call;
    jmp_buf exit;
    const char *text, *next;
    const char *blamed; /* The place in `text` that a refusal names. */
    int depth, definition_depth, work;
    bool uses_shapes;
    int node_count, access_count, name_count, first_name, pending_count;
    node_id buckets[2048]; /* A hash table of node ids plus 1. */
    struct node nodes[MAX_NODES];
    struct fused_access accesses[MAX_GRAPH_ACCESSES];
    struct binding names[MAX_NAMES], pending[MAX_PENDING];
};

static inline bool word_is(struct word word, const char *text) {
    return word.length && *word.start == *text && !strncmp(word.start, text, (size_t)word.length) &&
           !text[word.length];
}

/* graph.c. Equal nodes and accesses are shared, and operations on constants are done at once. */
_Noreturn void fused_refuse(struct compiler *c, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void fused_spend(struct compiler *c, int work);
node_id fused_node(struct compiler *c, int opcode, int result, node_id x, node_id y, node_id z);
node_id fused_access_node(struct compiler *c, int opcode, int result,
                          const struct fused_access *access);
struct term fused_number(struct compiler *c, int type, fused_value value);
struct term fused_input(struct compiler *c, uint32_t index);
gpud_dtype fused_dtype(int type, bool is_complex);
gpud_tensor fused_layout_of(const struct term *term);
bool fused_find_dtype(struct word name, struct term *like);
bool fused_is_signed(int type);
int fused_bits(int type);
/* Converts to the dtype of `like`. */
struct term fused_convert(struct compiler *c, struct term x, const struct term *like);
struct term fused_as(struct compiler *c, struct term x, int type);
/* Gives `x` the dtype that NumPy promotes it and `y` to, and changes no node. */
void fused_promote(struct term *x, const struct term *y);
void fused_broadcast(struct compiler *c, struct term *x, const struct term *y);
void fused_check_size(struct compiler *c, const struct term *x);

/* arguments.c. `names` has spaces between the parameters, and the first `required` must be given.
 */
void fused_bind(struct compiler *c, const struct arguments *arguments, const char *names,
                int required, struct term *terms);
void fused_require_array(struct compiler *c, const struct term *x);
int64_t fused_constant(struct compiler *c, const struct term *x, const char *what);
struct term fused_tuple(struct compiler *c, const struct term *x, const char *what);
int fused_axis(struct compiler *c, int64_t axis, int rank);
/* The bits of the axes that `axes` lists; all of them if it is absent. */
unsigned fused_axes(struct compiler *c, const struct term *axes, int rank);

/* Each returns false if it has no function of that name. */
bool fused_call_elementwise(struct compiler *c, const struct arguments *arguments,
                            struct term *result);
bool fused_call_layout(struct compiler *c, const struct arguments *arguments, struct term *result);
bool fused_call_reduction(struct compiler *c, const struct arguments *arguments,
                          struct term *result);

/* functions.c */
struct term fused_function(struct compiler *c, const char *name, int count,
                           const struct term *operands);

/* layout.c. A slice's start, stop and step may be absent. */
struct term fused_slice(struct compiler *c, struct term x, int axis, const struct term bounds[3]);
struct term fused_select(struct compiler *c, struct term x, int axis, int64_t index);
struct term fused_new_axis(struct compiler *c, struct term x, int axis);

/* parse.c. Evaluates one of the compiler's own definitions, in which each letter of `names` stands
 * for one of `terms`. */
struct term fused_expand(struct compiler *c, const char *text, const char *names,
                         const struct term *terms);

/* lower.c */
void fused_lower(struct compiler *c, const struct term *results, int count,
                 struct fused_program *program, gpud_tensor *layouts);

#endif
