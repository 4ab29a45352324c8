#include "daemon/server/credentials.h"

#include <unistd.h>

/* The daemon is never its own client. Before November 2025, gVisor answered with the caller's own
 * credentials, which would make every client the daemon's user. */
struct ucred credentials_of_peer(int socket) {
    struct ucred peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        peer.pid == getpid())
        return (struct ucred){0, UNKNOWN_UID, (gid_t)-1};
    return peer;
}
