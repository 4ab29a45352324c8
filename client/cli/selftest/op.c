/* Compares one operator with its oracle: alone, in a chain, in a batch and at growing sizes. */
#include <poll.h>
#include <string.h>

#include "client/cli/clock.h"
#include "client/cli/selftest/selftest.h"

enum {
    LARGEST_BYTES = 32 << 20,
    BATCH_SIZE = 6,
    NAME_BYTES = sizeof((gpud_result){0}).device_name
};

/* A call grows fourfold while it takes less than this, so that a slow device ends soon too. */
#define QUICK_SECONDS 0.03

struct trial {
    struct subject *subject;
    const char *const *patterns;
    uint64_t seed; /* Of the next case. */
    char devices[MAX_TESTED_GPUS][NAME_BYTES];
    bool has_left_out_cases;
};

static bool has_examples(const struct subject *subject) {
    return subject->schema->examples && subject->schema->examples[0];
}

static bool fail_case(struct subject *subject, const struct example *example, const char *how,
                      const char *what) {
    return conclude(&subject->score, GRADE_FAILED, "%.140s: %.512s; with %.800s", how, what,
                    example->text);
}

/* Guessed arguments may be refused for their data, as long as the oracle agrees. */
static bool excuse(struct subject *subject, const struct example *example, gpud_status status,
                   const char *how) {
    char error[512];
    snprintf(error, sizeof error, "%s", gpud_error());
    struct call call = {0};
    bool is_excused =
        status == GPUD_INVALID && !has_examples(subject) &&
        (!subject->oracle[0] || subject_run_oracle(subject, example, &call) == status);
    call_free(&call);
    return is_excused || fail_case(subject, example, how, error);
}

static bool judge(struct subject *subject, const struct example *example, const struct call *got,
                  const char *manner) {
    if (!subject->oracle[0])
        return true;
    struct call want;
    char difference[256], how[2 * NAME_BYTES];
    snprintf(how, sizeof how, "%son %s", manner, got->result.device_name);
    bool agrees = false;
    if (subject_run_oracle(subject, example, &want))
        fail_case(subject, example, "its oracle failed", gpud_error());
    else if (!(agrees = calls_agree(got, &want, subject->schema, &example->tolerance,
                                    &subject->score, difference)))
        fail_case(subject, example, how, difference);
    call_free(&want);
    if (agrees && example->bytes > subject->score.largest_bytes)
        subject->score.largest_bytes = example->bytes;
    return agrees;
}

static bool make(struct trial *trial, const char *pattern, size_t form, size_t bytes,
                 struct example *example) {
    const gpud_schema *schema = trial->subject->schema;
    uint64_t seed = (uint64_t)(0x1p53 * example_random(&trial->seed));
    if (example_read(example, schema, pattern, form, bytes) && example_fill(example, seed))
        return true;
    example_free(example);
    return conclude(&trial->subject->score, GRADE_FAILED, "an example is not valid: %s; in %.800s",
                    example->problem, pattern);
}

static bool has_seen(const struct trial *trial, const char *device) {
    for (size_t i = 0; i < trial->subject->score.devices; i++) {
        if (strcmp(trial->devices[i], device) == 0)
            return true;
    }
    return false;
}

static bool check_alone(struct trial *trial, const char *pattern, size_t form, size_t bytes) {
    struct subject *subject = trial->subject;
    struct example example;
    struct call call;
    if (!make(trial, pattern, form, bytes, &example))
        return false;
    gpud_status status = subject_run(subject, subject->tested, &example, &call);
    /* The examples are this program's, and later ones may have dtypes that the daemon lacks. */
    bool is_too_new = status == GPUD_UNAVAILABLE && pattern != trial->patterns[0] &&
                      strstr(gpud_error(), "older than this client's");
    trial->has_left_out_cases |= is_too_new;
    bool passed = is_too_new || (status ? excuse(subject, &example, status, "it did not run")
                                        : judge(subject, &example, &call, ""));
    /* Larger calls may go to a GPU that has not had the others. */
    if (passed && !status && bytes <= USUAL_BYTES && !has_seen(trial, call.result.device_name) &&
        subject->score.devices < MAX_TESTED_GPUS)
        memcpy(trial->devices[subject->score.devices++], call.result.device_name, NAME_BYTES);
    call_free(&call);
    example_free(&example);
    return passed;
}

