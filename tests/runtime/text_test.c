/* Messages, suggestions and settings. */
#include "support/test.h"

#include "base/nearest.h"
#include "base/setting.h"

static void text_is_made_printable_and_cut_between_characters(void **state) {
    (void)state;
    static const struct {
        const char *source;
        size_t size;
        const char *want;
    } cases[] = {{"a\nb\x1b[0m\x7f", 64, "a\\x0ab\\x1b[0m\\x7f"},
                 {"caf\xc3\xa9 \xf0\x9f\x98\x80", 64, "caf\xc3\xa9 \xf0\x9f\x98\x80"},
                 {"\xc2\x9b \xc0\x80 \xed\xa0\x80 \xe2\x82", 64,
                  "\\xc2\\x9b \\xc0\\x80 \\xed\\xa0\\x80 \\xe2\\x82"},
                 {"caf\xc3\xa9", 5, "caf"},
                 {"a\n", 5, "a"},
                 {"a", 1, ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[64];
        text_copy(text, cases[i].size, cases[i].source);
        assert_string_equal(text, cases[i].want);
    }
}

static const char *suggestion(const char *typed) {
    static const char *const names[] = {"gelu", "gelu_grad", "euclidean_distance_transform"};
    struct nearest nearest = {typed};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        nearest_offer(&nearest, names[i]);
    return nearest_is_close(&nearest) ? nearest.best : "";
}

static void slips_find_their_name(void **state) {
    (void)state;
    assert_string_equal(suggestion("gleu"), "gelu");
    assert_string_equal(suggestion("GELU-GRAD"), "gelu_grad");
    assert_string_equal(suggestion("distance"), "euclidean_distance_transform");
    assert_string_equal(suggestion("euclidian_distance_trasform"), "euclidean_distance_transform");
    assert_string_equal(suggestion("softmax"), "");
    char endless[1000] = "";
    memset(endless, 'g', sizeof endless - 1);
    assert_string_equal(suggestion(endless), "");
}

static void settings_are_read_strictly(void **state) {
    (void)state;
    struct error error;
    double seconds = 7;
    assert_true(!setting_seconds("T", " \r", &seconds, &error) && seconds == 7);
    assert_true(!setting_seconds("T", " 2.5s\r\n", &seconds, &error) && seconds == 2.5);
    assert_true(!setting_seconds("T", "250 us", &seconds, &error) && seconds == 250e-6);
    assert_true(!setting_seconds("T", "2500ms", &seconds, &error) && seconds == 2.5);
    uint64_t rate = 0;
    assert_true(!setting_rate("R", "12 GB/s", &rate, &error) && rate == UINT64_C(12) << 30);
    assert_int_equal(setting_rate("R", "/s", &rate, &error), GPUD_INVALID);
    assert_int_equal(setting_rate("R", "0", &rate, &error), GPUD_INVALID);
    static const char *const bad[] = {"-1", "1,5", "1e3", ".", "nan", "5 m", "1.2.3", "9999999"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(setting_seconds("T", bad[i], &seconds, &error), GPUD_INVALID);
        assert_contains(error.message, bad[i]);
    }
    uint32_t count;
    assert_true(!setting_count("N", "8", 1, 8, &count, &error) && count == 8);
    assert_int_equal(setting_count("N", "9", 1, 8, &count, &error), GPUD_INVALID);
    assert_int_equal(setting_count("N", "1.5", 1, 8, &count, &error), GPUD_INVALID);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_made_printable_and_cut_between_characters),
        cmocka_unit_test(slips_find_their_name),
        cmocka_unit_test(settings_are_read_strictly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
