#include "client/cli/message.h"

#include <ctype.h>
#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

enum { LONGEST_LINE = 8192, LONGEST_NAME = 64 };

/* The bytes in the printable character that starts `text`, or 0. */
static size_t printable_bytes(const char *text) {
    if (isascii(*text))
        return isprint(*text) != 0;
    /* The library writes UTF-8 in every locale, and so does gpudctl. */
    setlocale(LC_CTYPE, "C.UTF-8");
    wchar_t character;
    size_t available = strnlen(text, 4);
    size_t bytes = mbrtowc(&character, text, available, &(mbstate_t){0});
    return bytes <= available && iswprint((wint_t)character) ? bytes : 0;
}

void say(const char *format, ...) {
    char raw[LONGEST_LINE], escaped[4 * LONGEST_LINE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    char *end = escaped;
    for (const char *next = raw; *next;) {
        size_t bytes = printable_bytes(next);
        if (bytes)
            end = mempcpy(end, next, bytes);
        else
            end += sprintf(end, "\\x%02x", (unsigned char)*next);
        next += bytes ? bytes : 1;
    }
    fprintf(stderr, "gpudctl: %.*s\n", (int)(end - escaped), escaped);
}

enum outcome outcome_of(gpud_status status) {
    if (status == GPUD_OK)
        return DONE;
    say("%s", gpud_error());
    return status == GPUD_INVALID ? INVALID : status == GPUD_UNAVAILABLE ? UNAVAILABLE : FAILED;
}

/* From 0 to 1: the fraction of both names that is in their longest common subsequence. */
static double likeness(const char *typed, const char *name) {
    size_t typed_length = strnlen(typed, LONGEST_NAME), name_length = strnlen(name, LONGEST_NAME);
    size_t common[LONGEST_NAME + 1] = {0};
    for (size_t i = 0; i < typed_length; i++) {
        size_t diagonal = 0;
        for (size_t j = 1; j <= name_length; j++) {
            size_t above = common[j];
            if (tolower((unsigned char)typed[i]) == name[j - 1])
                common[j] = diagonal + 1;
            else if (common[j - 1] > above)
                common[j] = common[j - 1];
            diagonal = above;
        }
    }
    return 2.0 * (double)common[name_length] / (double)(typed_length + name_length);
}

enum outcome refuse_unknown(const char *kind, const char *typed, const char *const *names,
                            const char *advice) {
    const char *nearest = NULL, *word = typed + strspn(typed, "-");
    double best = 0.6;
    for (; *names; names++) {
        double score = likeness(word, *names + strspn(*names, "-"));
        if (strlen(word) >= 3 && strcasestr(*names, word))
            score += 0.6; /* A long name, cut short. */
        if (score > best) {
            best = score;
            nearest = *names;
        }
    }
    if (nearest)
        return complain(INVALID, "unknown %s \"%.100s\"; did you mean \"%s\"?", kind, typed,
                        nearest);
    return complain(INVALID, "unknown %s \"%.100s\"; %s", kind, typed, advice);
}
