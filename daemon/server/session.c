#include "server/session.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "proto/convert.h"
#include "scheduler/scheduler.h"
#include "server/report.h"

enum {
    MAX_REGIONS = 1024,
    MAX_OPEN_QUESTIONS = 256 /* Past this the connection is not read, which pushes back. */
};

struct named_region {
    uint64_t name; /* The client's id for it. */
    struct region *region;
};

struct session {
    struct peer peer; /* First, so that its events can cast back. */
    struct list link;
    uint64_t number;
    bool is_greeted;
    struct named_region *regions;
    size_t region_count;
    struct list questions;
    size_t question_count;
};

struct question {
    struct job job;          /* First, so that `finish` can cast back. */
    struct session *session; /* NULL once the client has gone. */
    struct list link;
    struct region *regions[];
};

static struct list sessions = LIST_EMPTY_AT(sessions);
static size_t open_count;
static bool is_draining;

static void session_close(struct session *session) {
    if (session->peer.is_closed)
        return;
    peer_close(&session->peer);
    list_remove(&session->link);
    open_count--;
    for (struct list *link; (link = list_pop(&session->questions));) {
        struct question *question = LIST_ITEM(link, struct question, link);
        question->session = NULL;
        scheduler_cancel(&question->job);
    }
    while (session->region_count)
        region_release(session->regions[--session->region_count].region);
}

static gpud_status send_failure(struct session *session, uint64_t id, const struct error *failure) {
    Gpud__Outcome outcome = outcome_of(failure);
    struct error error;
    return peer_send(&session->peer, &ENVELOPE(id, OUTCOME, outcome, &outcome), -1, &error);
}

static void dismiss(struct session *session, const struct error *error) {
    log_line("closing connection %" PRIu64 ": %s", session->number, error->message);
    send_failure(session, 0, error);
    session_close(session);
}

/* A client must not wait for an answer that cannot be sent. */
static void send_answer(struct session *session, const envelope *answer) {
    struct error error;
    if (peer_send(&session->peer, answer, -1, &error) && send_failure(session, answer->id, &error))
        dismiss(session, &error);
}

static void refuse(struct session *session, uint64_t id, const struct error *error) {
    if (send_failure(session, id, error))
        dismiss(session, error);
}

static void tell_gpu(struct session *session, uint64_t id, bool is_welcome) {
    static const Gpud__GpuState__State states[] = {
        [DEVICE_STARTING] = GPUD__GPU_STATE__STATE__STARTING,
        [DEVICE_READY] = GPUD__GPU_STATE__STATE__READY,
        [DEVICE_UNAVAILABLE] = GPUD__GPU_STATE__STATE__UNAVAILABLE};
    const struct device *device = fleet_best_gpu();
    char reason[MESSAGE_BYTES] = "";
    if (device->state == DEVICE_UNAVAILABLE)
        text_format(reason, sizeof reason, NO_GPU_FORMAT, device->cause);
    Gpud__GpuState gpu = GPUD__GPU_STATE__INIT;
    gpu.state = states[device->state];
    gpu.reason = reason;
    Gpud__Welcome welcome = GPUD__WELCOME__INIT;
    welcome.version = PROTOCOL_VERSION;
    welcome.gpu = &gpu;
    send_answer(session, is_welcome ? &ENVELOPE(id, WELCOME, welcome, &welcome)
                                    : &ENVELOPE(id, GPU, gpu, &gpu));
}

static gpud_status greet(struct session *session, const envelope *message, struct error *error) {
    if (message->body_case != GPUD__ENVELOPE__BODY_HELLO)
        return fail(error, GPUD_INVALID, "the first message must be a Hello");
    const Gpud__Hello *hello = message->hello;
    if (hello->oldest > PROTOCOL_VERSION || hello->newest < PROTOCOL_VERSION)
        return fail(error, GPUD_UNAVAILABLE,
                    "the client speaks protocol versions %u to %u, and the daemon %d",
                    hello->oldest, hello->newest, PROTOCOL_VERSION);
    session->is_greeted = true;
    tell_gpu(session, message->id, true);
    return GPUD_OK;
}

