/* What a call costs when its operator takes no time: here, through the daemon, and pipelined. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/bench/bench.h"

enum { LENGTH = 16, LOCAL_CALLS = 1000, PIPELINE_DEPTH = 256, PIPELINED_CALLS = 4096 };

#define ECHO "Unix-socket echo"

static enum outcome run_many(void *gelu) {
    enum outcome outcome = DONE;
    for (int i = 0; !outcome && i < LOCAL_CALLS; i++)
        outcome = gelu_run(gelu);
    return outcome;
}

static enum outcome time_local_calls(struct bench *bench) {
    float input[LENGTH], output[LENGTH];
    struct gelu gelu = gelu_new(bench->client, GPUD_ON_LOCAL, input, output, LENGTH);
    struct timed_call local = {run_many, &gelu, LOCAL_CALLS};
    enum outcome outcome = measure("tiny local calls", bench->seconds, &local, 1);
    if (!outcome)
        outcome = gelu_check(&gelu);
    return outcome ? outcome
                   : bench_add(bench, "tiny_local", "tiny call", gelu.result.device_name,
                               local.seconds, NULL, 0);
}

struct echo {
    int socket;
    pid_t child;
    char message[LENGTH * sizeof(float)];
};

static bool echo_read(struct echo *echo) {
    return recv(echo->socket, echo->message, sizeof echo->message, MSG_WAITALL) ==
           sizeof echo->message;
}

static bool echo_write(const struct echo *echo) {
    return send(echo->socket, echo->message, sizeof echo->message, MSG_NOSIGNAL) ==
           sizeof echo->message;
}

static enum outcome echo_start(struct echo *echo) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return complain(FAILED, "cannot make a socket: %s", strerror(errno));
    pid_t child = fork();
    if (child < 0) {
        say("cannot start a process: %s", strerror(errno));
        close(ends[0]);
        close(ends[1]);
        return FAILED;
    }
    *echo = (struct echo){ends[child == 0], child};
    close(ends[child != 0]);
    if (child > 0)
        return DONE;
    while (echo_read(echo) && echo_write(echo))
        continue;
    _exit(0);
}

static enum outcome echo_run(void *echo) {
    return echo_write(echo) && echo_read(echo) ? DONE : complain(FAILED, "the echo has ended");
}

static void echo_stop(const struct echo *echo) {
    close(echo->socket);
    waitpid(echo->child, NULL, 0);
}

/* Each request that completes is replaced by a new one. */
struct pipeline {
    gpud_queue *queue;
    struct slot {
        gpud_request *request;
        struct gelu gelu;
        float input[LENGTH], output[LENGTH];
    } slots[PIPELINE_DEPTH];
    struct slot *idle[PIPELINE_DEPTH];
    size_t idle_count;
};

static gpud_status build(struct slot *slot) {
    struct gelu *gelu = &slot->gelu;
    gpud_value input, output;
    gpud_status status = gpud_request_new(gelu->client, &gelu->options, &slot->request);
    if (!status)
        status = gpud_request_input(slot->request, &gelu->input, &input);
    if (!status)
        status = gpud_request_step(slot->request, "gelu", &input, 1, NULL, 0, &output, 1);
    return status ? status : gpud_request_output(slot->request, output, &gelu->output);
}

static gpud_status refill(struct pipeline *pipeline, size_t *unsent) {
    gpud_request *requests[PIPELINE_DEPTH];
    size_t count = 0;
    for (; pipeline->idle_count > 0 && *unsent > 0; --*unsent) {
        struct slot *slot = pipeline->idle[--pipeline->idle_count];
        gpud_status status = build(slot);
        if (status)
            return status;
        requests[count++] = slot->request;
    }
    return count ? gpud_submit(requests, count, pipeline->queue) : GPUD_OK;
}

static gpud_status collect(struct pipeline *pipeline) {
    gpud_request *request = gpud_queue_next(pipeline->queue, -1);
    for (; request; request = gpud_queue_next(pipeline->queue, 0)) {
        gpud_result result;
        result.size = sizeof result;
        gpud_status status = gpud_wait(request, 0, &result);
        if (status)
            return status;
        struct slot *slot = pipeline->idle[pipeline->idle_count++] = result.user;
        gpud_request_free(request);
        slot->request = NULL;
    }
    return GPUD_OK;
}

static enum outcome pipeline_run(void *context) {
    struct pipeline *pipeline = context;
    size_t unsent = PIPELINED_CALLS;
    gpud_status status = GPUD_OK;
    while (!status && (unsent > 0 || pipeline->idle_count < PIPELINE_DEPTH)) {
        status = refill(pipeline, &unsent);
        if (!status)
            status = collect(pipeline);
    }
    return outcome_of(status);
}

static enum outcome pipeline_start(struct pipeline *pipeline, const struct bench *bench) {
    for (size_t i = 0; i < PIPELINE_DEPTH; i++) {
        struct slot *slot = pipeline->idle[pipeline->idle_count++] = &pipeline->slots[i];
        slot->gelu = gelu_new(bench->client, bench->place, slot->input, slot->output, LENGTH);
        slot->gelu.options.user = slot;
    }
    return outcome_of(gpud_queue_new(&pipeline->queue));
}

static void pipeline_stop(struct pipeline *pipeline) {
    for (size_t i = 0; i < PIPELINE_DEPTH; i++)
        gpud_request_free(pipeline->slots[i].request);
    gpud_queue_free(pipeline->queue);
}

static enum outcome compare(struct bench *bench, struct echo *echo, struct pipeline *pipeline) {
    float input[LENGTH], output[LENGTH];
    struct gelu gelu = gelu_new(bench->client, bench->place, input, output, LENGTH);
    enum { BLOCKING, BASELINE, PIPELINED };
    struct timed_call sides[] = {[BLOCKING] = {gelu_run, &gelu, 1},
                                 [BASELINE] = {echo_run, echo, 1},
                                 [PIPELINED] = {pipeline_run, pipeline, PIPELINED_CALLS}};
    enum outcome outcome = measure("tiny requests", bench->seconds, sides, COUNT_OF(sides));
    if (!outcome)
        outcome = gelu_check(&gelu);
    for (size_t i = 0; !outcome && i < PIPELINE_DEPTH; i++) {
        pipeline->slots[i].gelu.result = gelu.result;
        outcome = gelu_check(&pipeline->slots[i].gelu);
    }
    if (!outcome)
        outcome = bench_add(bench, "tiny_blocking", "tiny call", gelu.result.device_name,
                            sides[BLOCKING].seconds, ECHO, sides[BASELINE].seconds);
    if (!outcome)
        outcome =
            bench_add(bench, "tiny_pipelined", "tiny call, pipelined", gelu.result.device_name,
                      sides[PIPELINED].seconds, ECHO, sides[BASELINE].seconds);
    return outcome;
}

enum outcome bench_tiny_calls(struct bench *bench) {
    enum outcome outcome = time_local_calls(bench);
    if (outcome || bench->place == GPUD_ON_LOCAL)
        return outcome;
    struct echo echo;
    if (echo_start(&echo))
        return FAILED;
    static struct pipeline pipeline;
    outcome = pipeline_start(&pipeline, bench);
    if (!outcome)
        outcome = compare(bench, &echo, &pipeline);
    pipeline_stop(&pipeline);
    echo_stop(&echo);
    return outcome;
}
