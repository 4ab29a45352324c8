#include "harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void forget_settings(void) {
    for (char **entry = environ; *entry;) {
        char name[64];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*entry, "="), *entry);
        if (strncmp(name, "SIMGPU_", 7) == 0)
            unsetenv(name);
        else
            entry++;
    }
    unsetenv("CUDA_VISIBLE_DEVICES");
}

static void read_start(int file, char *text, size_t size) {
    ssize_t length = pread(file, text, size - 1, 0);
    text[length > 0 ? length : 0] = '\0';
}

struct child run_child(void (*body)(const void *), const void *argument) {
    int output = memfd_create("output", 0);
    assert_true(output >= 0);
    fflush(NULL);
    pid_t process = fork();
    assert_true(process >= 0);
    if (process == 0) {
        dup2(output, STDERR_FILENO);
        dup2(output, STDOUT_FILENO);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setenv("CMOCKA_TEST_ABORT", "1", true);
        forget_settings();
        setenv("SIMGPU_FINDINGS", scratch_file(), true);
        body(argument);
        _exit(0);
    }
    struct child child = {0};
    assert_int_equal(waitpid(process, &child.status, 0), process);
    read_start(output, child.output, sizeof child.output);
    close(output);
    return child;
}

void assert_child_passed(const struct child *child) {
    if (child->status != 0)
        fail_msg("status %#x: %s", child->status, child->output);
}

static void run_one(void **state) {
    const struct isolated *test = *state;
    struct child child = run_child(test->body, test->argument);
    assert_child_passed(&child);
}

int run_isolated(const struct isolated *tests, size_t count) {
    struct CMUnitTest *units = calloc(count, sizeof *units);
    if (!units)
        return 1;
    for (size_t i = 0; i < count; i++)
        units[i] = (struct CMUnitTest){tests[i].name, run_one, .initial_state = (void *)&tests[i]};
    int failures = _cmocka_run_group_tests("simgpu", units, count, NULL, NULL);
    free(units);
    return failures != 0;
}

CUcontext open_context(int device) {
    CUcontext context = NULL;
    assert_ok(cuInit(0));
    assert_ok(cuDevicePrimaryCtxRetain(&context, device));
    assert_ok(cuCtxSetCurrent(context));
    return context;
}

CUmodule load_module(const void *image) {
    CUmodule module = NULL;
    assert_ok(cuModuleLoadDataEx(&module, image, 0, NULL, NULL));
    return module;
}

CUfunction find_function(CUmodule module, const char *name) {
    CUfunction function = NULL;
    assert_ok(cuModuleGetFunction(&function, module, name));
    return function;
}

CUdeviceptr upload_new(const void *bytes, size_t size) {
    CUdeviceptr address = 0;
    assert_ok(cuMemAlloc(&address, size));
    assert_ok(cuMemcpyHtoDAsync(address, bytes, size, NULL));
    assert_ok(cuStreamSynchronize(NULL));
    return address;
}

void download(void *bytes, CUdeviceptr from, size_t size) {
    assert_ok(cuMemcpyDtoHAsync(bytes, from, size, NULL));
    assert_ok(cuStreamSynchronize(NULL));
}

CUresult launch(CUfunction function, unsigned blocks, unsigned threads, unsigned shared_bytes,
                const void *parameters, size_t size) {
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, (void *)parameters,
                     CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, shared_bytes, NULL, NULL, extra);
}

struct simgpu_counters read_counters(void) {
    struct simgpu_counters totals;
    simgpu_read_counters(&totals);
    return totals;
}

void assert_finding(const char *kind, const char *detail) {
    char start[64];
    snprintf(start, sizeof start, "simgpu: finding: %s: ", kind);
    const char *line = read_text(getenv("SIMGPU_FINDINGS"));
    assert_contains(line, start);
    assert_contains(line, detail);
    assert_int_equal(read_counters().findings, 1);
}

const char *scratch_file(void) {
    static char path[64];
    int file = memfd_create("scratch", 0);
    assert_true(file >= 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    return path;
}

const char *read_text(const char *path) {
    static char text[1 << 16];
    int file = path ? open(path, O_RDONLY) : -1;
    if (file < 0)
        fail_msg("cannot open %s", path ? path : "a file with no name");
    read_start(file, text, sizeof text);
    close(file);
    return text;
}
