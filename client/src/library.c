#include "library.h"

#include <stdlib.h>
#include <time.h>

#include "background.h"
#include "base/setting.h"
#include "exchange.h"
#include "kernels/common/tensor.h"
#include "kernels/runtime/backend.h"
#include "link.h"
#include "pool.h"
#include "queue.h"
#include "reactor.h"

#define LEAST_ANSWER_TIMEOUT 0.01
#define FARTHEST_SECONDS 1e15

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t completion;
static bool
    has_completions; /* To announce once the lock is free, or their waiters would block on it. */

static void before_fork(void) {
    pthread_mutex_lock(&lock);
    pool_before_fork();
}

/* The order matters: each step may use what the earlier ones have made the child's own. */
static void after_fork_in_child(void) {
    condition_init(&completion);
    reactor_after_fork();
    background_forget_threads();
    links_close_inherited();
    pool_after_fork();
    queues_after_fork();
    background_fail_inherited();
    exchanges_drop_inherited();
    pthread_mutex_unlock(&lock);
}

static void start_library(void) {
    /* Starting the CPU registers fork handlers, which under the lock could deadlock with a fork. */
    cpu_backend(&(struct error){0});
    condition_init(&completion);
    pthread_atfork(before_fork, library_unlock, after_fork_in_child);
}

void library_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    pthread_mutex_lock(&lock);
}

static bool take_completions(void) {
    bool had_any = has_completions;
    has_completions = false;
    return had_any;
}

void library_unlock(void) {
    bool announces = take_completions();
    pthread_mutex_unlock(&lock);
    if (announces)
        pthread_cond_broadcast(&completion);
}

double clock_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_after(double seconds) {
    return seconds >= 0 ? clock_now() + seconds : NEVER;
}

gpud_status timeout_check(double timeout, struct error *error) {
    if (timeout >= 0)
        return GPUD_OK;
    return fail(error, GPUD_INVALID, "the timeout is %g; it must be 0, for none, or more", timeout);
}

double timeout_deadline(double timeout) {
    return timeout > 0 ? clock_after(timeout) : NEVER;
}

void library_wait(pthread_cond_t *condition, double until) {
    if (take_completions())
        pthread_cond_broadcast(&completion);
    if (until >= FARTHEST_SECONDS) {
        pthread_cond_wait(condition, &lock);
        return;
    }
    struct timespec time = {(time_t)until, (long)(1e9 * (until - floor(until)))};
    pthread_cond_timedwait(condition, &lock, &time);
}

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void completion_wait(double until) {
    library_wait(&completion, until);
}

void completion_announce(void) {
    has_completions = true;
}

static struct settings settings = {
    .wait = 10, .answer_timeout = 5, .auto_latency = 200e-6, .auto_bandwidth = UINT64_C(4) << 30};
static struct error settings_error;

#define VARIABLE(name) name, getenv(name)

static void read_settings(void) {
    static const char *const places[] = {"auto", "local", "daemon", "gpu", NULL};
    struct error *error = &settings_error;
    uint32_t index = 0;
    if (setting_choice(VARIABLE("GPUD_ON"), places, &index, error) ||
        setting_seconds(VARIABLE("GPUD_WAIT"), &settings.wait, error) ||
        setting_seconds(VARIABLE("GPUD_ANSWER_TIMEOUT"), &settings.answer_timeout, error) ||
        setting_seconds(VARIABLE("GPUD_AUTO_LATENCY"), &settings.auto_latency, error) ||
        setting_rate(VARIABLE("GPUD_AUTO_BANDWIDTH"), &settings.auto_bandwidth, error))
        return;
    if (settings.answer_timeout < LEAST_ANSWER_TIMEOUT)
        fail(error, GPUD_INVALID, "GPUD_ANSWER_TIMEOUT is %g; it must be at least %g seconds",
             settings.answer_timeout, LEAST_ANSWER_TIMEOUT);
    settings.place = GPUD_ON_AUTO + index;
}

const struct settings *library_settings(struct error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    if (settings_error.status == GPUD_OK)
        return &settings;
    *error = settings_error;
    return NULL;
}

gpud_status place_resolve(gpud_place *place, struct error *error) {
    if (!library_settings(error))
        return error->status;
    if (*place > GPUD_ON_GPU)
        return fail(error, GPUD_INVALID, "the place is %u; it must be a GPUD_ON_ value", *place);
    if (*place == GPUD_ON_DEFAULT)
        *place = settings.place;
    return GPUD_OK;
}

struct error *thread_error(void) {
    static _Thread_local struct error error;
    return &error;
}

const char *gpud_error(void) {
    return thread_error()->message;
}

const char *gpud_version(void) {
    return GPUD_VERSION;
}

const char *gpud_status_name(gpud_status status) {
    static const char *const names[] = {"ok",        "invalid",   "unavailable", "busy",
                                        "too_large", "no_memory", "deadline",    "cancelled",
                                        "forked",    "pending",   "failed"};
    return status >= GPUD_OK && status <= GPUD_FAILED ? names[status] : "unknown";
}

const char *gpud_reason_name(gpud_reason reason) {
    static const char *const names[] = {"none",   "asked",     "small",      "no_daemon",
                                        "no_gpu", "no_kernel", "gpu_failed", "limit"};
    return reason <= GPUD_REASON_LIMIT ? names[reason] : "unknown";
}

const char *gpud_dtype_name(gpud_dtype dtype) {
    const char *name = dtype_name(dtype);
    return name ? name : "unknown";
}
