#include "base/setting.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
enum { WORD_BYTES = 64, MAX_SECONDS = 1000000 };

gpud_status setting_text(const char *name, const char *text, char *value, size_t size,
                         struct error *error) {
    if (!text)
        return GPUD_OK;
    text += strspn(text, SPACES);
    size_t length = strlen(text);
    while (length > 0 && strchr(SPACES, text[length - 1]))
        length--;
    if (length >= size)
        return fail(error, GPUD_INVALID, "%s is \"%.200s\", %zu bytes long; the most is %zu", name,
                    text, length, size - 1);
    if (length > 0) {
        memcpy(value, text, length);
        value[length] = '\0';
    }
    return GPUD_OK;
}

gpud_status setting_choice(const char *name, const char *text, const char *const *choices,
                           uint32_t *index, struct error *error) {
    char word[WORD_BYTES] = "";
    gpud_status status = setting_text(name, text, word, sizeof word, error);
    if (status || !word[0])
        return status;
    uint32_t count = 0;
    for (; choices[count]; count++) {
        if (strcasecmp(word, choices[count]) == 0) {
            *index = count;
            return GPUD_OK;
        }
    }
    status = fail(error, GPUD_INVALID, "%s is \"%s\"; it must be ", name, word);
    for (uint32_t i = 0; i < count; i++)
        text_append(error->message, MESSAGE_BYTES, "%s%s", text_separator(i, count), choices[i]);
    return status;
}

/* Reads digits with at most one point, and returns what follows; NULL if there is no digit. */
static const char *read_decimal(const char *text, double *number) {
    double digits = 0, scale = 1;
    bool any = false, after_point = false;
    for (;; text++) {
        if (*text == '.' && !after_point) {
            after_point = true;
        } else if (*text >= '0' && *text <= '9') {
            digits = 10 * digits + (*text - '0');
            scale *= after_point ? 10 : 1;
            any = true;
        } else {
            *number = digits / scale;
            return any ? text : NULL;
        }
    }
}

gpud_status setting_count(const char *name, const char *text, uint32_t least, uint32_t most,
                          uint32_t *value, struct error *error) {
    char word[WORD_BYTES] = "";
    gpud_status status = setting_text(name, text, word, sizeof word, error);
    if (status || !word[0])
        return status;
    double number;
    const char *rest = read_decimal(word, &number);
    if (!rest || *rest || number < least || number > most || number != (uint32_t)number)
        return fail(error, GPUD_INVALID, "%s is \"%s\"; it must be a whole number from %u to %u",
                    name, word, least, most);
    *value = (uint32_t)number;
    return GPUD_OK;
}

/* Returns 0 for what is no unit. */
static double units_in_a_second(const char *unit) {
    if (!*unit || strcmp(unit, "s") == 0)
        return 1;
    if (strcmp(unit, "ms") == 0)
        return 1e3;
    return strcmp(unit, "us") == 0 || strcmp(unit, "\u00b5s") == 0 ? 1e6 : 0;
}

gpud_status setting_seconds(const char *name, const char *text, double *value,
                            struct error *error) {
    char word[WORD_BYTES] = "";
    gpud_status status = setting_text(name, text, word, sizeof word, error);
    if (status || !word[0])
        return status;
    double number;
    const char *rest = read_decimal(word, &number);
    double units = rest ? units_in_a_second(rest + strspn(rest, " ")) : 0;
    if (units == 0 || number / units > MAX_SECONDS)
        return fail(error, GPUD_INVALID,
                    "%s is \"%s\"; it must be a number of seconds from 0 to %d, such as 2.5", name,
                    word, MAX_SECONDS);
    *value = number / units;
    return GPUD_OK;
}

/* Returns 0 for what is no unit. */
static double bytes_of_unit(const char *unit) {
    static const char prefixes[] = "kKmMgGtT";
    const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
    if (!prefix)
        return !*unit || strcasecmp(unit, "b") == 0;
    const char *suffix = unit + 1;
    if (*suffix && strcasecmp(suffix, "b") != 0 && strcasecmp(suffix, "i") != 0 &&
        strcasecmp(suffix, "ib") != 0)
        return 0;
    return (double)(1024ull << 10 * ((prefix - prefixes) / 2));
}

gpud_status setting_bytes(const char *name, const char *text, uint64_t least, uint64_t *value,
                          struct error *error) {
    char word[WORD_BYTES] = "";
    gpud_status status = setting_text(name, text, word, sizeof word, error);
    if (status || !word[0])
        return status;
    double number;
    const char *rest = read_decimal(word, &number);
    double unit = rest ? bytes_of_unit(rest + strspn(rest, " ")) : 0;
    if (unit == 0 || (unit == 1 && strchr(word, '.')))
        return fail(error, GPUD_INVALID,
                    "%s is \"%s\"; it must be a size, such as 4096, 512M or 4GiB", name, word);
    if (number * unit < (double)least || number * unit > 0x1p50)
        return fail(error, GPUD_INVALID, "%s is \"%s\"; it must be from %" PRIu64 " bytes to 1024T",
                    name, word, least);
    *value = (uint64_t)(number * unit);
    return GPUD_OK;
}

gpud_status setting_rate(const char *name, const char *text, uint64_t *value, struct error *error) {
    char word[WORD_BYTES] = "";
    gpud_status status = setting_text(name, text, word, sizeof word, error);
    char *slash = strrchr(word, '/');
    if (slash && slash != word && strcmp(slash, "/s") == 0)
        *slash = '\0';
    return status ? status : setting_bytes(name, word, 1, value, error);
}

gpud_status setting_switch(const char *name, const char *text, bool *value, struct error *error) {
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on", NULL};
    uint32_t index = *value;
    gpud_status status = setting_choice(name, text, words, &index, error);
    *value = index % 2;
    return status;
}
