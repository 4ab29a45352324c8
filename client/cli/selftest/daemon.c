/* What selftest asks of the daemon itself. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/selftest/selftest.h"

enum { COMMAND_SECONDS = 60, LOOKS = 20, LOOK_MS = 10, PLANNED_BYTES = 16 << 10 };

/* Quotes within a string are escaped, so text from a user cannot match a member. */
static size_t count_in_status(gpud_client *client, const char *const *members) {
    char *status;
    size_t count = 0;
    if (gpud_report(client, "status.json", &status))
        return 0;
    for (; *members; members++) {
        for (const char *at = status; (at = strstr(at, *members)); at++)
            count++;
    }
    gpud_free(status);
    return count;
}

size_t selftest_count_gpus(gpud_client *client) {
    return count_in_status(client,
                           (const char *[]){"\"kind\": \"gpu\", \"state\": \"ready\"",
                                            "\"kind\": \"gpu\", \"state\": \"asleep\"",
                                            "\"kind\": \"gpu\", \"state\": \"starting\"", NULL});
}

/* The daemon may need a moment to see that this program's other connections have closed. */
static bool is_alone(gpud_client *client) {
    for (int look = 0; look < LOOKS; look++) {
        if (count_in_status(client, (const char *[]){"\"clients\": 1,", NULL}))
            return true;
        poll(NULL, 0, LOOK_MS);
    }
    return false;
}

static bool restart(gpud_client *client, struct score *score) {
    /* Ctrl-C must not leave the daemon drained. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    gpud_status status = gpud_command(client, "drain", COMMAND_SECONDS);
    if (status)
        conclude(score, status == GPUD_INVALID ? GRADE_UNTESTED : GRADE_FAILED, "%s", gpud_error());
    if (status != GPUD_INVALID && gpud_command(client, "resume", COMMAND_SECONDS))
        conclude(score, GRADE_FAILED, "no GPU came back: %s", gpud_error());
    sigprocmask(SIG_SETMASK, &before, NULL);
    return score->grade == GRADE_PASSED;
}

static bool run_nufft(gpud_client *client, gpud_place place, const struct example *example,
                      struct call *call, struct score *score) {
    const char *op = place == GPUD_ON_GPU ? "nufft" : "nufft.reference";
    if (call_build(call, client, place, op, example) || call_run(call))
        return conclude(score, GRADE_FAILED, "%s did not run: %s", op, gpud_error());
    return true;
}

/* The new worker must get the regions, the constant and the plan that the old one had. */
static void check_across_restart(gpud_client *client, const gpud_schema *schema,
                                 const struct example *example, struct score *score) {
    struct call want = {0}, before = {0}, after = {0};
    char difference[256];
    if (run_nufft(client, GPUD_ON_LOCAL, example, &want, score) &&
        run_nufft(client, GPUD_ON_GPU, example, &before, score) && restart(client, score) &&
        run_nufft(client, GPUD_ON_GPU, example, &after, score) &&
        !calls_agree(&after, &want, schema, &example->tolerance, score, difference))
        conclude(score, GRADE_FAILED, "afterwards, nufft's %s", difference);
    score->largest_bytes = score->cases ? example->bytes : 0;
    call_free(&want);
    call_free(&before);
    call_free(&after);
}

struct score selftest_restart(gpud_client *client, uint64_t seed, bool is_asked) {
    struct score score = {GRADE_PASSED};
    if (!is_asked && !is_alone(client)) {
        conclude(&score, GRADE_UNTESTED,
                 "the daemon has other clients; --restart would disturb them");
        return score;
    }
    const gpud_schema *schema;
    struct example example = {0};
    gpud_tensor constant = {0};
    if (gpud_describe(client, GPUD_ON_LOCAL, "nufft", &schema) ||
        !example_read(&example, schema, schema->examples[0], 0, PLANNED_BYTES) ||
        !example_fill(&example, seed) || gpud_constant(&example.inputs[1], &constant)) {
        conclude(&score, GRADE_FAILED, "%s", *example.problem ? example.problem : gpud_error());
    } else {
        free(example.inputs[1].data);
        example.inputs[1].data = constant.data;
        check_across_restart(client, schema, &example, &score);
        example.inputs[1].data = NULL;
    }
    gpud_free(constant.data);
    example_free(&example);
    return score;
}
