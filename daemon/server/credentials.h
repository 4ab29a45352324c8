/* Who is at the other end of a connection. */
#ifndef GPUD_SERVER_CREDENTIALS_H
#define GPUD_SERVER_CREDENTIALS_H

#include <sys/socket.h>
#include <sys/types.h>

#define UNKNOWN_UID ((uid_t)-1)

/* Gives UNKNOWN_UID and pid 0 if the kernel's answer cannot be trusted. The pid is also 0 across
 * pid namespaces, so it is only ever shown. */
struct ucred credentials_of_peer(int socket);

#endif
