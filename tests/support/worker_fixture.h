/* Plays the daemon to one real worker, so that a test decides what is in each batch. */
#ifndef GPUD_TESTS_WORKER_FIXTURE_H
#define GPUD_TESTS_WORKER_FIXTURE_H

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/cuda/gpu.h"
#include "daemon/worker/worker.h"
#include "proto/convert.h"
#include "support/daemon.h"
#include "support/op_check.h"

enum { KIB = 1 << 10, MIB = 1 << 20, MOST_REGIONS = 32, MOST_REQUESTS = 2048, UNWRITTEN = 0xa5 };

struct region {
    char *start;
    size_t bytes, used;
    int descriptor;
    bool is_constant;
};

/* A request. The outputs of its last step are asked for. */
struct request {
    struct program program;
    struct region *region; /* For those outputs. */
    uint64_t id, cost, copy_ns, compute_ns;
    enum { REQUEST_UNSENT, REQUEST_OPEN, REQUEST_ANSWERED } state;
    struct error outcome;
};

static struct {
    pid_t pid;
    struct channel channel;
    struct region regions[MOST_REGIONS];
    struct request *requests[MOST_REQUESTS], *batch[MAX_BATCH];
    size_t region_count, request_count, batch_size, timed;
    long progress_count, usage_count, plan_hits, constant_hits, constant_misses, launches,
        uploaded_bytes;
    envelope *usage;
    bool wants_more;
    uint64_t latency_ns, link_rate;
    char failure[MESSAGE_BYTES]; /* The worker's last words. */
} worker;

