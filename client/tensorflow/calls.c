/* What all calls share: the client, the record of where they ran, and the form of their errors. */
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/tensorflow/kernel.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* For the next two. */
static gpud_client *client;
static char its_socket[256]; /* Longer than any path that a client accepts. */

gpud_status request_new(gpud_request **request) {
    const char *socket = getenv("GPUD_SOCKET");
    socket = socket ? socket : "";
    gpud_status status = GPUD_OK;
    pthread_mutex_lock(&mutex);
    if (!client || strcmp(socket, its_socket) != 0) {
        gpud_client_close(client); /* Its requests carry on. */
        client = NULL;
        snprintf(its_socket, sizeof its_socket, "%s", socket);
        status = gpud_client_open(NULL, &client);
    }
    if (!status)
        status = gpud_request_new(client, NULL, request);
    pthread_mutex_unlock(&mutex);
    return status;
}

/* There are spare counters for reasons that a later library adds. */
enum { DEVICE_COUNT = GPUD_DEVICE_GPU + 1, REASON_COUNT = 64 };

static _Atomic uint64_t totals[DEVICE_COUNT][REASON_COUNT];

/* A thread that the child lacks may have held the mutex, and been replacing the client. Taking the
 * mutex before the fork could deadlock, since the client library may take its own lock first. */
static void after_fork_in_child(void) {
    if (pthread_mutex_trylock(&mutex) != 0)
        client = NULL;
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    for (gpud_device device = 0; device < DEVICE_COUNT; device++) {
        for (gpud_reason reason = 0; reason < REASON_COUNT; reason++)
            totals[device][reason] = 0;
    }
}

__attribute__((constructor)) static void handle_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* How many calls ran on that device for that reason, for gpud.totals(). */
GPUD_API uint64_t gpud_tensorflow_total(gpud_device device, gpud_reason reason);

uint64_t gpud_tensorflow_total(gpud_device device, gpud_reason reason) {
    return device < DEVICE_COUNT && reason < REASON_COUNT ? totals[device][reason] : 0;
}

/* The process may have no Python to warn through, and TensorFlow's own log is on stderr too. */
void record_result(const char *op, const gpud_result *result) {
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (result->device < DEVICE_COUNT && result->reason < REASON_COUNT)
        totals[result->device][result->reason]++;
    if (result->flags & GPUD_RESULT_BROKEN_PROMISE && !atomic_flag_test_and_set(&has_warned))
        fprintf(stderr, "gpud: %s ran on %s: %s. gpud warns once.\n", op, result->device_name,
                result->why);
}

bool fail(TF_Status *status, gpud_status error, const char *format, ...) {
    /* The message starts with the class that gpud raises for the same error in Python. */
    static const struct {
        TF_Code code;
        const char *name;
    } kinds[GPUD_FAILED + 1] = {
        [GPUD_INVALID] = {TENSORFLOW_INVALID_ARGUMENT, "InvalidError"},
        [GPUD_UNAVAILABLE] = {TENSORFLOW_UNAVAILABLE, "UnavailableError"},
        [GPUD_BUSY] = {TENSORFLOW_UNAVAILABLE, "BusyError"},
        [GPUD_TOO_LARGE] = {TENSORFLOW_RESOURCE_EXHAUSTED, "TooLargeError"},
        [GPUD_NO_MEMORY] = {TENSORFLOW_RESOURCE_EXHAUSTED, "OutOfMemoryError"},
        [GPUD_DEADLINE] = {TENSORFLOW_DEADLINE_EXCEEDED, "DeadlineError"},
        [GPUD_CANCELLED] = {TENSORFLOW_CANCELLED, "Error"},
        [GPUD_FAILED] = {TENSORFLOW_INTERNAL, "Error"}};
    if (error < 0 || error > GPUD_FAILED || !kinds[error].name)
        error = GPUD_FAILED;

    char message[1024];
    size_t used = (size_t)snprintf(message, sizeof message, "%s: ", kinds[error].name);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + used, sizeof message - used, format, arguments);
    va_end(arguments);
    tf.SetStatus(status, kinds[error].code, message);
    return false;
}
