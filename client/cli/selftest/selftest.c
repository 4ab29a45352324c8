/* The selftest command: chooses what runs where, and reports. */
#include "client/cli/selftest/selftest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/json.h"
#include "client/cli/child.h"
#include "client/cli/commands.h"
#include "client/cli/packs.h"

#define DEFAULT_SECONDS 120.0

struct selftest {
    gpud_client *client;
    const struct arguments *arguments;
    gpud_place place; /* AUTO only if a daemon is there. */
    size_t gpu_count, fewest_gpus;
    char **names, **daemon_names, **gpu_names;
    int width;
    size_t counts[GRADE_UNTESTED + 1];
};

bool conclude(struct score *score, enum grade grade, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vformat(score->note, sizeof score->note, format, arguments);
    va_end(arguments);
    score->grade = grade;
    return false;
}

static bool is_among(const char *name, char *const *names) {
    while (names && *names && strcmp(*names, name) != 0)
        names++;
    return names && *names;
}

static const char *place_name(gpud_place place) {
    return place == GPUD_ON_GPU ? "gpu" : place == GPUD_ON_LOCAL ? "local" : "daemon";
}

/* The first call checks GPUD_ON, waits for a promised daemon, and fails if the place is missing. */
static enum outcome choose_place(struct selftest *test) {
    float x = 0, y;
    gpud_result result = {sizeof result};
    gpud_options options = {sizeof options, .place = test->arguments->place};
    enum outcome outcome =
        outcome_of(gpud_run(test->client, "gelu", &(gpud_tensor){&x, GPUD_F32}, 1, NULL, 0,
                            &(gpud_tensor){&y, GPUD_F32}, 1, &options, &result));
    if (outcome)
        return outcome;
    const char *setting = getenv("GPUD_ON");
    test->place = options.place ? options.place : GPUD_ON_AUTO;
    for (gpud_place place = GPUD_ON_LOCAL; !options.place && place <= GPUD_ON_GPU; place++) {
        if (setting && strcmp(setting, place_name(place)) == 0)
            test->place = place;
    }
    if (test->place == GPUD_ON_AUTO && gpud_ping(test->client, GPUD_ON_DAEMON, 0)) {
        say("testing this process only: %s", gpud_error());
        test->place = GPUD_ON_LOCAL;
    }
    if (test->place != GPUD_ON_LOCAL && gpud_ping(test->client, GPUD_ON_GPU, 0) == GPUD_OK)
        test->gpu_count = test->fewest_gpus = selftest_count_gpus(test->client);
    else if (test->place != GPUD_ON_LOCAL)
        say("testing the daemon's CPU: %s", gpud_error());
    return DONE;
}

static enum outcome list_operators(struct selftest *test) {
    bool is_local = test->place == GPUD_ON_LOCAL;
    gpud_status status = GPUD_OK;
    if (!is_local)
        status = gpud_list_ops(test->client, GPUD_ON_DAEMON, &test->daemon_names);
    if (!status && test->gpu_count)
        status = gpud_list_ops(test->client, GPUD_ON_GPU, &test->gpu_names);
    if (!status)
        status = gpud_list_ops(test->client, is_local ? GPUD_ON_LOCAL : GPUD_ON_AUTO, &test->names);
    if (status)
        return outcome_of(status);
    const struct list *words = &test->arguments->words;
    for (size_t i = 0; i < words->count; i++) {
        if (!is_among(words->items[i], test->names))
            return refuse_unknown("operator", words->items[i], (const char *const *)test->names,
                                  "see gpudctl ops");
    }
    for (char **name = test->names; *name; name++)
        test->width = (int)strlen(*name) > test->width ? (int)strlen(*name) : test->width;
    return DONE;
}

static void print_row(const struct selftest *test, const char *name, gpud_place place,
                      const struct score *score) {
    static const char *const grades[] = {"passed", "FAILED", "untested"};
    printf("%-*s  %-6s  %s", test->width, name, place_name(place), grades[score->grade]);
    if (score->grade == GRADE_PASSED && score->cases)
        printf("  %7u  %6zu KiB  %5.1f%%", score->cases, (score->largest_bytes + 1023) / 1024,
               100 * score->worst);
    printf("%s%s\n", *score->note ? "  " : "", score->note);
}

static void report(struct selftest *test, const char *kind, const char *name, gpud_place place,
                   const struct score *score) {
    static const char *const grades[] = {"passed", "failed", "untested"};
    bool is_first = !(test->counts[0] + test->counts[1] + test->counts[2]);
    test->counts[score->grade]++;
    if (!(test->arguments->flags & FLAG_JSON)) {
        print_row(test, name, place, score);
        fflush(stdout);
        return;
    }
    printf("%s\n  {\"kind\": \"%s\"", is_first ? "" : ",", kind);
    json_text_member(stdout, "name", name);
    json_text_member(stdout, "place", place_name(place));
    json_text_member(stdout, "result", grades[score->grade]);
    json_count_member(stdout, "cases", score->cases);
    json_count_member(stdout, "devices", score->devices);
    json_count_member(stdout, "largest_bytes", score->largest_bytes);
    printf(", \"worst_error\": %.3g", score->worst);
    json_text_member(stdout, "note", score->note);
    putchar('}');
}

