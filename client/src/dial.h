/* Connecting to a socket, and saying why that failed. */
#ifndef GPUD_CLIENT_DIAL_H
#define GPUD_CLIENT_DIAL_H

#include "client.h"

/* Never blocks. Returns a connected descriptor, or -1 with the trouble and the reason. */
int dial(const char path[SOCKET_PATH_BYTES], enum trouble *trouble, char why[MESSAGE_BYTES]);

#endif
