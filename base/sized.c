#include "base/sized.h"

#include <string.h>

gpud_status sized_read(void *to, size_t size, size_t first_size, const void *from, const char *what,
                       struct error *error) {
    uint32_t given;
    memcpy(&given, from, sizeof given);
    if (given < first_size || given > LARGEST_STRUCT)
        return fail(error, GPUD_INVALID, "%s.size is %u; set it to sizeof(%s)", what, given, what);
    for (size_t at = size; at < given; at++) {
        if (((const unsigned char *)from)[at])
            return fail(error, GPUD_INVALID,
                        "%s sets a member at byte %zu, which this version of gpud lacks", what, at);
    }
    memset(to, 0, size);
    memcpy(to, from, given < size ? given : size);
    return GPUD_OK;
}

void sized_write_later_members(void *to, const void *from, size_t size, size_t first_size) {
    uint32_t given;
    memcpy(&given, to, sizeof given);
    for (size_t at = first_size; at < given; at++)
        ((unsigned char *)to)[at] = at < size ? ((const unsigned char *)from)[at] : 0;
}
