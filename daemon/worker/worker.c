#include "worker/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"
#include "cuda/gpu.h"
#include "runtime/machine.h"
#include "runtime/setting.h"

enum { MAX_PROBLEMS_TOLD = 32 };

static struct channel channel;

static void tell(Gpud__WorkerNews__Kind kind, const struct gpu_startup *startup) {
    Gpud__WorkerNews news = GPUD__WORKER_NEWS__INIT;
    news.kind = kind;
    news.activity = (char *)startup->activity;
    news.driver = (char *)startup->driver;
    news.name = (char *)startup->name;
    news.details = (char *)startup->details;
    news.cause = (char *)startup->cause;
    news.fix = (char *)startup->fix;
    if (kind == GPUD__WORKER_NEWS__KIND__READY) {
        const struct registry *registry = registry_get();
        news.pack_problems = registry->problems;
        news.n_pack_problems = registry->problem_count < MAX_PROBLEMS_TOLD ? registry->problem_count
                                                                           : MAX_PROBLEMS_TOLD;
    }
    struct error ignored;
    if (!channel_queue(&channel, &ENVELOPE(0, WORKER_NEWS, worker_news, &news), -1, &ignored))
        channel_flush(&channel, &ignored);
}

static void announce(const struct gpu_startup *startup) {
    tell(GPUD__WORKER_NEWS__KIND__STARTING, startup);
}

static struct backend *open_cpu(struct gpu_startup *startup) {
    struct error error;
    struct backend *cpu = cpu_backend(&error);
    if (!cpu) {
        text_copy(startup->cause, sizeof startup->cause, error.message);
        return NULL;
    }
    text_copy(startup->name, sizeof startup->name, "daemon cpu");
    text_format(startup->details, sizeof startup->details, "%s, %u thread%s", isa_names[cpu->isa],
                cpu->threads, cpu->threads == 1 ? "" : "s");
    return cpu;
}

static struct backend *open_gpu(struct gpu_startup *startup) {
    static char driver[MESSAGE_BYTES];
    struct error error;
    const char *name = "GPUD_CUDA_DRIVER";
    if (setting_text(name, getenv(name), driver, sizeof driver, &error)) {
        text_copy(startup->cause, sizeof startup->cause, error.message);
        return NULL;
    }
    startup->wanted_driver = driver[0] ? driver : NULL;
    return gpu_open(startup);
}

/* After a fault even the driver's exit handlers may hang. */
static _Noreturn void give_up(const struct gpu_startup *startup) {
    tell(GPUD__WORKER_NEWS__KIND__FAILED, startup);
    _exit(1);
}

static bool attach_to_daemon(void) {
    struct ucred daemon;
    socklen_t size = sizeof daemon;
    /* A terminal's Ctrl-C is for the daemon, which lets running work finish. */
    signal(SIGINT, SIG_IGN);
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           getsockopt(WORKER_SOCKET, SOL_SOCKET, SO_PEERCRED, &daemon, &size) == 0 &&
           daemon.pid == getppid();
}

int worker_main(const char *kind) {
    bool is_gpu = strcmp(kind, "gpu") == 0;
    if (!attach_to_daemon()) {
        log_line("workers are started by the daemon; run gpud without a command");
        return 2;
    }
    prctl(PR_SET_NAME, is_gpu ? "gpud-gpu" : "gpud-cpu");
    channel_open(&channel, WORKER_SOCKET);

    struct gpu_startup startup = {.announce = announce, .activity = "while loading packs"};
    struct error error;
    if (options_read(&error)) {
        text_copy(startup.cause, sizeof startup.cause, error.message);
        give_up(&startup);
    }
    announce(&startup);
    registry_get();
    struct backend *backend = is_gpu ? open_gpu(&startup) : open_cpu(&startup);
    if (!backend)
        give_up(&startup);
    tell(GPUD__WORKER_NEWS__KIND__READY, &startup);

    if (worker_serve(&channel, backend, &error) != GPUD_UNAVAILABLE) {
        text_copy(startup.cause, sizeof startup.cause, error.message);
        give_up(&startup);
    }
    if (is_gpu)
        gpu_close(backend);
    channel_close(&channel);
    return 0;
}
