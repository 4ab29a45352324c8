/* The parts of gpudctl selftest. */
#ifndef GPUDCTL_SELFTEST_H
#define GPUDCTL_SELFTEST_H

#include <stdio.h>

#include "client/cli/arguments.h"
#include "kernels/examples/example.h"

enum { MAX_TESTED_GPUS = 64, NOTE_BYTES = 1536, USUAL_BYTES = 32 << 10, BATCH_BYTES = 2 << 10 };

enum grade { GRADE_PASSED, GRADE_FAILED, GRADE_UNTESTED };

/* Plain data: it comes back from a child through a pipe. */
struct score {
    enum grade grade;
    uint32_t cases;   /* Results that were compared with the oracle's. */
    uint32_t devices; /* That ran them. */
    size_t largest_bytes;
    double worst; /* The largest error, as a fraction of its tolerance. */
    char note[NOTE_BYTES];
};

/* Gives a score its grade and note. Returns false. */
bool conclude(struct score *score, enum grade grade, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* An operator under test. */
struct subject {
    const char *name;
    const char *socket;
    gpud_place place; /* LOCAL, DAEMON for the daemon's CPU, or GPU. */
    size_t gpu_count;
    uint64_t seed;

    gpud_client *client;
    const gpud_schema *schema;
    char tested[96], oracle[96]; /* Names to run. The oracle's is empty if there is none. */
    gpud_place oracle_place;
    struct score score;
};

/* op.c: needs the first group of members, and runs the operator's code. */
void selftest_operator(struct subject *subject);

/* call.c */

struct call {
    gpud_request *request;
    gpud_value values[GPUD_MAX_OPERANDS];
    gpud_tensor outputs[GPUD_MAX_OPERANDS]; /* Of the last step. */
    size_t output_count;
    gpud_result result;
};

/* Builds a request with one step. Whatever the status, the call is to be freed. */
gpud_status call_build(struct call *call, gpud_client *client, gpud_place place, const char *op,
                       const struct example *example);

/* Adds a step, whose input `fed` is the first output so far and whose others are the example's. */
gpud_status call_extend(struct call *call, gpud_client *client, gpud_place place, const char *op,
                        const struct example *example, size_t fed);

/* Asks for the last step's outputs, in memory full of garbage. */
gpud_status call_seal(struct call *call);

/* Seals it, runs it and waits. */
gpud_status call_run(struct call *call);

/* These build a call and run it: `op` where the subject is tested, or its oracle. */
gpud_status subject_run(struct subject *subject, const char *op, const struct example *example,
                        struct call *call);
gpud_status subject_run_oracle(struct subject *subject, const struct example *example,
                               struct call *call);

void call_free(struct call *call);

bool calls_are_identical(const struct call *a, const struct call *b);

/* Raises the score's `worst`. If an output is out of tolerance, says where in `difference`. */
bool calls_agree(const struct call *got, const struct call *want, const gpud_schema *schema,
                 const struct tolerance *tolerance, struct score *score, char difference[256]);

/* guess.c: examples that the operator takes, drawn from its schema. Ends with NULL. */
const char *const *selftest_guess(struct subject *subject);

/* daemon.c */

/* Those that work, or would if they were woken. */
size_t selftest_count_gpus(gpud_client *client);

/* Unless `is_asked`, only while the daemon has no other client. */
struct score selftest_restart(gpud_client *client, uint64_t seed, bool is_asked);

#endif
