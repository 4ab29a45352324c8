/* Every operator's CPU code, while its inputs and outputs change under it. A timer's signal makes
 * the changes, so they land between any two instructions however few cores there are. A value that
 * is checked and then loaded again ends in an inaccessible page, or in the sanitizer. */
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>
#include <ucontext.h>

#include "base/machine.h"
#include "faults/mutable_call.h"
#include "kernels/runtime/backend.h"

enum { MUTABLE_CALLS = 6, STEPS = 40, LONGEST_PAUSE_NANOSECONDS = 30000 };

#ifdef SANITIZED
enum { CHANGES = 30 };
#else
enum { CHANGES = 100 };
#endif

static struct mutable_call subject;
static gpud_tensor inputs[CASE_OPERANDS], outputs[CASE_OPERANDS];
static timer_t timer;
static atomic_int changes_left, steps;

static void arm(uint64_t random) {
    long pause = (long)(LONGEST_PAUSE_NANOSECONDS / 3 + random % LONGEST_PAUSE_NANOSECONDS);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = pause}, NULL);
}

/* Interrupts seldom fall between two quick instructions, so on x86 each is followed by single
 * steps. Returns whether one more follows. */
static bool set_stepping(ucontext_t *context, bool is_on) {
#ifdef __x86_64__
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];
    *flags = is_on ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
    return is_on;
#else
    (void)context, (void)is_on;
    return false;
#endif
}

/* Among single steps half of the changes restore the original, or the first check would end the
 * run. */
static void on_signal(int signal, siginfo_t *details, void *context) {
    (void)details;
    static int steps_left;
    static bool is_honest;
    steps_left = signal == SIGALRM ? steps : steps_left - 1;
    bool was_honest = is_honest && signal == SIGTRAP;
    is_honest = steps_left > 0 && random_bits() % 2;
    if (!is_honest)
        mutable_call_rewrite(&subject, inputs, outputs, random_bits());
    else if (!was_honest)
        mutable_call_load(&subject, ORIGINAL, inputs);
    if (!set_stepping(context, steps_left > 0) && --changes_left > 0)
        arm(random_bits());
}

static void run_while_changing(struct backend *cpu) {
    struct error error;
    changes_left = CHANGES;
    arm(0);
    while (changes_left > 0) {
        mutable_call_load(&subject, ORIGINAL, inputs);
        gpud_status status = drawn_call_run(&subject.call, inputs, outputs, cpu, &error);
        if (status != GPUD_OK && status != GPUD_INVALID)
            fail_msg("%s", error.message);
        if (changes_left % 2)
            plan_cache_clear(cpu->plans);
    }
    /* Whatever plans those runs left must be true to their keys. */
    mutable_call_load(&subject, ORIGINAL, inputs);
    assert_int_equal(drawn_call_run(&subject.call, inputs, outputs, cpu, &error), GPUD_OK);
    mutable_call_check(&subject, outputs);
}

static void operands_may_change_at_any_instruction(void **state) {
    size_t op = (size_t)*state;
    for (int i = 0; i < MUTABLE_CALLS; i++) {
        random_seed(op * MUTABLE_CALLS + i);
        mutable_call_make(op, i % 3 ? 4000 : 40000, &subject);
        tensors_like(subject.call.inputs, subject.call.input_count, inputs);
        tensors_like(subject.call.outputs, subject.call.output_count, outputs);
        /* The references are slow, and run in a daemon only if GPUD_ISA asks for them. */
        for (gpud_isa isa = i == 1 ? GPUD_ISA_SCALAR : GPUD_ISA_BASELINE; isa <= machine_isa();
             isa++) {
            struct backend cpu = cpu_with(isa, i == 3 ? 3 : 1);
            /* A step is fatal while signals are blocked, as they are when a thread is started. */
            steps = i % 3 ? STEPS : 0;
            run_while_changing(&cpu);
        }
        tensors_free();
    }
}

static int stop_timer(void **state) {
    timer_settime(timer, 0, &(struct itimerspec){0}, NULL);
    return op_check_teardown(state);
}

int main(void) {
    unsetenv("GPUD_PACK_PATH");
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_RESTART | SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGALRM);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGTRAP, &action, NULL);
    if (timer_create(CLOCK_MONOTONIC, NULL, &timer) != 0)
        return 1;
    const struct registry *registry = registry_get();
    int failures = 0;
    for (size_t op = 0; op < registry->count; op++) {
        const struct CMUnitTest tests[] = {{registry->entries[op]->schema.name,
                                            operands_may_change_at_any_instruction, NULL,
                                            stop_timer, (void *)op}};
        failures += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failures != 0;
}
