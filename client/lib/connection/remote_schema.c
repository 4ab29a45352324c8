#include "client/lib/connection/remote_schema.h"

#include <stdlib.h>
#include <string.h>

#include "proto/convert.h"

static void remote_schema_free(struct remote_schema *remote) {
    program_release(&remote->memory);
    envelope_free(remote->message);
    free(remote);
}

struct remote_schema *remote_schema_new(envelope *answer, struct error *error) {
    struct remote_schema *remote = calloc(1, sizeof *remote);
    if (!remote) {
        envelope_free(answer);
        fail_no_memory(error);
        return NULL;
    }
    remote->message = answer;
    program_init(&remote->memory);
    if (schema_from_wire(&remote->memory, answer->schema, &remote->schema, error)) {
        remote_schema_free(remote);
        return NULL;
    }
    return remote;
}

struct remote_schema *remote_schema_find(struct list *schemas, const char *op) {
    struct remote_schema *found = NULL;
    LIST_FOR_EACH (link, schemas) {
        struct remote_schema *remote = LIST_ITEM(link, struct remote_schema, link);
        if (!remote->is_outdated && strcmp(remote->schema.name, op) == 0)
            found = remote;
    }
    return found;
}

void remote_schemas_free(struct list *schemas) {
    for (struct list *link; (link = list_pop(schemas));)
        remote_schema_free(LIST_ITEM(link, struct remote_schema, link));
}
