#include "kernels/runtime/registry.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/nearest.h"
#include "kernels/runtime/copy_rates.h"
#include "kernels/runtime/pack_file.h"
#include "kernels/runtime/schema.h"

enum {
#define OP(name) BUILTIN_##name,
#include "kernels/operators.def"
#undef OP
    BUILTIN_COUNT
};

/* How many of the first lines of operators.def have reserved names. A test builds this file with
 * fewer. */
#ifndef RESERVED_NAMES
#define RESERVED_NAMES 20
#endif

enum { PREFIX_LENGTH = sizeof BUILTIN_PREFIX - 1 };

static const char *const prefixed_names[] = {
#define OP(name) BUILTIN_PREFIX #name,
#include "kernels/operators.def"
#undef OP
};

/* An operator narrowed to one of its ways to run on a CPU. They are found, but not listed. */
struct variants {
    struct variant {
        struct op_entry entry;
        char wire_name[PREFIX_LENGTH + MAX_NAME_LENGTH + sizeof ".reference"];
    } reference, cpu;
};

/* gpud's own operators need no allocation, whose failure would lose them for good. */
static struct op_entry builtin_entries[BUILTIN_COUNT];
static struct variants builtin_variants[BUILTIN_COUNT];
static const struct op_entry *builtin_order[BUILTIN_COUNT];

static struct registry registry = {builtin_order};

