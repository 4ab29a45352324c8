/* Plays the daemon to one real worker, so that a test decides what is in each batch. */
#ifndef GPUD_TESTS_WORKER_RIG_H
#define GPUD_TESTS_WORKER_RIG_H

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

enum { KIB = 1 << 10, MIB = 1 << 20, MOST_ARENAS = 32, MOST_ASKS = 2048, UNWRITTEN = 0xa5 };

struct arena {
    char *start;
    size_t bytes, used;
    int descriptor;
    bool is_constant;
};

/* A request. The outputs of its last step are asked for. */
struct ask {
    struct program program;
    struct arena *arena; /* For those outputs. */
    uint64_t id, cost, copy_ns, compute_ns;
    enum { ASK_UNSENT, ASK_OPEN, ASK_ANSWERED } state;
    struct error outcome;
};

static struct {
    pid_t worker;
    struct channel channel;
    struct arena arenas[MOST_ARENAS];
    struct ask *asks[MOST_ASKS], *batch[MAX_BATCH];
    size_t arena_count, ask_count, batch_size, timed;
    long progress_count, usage_count, plan_hits, constant_hits, constant_misses, launches,
        uploaded_bytes;
    envelope *usage;
    bool wants_more;
    char failure[MESSAGE_BYTES]; /* The worker's last words. */
} rig;

