#include "client/cli/attrs.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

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

enum outcome attrs_parse(const gpud_schema *schema, const struct list *texts, struct attrs *attrs) {
    attrs->count = texts->count;
    for (size_t i = 0; i < texts->count; i++) {
        char *name = texts->items[i], *value = strchr(name, '=');
        if (!value)
            return complain(INVALID, "the attribute \"%.100s\" has no value; write -a NAME=VALUE",
                            name);
        *value++ = '\0';
        gpud_attr *attr = &attrs->items[i];
        *attr = (gpud_attr){name, type_of(schema, name)};
        if (!parse_value(value, attr, attrs->ints[i]))
            *attr = (gpud_attr){name, GPUD_ATTR_CHOICE, .value.choice = value};
    }
    return DONE;
}
