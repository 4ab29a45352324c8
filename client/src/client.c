#include "client.h"

#include <stdlib.h>
#include <string.h>

#include "base/setting.h"
#include "catalog.h"
#include "link.h"

struct list clients = LIST_EMPTY_AT(clients);
static size_t client_count;

static gpud_status client_new(const char *path, gpud_client **result, struct error *error) {
    if (client_count == MAX_CLIENTS)
        return fail(error, GPUD_BUSY, "%d clients are open, which is the most", MAX_CLIENTS);
    char socket_path[SOCKET_PATH_BYTES] = "";
    if (!library_settings(error) ||
        setting_text(path ? "the socket's path" : "GPUD_SOCKET",
                     path ? path : getenv("GPUD_SOCKET"), socket_path, sizeof socket_path, error))
        return error->status;
    if (path && !socket_path[0])
        return fail(error, GPUD_INVALID, "the socket's path is empty");
    gpud_client *client = malloc(sizeof *client);
    if (!client)
        return fail_no_memory(error);
    *client = (gpud_client){.references = 1,
                            .path = DEFAULT_SOCKET,
                            .is_promised = socket_path[0],
                            .last_look = -NEVER};
    if (client->is_promised)
        memcpy(client->path, socket_path, sizeof client->path);
    list_init(&client->exchanges);
    list_init(&client->shares);
    list_init(&client->line);
    list_init(&client->schemas);
    list_append(&clients, &client->link);
    client_count++;
    *result = client;
    return GPUD_OK;
}

gpud_status client_retain(gpud_client **client, struct error *error) {
    static gpud_client *default_client;
    if (!*client && !default_client)
        client_new(NULL, &default_client, error);
    if (!*client && !(*client = default_client))
        return error->status;
    (*client)->references++;
    return GPUD_OK;
}

void client_release(gpud_client *client) {
    if (--client->references > 0)
        return;
    link_hang_up(client);
    catalog_forget(client);
    list_remove(&client->link);
    client_count--;
    free(client);
}

gpud_status gpud_client_open(const char *socket_path, gpud_client **client) {
    if (!client)
        return refuse_null(__func__, "client");
    *client = NULL;
    library_lock();
    gpud_status status = client_new(socket_path, client, thread_error());
    library_unlock();
    return status;
}

void gpud_client_close(gpud_client *client) {
    if (!client)
        return;
    library_lock();
    client_release(client);
    library_unlock();
}
