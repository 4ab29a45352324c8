#include "base/error.h"

#include <stdio.h>
#include <string.h>

/* The length of the printable UTF-8 character at `s`, or 0. */
static size_t printable_length(const unsigned char *s) {
    if (s[0] < 0x80)
        return s[0] >= 0x20 && s[0] != 0x7f;
    if (s[0] < 0xc0 || s[0] > 0xf4)
        return 0;
    size_t length = s[0] >= 0xf0 ? 4 : s[0] >= 0xe0 ? 3 : 2;
    uint32_t code = s[0] & 0xffu >> (length + 1);
    for (size_t i = 1; i < length; i++) {
        if ((s[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (s[i] & 0x3f);
    }
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
        return 0;
    return length;
}

void text_copy(char *text, size_t size, const char *source) {
    size_t used = 0;
    const unsigned char *s = (const unsigned char *)source;
    while (*s >= 0x20 && *s < 0x7f && used + 1 < size) /* Most text is all like this. */
        text[used++] = (char)*s++;
    while (*s) {
        size_t length = printable_length(s);
        if (used + (length ? length : 4) >= size)
            break;
        if (length == 0)
            used += (size_t)snprintf(text + used, 5, "\\x%02x", *s++);
        while (length--)
            text[used++] = (char)*s++;
    }
    text[used] = '\0';
}

void text_vformat(char *text, size_t size, const char *format, va_list arguments) {
    char raw[2 * MESSAGE_BYTES];
    vsnprintf(raw, sizeof raw, format, arguments);
    text_copy(text, size, raw);
}

void text_format(char *text, size_t size, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, size, format, arguments);
    va_end(arguments);
}

void text_append(char *text, size_t size, const char *format, ...) {
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text + used, size - used, format, arguments);
    va_end(arguments);
}

const char *text_separator(size_t index, size_t count) {
    return index == 0 ? "" : index + 1 == count ? " or " : ", ";
}
