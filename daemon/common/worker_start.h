/* What a worker process inherits from the daemon that starts it. */
#ifndef GPUD_DAEMON_COMMON_WORKER_START_H
#define GPUD_DAEMON_COMMON_WORKER_START_H

/* The descriptor of its socket to the daemon. */
enum { WORKER_SOCKET = 3 };

#endif
