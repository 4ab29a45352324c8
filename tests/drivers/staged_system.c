/* Takes the place of discovery/system.c: STAGED_ROOT is a folder that stands for /, and a
 * device node in it is a file that holds the errno of opening it. */
#include <errno.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "discovery/system.h"

enum { NOBODY = 65534 };

const char *system_root(void) {
    const char *root = getenv("STAGED_ROOT");
    if (!root)
        abort();
    return root;
}

int system_try_node(const char *path, bool may_open) {
    (void)may_open;
    char line[16] = "";
    FILE *node = fopen(path, "re");
    if (!node)
        return errno;
    long error = fgets(line, sizeof line, node) ? strtol(line, NULL, 10) : 0;
    fclose(node);
    return (int)error;
}

/* Root would pass every permission check, and the real driver would make nodes in /dev for it. This
 * comes after loading, since nobody else may be able to reach the build. */
__attribute__((constructor)) static void leave_root(void) {
    if (getenv("STAGED_UNPRIVILEGED") && geteuid() == 0 &&
        (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY) || prctl(PR_SET_DUMPABLE, 1)))
        abort();
}
