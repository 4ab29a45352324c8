/* Structs that begin with their size, between callers and libraries of different versions. */
#include "support/test.h"

#include "base/sized.h"

/* A struct as it would be after growing twice; each version ends with its own member. */
struct grown {
    uint32_t size, first, second, third;
};

enum { FIRST = 8, SECOND = 12, THIRD = 16, UNTOUCHED = 99 };

static void a_write_stays_within_the_callers_size(void **state) {
    (void)state;
    const struct grown ours = {SECOND, 1, 2, 3};
    const struct grown wants[] = {
        {FIRST, UNTOUCHED, UNTOUCHED, UNTOUCHED},
        {SECOND, UNTOUCHED, 2, UNTOUCHED},
        {THIRD, UNTOUCHED, 2, 0},
    };
    for (size_t i = 0; i < COUNT_OF(wants); i++) {
        struct grown theirs = {wants[i].size, UNTOUCHED, UNTOUCHED, UNTOUCHED};
        sized_write_later_members(&theirs, &ours, SECOND, FIRST);
        assert_memory_equal(&theirs, &wants[i], sizeof theirs);
    }
}

static void a_read_stays_within_both_sizes(void **state) {
    (void)state;
    for (uint32_t given = FIRST; given <= THIRD; given += 4) {
        struct error error;
        struct grown theirs = {given, 1, 2}, ours = {.third = UNTOUCHED};
        assert_int_equal(sized_read(&ours, SECOND, FIRST, &theirs, "grown", &error), GPUD_OK);
        struct grown want = {given, 1, given == FIRST ? 0 : 2, UNTOUCHED};
        assert_memory_equal(&ours, &want, sizeof want);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_stays_within_the_callers_size),
        cmocka_unit_test(a_read_stays_within_both_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
