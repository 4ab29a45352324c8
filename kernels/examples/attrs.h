/* Attributes as text, in an example or on gpudctl's command line. */
#ifndef GPUD_EXAMPLES_ATTRS_H
#define GPUD_EXAMPLES_ATTRS_H

#include <gpud/types.h>
#include <stdbool.h>

struct attrs {
    size_t count;
    gpud_attr items[GPUD_MAX_ATTRS];
    int64_t ints[GPUD_MAX_ATTRS][GPUD_MAX_INTS];
};

/* Splits NAME=VALUE in place, reads the value as the schema's type and adds it to `attrs`, which
 * must not be full. An unknown name or a value that does not parse is kept as text, for the library
 * to refuse in its words. Returns false if there is no `=`. */
bool attrs_add(struct attrs *attrs, const gpud_schema *schema, char *text);

/* Reads a decimal number, nan or inf, with nothing around it. */
bool parse_real(const char *text, double *value);

#endif
