/* A client that speaks the protocol by hand, and gets it wrong. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "support/daemon.h"

#include "proto/channel.h"

enum { REGION_BYTES = 4096, ALL_SEALS = F_SEAL_SHRINK | F_SEAL_WRITE };

static struct channel channel;
static struct error error;

static void say(envelope message, int descriptor) {
    assert_ok(channel_queue(&channel, &message, descriptor, &error));
    assert_ok(channel_flush(&channel, &error));
}

/* NULL once the daemon has closed the connection. */
static envelope *hear(void) {
    envelope *message = NULL;
    int descriptor;
    while (!channel_next(&channel, &message, &descriptor, &error) && !message &&
           !channel_fill(&channel, &error)) {
    }
    return message;
}

static void assert_outcome(uint64_t id, gpud_status status, const char *part) {
    envelope *message = hear();
    if (!message || message->body_case != GPUD__ENVELOPE__BODY_OUTCOME)
        fail_msg("no Outcome came for \"%s\"", part);
    assert_contains(message->outcome->message, part);
    assert_int_equal(message->outcome->status, status);
    assert_int_equal(message->id, id);
    envelope_free(message);
}

static void assert_dismissed(gpud_status status, const char *part) {
    assert_outcome(0, status, part);
    assert_null(hear());
    channel_close(&channel);
    assert_int_equal(daemon_figure("", "clients"), 1);
}

static void connect_and_say_hello(uint32_t oldest, uint32_t newest) {
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path, fixture.socket, sizeof fixture.socket);
    channel_open(&channel, socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    assert_int_equal(connect(channel.socket, (struct sockaddr *)&address, sizeof address), 0);
    Gpud__Hello hello = GPUD__HELLO__INIT;
    hello.oldest = oldest;
    hello.newest = newest;
    say(ENVELOPE(1, HELLO, hello, &hello), -1);
}

static void connect_and_await_welcome(void) {
    connect_and_say_hello(1, 9);
    envelope *message = hear();
    assert_true(message && message->body_case == GPUD__ENVELOPE__BODY_WELCOME &&
                message->welcome->version == 1);
    envelope_free(message);
}

static int sealed_memfd(int seals) {
    int descriptor = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    assert_true(ftruncate(descriptor, REGION_BYTES) == 0 &&
                fcntl(descriptor, F_ADD_SEALS, seals) == 0);
    return descriptor;
}

static void add_region(uint64_t name, uint64_t bytes, bool is_constant, int descriptor) {
    Gpud__AddRegion add = GPUD__ADD_REGION__INIT;
    add.region = name;
    add.bytes = bytes;
    add.constant = is_constant;
    say(ENVELOPE(0, ADD_REGION, add_region, &add), descriptor);
    if (descriptor >= 0)
        close(descriptor);
}

static void versions_that_do_not_meet_are_named(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    connect_and_say_hello(7, 9);
    assert_dismissed(GPUD_UNAVAILABLE, "versions 7 to 9, and the daemon 1");
}

static void bad_frames_end_only_their_connection(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    static const struct {
        uint32_t words[3];
        const char *part;
    } frames[] = {{{65537, 0}, "claims 65537 bytes"},
                  {{4, 1}, "claims 1 descriptors and 0 came"},
                  {{4, 0, UINT32_MAX}, "not a valid message"},
                  {{0, 0}, "needs an id"}};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        connect_and_await_welcome();
        assert_int_equal(write(channel.socket, frames[i].words, 12), 12);
        assert_dismissed(GPUD_INVALID, frames[i].part);
    }
}

static void bad_regions_end_only_their_connection(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    const struct {
        uint64_t name, bytes;
        bool is_constant;
        int descriptor;
        const char *part;
    } regions[] = {{1, REGION_BYTES, false, -1, "must come with a memfd"},
                   {1, 1, false, open("/dev/null", O_RDWR), "must come with a memfd"},
                   {1, REGION_BYTES, false, sealed_memfd(0), "sealed against shrinking"},
                   {1, REGION_BYTES, true, sealed_memfd(F_SEAL_SHRINK), "and writing"},
                   {1, REGION_BYTES + 1, false, sealed_memfd(F_SEAL_SHRINK), "claims 4097"},
                   {0, REGION_BYTES, false, sealed_memfd(F_SEAL_SHRINK), "is 0 or in use"}};
    for (size_t i = 0; i < COUNT_OF(regions); i++) {
        connect_and_await_welcome();
        add_region(regions[i].name, regions[i].bytes, regions[i].is_constant,
                   regions[i].descriptor);
        assert_dismissed(GPUD_INVALID, regions[i].part);
        assert_int_equal(daemon_figure("", "regions"), 0);
    }
}

