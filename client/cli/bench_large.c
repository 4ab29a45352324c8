/* What the trip to the daemon adds to a large call. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

enum { BYTES = 64 << 20, LENGTH = BYTES / sizeof(float) };

/* The least that a call on ordinary memory could do: copy in, run, and copy out. */
struct copied_gelu {
    const struct gelu *outer;
    struct gelu *inner;
};

static enum outcome run_with_copies(void *context) {
    const struct copied_gelu *gelu = context;
    memcpy(gelu->inner->input.data, gelu->outer->input.data, BYTES);
    enum outcome outcome = gelu_run(gelu->inner);
    memcpy(gelu->outer->output.data, gelu->inner->output.data, BYTES);
    return outcome;
}

static enum outcome copy(void *context) {
    const struct gelu *gelu = context;
    memcpy(gelu->output.data, gelu->input.data, BYTES);
    return DONE;
}

static enum outcome compare(struct bench *bench, const char *name, const char *title,
                            struct gelu *gelu, const char *floor_name, struct contender floor) {
    /* The floor writes the same output, so the check comes first. */
    enum outcome outcome = gelu_run(gelu);
    if (!outcome)
        outcome = gelu_check(gelu);
    struct contender sides[] = {{gelu_run, gelu, 1}, floor};
    if (!outcome)
        outcome = measure(title, bench->seconds, sides, COUNT_OF(sides));
    return outcome ? outcome
                   : bench_add(bench, name, title, gelu->result.device_name, sides[0].seconds,
                               floor_name, sides[1].seconds);
}

static enum outcome time_buffers(struct bench *bench, float *input, float *output) {
    struct gelu local = gelu_new(bench->client, GPUD_ON_LOCAL, input, output, LENGTH);
    enum outcome outcome = compare(bench, "large_local", "64 MiB", &local, "memcpy",
                                   (struct contender){copy, &local, 1});
    if (outcome || bench->place == GPUD_ON_LOCAL)
        return outcome;
    struct gelu remote = local;
    remote.options.place = bench->place;
    memset(output, 0xff, BYTES);
    return compare(bench, "large_buffers", "64 MiB in buffers", &remote, "local call",
                   (struct contender){gelu_run, &local, 1});
}

static enum outcome time_ordinary_memory(struct bench *bench, float *input, float *output) {
    float *ordinary = calloc(2, BYTES);
    if (!ordinary)
        return complain(FAILED, "out of memory");
    struct gelu local = gelu_new(bench->client, GPUD_ON_LOCAL, input, output, LENGTH);
    struct gelu remote = gelu_new(bench->client, bench->place, ordinary, ordinary + LENGTH, LENGTH);
    struct copied_gelu floor = {&remote, &local};
    enum outcome outcome =
        compare(bench, "large_ordinary", "64 MiB in ordinary memory", &remote,
                "local call and 2 memcpy", (struct contender){run_with_copies, &floor, 1});
    free(ordinary);
    return outcome;
}

enum outcome bench_large_calls(struct bench *bench) {
    void *input = NULL, *output = NULL;
    enum outcome outcome = outcome_of(gpud_alloc(BYTES, &input));
    if (!outcome)
        outcome = outcome_of(gpud_alloc(BYTES, &output));
    if (!outcome)
        outcome = time_buffers(bench, input, output);
    if (!outcome && bench->place != GPUD_ON_LOCAL)
        outcome = time_ordinary_memory(bench, input, output);
    gpud_free(input);
    gpud_free(output);
    return outcome;
}
