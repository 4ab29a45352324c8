#include "daemon/server/session.h"

#include <inttypes.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/common/discard.h"
#include "daemon/common/log.h"
#include "daemon/common/options.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/server/admission.h"
#include "daemon/server/capacity.h"
#include "daemon/server/command.h"
#include "daemon/server/question.h"
#include "daemon/server/report.h"
#include "proto/convert.h"

enum { TRIM_DELAY_MS = 250, TEXT_PART_BYTES = MAX_MESSAGE_BYTES / 2 };

struct list sessions = LIST_EMPTY_AT(sessions);
static bool is_stopping;
static uv_timer_t trim_timer;

/* glibc keeps the memory that many closed connections have freed, unless it is asked not to. */
static void trim_heap(uv_timer_t *unused) {
    (void)unused;
    malloc_trim(0);
}

static void session_close(struct session *session) {
    if (session->peer.is_closed)
        return;
    peer_close(&session->peer);
    list_remove(&session->link);
    admission_leave(session);
    flow_close(&session->flow);
    region_table_close(&session->regions);
    if (options.is_verbose)
        log_line("connection %" PRIu64 " is closed", session->flow.number);
    if (!uv_is_active((uv_handle_t *)&trim_timer))
        uv_timer_start(&trim_timer, trim_heap, TRIM_DELAY_MS, 0);
}

void session_send_outcome(struct session *session, uint64_t id, const struct error *outcome) {
    Gpud__Outcome wire = outcome_of(outcome);
    struct error error;
    if (peer_send(&session->peer, &ENVELOPE(id, OUTCOME, outcome, &wire), -1, &error))
        peer_fail_later(&session->peer);
}

/* A client must not wait for an answer that cannot be sent. */
void session_send(struct session *session, const envelope *message) {
    if (message->body_case == GPUD__ENVELOPE__BODY_OUTCOME &&
        !(session->capabilities & GPUD__CAPABILITY__CAPABILITY_UNSUPPORTED_FLAG))
        message->outcome->unsupported = false;
    struct error error;
    gpud_status status = peer_send(&session->peer, message, -1, &error);
    if (status == GPUD_TOO_LARGE)
        session_send_outcome(session, message->id, &error);
    else if (status)
        peer_fail_later(&session->peer);
}

void session_close_with_error(struct session *session, const struct error *error) {
    log_limited("closing connection %" PRIu64 ": %s", session->flow.number, error->message);
    session_send_outcome(session, 0, error);
    session_close(session);
}

/* The result points into `why`. */
static Gpud__GpuState gpu_state(struct error *why) {
    Gpud__GpuState gpu = GPUD__GPU_STATE__INIT;
    enum device_state state = scheduler_gpu_state(why);
    gpu.state = state == DEVICE_READY      ? GPUD__GPU_STATE__STATE__READY
                : state == DEVICE_STARTING ? GPUD__GPU_STATE__STATE__STARTING
                                           : GPUD__GPU_STATE__STATE__UNAVAILABLE;
    if (state == DEVICE_UNAVAILABLE) {
        gpu.reason = why->message;
    } else {
        struct gpu_speed speed = fleet_gpu_speed();
        gpu.latency_ns = speed.latency_ns;
        gpu.link_bytes_per_second = speed.link_bytes_per_second;
    }
    gpu.required = options.requires_gpu;
    return gpu;
}

void sessions_send_gpu_state(void) {
    static Gpud__GpuState sent;
    static char sent_reason[MESSAGE_BYTES];
    struct error why;
    Gpud__GpuState gpu = gpu_state(&why);
    if (gpu.state == sent.state && gpu.latency_ns == sent.latency_ns &&
        gpu.link_bytes_per_second == sent.link_bytes_per_second &&
        strcmp(gpu.reason, sent_reason) == 0)
        return;
    sent = gpu;
    sent.reason = memcpy(sent_reason, gpu.reason, strlen(gpu.reason) + 1);
    LIST_FOR_EACH (link, &sessions)
        session_send(LIST_ITEM(link, struct session, link), &ENVELOPE(0, GPU, gpu, &gpu));
}

static void welcome(struct session *session, uint64_t id) {
    struct error why;
    Gpud__GpuState gpu = gpu_state(&why);
    Gpud__Limits limits = capacity_of_connection();
    Gpud__Welcome message = GPUD__WELCOME__INIT;
    message.version = PROTOCOL_VERSION;
    message.gpu = &gpu;
    message.limits = &limits;
    message.capabilities = session->capabilities;
    session_send(session, &ENVELOPE(id, WELCOME, welcome, &message));
}

static gpud_status take_hello(struct session *session, const envelope *message,
                              struct error *error) {
    if (message->body_case != GPUD__ENVELOPE__BODY_HELLO)
        return fail(error, GPUD_INVALID, "the first message must be a Hello");
    const Gpud__Hello *hello = message->hello;
    if (hello->oldest > PROTOCOL_VERSION || hello->newest < PROTOCOL_VERSION)
        return fail(error, GPUD_UNAVAILABLE,
                    "the client speaks protocol versions %u to %u, and the daemon %d",
                    hello->oldest, hello->newest, PROTOCOL_VERSION);
    if (admission_for_hello(session, error))
        return error->status;
    session->peer.group = &session->flow.user->peers;
    session->capabilities = hello->capabilities & PROTOCOL_CAPABILITIES;
    list_append(&sessions, &session->link);
    welcome(session, message->id);
    return GPUD_OK;
}

