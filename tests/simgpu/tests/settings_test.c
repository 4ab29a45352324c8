// The SIMGPU_* variables: devices, injected faults, and what is counted.
#include "harness.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

extern const unsigned char simgpu_idioms[];

// Each thread moves a word from global to shared memory, at `stride` bytes from its neighbour's,
// and counts itself. Of the 13 instructions, the trap never runs.
static const char gather_ptx[] =
    ".version 8.0\n.target sm_75\n.address_size 64\n"
    ".entry gather(.param .u64 from, .param .u64 stride) {"
    ".shared .align 4 .b8 tile[4096]; .reg .b64 a, step, i; .reg .b32 t, v;"
    "ld.param.u64 a, [from]; ld.param.u64 step, [stride]; mov.u32 t, %tid.x; cvt.u64.u32 i, t;"
    "mad.lo.u64 a, i, step, a; ld.global.u32 v, [a]; red.global.add.u32 [a+4096], 1;"
    "mov.u64 a, tile; mad.lo.u64 a, i, step, a; st.shared.u32 [a], v; bra END; trap; END: ret; }";

static void run_gather(CUmodule module, uint64_t stride) {
    static const char zeros[8192];
    uint64_t parameters[] = {upload_new(zeros, sizeof zeros), stride};
    assert_ok(launch(find_function(module, "gather"), 1, 32, 0, parameters, sizeof parameters));
    assert_ok(cuStreamSynchronize(NULL));
}

TEST(counters_follow_the_access_pattern) {
    open_context(0);
    CUmodule module = load_module(gather_ptx);
    run_gather(module, 4);
    struct simgpu_counters expected = {
        .launches = 1,
        .uploads = 1,
        .upload_bytes = 8192,
        .allocations = 1,
        .module_loads = 1,
        .calls = 10,
        .waits = 2,
        .pageable_copies = 1,
        .threads = 32,
        .working_threads = 32,
        .thread_instructions = 12 * 32,
        .warp_instructions = 12,
        .global_load_bytes = 128,
        .global_requests = 2,
        .global_sectors = 8,
        .block_sectors = 8,
        .launch_sectors = 12,
        .shared_requests = 1,
        .atomics = 32,
        .instructions_loaded = 13,
        .instructions_covered = 12,
    };
    struct simgpu_counters dense = read_counters();
    assert_memory_equal(&dense, &expected, sizeof dense);
    run_gather(module, 128);
    assert_int_equal(read_counters().global_sectors - dense.global_sectors, 64);
    assert_int_equal(read_counters().bank_conflicts, 31);
}

// The first 16 threads of each block load one sector twice, and store twice to the next.
static const char reread_ptx[] =
    ".version 8.0\n.target sm_75\n.address_size 64\n"
    ".entry reread(.param .u64 data) { .reg .b64 a; .reg .b32 t, v; .reg .pred p;"
    "ld.param.u64 a, [data]; mov.u32 t, %tid.x; setp.ge.u32 p, t, 16; @p ret;"
    "ld.global.u32 v, [a]; ld.global.u32 v, [a+4];"
    "st.global.u32 [a+32], v; st.global.u32 [a+36], v; ret; }";

static struct simgpu_counters run_reread(CUmodule module) {
    static const char zeros[64];
    CUdeviceptr data = upload_new(zeros, sizeof zeros);
    for (int i = 0; i < 2; i++)
        assert_ok(launch(find_function(module, "reread"), 3, 32, 0, &data, sizeof data));
    assert_ok(cuStreamSynchronize(NULL));
    return read_counters();
}

TEST(caches_last_for_a_block_and_for_a_launch) {
    open_context(0);
    struct simgpu_counters counted = run_reread(load_module(reread_ptx));
    assert_int_equal(counted.working_threads, 2 * 3 * 16);
    assert_int_equal(counted.global_sectors, 2 * 3 * 4);
    assert_int_equal(counted.block_sectors, 2 * 3 * 3);
    assert_int_equal(counted.launch_sectors, 2 * 2);
}

TEST(kernels_can_be_left_out) {
    setenv("SIMGPU_RUN_ONLY", "re,gather,rereads", true);
    open_context(0);
    struct simgpu_counters counted = run_reread(load_module(reread_ptx));
    assert_true(counted.launches == 2 && counted.threads == 0);
    run_gather(load_module(gather_ptx), 4);
    assert_int_equal(read_counters().threads, 32);

    CUdeviceptr unwritten;
    uint32_t value = 1;
    assert_ok(cuMemAlloc(&unwritten, sizeof value));
    download(&value, unwritten, sizeof value);
    assert_int_equal(value, 0);
}

