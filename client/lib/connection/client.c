#include "client/lib/connection/client.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/setting.h"
#include "client/lib/clock.h"
#include "client/lib/connection/remote_schema.h"
#include "client/lib/connection/waiter.h"
#include "client/lib/settings.h"

struct list clients = LIST_EMPTY_AT(clients);
static size_t client_count;

gpud_status client_new(const char *path, gpud_client **result, struct error *error) {
    if (client_count == MAX_CLIENTS)
        return fail(error, GPUD_BUSY, "%d clients are open, which is the most", MAX_CLIENTS);
    char socket_path[SOCKET_PATH_BYTES] = "";
    if (!settings_get(error) ||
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
                            .last_refresh = -NEVER};
    if (client->is_promised)
        memcpy(client->path, socket_path, sizeof client->path);
    list_init(&client->exchanges);
    list_init(&client->registrations);
    list_init(&client->waiting);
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

void client_free(gpud_client *client) {
    remote_schemas_free(&client->schemas);
    envelope_free(client->op_names);
    list_remove(&client->link);
    client_count--;
    free(client);
}

void client_send(gpud_client *client, const envelope *message) {
    struct error error;
    if (channel_queue(&client->channel, message, -1, &error) ||
        channel_flush(&client->channel, &error))
        shutdown(client->channel.socket, SHUT_RDWR); /* The two ends would disagree from here on. */
    else if (channel_backlog(&client->channel))
        waiters_interrupt_poll();
}
