/* Lists the libraries: first as the loader would, then where drivers are known to be put. */
#include "discovery/survey.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "discovery/system.h"

#if defined(__aarch64__)
#define TRIPLET "aarch64-linux-gnu"
#else
#define TRIPLET "x86_64-linux-gnu"
#endif

#define NVML_NAME "libnvidia-ml.so.1"

static const char *const system_folders[] = {
    "/lib/" TRIPLET, "/usr/lib/" TRIPLET, "/lib64", "/usr/lib64", "/lib", "/usr/lib", NULL};

static const char *const unlisted_folders[] = {
    "/usr/local/nvidia/lib64", /* GKE */
    "/usr/local/nvidia/lib",       "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib", /* NixOS */
    "/usr/lib/" TRIPLET "/nvidia", "/usr/lib/" TRIPLET "/nvidia/current",
    "/usr/lib/" TRIPLET "/tegra",  "/usr/lib64/nvidia",
    "/.singularity.d/libs",        NULL};

/* One pass over the folders. */
struct pass {
    struct survey *survey;
    enum origin origin;
    void (*visit)(struct pass *pass, const char *folder);
    const char *name;
};

static bool has_loaders_pick(const struct survey *survey) {
    for (size_t i = 0; i < survey->library_count; i++) {
        if (survey->libraries[i].is_loaders_pick)
            return true;
    }
    return false;
}

static void add_library(struct survey *survey, const char *path, enum origin origin) {
    if (survey->library_count == MAX_LIBRARIES || strlen(path) >= PATH_BYTES)
        return;
    struct library library = {.origin = origin};
    memcpy(library.path, path, strlen(path) + 1);
    library_inspect(&library);
    for (size_t i = 0; i < survey->library_count; i++) {
        if (strcmp(survey->libraries[i].real_path, library.real_path) == 0)
            return;
    }
    library.is_loaders_pick = origin == ORIGIN_LOADER && !has_loaders_pick(survey) &&
                              (library.defect == DEFECT_NONE || library.defect >= DEFECT_EMPTY);
    survey->libraries[survey->library_count++] = library;
}

static void add_if_present(void *context, const char *path) {
    struct pass *pass = context;
    struct stat link;
    if (lstat(path, &link) == 0)
        add_library(pass->survey, path, pass->origin);
}

static void visit_name(struct pass *pass, const char *folder) {
    char path[2 * PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, pass->name);
    add_if_present(pass, path);
}

static void note_nvml(void *context, const char *path) {
    ((struct pass *)context)->survey->has_nvml |= access(path, F_OK) == 0;
}

/* Where no ldconfig has run, the driver may be there under its version's name alone. The loader
 * finds none of these. */
static void visit_other_names(struct pass *pass, const char *folder) {
    struct pass unlisted = {pass->survey,
                            pass->origin == ORIGIN_LOADER ? ORIGIN_UNLISTED : pass->origin};
    char path[2 * PATH_BYTES];
    glob_t found;
    snprintf(path, sizeof path, "%s/libcuda.so.[0-9]*", folder);
    if (glob(path, 0, NULL, &found) == 0) {
        for (size_t i = found.gl_pathc; i-- > 0;)
            add_if_present(&unlisted, found.gl_pathv[i]);
        globfree(&found);
    }
    snprintf(path, sizeof path, "%s/libcuda.so", folder);
    add_if_present(&unlisted, path);
    snprintf(path, sizeof path, "%s/" NVML_NAME, folder);
    note_nvml(pass, path);
}

/* As for the loader, an empty entry is the working folder. */
static void walk_library_path(struct pass *pass) {
    const char *list = getenv("LD_LIBRARY_PATH");
    pass->origin = ORIGIN_LOADER;
    for (bool has_more = list && *list; has_more;) {
        size_t length = strcspn(list, ":;");
        char folder[PATH_BYTES] = ".";
        if (length)
            snprintf(folder, sizeof folder, "%.*s", (int)length, list);
        if (length < sizeof folder)
            pass->visit(pass, folder);
        has_more = list[length];
        list += length + 1;
    }
}

static void visit_fixed(struct pass *pass, const char *folder, enum origin origin) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s%s", system_root(), folder);
    pass->origin = origin;
    pass->visit(pass, path);
}

static void walk_loader_folders(struct pass *pass) {
    walk_library_path(pass);
    if (pass->name)
        loader_cache_find(pass->name, add_if_present, pass);
    for (const char *const *folder = system_folders; *folder; folder++) {
        if (loader_searches(*folder))
            visit_fixed(pass, *folder, ORIGIN_LOADER);
    }
}

static void walk_folders(struct pass *pass) {
    walk_loader_folders(pass);
    for (const char *const *folder = system_folders; *folder; folder++) {
        if (!loader_searches(*folder))
            visit_fixed(pass, *folder, ORIGIN_UNLISTED);
    }
    for (const char *const *folder = unlisted_folders; *folder; folder++)
        visit_fixed(pass, *folder, ORIGIN_UNLISTED);
}

/* A toolkit may bring a newer driver library, which works with some kernel modules and GPUs. */
static void walk_toolkits(struct pass *pass) {
    char pattern[PATH_BYTES];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/usr/local/cuda*/compat", system_root());
    pass->origin = ORIGIN_TOOLKIT;
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        pass->visit(pass, found.gl_pathv[i]);
    globfree(&found);
}

void survey_search(struct survey *survey) {
    struct pass by_name = {survey, .visit = visit_name, .name = DRIVER_NAME};
    struct pass by_other_names = {survey, .visit = visit_other_names};
    walk_folders(&by_name);
    walk_folders(&by_other_names);
    walk_toolkits(&by_name);
    walk_toolkits(&by_other_names);
    loader_cache_find(NVML_NAME, note_nvml, &by_name);
}

void survey_add_setting(struct survey *survey, const char *setting) {
    if (strchr(setting, '/')) {
        add_library(survey, setting, ORIGIN_SETTING);
        return;
    }
    /* A bare name means a file here or, failing that, what it means to dlopen(). */
    struct pass pass = {survey, ORIGIN_SETTING, visit_name, setting};
    size_t before = survey->library_count;
    visit_name(&pass, ".");
    if (survey->library_count == before)
        walk_loader_folders(&pass);
    if (survey->library_count == 0)
        add_library(survey, setting, ORIGIN_SETTING);
}
