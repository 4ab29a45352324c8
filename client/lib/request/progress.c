#include "client/lib/request/progress.h"

#include <string.h>

#include "client/lib/clock.h"
#include "client/lib/connection/connection.h"
#include "client/lib/request/attempt.h"
#include "client/lib/request/placement.h"
#include "client/lib/request/stop.h"
#include "kernels/runtime/backend.h"
#include "proto/convert.h"

/* Detaching a buffer makes it ordinary memory for good, so the daemon gets a moment first. */
#define GRACE_SECONDS 0.25

enum { MAX_LOSSES = 3 };

static void end_attempt(gpud_request *request) {
    exchange_release(request->exchange);
    request->exchange = NULL;
}

/* Takes a failure of the daemon's, in the request's error. Under `auto` it is only a reason. */
static bool falls_back(gpud_request *request, gpud_reason reason) {
    if (request->error.status == GPUD_INVALID || request->error.status == GPUD_CANCELLED ||
        !placement_may_be_local(request))
        return false;
    placement_explain(request, reason, request->error.message);
    request->error.status = GPUD_OK;
    request->must_run_locally = true;
    return true;
}

static void note_device(gpud_request *request, const Gpud__Outcome *outcome) {
    gpud_result *result = &request->result;
    char why[sizeof result->why];
    bool is_known = strcmp(outcome->why, request->client->why_no_gpu) == 0; /* So, printable. */
    if (!is_known)
        text_copy(why, sizeof why, outcome->why);
    placement_explain(request, outcome->reason, is_known ? outcome->why : why);
    char *name = request->client->device_name;
    if (strcmp(outcome->device_name, name) != 0)
        text_copy(name, sizeof request->client->device_name, outcome->device_name);
    memcpy(result->device_name, name, strlen(name) + 1);
    result->device = outcome->device;
}

static bool is_about_a_limit(gpud_status status) {
    return status == GPUD_BUSY || status == GPUD_TOO_LARGE;
}

/* The take_ functions return whether the request is done; if not, it is placed again, or waits for
 * a new exchange. */

/* The daemon refuses a step that this process has accepted, for the reason given. */
static bool take_unsupported(gpud_request *request, const char *why) {
    fail(&request->error, GPUD_UNAVAILABLE,
         "the daemon's operators are older than this client's, and refuse the call: %s", why);
    request->result.device = GPUD_DEVICE_NONE;
    request->result.device_name[0] = '\0';
    placement_explain(request, GPUD_REASON_NO_KERNEL, request->error.message);
    return !falls_back(request, GPUD_REASON_NO_KERNEL);
}

static bool take_refusal(gpud_request *request, const Gpud__Outcome *outcome) {
    if (outcome->status == GPUD_INVALID && outcome->unsupported)
        return take_unsupported(request, outcome->message);
    gpud_reason reason = is_about_a_limit(outcome->status) ? GPUD_REASON_LIMIT
                         : outcome->reason                 ? outcome->reason
                                                           : GPUD_REASON_GPU_FAILED;
    if (!request_check_stop(request, &request->error) && falls_back(request, reason))
        return false;
    /* An old daemon's refusal does not say whether it is of a step or of the data. */
    if (request->error.status == GPUD_INVALID &&
        !(request->client->capabilities & GPUD__CAPABILITY__CAPABILITY_UNSUPPORTED_FLAG))
        request->steps_to_probe = request->program.step_count;
    if (request->error.status != GPUD_BUSY) {
        note_device(request, outcome);
        return true;
    }
    placement_explain(request, reason, request->error.message);
    request->error.status = GPUD_OK;
    request->backoff = backoff_next(request->backoff);
    request->retry_at = clock_after(request->backoff);
    return false;
}

static bool take_answer(gpud_request *request) {
    const envelope *answer = request->exchange->answer;
    if (answer->body_case != GPUD__ENVELOPE__BODY_OUTCOME) {
        fail(&request->error, GPUD_FAILED, "the daemon gave an answer of the wrong kind");
        return true;
    }
    if (outcome_read(answer->outcome, &request->error))
        return take_refusal(request, answer->outcome);
    attempt_collect(request);
    note_device(request, answer->outcome);
    return true;
}

static bool take_loss(gpud_request *request) {
    const envelope *answer = request->exchange->answer;
    request->waiting_since = request->client->quiet_since; /* That silence counts as waiting. */
    if (++request->losses < MAX_LOSSES)
        return false;
    fail(&request->error, answer ? GPUD_FAILED : GPUD_UNAVAILABLE,
         "%s (%d times during this request)",
         answer ? answer->outcome->message : request->client->why_down, MAX_LOSSES);
    return !falls_back(request, answer ? GPUD_REASON_GPU_FAILED : GPUD_REASON_NO_DAEMON);
}

