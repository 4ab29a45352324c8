/* What the trip to the daemon adds to a large call. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/bench.h"

enum { DEFAULT_BYTES = 64 << 20 };

static size_t length_of(const struct bench *bench) {
    return (bench->bytes ? bench->bytes : DEFAULT_BYTES) / sizeof(float);
}

/* The least that a call on ordinary memory could do: copy in, run, and copy out. */
struct copied_gelu {
    const struct gelu *outer;
    struct gelu *inner;
};

static enum outcome run_with_copies(void *context) {
    const struct copied_gelu *gelu = context;
    size_t bytes = gpud_tensor_bytes(&gelu->outer->input);
    memcpy(gelu->inner->input.data, gelu->outer->input.data, bytes);
    enum outcome outcome = gelu_run(gelu->inner);
    memcpy(gelu->outer->output.data, gelu->inner->output.data, bytes);
    return outcome;
}

static enum outcome copy(void *context) {
    const struct gelu *gelu = context;
    memcpy(gelu->output.data, gelu->input.data, gpud_tensor_bytes(&gelu->input));
    return DONE;
}

static enum outcome compare(struct bench *bench, const char *name, const char *memory,
                            struct gelu *gelu, const char *baseline_name,
                            struct timed_call baseline) {
    char title[64];
    snprintf(title, sizeof title, "%s%s", size_text((double)gpud_tensor_bytes(&gelu->input)).text,
             memory);
    /* The baseline writes the same output, so the check comes first. */
    enum outcome outcome = gelu_run(gelu);
    if (!outcome)
        outcome = gelu_check(gelu);
    if (!outcome && gelu->result.device == GPUD_DEVICE_GPU)
        outcome = warm_up_until_pinned(gelu_run, gelu, 2 * gpud_tensor_bytes(&gelu->input),
                                       USUAL_WARM_UP_SECONDS);
    struct timed_call sides[] = {{gelu_run, gelu, 1}, baseline};
    if (!outcome)
        outcome = measure(title, bench->seconds, sides, COUNT_OF(sides));
    return outcome ? outcome
                   : bench_add(bench, name, title, gelu->result.device_name, sides[0].seconds,
                               baseline_name, sides[1].seconds);
}

static enum outcome time_buffers(struct bench *bench, float *input, float *output) {
    struct gelu local = gelu_new(bench->client, GPUD_ON_LOCAL, input, output, length_of(bench));
    enum outcome outcome =
        compare(bench, "large_local", "", &local, "memcpy", (struct timed_call){copy, &local, 1});
    if (outcome || bench->place == GPUD_ON_LOCAL)
        return outcome;
    struct gelu remote = local;
    remote.options.place = bench->place;
    memset(output, 0xff, gpud_tensor_bytes(&local.output));
    return compare(bench, "large_buffers", " in buffers", &remote, "local call",
                   (struct timed_call){gelu_run, &local, 1});
}

static enum outcome time_ordinary_memory(struct bench *bench, float *input, float *output) {
    size_t length = length_of(bench);
    float *ordinary = calloc(2 * length, sizeof *ordinary);
    if (!ordinary)
        return complain(FAILED, "out of memory");
    struct gelu local = gelu_new(bench->client, GPUD_ON_LOCAL, input, output, length);
    struct gelu remote = gelu_new(bench->client, bench->place, ordinary, ordinary + length, length);
    struct copied_gelu baseline = {&remote, &local};
    enum outcome outcome =
        compare(bench, "large_ordinary", " in ordinary memory", &remote, "local call and 2 memcpy",
                (struct timed_call){run_with_copies, &baseline, 1});
    free(ordinary);
    return outcome;
}

enum outcome bench_large_calls(struct bench *bench) {
    size_t bytes = length_of(bench) * sizeof(float);
    void *input = NULL, *output = NULL;
    enum outcome outcome = outcome_of(gpud_alloc(bytes, &input));
    if (!outcome)
        outcome = outcome_of(gpud_alloc(bytes, &output));
    if (!outcome)
        outcome = time_buffers(bench, input, output);
    if (!outcome && bench->place != GPUD_ON_LOCAL)
        outcome = time_ordinary_memory(bench, input, output);
    gpud_free(input);
    gpud_free(output);
    return outcome;
}
