/* systemd's protocols for handing over sockets and for hearing from a service. Without systemd's
 * variables, none of this does anything. */
#ifndef GPUD_SERVER_SYSTEMD_H
#define GPUD_SERVER_SYSTEMD_H

#include <stdbool.h>
#include <uv.h>

/* Reads the variables and removes them, so that workers do not inherit them. Feeds the watchdog
 * from the loop. */
void systemd_start(uv_loop_t *loop);

/* The socket that was handed over for clients, or for metrics; -1 if there is none. */
int systemd_socket(bool for_metrics);

/* Such as "READY=1". */
void systemd_notify(const char *assignments);

#endif
