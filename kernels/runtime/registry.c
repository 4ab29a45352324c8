#include "runtime/registry.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/nearest.h"
#include "runtime/schema.h"
#include "runtime/sized.h"

enum {
#define OP(name) BUILTIN_##name,
#include "operators.def"
#undef OP
    BUILTIN_COUNT
};

/* gpud's own operators need no allocation, whose failure would lose them for good. */
static struct op_entry builtin_entries[BUILTIN_COUNT];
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

static gpud_status read_op(const gpud_op *op, struct op_entry *entry, struct error *error) {
    if (sized_read(&entry->op, sizeof entry->op, SIZE_THROUGH(gpud_op, explain), op, "gpud_op",
                   error))
        return error->status;
    if (!entry->op.schema)
        return fail(error, GPUD_INVALID, "an operator has no schema");
    if (sized_read(&entry->schema, sizeof entry->schema, SIZE_THROUGH(gpud_schema, flags),
                   entry->op.schema, "gpud_schema", error) ||
        schema_check(&entry->schema, error))
        return error->status;
    entry->schema.size = sizeof entry->schema;
    entry->op.schema = &entry->schema;

    const char *name = entry->schema.name;
    if (!entry->fatbin && !entry->is_builtin)
        entry->op.run_gpu = NULL; /* The pack was built without a CUDA toolkit. */
    if (!entry->op.infer || !(entry_runs_on_cpu(entry) || entry->op.run_gpu))
        return fail(error, GPUD_INVALID, "%s needs `infer` and a way to run", name);
    bool found;
    size_t position = position_of(name, &found);
    if (found)
        return fail(error, GPUD_INVALID, "the name %s is taken by the pack %s", name,
                    registry.entries[position]->pack_name);
    return GPUD_OK;
}

static gpud_status read_ops(const gpud_pack *pack, struct op_entry *entries, size_t count,
                            struct error *error) {
    for (size_t i = 0; i < count; i++) {
        entries[i].pack_name = pack->name;
        entries[i].fatbin = pack->fatbin;
        entries[i].is_builtin = pack->ops == builtin_pack.ops;
        if (read_op(pack->ops[i], &entries[i], error))
            return error->status;
        for (size_t j = 0; j < i; j++) {
            if (strcmp(entries[i].schema.name, entries[j].schema.name) == 0)
                return fail(error, GPUD_INVALID, "it defines %s twice", entries[i].schema.name);
        }
    }
    return GPUD_OK;
}

/* The list must have room for them. */
static void enrol(const struct op_entry *entries, size_t count) {
    const struct op_entry **sorted = registry.entries;
    for (size_t i = 0; i < count; i++) {
        bool found;
        size_t at = position_of(entries[i].schema.name, &found);
        memmove(&sorted[at + 1], &sorted[at], (registry.count++ - at) * sizeof(struct op_entry *));
        sorted[at] = &entries[i];
    }
}

/* Adds all of a pack's operators, or none. */
static gpud_status add_pack(const gpud_pack *given, struct error *error) {
    if (given->abi != GPUD_PACK_ABI)
        return fail(error, GPUD_INVALID, "it is built for pack ABI %u; this gpud has %d",
                    given->abi, GPUD_PACK_ABI);
    gpud_pack pack;
    if (sized_read(&pack, sizeof pack, SIZE_THROUGH(gpud_pack, fatbin), given, "gpud_pack", error))
        return error->status;
    if (!pack.name || !pack.ops || !pack.ops[0])
        return fail(error, GPUD_INVALID, "it needs a name and at least one operator");
    size_t count = 1;
    while (pack.ops[count])
        count++;

    const struct op_entry **sorted = malloc((registry.count + count) * sizeof(struct op_entry *));
    struct op_entry *entries = calloc(count, sizeof *entries);
    if (!sorted || !entries ? fail_no_memory(error) : read_ops(&pack, entries, count, error)) {
        free(sorted);
        free(entries);
        return error->status;
    }
    memcpy(sorted, registry.entries, registry.count * sizeof(struct op_entry *));
    if (registry.entries != builtin_order)
        free(registry.entries);
    registry.entries = sorted;
    enrol(entries, count);
    return GPUD_OK;
}

static void note_problem(const char *path, const char *cause) {
    char text[MESSAGE_BYTES];
    text_format(text, sizeof text, "%s was left out: %s", path, cause);
    char **problems = realloc(registry.problems, (registry.problem_count + 1) * sizeof *problems);
    if (!problems)
        return;
    registry.problems = problems;
    if ((problems[registry.problem_count] = strdup(text)))
        registry.problem_count++;
}

static void load_pack(const char *path) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        note_problem(path, dlerror());
        return;
    }
    const gpud_pack *(*entry)(void) = (const gpud_pack *(*)(void))dlsym(library, "gpud_pack_entry");
    const gpud_pack *pack = entry ? entry() : NULL;
    struct error error;
    if (!pack)
        note_problem(path, entry ? "gpud_pack_entry gave NULL" : "it lacks gpud_pack_entry");
    else if (add_pack(pack, &error))
        note_problem(path, error.message);
}

static int is_shared_object(const struct dirent *file) {
    size_t length = strlen(file->d_name);
    return length > 3 && strcmp(file->d_name + length - 3, ".so") == 0;
}

static void load_folder(const char *folder) {
    struct dirent **files;
    int count = scandir(folder, &files, is_shared_object, versionsort);
    if (count < 0) {
        note_problem(folder, strerror(errno));
        return;
    }
    for (int i = 0; i < count; i++) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/%s", folder, files[i]->d_name) < PATH_MAX)
            load_pack(path);
        free(files[i]);
    }
    free(files);
}

static void fill_registry(void) {
    struct error error;
    if (read_ops(&builtin_pack, builtin_entries, BUILTIN_COUNT, &error))
        note_problem(builtin_pack.name, error.message);
    else
        enrol(builtin_entries, BUILTIN_COUNT);
    /* An empty entry is skipped: it does not stand for the working directory. */
    const char *setting = secure_getenv("GPUD_PACK_PATH");
    char *folders = setting ? strdup(setting) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        if (*folder)
            load_folder(folder);
    }
    free(folders);
}

const struct registry *registry_get(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_registry);
    return &registry;
}

const struct op_entry *registry_find(const char *name) {
    registry_get();
    bool found;
    size_t position = position_of(name, &found);
    return found ? registry.entries[position] : NULL;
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
    if (!is_close && registry.problem_count)
        text_append(error->message, MESSAGE_BYTES, "; %s", registry.problems[0]);
    return is_close;
}
