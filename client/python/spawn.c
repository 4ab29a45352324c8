/* Starting a private daemon. The subprocess module could ask for a signal at the parent's death
 * only from Python code in a full fork, which a large process with threads may not survive. */
#include "module.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

struct launch {
    char **arguments, **variables;
    int log;
    pid_t parent;
    volatile int failure; /* The child's errno. */
};

static bool set_descriptors(int log) {
    if (dup2(log, STDERR_FILENO) < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return false;
    close(STDIN_FILENO);
#ifdef SYS_close_range
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
#endif
    return open("/dev/null", O_RDONLY) == STDIN_FILENO;
}

/* Runs in the parent's memory, with every signal blocked. In a session of its own, the daemon is
 * out of reach of a Ctrl-C that is meant for the application. */
static _Noreturn void become_daemon(struct launch *launch) {
    for (int number = 1; number < NSIG; number++)
        sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    sigset_t none;
    sigemptyset(&none);
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && getppid() == launch->parent &&
        set_descriptors(launch->log) && sigprocmask(SIG_SETMASK, &none, NULL) == 0)
        execve(launch->arguments[0], launch->arguments, launch->variables);
    launch->failure = errno;
    _exit(1);
}

static __attribute__((noinline)) pid_t start(struct launch *launch) {
    /* NOLINTBEGIN(clang-analyzer-*fork): the child makes only system calls. */
    pid_t child = vfork();
    if (child == 0)
        become_daemon(launch);
    /* NOLINTEND(clang-analyzer-*fork) */
    if (child < 0)
        launch->failure = errno;
    else if (launch->failure)
        waitpid(child, NULL, 0);
    return child;
}

/* The strings stay those of the tuple's bytes objects. */
static char **strings_of(PyObject *tuple) {
    Py_ssize_t count = PyTuple_Size(tuple);
    char **strings = calloc((size_t)count + 1, sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; strings && i < count; i++) {
        if (PyBytes_AsStringAndSize(PyTuple_GetItem(tuple, i), &strings[i], NULL) < 0) {
            free(strings);
            return NULL;
        }
    }
    return strings;
}

static PyObject *spawn(struct launch *launch) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t child = start(launch);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = launch->failure;
    return launch->failure ? PyErr_SetFromErrnoWithFilename(PyExc_OSError, launch->arguments[0])
                           : PyLong_FromLong(child);
}

PyObject *python_spawn(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *command, *variables, *pid = NULL;
    struct launch launch = {.parent = getpid()};
    if (PyArg_ParseTuple(arguments, "O!O!i", &PyTuple_Type, &command, &PyTuple_Type, &variables,
                         &launch.log) &&
        (launch.arguments = strings_of(command)) && (launch.variables = strings_of(variables)))
        pid = spawn(&launch);
    free(launch.arguments);
    free(launch.variables);
    return pid;
}
