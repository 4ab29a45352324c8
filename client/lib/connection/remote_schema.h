/* Schemas of operators that only the daemon has. Callers hold pointers to them, so they stay as
 * long as their client. */
#ifndef GPUD_CLIENT_REMOTE_SCHEMA_H
#define GPUD_CLIENT_REMOTE_SCHEMA_H

#include "kernels/runtime/program.h"
#include "proto/channel.h"

struct remote_schema {
    struct list link;
    bool is_outdated;
    envelope *message;
    gpud_schema schema;
    struct program memory;
};

/* Needs no lock. Takes over an answer that holds a Schema, even if it fails and returns NULL. */
struct remote_schema *remote_schema_new(envelope *answer, struct error *error);

/* The newest in the list with this name that is not outdated, or NULL. */
struct remote_schema *remote_schema_find(struct list *schemas, const char *op);

void remote_schemas_free(struct list *schemas);

#endif
