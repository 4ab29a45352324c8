#include "support/process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static FILE *open_entry(pid_t process, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, name);
    FILE *file = fopen(path, "re");
    return file ? file : fopen("/dev/null", "re");
}

static long count_descriptors(pid_t process) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

static void add_footprint(pid_t process, struct footprint *sum) {
    static const char anonymous[] = "RssAnon:";
    char line[512], *rest;
    sum->descriptors += count_descriptors(process);
    FILE *file = open_entry(process, "maps");
    while (fgets(line, sizeof line, file)) {
        if (!strstr(line, "/memfd:"))
            continue;
        long start = strtol(line, &rest, 16);
        sum->region_bytes += strtol(rest + 1, NULL, 16) - start;
        sum->regions++;
    }
    fclose(file);
    file = open_entry(process, "status");
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, anonymous, strlen(anonymous)) == 0)
            sum->private_bytes += 1024 * strtol(line + strlen(anonymous), NULL, 10);
    }
    fclose(file);
}

struct footprint process_footprint(pid_t process) {
    struct footprint sum = {0};
    add_footprint(process, &sum);
    return sum;
}

struct footprint family_footprint(pid_t parent) {
    struct footprint sum = process_footprint(parent);
    pid_t children[MOST_CHILDREN];
    for (size_t i = 0, count = process_children(parent, children); i < count; i++)
        add_footprint(children[i], &sum);
    return sum;
}

long process_peak_bytes(pid_t process) {
    char line[256];
    long kib = 0;
    FILE *file = open_entry(process, "status");
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            kib = strtol(line + strlen("VmHWM:"), NULL, 10);
    }
    fclose(file);
    return kib << 10;
}

size_t process_children(pid_t parent, pid_t children[MOST_CHILDREN]) {
    char name[32], line[256] = "";
    snprintf(name, sizeof name, "task/%d/children", parent);
    FILE *file = open_entry(parent, name);
    char *next = fgets(line, sizeof line, file);
    fclose(file);
    size_t count = 0;
    while (next && count < MOST_CHILDREN && (children[count] = (pid_t)strtol(next, &next, 10)) > 0)
        count++;
    return count;
}

static bool other_threads_sleep(void) {
    DIR *threads = opendir("/proc/self/task");
    bool all_sleep = true;
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        if (thread == 0 || thread == gettid())
            continue;
        char line[512];
        FILE *file = open_entry(thread, "stat");
        all_sleep &= !fgets(line, sizeof line, file) || strstr(line, ") S ");
        fclose(file);
    }
    if (threads)
        closedir(threads);
    return all_sleep;
}

pid_t fork_beside_threads(void) {
    /* A thread may wake one that has been looked at already, so once is not enough. */
    for (int quiet = 0; dlsym(RTLD_DEFAULT, "__asan_init") && quiet < 3; usleep(1000))
        quiet = other_threads_sleep() ? quiet + 1 : 0;
    return fork();
}
