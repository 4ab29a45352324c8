/* Times a short loop that stands in for the operators. Part of it speeds up with wider vectors, as
 * their arithmetic does, and part does not, like their addressing and memory traffic. */
#include "kernels/runtime/cpu_speed.h"

#include <math.h>
#include <stdatomic.h>
#include <time.h>

#include "kernels/runtime/backend.h"

enum {
    TRIALS = 8,             /* The best counts, since an interruption only ever adds time. */
    VECTOR_BYTES = 1 << 20, /* What the vector loop works through. */
    SCALAR_STEPS = 4096,
    CHAINS = 8,          /* Independent sums, enough to hide the latency of an addition. */
    STEPS_PER_OCTAVE = 4 /* Rounding to these makes most processes of a machine agree. */
};

/* One trial on the CPU whose scale is 1. */
#define UNIT_NANOSECONDS 8200.0

/* The references that GPUD_ISA=scalar runs are about this much slower than the baseline's code. */
#define SCALAR_SLOWDOWN 8.0

/* The compiler cannot see through this, so it neither removes nor shortens the loops. */
#define OPAQUE(value, constraint) __asm__ volatile("" : "+" constraint(value))
#ifdef __x86_64__
#define VECTOR_REGISTER "v"
#else
#define VECTOR_REGISTER "w"
#endif

/* Written out, so that the sums stay in registers whatever the optimisation level. */
#define EACH_CHAIN(apply) apply(a) apply(b) apply(c) apply(d) apply(e) apply(f) apply(g) apply(h)
#define DECLARE_CHAIN(name) vector name = {0};
#define ADVANCE_CHAIN(name) \
    (name) += 1.0f;         \
    OPAQUE(name, VECTOR_REGISTER);

#define VECTOR_LOOP(bytes)                                            \
    do {                                                              \
        typedef float vector __attribute__((vector_size(bytes)));     \
        EACH_CHAIN(DECLARE_CHAIN)                                     \
        for (int at = 0; at < VECTOR_BYTES; at += CHAINS * (bytes)) { \
            EACH_CHAIN(ADVANCE_CHAIN)                                 \
        }                                                             \
    } while (0)

static void vector_loop_baseline(void) {
    VECTOR_LOOP(16);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static void vector_loop_avx2(void) {
    VECTOR_LOOP(32);
}

__attribute__((target("avx512f"))) static void vector_loop_avx512(void) {
    VECTOR_LOOP(64);
}
#endif

static void vector_loop(gpud_isa isa) {
#ifdef __x86_64__
    if (isa >= GPUD_ISA_AVX2) {
        (isa == GPUD_ISA_AVX2 ? vector_loop_avx2 : vector_loop_avx512)();
        return;
    }
#endif
    (void)isa;
    vector_loop_baseline();
}

static void scalar_loop(void) {
    uint32_t value = 3;
    for (int i = 0; i < SCALAR_STEPS; i++) {
        value *= value;
        OPAQUE(value, "r");
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

static double measure(void) {
    struct error ignored;
    const struct backend *cpu = cpu_backend(&ignored);
    gpud_isa isa = cpu ? cpu->isa : GPUD_ISA_BASELINE;
    double best = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        double start = now();
        vector_loop(isa);
        scalar_loop();
        best = fmin(best, now() - start);
    }
    /* A clock too coarse for a trial gives 0, which says nothing about the CPU. */
    double scale = best > 0 ? best / UNIT_NANOSECONDS : 1;
    if (isa == GPUD_ISA_SCALAR)
        scale *= SCALAR_SLOWDOWN;
    return exp2(round(log2(scale) * STEPS_PER_OCTAVE) / STEPS_PER_OCTAVE);
}

double cpu_cost_scale(void) {
    static _Atomic double known;
    double scale = atomic_load(&known);
    if (scale != 0)
        return scale;
    /* Threads that come at once each measure, and all take the first result. */
    double measured = measure();
    return atomic_compare_exchange_strong(&known, &scale, measured) ? measured : scale;
}
