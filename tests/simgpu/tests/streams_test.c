// Overlap between streams: missing waits show, events keep time, and pins outlive their copies.
#include "harness.h"

#include <stdlib.h>
#include <sys/mman.h>

// The export that every driver has; the header's macro names a newer one.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

enum { ROUNDS = 64, PAGE = 1 << 16 };

static CUstream new_stream(void) {
    CUstream stream;
    assert_ok(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static CUevent new_event(unsigned flags) {
    CUevent event;
    assert_ok(cuEventCreate(&event, flags));
    return event;
}

static void follow(CUstream follower, CUstream leader, CUevent event) {
    assert_ok(cuEventRecord(event, leader));
    assert_ok(cuStreamWaitEvent(follower, event, 0));
}

// One stream writes each round's number to a byte, and the other reads it. Counts the wrong reads.
static int pass_numbers(const char *seed, bool reader_waits, bool writer_waits) {
    setenv("SIMGPU_SEED", seed, 1);
    open_context(0);
    CUstream writer = new_stream(), reader = new_stream();
    CUevent event = new_event(0);
    CUdeviceptr byte = upload_new("\xff", 1);
    assert_ok(cuCtxSynchronize());
    uint8_t *read;
    assert_ok(cuMemHostAlloc((void **)&read, ROUNDS, 0));
    for (int i = 0; i < ROUNDS; i++) {
        assert_ok(cuMemsetD8Async(byte, (uint8_t)i, 1, writer));
        if (reader_waits)
            follow(reader, writer, event);
        assert_ok(cuMemcpyDtoHAsync(read + i, byte, 1, reader));
        if (writer_waits)
            follow(writer, reader, event);
    }
    assert_ok(cuStreamSynchronize(reader));
    int wrong = 0;
    for (int i = 0; i < ROUNDS; i++)
        wrong += read[i] != i;
    return wrong;
}

static void ordered_streams_agree(const void *seed) {
    assert_int_equal(pass_numbers(seed, true, true), 0);
}

TEST(reading_too_early_shows) {
    assert_true(pass_numbers("1", false, true) > 0);
}

// Lazy streams alone would hide this one.
static void overwriting_too_early_shows(const void *seed) {
    assert_true(pass_numbers(seed, true, false) > 0);
}

TEST(events_time_the_work_between_them) {
    open_context(0);
    CUstream first = new_stream(), second = new_stream();
    CUevent start = new_event(0), end = new_event(CU_EVENT_BLOCKING_SYNC);
    CUevent untimed = new_event(CU_EVENT_DISABLE_TIMING);
    CUdeviceptr byte;
    float milliseconds;
    assert_ok(cuMemAlloc(&byte, 1));
    assert_ok(cuEventRecord(start, first));
    assert_int_equal(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
    assert_ok(cuMemsetD8Async(byte, 1, 1, first));
    follow(second, first, untimed);
    assert_ok(cuMemsetD8Async(byte, 2, 1, second));
    assert_ok(cuEventRecord(end, second));
    assert_int_equal(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
    assert_ok(cuEventSynchronize(end));
    assert_ok(cuEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds == 0.002f);
    assert_int_equal(cuEventElapsedTime(&milliseconds, start, untimed), CUDA_ERROR_INVALID_HANDLE);

    assert_int_equal(read_counters().spinning_waits, 0);
    assert_ok(cuEventSynchronize(start));
    assert_int_equal(read_counters().spinning_waits, 1);
}

TEST(copies_take_the_time_of_the_link) {
    setenv("SIMGPU_LINK_RATE", "65536000", 1);
    open_context(0);
    static const char page[PAGE];
    CUevent start = new_event(0), end = new_event(0);
    assert_ok(cuEventRecord(start, NULL));
    upload_new(page, PAGE);
    assert_ok(cuEventRecord(end, NULL));
    float milliseconds;
    assert_ok(cuEventElapsedTime(&milliseconds, start, end));
    assert_true(milliseconds == 1);
}

TEST(unmapping_before_unpinning_is_found) {
    open_context(0);
    void *host = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_ok(cuMemHostRegister(host, PAGE, 0));
    munmap(host, PAGE);
    assert_int_equal(cuMemHostRegister(host, PAGE, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemHostUnregister(host), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("freed", "unmapped");
}

int main(void) {
    const struct isolated tests[] = {
        {"ordered_streams_agree_when_lazy", ordered_streams_agree, "1"},
        {"ordered_streams_agree_when_shuffled", ordered_streams_agree, "2"},
        ISOLATED(reading_too_early_shows),
        {"overwriting_too_early_shows", overwriting_too_early_shows, "2"},
        {"overwriting_too_early_shows_under_another_seed", overwriting_too_early_shows, "3"},
        ISOLATED(events_time_the_work_between_them),
        ISOLATED(copies_take_the_time_of_the_link),
        ISOLATED(unmapping_before_unpinning_is_found),
    };
    return run_isolated(tests, COUNT_OF(tests));
}
