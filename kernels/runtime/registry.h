/* The operators of this process: gpud's own, and those of the packs in GPUD_PACK_PATH. It is filled
 * on first use and never changes. */
#ifndef GPUD_RUNTIME_REGISTRY_H
#define GPUD_RUNTIME_REGISTRY_H

#include <gpud/pack.h>
#include <stdbool.h>

#include "base/error.h"

/* Has no fatbin: the CUDA worker alone links that. */
extern const gpud_pack builtin_pack;

/* Copies of a pack's descriptors, at this version's sizes. */
struct op_entry {
    gpud_op op;
    gpud_schema schema;
    const gpud_pack *pack; /* Only to tell packs apart. */
    const char *pack_name;
    const void *fatbin;
    const struct variants *variants;
    bool is_builtin;
};

struct registry {
    const struct op_entry **entries; /* Sorted by name. */
    size_t count;
    char **problems; /* Why packs were left out. */
    size_t problem_count;
};

const struct registry *registry_get(void);

/* Also finds OP.reference and OP.cpu, which have that one way to run, if OP has it. */
const struct op_entry *registry_find(const char *name);

/* For a worker that is starting, while it has one thread. */
void registry_note_problem(const char *text);

/* Says that there is no such operator, and names the nearest. Returns whether that is close. */
bool registry_refuse(const char *name, struct error *error);

static inline bool entry_runs_on_cpu(const struct op_entry *entry) {
    return entry->op.run_cpu || entry->op.reference;
}

#endif
