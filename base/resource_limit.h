/* This process's resource limits, and naming the one behind a failed call. */
#ifndef GPUD_BASE_RESOURCE_LIMIT_H
#define GPUD_BASE_RESOURCE_LIMIT_H

#include <stdint.h>

/* The soft limit on `resource`, such as RLIMIT_FSIZE; UINT64_MAX if there is none. */
uint64_t resource_limit(int resource);

enum { LIMIT_NOTE_BYTES = 160 };

/* Names the limits that are set and can cause this errno, as in "; RLIMIT_NOFILE (ulimit -n) is
 * 64". It gives "" if there are none. The text lasts until the end of the enclosing block. */
#define limit_note(cause) limit_note_in(cause, (char[LIMIT_NOTE_BYTES]){0})
const char *limit_note_in(int cause, char note[LIMIT_NOTE_BYTES]);

#endif