TEST(counters_are_written_to_files) {
    char folder[] = "/tmp/simgpu-XXXXXX", pattern[64], path[64], profile[64], coverage[64];
    assert_non_null(mkdtemp(folder));
    snprintf(pattern, sizeof pattern, "%s/%%p.json", folder);
    snprintf(path, sizeof path, "%s/%d.json", folder, getpid());
    snprintf(profile, sizeof profile, "%s", scratch_file());
    snprintf(coverage, sizeof coverage, "%s", scratch_file());
    setenv("SIMGPU_STATS", pattern, true);
    setenv("SIMGPU_PROFILE", profile, true);
    setenv("SIMGPU_COVERAGE", coverage, true);
    setenv("SIMGPU_SEED", "7", true);
    open_context(0);
    CUmodule module = load_module(gather_ptx);
    run_gather(module, 4);
    run_gather(module, 8);
    assert_ok(cuModuleUnload(module));

    const char *stats = read_text(path);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
    assert_contains(stats, "{\"launches\": 2, \"uploads\": 2, \"upload_bytes\": 16384, ");
    assert_contains(stats, ", \"instructions_covered\": 12}\n");
    const char *launches = read_text(profile);
    assert_contains(launches, "}\n{\"kernel\": \"gather\", \"blocks\": 1, \"block_threads\": 32, ");
    assert_contains(launches, "\"global_sectors\": 16, ");
    assert_string_equal(read_text(coverage),
                        "{\"kernel\": \"gather\", \"seed\": 7, \"instructions\": 13, "
                        "\"missed_lines\": [4]}\n");
}

TEST(devices_are_separate) {
    setenv("SIMGPU_DEVICES", "2", true);
    setenv("SIMGPU_MEMORY", "1000", true);
    CUdeviceptr first, second;
    open_context(0);
    assert_ok(cuMemAlloc(&first, 600));
    assert_int_equal(cuMemAlloc(&second, 600), CUDA_ERROR_OUT_OF_MEMORY);
    size_t free_bytes, total;
    assert_ok(cuMemGetInfo(&free_bytes, &total));
    assert_true(free_bytes == 400 && total == 1000);

    open_context(1);
    assert_ok(cuMemAlloc(&second, 600));
    assert_ok(cuMemsetD8Async(first, 0, 1, NULL));
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_finding("out-of-bounds", "on another device");
    open_context(0);
    assert_ok(cuCtxSynchronize());
}

TEST(devices_can_be_hidden) {
    setenv("SIMGPU_DEVICES", "0", true);
    assert_int_equal(cuInit(0), CUDA_ERROR_NO_DEVICE);
    setenv("SIMGPU_DEVICES", "3", true);
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    assert_int_equal(cuInit(0), CUDA_ERROR_NO_DEVICE);
    setenv("CUDA_VISIBLE_DEVICES", "GPU-51322073-696d,0,7,1", true);
    assert_ok(cuInit(0));

    int count;
    CUuuid uuid;
    char name[16];
    assert_ok(cuDeviceGetCount(&count));
    assert_int_equal(count, 2);
    assert_ok(cuDeviceGetUuid_v2(&uuid, 0));
    assert_memory_equal(uuid.bytes, "\x51\x32\x20\x73", 4);
    assert_ok(cuDeviceGetName(name, sizeof name, 1));
    assert_string_equal(name, "simulated");
    assert_int_equal(cuDeviceGetName(name, sizeof name, 2), CUDA_ERROR_INVALID_DEVICE);
}

TEST(an_old_device_has_no_code) {
    setenv("SIMGPU_CAPABILITY", "6.1", true);
    open_context(0);
    int minor;
    assert_ok(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0));
    assert_int_equal(minor, 1);
    CUmodule module;
    char log[128] = "";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    assert_int_equal(cuModuleLoadDataEx(&module, simgpu_idioms, 2, options, values),
                     CUDA_ERROR_NO_BINARY_FOR_GPU);
    assert_contains(log, "compute capability");
    assert_int_equal(cuModuleLoadDataEx(&module, "junk", 0, NULL, NULL), CUDA_ERROR_INVALID_IMAGE);
}