static struct named_region *find_region(const struct session *session, uint64_t name) {
    for (size_t i = 0; i < session->region_count; i++) {
        if (session->regions[i].name == name)
            return &session->regions[i];
    }
    return NULL;
}

static gpud_status make_room_for_region(struct session *session, uint64_t name,
                                        struct error *error) {
    if (name == 0 || find_region(session, name))
        return fail(error, GPUD_INVALID, "region %" PRIu64 " is 0 or in use", name);
    if (session->region_count == MAX_REGIONS)
        return fail(error, GPUD_TOO_LARGE, "a connection may have at most %d regions", MAX_REGIONS);
    struct named_region *regions =
        realloc(session->regions, (session->region_count + 1) * sizeof *regions);
    if (!regions)
        return fail_no_memory(error);
    session->regions = regions;
    return GPUD_OK;
}

static gpud_status add_region(struct session *session, const Gpud__AddRegion *message,
                              int descriptor, struct error *error) {
    struct region *region = region_new(message, descriptor, error);
    if (!region)
        return error->status;
    if (make_room_for_region(session, message->region, error)) {
        region_release(region);
        return error->status;
    }
    session->regions[session->region_count++] = (struct named_region){message->region, region};
    return GPUD_OK;
}

static void drop_region(struct session *session, uint64_t name) {
    struct named_region *named = find_region(session, name);
    if (named) {
        region_release(named->region);
        *named = session->regions[--session->region_count];
    }
}

/* Replaces the client's name for a region with the id that workers know, and holds the region. */
static gpud_status resolve(struct question *question, Gpud__Tensor *tensor, struct error *error) {
    if (!tensor || tensor->region == 0)
        return GPUD_OK;
    const struct named_region *named = find_region(question->session, tensor->region);
    if (!named)
        return fail(error, GPUD_INVALID, "this connection has no region %" PRIu64, tensor->region);
    tensor->region = named->region->id;
    named->region->references++;
    question->regions[question->job.region_count++] = named->region;
    return GPUD_OK;
}

static gpud_status admit_run(struct question *question, const Gpud__Run *run, struct error *error) {
    if (run->place != GPUD_ON_DAEMON && run->place != GPUD_ON_GPU)
        return fail(error, GPUD_INVALID, "the place is %u; it must be %d (daemon) or %d (gpu)",
                    run->place, GPUD_ON_DAEMON, GPUD_ON_GPU);
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < run->n_inputs; i++)
        status = resolve(question, run->inputs[i], error);
    for (size_t i = 0; !status && i < run->n_outputs; i++)
        status = resolve(question, run->outputs[i]->tensor, error);
    return status;
}

static void question_free(struct question *question) {
    while (question->job.region_count)
        region_release(question->regions[--question->job.region_count]);
    envelope_free(question->job.question);
    free(question);
}

static void update_pause(struct session *session) {
    peer_pause(&session->peer, is_draining || session->question_count >= MAX_OPEN_QUESTIONS);
}

static void finish(struct job *job, envelope *answer) {
    struct question *question = (struct question *)job;
    struct session *session = question->session;
    if (session) {
        list_remove(&question->link);
        session->question_count--;
        update_pause(session);
        answer->id = job->question->id;
        send_answer(session, answer);
    }
    question_free(question);
}

/* Takes over the message. */
static void pass_to_worker(struct session *session, envelope *message) {
    const Gpud__Run *run = message->body_case == GPUD__ENVELOPE__BODY_RUN ? message->run : NULL;
    size_t operands = run ? run->n_inputs + run->n_outputs : 0;
    struct error error;
    struct question *question = malloc(sizeof *question + operands * sizeof(struct region *));
    if (!question) {
        fail_no_memory(&error);
        refuse(session, message->id, &error);
        envelope_free(message);
        return;
    }
    *question = (struct question){{message, finish, question->regions}, session};
    if (run && admit_run(question, run, &error)) {
        refuse(session, message->id, &error);
        question_free(question);
        return;
    }
    list_append(&session->questions, &question->link);
    session->question_count++;
    update_pause(session);
    scheduler_submit(&question->job);
}

