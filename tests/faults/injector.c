/* Is preloaded ahead of libc, and fails the calls that the settings name. It also counts heap
 * blocks. */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <glob.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <time.h>

#include "faults/injection.h"

#pragma GCC visibility push(default)

static struct injection *injection;
static enum party party;
static bool is_tracing;
static _Thread_local __attribute__((tls_model("initial-exec"))) bool is_spared;

/* glibc gives constructors the arguments of main(). */
__attribute__((constructor)) static void join(int count, char **arguments) {
    if (count > 2 && strcmp(arguments[1], "worker") == 0)
        party = strcmp(arguments[2], "cpu") == 0 ? CPU_WORKER : GPU_WORKER;
    else
        party = strcmp(program_invocation_short_name, "gpud") == 0 ? SERVER : CLIENT;
    if ((is_tracing = getenv("FAULT_TRACE")))
        backtrace(&(void *){NULL}, 1); /* Its first use allocates. */
    injection = injection_map();
    injection->blocks[party] = 0;
}

static bool is_due(enum call_kind kind) {
    if (!injection || !injection->is_armed || is_spared || injection->party != party ||
        injection->kind != kind)
        return false;
    long call = ++injection->calls;
    if (!injection->first || call < injection->first ||
        (call > injection->first && !injection->is_lasting))
        return false;
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC, &clock);
    long now = clock.tv_sec * 1000000000L + clock.tv_nsec;
    if (call == injection->first)
        injection->first_fault_time = now;
    if (now - injection->first_fault_time > LASTING_NANOSECONDS)
        return false;
    void *callers[16];
    if (++injection->faults == 1 && is_tracing)
        backtrace_symbols_fd(callers, backtrace(callers, 16), STDERR_FILENO);
    return true;
}

/* The simulated driver's own allocations stand for a GPU's insides, and it cannot do without. */
static bool is_from_driver(void *caller) {
    static _Thread_local __attribute__((tls_model("initial-exec"))) void *last_of_driver;
    Dl_info place;
    if (party != GPU_WORKER || !injection || !injection->is_armed || injection->party != party)
        return false;
    if (caller != last_of_driver && dladdr(caller, &place) && strstr(place.dli_fname, "libcuda"))
        last_of_driver = caller;
    return caller == last_of_driver;
}

#define REAL(name)                                                          \
    ({                                                                      \
        static __typeof__(name) *real;                                      \
        real ? real : (real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name)); \
    })

#define FAILS(kind, error) \
    (!is_from_driver(__builtin_return_address(0)) && is_due(kind) && (errno = (error)))

/* dlsym() may free a block, so free() is looked up before there is one. */
static void (*real_free)(void *);

static void *counted(void *block) {
    if (!real_free)
        real_free = REAL(free);
    if (block && injection)
        injection->blocks[party]++;
    return block;
}

void *malloc(size_t size) {
    return FAILS(ALLOCATION, ENOMEM) ? NULL : counted(REAL(malloc)(size));
}

