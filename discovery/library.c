/* What to know before loading a library. A damaged one would crash, or give a misleading error. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "discovery/survey.h"

#if defined(__aarch64__)
enum { OWN_MACHINE = EM_AARCH64 };
#else
enum { OWN_MACHINE = EM_X86_64 };
#endif

static bool read_at(int file, void *into, size_t bytes, uint64_t offset) {
    return pread(file, into, bytes, (off_t)offset) == (ssize_t)bytes;
}

static enum defect find_defect(int file) {
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return DEFECT_NOT_A_LIBRARY;
    uint64_t size = (uint64_t)status.st_size;
    if (size == 0)
        return DEFECT_EMPTY;
    Elf64_Ehdr header;
    if (!read_at(file, &header, SELFMAG, 0) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return DEFECT_NOT_A_LIBRARY;
    if (!read_at(file, &header, sizeof header, 0))
        return DEFECT_TRUNCATED;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != OWN_MACHINE)
        return DEFECT_FOREIGN;
    if (header.e_type != ET_DYN)
        return DEFECT_NOT_A_LIBRARY;
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        if (!read_at(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment) ||
            segment.p_offset > size || segment.p_filesz > size - segment.p_offset)
            return DEFECT_TRUNCATED;
    }
    return DEFECT_NONE;
}

void library_inspect(struct library *library) {
    char resolved[PATH_MAX];
    bool fits = realpath(library->path, resolved) && strlen(resolved) < PATH_BYTES;
    const char *real_path = fits ? resolved : library->path;
    memcpy(library->real_path, real_path, strlen(real_path) + 1);

    /* Without the flag, opening a FIFO would wait for a writer. */
    int file = open(library->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0) {
        library->error = errno;
        library->defect = errno == ENOENT || errno == ENOTDIR ? DEFECT_MISSING : DEFECT_UNREADABLE;
        return;
    }
    library->defect = find_defect(file);
    close(file);
}

static void prepend_folder(char **list, const char *path) {
    const char *slash = strrchr(path, '/');
    char *longer;
    if (!*list || !slash || strcspn(path, ":;") < (size_t)(slash - path))
        return;
    if (asprintf(&longer, "%.*s%s%s", (int)(slash - path), path, **list ? ":" : "", *list) < 0)
        longer = NULL;
    free(*list);
    *list = longer;
}

char *library_path_variable(const struct library *library) {
    const char *inherited = getenv("LD_LIBRARY_PATH");
    char *list = strdup(inherited ? inherited : ""), *variable;
    if (!library->is_loaders_pick) {
        prepend_folder(&list, library->real_path);
        prepend_folder(&list, library->path);
    }
    if (!list || asprintf(&variable, "LD_LIBRARY_PATH=%s", list) < 0)
        variable = NULL;
    free(list);
    return variable;
}
