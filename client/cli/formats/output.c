#include "client/cli/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/resource_limit.h"

enum { MOST_LINKS = 40, NAMING_ATTEMPTS = 1000 };

static const int fatal_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/* The handler reads these and each `temporary`, so they change only while signals are held. */
static struct output *planned;
static size_t planned_count;
static pthread_t main_thread;

static enum outcome refuse(const struct output *output) {
    return complain(FAILED, "%s: cannot write it: %s%s", output->path, strerror(errno),
                    limit_note(errno));
}

/* ---- Signals ---- */

static void remove_temporaries(void) {
    for (size_t i = 0; i < planned_count; i++) {
        if (planned[i].temporary[0])
            unlink(planned[i].temporary);
    }
}

static void on_fatal_signal(int number) {
    if (pthread_self() != main_thread) {
        pthread_kill(main_thread, number);
        return;
    }
    remove_temporaries();
    signal(number, SIG_DFL);
    raise(number);
}

/* Returns the mask to restore. */
static sigset_t hold_signals(void) {
    sigset_t held, previous;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaddset(&held, fatal_signals[i]);
    pthread_sigmask(SIG_BLOCK, &held, &previous);
    return previous;
}

static void watch_signals(struct output *outputs, size_t count) {
    sigset_t previous = hold_signals();
    planned = outputs;
    planned_count = count;
    main_thread = pthread_self();
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        if (signal(fatal_signals[i], on_fatal_signal) == SIG_IGN)
            signal(fatal_signals[i], SIG_IGN); /* As under nohup. */
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

/* ---- Planning ---- */

static const char *name_in(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Gives the path of `name` as seen from the folder that holds `path`. `result` may be `path`. */
static bool path_beside(const char *path, const char *name, char result[PATH_MAX]) {
    size_t folder_length = name[0] == '/' ? 0 : (size_t)(name_in(path) - path);
    size_t name_bytes = strlen(name) + 1;
    if (folder_length + name_bytes > PATH_MAX) {
        errno = ENAMETOOLONG;
        return false;
    }
    memmove(result, path, folder_length);
    memcpy(result + folder_length, name, name_bytes);
    return true;
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* A link in /proc stands for an open file, whose holder would not see a replacement. */
static bool is_descriptor_link(const char *path) {
    char folder[PATH_MAX];
    struct statfs system;
    return path_beside(path, ".", folder) && statfs(folder, &system) == 0 &&
           system.f_type == PROC_SUPER_MAGIC;
}

static void plan_descriptor(struct output *output) {
    int descriptor = (int)strtol(name_in(output->target), NULL, 10);
    struct stat status;
    if (output->exists && fstat(descriptor, &status) == 0 && is_same_file(&status, &output->status))
        output->descriptor = descriptor;
    output->is_stream = true;
}

/* Unlike realpath(), this follows a link to a file that does not exist yet. */
static bool follow_links(struct output *output) {
    for (int links = 0; links < MOST_LINKS; links++) {
        char link[PATH_MAX];
        ssize_t length = readlink(output->target, link, sizeof link - 1);
        if (length < 0)
            return errno == EINVAL || errno == ENOENT;
        if (is_descriptor_link(output->target)) {
            plan_descriptor(output);
            return true;
        }
        link[length] = '\0';
        if (!path_beside(output->target, link, output->target))
            return false;
    }
    errno = ELOOP;
    return false;
}

/* Spells the target in the one way that lets two be compared. */
static bool settle_folder(struct output *output) {
    char folder[PATH_MAX], settled[PATH_MAX + 1];
    if (!path_beside(output->target, ".", folder) || !realpath(folder, settled) ||
        access(settled, W_OK | X_OK) != 0)
        return false;
    memcpy(settled + strlen(settled), "/", 2);
    return path_beside(settled, name_in(output->target), folder) &&
           path_beside("", folder, output->target);
}

static bool plan(const char *path, struct output *output) {
    *output = (struct output){.path = path, .descriptor = -1};
    if (!path_beside("", strcmp(path, "-") == 0 ? "/dev/stdout" : path, output->target))
        return false;
    output->exists = stat(output->target, &output->status) == 0;
    if (!output->exists && errno != ENOENT)
        return false;
    if (output->exists && S_ISDIR(output->status.st_mode)) {
        errno = EISDIR;
        return false;
    }
    output->is_stream = output->exists && !S_ISREG(output->status.st_mode);
    if (!follow_links(output))
        return false;
    if (output->exists && output->descriptor < 0 && access(output->target, W_OK) != 0)
        return false;
    return output->is_stream || settle_folder(output);
}

static bool is_same_target(const struct output *a, const struct output *b) {
    if (a->is_stream || b->is_stream)
        return a->exists && b->exists && is_same_file(&a->status, &b->status);
    return strcmp(a->target, b->target) == 0;
}

enum outcome outputs_plan(char *const *paths, size_t count, struct output *outputs) {
    for (size_t i = 0; i < count; i++) {
        if (!plan(paths[i], &outputs[i]))
            return refuse(&outputs[i]);
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (is_same_target(&outputs[earlier], &outputs[i]))
                return complain(INVALID, "%s and %s are the same file; each output needs its own",
                                paths[earlier], paths[i]);
        }
    }
    watch_signals(outputs, count);
    return DONE;
}

/* ---- Writing ---- */

/* Unlike mkstemp(), this gives a new file the mode that the umask and its folder call for. */
static int create_temporary(struct output *output) {
    sigset_t previous = hold_signals();
    int descriptor = -1;
    for (int attempt = 0; descriptor < 0 && attempt < NAMING_ATTEMPTS; attempt++) {
        char name[48];
        snprintf(name, sizeof name, ".gpudctl-%d-%d", (int)getpid(), attempt);
        if (path_beside(output->target, name, output->temporary))
            descriptor = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                              output->exists ? 0600 : 0666);
        if (descriptor < 0 && errno != EEXIST)
            break;
    }
    if (descriptor < 0)
        output->temporary[0] = '\0';
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return descriptor;
}

/* As far as this user and the file system allow. If the group cannot be kept, the new one
 * gets the rights that it had before: those of others. */
static void inherit_access(int descriptor, const struct stat *old) {
    bool keeps_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                       fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    mode_t group = keeps_group ? old->st_mode & S_IRWXG : (old->st_mode & S_IRWXO) << 3;
    fchmod(descriptor, (old->st_mode & (S_IRWXU | S_IRWXO)) | group);
}

enum outcome output_open(struct output *output, FILE **file) {
    int descriptor = output->descriptor >= 0 ? fcntl(output->descriptor, F_DUPFD_CLOEXEC, 0)
                     : output->is_stream     ? open(output->target, O_WRONLY | O_TRUNC | O_CLOEXEC)
                                             : create_temporary(output);
    if (descriptor < 0)
        return refuse(output);
    if (output->exists && !output->is_stream)
        inherit_access(descriptor, &output->status);
    *file = fdopen(descriptor, "wb");
    if (*file)
        return DONE;
    enum outcome outcome = refuse(output);
    close(descriptor);
    return outcome;
}

enum outcome output_close(const struct output *output, FILE *file, bool is_written) {
    is_written = is_written && fflush(file) == 0 && (output->is_stream || fsync(fileno(file)) == 0);
    enum outcome outcome = is_written ? DONE : refuse(output);
    if (fclose(file) != 0 && !outcome)
        outcome = refuse(output);
    return outcome;
}

enum outcome outputs_finish(enum outcome outcome) {
    sigset_t previous = hold_signals();
    for (size_t i = 0; i < planned_count && !outcome; i++) {
        struct output *output = &planned[i];
        if (output->is_stream || rename(output->temporary, output->target) == 0)
            output->temporary[0] = '\0';
        else
            outcome = refuse(output);
    }
    remove_temporaries();
    planned = NULL;
    planned_count = 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return outcome;
}
