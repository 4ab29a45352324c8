/* Operators by name: this process's, and those that only the daemon has. */
#ifndef GPUD_CLIENT_CATALOG_H
#define GPUD_CLIENT_CATALOG_H

#include <gpud/gpud.h>

#include "kernels/runtime/program.h"

/* Takes the lock itself, and only for an operator that this process lacks. Checks a step and
 * appends it, asking the daemon if need be, until `deadline` at the latest. */
gpud_status catalog_add_step(gpud_client *client, gpud_place place, double deadline,
                             struct program *program, const char *op,
                             const struct step_arguments *arguments, struct error *error);

/* gpud_describe(), for a place that is resolved, and likewise with a deadline. */
gpud_status catalog_describe(gpud_client *client, gpud_place place, double deadline, const char *op,
                             const gpud_schema **schema, struct error *error);

#endif
