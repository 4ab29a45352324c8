#include "support/test.h"

#include <stdlib.h>

static uint64_t state;

/* GPUD_TEST_FILTER, a pattern such as "*_on_gpu", picks the tests to run. */
__attribute__((constructor)) static void filter_tests(void) {
    cmocka_set_test_filter(getenv("GPUD_TEST_FILTER"));
}

void test_abandon(const char *file, int line) {
    _fail(file, line);
    abort();
}

void skip_for_want_of_cuda(void) {
    print_message("skipped: this build has no GPU code, for want of a CUDA toolkit\n");
    skip();
}

void random_seed(uint64_t seed) {
    const char *shift = getenv("GPUD_TEST_SEED");
    state = seed + ((shift ? strtoull(shift, NULL, 10) : 0) << 32);
}

/* SplitMix64. */
uint64_t random_bits(void) {
    uint64_t z = state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

int64_t random_int(int64_t least, int64_t most) {
    return least + (int64_t)(random_bits() % (uint64_t)(most - least + 1));
}

double random_real(double least, double bound) {
    return least + (bound - least) * (double)(random_bits() >> 11) * 0x1p-53;
}
