/* Starting requests, waiting for them and ending them. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/clock.h"
#include "client/lib/connection/connection.h"
#include "client/lib/connection/reactor.h"
#include "client/lib/lock.h"
#include "client/lib/request/background.h"
#include "client/lib/request/build.h"
#include "client/lib/request/library.h"
#include "client/lib/request/progress.h"
#include "client/lib/request/queue.h"
#include "client/lib/stack.h"
#include "client/lib/thread_error.h"
#include "kernels/common/tensor.h"

static gpud_status result_check(const gpud_result *result) {
    if (!result || (result->size >= FIRST_RESULT_SIZE && result->size <= LARGEST_STRUCT))
        return GPUD_OK;
    return fail(thread_error(), GPUD_INVALID,
                "gpud_result.size is %u; set it to sizeof(gpud_result)", result->size);
}

static void result_copy(gpud_result *to, const gpud_result *from) {
    if (!to)
        return;
    to->flags = from->flags;
    to->user = from->user;
    to->device = from->device;
    to->reason = from->reason;
    memcpy(to->device_name, from->device_name, strlen(from->device_name) + 1);
    memcpy(to->why, from->why, strlen(from->why) + 1);
    sized_write_later_members(to, from, sizeof *from, FIRST_RESULT_SIZE);
}

static enum progress advance_to_the_end(gpud_request *request) {
    library_enter();
    enum progress progress;
    while ((progress = request_advance(request)) == PROGRESS_WAIT) {
        connection_flush(request->client);
        background_tidy();
        reactor_wait(&request->waiter, request->wake_at);
        if (request->waiter.is_interrupted)
            request->is_cancelled = true;
    }
    library_leave();
    return progress;
}

/* Takes a prepared request to its end on this thread, which does not hold the lock. */
static void run_blocking(gpud_request *request) {
    enum progress progress =
        request->client ? advance_to_the_end(request) : request_advance(request);
    if (progress == PROGRESS_RUN_LOCALLY)
        request_run_locally(request);
}

/* Hands a completed request's outcome to the calling thread. */
static gpud_status report(const gpud_request *request, gpud_result *result) {
    result_copy(result, &request->result);
    if (request->error.status)
        *thread_error() = request->error;
    return request->error.status;
}

/* The arguments of gpud_run(). */
struct one_step {
    gpud_client *client;
    const char *op;
    const gpud_tensor *inputs;
    const gpud_attr *attrs;
    gpud_tensor *outputs;
    size_t input_count, attr_count, output_count;
    const gpud_options *options;
    gpud_result *result;
};

static gpud_status build_one_step(gpud_request *request, const struct one_step *step) {
    size_t input_count = step->input_count, output_count = step->output_count;
    const gpud_tensor *inputs = step->inputs, *outputs = step->outputs;
    if ((input_count && !inputs) || (output_count && !outputs))
        return refuse_null("gpud_run", input_count && !inputs ? "inputs" : "outputs");
    /* Counts past this are refused by the request or by the schema before anything is stored. */
    gpud_value in[GPUD_MAX_VALUES + 1], out[GPUD_MAX_OPERANDS];
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < input_count; i++)
        status = gpud_request_input(request, &inputs[i], &in[i]);
    if (!status)
        status = gpud_request_step(request, step->op, input_count ? in : NULL, input_count,
                                   step->attrs, step->attr_count, out, output_count);
    for (size_t i = 0; !status && i < output_count; i++) {
        if (out[i] != GPUD_NO_VALUE)
            status = gpud_request_output(request, out[i], outputs[i].dtype ? &outputs[i] : NULL);
        else if (outputs[i].dtype)
            status = fail(thread_error(), GPUD_INVALID, "%.100s: got %zu outputs; it gives %zu",
                          step->op, output_count, i);
    }
    return status;
}

static void transfer_outputs(gpud_request *request, size_t input_count, gpud_tensor *outputs) {
    for (struct operand *operand = request->operands; operand; operand = operand->next) {
        if (operand->is_library_owned) {
            gpud_tensor *output = &outputs[operand->index - input_count];
            tensor_copy_layout(output, &operand->value->tensor);
            output->data = operand->value->tensor.data;
            operand->is_library_owned = false;
        }
    }
}