static void cancel(struct session *session, uint64_t id) {
    LIST_FOR_EACH (link, &session->questions) {
        struct question *question = LIST_ITEM(link, struct question, link);
        if (question->job.question->id == id) {
            scheduler_cancel(&question->job);
            return;
        }
    }
}

static void send_report(struct session *session, uint64_t id, const char *topic) {
    struct error error;
    Gpud__Text text = GPUD__TEXT__INIT;
    if ((text.text = report_on(topic, &error)))
        send_answer(session, &ENVELOPE(id, TEXT, text, &text));
    else
        refuse(session, id, &error);
    free(text.text);
}

static bool is_for_worker(const envelope *message) {
    Gpud__Envelope__BodyCase kind = message->body_case;
    return kind == GPUD__ENVELOPE__BODY_RUN || kind == GPUD__ENVELOPE__BODY_INFER ||
           kind == GPUD__ENVELOPE__BODY_DESCRIBE || kind == GPUD__ENVELOPE__BODY_LIST_OPS;
}

/* Takes over the descriptor. A failure ends the connection. */
static gpud_status handle(struct session *session, const envelope *message, int descriptor,
                          struct error *error) {
    if (session->is_greeted && message->body_case == GPUD__ENVELOPE__BODY_ADD_REGION)
        return add_region(session, message->add_region, descriptor, error);
    if (descriptor >= 0) {
        close(descriptor);
        return fail(error, GPUD_INVALID, "only an AddRegion after a Hello may carry a descriptor");
    }
    if (!session->is_greeted)
        return greet(session, message, error);
    if (message->body_case == GPUD__ENVELOPE__BODY_DROP_REGION) {
        drop_region(session, message->drop_region->region);
        return GPUD_OK;
    }
    if (message->id == 0)
        return fail(error, GPUD_INVALID, "a question needs an id other than 0");

    if (message->body_case == GPUD__ENVELOPE__BODY_CANCEL)
        cancel(session, message->id);
    else if (message->body_case == GPUD__ENVELOPE__BODY_PING)
        tell_gpu(session, message->id, false);
    else if (message->body_case == GPUD__ENVELOPE__BODY_REPORT)
        send_report(session, message->id, message->report->text);
    else
        refuse(session, message->id,
               &(struct error){GPUD_INVALID, "this daemon does not know the question"});
    return GPUD_OK;
}

static void on_message(struct peer *peer, envelope *message, int descriptor) {
    struct session *session = (struct session *)peer;
    if (session->is_greeted && message->id && descriptor < 0 && is_for_worker(message)) {
        pass_to_worker(session, message);
        return;
    }
    struct error error;
    if (handle(session, message, descriptor, &error))
        dismiss(session, &error);
    envelope_free(message);
}

static void on_failure(struct peer *peer, const struct error *error) {
    if (error->status == GPUD_UNAVAILABLE)
        session_close((struct session *)peer);
    else
        dismiss((struct session *)peer, error);
}

static void on_closed(struct peer *peer) {
    struct session *session = (struct session *)peer;
    free(session->regions);
    free(session);
}

void session_open(uv_loop_t *loop, int socket) {
    static const struct peer_events events = {on_message, on_failure, on_closed};
    static uint64_t last_number;
    struct session *session = calloc(1, sizeof *session);
    if (!session)
        close(socket);
    if (!session || !peer_open(&session->peer, loop, socket, &events)) {
        free(session);
        return;
    }
    session->peer.is_throttled = true;
    session->number = ++last_number;
    list_init(&session->questions);
    list_append(&sessions, &session->link);
    open_count++;
}

size_t session_count(void) {
    return open_count;
}

void sessions_tell_gpu(void) {
    LIST_FOR_EACH (link, &sessions) {
        struct session *session = LIST_ITEM(link, struct session, link);
        if (session->is_greeted)
            tell_gpu(session, 0, false);
    }
}

void sessions_drain(void) {
    is_draining = true;
    LIST_FOR_EACH (link, &sessions)
        update_pause(LIST_ITEM(link, struct session, link));
}

void sessions_close(void) {
    while (!list_is_empty(&sessions))
        session_close(LIST_ITEM(sessions.next, struct session, link));
}
