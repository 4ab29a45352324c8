/* The operators of this process: gpud's own, and those of the packs in GPUD_PACK_PATH. It is filled
 * on first use and never changes.
 *
 * gpud.NAME always means the built-in operator. A plain NAME means a pack's operator if there is
 * one, so that a new built-in breaks no pack; only the names of release 0.1.0 are reserved. */
#ifndef GPUD_RUNTIME_REGISTRY_H
#define GPUD_RUNTIME_REGISTRY_H

#include <gpud/pack.h>
#include <stdbool.h>

#include "base/error.h"

#define BUILTIN_PREFIX "gpud."

/* Has no fatbin: the CUDA worker alone links that. */
extern const gpud_pack builtin_pack;

/* Copies of a pack's descriptors, at this version's sizes. */
struct op_entry {
    gpud_op op;
    gpud_schema schema;
    /* Its name between client and daemon. For a built-in whose name is not reserved it is
     * gpud.NAME, since the other side may have a pack with that name. */
    const char *wire_name;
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

/* Like registry_find(), for a name from the other side of the socket. */
const struct op_entry *registry_find_wire(const char *name);

/* Whether `name`, which found this entry, could mean a pack's operator in another process. */
bool entry_name_is_ambiguous(const struct op_entry *entry, const char *name);

/* For a worker that is starting, while it has one thread. */
void registry_note_problem(const char *text);

/* Says that there is no such operator, and names the nearest. Returns whether that is close. */
bool registry_refuse(const char *name, struct error *error);

static inline bool entry_runs_on_cpu(const struct op_entry *entry) {
    return entry->op.run_cpu || entry->op.reference;
}

#endif
