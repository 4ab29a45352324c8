/* What glibc's dynamic loader knows: its cache, and its default folders. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "discovery/survey.h"
#include "discovery/system.h"

#define CACHE_MAGIC "glibc-ld.so.cache1.1"

enum { MAX_CACHE_BYTES = 64 << 20 };

struct cache_header {
    char magic[sizeof CACHE_MAGIC - 1];
    uint32_t entry_count, unused[6];
};

struct cache_entry {
    uint32_t flags;
    uint32_t name, path; /* Offsets from the header. */
    uint32_t unused[3];
};

/* The bytes are followed by a NUL, so that every string in them ends. */
static char *read_cache(size_t *size) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/etc/ld.so.cache", system_root());
    int file = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return NULL;
    struct stat status;
    *size = fstat(file, &status) == 0 && status.st_size < MAX_CACHE_BYTES ? status.st_size : 0;
    char *bytes = calloc(*size + 1, 1);
    if (bytes && read(file, bytes, *size) != (ssize_t)*size)
        *size = 0;
    close(file);
    return bytes;
}

void loader_cache_find(const char *name, void (*take)(void *context, const char *path),
                       void *context) {
    size_t size;
    char *bytes = read_cache(&size);
    /* Before glibc 2.32 an older format comes first. */
    const char *start = bytes ? memmem(bytes, size, CACHE_MAGIC, strlen(CACHE_MAGIC)) : NULL;
    size = start ? size - (size_t)(start - bytes) : 0;
    struct cache_header header = {0};
    struct cache_entry entry;
    if (size >= sizeof header)
        memcpy(&header, start, sizeof header);
    for (size_t i = 0; i < header.entry_count && i < (size - sizeof header) / sizeof entry; i++) {
        memcpy(&entry, start + sizeof header + i * sizeof entry, sizeof entry);
        if (entry.name < size && entry.path < size && strcmp(start + entry.name, name) == 0)
            take(context, start + entry.path);
    }
    free(bytes);
}

bool loader_searches(const char *folder) {
    void *self = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo sizes;
    if (!self)
        return false;
    Dl_serinfo *list =
        dlinfo(self, RTLD_DI_SERINFOSIZE, &sizes) == 0 ? malloc(sizes.dls_size) : NULL;
    bool is_listed = false;
    if (list && dlinfo(self, RTLD_DI_SERINFOSIZE, list) == 0 &&
        dlinfo(self, RTLD_DI_SERINFO, list) == 0) {
        const Dl_serpath *paths = list->dls_serpath;
        for (unsigned i = 0; i < list->dls_cnt; i++)
            is_listed |= strcmp(paths[i].dls_name, folder) == 0;
    }
    free(list);
    dlclose(self);
    return is_listed;
}
