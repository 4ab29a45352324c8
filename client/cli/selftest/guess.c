/* Finds examples for an operator that has none, by trying random ones. */
#include "client/cli/selftest/selftest.h"
#include "kernels/examples/recipe.h"

enum { MAX_GUESSES = 2000 };

static gpud_status try_guess(struct subject *subject, const char *pattern) {
    static const size_t sizes[] = {0, BATCH_BYTES, USUAL_BYTES};
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < COUNT_OF(sizes); i++) {
        struct example example;
        struct call call = {0};
        bool is_read = example_read(&example, subject->schema, pattern, 0, sizes[i]);
        status = !is_read || !example_fill(&example, i) ? GPUD_INVALID
                 : subject->oracle[0] ? subject_run_oracle(subject, &example, &call)
                                      : subject_run(subject, subject->tested, &example, &call);
        call_free(&call);
        example_free(&example);
    }
    return status;
}

const char *const *selftest_guess(struct subject *subject) {
    static char texts[GPUD_MAX_EXAMPLES][EXAMPLE_TEXT_BYTES];
    static const char *patterns[GPUD_MAX_EXAMPLES + 1];
    uint64_t state = subject->seed;
    for (size_t count = 0, guesses = 0; count < GPUD_MAX_EXAMPLES && guesses < MAX_GUESSES;
         guesses++) {
        example_guess(subject->schema, &state, texts[count]);
        gpud_status status = try_guess(subject, texts[count]);
        if (status == GPUD_INVALID || status == GPUD_TOO_LARGE)
            continue;
        patterns[count] = texts[count];
        count++;
        if (status)
            break; /* The test proper reports it. */
    }
    return patterns;
}
