/* Whether a GPU is usable and why not: what `gpudctl doctor` and `gpud probe` print. */
#ifndef GPUD_SERVER_DOCTOR_H
#define GPUD_SERVER_DOCTOR_H

#include <stdbool.h>
#include <stdio.h>
#include <uv.h>

void doctor_report(FILE *out, bool as_json);

/* Starts the GPUs as a daemon would, and prints the report. Returns the exit status. */
int probe_main(uv_loop_t *loop);

/* Which GPUs this build can use. */
const char *doctor_gpu_code(void);

#endif
