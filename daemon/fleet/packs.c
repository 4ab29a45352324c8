#include "daemon/fleet/packs.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/common/log.h"
#include "discovery/pack_trial.h"
#include "kernels/runtime/pack_file.h"

enum { MAX_PROBLEMS = 64 };

static char problems[MAX_PROBLEMS][MESSAGE_BYTES];
static size_t problem_count;

static struct origin {
    struct origin *next;
    char *op, *pack;
    bool is_blamed;
} * origins;

size_t packs_problem_count(void) {
    return problem_count;
}

const char *packs_problem(size_t index) {
    return problems[index];
}

void packs_report(FILE *out, const char *prefix) {
    for (size_t i = 0; i < problem_count; i++)
        fprintf(out, "%s%s\n", prefix, problems[i]);
}

static bool keep(const char *problem) {
    for (size_t i = 0; i < problem_count; i++) {
        if (strcmp(problems[i], problem) == 0)
            return false;
    }
    if (problem_count == MAX_PROBLEMS)
        return false;
    text_copy(problems[problem_count++], MESSAGE_BYTES, problem);
    log_line("%s", problem);
    return true;
}

/* `name` may be that of a variant, such as OP.reference. */
static struct origin *origin_of(const char *name) {
    size_t length = strcspn(name, ".");
    struct origin *origin = origins;
    while (origin && (strncmp(origin->op, name, length) != 0 || origin->op[length]))
        origin = origin->next;
    return origin;
}

static void note_origin(const Gpud__PackOp *entry) {
    size_t op_bytes = strlen(entry->op) + 1, pack_bytes = strlen(entry->pack) + 1;
    struct origin *origin =
        origin_of(entry->op) ? NULL : malloc(sizeof *origin + op_bytes + pack_bytes);
    if (!origin)
        return;
    char *op = memcpy(origin + 1, entry->op, op_bytes);
    *origin = (struct origin){origins, op, memcpy(op + op_bytes, entry->pack, pack_bytes)};
    origins = origin;
}

void packs_note(const Gpud__WorkerStatus *update) {
    /* Later workers inherit these, so a pack that hangs holds up only the first. */
    for (size_t i = 0; i < update->n_pack_problems; i++) {
        if (keep(update->pack_problems[i]))
            packs_leave_out(update->pack_problems[i]);
    }
    for (size_t i = 0; i < update->n_pack_ops; i++)
        note_origin(update->pack_ops[i]);
}

bool packs_leave_out_gpu_code(const char *pack, const char *what_happened) {
    char subject[160], cause[160], problem[MESSAGE_BYTES];
    text_format(subject, sizeof subject, PACK_GPU_CODE, pack);
    text_format(cause, sizeof cause, "a worker %s while loading it", what_happened);
    pack_problem_format(problem, subject, cause);
    packs_leave_out(problem);
    return keep(problem);
}

static void blame(const char *op, struct error *error) {
    struct origin *origin = origin_of(op);
    char label[256];
    if (!origin)
        return;
    text_format(label, sizeof label, "%s of the pack %s: ", origin->op, origin->pack);
    if (strstr(error->message, label))
        return;
    fail(error, GPUD_FAILED, "%s%s", label, error->message);
    if (!origin->is_blamed)
        keep(error->message);
    origin->is_blamed = true;
}

void packs_blame(const envelope *question, struct error *error) {
    if (question->body_case == GPUD__ENVELOPE__BODY_INFER && question->infer->step)
        blame(question->infer->step->op, error);
    for (size_t i = 0;
         question->body_case == GPUD__ENVELOPE__BODY_RUN && i < question->run->n_steps; i++)
        blame(question->run->steps[i]->op, error);
}
