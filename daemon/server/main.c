/* gpud: starting and stopping. */
#include <string.h>
#include <sys/resource.h>

#include "base/log.h"
#include "scheduler/scheduler.h"
#include "server/doctor.h"
#include "server/listener.h"
#include "server/report.h"
#include "server/session.h"
#include "worker/worker.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Well inside the 30 seconds that Kubernetes gives. */
enum { DRAIN_MS = 5000 };

static const int stop_signals[] = {SIGTERM, SIGINT};
enum { STOP_SIGNALS = sizeof stop_signals / sizeof *stop_signals };

static uv_signal_t signal_watchers[STOP_SIGNALS];
static uv_timer_t drain_timer;
static enum { SERVING, DRAINING, STOPPED } stage;

static void stop(uv_timer_t *unused) {
    (void)unused;
    stage = STOPPED;
    sessions_close();
    scheduler_stop();
    uv_close((uv_handle_t *)&drain_timer, NULL);
    /* They stay open until the end, so that another signal does not change the exit status. */
    for (int i = 0; i < STOP_SIGNALS; i++)
        uv_unref((uv_handle_t *)&signal_watchers[i]);
}

static void on_idle(void) {
    if (stage == DRAINING)
        uv_timer_start(&drain_timer, stop, 0, 0);
}

static void on_stop_signal(uv_signal_t *watcher, int signal) {
    (void)watcher;
    if (stage == STOPPED)
        return;
    bool is_first = stage == SERVING;
    if (is_first) {
        log_line("stopping (%s)", strsignal(signal));
        stage = DRAINING;
        listener_stop();
        sessions_drain();
    }
    uv_timer_start(&drain_timer, stop, is_first && !scheduler_is_idle() ? DRAIN_MS : 0, 0);
}

/* Every region of every client is a descriptor. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static int serve(uv_loop_t *loop) {
    static const struct scheduler_events events = {sessions_tell_gpu, on_idle};
    raise_descriptor_limit();
    uv_timer_init(loop, &drain_timer);
    for (int i = 0; i < STOP_SIGNALS; i++) {
        uv_signal_init(loop, &signal_watchers[i]);
        uv_signal_start(&signal_watchers[i], on_stop_signal, stop_signals[i]);
    }
    struct error error;
    if (listener_start(loop, session_open, &error)) {
        log_line("%s", error.message);
        return EXIT_FAILED;
    }
    report_start(options.socket);
    log_line("version %s is listening on %s", GPUD_VERSION, options.socket);
    scheduler_start(loop, &events);
    uv_run(loop, UV_RUN_DEFAULT);
    scheduler_release();
    return 0;
}

int main(int count, char **arguments) {
    signal(SIGPIPE, SIG_IGN);
    if (count == 3 && strcmp(arguments[1], "worker") == 0)
        return worker_main(arguments[2]);

    struct error error;
    if (options_parse(count, arguments, &error) ||
        (options.command <= COMMAND_PROBE && fleet_check_options(&error))) {
        log_line("%s", error.message);
        return EXIT_USAGE;
    }
    if (options.command == COMMAND_HELP) {
        options_print_help();
        return 0;
    }
    if (options.command == COMMAND_VERSION) {
        printf("gpud %s\nGPU code: %s\n", GPUD_VERSION, doctor_gpu_code());
        return 0;
    }
    uv_loop_t *loop = uv_default_loop();
    if (!loop) {
        log_line("cannot start the event loop");
        return EXIT_FAILED;
    }
    peers_start(loop);
    return options.command == COMMAND_PROBE ? probe_main(loop) : serve(loop);
}
