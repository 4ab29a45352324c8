#include "client/lib/request/catalog.h"

#include <stdlib.h>
#include <string.h>

#include "base/host_memory.h"
#include "client/lib/clock.h"
#include "client/lib/connection/remote_schema.h"
#include "client/lib/lock.h"
#include "client/lib/request/library.h"
#include "client/lib/request/query.h"
#include "client/lib/settings.h"
#include "client/lib/thread_error.h"
#include "proto/convert.h"

/* With no daemon to ask, an unknown name is a mistake, unless it may well be the daemon's. */
static void explain_unknown(const gpud_client *client, gpud_place place, const char *op,
                            struct error *error) {
    struct error local;
    bool is_typo = registry_refuse(op, &local);
    if (place == GPUD_ON_AUTO && (is_typo || !client->is_promised))
        *error = local;
    else
        fail(error, GPUD_UNAVAILABLE, "%s; in this process: %s", error->message, local.message);
}

static struct remote_schema *fetch(gpud_client *client, gpud_place place, const char *op,
                                   double deadline, struct error *error) {
    Gpud__Text name = GPUD__TEXT__INIT;
    name.text = (char *)op;
    struct query query = {ENVELOPE(0, DESCRIBE, describe, &name), GPUD__ENVELOPE__BODY_SCHEMA,
                          AWAIT_ALL, deadline};
    envelope *answer = query_daemon(client, &query, error);
    if (!answer) {
        if (error->status == GPUD_UNAVAILABLE || error->status == GPUD_TOO_LARGE)
            explain_unknown(client, place, op, error);
        return NULL;
    }
    struct remote_schema *remote = remote_schema_new(answer, error);
    if (remote) {
        lock_acquire();
        list_append(&client->schemas, &remote->link);
        lock_release();
    }
    return remote;
}

/* `client` is replaced if it is NULL; the default client is never freed. */
static struct remote_schema *find_remote(gpud_client **client, gpud_place place, const char *op,
                                         double deadline, struct error *error) {
    if (place == GPUD_ON_LOCAL) {
        registry_refuse(op, error);
        return NULL;
    }
    library_enter();
    gpud_status status = client_retain(client, error);
    struct remote_schema *remote = status ? NULL : remote_schema_find(&(*client)->schemas, op);
    if (!status)
        client_release(*client);
    library_leave();
    if (status)
        return NULL;
    return remote ? remote : fetch(*client, place, op, deadline, error);
}

/* Whether the list has the operator, or the one that it is a variant of. */
static bool lists_operator(const Gpud__Names *names, const char *op) {
    size_t length = strcspn(op, ".");
    for (size_t i = 0; i < names->n_names; i++) {
        if (strncmp(names->names[i], op, length) == 0 && !names->names[i][length])
            return true;
    }
    return false;
}

/* Asks once for each connection. While the daemon is away its last list stands, so a name does not
 * change its meaning. */
static gpud_status update_op_names(gpud_client *client, gpud_place place, double deadline,
                                   struct error *error) {
    bool must_wait = client->is_promised ? !client->has_been_awaited : place != GPUD_ON_AUTO;
    if (!connection_check(client) && !must_wait)
        return GPUD_OK;
    if (client->op_names && client->op_names_at == connections_changes())
        return GPUD_OK;
    Gpud__ListOps list = GPUD__LIST_OPS__INIT;
    list.place = GPUD_ON_DAEMON;
    struct query query = {ENVELOPE(0, LIST_OPS, list_ops, &list), GPUD__ENVELOPE__BODY_NAMES,
                          AWAIT_ALL, deadline};
    library_leave();
    envelope *answer = query_daemon(client, &query, error);
    library_enter();
    if (!answer)
        return error->status == GPUD_UNAVAILABLE ? GPUD_OK : error->status;
    envelope_free(client->op_names);
    client->op_names = answer;
    client->op_names_at = connections_changes();
    return GPUD_OK;
}

/* Sets *entry to this process's operator, or to NULL if the name is left to the daemon. A pack that
 * only the daemon has comes before a built-in whose name is not reserved. */
static gpud_status find_local(gpud_client *client, gpud_place place, const char *op,
                              double deadline, const struct op_entry **entry, struct error *error) {
    *entry = registry_find(op);
    if (!*entry || place == GPUD_ON_LOCAL || !entry_name_is_ambiguous(*entry, op))
        return GPUD_OK;
    library_enter();
    gpud_status status = client_retain(&client, error);
    if (!status) {
        struct error failure;
        status = update_op_names(client, place, deadline, &failure);
        if (status)
            *error = failure;
        if (client->op_names && lists_operator(client->op_names->names, op))
            *entry = NULL;
        client_release(client);
    }
    library_leave();
    return status;
}

static gpud_status read_layouts(const Gpud__Layouts *layouts, const gpud_schema *schema,
                                gpud_tensor *outputs, struct error *error) {
    if (layouts->n_tensors > schema->output_count ||
        layouts->n_tensors + schema->optional_outputs < schema->output_count)
        return fail(error, GPUD_FAILED, "%s: the daemon gave %zu shapes for %u outputs",
                    schema->name, layouts->n_tensors, schema->output_count);
    for (size_t i = layouts->n_tensors; i < schema->output_count; i++)
        outputs[i].dtype = 0;
    for (size_t i = 0; i < layouts->n_tensors; i++) {
        if (tensor_from_wire(layouts->tensors[i], &outputs[i], error))
            return error->status;
    }
    return GPUD_OK;
}

