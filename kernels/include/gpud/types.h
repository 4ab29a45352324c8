/* The vocabulary shared by callers (gpud.h) and by operators (pack.h).
 *
 * A struct whose first member is `size` may grow at its end: set `size` to its sizeof and leave
 * unused members zero. A struct from a newer header is accepted as long as the members and flags
 * that this library does not know are zero. All other structs never change. */
#ifndef GPUD_TYPES_H
#define GPUD_TYPES_H

#include <stddef.h>
#include <stdint.h>

typedef int32_t gpud_status;
enum {
    GPUD_OK = 0,
    GPUD_INVALID = 1,     /* The request breaks a rule, and would anywhere. */
    GPUD_UNAVAILABLE = 2, /* The daemon or GPU that was asked for is not there. */
    GPUD_BUSY = 3,        /* A limit is reached for now; the same call may work later. */
    GPUD_TOO_LARGE = 4,   /* The request alone is past a limit; do not retry. */
    GPUD_NO_MEMORY = 5,   /* Memory, descriptors or threads ran out. */
    GPUD_DEADLINE = 6,    /* The request's timeout passed. */
    GPUD_CANCELLED = 7,
    GPUD_FORKED = 8,  /* The request belongs to the process that this one was forked from. */
    GPUD_PENDING = 9, /* The request has not completed yet. */
    GPUD_FAILED = 10  /* Anything else, such as an operator that crashes its worker. */
};

/* DLPack's type code, bits and lanes, packed as a DLDataType is on a little-endian machine. */
typedef uint32_t gpud_dtype;
#define GPUD_DTYPE(code, bits) ((code) | (bits) << 8 | 1 << 16)
enum {
    GPUD_BOOL = GPUD_DTYPE(6, 8),
    GPUD_U8 = GPUD_DTYPE(1, 8),
    GPUD_I16 = GPUD_DTYPE(0, 16),
    GPUD_I32 = GPUD_DTYPE(0, 32),
    GPUD_I64 = GPUD_DTYPE(0, 64),
    GPUD_F16 = GPUD_DTYPE(2, 16),
    GPUD_F32 = GPUD_DTYPE(2, 32),
    GPUD_F64 = GPUD_DTYPE(2, 64),
    GPUD_C64 = GPUD_DTYPE(5, 64),
    GPUD_C128 = GPUD_DTYPE(5, 128),
    /* These are new in 0.2. */
    GPUD_I8 = GPUD_DTYPE(0, 8),
    GPUD_U16 = GPUD_DTYPE(1, 16),
    GPUD_U32 = GPUD_DTYPE(1, 32),
    GPUD_U64 = GPUD_DTYPE(1, 64),
    GPUD_BF16 = GPUD_DTYPE(4, 16) /* bfloat16: the upper 16 bits of a float32. */
};

#define GPUD_MAX_RANK 32

/* A view of dense memory in C order and native byte order; it owns nothing. `data` is aligned to
 * one element (to one part, if complex), and may be NULL if there are no elements. */
typedef struct gpud_tensor {
    void *data;
    gpud_dtype dtype;
    uint32_t rank;
    int64_t shape[GPUD_MAX_RANK]; /* Entries past `rank` are ignored. */
} gpud_tensor;

static inline size_t gpud_dtype_bytes(gpud_dtype dtype) {
    return (dtype >> 8 & 0xff) / 8;
}

/* These two cannot overflow for a tensor that gpud has accepted or produced. */
static inline int64_t gpud_tensor_elements(const gpud_tensor *tensor) {
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

static inline size_t gpud_tensor_bytes(const gpud_tensor *tensor) {
    return (size_t)gpud_tensor_elements(tensor) * gpud_dtype_bytes(tensor->dtype);
}

typedef uint32_t gpud_attr_type;
enum {
    GPUD_ATTR_BOOL = 1,
    GPUD_ATTR_INT = 2,
    GPUD_ATTR_FLOAT = 3,
    GPUD_ATTR_CHOICE = 4, /* One of a list of names. */
    GPUD_ATTR_INTS = 5,   /* A list of integers. */
    GPUD_ATTR_TEXT = 6    /* A string. It is empty by default. */
};

enum {
    GPUD_ATTR_REQUIRED = 1, /* It has no default. */
    GPUD_ATTR_NONFINITE = 2 /* A FLOAT that may be NaN or infinite. */
};

typedef struct gpud_attr_schema {
    const char *name;
    const char *summary;
    gpud_attr_type type;
    uint32_t flags;
    int64_t default_int;        /* For BOOL and INT. An INTS is empty by default. */
    double default_float;       /* For FLOAT. */
    const char *const *choices; /* For CHOICE: ends with NULL; the first is the default. */
} gpud_attr_schema;

typedef struct gpud_input_schema {
    const char *name;
    const gpud_dtype *dtypes; /* Those accepted; ends with 0. */
    uint32_t min_rank;
    uint32_t max_rank;
} gpud_input_schema;

#define GPUD_MAX_OPERANDS 16 /* Inputs of one operator, and likewise outputs. */
#define GPUD_MAX_ATTRS 32    /* Attributes of one operator. */
#define GPUD_MAX_INTS 64     /* Entries of one INTS attribute. */
#define GPUD_MAX_TEXT 4096   /* Bytes of one TEXT attribute. A request may have 8 times that. */
#define GPUD_MAX_EXAMPLES 16 /* Of one operator; each has fewer than 1,024 characters. */

enum {
    /* Requests with equal attributes may be joined along the first axis of every operand. */
    GPUD_OP_JOINABLE = 1,
    /* Results may differ in their last bits from one run to the next. */
    GPUD_OP_VARIES = 2
};

/* What an operator takes and gives. Names match [a-z][a-z0-9_]* and have at most 63 characters.
 * No two inputs or attributes share one, and none is called on, out or timeout. */
typedef struct gpud_schema {
    uint32_t size;
    /* From 1. A client and a daemon share work only if theirs are equal. It changes when a valid
     * call would mean something else, and stays when the operator only comes to accept more. */
    uint32_t version;
    const char *name;
    const char *summary;
    const gpud_input_schema *inputs;
    const char *const *outputs; /* Their names. */
    const gpud_attr_schema *attrs;
    uint32_t input_count;
    uint32_t optional_inputs; /* How many of the last inputs may be left out. */
    uint32_t output_count;
    uint32_t attr_count;
    uint64_t flags;
    /* Optional; ends with NULL. Seeded arguments and tolerances for `gpudctl selftest` and `bench`,
     * such as "x={float32|float64}[N,3]:-4..4 mode=fast ~abs={1e-6|1e-14}". The first is a typical
     * call. docs/reference/packs.md has the notation. */
    const char *const *examples;
    /* How many of the last outputs `infer` may leave out, by leaving their dtype 0. */
    uint64_t optional_outputs;
} gpud_schema;

/* A named value given to an operator. An INT is accepted for a FLOAT, and for an INTS of one.
 * A CHOICE is accepted for a TEXT. */
typedef struct gpud_attr {
    const char *name;
    gpud_attr_type type;
    uint32_t count; /* For INTS. */
    union {
        int64_t integer; /* For INT, and for BOOL (0 or 1). */
        double real;
        const char *choice;
        const char *text;
        const int64_t *ints;
    } value;
} gpud_attr;

#endif