/* Returns whether `op` takes the first output as input `fed`. If so, the chain must give the same
 * bits as the two calls. With `fed` past the inputs, the second step just repeats the first. */
static bool try_chain(struct subject *subject, const struct example *first,
                      const struct call *alone, const char *op, size_t fed) {
    struct example second = {.input_count = 1};
    if (op == subject->tested)
        second = *first;
    if (fed < second.input_count)
        second.inputs[fed] = alone->outputs[0];
    struct call apart, chain = {0};
    gpud_status status = subject_run(subject, op, &second, &apart);
    bool is_taken = status != GPUD_INVALID;
    if (!status)
        status = call_build(&chain, subject->client, subject->place, subject->tested, first);
    if (!status)
        status = call_extend(&chain, subject->client, subject->place, op, &second, fed);
    if (!status)
        status = call_run(&chain);
    if (is_taken && status)
        fail_case(subject, first, "a chain did not run", gpud_error());
    else if (is_taken && subject->schema->flags & GPUD_OP_VARIES)
        judge(subject, first, &chain, "in a chain ");
    else if (is_taken && !strcmp(chain.result.device_name, apart.result.device_name) &&
             !calls_are_identical(&chain, &apart))
        fail_case(subject, first, "a chain gave other bits than two calls, the second being", op);
    call_free(&apart);
    call_free(&chain);
    return is_taken;
}

static bool check_chain(struct trial *trial) {
    struct subject *subject = trial->subject;
    struct example example;
    struct call alone;
    if (!make(trial, trial->patterns[0], 0, BATCH_BYTES, &example))
        return false;
    gpud_status status = subject_run(subject, subject->tested, &example, &alone);
    bool is_done = status != GPUD_OK, is_on_gpu = subject->place == GPUD_ON_GPU;
    if (status)
        excuse(subject, &example, status, "it did not run");
    if (!is_done && !(subject->schema->flags & GPUD_OP_VARIES))
        is_done = try_chain(subject, &example, &alone, is_on_gpu ? "gelu" : "gelu.cpu", 0) ||
                  try_chain(subject, &example, &alone, is_on_gpu ? "fft" : "fft.cpu", 0) ||
                  try_chain(subject, &example, &alone, subject->tested, 0);
    if (!is_done)
        try_chain(subject, &example, &alone, subject->tested, SIZE_MAX);
    call_free(&alone);
    example_free(&example);
    return subject->score.grade != GRADE_FAILED;
}

/* The calls differ in their data alone, so that the daemon may join them. */
static bool check_batch(struct trial *trial) {
    static struct example examples[BATCH_SIZE];
    static struct call calls[BATCH_SIZE];
    struct subject *subject = trial->subject;
    gpud_request *requests[BATCH_SIZE];
    gpud_status status = GPUD_OK;
    size_t count = 0;
    while (!status && count < BATCH_SIZE &&
           make(trial, trial->patterns[0], 0, BATCH_BYTES, &examples[count])) {
        struct call *call = &calls[count];
        status =
            call_build(call, subject->client, subject->place, subject->tested, &examples[count]);
        status = status ? status : call_seal(call);
        requests[count++] = call->request;
    }
    bool passed = subject->score.grade != GRADE_FAILED;
    if (passed && (status || gpud_submit(requests, count, NULL)))
        passed = fail_case(subject, examples, "a batch did not start", gpud_error());
    for (size_t i = 0; i < count; i++) {
        if (passed && (status = gpud_wait(requests[i], -1, &calls[i].result)))
            passed = excuse(subject, &examples[i], status, "a batch did not run");
        else if (passed)
            passed = judge(subject, &examples[i], &calls[i], "in a batch ");
        call_free(&calls[i]);
        example_free(&examples[i]);
    }
    return passed;
}

