/* Copies a pack's descriptors, and checks them. */
#include <stdlib.h>
#include <string.h>

#include "base/sized.h"
#include "kernels/runtime/pack_file.h"
#include "kernels/runtime/schema.h"

static gpud_status read_op(const gpud_op *op, struct op_entry *entry, struct error *error) {
    if (sized_read(&entry->op, sizeof entry->op, SIZE_THROUGH(gpud_op, explain), op, "gpud_op",
                   error))
        return error->status;
    if (!entry->op.schema)
        return fail(error, GPUD_INVALID, "an operator has no schema");
    if (sized_read(&entry->schema, sizeof entry->schema, SIZE_THROUGH(gpud_schema, flags),
                   entry->op.schema, "gpud_schema", error) ||
        schema_check(&entry->schema, false, error))
        return error->status;
    entry->schema.size = sizeof entry->schema;
    entry->op.schema = &entry->schema;
    entry->wire_name = entry->schema.name;
    if (!entry->op.infer || !(entry_runs_on_cpu(entry) || entry->op.run_gpu))
        return fail(error, GPUD_INVALID, "%s needs `infer` and a way to run", entry->schema.name);
    return GPUD_OK;
}

gpud_status pack_read_ops(const gpud_op *const *ops, const struct op_entry *model,
                          struct op_entry *entries, size_t *count, struct error *error) {
    *count = 0;
    for (const gpud_op *const *op = ops; *op; op++) {
        struct op_entry *entry = &entries[*count];
        *entry = *model;
        if (read_op(*op, entry, error))
            return error->status;
        for (size_t i = 0; i < *count; i++) {
            if (strcmp(entry->schema.name, entries[i].schema.name) == 0)
                return fail(error, GPUD_INVALID, "it defines %s twice", entry->schema.name);
        }
        if (!entry->fatbin && !entry->is_builtin)
            entry->op.run_gpu = NULL; /* The pack was built without a CUDA toolkit. */
        *count += entry_runs_on_cpu(entry) || entry->op.run_gpu;
    }
    return *count ? GPUD_OK : fail(error, GPUD_INVALID, "it has only GPU code, and no fatbin");
}

static gpud_status read_header(const gpud_pack *given, gpud_pack *pack, struct error *error) {
    if (given->abi != GPUD_PACK_ABI)
        return fail(error, GPUD_INVALID, "it is built for pack ABI %u; this gpud has %d",
                    given->abi, GPUD_PACK_ABI);
    if (sized_read(pack, sizeof *pack, SIZE_THROUGH(gpud_pack, fatbin), given, "gpud_pack", error))
        return error->status;
    if (!pack->name || !pack->name[0] || !pack->ops || !pack->ops[0])
        return fail(error, GPUD_INVALID, "it needs a name and at least one operator");
    return GPUD_OK;
}

struct op_entry *pack_read(const gpud_pack *given, size_t *count, struct error *error) {
    gpud_pack pack = {0};
    if (read_header(given, &pack, error))
        return NULL;
    size_t listed = 1;
    while (pack.ops[listed])
        listed++;
    struct op_entry *entries = calloc(listed, sizeof *entries);
    if (!entries) {
        fail_no_memory(error);
        return NULL;
    }
    struct op_entry model = {.pack = given, .pack_name = pack.name, .fatbin = pack.fatbin};
    if (!pack_read_ops(pack.ops, &model, entries, count, error))
        return entries;
    free(entries);
    return NULL;
}