#define WORKER_USAGE (worker.usage->usage)
#define WORKER_TEST(test) cmocka_unit_test_setup_teardown(test, worker_setup, worker_teardown)
#define REGION_TENSOR(region, dtype, ...) \
    region_tensor(region,                 \
                  (gpud_tensor){NULL, dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline void worker_queue(const envelope *message, int descriptor) {
    struct error error;
    assert_int_equal(channel_queue(&worker.channel, message, descriptor, &error), GPUD_OK);
}

static inline void worker_flush(void) {
    struct error error;
    assert_int_equal(channel_flush(&worker.channel, &error), GPUD_OK);
}

static inline void worker_note_progress(const Gpud__Progress *progress) {
    worker.progress_count++;
    worker.wants_more = progress->wants_more;
    assert_true(progress->n_costs == 0 || progress->n_costs == worker.batch_size);
    for (size_t i = 0; i < progress->n_costs; i++)
        worker.batch[i]->cost = progress->costs[i];
    for (size_t i = 0; i < worker.batch_size; i++) {
        if (progress->handed_back >> i & 1)
            worker.batch[i]->state = REQUEST_UNSENT;
    }
}

static inline void worker_note_usage(envelope *message) {
    assert_true(!worker.usage || worker.timed == WORKER_USAGE->n_compute_ns);
    envelope_free(worker.usage);
    worker.usage = message;
    worker.timed = 0;
    worker.usage_count++;
    worker.plan_hits += (long)WORKER_USAGE->plan_hits;
    worker.constant_hits += (long)WORKER_USAGE->constant_hits;
    worker.constant_misses += (long)WORKER_USAGE->constant_misses;
    worker.uploaded_bytes += (long)WORKER_USAGE->uploaded_bytes;
    worker.launches += (long)WORKER_USAGE->launches;
    assert_true(WORKER_USAGE->memory_bytes <= WORKER_USAGE->memory_limit);
}

static inline void worker_note_outcome(const envelope *message) {
    struct request *request = worker.requests[message->id - 1];
    assert_int_equal(request->state, REQUEST_OPEN);
    request->state = REQUEST_ANSWERED;
    request->outcome.status = outcome_read(message->outcome, &request->outcome);
    assert_true(worker.timed < WORKER_USAGE->n_compute_ns &&
                worker.timed < WORKER_USAGE->n_copy_ns);
    request->copy_ns = WORKER_USAGE->copy_ns[worker.timed];
    request->compute_ns = WORKER_USAGE->compute_ns[worker.timed++];
}

static inline void worker_note_state(const Gpud__WorkerStatus *update) {
    if (update->kind == GPUD__WORKER_STATUS__KIND__FAILED)
        text_copy(worker.failure, sizeof worker.failure, update->cause);
    worker.latency_ns = update->latency_ns;
    worker.link_rate = update->link_bytes_per_second;
}

/* Takes in one message. Returns false if the worker has gone. */
static inline bool worker_receive(void) {
    envelope *message = NULL;
    int descriptor;
    struct error error;
    while (!channel_next(&worker.channel, &message, &descriptor, &error) && !message &&
           !channel_fill(&worker.channel, &error)) {
    }
    if (!message)
        return false;
    if (message->body_case == GPUD__ENVELOPE__BODY_USAGE) {
        worker_note_usage(message);
        return true;
    }
    if (message->body_case == GPUD__ENVELOPE__BODY_PROGRESS)
        worker_note_progress(message->progress);
    else if (message->body_case == GPUD__ENVELOPE__BODY_OUTCOME)
        worker_note_outcome(message);
    else
        worker_note_state(message->worker_status);
    envelope_free(message);
    return true;
}

#define WORKER_AWAIT(condition) \
    while (!(condition))        \
    worker_receive() ? (void)0 : fail_msg("the worker has gone: %s", worker.failure)

static inline void worker_add_region(const struct region *region) {
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = (uint64_t)(region - worker.regions) + 1;
    add.bytes = region->bytes;
    add.constant = region->is_constant;
    worker_queue(&ENVELOPE(0, ADD_REGION, add_region, &add), region->descriptor);
}

/* `kind` is "cpu" or "gpu"; `settings` has "NAME=VALUE" for this worker alone, and ends with NULL.
 * It gets the regions that there are. */
static inline void worker_start_with(const char *kind, char *const *settings) {
    bool is_gpu = strcmp(kind, "gpu") == 0;
    if (is_gpu && !gpu_coverage)
        skip_for_want_of_cuda();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    assert_true((worker.pid = fork()) >= 0);
    if (worker.pid == 0) {
        dup2(ends[1], WORKER_SOCKET);
        fcntl(WORKER_SOCKET, F_SETFD, 0);
        setenv("GPUD_CUDA_DRIVER", SIMGPU_PATH, 1);
        unsetenv("SIMGPU_FAULT_ONCE");
        unsetenv("GPUD_TEST_EXACT_MEMORY");
        for (; *settings; settings++)
            putenv(*settings);
        execl(GPUD_PATH, "gpud", "worker", kind, NULL);
        _exit(127);
    }
    close(ends[1]);
    channel_open(&worker.channel, ends[0]);
    long usages = worker.usage_count;
    WORKER_AWAIT(!is_gpu || worker.usage_count > usages);
    for (size_t i = 0; i < worker.region_count; i++)
        worker_add_region(&worker.regions[i]);
}

#define worker_start(kind, ...) worker_start_with(kind, (char *const[]){__VA_ARGS__, NULL})

/* Closes the socket, and returns the worker's status. */
static inline int worker_stop(void) {
    int status;
    channel_close(&worker.channel);
    assert_int_equal(waitpid(worker.pid, &status, 0), worker.pid);
    worker.pid = 0;
    envelope_free(worker.usage);
    worker.usage = NULL;
    return status;
}

static inline int worker_setup(void **state) {
    memset(&worker, 0, sizeof worker);
    return fixture_setup(state);
}

static inline int worker_teardown(void **state) {
    int status = worker.pid ? worker_stop() : 0;
    for (size_t i = 0; i < worker.region_count; i++) {
        munmap(worker.regions[i].start, worker.regions[i].bytes);
        close(worker.regions[i].descriptor);
    }
    for (size_t i = 0; i < worker.request_count; i++) {
        program_release(&worker.requests[i]->program);
        free(worker.requests[i]);
    }
    return fixture_teardown(state) || status ? -1 : 0;
}

/* A constant must be filled before a request names it. */
static inline struct region *region_new(size_t bytes, bool is_constant) {
    assert_true(worker.region_count < MOST_REGIONS);
    struct region *region = &worker.regions[worker.region_count++];
    int descriptor = memfd_create("region", MFD_CLOEXEC);
    assert_int_equal(ftruncate(descriptor, (off_t)bytes), 0);
    *region = (struct region){mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0),
                              bytes, 0, descriptor, is_constant};
    if (worker.pid)
        worker_add_region(region);
    return region;
}

/* Waits for the Usage that follows. */
static inline void region_drop(const struct region *region) {
    Gpud__DropRegion drop = GPUD__DROP_REGION__INIT;
    drop.region = (uint64_t)(region - worker.regions) + 1;
    worker_queue(&ENVELOPE(0, DROP_REGION, drop_region, &drop), -1);
    worker_flush();
    long usages = worker.usage_count;
    WORKER_AWAIT(worker.usage_count > usages);
}

static inline gpud_tensor region_tensor(struct region *region, gpud_tensor layout) {
    size_t bytes = gpud_tensor_bytes(&layout);
    layout.data = memset(region->start + region->used, UNWRITTEN, bytes);
    region->used += (bytes + 15) / 16 * 16;
    assert_true(region->used < region->bytes);
    return layout;
}

static inline void request_step(struct request *request, const char *op,
                                struct step_arguments arguments) {
    const struct op_entry *entry = registry_find(op);
    arguments.output_count = entry->schema.output_count;
    if (program_add_step(&request->program, entry, &arguments, &request->outcome))
        fail_msg("%s", request->outcome.message);
}

/* The case's inputs must be in regions. */
static inline struct request *request_new(struct region *region, const struct op_case *test) {
    struct request *request = calloc(1, sizeof *request);
    if (!request || worker.request_count == MOST_REQUESTS)
        abort();
    worker.requests[worker.request_count++] = request;
    request->id = worker.request_count;
    request->region = region;
    program_init(&request->program);
    uint32_t inputs[CASE_OPERANDS];
    struct step_arguments arguments = {inputs, 0, test->attrs};
    for (size_t i = 0; i < CASE_OPERANDS && test->inputs[i].dtype; i++)
        assert_ok(program_add_input(&request->program, &test->inputs[i],
                                    &inputs[arguments.input_count++], &request->outcome));
    while (arguments.attr_count < CASE_ATTRS && test->attrs[arguments.attr_count].name)
        arguments.attr_count++;
    request_step(request, test->op, arguments);
    return request;
}

/* Adds a step on the last value. */
static inline struct request *request_then(struct request *request, const char *op) {
    uint32_t last = request->program.value_count - 1;
    request_step(request, op, (struct step_arguments){&last, 1});
    return request;
}

static inline struct value *request_last_value(const struct request *request) {
    return request->program.values[request->program.value_count - 1];
}

static inline uint32_t request_first_output(const struct request *request) {
    return request->program.steps[request->program.step_count - 1]->first_output;
}

/* gelu of values that it gives back as they are, and that no other request has. */
static inline struct request *request_echo(struct region *region, int64_t length) {
    gpud_tensor x = REGION_TENSOR(region, GPUD_F32, length);
    fill_with_fixed_points(x.data, (size_t)length, (uint32_t)worker.request_count);
    return request_new(region, &(struct op_case){"gelu", {x}});
}

static inline void assert_passed(const struct request *request) {
    assert_int_equal(request->state, REQUEST_ANSWERED);
    if (request->outcome.status)
        fail_msg("%s", request->outcome.message);
}

static inline void assert_echoed(const struct request *request) {
    assert_passed(request);
    const struct value *x = request->program.values[0];
    assert_int_equal(memcmp(request_last_value(request)->tensor.data, x->tensor.data, x->bytes), 0);
}

static inline void assert_unwritten(const struct request *request) {
    for (uint32_t i = request_first_output(request); i < request->program.value_count; i++) {
        const struct value *value = request->program.values[i];
        for (size_t at = 0; at < value->bytes; at++)
            assert_int_equal(((const uint8_t *)value->tensor.data)[at], UNWRITTEN);
    }
}

static inline Gpud__Tensor *worker_view(struct program *memory, const gpud_tensor *tensor) {
    Gpud__Tensor *view = tensor_to_wire(memory, tensor);
    for (size_t i = 0; i < worker.region_count; i++) {
        uintptr_t offset = (uintptr_t)tensor->data - (uintptr_t)worker.regions[i].start;
        if (offset < worker.regions[i].bytes) {
            view->region = i + 1;
            view->offset = offset;
        }
    }
    return view;
}

static inline void worker_queue_request(struct request *request) {
    struct program *program = &request->program;
    Gpud__Tensor *inputs[CASE_OPERANDS];
    Gpud__Step *steps[PROGRAM_MAX_STEPS];
    Gpud__Output outputs[CASE_OPERANDS], *output_list[CASE_OPERANDS];
    Gpud__Run run = GPUD__RUN__INIT;
    run.inputs = inputs;
    run.steps = steps;
    run.outputs = output_list;
    for (; run.n_inputs < program->steps[0]->first_output; run.n_inputs++)
        inputs[run.n_inputs] = worker_view(program, &program->values[run.n_inputs]->tensor);
    for (; run.n_steps < program->step_count; run.n_steps++) {
        const struct step *step = program->steps[run.n_steps];
        uint32_t numbers[GPUD_MAX_OPERANDS];
        for (uint32_t i = 0; i < step->input_count; i++)
            numbers[i] = step->inputs[i];
        steps[run.n_steps] = step_to_wire(program, step, numbers);
    }
    for (uint32_t i = request_first_output(request); i < program->value_count; i++) {
        struct value *value = program->values[i];
        if (value->tensor.data)
            memset(value->tensor.data, UNWRITTEN, value->bytes);
        else
            value->tensor = region_tensor(request->region, value->tensor);
        Gpud__Output *output = output_list[run.n_outputs] = &outputs[run.n_outputs];
        gpud__output__init(output);
        output->value = i;
        output->tensor = worker_view(program, &value->tensor);
        run.n_outputs++;
    }
    request->state = REQUEST_OPEN;
    worker_queue(&ENVELOPE(request->id, RUN, run, &run), -1);
}

/* Sends one batch, and does not wait. */
static inline void worker_send(struct request *const *requests, size_t count) {
    worker.wants_more = false;
    for (worker.batch_size = 0; worker.batch_size < count; worker.batch_size++)
        worker_queue_request(worker.batch[worker.batch_size] = requests[worker.batch_size]);
    Gpud__BatchEnd end = GPUD__BATCH_END__INIT;
    worker_queue(&ENVELOPE(0, BATCH_END, batch_end, &end), -1);
    worker_flush();
}

static inline size_t requests_in_state(struct request *const *requests, size_t count,
                                       unsigned state) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += requests[i]->state == state;
    return found;
}

