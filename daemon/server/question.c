#include "daemon/server/question.h"

#include <stdlib.h>

#include "daemon/scheduler/memory.h"
#include "daemon/scheduler/scheduler.h"
#include "daemon/server/admission.h"
#include "daemon/server/capacity.h"
#include "proto/convert.h"

struct question {
    struct job job; /* First, so that `finish` can cast back. */
    uint64_t refused_region;
    struct region *regions[];
};

static size_t all_message_bytes;

bool is_for_worker(const envelope *message) {
    Gpud__Envelope__BodyCase kind = message->body_case;
    return kind == GPUD__ENVELOPE__BODY_RUN || kind == GPUD__ENVELOPE__BODY_INFER ||
           kind == GPUD__ENVELOPE__BODY_DESCRIBE || kind == GPUD__ENVELOPE__BODY_LIST_OPS;
}

static size_t *open_count(struct session *session, const struct job *job) {
    return job_is_run(job) ? &session->open_runs : &session->open_queries;
}

/* The regions are released before the answer is sent, since the client may then use their quota
 * again. */
static void finish(struct job *job, envelope *answer) {
    size_t bytes = envelope_bytes(job->question);
    all_message_bytes -= bytes;
    job->user->message_bytes -= bytes;
    while (job->region_count)
        region_release(job->regions[--job->region_count]);
    if (job->flow) {
        struct session *session = LIST_ITEM(job->flow, struct session, flow);
        --*open_count(session, job);
        session->message_bytes -= bytes;
        answer->id = job->id;
        session_send(session, answer);
    }
    envelope_free(job->question);
    free(job);
}

/* Replaces the client's name for a region with the id that workers know, and holds the region. */
static gpud_status resolve(struct session *session, struct question *question, Gpud__Tensor *tensor,
                           struct error *error) {
    if (!tensor || tensor->region == 0)
        return GPUD_OK;
    struct region *region = region_table_find(&session->regions, tensor->region, error);
    if (!region) {
        question->refused_region = error->status == GPUD_INVALID ? 0 : tensor->region;
        return error->status;
    }
    tensor->region = region->id;
    region->references++;
    question->regions[question->job.region_count++] = region;
    return GPUD_OK;
}

static gpud_status admit_run(struct session *session, struct question *question,
                             const Gpud__Run *run, struct error *error) {
    if (run->place != GPUD_ON_DAEMON && run->place != GPUD_ON_GPU)
        return fail(error, GPUD_INVALID, "the place is %u; it must be %d (daemon) or %d (gpu)",
                    run->place, GPUD_ON_DAEMON, GPUD_ON_GPU);
    gpud_status status = capacity_for_run(run, &question->job.bytes, error);
    if (!status)
        status = admission_for_work(session, error);
    for (size_t i = 0; !status && i < run->n_inputs; i++)
        status = resolve(session, question, run->inputs[i], error);
    for (size_t i = 0; !status && i < run->n_outputs; i++)
        status = resolve(session, question, run->outputs[i]->tensor, error);
    return status ? status : memory_count_pages(&question->job, error);
}

static void refuse(struct session *session, struct question *question, const struct error *error) {
    Gpud__Outcome outcome = outcome_of(error);
    outcome.refused_region = question->refused_region;
    if (error->status == GPUD_BUSY || error->status == GPUD_TOO_LARGE)
        question->job.reason = GPUD_REASON_LIMIT;
    scheduler_refuse(&session->flow, &question->job, outcome);
}

void question_take(struct session *session, envelope *message) {
    const Gpud__Run *run = message->body_case == GPUD__ENVELOPE__BODY_RUN ? message->run : NULL;
    size_t operands = run ? run->n_inputs + run->n_outputs : 0;
    struct error error;
    struct question *question = malloc(sizeof *question + operands * sizeof(struct region *));
    if (!question) {
        fail_no_memory(&error);
        session_send_outcome(session, message->id, &error);
        envelope_free(message);
        return;
    }
    *question = (struct question){{message, message->id, finish, question->regions}};
    question->job.pid = session->client.pid;
    size_t *open = open_count(session, &question->job);
    gpud_status status =
        capacity_for_question(*open, session->message_bytes, session->flow.user->message_bytes,
                              all_message_bytes, &error);
    ++*open;
    session->message_bytes += envelope_bytes(message);
    session->flow.user->message_bytes += envelope_bytes(message);
    all_message_bytes += envelope_bytes(message);
    if (status || (run && admit_run(session, question, run, &error)))
        refuse(session, question, &error);
    else
        scheduler_submit(&session->flow, &question->job);
}
