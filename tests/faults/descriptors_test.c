/* A client that speaks the protocol by hand, with descriptors and views that the library would
 * never send. After each, no worker has been lost, nothing is left open, and another client's
 * answers are right. tests/daemon/protocol_test.c checks the words of the refusals. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/daemon.h"

#include "proto/channel.h"
#include "support/process.h"

enum { REGION_BYTES = 4 << 20, HALF = REGION_BYTES / 2, LENGTH = 256, MOST_PASSED = 253 };

/* Stands for a status where the daemon closed the connection instead of answering. */
enum { DISMISSED = -1 };

static struct channel channel;
static struct error error;
static enum with_gpu gpu;
static long open_at_start;

static void say(envelope message, int descriptor) {
    assert_ok(channel_queue(&channel, &message, descriptor, &error));
    channel_flush(&channel, &error); /* The daemon may have closed the connection already. */
}

static gpud_status hear(uint64_t id) {
    for (;;) {
        envelope *message;
        int descriptor;
        assert_ok(channel_next(&channel, &message, &descriptor, &error));
        if (!message && channel_fill(&channel, &error))
            return DISMISSED;
        bool is_answer = message && message->id == id;
        gpud_status status = is_answer && message->body_case == GPUD__ENVELOPE__BODY_OUTCOME
                                 ? message->outcome->status
                                 : GPUD_OK;
        envelope_free(message);
        if (is_answer)
            return status;
    }
}

static void connect_and_await_welcome(void) {
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path, fixture.socket, sizeof fixture.socket);
    channel_open(&channel, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    assert_int_equal(connect(channel.socket, (struct sockaddr *)&address, sizeof address), 0);
    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.oldest = hello.newest = PROTOCOL_VERSION;
    say(ENVELOPE(1, HELLO, hello, &hello), -1);
    assert_ok(hear(1));
}

static void add_region(int descriptor, uint64_t bytes, bool is_constant) {
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = 1;
    add.bytes = bytes;
    add.constant = is_constant;
    say(ENVELOPE(0, ADD_REGION, add_region, &add), descriptor);
}

/* Asks for gelu within region 1. */
static void ask(uint64_t id, uint64_t from, uint64_t to, int64_t length) {
    Gpud__Tensor input = GPUD__TENSOR__INIT;
    input.dtype = GPUD_F32;
    input.n_shape = input.region = 1;
    input.shape = &length;
    Gpud__Tensor result = input;
    input.offset = from;
    result.offset = to;
    Gpud__Step step = {PROTOBUF_C_MESSAGE_INIT(&gpud__step__descriptor), "gelu", 1, 1,
                       &(uint32_t){0}};
    Gpud__Output output = {PROTOBUF_C_MESSAGE_INIT(&gpud__output__descriptor), 1, &result};
    Gpud__Run run = GPUD__RUN__INIT;
    run.place = gpu ? GPUD_ON_GPU : GPUD_ON_DAEMON;
    run.n_inputs = run.n_steps = run.n_outputs = 1;
    run.inputs = &(Gpud__Tensor *){&input};
    run.steps = &(Gpud__Step *){&step};
    run.outputs = &(Gpud__Output *){&output};
    say(ENVELOPE(id, RUN, run, &run), -1);
}

static int memfd_with(off_t bytes, int seals) {
    int descriptor = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    assert_true(ftruncate(descriptor, bytes) == 0 && fcntl(descriptor, F_ADD_SEALS, seals) == 0);
    return descriptor;
}

static int reopened(int descriptor, int flags) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    int again = open(path, flags | O_CLOEXEC);
    close(descriptor);
    return again;
}

static void serve_the_bystander(void) {
    float x[LENGTH], y[LENGTH];
    fill_with_fixed_points(x, LENGTH, (uint32_t)random_bits());
    gpud_tensor in = vector_of(x, GPUD_F32, LENGTH), out = vector_of(y, GPUD_F32, LENGTH);
    assert_ok(gpud_run(fixture.client, "gelu", &in, 1, NULL, 0, &out, 1,
                       ON(gpu ? GPUD_ON_GPU : GPUD_ON_DAEMON), NULL));
    assert_memory_equal(x, y, sizeof x);
}

static void start(void **state) {
    gpu = *state != NULL;
    setenv("GPUD_GPUS", gpu ? "all" : "none", 1); /* No process looks for one meanwhile. */
    daemon_start(gpu);
    serve_the_bystander();
    open_at_start = family_footprint(fixture.daemon).descriptors;
}

static void leave_and_check_for_harm(void) {
    serve_the_bystander();
    channel_close(&channel);
    WAIT_UNTIL(family_footprint(fixture.daemon).descriptors <= open_at_start);
    serve_the_bystander();
    assert_int_equal(daemon_figure(gpu ? "\"gpu\"" : "\"cpu\"", "restarts"), 0);
}

