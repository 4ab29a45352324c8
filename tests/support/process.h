/* What /proc says of a process. One that has gone has no children and holds nothing. */
#ifndef GPUD_TESTS_PROCESS_H
#define GPUD_TESTS_PROCESS_H

#include <stddef.h>
#include <sys/types.h>

struct footprint {
    long descriptors;
    long regions;       /* Mappings of memfds. */
    long region_bytes;  /* Their size. */
    long private_bytes; /* Anonymous memory that is resident. */
};

struct footprint process_footprint(pid_t process);

/* Of a process and its children together. */
struct footprint family_footprint(pid_t parent);

/* The most memory that it has had resident, shared memory included. */
long process_peak_bytes(pid_t process);

enum { MOST_CHILDREN = 16 };

/* Those of its first thread. Returns how many. */
size_t process_children(pid_t parent, pid_t children[MOST_CHILDREN]);

/* fork(), once this process's other threads are asleep if AddressSanitizer is in it. Before
 * LLVM 18 its allocator stays locked in the child if another thread was in it. */
pid_t fork_beside_threads(void);

#endif
