/* gpud: starting and stopping. */
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "daemon/common/log.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/server/capacity.h"
#include "daemon/server/command.h"
#include "daemon/server/doctor.h"
#include "daemon/server/http.h"
#include "daemon/server/listener.h"
#include "daemon/server/status.h"
#include "daemon/server/systemd.h"
#include "daemon/worker/worker.h"

enum { EXIT_FAILED = 1, EXIT_USAGE = 2 };

/* Well inside the 30 seconds that Kubernetes gives. */
enum { SHUTDOWN_MS = 5000 };

static const int signals[] = {SIGTERM, SIGINT, SIGUSR1, SIGUSR2};
enum { SIGNAL_COUNT = sizeof signals / sizeof *signals };

static uv_signal_t signal_watchers[SIGNAL_COUNT];
static uv_timer_t stop_timer;
static enum { STARTING, SERVING, STOPPING, STOPPED } stage;

static void stop(uv_timer_t *unused) {
    (void)unused;
    stage = STOPPED;
    http_stop();
    sessions_close();
    scheduler_stop();
    uv_close((uv_handle_t *)&stop_timer, NULL);
    /* They stay open until the end, so that another signal does not change the exit status. */
    for (int i = 0; i < SIGNAL_COUNT; i++)
        uv_unref((uv_handle_t *)&signal_watchers[i]);
}

static void on_idle(void) {
    if (stage == STOPPING)
        uv_timer_start(&stop_timer, stop, 0, 0);
}

/* The second time, it waits for nothing. */
static void begin_shutdown(const char *why) {
    if (stage == STOPPED)
        return;
    bool is_first = stage != STOPPING;
    if (is_first) {
        log_line("stopping (%s)", why);
        systemd_notify("STOPPING=1");
        stage = STOPPING;
        listener_stop();
        sessions_refuse_new_work();
    }
    uv_timer_start(&stop_timer, stop, is_first && !scheduler_is_idle() ? SHUTDOWN_MS : 0, 0);
}

/* The kernel checks who may send a signal, so these work even where credentials_of_peer() does not.
 */
static void on_signal(uv_signal_t *watcher, int signal) {
    (void)watcher;
    if (signal == SIGTERM || signal == SIGINT)
        begin_shutdown(strsignal(signal));
    else if (stage != STOPPED)
        commands_set_drained(signal == SIGUSR1, signal == SIGUSR1 ? "SIGUSR1" : "SIGUSR2");
}

/* The service has started once it is known where work will run. */
static void tell_systemd(void) {
    struct error ignored;
    bool has_started = stage == STARTING && status_is_ready() &&
                       fleet_device(CPU_SLOT)->state != DEVICE_STARTING &&
                       scheduler_gpu_state(&ignored) != DEVICE_STARTING;
    if (has_started)
        stage = SERVING;
    char summary[MESSAGE_BYTES], assignments[2 * MESSAGE_BYTES];
    status_summary(summary, sizeof summary);
    snprintf(assignments, sizeof assignments, "%sSTATUS=%s", has_started ? "READY=1\n" : "",
             summary);
    systemd_notify(assignments);
}

static void on_change(void) {
    sessions_send_gpu_state();
    commands_update();
    tell_systemd();
}

static void on_connection(uv_loop_t *loop, int socket) {
    session_open(loop, socket, credentials_of_peer(socket));
}

static gpud_status start(uv_loop_t *loop, struct error *error) {
    static const struct scheduler_events events = {on_change, on_idle};
    uv_timer_init(loop, &stop_timer);
    for (int i = 0; i < SIGNAL_COUNT; i++) {
        uv_signal_init(loop, &signal_watchers[i]);
        uv_signal_start(&signal_watchers[i], on_signal, signals[i]);
    }
    options_warn_of_misspellings();
    systemd_start(loop);
    capacity_start();
    status_start();
    sessions_start(loop);
    commands_start(loop, begin_shutdown);
    if (listener_start(loop, systemd_socket(false), on_connection, error))
        return error->status;
    if (http_start(loop, error) || scheduler_start(loop, &events, error)) {
        listener_stop();
        return error->status;
    }
    peers_before_flush(scheduler_dispatch);
    log_line("version %s is listening on %s", GPUD_VERSION, options.socket);
    return GPUD_OK;
}

static int serve(uv_loop_t *loop) {
    struct error error;
    if (start(loop, &error)) {
        log_line("%s", error.message);
        return error.status == GPUD_INVALID ? EXIT_USAGE : EXIT_FAILED;
    }
    uv_run(loop, UV_RUN_DEFAULT);
    scheduler_release();
    return 0;
}

/* Otherwise a socket or a client's region would get one of these numbers, and with it whatever is
 * printed. The root folder serves where there is no /dev, since it can be neither read nor written.
 */
static void fill_standard_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            open("/", O_PATH);
    }
}

int main(int count, char **arguments) {
    fill_standard_descriptors();
    /* A log that has no reader, or has reached the limit on file size, must not end the process. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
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
    if (capacity_take_descriptors(&error)) {
        log_line("%s", error.message);
        return EXIT_FAILED;
    }
    uv_loop_t *loop = uv_default_loop();
    if (!loop) {
        log_line("cannot start the event loop");
        return EXIT_FAILED;
    }
    peers_start(loop);
    return options.command == COMMAND_PROBE ? probe_main(loop) : serve(loop);
}