void *calloc(size_t nmemb, size_t size) {
    return FAILS(ALLOCATION, ENOMEM) ? NULL : counted(REAL(calloc)(nmemb, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
    return FAILS(ALLOCATION, ENOMEM) ? NULL : counted(REAL(aligned_alloc)(alignment, size));
}

int posix_memalign(void **memptr, size_t alignment, size_t size) {
    int error = FAILS(ALLOCATION, ENOMEM) ? ENOMEM : REAL(posix_memalign)(memptr, alignment, size);
    counted(error ? NULL : *memptr);
    return error;
}

void *realloc(void *ptr, size_t size) {
    if (FAILS(ALLOCATION, ENOMEM))
        return NULL;
    void *block = REAL(realloc)(ptr, size);
    return ptr ? block : counted(block);
}

void free(void *ptr) {
    if (ptr && injection)
        injection->blocks[party]--;
    if (real_free)
        real_free(ptr);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    return FAILS(ALLOCATION, ENOMEM) ? MAP_FAILED : REAL(mmap)(addr, len, prot, flags, fd, offset);
}

int memfd_create(const char *name, unsigned flags) {
    return FAILS(ALLOCATION, EMFILE) ? -1 : REAL(memfd_create)(name, flags);
}

int ftruncate(int fd, off_t length) {
    return FAILS(ALLOCATION, ENOMEM) ? -1 : REAL(ftruncate)(fd, length);
}

int eventfd(unsigned count, int flags) {
    return FAILS(ALLOCATION, EMFILE) ? -1 : REAL(eventfd)(count, flags);
}

int fcntl(int fd, int cmd, ...) {
    va_list rest;
    va_start(rest, cmd);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return cmd == F_DUPFD_CLOEXEC && FAILS(ALLOCATION, EMFILE) ? -1
                                                               : REAL(fcntl)(fd, cmd, argument);
}

int pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg) {
    return FAILS(ALLOCATION, EAGAIN) ? EAGAIN
                                     : REAL(pthread_create)(newthread, attr, start_routine, arg);
}

/* glibc's frees twice if one of its own allocations fails, so it fails as a whole. */
int glob(const char *pattern, int flags, int (*errfunc)(const char *, int), glob_t *pglob) {
    if (FAILS(ALLOCATION, ENOMEM))
        return GLOB_NOSPACE;
    is_spared = true;
    int error = REAL(glob)(pattern, flags, errfunc, pglob);
    is_spared = false;
    return error;
}

/* AddressSanitizer calls this in each new thread, and aborts if it fails. */
int pthread_getattr_np(pthread_t th, pthread_attr_t *attr) {
    is_spared = true;
    int error = REAL(pthread_getattr_np)(th, attr);
    is_spared = false;
    return error;
}

/* It would know the loader's blocks by their caller, which is now this file. */
const char *__lsan_default_suppressions(void);
const char *__lsan_default_suppressions(void) {
    return "leak:ld-linux";
}

int socket(int domain, int type, int protocol) {
    return FAILS(SOCKET_CALL, EMFILE) ? -1 : REAL(socket)(domain, type, protocol);
}

int socketpair(int domain, int type, int protocol, int fds[2]) {
    return FAILS(SOCKET_CALL, EMFILE) ? -1 : REAL(socketpair)(domain, type, protocol, fds);
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len) {
    return FAILS(SOCKET_CALL, ENOBUFS) ? -1 : REAL(connect)(fd, addr, len);
}

int accept4(int fd, __SOCKADDR_ARG addr, socklen_t *addr_len, int flags) {
    return FAILS(SOCKET_CALL, EMFILE) ? -1 : REAL(accept4)(fd, addr, addr_len, flags);
}

int getsockopt(int fd, int level, int optname, void *optval, socklen_t *optlen) {
    return FAILS(SOCKET_CALL, ENOBUFS) ? -1 : REAL(getsockopt)(fd, level, optname, optval, optlen);
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout) {
    return FAILS(SOCKET_CALL, ENOMEM) || FAILS(TRANSFER, EINTR) ? -1
                                                                : REAL(poll)(fds, nfds, timeout);
}

int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss) {
    return FAILS(SOCKET_CALL, ENOMEM) || FAILS(TRANSFER, EINTR)
               ? -1
               : REAL(ppoll)(fds, nfds, timeout, ss);
}

/* A transfer that is due is interrupted, or else moves no more than a few bytes of `part`. */
static bool is_interrupted(struct msghdr *message, struct iovec *part) {
    if (!is_due(TRANSFER))
        return false;
    size_t most = (size_t)injection->calls % 4 * 5;
    *part = message->msg_iov[0];
    part->iov_len = part->iov_len < most ? part->iov_len : most;
    message->msg_iov = part;
    message->msg_iovlen = 1;
    return most == 0 && (errno = EINTR);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    struct msghdr copy = *message;
    struct iovec part;
    if (FAILS(SOCKET_CALL, ENOBUFS) || is_interrupted(&copy, &part))
        return -1;
    return REAL(sendmsg)(fd, &copy, flags);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    struct msghdr copy = *message;
    struct iovec part;
    if (FAILS(SOCKET_CALL, ENOMEM) || is_interrupted(&copy, &part))
        return -1;
    ssize_t count = REAL(recvmsg)(fd, &copy, flags);
    message->msg_controllen = copy.msg_controllen;
    message->msg_flags = copy.msg_flags;
    return count;
}

/* The simulated driver asks this before it fires a fault of SIMGPU_FAULT. */
bool simgpu_allows_fault(void);
bool simgpu_allows_fault(void) {
    return is_due(DRIVER_CALL);
}
