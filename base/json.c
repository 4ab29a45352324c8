#include "base/json.h"

#include <inttypes.h>

#include "base/error.h"

void json_string(FILE *out, const char *text) {
    if (!*text) {
        fputs("null", out);
        return;
    }
    char printable[16 * MESSAGE_BYTES];
    text_copy(printable, sizeof printable, text);
    fputc('"', out);
    for (const char *next = printable; *next; next++) {
        if (*next == '"' || *next == '\\')
            fputc('\\', out);
        fputc(*next, out);
    }
    fputc('"', out);
}

void json_text_member(FILE *out, const char *name, const char *text) {
    fprintf(out, ", \"%s\": ", name);
    json_string(out, text);
}

void json_count_member(FILE *out, const char *name, uint64_t count) {
    fprintf(out, ", \"%s\": %" PRIu64, name, count);
}

void json_bool_member(FILE *out, const char *name, bool value) {
    fprintf(out, ", \"%s\": %s", name, value ? "true" : "false");
}

void json_id_member(FILE *out, const char *name, int64_t id) {
    if (id < 0)
        json_text_member(out, name, "");
    else
        json_count_member(out, name, (uint64_t)id);
}
