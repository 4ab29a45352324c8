// The driver is as late and as strict as cuda.h allows it to be.
#include "harness.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 64 };

// Writes its second parameter to where its first points.
static const char store_ptx[] = ".version 8.0\n.target sm_75\n.address_size 64\n"
                                ".entry store(.param .u64 to, .param .u32 value) .maxntid 128 {"
                                ".reg .b64 a; .reg .b32 v;"
                                "ld.param.u64 a, [to]; ld.param.u32 v, [value];"
                                "st.global.u32 [a], v; }";

struct __attribute__((packed)) store_parameters {
    CUdeviceptr to;
    uint32_t value;
};

// A context with a stream, SIZE zeroed bytes on the device and as many pinned ones.
struct bench {
    CUcontext context;
    CUstream stream;
    CUdeviceptr device;
    uint8_t *pinned;
};

static struct bench open_bench(void) {
    struct bench bench = {open_context(0)};
    assert_ok(cuStreamCreate(&bench.stream, CU_STREAM_NON_BLOCKING));
    assert_ok(cuMemHostAlloc((void **)&bench.pinned, SIZE, 0));
    assert_ok(cuMemAlloc(&bench.device, SIZE));
    assert_ok(cuMemsetD8Async(bench.device, 0, SIZE, NULL));
    assert_ok(cuCtxSynchronize());
    return bench;
}

static uint32_t first_word(CUdeviceptr address) {
    uint32_t word = 0;
    download(&word, address, sizeof word);
    return word;
}

static CUfunction load_store(void) {
    return find_function(load_module(store_ptx), "store");
}

TEST(pinned_copies_run_when_waited_for) {
    struct bench bench = open_bench();
    bench.pinned[0] = 1;
    assert_ok(cuMemcpyHtoDAsync(bench.device, bench.pinned, 1, bench.stream));
    assert_ok(cuMemcpyDtoHAsync(bench.pinned + 1, bench.device, 1, bench.stream));
    bench.pinned[0] = 2;
    assert_int_equal(bench.pinned[1], 0);
    assert_ok(cuStreamSynchronize(bench.stream));
    assert_int_equal(bench.pinned[1], 2);
}

TEST(pageable_memory_may_be_used_after_the_call_returns) {
    struct bench bench = open_bench();
    uint8_t sent = 1, received = 0;
    assert_ok(cuMemcpyHtoDAsync(bench.device, &sent, 1, bench.stream));
    sent = 2;
    assert_ok(cuMemcpyDtoHAsync(&received, bench.device, 1, bench.stream));
    assert_int_equal(received, 0);
    assert_ok(cuStreamSynchronize(bench.stream));
    assert_int_equal(received, 2);
}

TEST(only_events_order_streams) {
    struct bench bench = open_bench();
    CUevent event;
    assert_ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    assert_ok(cuEventQuery(event));
    assert_ok(cuMemsetD32Async(bench.device, 0x01020304, 1, bench.stream));
    assert_ok(cuEventRecord(event, bench.stream));
    assert_ok(cuMemsetD8Async(bench.device, 9, 4, bench.stream));
    assert_int_equal(first_word(bench.device), 0);
    assert_ok(cuStreamWaitEvent(NULL, event, 0));
    assert_ok(cuEventDestroy(event));
    assert_int_equal(first_word(bench.device), 0x01020304);
    assert_int_equal(cuEventSynchronize(event), CUDA_ERROR_INVALID_HANDLE);
}

