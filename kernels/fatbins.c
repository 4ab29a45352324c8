#include "kernels/fatbins.h"

#include <stddef.h>

#define FATBIN(symbol) extern const unsigned char(symbol)[];
#include "fatbins.def"
#undef FATBIN

const void *const builtin_fatbins[] = {
#define FATBIN(symbol) symbol,
#include "fatbins.def" // NOLINT(readability-duplicate-include)
#undef FATBIN
    NULL};