/* Sends batches of up to `size`, as soon as the worker may have them, until all are answered.
 * Returns the most that were open at once. */
static inline size_t worker_run(struct request *const *requests, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        requests[i]->state = REQUEST_UNSENT;
    size_t most_open = 0;
    while (requests_in_state(requests, count, REQUEST_ANSWERED) < count) {
        struct request *batch[MAX_BATCH];
        size_t taken = 0, open = requests_in_state(requests, count, REQUEST_OPEN);
        most_open = open > most_open ? open : most_open;
        for (size_t i = 0; i < count && taken < size; i++) {
            if (requests[i]->state == REQUEST_UNSENT)
                batch[taken++] = requests[i];
        }
        if (taken && (worker.wants_more || open == 0))
            worker_send(batch, taken);
        else if (!worker_receive())
            fail_msg("the worker has gone: %s", worker.failure);
    }
    return most_open;
}

static inline struct request *worker_run_one(struct request *request) {
    worker_run(&request, 1, 1);
    return request;
}

/* The simulator's counters, or what they have grown by. */
/* clang-format off */
#define COUNTS(X)                                                                          \
    X(launches) X(uploads) X(downloads) X(memsets) X(allocations) X(pins) X(module_loads)  \
    X(upload_bytes) X(download_bytes) X(calls) X(polls) X(waits) X(pageable_copies)        \
    X(overlapping_copies)
/* clang-format on */

struct counts {
#define MEMBER(name) long name;
    COUNTS(MEMBER)
#undef MEMBER
};

static inline struct counts counts_since(struct counts before) {
#define GROWTH(name) .name = simgpu_counter(#name) - before.name,
    return (struct counts){COUNTS(GROWTH)};
#undef GROWTH
}

static inline struct counts counts_now(void) {
    return counts_since((struct counts){0});
}

#endif
