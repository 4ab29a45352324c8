#include "client/lib/request/placement.h"

#include <string.h>

#include "client/lib/connection/connection.h"
#include "client/lib/request/estimate.h"

void placement_explain(gpud_request *request, gpud_reason reason, const char *why) {
    gpud_result *result = &request->result;
    size_t length = strnlen(why, sizeof result->why - 1);
    memcpy(result->why, why, length);
    result->why[length] = '\0';
    result->reason = reason;
    bool is_missing = reason == GPUD_REASON_NO_DAEMON || reason == GPUD_REASON_NO_GPU;
    bool was_promised = request->place == GPUD_ON_AUTO && request->client->is_promised;
    result->flags = is_missing && was_promised ? GPUD_RESULT_BROKEN_PROMISE : 0;
}

static enum route stay_local(gpud_request *request, gpud_reason reason, const char *why) {
    placement_explain(request, reason, why);
    return ROUTE_LOCAL;
}

bool placement_may_be_local(const gpud_request *request) {
    for (uint32_t s = 0; s < request->program.step_count; s++) {
        const struct op_entry *entry = request->program.steps[s]->entry;
        if (!entry || !entry_runs_on_cpu(entry))
            return false;
    }
    return request->place == GPUD_ON_AUTO;
}

static bool has_gpu_code(const struct program *program) {
    for (uint32_t s = 0; s < program->step_count; s++) {
        if (!program->steps[s]->entry->op.run_gpu)
            return false;
    }
    return true;
}

static char *write_number(char *text, double value) {
    char digits[20], *first = digits + sizeof digits;
    uint64_t rest = value > 0 ? (uint64_t)(value < 1e19 ? value + 0.5 : 1e19) : 0;
    do {
        *--first = (char)('0' + rest % 10);
    } while (rest /= 10);
    return mempcpy(text, first, (size_t)(digits + sizeof digits - first));
}

/* printf() would take as long as the rest of a small call. */
static enum route stay_for_being_small(gpud_request *request, struct estimate estimate) {
    placement_explain(request, GPUD_REASON_SMALL, "");
    char *end = stpcpy(request->result.why, "the trip to a GPU would cost more than it saves: ");
    end = stpcpy(write_number(end, 1e6 * estimate.trip), " us with ");
    end = stpcpy(write_number(end, estimate.bytes), " bytes to move, for ");
    end = stpcpy(write_number(end, 1e6 * estimate.work + 0.5), " us of work");
    if (client_gpu_is_starting(request->client) && !request->client->gpu_latency_ns)
        stpcpy(end, "; the daemon is still looking for a GPU");
    return ROUTE_LOCAL;
}

static gpud_reason why_absent(const gpud_client *client) {
    return client->outage == OUTAGE_FULL ? GPUD_REASON_LIMIT : GPUD_REASON_NO_DAEMON;
}

static enum route choose_automatically(gpud_request *request) {
    gpud_client *client = request->client;
    bool has_code = has_gpu_code(&request->program);
    enum await_result daemon = connection_check(client) ? DAEMON_READY : DAEMON_ABSENT;
    struct estimate estimate = estimate_request(request);
    bool is_worth = has_code && estimate.work > estimate.trip;

    /* Even a small first call waits for a promised daemon: its absence must not go unnoticed.
     * Later ones wait only for one that had a GPU and may be restarting. */
    bool is_first = client->is_promised && !client->has_been_awaited;
    bool had_gpu = client->is_promised && client->gpu != GPUD__GPU_STATE__STATE__UNAVAILABLE;
    if (is_worth || is_first) {
        daemon = connection_await(client, is_first || had_gpu ? AWAIT_STARTUP : 0,
                                  &request->waiting_since, &request->wake_at);
        if (!estimate.is_final) { /* That may have read the Welcome. */
            estimate = estimate_request(request);
            is_worth = has_code && estimate.work > estimate.trip;
        }
    }

    if (daemon == DAEMON_EXPECTED)
        return ROUTE_WAIT;
    if (daemon == DAEMON_ABSENT)
        return stay_local(request, why_absent(client), client->why_down);
    if (client->state == CONNECTION_UP && client->gpu == GPUD__GPU_STATE__STATE__UNAVAILABLE)
        return stay_local(request, GPUD_REASON_NO_GPU, client->why_no_gpu);
    if (!has_code)
        return stay_local(request, GPUD_REASON_NO_KERNEL,
                          "an operator of the request has no GPU code");
    if (!is_worth)
        return stay_for_being_small(request, estimate);
    /* The daemon would hold it until then anyway, and here the measurements can still decide. */
    return client_gpu_is_starting(client) && !estimate.is_final ? ROUTE_WAIT : ROUTE_GPU;
}

enum route placement_choose(gpud_request *request) {
    if (request->place == GPUD_ON_LOCAL)
        return stay_local(request, GPUD_REASON_ASKED, "the place is local");
    if (request->must_run_locally)
        return ROUTE_LOCAL;
    if (placement_may_be_local(request))
        return choose_automatically(request);

    gpud_client *client = request->client;
    switch (connection_await(client, AWAIT_ALL, &request->waiting_since, &request->wake_at)) {
    case DAEMON_READY:
        return request->place == GPUD_ON_GPU ? ROUTE_GPU : ROUTE_DAEMON;
    case DAEMON_EXPECTED:
        if (client->outage == OUTAGE_FULL)
            placement_explain(request, GPUD_REASON_LIMIT, client->why_down);
        return ROUTE_WAIT;
    default:
        placement_explain(request, GPUD_REASON_NO_DAEMON, client->why_down);
        fail(&request->error, GPUD_UNAVAILABLE, "%s", client->why_down);
        return ROUTE_NOWHERE;
    }
}