static void a_bad_descriptor_hurts_only_its_client(void **state) {
    start(state);
    const int sealed = F_SEAL_SHRINK, shared_file = open("/dev/shm", O_TMPFILE | O_RDWR, 0600);
    assert_int_equal(ftruncate(shared_file, REGION_BYTES), 0);
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    const struct {
        const char *what;
        int descriptor;
        bool is_constant;
    } cases[] = {
        {"unsealed", memfd_with(REGION_BYTES, 0)},
        {"sealed only against growing", memfd_with(REGION_BYTES, F_SEAL_GROW | F_SEAL_SEAL)},
        {"too short", memfd_with(REGION_BYTES - 1, sealed)},
        {"empty", memfd_with(0, sealed)},
        {"a file in memory", shared_file},
        {"a file", open(GPUD_PATH, O_RDONLY)},
        {"a folder", open(fixture.folder, O_RDONLY)},
        {"a device", open("/dev/zero", O_RDWR)},
        {"a socket", ends[0]},
        {"an eventfd", eventfd(0, 0)},
        {"only a path", reopened(memfd_with(REGION_BYTES, sealed), O_PATH)},
        {"read-only", reopened(memfd_with(REGION_BYTES, sealed), O_RDONLY)},
        {"write-only", reopened(memfd_with(REGION_BYTES, sealed), O_WRONLY)},
        {"sealed against writing", memfd_with(REGION_BYTES, sealed | F_SEAL_WRITE)},
        {"sealed against new writers", memfd_with(REGION_BYTES, sealed | F_SEAL_FUTURE_WRITE)},
        {"a constant that old writers can change",
         memfd_with(REGION_BYTES, sealed | F_SEAL_FUTURE_WRITE), true},
        {"a constant as an output", memfd_with(REGION_BYTES, sealed | F_SEAL_WRITE), true}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(cases[i].descriptor >= 0);
        connect_and_await_welcome();
        add_region(cases[i].descriptor, REGION_BYTES, cases[i].is_constant);
        ask(2, 0, HALF, LENGTH);
        if (hear(2) == GPUD_OK)
            fail_msg("a region that is %s was written to", cases[i].what);
        close(cases[i].descriptor);
        leave_and_check_for_harm();
    }
    close(ends[1]);
}

static void pass_descriptors(int descriptor, size_t count) {
    union {
        struct cmsghdr header;
        char buffer[CMSG_SPACE(MOST_PASSED * sizeof(int))];
    } control = {{CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    for (size_t i = 0; i < count; i++)
        memcpy(control.buffer + CMSG_LEN(i * sizeof(int)), &descriptor, sizeof descriptor);
    struct msghdr header = {.msg_iov = &(struct iovec){"", 1},
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    sendmsg(channel.socket, &header, MSG_NOSIGNAL);
}

static void too_many_descriptors_end_the_connection(void **state) {
    start(state);
    int descriptor = memfd_with(REGION_BYTES, F_SEAL_SHRINK);
    for (size_t at_once = 1; at_once <= MOST_PASSED; at_once += 252) {
        connect_and_await_welcome();
        for (int i = 0; i <= MAX_EARLY_DESCRIPTORS; i++)
            pass_descriptors(descriptor, at_once);
        assert_int_equal(hear(2), DISMISSED);
        leave_and_check_for_harm();
    }
    close(descriptor);

    /* While the daemon holds the client's own end, it would never see the client go. */
    connect_and_await_welcome();
    pass_descriptors(channel.socket, 1);
    leave_and_check_for_harm();
}

static void a_view_outside_its_region_is_refused(void **state) {
    start(state);
    static const struct {
        uint64_t from, to;
        int64_t length;
    } views[] = {{REGION_BYTES, 0, 1},
                 {0, REGION_BYTES, 1},
                 {REGION_BYTES - 4, 0, 2},
                 {0, REGION_BYTES - 4, 2},
                 {UINT64_MAX - 3, 64, 2},
                 {64, UINT64_MAX - 3, 2},
                 {UINT64_C(1) << 32, 64, 2},
                 {64, UINT64_C(1) << 63, 2},
                 {0, HALF, HALF},
                 {0, HALF, -1},
                 {0, HALF, INT64_C(1) << 32},
                 {0, HALF, INT64_C(1) << 62},
                 {0, 4, 2},
                 {0, HALF + 1, 2}};
    /* The memfd goes on past the region, so a stray access would not fault by itself. */
    int descriptor = memfd_with(2 * REGION_BYTES, F_SEAL_SHRINK);
    connect_and_await_welcome();
    add_region(descriptor, REGION_BYTES, false);
    close(descriptor);
    for (size_t i = 0; i < COUNT_OF(views); i++) {
        ask(2, views[i].from, views[i].to, views[i].length);
        gpud_status status = hear(2);
        if (status != GPUD_INVALID && status != GPUD_TOO_LARGE)
            fail_msg("view %zu gave status %d", i, status);
    }
    ask(2, REGION_BYTES - 4, 0, 1);
    assert_ok(hear(2));
    leave_and_check_for_harm();
}

static void a_region_may_lose_its_pages_or_be_sealed_in_mid_run(void **state) {
    start(state);
    enum { RUNS = 12 };
    int descriptor = memfd_with(REGION_BYTES, F_SEAL_SHRINK);
    connect_and_await_welcome();
    add_region(descriptor, REGION_BYTES, false);
    for (int run = 0; run < RUNS; run++) {
        ask(2, 0, HALF, gpu ? 1 << 14 : HALF / sizeof(float));
        do {
            assert_int_equal(
                fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, REGION_BYTES),
                0);
        } while (recv(channel.socket, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) < 0);
        assert_ok(hear(2));
    }
    ask(2, 0, HALF, LENGTH);
    assert_int_equal(fcntl(descriptor, F_ADD_SEALS, F_SEAL_FUTURE_WRITE), 0);
    assert_int_equal(ftruncate(descriptor, 0), -1);
    assert_ok(hear(2));
    ask(3, 0, HALF, LENGTH);
    close(descriptor);
    leave_and_check_for_harm();
}

#define ON_BOTH_DEVICES(test)                                        \
    FIXTURE_TEST(test), {                                            \
#test "_on_gpu", test, fixture_setup, fixture_teardown, &gpu \
    }

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_BOTH_DEVICES(a_bad_descriptor_hurts_only_its_client),
        FIXTURE_TEST(too_many_descriptors_end_the_connection),
        ON_BOTH_DEVICES(a_view_outside_its_region_is_refused),
        ON_BOTH_DEVICES(a_region_may_lose_its_pages_or_be_sealed_in_mid_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
