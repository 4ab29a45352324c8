/* Connecting to a socket, and saying why that failed. */
#ifndef GPUD_CLIENT_SOCKET_H
#define GPUD_CLIENT_SOCKET_H

#include "client/lib/connection/client.h"

/* Never blocks. Returns a connected descriptor, or -1 with the outage and the reason. */
int socket_connect(const char path[SOCKET_PATH_BYTES], enum outage *outage,
                   char why[MESSAGE_BYTES]);

#endif