static int test_in_child(FILE *out, const void *context) {
    struct subject subject = *(const struct subject *)context;
    selftest_operator(&subject);
    return fwrite(&subject.score, sizeof subject.score, 1, out) != 1;
}

/* Its CPU code runs in a child, where it can crash or hang. */
static struct score run_child(const struct selftest *test, const char *name, gpud_place place) {
    const struct arguments *arguments = test->arguments;
    struct subject subject = {
        name, arguments->socket, place, test->gpu_count, arguments->seed, test->client};
    double seconds = arguments->flags & FLAG_TIMEOUT ? arguments->timeout : DEFAULT_SECONDS;
    struct child_output output = child_run(test_in_child, &subject, seconds);
    struct score score = {0};
    if (child_take(&output, &score, sizeof score))
        return score;
    if (output.timed_out)
        conclude(&score, GRADE_FAILED, "it took more than %g s (see --timeout)", seconds);
    else if (output.status == -1)
        conclude(&score, GRADE_FAILED, "no process could be started for it");
    else if (WIFSIGNALED(output.status))
        conclude(&score, GRADE_FAILED, "its CPU code crashed (%s)",
                 strsignal(WTERMSIG(output.status)));
    else
        conclude(&score, GRADE_FAILED, "its CPU code exited with status %d",
                 WEXITSTATUS(output.status));
    return score;
}

static void test_operator(struct selftest *test, const char *name) {
    gpud_place place = is_among(name, test->gpu_names)      ? GPUD_ON_GPU
                       : is_among(name, test->daemon_names) ? GPUD_ON_DAEMON
                                                            : GPUD_ON_LOCAL;
    struct score score = {0};
    if (test->place != GPUD_ON_AUTO && place < test->place) {
        conclude(&score, GRADE_UNTESTED,
                 place == GPUD_ON_LOCAL ? "the daemon lacks it" : "it has no GPU code");
        place = test->place;
    } else {
        score = run_child(test, name, place);
    }
    if (place == GPUD_ON_GPU && score.grade == GRADE_PASSED && score.devices < test->fewest_gpus)
        test->fewest_gpus = score.devices;
    report(test, "operator", name, place, &score);
}

static void report_pack_problem(const char *problem, gpud_place place, void *context) {
    struct score score = {0};
    conclude(&score, GRADE_FAILED, "%s", problem);
    report(context, "pack", "a pack", place, &score);
}

static void test_gpus(struct selftest *test) {
    const struct arguments *arguments = test->arguments;
    struct score score = {.devices = (uint32_t)test->fewest_gpus};
    if (test->gpu_count > 1) {
        conclude(&score, test->fewest_gpus < test->gpu_count ? GRADE_UNTESTED : GRADE_PASSED,
                 "each operator that passed ran on %zu of the %zu GPUs", test->fewest_gpus,
                 test->gpu_count);
        report(test, "gpus", "every GPU", GPUD_ON_GPU, &score);
    }
    bool is_asked = arguments->flags & FLAG_RESTART;
    if ((arguments->words.count || test->place == GPUD_ON_LOCAL) && !is_asked)
        return;
    if (test->gpu_count)
        score = selftest_restart(test->client, arguments->seed, is_asked);
    else
        conclude(&score, GRADE_UNTESTED, "no GPU is in use");
    report(test, "restart", "a worker's restart", test->gpu_count ? GPUD_ON_GPU : test->place,
           &score);
}

static enum outcome test_all(struct selftest *test) {
    const struct arguments *arguments = test->arguments;
    const struct list *words = &arguments->words;
    if (arguments->flags & FLAG_JSON)
        printf("{\"version\": \"%s\", \"seed\": %" PRIu64 ", \"checks\": [", gpud_version(),
               arguments->seed);
    else
        printf("%-*s  %-6s  %-6s  %7s  %10s  %s\n", test->width, "Check", "On", "Result", "Cases",
               "Largest", "Worst error, of its tolerance");
    for (size_t i = 0; i < words->count; i++)
        test_operator(test, words->items[i]);
    for (char **name = test->names; !words->count && *name; name++)
        test_operator(test, *name);
    /* What was asked for by name must be shown to work. */
    bool is_short = words->count && test->counts[GRADE_UNTESTED];
    if (!words->count)
        packs_visit_problems(test->client, test->place != GPUD_ON_LOCAL, report_pack_problem, test);
    test_gpus(test);

    const size_t *counts = test->counts;
    if (arguments->flags & FLAG_JSON)
        printf("\n], \"passed\": %zu, \"failed\": %zu, \"untested\": %zu}\n", counts[GRADE_PASSED],
               counts[GRADE_FAILED], counts[GRADE_UNTESTED]);
    else
        printf("\n%zu passed, %zu failed, %zu untested, with --seed %" PRIu64 "\n",
               counts[GRADE_PASSED], counts[GRADE_FAILED], counts[GRADE_UNTESTED], arguments->seed);
    return counts[GRADE_FAILED] || is_short ? FAILED : DONE;
}

enum outcome command_selftest(gpud_client *client, const struct arguments *arguments) {
    struct selftest test = {client, arguments};
    enum outcome outcome = choose_place(&test);
    if (!outcome)
        outcome = list_operators(&test);
    if (!outcome)
        outcome = test_all(&test);
    gpud_free(test.names);
    gpud_free(test.daemon_names);
    gpud_free(test.gpu_names);
    return outcome;
}
