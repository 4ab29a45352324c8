#include "client/cli/formats/input.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/resource_limit.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/picture.h"

enum { FIRST_CAPACITY = 1 << 16 };

static enum outcome refuse_unreadable(const char *path) {
    return complain(INVALID, "%s: cannot read it: %s%s", path, strerror(errno), limit_note(errno));
}

/* Fails for a pipe, whose length is not known ahead. */
static bool count_remaining(const struct source *source, size_t *bytes) {
    struct stat status;
    off_t position = ftello(source->file);
    if (position < 0 || fstat(fileno(source->file), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size < position)
        return false;
    *bytes = (size_t)(status.st_size - position);
    return true;
}

static enum outcome read_at_most(struct source *source, size_t limit, void **data, size_t *bytes) {
    size_t capacity = FIRST_CAPACITY;
    if (count_remaining(source, &capacity))
        capacity++; /* The read then falls short, which shows that the file has ended. */
    *data = NULL;
    for (*bytes = 0; *bytes < limit && !feof(source->file); capacity *= 2) {
        capacity = capacity < limit ? capacity : limit;
        char *grown = realloc(*data, capacity);
        if (!grown)
            return complain(FAILED, "%s: out of memory for %zu bytes%s", source->path, capacity,
                            limit_note(ENOMEM));
        *data = grown;
        *bytes += fread(grown + *bytes, 1, capacity - *bytes, source->file);
        if (ferror(source->file))
            return refuse_unreadable(source->path);
    }
    return DONE;
}

enum outcome source_read(struct source *source, size_t bytes, const char *what, void **data) {
    size_t found;
    *data = NULL;
    if (!count_remaining(source, &found) || found >= bytes) {
        enum outcome outcome = read_at_most(source, bytes, data, &found);
        if (outcome)
            return outcome;
    }
    if (found < bytes)
        return complain(INVALID, "%s: the file is truncated: it has %zu of the %zu bytes of its %s",
                        source->path, found, bytes, what);
    return DONE;
}

enum outcome source_read_rest(struct source *source, void **data, size_t *bytes) {
    return read_at_most(source, SIZE_MAX, data, bytes);
}

static bool starts_with(const struct source *source, const char *prefix) {
    return memcmp(source->signature, prefix, strlen(prefix)) == 0;
}

static enum outcome refuse_format(const struct source *source) {
    static const struct {
        const char *prefix, *cause;
    } known[] = {{"PK", "it is a .npz or other zip archive; save the one array with numpy.save"},
                 {"\x89PNG", "its PNG signature is damaged, as by a transfer in text mode"},
                 {"\xff\xd8\xff", "it is a JPEG picture; convert it to PNG"},
                 {"GIF8", "it is a GIF picture; convert it to PNG"},
                 {"II*", "it is a TIFF picture; convert it to PNG"},
                 {"\x1f\x8b", "it is compressed with gzip; decompress it first"}};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (starts_with(source, known[i].prefix))
            return complain(INVALID, "%s: %s", source->path, known[i].cause);
    }
    return complain(INVALID, "%s: it is neither a .npy file nor a PNG picture", source->path);
}

static enum outcome read_any_format(struct source *source, struct input *input) {
    size_t bytes = fread(source->signature, 1, SIGNATURE_BYTES, source->file);
    if (ferror(source->file))
        return refuse_unreadable(source->path);
    if (bytes == 0)
        return complain(INVALID, "%s: the file is empty", source->path);

    size_t npy_bytes = strlen(NPY_MAGIC);
    bool is_npy = memcmp(source->signature, NPY_MAGIC, bytes < npy_bytes ? bytes : npy_bytes) == 0;
    bool is_png = memcmp(source->signature, PICTURE_MAGIC, bytes) == 0;
    if (!is_npy && !is_png)
        return refuse_format(source);
    if (bytes < SIGNATURE_BYTES)
        return complain(INVALID, "%s: the file is truncated: it ends within its signature",
                        source->path);
    input->is_picture = !is_npy;
    return is_npy ? npy_read(source, &input->tensor) : picture_read(source, input);
}

enum outcome input_load(const char *path, struct input *input) {
    bool is_stdin = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
    struct source source = {path, is_stdin ? stdin : fopen(path, "rbe")};
    if (!source.file)
        return refuse_unreadable(path);
    enum outcome outcome = read_any_format(&source, input);
    if (!is_stdin)
        fclose(source.file);
    return outcome;
}
