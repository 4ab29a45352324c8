/* One client's whole conversation with the daemon. The server and the scheduler run in this
 * process, and start it again as their workers, on the CPU and on the simulated GPU. No worker may
 * be lost, no question answered twice, and nothing left behind once the client has gone. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/test.h"

#include "daemon/common/options.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/server/capacity.h"
#include "daemon/server/command.h"
#include "daemon/server/session.h"
#include "daemon/server/status.h"
#include "daemon/worker/worker.h"
#include "frames.h"

enum { REGION_BYTES = 1 << 21, TIMEOUT_MS = 3000, TICK_MS = 20 };

static uv_loop_t *loop;
static uv_timer_t tick;
static uint64_t expected_restarts;

void fuzz_take_over(int count, char **arguments) {
    if (count == 3 && strcmp(arguments[1], "worker") == 0)
        exit(worker_main(arguments[2]));
}

static void on_change(void) {
    sessions_send_gpu_state();
    commands_update();
}

static void on_idle(void) {
    uv_stop(loop);
}

static void on_tick(uv_timer_t *unused) {
    (void)unused;
}

static void on_stop(const char *why) {
    (void)why;
}

static bool is_starting(void) {
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        if (fleet_device(slot)->state == DEVICE_STARTING)
            return true;
    }
    return false;
}

/* The limits are low, so that short inputs reach them. */
static void start_daemon(void) {
    static const struct scheduler_events events = {on_change, on_idle};
    static char *arguments[] = {"gpud",
                                "--cuda-driver",
                                SIMGPU_PATH,
                                "--max-queued=6",
                                "--max-regions=3",
                                "--max-mapped=1M",
                                "--max-device-memory=16M"};
    struct error error;
    signal(SIGPIPE, SIG_IGN);
    setenv("ASAN_OPTIONS", "allocator_may_return_null=1:max_allocation_size_mb=64", 1);
    if (options_parse(COUNT_OF(arguments), arguments, &error) || fleet_check_options(&error) ||
        capacity_take_descriptors(&error))
        fuzz_abort("%s", error.message);
    peers_start(loop = uv_default_loop());
    capacity_start();
    status_start();
    sessions_start(loop);
    commands_start(loop, on_stop);
    fuzz_require(scheduler_start(loop, &events, &error) == GPUD_OK);
    peers_before_flush(scheduler_dispatch);
    uv_timer_init(loop, &tick);
    uv_timer_start(&tick, on_tick, TICK_MS, TICK_MS);
}

static void await_devices(void) {
    scheduler_set_drained(false);
    while (is_starting())
        uv_run(loop, UV_RUN_ONCE);
}

static void await_answers(void) {
    uint64_t start = uv_now(loop);
    uv_run(loop, UV_RUN_NOWAIT);
    while (!scheduler_is_idle() && (is_starting() || uv_now(loop) - start < TIMEOUT_MS))
        uv_run(loop, UV_RUN_ONCE);
    uv_run(loop, UV_RUN_NOWAIT);
}

/* A valid request can take hours. Its worker is then replaced, which is the one loss allowed. */
static void end_long_work(void) {
    await_answers();
    for (size_t slot = 0; slot < fleet_size(); slot++) {
        if (scheduler_running(slot) && fleet_device(slot)->state == DEVICE_READY) {
            device_kill(fleet_device(slot), "took too long to fuzz");
            expected_restarts++;
        }
    }
    await_answers();
}

static int make_region(uint8_t kind) {
    static const int seals[] = {F_SEAL_SHRINK, F_SEAL_SHRINK, F_SEAL_SHRINK | F_SEAL_WRITE, 0};
    int descriptor = memfd_create("fuzz", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    fuzz_require(ftruncate(descriptor, REGION_BYTES) == 0 &&
                 fcntl(descriptor, F_ADD_SEALS, seals[kind % COUNT_OF(seals)]) == 0);
    return descriptor;
}

/* A frame that claims a descriptor gets a region, whose seals follow from the frame's length. The
 * seeds' AddRegion has 16 bytes, and `constant` adds two. */
static size_t send_frames(int socket, const uint8_t *data, size_t size) {
    size_t count = 0;
    for (size_t at = 0, bytes; at < size; at += bytes, count++) {
        bytes = frame_bytes(data + at, size - at);
        size_t descriptors = bytes > 4 ? data[at + 4] % 8 : 0;
        int region = descriptors ? make_region((uint8_t)bytes) : -1;
        bool is_sent = send_with_descriptors(socket, data + at, bytes, region, descriptors);
        close(region);
        if (!is_sent)
            break;
        if (at == 0 || data[at + bytes - 1] % 4 == 3) /* Frames arrive together or apart. */
            uv_run(loop, UV_RUN_NOWAIT);
        /* A drain costs a worker's start, so few clients are allowed one. */
        if (at == 0 && size % 32 != 0 && session_count() == 1)
            LIST_ITEM(sessions.next, struct session, link)->client.uid = geteuid() + 1;
    }
    return count;
}

static size_t count_answers(struct channel *channel) {
    size_t answers = 0, unread;
    struct error error;
    do {
        unread = channel->in.end - channel->in.start;
        if (channel_fill(channel, &error) || channel->in.end - channel->in.start == unread)
            return answers;
        envelope *message;
        int descriptor;
        do {
            fuzz_require(!channel_next(channel, &message, &descriptor, &error) && descriptor < 0);
            fuzz_require(!message || message->body_case < GPUD__ENVELOPE__BODY_WORKER_STATUS);
            answers +=
                message && message->id && message->body_case != GPUD__ENVELOPE__BODY_TEXT_PART;
            envelope_free(message);
        } while (message);
    } while (true);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!loop)
        start_daemon();
    await_devices();
    int ends[2];
    struct channel client;
    fuzz_require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    channel_open(&client, ends[0]);
    session_open(loop, ends[1], (struct ucred){.uid = geteuid()});
    size_t frames = send_frames(client.socket, data, size);
    if (size % 8) /* Some clients leave at once. */
        await_answers();
    fuzz_require(count_answers(&client) <= frames);
    channel_close(&client);

    do {
        uv_run(loop, UV_RUN_NOWAIT);
    } while (session_count() > 0);
    end_long_work();
    fuzz_require(scheduler_is_idle() && session_count() == 0 && all_regions.count == 0);
    uint64_t restarts = 0;
    for (size_t slot = 0; slot < fleet_size(); slot++)
        restarts += fleet_device(slot)->restarts;
    if (restarts > expected_restarts)
        fuzz_abort("a worker was lost: %s%s", fleet_device(CPU_SLOT)->fault,
                   fleet_device(FIRST_GPU_SLOT)->fault);
    return 0;
}

void fuzz_make_seeds(void) {
    frames_make_seeds();
}
