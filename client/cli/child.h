/* Runs code that could crash or hang in a child process, with a time limit. */
#ifndef GPUDCTL_CHILD_H
#define GPUDCTL_CHILD_H

#include <stdbool.h>
#include <stdio.h>

/* What a child process wrote, and how it ended. */
struct child_output {
    char *bytes; /* To be freed. Followed by a NUL; NULL if there are none. */
    size_t size;
    bool timed_out;
    int status; /* As waitpid() gives it; -1 if it timed out or did not start. */
};

/* Runs `task` in a child, for at most `seconds`. The task writes to `out` and returns the child's
 * exit status. */
struct child_output child_run(int (*task)(FILE *out, const void *context), const void *context,
                              double seconds);

/* Copies the last `size` bytes of the output, if it has that many, and frees it. */
bool child_take(struct child_output *output, void *into, size_t size);

#endif
