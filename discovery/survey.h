/* What a machine shows of an NVIDIA driver before any is loaded. A dead mount or a wedged kernel
 * module can block a survey, so it is taken in a process of its own, and holds no pointers. */
#ifndef GPUD_DISCOVERY_SURVEY_H
#define GPUD_DISCOVERY_SURVEY_H

#include <stdbool.h>

#include "base/error.h"

#define DRIVER_NAME "libcuda.so.1"

enum { MAX_LIBRARIES = 48, MAX_NODES = 40, PATH_BYTES = MESSAGE_BYTES };

enum origin {
    ORIGIN_SETTING, /* GPUD_CUDA_DRIVER. */
    ORIGIN_LOADER,  /* A place where the dynamic loader looks. */
    ORIGIN_UNLISTED,
    ORIGIN_TOOLKIT,
};

enum defect {
    DEFECT_NONE,
    DEFECT_MISSING,
    DEFECT_UNREADABLE,
    DEFECT_FOREIGN,
    /* The loader passes over a file with one of the defects above, and gives up at these. */
    DEFECT_EMPTY,
    DEFECT_NOT_A_LIBRARY,
    DEFECT_TRUNCATED,
};

/* A file that may be the driver. */
struct library {
    char path[PATH_BYTES], real_path[PATH_BYTES];
    enum origin origin;
    enum defect defect;
    int error;            /* The errno, if it is missing or unreadable. */
    bool is_loaders_pick; /* dlopen("libcuda.so.1") would end at it. */
};

struct node {
    char path[40], group[40];
    int error;
    bool is_one_gpus; /* Like /dev/nvidia0, whereas every process needs /dev/nvidiactl. */
};

struct host {
    char module_version[32]; /* Empty if no kernel module is loaded. */
    bool has_pci_gpu, has_nouveau, has_mps, has_uvm_node;
    bool is_container, is_wsl, is_jetson, is_musl;
    size_t node_count;
    struct node nodes[MAX_NODES];
};

struct survey {
    struct host host;
    bool has_nvml; /* nvidia-smi's library. */
    size_t library_count;
    struct library libraries[MAX_LIBRARIES]; /* In the order to try them in; no file twice. */
};

/* Both add to a survey that starts as zeros. */
void survey_search(struct survey *survey);
void survey_add_setting(struct survey *survey, const char *setting);

void host_read(struct host *host);

/* Fills in all that follows from the library's path. */
void library_inspect(struct library *library);

/* "LD_LIBRARY_PATH=..." for a process that loads the library, which in turn loads its siblings by
 * name and must get its own. To be freed; NULL without memory. */
char *library_path_variable(const struct library *library);

/* Calls `take` with each path that the loader's cache has for a library's name. */
void loader_cache_find(const char *name, void (*take)(void *context, const char *path),
                       void *context);

/* Whether the loader searches a folder when neither the path nor its cache has a library. */
bool loader_searches(const char *folder);

#endif