/* The refusal in the request's error stands, unless the daemon refuses the step by itself too. */
static bool take_probe(gpud_request *request) {
    const envelope *answer = request->exchange->answer;
    if (answer->body_case == GPUD__ENVELOPE__BODY_LAYOUTS) {
        request->steps_to_probe--;
        return true;
    }
    request->steps_to_probe = 0;
    if (answer->body_case == GPUD__ENVELOPE__BODY_OUTCOME &&
        answer->outcome->status == GPUD_INVALID)
        return take_unsupported(request, answer->outcome->message);
    return true;
}

static bool take_result(gpud_request *request) {
    bool is_done;
    if (request->exchange->state == EXCHANGE_ANSWERED) {
        is_done = request->steps_to_probe ? take_probe(request) : take_answer(request);
    } else {
        request->steps_to_probe = 0;
        request->error.status = GPUD_OK;
        is_done = take_loss(request);
    }
    end_attempt(request);
    if (request->steps_to_probe == 0)
        return is_done;
    const struct program *program = &request->program;
    attempt_probe(request, program->steps[program->step_count - request->steps_to_probe]);
    return !request->exchange;
}

/* Unless it was stopped, it has met a limit: the daemon's, or one of this process. */
static bool take_failure_to_send(gpud_request *request) {
    if (request_check_stop(request, &request->error))
        return true;
    placement_explain(request, GPUD_REASON_LIMIT, request->error.message);
    return !falls_back(request, GPUD_REASON_LIMIT);
}

/* For a request that the daemon still has. Returns whether it has been stopped and abandoned. */
static bool abandon_if_stopped(gpud_request *request) {
    struct error stop;
    if (!request_check_stop(request, &stop))
        return false;
    double now = clock_now();
    if (request->give_up_at == 0) {
        Gpud__Empty empty = GPUD__EMPTY__INIT;
        client_send(request->client, &ENVELOPE(request->exchange->id, CANCEL, cancel, &empty));
        request->give_up_at = now + (attempt_writes_in_place(request) ? GRACE_SECONDS : 0);
    }
    if (now < request->give_up_at || !attempt_detach_outputs(request)) {
        request->wake_at = fmax(request->give_up_at, now + RETRY_SECONDS);
        return false;
    }
    end_attempt(request);
    request->error = stop;
    return true;
}

static enum route choose_route(gpud_request *request) {
    struct error *error = &request->error;
    if (request_check_stop(request, error)) {
        if (error->status == GPUD_DEADLINE && request->result.reason == GPUD_REASON_LIMIT)
            text_append(error->message, MESSAGE_BYTES, ": %s", request->result.why);
        return ROUTE_NOWHERE;
    }
    if (request->retry_at > 0 && clock_now() < request->retry_at) {
        request->wake_at = request->retry_at;
        return ROUTE_WAIT;
    }
    return placement_choose(request);
}

static enum progress advance(gpud_request *request) {
    for (bool is_done = false; !is_done;) {
        const struct exchange *exchange = request->exchange;
        request->wake_at = request->deadline;
        if (exchange && exchange->state == EXCHANGE_OPEN)
            return abandon_if_stopped(request) ? PROGRESS_DONE : PROGRESS_WAIT;
        if (exchange && exchange->state == EXCHANGE_LOST && !attempt_detach_outputs(request)) {
            request->wake_at = clock_after(RETRY_SECONDS);
            return PROGRESS_WAIT;
        }
        if (exchange) {
            is_done = take_result(request);
            continue;
        }

        enum route route = choose_route(request);
        request->wake_at = fmin(request->wake_at, request->deadline);
        if (route == ROUTE_LOCAL || route == ROUTE_WAIT)
            return route == ROUTE_LOCAL ? PROGRESS_RUN_LOCALLY : PROGRESS_WAIT;
        if (route == ROUTE_NOWHERE)
            return PROGRESS_DONE;
        enum attempt attempt =
            attempt_send(request, route == ROUTE_GPU ? GPUD_ON_GPU : GPUD_ON_DAEMON);
        if (attempt == ATTEMPT_WAITS)
            return PROGRESS_WAIT;
        is_done = attempt == ATTEMPT_FAILED && take_failure_to_send(request);
    }
    return PROGRESS_DONE;
}

enum progress request_advance(gpud_request *request) {
    enum progress progress = advance(request);
    if (progress != PROGRESS_WAIT)
        quota_stop_waiting(request->client, &request->ticket);
    return progress;
}

void request_run_locally(gpud_request *request) {
    struct error *error = &request->error;
    struct backend *cpu = cpu_backend(error);
    if (!cpu)
        return;
    request->result.device = GPUD_DEVICE_LOCAL_CPU;
    memcpy(request->result.device_name, "local cpu", sizeof "local cpu");
    error->status = program_execute(&request->program, cpu, request_poll_stop, request, error);
}
