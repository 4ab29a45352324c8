/* The packs' problems: those that workers report, and the crashes that packs cause. */
#ifndef GPUD_FLEET_PACKS_H
#define GPUD_FLEET_PACKS_H

#include <stdio.h>

#include "proto/channel.h"

/* Takes in what a worker says once it is ready, and logs what is new. */
void packs_note(const Gpud__WorkerStatus *update);

/* For a question that workers die on: puts the names of its packs' operators ahead of the message,
 * and keeps that as a problem. */
void packs_blame(const envelope *question, struct error *error);

/* For a worker that was lost while it loaded a pack's fatbin. Leaves that fatbin out of later
 * workers, and returns whether it had not been left out before. */
bool packs_leave_out_gpu_code(const char *pack, const char *what_happened);

/* Prints each problem on a line. */
void packs_report(FILE *out, const char *prefix);

size_t packs_problem_count(void);
const char *packs_problem(size_t index);

#endif
