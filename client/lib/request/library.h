/* The way into and out of the library for its public functions, and what happens at a fork. */
#ifndef GPUD_CLIENT_LIBRARY_H
#define GPUD_CLIENT_LIBRARY_H

/* Takes the lock. The first call installs the fork handlers, so it must come before anything else
 * takes the lock. */
void library_enter(void);

/* Calls background_tidy(), and releases the lock. */
void library_leave(void);

#endif
