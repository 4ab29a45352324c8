#include "daemon/server/command.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/common/log.h"
#include "daemon/scheduler/scheduler.h"

enum { STUCK_MS = 15000 };

static void (*stop_daemon)(const char *why);
static uv_timer_t stuck_timer;
static bool may_be_awaited;

static void answer_all(unsigned awaited, const struct error *outcome) {
    LIST_FOR_EACH (link, &sessions) {
        struct session *session = LIST_ITEM(link, struct session, link);
        if (session->awaits == awaited) {
            session->awaits = AWAITS_NOTHING;
            session_send_outcome(session, session->command_id, outcome);
        }
    }
    may_be_awaited = false;
    uv_timer_stop(&stuck_timer);
}

static void on_stuck(uv_timer_t *unused) {
    (void)unused;
    struct error error = {GPUD_OK};
    if (fleet_holds_gpu())
        fail(&error, GPUD_FAILED,
             "a worker is stuck in the driver and cannot be ended; look for Xid lines in `dmesg`");
    answer_all(AWAITS_DRAIN, &error);
}

void commands_update(void) {
    if (!may_be_awaited)
        return;
    struct error outcome = {GPUD_OK};
    if (!scheduler_is_drained()) {
        if (scheduler_gpu_state(&outcome) != DEVICE_STARTING)
            answer_all(AWAITS_RESUME, &outcome);
    } else if (scheduler_has_released_gpus() && !fleet_holds_gpu()) {
        answer_all(AWAITS_DRAIN, &outcome);
    } else if (scheduler_has_released_gpus() && !uv_is_active((uv_handle_t *)&stuck_timer)) {
        uv_timer_start(&stuck_timer, on_stuck, STUCK_MS, 0);
    }
}

void commands_set_drained(bool is_drained, const char *sender) {
    struct error overtaken;
    fail(&overtaken, GPUD_CANCELLED, "the daemon was told to %s meanwhile",
         is_drained ? "drain" : "resume");
    answer_all(is_drained ? AWAITS_RESUME : AWAITS_DRAIN, &overtaken);
    log_line("%s, as %s has asked", is_drained ? "draining" : "resuming", sender);
    scheduler_set_drained(is_drained);
    may_be_awaited = true;
    commands_update();
}

static void drain_or_resume(struct session *session, uint64_t id, bool is_drain) {
    char sender[32];
    text_format(sender, sizeof sender, "uid %u", session->client.uid);
    session->awaits = is_drain ? AWAITS_DRAIN : AWAITS_RESUME;
    session->command_id = id;
    commands_set_drained(is_drain, sender);
}

static const char *read_number(const char *text, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !errno ? end : NULL;
}

/* `name` is a request's name in the status and the log: CONNECTION.ID. */
static gpud_status cancel_request(const char *name, uid_t sender, struct error *error) {
    uint64_t number, id;
    const char *rest = read_number(name, &number);
    if (!rest || *rest != '.' || !(rest = read_number(rest + 1, &id)) || *rest)
        return fail(
            error, GPUD_INVALID,
            "the request is \"%.100s\"; it must be as `gpudctl status` shows it, such as 3.17",
            name);
    LIST_FOR_EACH (link, &sessions) {
        struct flow *flow = &LIST_ITEM(link, struct session, link)->flow;
        if (flow->number == number && scheduler_cancel_for_administrator(flow, id)) {
            log_line("cancelling request %" PRIu64 ".%" PRIu64 ", as uid %u has asked", number, id,
                     sender);
            return GPUD_OK;
        }
    }
    return fail(error, GPUD_INVALID, "no client is waiting for a request %.100s; it may have ended",
                name);
}

/* `action` is such as "drain the daemon". `signal` does the same, or is NULL. */
static gpud_status check_sender(uid_t uid, const char *action, const char *signal,
                                struct error *error) {
    if (uid == 0 || uid == geteuid())
        return GPUD_OK;
    if (uid == UNKNOWN_UID)
        fail(error, GPUD_INVALID,
             "this client may not %s, because the kernel does not say who it is, as under gVisor",
             action);
    else
        fail(error, GPUD_INVALID, "uid %u may not %s; only root and its own user (uid %u) may", uid,
             action, geteuid());
    if (uid == UNKNOWN_UID && signal)
        text_append(error->message, MESSAGE_BYTES,
                    "; run `kill -%s %d` where the daemon runs instead", signal, getpid());
    log_limited("%s", error->message);
    return GPUD_INVALID;
}

void command_take(struct session *session, uint64_t id, const char *command) {
    struct error outcome = {GPUD_OK};
    uid_t uid = session->client.uid;
    bool is_drain = strcmp(command, "drain") == 0;
    if (strncmp(command, "cancel ", strlen("cancel ")) == 0) {
        if (!check_sender(uid, "cancel requests in the daemon", NULL, &outcome))
            cancel_request(command + strlen("cancel "), uid, &outcome);
    } else if (strcmp(command, "stop") == 0) {
        if (!check_sender(uid, "stop the daemon", "TERM", &outcome))
            stop_daemon("gpudctl stop");
    } else if (!is_drain && strcmp(command, "resume") != 0) {
        fail(&outcome, GPUD_INVALID,
             "the command is \"%.100s\"; it must be drain, resume, stop or cancel REQUEST",
             command);
    } else if (!check_sender(uid, is_drain ? "drain the daemon" : "resume the daemon",
                             is_drain ? "USR1" : "USR2", &outcome)) {
        if (!session->awaits) {
            drain_or_resume(session, id, is_drain);
            return;
        }
        fail(&outcome, GPUD_BUSY, "this client's last command is not done yet; try again later");
    }
    session_send_outcome(session, id, &outcome);
}

void commands_start(uv_loop_t *loop, void (*stop)(const char *why)) {
    stop_daemon = stop;
    uv_timer_init(loop, &stuck_timer);
    uv_unref((uv_handle_t *)&stuck_timer);
}
