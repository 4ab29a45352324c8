#include "daemon/fleet/selection.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

static bool is_index(const char *entry, size_t length) {
    return length > 0 && length <= 4 && strspn(entry, "0123456789") >= length;
}

static bool is_uuid(const char *entry, size_t length) {
    enum { PREFIX = sizeof "GPU-" - 1, WHOLE = PREFIX + 36 };
    return length > PREFIX && length <= WHOLE &&
           (strncasecmp(entry, "GPU-", PREFIX) == 0 || strncasecmp(entry, "MIG-", PREFIX) == 0) &&
           PREFIX + strspn(entry + PREFIX, "0123456789abcdefABCDEF-") >= length;
}

static gpud_status add_choice(const char *entry, size_t length, struct selection *selection,
                              struct error *error) {
    for (; length > 0 && strchr(BLANKS, *entry); length--)
        entry++;
    while (length > 0 && strchr(BLANKS, entry[length - 1]))
        length--;
    if (!is_index(entry, length) && !is_uuid(entry, length))
        return fail(error, GPUD_INVALID,
                    "GPUD_GPUS has \"%.*s\"; it must be all, none, or a list of indices and UUIDs "
                    "such as 0,GPU-8932f937",
                    length < 100 ? (int)length : 100, entry);
    if (selection->count == MAX_GPUS)
        return fail(error, GPUD_INVALID, "GPUD_GPUS names more than %d GPUs", MAX_GPUS);
    for (; length > 1 && *entry == '0'; length--)
        entry++;
    char *choice = selection->choices[selection->count];
    text_format(choice, CHOICE_BYTES, "%.*s", (int)length, entry);
    for (size_t i = 0; i < selection->count; i++) {
        if (strcasecmp(selection->choices[i], choice) == 0)
            return fail(error, GPUD_INVALID, "GPUD_GPUS names %s twice", choice);
    }
    selection->count++;
    return GPUD_OK;
}

gpud_status selection_parse(const char *text, struct selection *selection, struct error *error) {
    selection->count = 0;
    selection->is_all = strcasecmp(text, "all") == 0;
    if (selection->is_all || strcasecmp(text, "none") == 0)
        return GPUD_OK;
    for (;; text++) {
        size_t length = strcspn(text, ",");
        if (add_choice(text, length, selection, error))
            return error->status;
        text += length;
        if (!*text)
            return GPUD_OK;
    }
}
