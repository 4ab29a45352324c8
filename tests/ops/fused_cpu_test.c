/* The fused operator's SIMD code against its reference. */
#include "fused_programs.h"

static void random_programs_agree(void **state) {
    static struct drawn_program drawn;
    random_seed(1);
    for (int i = 0; i < 1500; i++)
        op_check(state, draw_program(&drawn, i % 50 == 0 ? 150000 : i % 2 ? 5000 : 200));
}

int main(void) {
    const struct CMUnitTest tests[] = {OP_TEST(random_programs_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