TEST(blocking_streams_take_turns_with_the_default_one) {
    struct bench bench = open_bench();
    CUstream blocking;
    assert_ok(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    assert_ok(cuMemsetD32Async(bench.device + 4, 7, 1, NULL));
    assert_ok(cuMemcpyDtoDAsync(bench.device, bench.device + 4, 4, blocking));
    assert_ok(cuStreamDestroy(blocking));
    assert_int_equal(first_word(bench.device), 7);
    assert_int_equal(cuStreamSynchronize(blocking), CUDA_ERROR_INVALID_HANDLE);
}

TEST(polling_finds_work_unfinished_and_then_ends) {
    struct bench bench = open_bench();
    CUevent event;
    assert_ok(cuEventCreate(&event, 0));
    assert_ok(cuMemsetD8Async(bench.device, 1, 1, bench.stream));
    assert_ok(cuEventRecord(event, bench.stream));
    assert_ok(cuMemsetD8Async(bench.device, 2, 1, bench.stream));
    assert_int_equal(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    assert_ok(cuEventQuery(event));
    assert_int_equal(cuStreamQuery(bench.stream), CUDA_ERROR_NOT_READY);
    assert_int_equal(first_word(bench.device), 1);
    assert_ok(cuStreamQuery(bench.stream));
    assert_int_equal(first_word(bench.device), 2);
}

static void *synchronize(void *status) {
    *(CUresult *)status = cuCtxSynchronize();
    return NULL;
}

TEST(contexts_are_per_thread) {
    int count;
    assert_int_equal(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    open_context(0);
    pthread_t thread;
    CUresult status = CUDA_SUCCESS;
    assert_int_equal(pthread_create(&thread, NULL, synchronize, &status), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(status, CUDA_ERROR_INVALID_CONTEXT);
    assert_ok(cuCtxSynchronize());
    assert_ok(cuDevicePrimaryCtxRelease(0));
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
    assert_int_equal(cuDevicePrimaryCtxRelease(0), CUDA_ERROR_INVALID_CONTEXT);
}

TEST(a_forked_child_cannot_use_the_driver) {
    open_context(0);
    pid_t child = fork();
    if (child == 0)
        _exit(cuInit(0));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED);
}

TEST(a_fault_stops_later_work_and_outlasts_the_context) {
    struct bench bench = open_bench();
    bench.pinned[0] = 5;
    assert_ok(cuMemsetD8Async(bench.device, 0, SIZE + 1, bench.stream));
    assert_ok(cuMemcpyDtoHAsync(bench.pinned, bench.device, 1, bench.stream));
    assert_int_equal(cuStreamSynchronize(bench.stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(bench.pinned[0], 5);
    assert_int_equal(cuMemFree(bench.device), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_ok(cuDevicePrimaryCtxRelease(0));
    assert_int_equal(cuDevicePrimaryCtxRetain(&bench.context, 0), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("out-of-bounds", "memset of 65 bytes");
}

TEST(a_range_is_pinned_once) {
    struct bench bench = open_bench();
    static uint8_t host[SIZE];
    assert_int_equal(cuMemHostRegister(host, 0, 0), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuMemHostRegister(host, SIZE / 2, 0));
    assert_int_equal(cuMemHostRegister(host + 1, 1, 0), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    assert_int_equal(cuMemcpyHtoDAsync(bench.device, host, SIZE, NULL), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cuMemHostUnregister(host + 1), CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    assert_ok(cuMemHostUnregister(host));
    assert_int_equal(read_counters().pins, 2);
}

TEST(unpinning_under_a_copy_is_found) {
    struct bench bench = open_bench();
    assert_ok(cuMemcpyHtoDAsync(bench.device, bench.pinned, SIZE, bench.stream));
    assert_int_equal(cuMemFreeHost(bench.pinned), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("freed", "pinned");
}

TEST(freeing_under_a_copy_is_found) {
    struct bench bench = open_bench();
    assert_ok(cuMemcpyHtoDAsync(bench.device, bench.pinned, SIZE, bench.stream));
    assert_ok(cuMemFree(bench.device));
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("freed", "upload");
}

TEST(freeing_twice_is_found) {
    struct bench bench = open_bench();
    assert_int_equal(cuMemFree(bench.device + 1), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuMemFree(bench.device));
    assert_int_equal(cuMemFree(bench.device), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("freed", "twice");
}

TEST(unloading_under_a_launch_is_found) {
    struct store_parameters parameters = {open_bench().device};
    CUmodule module = load_module(store_ptx);
    assert_ok(launch(find_function(module, "store"), 1, 1, 0, &parameters, sizeof parameters));
    assert_int_equal(cuModuleUnload(module), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("freed", "module");
}

TEST(downloading_stale_bytes_is_found) {
    struct bench bench = open_bench();
    CUdeviceptr fresh;
    assert_ok(cuMemAlloc(&fresh, SIZE));
    assert_ok(cuMemcpyDtoDAsync(bench.device + 9, fresh, 1, NULL));
    assert_int_equal(first_word(bench.device + 5), 0);
    uint8_t bytes[SIZE];
    assert_ok(cuMemcpyDtoHAsync(bytes, bench.device, SIZE, NULL));
    assert_int_equal(cuStreamSynchronize(NULL), CUDA_ERROR_LAUNCH_FAILED);
    assert_finding("uninitialised", "byte 9");
}

TEST(parameters_come_as_a_list_or_a_buffer_of_the_right_size) {
    CUdeviceptr to = open_bench().device;
    CUfunction store = load_store();
    uint32_t value = 5;
    assert_ok(cuLaunchKernel(store, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&to, &value}, NULL));
    value = 6;
    assert_int_equal(first_word(to), 5);
    struct store_parameters parameters[2] = {{to, value}};
    assert_ok(launch(store, 1, 1, 0, parameters, sizeof *parameters));
    assert_int_equal(first_word(to), 6);
    assert_int_equal(launch(store, 1, 1, 0, parameters, 16), CUDA_ERROR_INVALID_VALUE);
    assert_finding("parameter-size", "16 bytes of parameters, but it takes 12");
}

struct shape {
    unsigned blocks, threads, shared_bytes;
};

static void check_launch_limit(const void *argument) {
    const struct shape *shape = argument;
    struct store_parameters parameters = {open_bench().device};
    CUfunction store = load_store();
    assert_ok(launch(store, 1, 128, 48 << 10, &parameters, sizeof parameters));
    assert_int_equal(launch(store, shape->blocks, shape->threads, shape->shared_bytes, &parameters,
                            sizeof parameters),
                     CUDA_ERROR_INVALID_VALUE);
    assert_finding("launch-limit", "kernel store");
}

TEST(more_shared_memory_can_be_asked_for) {
    setenv("SIMGPU_CAPABILITY", "8.6", true);
    struct store_parameters parameters = {open_bench().device};
    CUfunction store = load_store();
    CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    assert_int_equal(cuFuncSetAttribute(store, limit, 100 << 10), CUDA_ERROR_INVALID_VALUE);
    assert_ok(cuFuncSetAttribute(store, limit, 99 << 10));
    int bytes;
    assert_ok(cuFuncGetAttribute(&bytes, limit, store));
    assert_int_equal(bytes, 99 << 10);
    assert_ok(launch(store, 1, 1, bytes, &parameters, sizeof parameters));
    assert_ok(cuCtxSynchronize());
}

TEST(giving_everything_back_leaks_nothing) {
    struct bench bench = open_bench();
    assert_ok(cuModuleUnload(load_module(store_ptx)));
    assert_ok(cuStreamDestroy(bench.stream));
    assert_ok(cuMemFreeHost(bench.pinned));
    assert_ok(cuMemFree(bench.device));
    assert_ok(cuDevicePrimaryCtxRelease(0));
    assert_int_equal(read_counters().findings, 0);
}

static void leak_one_of_each(const void *releases) {
    open_bench();
    load_module(store_ptx);
    CUevent event;
    assert_ok(cuEventCreate(&event, 0));
    if (!releases)
        exit(0);
    assert_ok(cuDevicePrimaryCtxRelease(0));
}

TEST(leaks_are_found_at_release_and_at_exit) {
    for (int releases = 0; releases <= 1; releases++) {
        struct child child = run_child(leak_one_of_each, releases ? "yes" : NULL);
        assert_child_passed(&child);
        assert_string_equal(
            child.output, "simgpu: finding: leak: modules left on device 0: 1\n"
                          "simgpu: finding: leak: streams left on device 0: 1\n"
                          "simgpu: finding: leak: events left on device 0: 1\n"
                          "simgpu: finding: leak: pinned ranges left on device 0: 1\n"
                          "simgpu: finding: leak: allocations left on device 0: 1, of 64 bytes\n");
    }
}

int main(void) {
    const struct isolated tests[] = {
        ISOLATED(pinned_copies_run_when_waited_for),
        ISOLATED(pageable_memory_may_be_used_after_the_call_returns),
        ISOLATED(only_events_order_streams),
        ISOLATED(blocking_streams_take_turns_with_the_default_one),
        ISOLATED(polling_finds_work_unfinished_and_then_ends),
        ISOLATED(contexts_are_per_thread),
        ISOLATED(a_forked_child_cannot_use_the_driver),
        ISOLATED(a_fault_stops_later_work_and_outlasts_the_context),
        ISOLATED(a_range_is_pinned_once),
        ISOLATED(unpinning_under_a_copy_is_found),
        ISOLATED(freeing_under_a_copy_is_found),
        ISOLATED(freeing_twice_is_found),
        ISOLATED(unloading_under_a_launch_is_found),
        ISOLATED(downloading_stale_bytes_is_found),
        ISOLATED(parameters_come_as_a_list_or_a_buffer_of_the_right_size),
        {"an_empty_grid_is_found", check_launch_limit, &(struct shape){0, 1}},
        {"too_many_blocks_are_found", check_launch_limit, &(struct shape){1u << 31, 1}},
        {"too_many_threads_are_found", check_launch_limit, &(struct shape){1, 129}},
        {"too_much_shared_memory_is_found", check_launch_limit, &(struct shape){1, 1, 49153}},
        ISOLATED(more_shared_memory_can_be_asked_for),
        ISOLATED(giving_everything_back_leaks_nothing),
        ISOLATED(leaks_are_found_at_release_and_at_exit),
    };
    return run_isolated(tests, COUNT_OF(tests));
}
