#include "fuzz.h"

#include <fcntl.h>
#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WATCHED_DESCRIPTORS = 48 };

static char **arguments;
static const char *seed_folder;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    static const char flag[] = "--seeds=";
    arguments = *argv;
    if (fuzz_take_over)
        fuzz_take_over(*argc, arguments);
    unsetenv("GPUD_PACK_PATH");
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    for (int i = 1; i < *argc; i++) {
        if (strncmp(arguments[i], flag, strlen(flag)) == 0) {
            seed_folder = arguments[i] + strlen(flag);
            fuzz_make_seeds();
            exit(0);
        }
    }
    return 0;
}

void fuzz_add_seed(const void *data, size_t size) {
    static int count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", seed_folder, count++);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        fuzz_abort("cannot write %s", path);
}

bool fuzz_has_flag(const char *flag) {
    char **argument = arguments + 1;
    while (*argument && strcmp(*argument, flag) != 0)
        argument++;
    return *argument;
}

/* New descriptors take the lowest numbers, so a leak shows among the first few. */
int fuzz_count_descriptors(void) {
    int count = 0;
    for (int descriptor = 0; descriptor < WATCHED_DESCRIPTORS; descriptor++)
        count += fcntl(descriptor, F_GETFD) >= 0;
    return count;
}

/* The sanitizer's output stays open when libFuzzer has closed stderr. */
void fuzz_abort(const char *format, ...) {
    char text[2048];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    __sanitizer_report_error_summary(text);
    abort();
}