#define RIG_USAGE (rig.usage->usage)
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_setup, rig_teardown)
#define ARENA_TENSOR(arena, dtype, ...) \
    arena_tensor(arena,                 \
                 (gpud_tensor){NULL, dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

static inline void rig_queue(const envelope *message, int descriptor) {
    struct error error;
    assert_int_equal(channel_queue(&rig.channel, message, descriptor, &error), GPUD_OK);
}

static inline void rig_flush(void) {
    struct error error;
    assert_int_equal(channel_flush(&rig.channel, &error), GPUD_OK);
}

static inline void rig_note_progress(const Gpud__Progress *progress) {
    rig.progress_count++;
    rig.wants_more = progress->wants_more;
    assert_true(progress->n_costs == 0 || progress->n_costs == rig.batch_size);
    assert_true(progress->handed_back < rig.batch_size);
    for (size_t i = 0; i < progress->n_costs; i++)
        rig.batch[i]->cost = progress->costs[i];
    for (size_t i = rig.batch_size - progress->handed_back; i < rig.batch_size; i++)
        rig.batch[i]->state = ASK_UNSENT;
}

static inline void rig_note_usage(envelope *message) {
    assert_true(!rig.usage || rig.timed == RIG_USAGE->n_compute_ns);
    envelope_free(rig.usage);
    rig.usage = message;
    rig.timed = 0;
    rig.usage_count++;
    rig.plan_hits += (long)RIG_USAGE->plan_hits;
    rig.constant_hits += (long)RIG_USAGE->constant_hits;
    rig.constant_misses += (long)RIG_USAGE->constant_misses;
    rig.uploaded_bytes += (long)RIG_USAGE->uploaded_bytes;
    rig.launches += (long)RIG_USAGE->launches;
    assert_true(RIG_USAGE->memory_bytes <= RIG_USAGE->memory_limit);
}

static inline void rig_note_outcome(const envelope *message) {
    struct ask *ask = rig.asks[message->id - 1];
    assert_int_equal(ask->state, ASK_OPEN);
    ask->state = ASK_ANSWERED;
    ask->outcome.status = outcome_read(message->outcome, &ask->outcome);
    assert_true(rig.timed < RIG_USAGE->n_compute_ns && rig.timed < RIG_USAGE->n_copy_ns);
    ask->copy_ns = RIG_USAGE->copy_ns[rig.timed];
    ask->compute_ns = RIG_USAGE->compute_ns[rig.timed++];
}

/* Takes in one message. Returns false if the worker has gone. */
static inline bool rig_receive(void) {
    envelope *message = NULL;
    int descriptor;
    struct error error;
    while (!channel_next(&rig.channel, &message, &descriptor, &error) && !message &&
           !channel_fill(&rig.channel, &error)) {
    }
    if (!message)
        return false;
    if (message->body_case == GPUD__ENVELOPE__BODY_USAGE) {
        rig_note_usage(message);
        return true;
    }
    if (message->body_case == GPUD__ENVELOPE__BODY_PROGRESS)
        rig_note_progress(message->progress);
    else if (message->body_case == GPUD__ENVELOPE__BODY_OUTCOME)
        rig_note_outcome(message);
    else if (message->worker_news->kind == GPUD__WORKER_NEWS__KIND__FAILED)
        text_copy(rig.failure, sizeof rig.failure, message->worker_news->cause);
    envelope_free(message);
    return true;
}

#define RIG_AWAIT(condition) \
    while (!(condition))     \
    rig_receive() ? (void)0 : fail_msg("the worker has gone: %s", rig.failure)

static inline void rig_share(const struct arena *arena) {
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = (uint64_t)(arena - rig.arenas) + 1;
    add.bytes = arena->bytes;
    add.constant = arena->is_constant;
    rig_queue(&ENVELOPE(0, ADD_REGION, add_region, &add), arena->descriptor);
}

/* `kind` is "cpu" or "gpu"; `settings` has "NAME=VALUE" for this worker alone, and ends with NULL.
 * It gets the arenas that there are. */
static inline void rig_start_with(const char *kind, char *const *settings) {
    bool is_gpu = strcmp(kind, "gpu") == 0;
    if (is_gpu && !gpu_coverage)
        skip_for_want_of_cuda();
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    assert_true((rig.worker = fork()) >= 0);
    if (rig.worker == 0) {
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
    channel_open(&rig.channel, ends[0]);
    long usages = rig.usage_count;
    RIG_AWAIT(!is_gpu || rig.usage_count > usages);
    for (size_t i = 0; i < rig.arena_count; i++)
        rig_share(&rig.arenas[i]);
}

#define rig_start(kind, ...) rig_start_with(kind, (char *const[]){__VA_ARGS__, NULL})

/* Hangs up, and returns the worker's status. */
static inline int rig_stop(void) {
    int status;
    channel_close(&rig.channel);
    assert_int_equal(waitpid(rig.worker, &status, 0), rig.worker);
    rig.worker = 0;
    envelope_free(rig.usage);
    rig.usage = NULL;
    return status;
}

static inline int rig_setup(void **state) {
    memset(&rig, 0, sizeof rig);
    return fixture_setup(state);
}

static inline int rig_teardown(void **state) {
    int status = rig.worker ? rig_stop() : 0;
    for (size_t i = 0; i < rig.arena_count; i++) {
        munmap(rig.arenas[i].start, rig.arenas[i].bytes);
        close(rig.arenas[i].descriptor);
    }
    for (size_t i = 0; i < rig.ask_count; i++) {
        program_release(&rig.asks[i]->program);
        free(rig.asks[i]);
    }
    return fixture_teardown(state) || status ? -1 : 0;
}

/* A constant must be filled before a request names it. */
static inline struct arena *arena_new(size_t bytes, bool is_constant) {
    assert_true(rig.arena_count < MOST_ARENAS);
    struct arena *arena = &rig.arenas[rig.arena_count++];
    int descriptor = memfd_create("arena", MFD_CLOEXEC);
    assert_int_equal(ftruncate(descriptor, (off_t)bytes), 0);
    *arena = (struct arena){mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0),
                            bytes, 0, descriptor, is_constant};
    if (rig.worker)
        rig_share(arena);
    return arena;
}

/* Waits for the Usage that follows. */
static inline void arena_drop(const struct arena *arena) {
    Gpud__DropRegion drop = GPUD__DROP_REGION__INIT;
    drop.region = (uint64_t)(arena - rig.arenas) + 1;
    rig_queue(&ENVELOPE(0, DROP_REGION, drop_region, &drop), -1);
    rig_flush();
    long usages = rig.usage_count;
    RIG_AWAIT(rig.usage_count > usages);
}

static inline gpud_tensor arena_tensor(struct arena *arena, gpud_tensor layout) {
    size_t bytes = gpud_tensor_bytes(&layout);
    layout.data = memset(arena->start + arena->used, UNWRITTEN, bytes);
    arena->used += (bytes + 15) / 16 * 16;
    assert_true(arena->used < arena->bytes);
    return layout;
}

static inline void ask_step(struct ask *ask, const char *op, struct step_arguments arguments) {
    const struct op_entry *entry = registry_find(op);
    arguments.output_count = entry->schema.output_count;
    if (program_add_step(&ask->program, entry, &arguments, &ask->outcome))
        fail_msg("%s", ask->outcome.message);
}

/* The case's inputs must be in arenas. */
static inline struct ask *ask_new(struct arena *arena, const struct op_case *test) {
    struct ask *ask = calloc(1, sizeof *ask);
    if (!ask || rig.ask_count == MOST_ASKS)
        abort();
    rig.asks[rig.ask_count++] = ask;
    ask->id = rig.ask_count;
    ask->arena = arena;
    program_init(&ask->program);
    uint32_t inputs[CASE_OPERANDS];
    struct step_arguments arguments = {inputs, 0, test->attrs};
    for (size_t i = 0; i < CASE_OPERANDS && test->inputs[i].dtype; i++)
        assert_ok(program_add_input(&ask->program, &test->inputs[i],
                                    &inputs[arguments.input_count++], &ask->outcome));
    while (arguments.attr_count < CASE_ATTRS && test->attrs[arguments.attr_count].name)
        arguments.attr_count++;
    ask_step(ask, test->op, arguments);
    return ask;
}

/* Adds a step on the last value. */
static inline struct ask *ask_then(struct ask *ask, const char *op) {
    uint32_t last = ask->program.value_count - 1;
    ask_step(ask, op, (struct step_arguments){&last, 1});
    return ask;
}

static inline struct value *ask_last_value(const struct ask *ask) {
    return ask->program.values[ask->program.value_count - 1];
}

static inline uint32_t ask_first_output(const struct ask *ask) {
    return ask->program.steps[ask->program.step_count - 1]->first_output;
}

/* gelu of values that it gives back as they are, and that no other request has. */
static inline struct ask *ask_echo(struct arena *arena, int64_t length) {
    gpud_tensor x = ARENA_TENSOR(arena, GPUD_F32, length);
    fill_with_fixed_points(x.data, (size_t)length, (uint32_t)rig.ask_count);
    return ask_new(arena, &(struct op_case){"gelu", {x}});
}

static inline void assert_passed(const struct ask *ask) {
    assert_int_equal(ask->state, ASK_ANSWERED);
    if (ask->outcome.status)
        fail_msg("%s", ask->outcome.message);
}

static inline void assert_echoed(const struct ask *ask) {
    assert_passed(ask);
    const struct value *x = ask->program.values[0];
    assert_int_equal(memcmp(ask_last_value(ask)->tensor.data, x->tensor.data, x->bytes), 0);
}

static inline void assert_unwritten(const struct ask *ask) {
    for (uint32_t i = ask_first_output(ask); i < ask->program.value_count; i++) {
        const struct value *value = ask->program.values[i];
        for (size_t at = 0; at < value->bytes; at++)
            assert_int_equal(((const uint8_t *)value->tensor.data)[at], UNWRITTEN);
    }
}

static inline Gpud__Tensor *rig_view(struct program *memory, const gpud_tensor *tensor) {
    Gpud__Tensor *view = tensor_to_wire(memory, tensor);
    for (size_t i = 0; i < rig.arena_count; i++) {
        uintptr_t offset = (uintptr_t)tensor->data - (uintptr_t)rig.arenas[i].start;
        if (offset < rig.arenas[i].bytes) {
            view->region = i + 1;
            view->offset = offset;
        }
    }
    return view;
}

static inline void rig_queue_ask(struct ask *ask) {
    struct program *program = &ask->program;
    Gpud__Tensor *inputs[CASE_OPERANDS];
    Gpud__Step *steps[PROGRAM_MAX_STEPS];
    Gpud__Output outputs[CASE_OPERANDS], *output_list[CASE_OPERANDS];
    Gpud__Run run = GPUD__RUN__INIT;
    run.inputs = inputs;
    run.steps = steps;
    run.outputs = output_list;
    for (; run.n_inputs < program->steps[0]->first_output; run.n_inputs++)
        inputs[run.n_inputs] = rig_view(program, &program->values[run.n_inputs]->tensor);
    for (; run.n_steps < program->step_count; run.n_steps++) {
        const struct step *step = program->steps[run.n_steps];
        uint32_t numbers[GPUD_MAX_OPERANDS];
        for (uint32_t i = 0; i < step->input_count; i++)
            numbers[i] = step->inputs[i];
        steps[run.n_steps] = step_to_wire(program, step, numbers);
    }
    for (uint32_t i = ask_first_output(ask); i < program->value_count; i++) {
        struct value *value = program->values[i];
        if (value->tensor.data)
            memset(value->tensor.data, UNWRITTEN, value->bytes);
        else
            value->tensor = arena_tensor(ask->arena, value->tensor);
        Gpud__Output *output = output_list[run.n_outputs] = &outputs[run.n_outputs];
        gpud__output__init(output);
        output->value = i;
        output->tensor = rig_view(program, &value->tensor);
        run.n_outputs++;
    }
    ask->state = ASK_OPEN;
    rig_queue(&ENVELOPE(ask->id, RUN, run, &run), -1);
}

/* Sends one batch, and does not wait. */
static inline void rig_send(struct ask *const *asks, size_t count) {
    rig.wants_more = false;
    for (rig.batch_size = 0; rig.batch_size < count; rig.batch_size++)
        rig_queue_ask(rig.batch[rig.batch_size] = asks[rig.batch_size]);
    Gpud__Empty empty = GPUD__EMPTY__INIT;
    rig_queue(&ENVELOPE(0, BATCH_END, batch_end, &empty), -1);
    rig_flush();
}

static inline size_t asks_in_state(struct ask *const *asks, size_t count, unsigned state) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += asks[i]->state == state;
    return found;
}

/* Sends batches of up to `size`, as soon as the worker may have them, until all are answered.
 * Returns the most that were open at once. */
static inline size_t rig_run(struct ask *const *asks, size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        asks[i]->state = ASK_UNSENT;
    size_t most_open = 0;
    while (asks_in_state(asks, count, ASK_ANSWERED) < count) {
        struct ask *batch[MAX_BATCH];
        size_t taken = 0, open = asks_in_state(asks, count, ASK_OPEN);
        most_open = open > most_open ? open : most_open;
        for (size_t i = 0; i < count && taken < size; i++) {
            if (asks[i]->state == ASK_UNSENT)
                batch[taken++] = asks[i];
        }
        if (taken && (rig.wants_more || open == 0))
            rig_send(batch, taken);
        else if (!rig_receive())
            fail_msg("the worker has gone: %s", rig.failure);
    }
    return most_open;
}

static inline struct ask *rig_run_one(struct ask *ask) {
    rig_run(&ask, 1, 1);
    return ask;
}

/* The simulator's counters, or what they have grown by. */
struct counts {
    long launches, uploads, downloads, memsets, allocations, pins, module_loads, upload_bytes,
        download_bytes;
};

static inline struct counts counts_since(struct counts before) {
#define GROWTH(name) .name = simgpu_counter(#name) - before.name
    return (struct counts){GROWTH(launches),     GROWTH(uploads),      GROWTH(downloads),
                           GROWTH(memsets),      GROWTH(allocations),  GROWTH(pins),
                           GROWTH(module_loads), GROWTH(upload_bytes), GROWTH(download_bytes)};
#undef GROWTH
}

static inline struct counts counts_now(void) {
    return counts_since((struct counts){0});
}

#endif