/* gelu on four floats, which is valid as long as only `part` is set. */
struct variation {
    const char *part;
    gpud_status status;
    int64_t input_region, output_region, input_offset, output_length, value, version, place;
};

static void send_variation(const struct variation *change) {
    Gpud__Tensor input = GPUD__TENSOR__INIT, result = GPUD__TENSOR__INIT;
    input.dtype = result.dtype = GPUD_F32;
    input.n_shape = result.n_shape = 1;
    input.shape = &(int64_t){4};
    result.shape = &(int64_t){4 + change->output_length};
    input.region = (uint64_t)(1 + change->input_region);
    result.region = (uint64_t)(1 + change->output_region);
    input.offset = (uint64_t)change->input_offset;
    result.offset = 64;
    Gpud__Step step = GPUD__STEP__INIT;
    step.op = "gelu";
    step.version = (uint32_t)(1 + change->version);
    step.n_inputs = 1;
    step.inputs = &(uint32_t){0};
    Gpud__Output output = GPUD__OUTPUT__INIT;
    output.value = (uint32_t)(1 + change->value);
    output.tensor = &result;
    Gpud__Run run = GPUD__RUN__INIT;
    run.place = (uint32_t)(GPUD_ON_DAEMON + change->place);
    run.n_inputs = run.n_steps = run.n_outputs = 1;
    run.inputs = &(Gpud__Tensor *){&input};
    run.steps = &(Gpud__Step *){&step};
    run.outputs = &(Gpud__Output *){&output};
    say(ENVELOPE(5, RUN, run, &run), -1);
}

static void bad_runs_are_refused_and_the_next_works(void **state) {
    (void)state;
    daemon_start(WITHOUT_GPU);
    connect_and_await_welcome();
    add_region(1, REGION_BYTES, false, sealed_memfd(F_SEAL_SHRINK));
    add_region(2, REGION_BYTES, true, sealed_memfd(ALL_SEALS));
    add_region(3, REGION_BYTES, false, sealed_memfd(ALL_SEALS));
    static const struct variation variations[] = {
        {"has no region 8", GPUD_INVALID, .input_region = 7},
        {"names no region", GPUD_INVALID, .input_region = -1},
        {"could not map", GPUD_NO_MEMORY, .input_region = 2},
        {"read-only", GPUD_INVALID, .output_region = 1},
        {"does not fit", GPUD_INVALID, .input_offset = REGION_BYTES - 12},
        {"does not fit", GPUD_INVALID, .input_offset = -4},
        {"not aligned", GPUD_INVALID, .input_offset = 2},
        {"overlap", GPUD_INVALID, .input_offset = 52},
        {"the operator gives float32 [4]", GPUD_INVALID, .output_length = -1},
        {"value 0 is no step's output", GPUD_INVALID, .value = -1},
        {"value 301 is no step's output", GPUD_INVALID, .value = 300},
        {"version 1 of gelu, and the client 2", GPUD_UNAVAILABLE, .version = 1},
        {"the place is 2", GPUD_INVALID, .place = -1},
        {"", GPUD_OK, .input_region = 1},
        {"", GPUD_OK}};
    for (size_t i = 0; i < COUNT_OF(variations); i++) {
        send_variation(&variations[i]);
        assert_outcome(5, variations[i].status, variations[i].part);
    }
    say(ENVELOPE(6, TEXT, text, &(Gpud__Text)GPUD__TEXT__INIT), -1);
    assert_outcome(6, GPUD_INVALID, "does not know the question");
    say(ENVELOPE(7, INFER, infer, &(Gpud__Infer)GPUD__INFER__INIT), -1);
    assert_outcome(7, GPUD_INVALID, "a step is missing");

    channel_close(&channel);
    WAIT_UNTIL(daemon_figure("", "regions") == 0);
    assert_int_equal(daemon_figure("\"cpu\"", "restarts"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(versions_that_do_not_meet_are_named),
        FIXTURE_TEST(bad_frames_end_only_their_connection),
        FIXTURE_TEST(bad_regions_end_only_their_connection),
        FIXTURE_TEST(bad_runs_are_refused_and_the_next_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
