#include "kernels/examples/attrs.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool parse_real(const char *text, double *value) {
    /* strtod() alone would take leading space, hexadecimal and "nan(...)". */
    if (isspace((unsigned char)*text) || strpbrk(text, "xX("))
        return false;
    char *end;
    errno = 0;
    *value = strtod(text, &end);
    return end != text && !*end && !(errno == ERANGE && isinf(*value));
}

/* Returns what follows the integer that starts `text`, or NULL if none does. */
static const char *parse_integer(const char *text, int64_t *value) {
    if (isspace((unsigned char)*text))
        return NULL;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end == text || errno ? NULL : end;
}

static bool parse_integers(const char *text, int64_t values[GPUD_MAX_INTS], uint32_t *count) {
    for (*count = 0; *text; ++*count) {
        if (*count == GPUD_MAX_INTS || (*count > 0 && *text++ != ','))
            return false;
        text = parse_integer(text, &values[*count]);
        if (!text)
            return false;
    }
    return true;
}

static bool parse_value(const char *text, gpud_attr *attr, int64_t ints[GPUD_MAX_INTS]) {
    switch (attr->type) {
    case GPUD_ATTR_BOOL:
        attr->value.integer = strcasecmp(text, "true") == 0;
        return attr->value.integer || strcasecmp(text, "false") == 0;
    case GPUD_ATTR_INT:
        text = parse_integer(text, &attr->value.integer);
        return text && !*text;
    case GPUD_ATTR_FLOAT:
        return parse_real(text, &attr->value.real);
    case GPUD_ATTR_INTS:
        attr->value.ints = ints;
        return parse_integers(text, ints, &attr->count);
    default:
        return false;
    }
}

static gpud_attr_type type_of(const gpud_schema *schema, const char *name) {
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        if (strcmp(schema->attrs[i].name, name) == 0)
            return schema->attrs[i].type;
    }
    return GPUD_ATTR_CHOICE;
}

bool attrs_add(struct attrs *attrs, const gpud_schema *schema, char *text) {
    char *value = strchr(text, '=');
    if (!value)
        return false;
    *value++ = '\0';
    gpud_attr *attr = &attrs->items[attrs->count];
    *attr = (gpud_attr){text, type_of(schema, text)};
    if (!parse_value(value, attr, attrs->ints[attrs->count++]))
        *attr = (gpud_attr){text, GPUD_ATTR_CHOICE, .value.choice = value};
    return true;
}
