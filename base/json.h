/* Pieces of JSON. The functions for members write ", " first, so an object's first is by hand. */
#ifndef GPUD_BASE_JSON_H
#define GPUD_BASE_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Takes any bytes, and makes them printable as the log does. Empty text is null. */
void json_string(FILE *out, const char *text);

void json_text_member(FILE *out, const char *name, const char *text);
void json_count_member(FILE *out, const char *name, uint64_t count);
void json_bool_member(FILE *out, const char *name, bool value);

/* A negative number is null. */
void json_id_member(FILE *out, const char *name, int64_t id);

#endif
