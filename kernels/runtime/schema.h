/* Holding a call to its operator's schema, and a schema to the rules for schemas. */
#ifndef GPUD_RUNTIME_SCHEMA_H
#define GPUD_RUNTIME_SCHEMA_H

#include <gpud/pack.h>

#include <stdbool.h>

#include "base/error.h"

enum { MAX_NAME_LENGTH = 63, EXAMPLE_BYTES = 1024 };

gpud_status schema_check_counts(const gpud_schema *schema, size_t inputs, size_t outputs,
                                struct error *error);

gpud_status schema_check_input(const gpud_schema *schema, uint32_t index, const gpud_tensor *tensor,
                               struct error *error);

/* Fills in one arg for each of the schema's attributes. Their lists point into `attrs`. */
gpud_status schema_resolve(const gpud_schema *schema, const gpud_attr *attrs, size_t count,
                           gpud_arg *args, struct error *error);

/* For a schema from a pack or from the daemon. */
gpud_status schema_check(const gpud_schema *schema, bool may_be_variant, struct error *error);

#endif
