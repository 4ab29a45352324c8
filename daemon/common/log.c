#include "daemon/common/log.h"

#include <stdbool.h>
#include <stdio.h>
#include <time.h>

#include "daemon/common/options.h"

enum { LINES_PER_SECOND = 20 };

static bool is_muted;

void log_mute(void) {
    is_muted = true;
}

__attribute__((format(printf, 1, 0))) static void write_line(const char *format,
                                                             va_list arguments) {
    char line[2 * MESSAGE_BYTES];
    text_vformat(line, sizeof line, format, arguments);
    if (!is_muted)
        fprintf(stderr, "gpud: %s\n", line);
}

void log_line(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void log_limited(const char *format, ...) {
    static time_t second;
    static size_t count;
    time_t now = time(NULL);
    if (now != second) {
        if (count > LINES_PER_SECOND)
            log_line("%zu more lines about clients were left out", count - LINES_PER_SECOND);
        second = now;
        count = 0;
    }
    if (!options.is_verbose && ++count > LINES_PER_SECOND)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}
