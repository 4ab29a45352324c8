#include "daemon/worker/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/machine.h"
#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/cuda/gpu.h"
#include "daemon/worker/serve.h"
#include "discovery/pack_trial.h"
#include "discovery/survey.h"

static struct channel channel;

static bool send_update(Gpud__WorkerStatus *update) {
    struct error ignored;
    return !channel_queue(&channel, &ENVELOPE(0, WORKER_STATUS, worker_status, update), -1,
                          &ignored) &&
           !channel_flush(&channel, &ignored);
}

static bool tell(Gpud__WorkerStatus__Kind kind, const struct gpu_startup *startup) {
    Gpud__WorkerStatus update = GPUD__WORKER_STATUS__INIT;
    update.kind = kind;
    update.activity = (char *)startup->activity;
    update.step = startup->step;
    update.name = (char *)startup->name;
    update.details = (char *)startup->details;
    update.cause = (char *)startup->cause;
    update.result = startup->result;
    update.cuda_version = startup->cuda_version;
    update.needed_version = startup->needed_version;
    update.gpu_count = (uint32_t)startup->gpu_count;
    update.uuid = (char *)startup->uuid;
    update.index = (uint32_t)startup->index;
    update.compute_mode = startup->compute_mode;
    update.latency_ns = startup->latency_ns;
    update.link_bytes_per_second = startup->link_rate;
    if (startup->pack)
        update.pack = (char *)startup->pack;
    if (kind == GPUD__WORKER_STATUS__KIND__READY)
        describe_packs(&update);
    return send_update(&update);
}

static void announce(const struct gpu_startup *startup) {
    tell(GPUD__WORKER_STATUS__KIND__STARTING, startup);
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

/* The daemon has set both to the one that this worker is for. */
static struct executor *open_gpu(struct gpu_startup *startup) {
    startup->wanted_driver = getenv("GPUD_CUDA_DRIVER");
    startup->wanted_gpu = options.gpus;
    return gpu_open(startup);
}

static _Noreturn void take_survey(void) {
    static struct survey survey;
    announce(&(struct gpu_startup){.activity = "while looking for the driver's files"});
    if (options.cuda_driver[0])
        survey_add_setting(&survey, options.cuda_driver);
    else
        survey_search(&survey);
    announce(&(struct gpu_startup){.activity = "while opening the driver's device nodes"});
    host_read(&survey.host);
    Gpud__WorkerStatus update = GPUD__WORKER_STATUS__INIT;
    update.survey = (ProtobufCBinaryData){sizeof survey, (uint8_t *)&survey};
    send_update(&update);
    _exit(0);
}

/* After a fault even the driver's exit handlers may hang. */
static _Noreturn void give_up(const struct gpu_startup *startup) {
    tell(GPUD__WORKER_STATUS__KIND__FAILED, startup);
    _exit(1);
}

/* Makes this process die with the daemon. If the daemon died before that was arranged, its end of
 * the socket is closed by now. SO_PEERCRED cannot tell, since gVisor may answer it wrongly. */
static bool attach_to_daemon(void) {
    /* These are for the daemon, even when they are sent to its whole process group or unit. */
    signal(SIGINT, SIG_IGN);
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, SIG_IGN);
    struct stat file;
    struct pollfd daemon = {WORKER_SOCKET};
    /* The driver may run nvidia-modprobe, which must not keep the socket open. */
    return fstat(WORKER_SOCKET, &file) == 0 && S_ISSOCK(file.st_mode) &&
           fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC) == 0 &&
           prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && poll(&daemon, 1, 0) == 0;
}

/* The allocator keeps freed memory for each thread, and up to 64 MiB of it. That must stay small
 * beside --max-memory. */
static void limit_host_memory(void) {
    enum { USUAL_THRESHOLD = 32 << 20, LIMIT_PER_THRESHOLD = 16 };
    host_memory_set_limit(options.max_memory);
    mallopt(M_ARENA_MAX, 1);
    if (options.max_memory / LIMIT_PER_THRESHOLD >= USUAL_THRESHOLD)
        return;
    int threshold = (int)(options.max_memory / LIMIT_PER_THRESHOLD);
    mallopt(M_MMAP_THRESHOLD, threshold);
    mallopt(M_TRIM_THRESHOLD, 2 * threshold);
}

int worker_main(const char *kind) {
    bool is_gpu = strcmp(kind, "gpu") == 0;
    if (!attach_to_daemon()) {
        log_line("workers are started by the daemon; run gpud without a command");
        return 2;
    }
    char name[16];
    text_format(name, sizeof name, "gpud-%s", kind);
    prctl(PR_SET_NAME, name);
    channel_open(&channel, WORKER_SOCKET);

    struct gpu_startup startup = {
        .announce = announce, .give_up = give_up, .activity = "while loading packs"};
    struct error error;
    if (options_read(&error)) {
        text_copy(startup.cause, sizeof startup.cause, error.message);
        give_up(&startup);
    }
    if (strcmp(kind, "survey") == 0)
        take_survey();
    limit_host_memory();
    announce(&startup);
    packs_try_all(options.probe_timeout);
    registry_get();
    struct executor *gpu = is_gpu ? open_gpu(&startup) : NULL;
    struct backend *backend = gpu ? &gpu->backend : is_gpu ? NULL : open_cpu(&startup);
    if (!backend)
        give_up(&startup);
    /* The daemon sends nothing to a worker that has not said this, so both would wait. */
    if (!tell(GPUD__WORKER_STATUS__KIND__READY, &startup)) {
        startup.step = STEP_WORKER;
        text_copy(startup.cause, sizeof startup.cause, "it could not report that it is ready");
        give_up(&startup);
    }

    if (worker_serve(&channel, backend, gpu, &error) != GPUD_UNAVAILABLE) {
        text_copy(startup.cause, sizeof startup.cause, error.message);
        give_up(&startup);
    }
    if (gpu)
        gpu_close(gpu);
    channel_close(&channel);
    return 0;
}
