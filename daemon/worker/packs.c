/* What a worker that is ready tells the daemon about packs. */
#include <string.h>

#include "daemon/worker/serve.h"

/* With these, the update fits a frame. */
enum { MAX_PROBLEMS_TOLD = 32, MAX_OPS_TOLD = 200, MAX_PACK_NAME_TOLD = 100 };

void describe_packs(Gpud__WorkerStatus *update) {
    static Gpud__PackOp ops[MAX_OPS_TOLD], *pointers[MAX_OPS_TOLD];
    const struct registry *registry = registry_get();
    update->pack_problems = registry->problems;
    update->n_pack_problems =
        registry->problem_count < MAX_PROBLEMS_TOLD ? registry->problem_count : MAX_PROBLEMS_TOLD;
    update->pack_ops = pointers;
    for (size_t i = 0; i < registry->count && update->n_pack_ops < MAX_OPS_TOLD; i++) {
        const struct op_entry *entry = registry->entries[i];
        if (entry->is_builtin || strlen(entry->pack_name) > MAX_PACK_NAME_TOLD)
            continue;
        Gpud__PackOp *op = pointers[update->n_pack_ops] = &ops[update->n_pack_ops];
        gpud__pack_op__init(op);
        op->op = (char *)entry->schema.name;
        op->pack = (char *)entry->pack_name;
        update->n_pack_ops++;
    }
}