/* Parts end at line ends, so that each is whole UTF-8. */
static void send_text(struct session *session, uint64_t id, char *text) {
    Gpud__Text part = GPUD__TEXT__INIT;
    for (char *end = text + strlen(text); end - text > TEXT_PART_BYTES;) {
        char *line_end = memrchr(text, '\n', TEXT_PART_BYTES);
        char *rest = line_end ? line_end + 1 : text + TEXT_PART_BYTES, first = *rest;
        *rest = '\0';
        part.text = text;
        session_send(session, &ENVELOPE(id, TEXT_PART, text_part, &part));
        *rest = first;
        text = rest;
    }
    part.text = text;
    session_send(session, &ENVELOPE(id, TEXT, text, &part));
}

static void send_report(struct session *session, uint64_t id, const char *topic) {
    struct error error;
    char *text = report_on(topic, &error);
    if (text)
        send_text(session, id, text);
    else
        session_send_outcome(session, id, &error);
    free(text);
    peer_yield(&session->peer);
}

static void answer_ping(struct session *session, uint64_t id) {
    struct error why;
    Gpud__GpuState gpu = gpu_state(&why);
    if (gpu.state == GPUD__GPU_STATE__STATE__UNAVAILABLE && scheduler_check_cpu(&why))
        session_send_outcome(session, id, &why);
    else
        session_send(session, &ENVELOPE(id, GPU, gpu, &gpu));
}

static void answer_here(struct session *session, const envelope *message) {
    struct error why;
    if (message->body_case == GPUD__ENVELOPE__BODY_CANCEL) {
        scheduler_cancel(&session->flow, message->id);
    } else if (message->body_case == GPUD__ENVELOPE__BODY_PING) {
        answer_ping(session, message->id);
    } else if (message->body_case == GPUD__ENVELOPE__BODY_REPORT) {
        send_report(session, message->id, message->report->text);
    } else if (message->body_case == GPUD__ENVELOPE__BODY_COMMAND) {
        command_take(session, message->id, message->command->text);
    } else {
        fail(&why, GPUD_INVALID, "this daemon does not know the question");
        session_send_outcome(session, message->id, &why);
    }
}

/* Takes over the descriptor. A failure ends the connection. */
static gpud_status handle(struct session *session, const envelope *message, int descriptor,
                          struct error *error) {
    bool has_said_hello = session->admission != HANDSHAKE;
    if (has_said_hello && message->body_case == GPUD__ENVELOPE__BODY_ADD_REGION) {
        struct error refusal;
        return region_table_add(&session->regions, message->add_region, descriptor,
                                admission_for_work(session, &refusal) ? &refusal : NULL, error);
    }
    if (descriptor >= 0) {
        discard_descriptor(descriptor);
        return fail(error, GPUD_INVALID, "only an AddRegion after a Hello may carry a descriptor");
    }
    if (!has_said_hello)
        return take_hello(session, message, error);
    if (message->body_case == GPUD__ENVELOPE__BODY_DROP_REGION)
        region_table_drop(&session->regions, message->drop_region->region);
    else if (message->id == 0)
        return fail(error, GPUD_INVALID, "a question needs an id other than 0");
    else
        answer_here(session, message);
    return GPUD_OK;
}

static void on_message(struct peer *peer, envelope *message, int descriptor) {
    struct session *session = (struct session *)peer;
    if (session->admission != HANDSHAKE && message->id && descriptor < 0 &&
        is_for_worker(message)) {
        if (is_stopping)
            envelope_free(message);
        else
            question_take(session, message);
        return;
    }
    struct error error;
    if (handle(session, message, descriptor, &error))
        session_close_with_error(session, &error);
    envelope_free(message);
}

/* After a shortage of ours, the client is better off connecting again than being told. */
static void on_failure(struct peer *peer, const struct error *error) {
    if (error->status == GPUD_UNAVAILABLE || error->status == GPUD_NO_MEMORY)
        session_close((struct session *)peer);
    else
        session_close_with_error((struct session *)peer, error);
}

/* Only now may the user be forgotten: the peer's group is part of it. */
static void on_closed(struct peer *peer) {
    user_disconnect(((struct session *)peer)->flow.user);
    free(peer);
}

static void on_delivered(struct peer *peer) {
    admission_count_descriptors((struct session *)peer);
}

void session_open(uv_loop_t *loop, int socket, struct ucred client) {
    static const struct peer_events events = {on_message, on_failure, on_closed, on_delivered};
    static uint64_t last_number;
    struct user *user = user_connect(client.uid);
    struct session *session = user ? calloc(1, sizeof *session) : NULL;
    if (!session)
        close(socket);
    if (!session || !peer_open(&session->peer, loop, socket, &events)) {
        if (user)
            user_disconnect(user);
        free(session);
        return;
    }
    session->peer.is_throttled = true;
    session->client = client;
    flow_open(&session->flow, ++last_number, user);
    region_table_open(&session->regions, &user->regions);
    list_init(&session->link);
    if (options.is_verbose && client.uid == UNKNOWN_UID)
        log_line("connection %" PRIu64 " is from an unknown user", last_number);
    else if (options.is_verbose)
        log_line("connection %" PRIu64 " is from uid %u, pid %d", last_number, client.uid,
                 client.pid);
    admission_enter(session);
}

void sessions_start(uv_loop_t *loop) {
    uv_timer_init(loop, &trim_timer);
    uv_unref((uv_handle_t *)&trim_timer);
}

size_t session_count(void) {
    return admission_count(STANDBY) + admission_count(ADMITTED);
}

void sessions_refuse_new_work(void) {
    is_stopping = true;
}

void sessions_close(void) {
    for (struct session *session; (session = admission_any());)
        session_close(session);
}