static gpud_status infer_remotely(gpud_client *client, double deadline, struct program *program,
                                  const struct step *step, gpud_tensor *outputs,
                                  struct error *error) {
    Gpud__Infer *infer = infer_to_wire(program, step);
    if (!infer)
        return fail_no_memory(error);
    struct query query = {ENVELOPE(0, INFER, infer, infer), GPUD__ENVELOPE__BODY_LAYOUTS, AWAIT_ALL,
                          deadline};
    envelope *answer = query_daemon(client, &query, error);
    if (!answer)
        return error->status;
    gpud_status status = read_layouts(answer->layouts, step->schema, outputs, error);
    envelope_free(answer);
    return status;
}

gpud_status catalog_add_step(gpud_client *client, gpud_place place, double deadline,
                             struct program *program, const char *op,
                             const struct step_arguments *arguments, struct error *error) {
    const struct op_entry *entry;
    if (find_local(client, place, op, deadline, &entry, error))
        return error->status;
    if (entry)
        return program_add_step(program, entry, arguments, error);

    struct remote_schema *remote = find_remote(&client, place, op, deadline, error);
    struct step step;
    if (!remote || program_check_step(program, &remote->schema, arguments, &step, error))
        return error->status;
    gpud_tensor outputs[GPUD_MAX_OPERANDS];
    gpud_status status = infer_remotely(client, deadline, program, &step, outputs, error);
    if (status == GPUD_UNAVAILABLE) { /* The daemon may have been given another version since. */
        lock_acquire();
        remote->is_outdated |= client->state == CONNECTION_UP;
        lock_release();
    }
    return status ? status : program_append_step(program, &step, outputs, error);
}

gpud_status catalog_describe(gpud_client *client, gpud_place place, double deadline, const char *op,
                             const gpud_schema **schema, struct error *error) {
    const struct op_entry *entry;
    if (find_local(client, place, op, deadline, &entry, error))
        return error->status;
    if (entry) {
        *schema = &entry->schema;
        return GPUD_OK;
    }
    const struct remote_schema *remote = find_remote(&client, place, op, deadline, error);
    if (!remote)
        return error->status;
    *schema = &remote->schema;
    return GPUD_OK;
}

gpud_status gpud_describe(gpud_client *client, gpud_place place, const char *op,
                          const gpud_schema **schema) {
    struct error *error = thread_error();
    if (!op || !schema)
        return refuse_null(__func__, op ? "schema" : "op");
    *schema = NULL;
    if (place_resolve(&place, error))
        return error->status;
    return catalog_describe(client, place, NEVER, op, schema, error);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorts the names and copies them, each once, behind their pointers in one allocation. */
static char **pack_names(const char **names, size_t count) {
    qsort(names, count, sizeof *names, compare_names);
    size_t bytes = (count + 1) * sizeof(char *);
    for (size_t i = 0; i < count; i++)
        bytes += strlen(names[i]) + 1;
    char **packed = host_alloc(bytes, &(struct error){0}), **next = packed;
    if (!packed)
        return NULL;
    char *text = (char *)(packed + count + 1);
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || strcmp(names[i], names[i - 1]) != 0) {
            *next++ = text;
            text = stpcpy(text, names[i]) + 1;
        }
    }
    *next = NULL;
    return packed;
}

/* A built-in is listed by its plain name, unless a pack here or in the daemon has that. */
static const char *listed_name(const char *name, const Gpud__Names *remote) {
    const struct op_entry *entry = registry_find_wire(name);
    if (!entry || !entry->is_builtin)
        return name;
    return remote && lists_operator(remote, entry->schema.name) ? entry->wire_name
                                                                : entry->schema.name;
}

static char **gather_names(bool with_local, const Gpud__Names *remote) {
    const struct registry *registry = registry_get();
    const char **names = calloc(registry->count + (remote ? remote->n_names : 0), sizeof *names);
    if (!names)
        return NULL;
    size_t count = 0;
    for (size_t i = 0; with_local && i < registry->count; i++) {
        if (entry_runs_on_cpu(registry->entries[i]))
            names[count++] = listed_name(registry->entries[i]->wire_name, remote);
    }
    for (size_t i = 0; remote && i < remote->n_names; i++)
        names[count++] = listed_name(remote->names[i], remote);
    char **packed = pack_names(names, count);
    free(names);
    return packed;
}

gpud_status gpud_list_ops(gpud_client *client, gpud_place place, char ***names) {
    struct error *error = thread_error();
    if (!names)
        return refuse_null(__func__, "names");
    *names = NULL;
    bool needs_daemon = place == GPUD_ON_DAEMON || place == GPUD_ON_GPU;
    if (place_resolve(&place, error))
        return error->status;
    Gpud__ListOps list = GPUD__LIST_OPS__INIT;
    list.place = needs_daemon ? place : GPUD_ON_DAEMON;
    struct query query = {ENVELOPE(0, LIST_OPS, list_ops, &list), GPUD__ENVELOPE__BODY_NAMES,
                          needs_daemon ? AWAIT_ALL : 0,
                          needs_daemon ? NEVER : clock_after(settings_get(error)->answer_timeout)};
    struct error ignored;
    envelope *answer = place == GPUD_ON_LOCAL
                           ? NULL
                           : query_daemon(client, &query, needs_daemon ? error : &ignored);
    if (!answer && needs_daemon)
        return error->status;
    *names = gather_names(!needs_daemon, answer ? answer->names : NULL);
    envelope_free(answer);
    return *names ? GPUD_OK : fail_no_memory(error);
}
