/* A checked list of steps, and the values that flow between them. The client builds one from its
 * caller's arguments and the worker from a message, so both validate with the same code. */
#ifndef GPUD_RUNTIME_PROGRAM_H
#define GPUD_RUNTIME_PROGRAM_H

#include "kernels/runtime/registry.h"

enum { PROGRAM_MAX_STEPS = 64, PROGRAM_MAX_VALUES = 256 };
enum { PROGRAM_MAX_TEXT = 8 * GPUD_MAX_TEXT }; /* Of all steps: half of a frame. */

enum role {
    VALUE_INPUT,
    VALUE_TEMPORARY, /* A step's output that stays on the device. */
    VALUE_OUTPUT     /* A step's output that was asked for. */
};

struct value {
    size_t bytes;
    enum role role;
    uint32_t last_step; /* The last that uses it. */
    /* If not 0, the bytes at this address never change while the process knows them by this id. */
    uint64_t constant_id;
    void *resident;     /* Where it is on the device, during a run. */
    gpud_tensor tensor; /* `data` is host memory, for inputs and outputs. */
};

struct step {
    const gpud_schema *schema;
    const struct op_entry *entry; /* NULL if only the daemon has the operator. */
    gpud_arg *args;
    uint32_t input_count;
    uint32_t output_count; /* Until the step is appended, the most that its caller takes. */
    uint32_t first_output; /* A step's outputs are consecutive values. */
    uint8_t inputs[GPUD_MAX_OPERANDS];
};

/* Returns a status other than GPUD_OK, with a message, to stop a program. Any of a run's threads
 * may call it, and often. Once it has failed it must go on failing. */
typedef gpud_status stop_check(void *context, struct error *error);

/* Must not move. A short program fits in `first_block`, so that a small call allocates nothing. */
struct program {
    uint32_t value_count, step_count;
    struct value *values[PROGRAM_MAX_VALUES];
    struct step *steps[PROGRAM_MAX_STEPS];
    stop_check *stop; /* For `infer` and for a run on the CPU; it may be NULL. */
    void *stop_context;
    uint64_t bytes_elsewhere; /* Its own part of host_memory_set_used_elsewhere(). */
    char *free_memory;
    size_t free_bytes;
    struct program_block *blocks;
    _Alignas(16) char first_block[2048];
};

void program_init(struct program *program);
void program_release(struct program *program);

/* Memory that lives as long as the program; NULL if there is none. */
void *program_alloc(struct program *program, size_t bytes);

gpud_status program_add_input(struct program *program, const gpud_tensor *tensor, uint32_t *index,
                              struct error *error);

struct step_arguments {
    const uint32_t *inputs;
    size_t input_count;
    const gpud_attr *attrs;
    size_t attr_count;
    size_t output_count;
};

/* Adding a step takes three calls, because only the daemon can infer for an operator that this
 * process lacks. The program is unchanged until the last succeeds. */
gpud_status program_check_step(struct program *program, const gpud_schema *schema,
                               const struct step_arguments *arguments, struct step *step,
                               struct error *error);
gpud_status program_infer(const struct program *program, const struct step *step,
                          gpud_tensor *outputs, struct error *error);
gpud_status program_append_step(struct program *program, const struct step *step,
                                const gpud_tensor *outputs, struct error *error);

/* All three, for an operator of this process. */
gpud_status program_add_step(struct program *program, const struct op_entry *entry,
                             const struct step_arguments *arguments, struct error *error);

/* Checks that there is something to do, that every input has data, that no output overlaps another
 * operand, and that the machine could hold the outputs. Those may still lack their memory. */
gpud_status program_check_whole(const struct program *program, struct error *error);

/* Refuses a program whose values between steps would by themselves pass the limit on host memory,
 * on a CPU. */
gpud_status program_check_memory(const struct program *program, struct error *error);

/* Says that a request can never fit within that limit. */
gpud_status refuse_for_memory(double needed_bytes, struct error *error);

double step_cost(const struct program *program, const struct step *step);

/* The operators' estimates, in nanoseconds on one core. All must be in this process. */
double program_cost(const struct program *program);

#endif
