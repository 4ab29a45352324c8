/* The test plays the daemon, one message at a time, on the fixture's socket. It fails as soon as
 * the client goes past a limit. Its one operator copies the input to the output, as gelu does
 * with fill_with_fixed_points(). */
#ifndef GPUD_TESTS_FAKE_DAEMON_H
#define GPUD_TESTS_FAKE_DAEMON_H

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/daemon.h"

#include "proto/channel.h"

enum { FAKE_REGIONS = 256, FAKE_OPERANDS = 2, FAKE_TIMEOUT_MS = 30000 };

struct fake_region {
    uint64_t id, bytes;
    char *start; /* Stays mapped until the test ends, as for a worker that will not die. */
    int runs;
    bool is_dropped;
};

struct fake_run {
    envelope *message;
    struct fake_region *regions[FAKE_OPERANDS];
    size_t region_count, bytes;
    char *input, *output;
};

static struct fake {
    int listener;
    struct channel channel;
    Gpud__Limits limits;
    Gpud__GpuState gpu;
    uint64_t capabilities;
    struct fake_region regions[FAKE_REGIONS];
    size_t region_count, open_runs;
} fake;

static inline void fake_listen(int backlog) {
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", fixture.socket);
    fake.listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(fake.listener, (struct sockaddr *)&address, sizeof address), 0);
    assert_int_equal(listen(fake.listener, backlog), 0);
}

static inline int fake_setup(void **state) {
    fixture_setup(state);
    fake = (struct fake){.limits = GPUD__LIMITS__INIT,
                         .gpu = GPUD__GPU_STATE__INIT,
                         .capabilities = PROTOCOL_CAPABILITIES};
    fake.gpu.state = GPUD__GPU_STATE__STATE__READY;
    channel_open(&fake.channel, -1);
    fake_listen(8);
    return 0;
}

static inline int fake_teardown(void **state) {
    channel_close(&fake.channel);
    close(fake.listener);
    for (size_t i = 0; i < fake.region_count; i++)
        munmap(fake.regions[i].start, fake.regions[i].bytes);
    return fixture_teardown(state);
}

#define FAKE_TEST(test) cmocka_unit_test_setup_teardown(test, fake_setup, fake_teardown)

static inline void fake_await(int descriptor) {
    assert_int_equal(poll(&(struct pollfd){descriptor, POLLIN}, 1, FAKE_TIMEOUT_MS), 1);
}

static inline void fake_send(const envelope *message) {
    struct error error;
    assert_false(channel_queue(&fake.channel, message, -1, &error) ||
                 channel_flush(&fake.channel, &error));
}

static inline void fake_add_region(const Gpud__AddRegion *add, int descriptor) {
    assert_in_range(fake.region_count, 0, FAKE_REGIONS - 1);
    char *start = mmap(NULL, add->bytes, add->constant ? PROT_READ : PROT_READ | PROT_WRITE,
                       add->constant ? MAP_PRIVATE : MAP_SHARED, descriptor, 0);
    assert_true(start != MAP_FAILED && close(descriptor) == 0);
    fake.regions[fake.region_count++] = (struct fake_region){add->region, add->bytes, start};
    uint64_t count = 0, bytes = 0;
    for (size_t i = 0; i < fake.region_count; i++) {
        bool counts = !fake.regions[i].is_dropped || fake.regions[i].runs > 0;
        count += counts;
        bytes += counts ? fake.regions[i].bytes : 0;
    }
    assert_true(!fake.limits.regions || count <= fake.limits.regions);
    assert_true(!fake.limits.mapped_bytes || bytes <= fake.limits.mapped_bytes);
}

static inline struct fake_region *fake_region(uint64_t id) {
    for (size_t i = 0; i < fake.region_count; i++) {
        if (fake.regions[i].id == id && !fake.regions[i].is_dropped)
            return &fake.regions[i];
    }
    fail_msg("region %zu is not there", (size_t)id);
}

static inline envelope *fake_read(int *descriptor) {
    for (struct error error;;) {
        envelope *message;
        assert_false(channel_next(&fake.channel, &message, descriptor, &error));
        if (message)
            return message;
        fake_await(fake.channel.socket);
        assert_false(channel_fill(&fake.channel, &error));
    }
}

/* Deals with regions and pings on the way to the next other message, which must be of this kind. */
static inline envelope *fake_expect(Gpud__Envelope__BodyCase kind) {
    for (;;) {
        int descriptor;
        envelope *message = fake_read(&descriptor);
        if (message->body_case == kind)
            return message;
        if (message->body_case == GPUD__ENVELOPE__BODY_ADD_REGION)
            fake_add_region(message->add_region, descriptor);
        else if (message->body_case == GPUD__ENVELOPE__BODY_DROP_REGION)
            fake_region(message->drop_region->region)->is_dropped = true;
        else if (message->body_case == GPUD__ENVELOPE__BODY_PING)
            fake_send(&ENVELOPE(message->id, GPU, gpu, &fake.gpu));
        else
            fail_msg("got a message of kind %d, not %d", message->body_case, kind);
        envelope_free(message);
    }
}

static inline void fake_disconnect(void) {
    channel_close(&fake.channel);
    fake.open_runs = 0;
    for (size_t i = 0; i < fake.region_count; i++) {
        fake.regions[i].is_dropped = true;
        fake.regions[i].runs = 0;
    }
}