static NOINLINE gpud_status run_one_step(void *context) {
    const struct one_step *step = context;
    gpud_request request; /* No other thread and no forked child can know of it. */
    gpud_status status = request_init(&request, step->client, step->options);
    if (!status)
        status = build_one_step(&request, step);
    if (!status)
        status = request_prepare(&request);
    if (status) {
        result_copy(step->result, &request.result);
    } else {
        run_blocking(&request);
        status = report(&request, step->result);
    }
    if (!status)
        transfer_outputs(&request, step->input_count, step->outputs);
    request_release(&request);
    return status;
}

gpud_status gpud_run(gpud_client *client, const char *op, const gpud_tensor *inputs,
                     size_t input_count, const gpud_attr *attrs, size_t attr_count,
                     gpud_tensor *outputs, size_t output_count, const gpud_options *options,
                     gpud_result *result) {
    if (result_check(result))
        return GPUD_INVALID;
    return stack_call(run_one_step,
                      &(struct one_step){client, op, inputs, attrs, outputs, input_count,
                                         attr_count, output_count, options, result});
}

static NOINLINE gpud_status run_request(void *context) {
    gpud_request *request = context;
    gpud_status status = request_prepare(request);
    if (status)
        return status;
    library_enter();
    background_adopt(request);
    library_leave();
    run_blocking(request);
    library_enter();
    status = report(request, NULL);
    background_complete(request);
    library_leave();
    return status;
}

gpud_status gpud_request_run(gpud_request *request) {
    return stack_call(run_request, request);
}

gpud_status gpud_queue_new(gpud_queue **queue) {
    if (!queue)
        return refuse_null(__func__, "queue");
    library_enter();
    *queue = queue_new(thread_error());
    library_leave();
    return *queue ? GPUD_OK : GPUD_NO_MEMORY;
}

/* Marks each as it goes, which is how a request that is listed twice is noticed. */
static gpud_status prepare_all(gpud_request *const *requests, size_t count) {
    gpud_status status = GPUD_OK;
    size_t prepared = 0;
    while (prepared < count && !(status = request_prepare(requests[prepared])))
        requests[prepared++]->phase = PHASE_ACTIVE;
    while (prepared > 0)
        requests[--prepared]->phase = PHASE_BUILDING;
    return status;
}

struct submission {
    gpud_request *const *requests;
    size_t count;
    gpud_queue *queue;
};

static NOINLINE gpud_status submit(void *context) {
    const struct submission *submission = context;
    gpud_request *const *requests = submission->requests;
    size_t count = submission->count;
    gpud_status status = prepare_all(requests, count);
    if (status)
        return status;
    library_enter();
    status = background_start(thread_error());
    for (size_t i = 0; !status && i < count; i++) {
        requests[i]->is_async = true;
        if (submission->queue)
            queue_join(submission->queue, requests[i]);
        background_adopt(requests[i]);
    }
    for (size_t i = 0; !status && i < count; i++)
        background_launch(requests[i]);
    connections_flush();
    library_leave();
    return status;
}

gpud_status gpud_submit(gpud_request *const *requests, size_t count, gpud_queue *queue) {
    if (count && !requests)
        return refuse_null(__func__, "requests");
    return stack_call(submit, &(struct submission){requests, count, queue});
}

gpud_status gpud_wait(gpud_request *request, double seconds, gpud_result *result) {
    struct error *error = thread_error();
    if (!request)
        return refuse_null(__func__, "request");
    if (result_check(result))
        return GPUD_INVALID;
    double until = clock_after(seconds);
    library_enter();
    while (request->phase != PHASE_DONE && request->phase != PHASE_BUILDING && clock_now() < until)
        completion_wait(until);
    gpud_status status;
    if (request->phase == PHASE_DONE) {
        status = report(request, result);
    } else {
        result_copy(result, &(gpud_result){.user = request->result.user});
        status = request->phase == PHASE_BUILDING
                     ? fail(error, GPUD_INVALID, "gpud_wait: the request has not been started")
                     : fail(error, GPUD_PENDING, "the request has not completed yet");
    }
    library_leave();
    return status;
}

static bool cancel(gpud_request *request) {
    bool is_in_progress = request->phase == PHASE_ACTIVE || request->phase == PHASE_PARKED;
    if (!atomic_exchange(&request->is_cancelled, true) && is_in_progress)
        waker_wake(&request->waker);
    return is_in_progress;
}

void gpud_cancel(gpud_request *request) {
    if (!request)
        return;
    library_enter();
    cancel(request);
    library_leave();
}

void gpud_request_free(gpud_request *request) {
    if (!request)
        return;
    library_enter();
    queue_leave(request);
    while (cancel(request))
        completion_wait(NEVER);
    library_leave();
    request_release(request);
    free(request);
}
