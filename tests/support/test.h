/* cmocka, with the headers that it needs first, and a seeded generator. */
#ifndef GPUD_TESTS_TEST_H
#define GPUD_TESTS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#undef fail /* The name is taken by base/error.h. */
#undef fail_msg
#define fail_msg(...) \
    (print_error(__VA_ARGS__), print_error("\n"), test_abandon(__FILE__, __LINE__))

__attribute__((noreturn)) void test_abandon(const char *file, int line);

void skip_for_want_of_cuda(void);

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define assert_contains(text, part) \
    (strstr(text, part) ? (void)0 : fail_msg("\"%s\" lacks \"%s\"", text, part))

/* Starts the sequence for one test. GPUD_TEST_SEED, if set, shifts every seed. */
void random_seed(uint64_t seed);

uint64_t random_bits(void);
int64_t random_int(int64_t least, int64_t most); /* Both included. */
double random_real(double least, double bound);

#define RANDOM_PICK(array) ((array)[random_int(0, (int64_t)COUNT_OF(array) - 1)])

#endif
