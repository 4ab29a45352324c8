/* From GPUD_PACK_PATH to checked copies of a pack's descriptors. It knows no operator, so gpudctl
 * can link it. */
#ifndef GPUD_RUNTIME_PACK_FILE_H
#define GPUD_RUNTIME_PACK_FILE_H

#include "kernels/runtime/registry.h"

/* Lines from pack_problem_format(), about files that are not to be opened again. It is how a
 * program that has tried the packs in children tells its library and its workers. */
#define PACKS_LEFT_OUT "GPUD_INTERNAL_PACKS_LEFT_OUT"

void pack_problem_format(char text[MESSAGE_BYTES], const char *path, const char *cause);

/* Looks `path` up in PACKS_LEFT_OUT. */
bool pack_is_left_out(const char *path, char problem[MESSAGE_BYTES]);

/* Stands for a path in a problem that concerns only a pack's fatbin. */
#define PACK_GPU_CODE "the GPU code of the pack %.100s"

/* Calls `visit` for each *.so of GPUD_PACK_PATH, in order. `problem` is NULL, unless `path` is a
 * folder that cannot be read or a file that PACKS_LEFT_OUT names. */
void pack_files_visit(void (*visit)(const char *path, const char *problem, void *context),
                      void *context);

/* Loads a file for good, which runs its code. NULL on failure. */
const gpud_pack *pack_open(const char *path, struct error *error);

/* Returns *count entries, to be freed, or NULL on failure. */
struct op_entry *pack_read(const gpud_pack *given, size_t *count, struct error *error);

/* Fills in at most one entry for each operator, starting from a copy of `model`. */
gpud_status pack_read_ops(const gpud_op *const *ops, const struct op_entry *model,
                          struct op_entry *entries, size_t *count, struct error *error);

#endif
