/* Making descriptors that are never 0, 1 or 2, even if the application has closed those. Otherwise
 * what it writes to stderr would land in an array or on the daemon's socket. All are close-on-exec.
 * Each function returns -1 with errno on failure, and needs no lock. */
#ifndef GPUD_CLIENT_DESCRIPTOR_H
#define GPUD_CLIENT_DESCRIPTOR_H

/* One that can be sealed. */
int descriptor_memfd(const char *name);

/* These two do not block. The socket is a Unix stream socket. */
int descriptor_eventfd(void);
int descriptor_socket(void);

#endif
