/* The interface that operators are written against, gpud's own and those of kernel packs alike.
 *
 * A pack is a shared object that exports gpud_pack_entry() and links neither gpud nor CUDA.
 * Everything that its descriptors point to belongs to the pack and must never change or go away;
 * a pack is never unloaded. Everything reached through a gpud_call belongs to gpud and is valid
 * until the callback returns, except for plans.
 *
 * Operators are pure: they read their inputs, write every byte of their outputs, keep no state and
 * may be called from many threads at once. In the daemon a client can rewrite an input at any
 * moment, so an element that decides an address or a count must be loaded once and then checked,
 * and nothing read back from an output may be trusted either. */
#ifndef GPUD_PACK_H
#define GPUD_PACK_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Instruction set levels. Each includes those before it. */
typedef uint32_t gpud_isa;
enum {
    GPUD_ISA_SCALAR = 0,   /* The operator's reference runs, if it has one. */
    GPUD_ISA_BASELINE = 1, /* SSE2, or NEON. */
    GPUD_ISA_AVX2 = 2,     /* With FMA, F16C, BMI1 and BMI2. */
    GPUD_ISA_AVX512 = 3    /* F, BW, CD, DQ and VL. */
};

/* An attribute's value, already checked against the schema, with the default filled in. */
typedef struct gpud_arg {
    int64_t integer; /* A BOOL, an INT, or the position of a CHOICE in its list. */
    double real;
    const int64_t *ints;
    uint32_t count; /* Of `ints`. */
    uint32_t given; /* 0 if this is the default. */
} gpud_arg;

/* The value of a TEXT. It is kept in `ints`, padded with zeros, and `integer` is its length. */
static inline const char *gpud_arg_text(const gpud_arg *arg) {
    return arg->count ? (const char *)arg->ints : "";
}

typedef struct gpud_host gpud_host;

#define GPUD_NO_REFUSAL UINT64_MAX

/* One use of an operator. In `infer` and `cost`, no `data` may be read. In `run_gpu`, and in plan
 * builders and `explain` that follow from it, every `data`, `refusal` and scratch pointer is a
 * device address. Outputs overlap neither the inputs nor each other. On the CPU a tensor is
 * aligned to its element only, and the bytes beside it may be unmapped; on the GPU it is aligned
 * to 16 bytes. */
typedef struct gpud_call {
    uint32_t size;
    uint32_t input_count; /* Fewer than the schema's if optional inputs are left out. */
    const gpud_host *host;
    const gpud_tensor *inputs;
    gpud_tensor *outputs;
    const gpud_arg *args; /* In the schema's order. */
    /* For operators with `explain`: starts as GPUD_NO_REFUSAL. Code that meets bad data lowers it
     * to a number of its choice, with gpud_raise() or atomicMin(). The least one is explained, so
     * the position of the bad element gives the same message on every device. */
    uint64_t *refusal;
    gpud_isa isa;     /* The widest that CPU code may use. */
    uint32_t threads; /* The most that `parallel` uses; at least 1. */
} gpud_call;

/* Works on items `begin` to `end` - 1. `thread` is below call->threads, and no two tasks with the
 * same `thread` run at once, so it can index scratch memory. */
typedef void gpud_task(void *context, int64_t begin, int64_t end, uint32_t thread);

/* Fills in a plan from `plan_memory` and sets *plan, which gpud only passes on. */
typedef gpud_status gpud_plan_builder(gpud_call *call, const void *key, void **plan);

typedef struct gpud_launch {
    const char *kernel; /* An extern "C" kernel of the pack's fatbin, with one parameter. */
    uint32_t grid[3];   /* In both, 0 stands for 1 on the second and third axis. */
    uint32_t block[3];
    uint32_t shared_bytes; /* Dynamic shared memory. */
    uint32_t parameter_bytes;
    const void *parameter; /* Copied before `launch` returns. */
} gpud_launch;

/* What gpud does for operators. Call these only from the thread that runs the callback, never
 * from a task. `infer` and `cost` may use `refuse` alone, and `infer` also `should_stop`. A failure
 * is recorded in the call with its message, and fails the request whatever the callback returns.
 * Once there is one, the GPU functions do nothing, so a run of them needs no checks in between. */
struct gpud_host {
    uint32_t size;

    /* Refuses the request, and returns GPUD_INVALID. Name the value and the rule that it breaks;
     * gpud adds the operator's name. */
    gpud_status (*refuse)(gpud_call *call, const char *format, ...)
        __attribute__((format(printf, 2, 3)));

    /* Uninitialised memory on the call's device, aligned to 64 bytes and freed after the run.
     * Returns NULL on failure; then return GPUD_NO_MEMORY. */
    void *(*scratch)(gpud_call *call, size_t bytes);

    /* Runs `task` over items 0 to `count` - 1, and returns when all are done. Ranges start at
     * multiples of `grain`, which should be some 50 microseconds of work; beyond that, results
     * must not depend on how the items are split. */
    void (*parallel)(gpud_call *call, int64_t count, int64_t grain, gpud_task *task, void *context);

