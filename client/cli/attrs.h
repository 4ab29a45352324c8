/* Attributes as they are typed on a command line. */
#ifndef GPUDCTL_ATTRS_H
#define GPUDCTL_ATTRS_H

#include "client/cli/arguments.h"

struct attrs {
    gpud_attr items[LONGEST_LIST];
    int64_t ints[LONGEST_LIST][GPUD_MAX_INTS];
    size_t count;
};

/* Splits each NAME=VALUE of `texts` in place, and reads the value as the schema's type. An unknown
 * name or a value that does not parse is kept as text, for the library to refuse in its words. */
enum outcome attrs_parse(const gpud_schema *schema, const struct list *texts, struct attrs *attrs);

#endif
