/* Settings as people type them. Each parser gets the setting's name for its message, and leaves
 * the value alone if `text` is NULL or blank. Spaces and line ends around it are ignored. */
#ifndef GPUD_BASE_SETTING_H
#define GPUD_BASE_SETTING_H

#include <stdbool.h>

#include "base/error.h"

gpud_status setting_text(const char *name, const char *text, char *value, size_t size,
                         struct error *error);

/* `choices` ends with NULL; case does not matter. */
gpud_status setting_choice(const char *name, const char *text, const char *const *choices,
                           uint32_t *index, struct error *error);

gpud_status setting_count(const char *name, const char *text, uint32_t least, uint32_t most,
                          uint32_t *value, struct error *error);

/* Digits with an optional point, whatever the locale, and an optional s, ms or us. */
gpud_status setting_seconds(const char *name, const char *text, double *value, struct error *error);

/* A number with an optional K, M, G or T, in either case and with or without B or iB. All are
 * powers of 1024. */
gpud_status setting_bytes(const char *name, const char *text, uint64_t least, uint64_t *value,
                          struct error *error);

/* Bytes a second: a size above 0, with an optional "/s". */
gpud_status setting_rate(const char *name, const char *text, uint64_t *value, struct error *error);

/* 1, true, yes or on; 0, false, no or off. */
gpud_status setting_switch(const char *name, const char *text, bool *value, struct error *error);

#endif
