/* What the fuzz targets share. Each takes libFuzzer's flags, and --seeds=FOLDER to write its first
 * inputs there and exit. */
#ifndef GPUD_TESTS_FUZZ_H
#define GPUD_TESTS_FUZZ_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* Each target defines these two. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
void fuzz_make_seeds(void);

/* A target may define this, to do something other than fuzz when it is given certain arguments. */
__attribute__((weak)) void fuzz_take_over(int count, char **arguments);

void fuzz_add_seed(const void *data, size_t size);

/* Whether the command line has this flag. libFuzzer ignores those that start with two dashes. */
bool fuzz_has_flag(const char *flag);

int fuzz_count_descriptors(void);

__attribute__((noreturn, format(printf, 1, 2))) void fuzz_abort(const char *format, ...);

#define fuzz_require(condition) \
    ((condition) ? (void)0 : fuzz_abort("%s:%d: %s is false", __FILE__, __LINE__, #condition))

#endif