TEST(an_old_driver_refuses_new_ptx) {
    setenv("SIMGPU_DRIVER_VERSION", "11040", true);
    int version;
    assert_ok(cuDriverGetVersion(&version));
    assert_int_equal(version, 11040);
    open_context(0);
    CUmodule module;
    assert_int_equal(cuModuleLoadDataEx(&module, simgpu_idioms, 0, NULL, NULL),
                     CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

TEST(errors_have_names) {
    const char *name;
    assert_ok(cuGetErrorName(CUDA_ERROR_ILLEGAL_ADDRESS, &name));
    assert_string_equal(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
    assert_int_equal(cuGetErrorString((CUresult)998, &name), CUDA_ERROR_INVALID_VALUE);
    assert_null(name);
}

static void refuse_setting(const void *assignment) {
    putenv((char *)assignment);
    assert_int_equal(cuInit(0), CUDA_ERROR_INVALID_VALUE);
}

TEST(malformed_settings_are_named) {
    static const char *const assignments[] = {
        "SIMGPU_SEED=-1",          "SIMGPU_DEVICES=17",           "SIMGPU_MEMORY=1G",
        "SIMGPU_CAPABILITY=80",    "SIMGPU_FAULT=cuInit",         "SIMGPU_FAULT=cuInit@0=1",
        "SIMGPU_FAULT=cuInit=die", "SIMGPU_FAULT=cuMemAlloc_v2=2"};
    for (size_t i = 0; i < COUNT_OF(assignments); i++) {
        struct child child = run_child(refuse_setting, assignments[i]);
        assert_child_passed(&child);
        assert_contains(child.output, strchr(assignments[i], '=') + 1);
    }
}

TEST(faults_hit_the_numbered_calls) {
    setenv("SIMGPU_FAULT", "*@1=304,cuMemAlloc@2=2,cuMemAlloc@4+=801,cuMemFree=700", true);
    assert_int_equal(cuInit(0), CUDA_ERROR_OPERATING_SYSTEM);
    open_context(0);
    CUdeviceptr address;
    static const int expected[] = {0, 2, 0, 801, 801};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(cuMemAlloc(&address, 1), expected[i]);
    assert_ok(cuCtxSynchronize());
    assert_int_equal(cuMemFree(address), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    assert_int_equal(read_counters().findings, 0);
}

static void crash_once(const void *marker) {
    setenv("SIMGPU_FAULT", "cuInit=crash", true);
    setenv("SIMGPU_FAULT_ONCE", marker, true);
    open_context(0);
}

TEST(a_crash_can_spare_the_next_process) {
    char marker[] = "/tmp/simgpu-XXXXXX";
    assert_int_equal(close(mkstemp(marker)), 0);
    assert_int_equal(unlink(marker), 0);
    struct child first = run_child(crash_once, marker), second = run_child(crash_once, marker);
    assert_int_equal(unlink(marker), 0);
    assert_true(WIFSIGNALED(first.status) && WTERMSIG(first.status) == SIGSEGV);
    assert_child_passed(&second);
}

TEST(hang_until_an_alarm) {
    setenv("SIMGPU_FAULT", "cuInit=hang", true);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
    cuInit(0);
}

TEST(a_hung_call_does_not_return) {
    struct child child = run_child(hang_until_an_alarm, NULL);
    assert_true(WIFSIGNALED(child.status) && WTERMSIG(child.status) == SIGALRM);
}

int main(void) {
    const struct isolated tests[] = {
        ISOLATED(counters_follow_the_access_pattern),
        ISOLATED(caches_last_for_a_block_and_for_a_launch),
        ISOLATED(kernels_can_be_left_out),
        ISOLATED(counters_are_written_to_files),
        ISOLATED(devices_are_separate),
        ISOLATED(devices_can_be_hidden),
        ISOLATED(an_old_device_has_no_code),
        ISOLATED(an_old_driver_refuses_new_ptx),
        ISOLATED(errors_have_names),
        ISOLATED(malformed_settings_are_named),
        ISOLATED(faults_hit_the_numbered_calls),
        ISOLATED(a_crash_can_spare_the_next_process),
        ISOLATED(a_hung_call_does_not_return),
    };
    return run_isolated(tests, COUNT_OF(tests));
}