    /* Finds the plan for this builder, these key bytes and the dtype, shape and bytes of the inputs
     * whose bits are set in `inputs`, on this device, or else builds it. The builder may depend on
     * nothing else. Nobody can change those inputs while it runs, but it must not keep pointers to
     * them. The plan is shared and read-only, and stays valid until the run ends. */
    gpud_status (*plan)(gpud_call *call, gpud_plan_builder *build, const void *key,
                        size_t key_bytes, uint32_t inputs, const void **plan);

    /* In a plan builder only: like `scratch`, but kept and freed with the plan. It is host memory
     * unless `on_device` is set and the call is on a GPU. */
    void *(*plan_memory)(gpud_call *call, size_t bytes, int on_device);

    /* Copy between host memory and the call's device, and fill memory there, in order with
     * launches. They work on the CPU too. Host memory may be reused when they return; so `read`
     * waits for all earlier work. */
    gpud_status (*read)(gpud_call *call, void *host, const void *device, size_t bytes);
    gpud_status (*write)(gpud_call *call, void *device, const void *host, size_t bytes);
    gpud_status (*fill)(gpud_call *call, void *device, uint8_t byte, size_t bytes);

    /* Queues a kernel behind the call's earlier work. With grid[0] = 0 it does nothing. */
    gpud_status (*launch)(gpud_call *call, const gpud_launch *launch);

    /* The functions below are new in 0.2: check `size` before using them. */

    /* Brings one of the operator's `plan_inputs` to the
     * device, and sets and returns its `data`. Returns NULL on failure. */
    void *(*fetch_input)(gpud_call *call, uint32_t index);

    /* Whether nobody wants the result any more. Tasks may call it too, and long CPU code should,
     * every few milliseconds. Once it is true it stays so: return at once, with any status, and
     * leave the outputs as they are. The daemon kills a worker whose operator goes on. */
    int (*should_stop)(const gpud_call *call);

    /* In a plan builder only: like `scratch`, but always host memory, and freed when the builder
     * returns. */
    void *(*builder_scratch)(gpud_call *call, size_t bytes);
};

typedef gpud_status gpud_callback(gpud_call *call);

/* An operator needs `infer` and at least one of `reference`, `run_cpu` and `run_gpu`. Callers can
 * ask for either of the first two by name, as OP.reference and OP.cpu. */
typedef struct gpud_op {
    uint32_t size;
    const gpud_schema *schema;

    /* Checks what the schema cannot say, and sets each output's dtype, rank and shape. The number,
     * dtypes and ranks of the inputs and the types of the attributes are checked before. */
    gpud_callback *infer;

    /* Roughly the nanoseconds that `run_cpu` takes on one core; it decides placement. If NULL, one
     * for every 10 bytes of inputs and outputs. */
    double (*cost)(const gpud_call *call);

    /* These run for tensors without elements too. */
    gpud_callback *reference; /* The plain definition, and the oracle for the other two. */
    gpud_callback *run_cpu;
    gpud_callback *run_gpu;

    /* Optional. Called after a run that lowered *call->refusal, to `refuse` with a message. It can
     * fetch the offending value with `read`. */
    gpud_status (*explain)(gpud_call *call, uint64_t refusal);

    /* The members below are optional, and gpud before 0.2 ignores them. */

    /* Shows a call as a batch of independent items, where GPUD_OP_JOINABLE cannot. A GPU then joins
     * small requests into one call, and splits a large one to overlap its copies. `inputs` holds
     * the inputs' layouts: reshape each so that its first axis counts the items, or set its bit in
     * the result if all items share it whole. The operator is called with those shapes and any
     * number of items; each item's outputs must lie end to end, and not depend on that number. */
    uint32_t (*batch)(const gpud_call *call, gpud_tensor *inputs);

    /* The bits of the inputs that `run_gpu` mostly needs only to build a plan. They are not
     * uploaded for a call whose plan is cached, so their `data` may be NULL, except in a builder
     * that depends on them, in `explain`, and after `fetch_input`. */
    uint64_t plan_inputs;
} gpud_op;

#define GPUD_PACK_ABI 1

typedef struct gpud_pack {
    uint32_t size;
    uint32_t abi; /* GPUD_PACK_ABI. */
    const char *name;
    const gpud_op *const *ops; /* Ends with NULL. */
    const void *fatbin;        /* Aligned to 8 bytes; NULL if there are no GPU kernels. */
} gpud_pack;

/* The `fatbin` of a pack that CMake's gpud_add_pack() builds: NULL if that had no CUDA toolkit. */
#ifdef GPUD_PACK_FATBIN
extern const unsigned char GPUD_PACK_FATBIN[];
#else
#define GPUD_PACK_FATBIN NULL
#endif

__attribute__((visibility("default"))) const gpud_pack *gpud_pack_entry(void);

/* Lowers *call->refusal from CPU code. Tasks may call it. */
static inline void gpud_raise(const gpud_call *call, uint64_t refusal) {
    uint64_t least = __atomic_load_n(call->refusal, __ATOMIC_RELAXED);
    while (refusal < least && !__atomic_compare_exchange_n(call->refusal, &least, refusal, 1,
                                                           __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
}

#ifdef __cplusplus
}
#endif

#endif
