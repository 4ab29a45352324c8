/* A status with its message, and the text helpers that messages need. */
#ifndef GPUD_BASE_ERROR_H
#define GPUD_BASE_ERROR_H

#include <gpud/types.h>
#include <stdarg.h>

enum { MESSAGE_BYTES = 512 };

struct error {
    gpud_status status;
    char message[MESSAGE_BYTES];
};

/* Formats one printable line into `text`. The arguments may point into `text`. */
void text_vformat(char *text, size_t size, const char *format, va_list arguments)
    __attribute__((format(printf, 3, 0)));
void text_format(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds to the end of `text`, as far as it fits. */
void text_append(char *text, size_t size, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Copies as many whole characters as fit, writing control characters and bytes that are not UTF-8
 * as \xNN, so that nobody's text can forge a log line or drive a terminal. */
void text_copy(char *text, size_t size, const char *source);

/* What goes before item `index` of `count` in "a, b or c". */
const char *text_separator(size_t index, size_t count);

/* Sets both members, and evaluates to `code`, which should have no side effects. */
#define fail(error, code, ...) \
    (text_format((error)->message, MESSAGE_BYTES, __VA_ARGS__), (error)->status = (code))

#define fail_no_memory(error) fail(error, GPUD_NO_MEMORY, "out of memory")

#endif