static bool check_everything(struct trial *trial) {
    trial->seed = trial->subject->seed;
    for (const char *const *pattern = trial->patterns; *pattern; pattern++) {
        for (size_t form = 0, count = example_forms(*pattern); form < count; form++) {
            size_t bytes = USUAL_BYTES - (size_t)(0.5 * USUAL_BYTES * example_random(&trial->seed));
            if (!check_alone(trial, *pattern, form, 0) ||
                !check_alone(trial, *pattern, form, bytes))
                return false;
        }
    }
    if (!check_chain(trial) || !check_batch(trial))
        return false;
    double seconds = 0;
    for (size_t bytes = (size_t)4 * USUAL_BYTES;
         has_examples(trial->subject) && bytes <= LARGEST_BYTES && seconds < QUICK_SECONDS;
         bytes *= 4) {
        double start = clock_now();
        if (!check_alone(trial, trial->patterns[0], 0, bytes))
            return false;
        seconds = clock_now() - start;
    }
    return true;
}

static bool has_variant(struct subject *subject, const char *suffix, char name[96]) {
    const gpud_schema *schema;
    snprintf(name, 96, "%s.%s", subject->name, suffix);
    if (gpud_describe(subject->client, subject->oracle_place, name, &schema) == GPUD_OK)
        return true;
    *name = '\0';
    return false;
}

/* On a CPU the tuned code is named, since under GPUD_ISA=scalar the operator is its reference. */
static void choose_oracle(struct subject *subject) {
    const gpud_schema *schema;
    bool is_here = gpud_describe(subject->client, GPUD_ON_LOCAL, subject->name, &schema) == GPUD_OK;
    subject->oracle_place = is_here ? GPUD_ON_LOCAL : GPUD_ON_DAEMON;
    bool has_reference = has_variant(subject, "reference", subject->oracle);
    if (subject->place == GPUD_ON_GPU && !has_reference)
        has_variant(subject, "cpu", subject->oracle);
    if (subject->place != GPUD_ON_GPU && has_variant(subject, "cpu", subject->tested))
        return;
    if (subject->place != GPUD_ON_GPU)
        subject->oracle[0] = '\0';
    snprintf(subject->tested, sizeof subject->tested, "%s", subject->name);
}

/* The daemon gives a new connection the GPU that has been idle longest, and then keeps it there. */
static bool move_to_another_gpu(struct trial *trial) {
    struct subject *subject = trial->subject;
    for (size_t attempt = 0; attempt < 4 * subject->gpu_count; attempt++) {
        float x = 0, y;
        gpud_result result = {sizeof result};
        gpud_client *client = NULL;
        poll(NULL, 0, 2); /* Its clock counts milliseconds. */
        if (!gpud_client_open(subject->socket, &client) &&
            !gpud_run(client, "gelu", &(gpud_tensor){&x, GPUD_F32}, 1, NULL, 0,
                      &(gpud_tensor){&y, GPUD_F32}, 1,
                      &(gpud_options){sizeof(gpud_options), .place = GPUD_ON_GPU}, &result) &&
            !has_seen(trial, result.device_name)) {
            subject->client = client;
            return true;
        }
        gpud_client_close(client);
    }
    return false;
}

static void check_on_every_device(struct subject *subject) {
    const char *const *examples = subject->schema->examples;
    struct trial trial = {subject, has_examples(subject) ? examples : selftest_guess(subject)};
    struct score *score = &subject->score;
    if (!trial.patterns[0]) {
        conclude(score, GRADE_UNTESTED, "it has no examples, and refuses guessed arguments");
        return;
    }
    check_everything(&trial);
    for (size_t round = 1; subject->place == GPUD_ON_GPU && round < subject->gpu_count &&
                           score->grade != GRADE_FAILED && move_to_another_gpu(&trial);
         round++) {
        check_everything(&trial);
        gpud_client_close(subject->client);
    }
    if (score->grade == GRADE_FAILED)
        return;
    if (!subject->oracle[0])
        conclude(score, GRADE_UNTESTED, "it runs, but has no other code to compare with");
    else if (score->cases == 0)
        conclude(score, GRADE_UNTESTED, "its outputs had no elements");
    else if (trial.patterns != examples)
        conclude(score, GRADE_PASSED, "it has no examples, so its arguments were guessed");
    else if (trial.has_left_out_cases)
        conclude(score, GRADE_PASSED,
                 "the daemon is older, so the cases that it lacks were left out");
}

void selftest_operator(struct subject *subject) {
    if (gpud_describe(subject->client, subject->place, subject->name, &subject->schema)) {
        conclude(&subject->score, GRADE_FAILED, "%s", gpud_error());
        return;
    }
    choose_oracle(subject);
    check_on_every_device(subject);
}
