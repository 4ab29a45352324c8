/* Finds packs and opens them. */
#include "kernels/runtime/pack_file.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void pack_problem_format(char text[MESSAGE_BYTES], const char *path, const char *cause) {
    text_format(text, MESSAGE_BYTES, "%s was left out: %s", path, cause);
}

bool pack_is_left_out(const char *path, char problem[MESSAGE_BYTES]) {
    pack_problem_format(problem, path, "");
    const char *line = secure_getenv(PACKS_LEFT_OUT);
    for (size_t length; line && *line; line += length + (line[length] == '\n')) {
        length = strcspn(line, "\n");
        if (strncmp(line, problem, strlen(problem)) == 0) {
            text_format(problem, MESSAGE_BYTES, "%.*s", (int)length, line);
            return true;
        }
    }
    return false;
}

static int is_shared_object(const struct dirent *file) {
    size_t length = strlen(file->d_name);
    return length > 3 && strcmp(file->d_name + length - 3, ".so") == 0;
}

static void visit_folder(const char *folder, void (*visit)(const char *, const char *, void *),
                         void *context) {
    char path[PATH_MAX], problem[MESSAGE_BYTES];
    struct dirent **files;
    int count = scandir(folder, &files, is_shared_object, versionsort);
    if (count < 0) {
        pack_problem_format(problem, folder, strerror(errno));
        visit(folder, problem, context);
        return;
    }
    for (int i = 0; i < count; i++) {
        if (snprintf(path, sizeof path, "%s/%s", folder, files[i]->d_name) < PATH_MAX)
            visit(path, pack_is_left_out(path, problem) ? problem : NULL, context);
        free(files[i]);
    }
    free(files);
}

void pack_files_visit(void (*visit)(const char *path, const char *problem, void *context),
                      void *context) {
    /* An empty entry is skipped: it does not stand for the working directory. */
    const char *setting = secure_getenv("GPUD_PACK_PATH");
    char *folders = setting ? strdup(setting) : NULL;
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        if (*folder)
            visit_folder(folder, visit, context);
    }
    free(folders);
}

static uint64_t later_end(uint64_t end, uint64_t offset, uint64_t bytes) {
    uint64_t other = bytes > UINT64_MAX - offset ? UINT64_MAX : offset + bytes;
    return other > end ? other : end;
}

/* 0 for what is no ELF file of this machine's kind, which the loader refuses in its own words. */
static uint64_t promised_bytes(int file) {
    ElfW(Ehdr) header;
    if (pread(file, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)))
        return 0;
    uint64_t end = later_end(0, header.e_shoff, (uint64_t)header.e_shnum * header.e_shentsize);
    ElfW(Phdr) segment;
    for (size_t i = 0; i < header.e_phnum; i++) {
        off_t at = (off_t)(header.e_phoff + i * sizeof segment);
        if (pread(file, &segment, sizeof segment, at) != sizeof segment)
            break;
        end = later_end(end, segment.p_offset, segment.p_filesz);
    }
    return end;
}

/* The loader would wait for ever on a FIFO, and die of SIGBUS in a file that is cut short. */
static gpud_status check_file(const char *path, struct error *error) {
    struct stat facts;
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool is_known = file >= 0 && fstat(file, &facts) == 0;
    uint64_t promised = is_known && S_ISREG(facts.st_mode) ? promised_bytes(file) : 0;
    error->status = GPUD_OK;
    if (!is_known)
        fail(error, GPUD_INVALID, "%s", strerror(errno));
    else if (!S_ISREG(facts.st_mode))
        fail(error, GPUD_INVALID, "it is not a regular file");
    else if (promised > (uint64_t)facts.st_size)
        fail(error, GPUD_INVALID, "it is cut short: it has %lld bytes of %llu",
             (long long)facts.st_size, (unsigned long long)promised);
    if (file >= 0)
        close(file);
    return error->status;
}

const gpud_pack *pack_open(const char *path, struct error *error) {
    if (check_file(path, error))
        return NULL;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        fail(error, GPUD_INVALID, "%s", dlerror());
        return NULL;
    }
    const gpud_pack *(*entry)(void) = (const gpud_pack *(*)(void))dlsym(library, "gpud_pack_entry");
    const gpud_pack *pack = entry ? entry() : NULL;
    if (!pack)
        fail(error, GPUD_INVALID, "%s",
             entry ? "gpud_pack_entry gave NULL" : "it lacks gpud_pack_entry");
    return pack;
}
