#include "base/resource_limit.h"

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "base/error.h"

uint64_t resource_limit(int resource) {
    struct rlimit limit;
    bool is_set = getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_set ? limit.rlim_cur : UINT64_MAX;
}

const char *limit_note_in(int cause, char note[LIMIT_NOTE_BYTES]) {
    /* A thread that cannot start gives EAGAIN, also if there is no memory for its stack. */
    static const struct {
        int causes[2], resource;
        const char *name, *unit;
    } limits[] = {{{EFBIG}, RLIMIT_FSIZE, "RLIMIT_FSIZE (ulimit -f)", " bytes"},
                  {{EMFILE, ETOOMANYREFS}, RLIMIT_NOFILE, "RLIMIT_NOFILE (ulimit -n)", ""},
                  {{EAGAIN}, RLIMIT_NPROC, "RLIMIT_NPROC (ulimit -u)", ""},
                  {{ENOMEM, EAGAIN}, RLIMIT_AS, "RLIMIT_AS (ulimit -v)", " bytes"},
                  {{ENOMEM, EAGAIN}, RLIMIT_DATA, "RLIMIT_DATA (ulimit -d)", " bytes"}};
    note[0] = '\0';
    for (size_t i = 0; cause && i < sizeof limits / sizeof *limits; i++) {
        if (cause != limits[i].causes[0] && cause != limits[i].causes[1])
            continue;
        uint64_t value = resource_limit(limits[i].resource);
        if (value != UINT64_MAX)
            text_append(note, LIMIT_NOTE_BYTES, "; %s is %" PRIu64 "%s", limits[i].name, value,
                        limits[i].unit);
    }
    return note;
}