/* Where `name` is, or belongs. */
static size_t position_of(const char *name, bool *found) {
    size_t low = 0, high = registry.count;
    *found = false;
    while (low < high) {
        size_t middle = (low + high) / 2;
        int order = strcmp(name, registry.entries[middle]->schema.name);
        if (order == 0) {
            *found = true;
            return middle;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void narrow(struct variant *variant, const struct op_entry *entry, const char *suffix,
                   gpud_callback *run) {
    if (!run)
        return;
    stpcpy(stpcpy(variant->wire_name, entry->wire_name), suffix);
    variant->entry = *entry;
    variant->entry.wire_name = variant->wire_name;
    variant->entry.schema.name =
        variant->wire_name + strlen(entry->wire_name) - strlen(entry->schema.name);
    variant->entry.op.schema = &variant->entry.schema;
    variant->entry.op.run_cpu = run;
    variant->entry.op.reference = variant->entry.op.run_gpu = NULL;
}

/* The list must have the capacity for them. */
static void insert_entries(struct op_entry *entries, struct variants *variants, size_t count) {
    const struct op_entry **sorted = registry.entries;
    for (size_t i = 0; i < count; i++) {
        struct op_entry *entry = &entries[i];
        entry->variants = &variants[i];
        narrow(&variants[i].reference, entry, ".reference", entry->op.reference);
        narrow(&variants[i].cpu, entry, ".cpu", entry->op.run_cpu);
        bool found;
        size_t at = position_of(entry->schema.name, &found);
        memmove(&sorted[at + 1], &sorted[at], (registry.count++ - at) * sizeof(struct op_entry *));
        sorted[at] = entry;
    }
}

static bool has_prefix(const char *name) {
    return strncmp(name, BUILTIN_PREFIX, PREFIX_LENGTH) == 0;
}

bool entry_name_is_ambiguous(const struct op_entry *entry, const char *name) {
    return entry->is_builtin && has_prefix(entry->wire_name) && !has_prefix(name);
}

/* Leaves a name to a pack. The built-in that had it is listed as gpud.NAME from now on. */
static void yield_name(const char *name) {
    bool found;
    size_t at = position_of(name, &found);
    if (!found)
        return;
    const struct op_entry **sorted = registry.entries;
    size_t index = (size_t)(sorted[at] - builtin_entries);
    memmove(&sorted[at], &sorted[at + 1], (--registry.count - at) * sizeof(struct op_entry *));
    builtin_entries[index].schema.name = prefixed_names[index];
    insert_entries(&builtin_entries[index], &builtin_variants[index], 1);
}

static gpud_status add_entries(struct op_entry *entries, size_t count, struct error *error) {
    for (size_t i = 0; i < count; i++) {
        bool found;
        size_t at = position_of(entries[i].schema.name, &found);
        if (found && !entry_name_is_ambiguous(registry.entries[at], entries[i].schema.name))
            return fail(error, GPUD_INVALID, "the name %s is taken by the pack %s",
                        entries[i].schema.name, registry.entries[at]->pack_name);
    }
    const struct op_entry **sorted = malloc((registry.count + count) * sizeof(struct op_entry *));
    struct variants *variants = calloc(count, sizeof *variants);
    if (!sorted || !variants) {
        free(sorted);
        free(variants);
        return fail_no_memory(error);
    }
    memcpy(sorted, registry.entries, registry.count * sizeof(struct op_entry *));
    if (registry.entries != builtin_order)
        free(registry.entries);
    registry.entries = sorted;
    for (size_t i = 0; i < count; i++)
        yield_name(entries[i].schema.name);
    insert_entries(entries, variants, count);
    return GPUD_OK;
}

/* Adds all of a pack's operators, or none. */
static bool add_pack(const gpud_pack *pack, struct error *error) {
    size_t count;
    struct op_entry *entries = pack_read(pack, &count, error);
    if (entries && count && !add_entries(entries, count, error))
        return true;
    free(entries);
    return false;
}

void registry_note_problem(const char *text) {
    char **problems = realloc(registry.problems, (registry.problem_count + 1) * sizeof *problems);
    if (!problems)
        return;
    registry.problems = problems;
    if ((problems[registry.problem_count] = strdup(text)))
        registry.problem_count++;
}

static void leave_out(const char *path, const struct error *error) {
    char text[MESSAGE_BYTES];
    pack_problem_format(text, path, error->message);
    registry_note_problem(text);
}

/* A file that GPUD_PACK_PATH reaches twice is no clash. */
static bool is_added(const gpud_pack *pack) {
    for (size_t i = 0; i < registry.count; i++) {
        if (registry.entries[i]->pack == pack)
            return true;
    }
    return false;
}

static void load_pack(const char *path, const char *problem, void *unused) {
    (void)unused;
    if (problem) {
        registry_note_problem(problem);
        return;
    }
    struct error error;
    const gpud_pack *pack = pack_open(path, &error);
    if (!pack || (!is_added(pack) && !add_pack(pack, &error)))
        leave_out(path, &error);
}

static void fill_registry(void) {
    struct error error;
    size_t count;
    struct op_entry model = {.pack_name = builtin_pack.name, .is_builtin = true};
    if (pack_read_ops(builtin_pack.ops, &model, builtin_entries, &count, &error)) {
        leave_out(builtin_pack.name, &error);
        count = 0;
    }
    for (size_t i = RESERVED_NAMES; i < BUILTIN_COUNT; i++)
        builtin_entries[i].wire_name = prefixed_names[i];
    insert_entries(builtin_entries, builtin_variants, count);
    pack_files_visit(load_pack, NULL);
}

const struct registry *registry_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_registry);
    return &registry;
}

static bool is_named(const struct variant *variant, const char *name) {
    return variant->entry.schema.name && strcmp(name, variant->entry.schema.name) == 0;
}

static const struct op_entry *find_variant(const char *name) {
    for (size_t i = 0; strchr(name, '.') && i < registry.count; i++) {
        const struct variants *variants = registry.entries[i]->variants;
        if (is_named(&variants->reference, name))
            return &variants->reference.entry;
        if (is_named(&variants->cpu, name))
            return &variants->cpu.entry;
    }
    return NULL;
}

static const struct op_entry *find_listed(const char *name) {
    bool found;
    size_t position = position_of(name, &found);
    return found ? registry.entries[position] : NULL;
}

static const struct op_entry *find_builtin(const char *name) {
    const struct op_entry *entry = find_listed(name);
    entry = entry ? entry : find_variant(name);
    return entry && entry->is_builtin && !has_prefix(name) ? entry : NULL;
}

const struct op_entry *registry_find(const char *name) {
    registry_get();
    const struct op_entry *entry = find_listed(name);
    if (!entry && has_prefix(name))
        entry = find_builtin(name + PREFIX_LENGTH);
    if (entry)
        return entry;
    return strcmp(name, COPY_RATES_OP) == 0 ? &copy_rates_entry : find_variant(name);
}

const struct op_entry *registry_find_wire(const char *name) {
    const struct op_entry *entry = registry_find(name);
    return entry && !entry_name_is_ambiguous(entry, name) ? entry : NULL;
}

bool registry_refuse(const char *name, struct error *error) {
    registry_get();
    struct nearest nearest = {name};
    for (size_t i = 0; i < registry.count; i++)
        nearest_offer(&nearest, registry.entries[i]->schema.name);
    bool is_close = nearest_is_close(&nearest);
    fail(error, GPUD_INVALID, "unknown operator \"%.100s\"", name);
    if (is_close)
        text_append(error->message, MESSAGE_BYTES, "; did you mean \"%s\"?", nearest.best);
    else if (nearest.best)
        text_append(error->message, MESSAGE_BYTES, "; the nearest is \"%s\"", nearest.best);
    for (size_t i = 0; i < registry.problem_count; i++)
        text_append(error->message, MESSAGE_BYTES, "; %s", registry.problems[i]);
    return is_close;
}
