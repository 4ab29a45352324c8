/* What the workers have said of packs, and what packs have done to them. */
#ifndef GPUD_SCHEDULER_PACKS_H
#define GPUD_SCHEDULER_PACKS_H

#include <stdio.h>

#include "proto/channel.h"

/* Takes in what a worker says once it is ready, and logs what is new. */
void packs_note(const Gpud__WorkerNews *news);

/* For a question that workers die on: puts the names of its packs' operators ahead of the message,
 * and keeps that as a problem. */
void packs_blame(const envelope *question, struct error *error);

/* For a worker that was lost while it loaded a pack's fatbin. Returns whether that is news, so that
 * the next one will do better. */
bool packs_leave_out_gpu_code(const char *pack, const char *what_happened);

/* Prints each problem on a line. */
void packs_report(FILE *out, const char *prefix);

size_t packs_problem_count(void);
const char *packs_problem(size_t index);

#endif