static inline void fake_accept(void) {
    fake_disconnect();
    fake_await(fake.listener);
    channel_open(&fake.channel, accept4(fake.listener, NULL, NULL, SOCK_CLOEXEC));
}

static inline void fake_welcome(void) {
    fake_accept();
    envelope *hello = fake_expect(GPUD__ENVELOPE__BODY_HELLO);
    Gpud__Welcome welcome = GPUD__WELCOME__INIT;
    welcome.version = PROTOCOL_VERSION;
    welcome.gpu = &fake.gpu;
    welcome.limits = &fake.limits;
    welcome.capabilities = fake.capabilities & hello->hello->capabilities;
    fake_send(&ENVELOPE(hello->id, WELCOME, welcome, &welcome));
    envelope_free(hello);
}

static inline Gpud__Outcome fake_outcome(gpud_status status, const char *message) {
    Gpud__Outcome outcome = GPUD__OUTCOME__INIT;
    outcome.status = status;
    outcome.message = (char *)message;
    outcome.device = status ? GPUD_DEVICE_NONE : GPUD_DEVICE_GPU;
    return outcome;
}

static inline char *fake_resolve(struct fake_run *run, const Gpud__Tensor *tensor) {
    assert_in_range(run->region_count, 0, FAKE_OPERANDS - 1);
    struct fake_region *region = run->regions[run->region_count++] = fake_region(tensor->region);
    region->runs++;
    return region->start + tensor->offset;
}

static inline struct fake_run fake_take_run(void) {
    struct fake_run run = {fake_expect(GPUD__ENVELOPE__BODY_RUN)};
    assert_true(++fake.open_runs <= fake.limits.queued || !fake.limits.queued);
    const Gpud__Run *wire = run.message->run;
    assert_true(wire->n_inputs == 1 && wire->n_outputs == 1);
    run.input = fake_resolve(&run, wire->inputs[0]);
    run.output = fake_resolve(&run, wire->outputs[0]->tensor);
    run.bytes = sizeof(float) * (size_t)wire->outputs[0]->tensor->shape[0];
    return run;
}

static inline void fake_answer(struct fake_run run, Gpud__Outcome outcome) {
    if (outcome.status == GPUD_OK)
        memcpy(run.output, run.input, run.bytes);
    for (size_t i = 0; i < run.region_count; i++)
        run.regions[i]->runs--;
    fake.open_runs--;
    fake_send(&ENVELOPE(run.message->id, OUTCOME, outcome, &outcome));
    envelope_free(run.message);
}

static inline void fake_complete(struct fake_run run) {
    fake_answer(run, fake_outcome(GPUD_OK, ""));
}

/* A gelu in ordinary memory, or in a buffer. */
struct sample {
    gpud_request *request;
    float *in, *out;
    size_t bytes;
    bool is_buffer;
};

static inline struct sample sample_new(const gpud_options *options, size_t bytes, bool is_buffer) {
    static uint32_t seed;
    struct sample sample = {.bytes = bytes, .is_buffer = is_buffer};
    sample.in = malloc(bytes);
    if (is_buffer)
        assert_ok(gpud_alloc(bytes, (void **)&sample.out));
    else
        sample.out = malloc(bytes);
    assert_true(sample.in && sample.out);
    int64_t length = (int64_t)(bytes / sizeof(float));
    fill_with_fixed_points(sample.in, (size_t)length, ++seed);
    gpud_tensor input = vector_of(sample.in, GPUD_F32, length);
    gpud_tensor output = vector_of(sample.out, GPUD_F32, length);
    sample.request = unary_request("gelu", options, &input, &output);
    return sample;
}

static inline struct sample sample_submit(const gpud_options *options, size_t bytes,
                                          bool is_buffer) {
    struct sample sample = sample_new(options, bytes, is_buffer);
    assert_ok(gpud_submit(&sample.request, 1, NULL));
    return sample;
}

static inline gpud_result sample_end(struct sample sample, gpud_status status) {
    gpud_result result = {sizeof result};
    assert_status(gpud_wait(sample.request, FAKE_TIMEOUT_MS / 1e3, &result), status);
    if (status == GPUD_OK)
        assert_memory_equal(sample.in, sample.out, sample.bytes);
    gpud_request_free(sample.request);
    free(sample.in);
    (sample.is_buffer ? gpud_free : free)(sample.out);
    return result;
}

/* Leaves the client connected. */
static inline void fake_connect(void) {
    struct sample sample = sample_submit(ON(GPUD_ON_DAEMON), sizeof(float), false);
    fake_welcome();
    fake_complete(fake_take_run());
    sample_end(sample, GPUD_OK);
}

/* Makes `auto` place calls alike on any machine. The allocation has the library read the variable
 * before the fixture clears it. */
static inline void use_one_thread(void) {
    void *buffer;
    setenv("GPUD_THREADS", "1", 1);
    assert_ok(gpud_alloc(1, &buffer));
    gpud_free(buffer);
}

static inline long number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);
    if (!found)
        fail_msg("\"%s\" lacks \"%s\"", text, label);
    return strtol(found + strlen(label), NULL, 10);
}

/* So that any gelu is worth the trip. Must come before the library reads its settings. */
static inline void make_trips_free(void) {
    setenv("GPUD_AUTO_LATENCY", "0 us", 1);
    setenv("GPUD_AUTO_BANDWIDTH", "1000 TiB/s", 1);
}

#endif
