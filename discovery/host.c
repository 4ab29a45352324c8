/* The kernel's side of the driver, and what kind of machine this is. */
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "discovery/survey.h"
#include "discovery/system.h"

/* For use within one expression. */
struct path {
    char text[PATH_BYTES];
};

static struct path rooted(const char *path) {
    struct path result;
    snprintf(result.text, sizeof result.text, "%s%s", system_root(), path);
    return result;
}

static bool exists(const char *pattern) {
    glob_t found;
    if (glob(rooted(pattern).text, GLOB_NOSORT, NULL, &found) != 0)
        return false;
    globfree(&found);
    return true;
}

/* Gives an empty line if there is none. */
static void read_line(const char *path, char *line, int size) {
    FILE *file = fopen(path, "re");
    if (!file || !fgets(line, size, file))
        line[0] = '\0';
    if (file)
        fclose(file);
}

/* The first word like 550.54.14 of "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.14". */
static void read_module_version(struct host *host) {
    char line[256], *rest;
    read_line(rooted("/proc/driver/nvidia/version").text, line, sizeof line);
    for (char *word = strtok_r(line, " \n", &rest); word; word = strtok_r(NULL, " \n", &rest)) {
        if (strchr(word, '.') && !word[strspn(word, "0123456789.")]) {
            text_copy(host->module_version, sizeof host->module_version, word);
            return;
        }
    }
}

/* NVIDIA makes bridges and sound devices too; class 3 is that of GPUs. */
static bool has_pci_gpu(void) {
    glob_t found;
    if (glob(rooted("/sys/bus/pci/devices/*").text, GLOB_NOSORT, NULL, &found) != 0)
        return false;
    bool has_gpu = false;
    for (size_t i = 0; !has_gpu && i < found.gl_pathc; i++) {
        char path[2 * PATH_BYTES], line[16];
        snprintf(path, sizeof path, "%s/vendor", found.gl_pathv[i]);
        read_line(path, line, sizeof line);
        if (strncmp(line, "0x10de", 6) != 0)
            continue;
        snprintf(path, sizeof path, "%s/class", found.gl_pathv[i]);
        read_line(path, line, sizeof line);
        has_gpu = strncmp(line, "0x03", 4) == 0;
    }
    globfree(&found);
    return has_gpu;
}

static void add_node(struct host *host, const char *path, bool is_one_gpus) {
    struct stat status;
    if (host->node_count == MAX_NODES || stat(path, &status) != 0)
        return;
    struct node *node = &host->nodes[host->node_count++];
    text_copy(node->path, sizeof node->path, path + strlen(system_root()));
    node->is_one_gpus = is_one_gpus;
    /* Opening a GPU's own node can power it up, which takes seconds. */
    node->error = system_try_node(path, !is_one_gpus);
    const struct group *group = node->error == EACCES ? getgrgid(status.st_gid) : NULL;
    if (group)
        text_copy(node->group, sizeof node->group, group->gr_name);
    else
        text_format(node->group, sizeof node->group, "%u", status.st_gid);
}

static void read_nodes(struct host *host) {
    static const char *const shared[] = {"/dev/nvidiactl", "/dev/nvidia-uvm",      "/dev/dxg",
                                         "/dev/nvmap",     "/dev/nvhost-ctrl-gpu", NULL};
    for (const char *const *path = shared; *path; path++)
        add_node(host, rooted(*path).text, false);
    glob_t found;
    if (glob(rooted("/dev/nvidia[0-9]*").text, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc; i++)
        add_node(host, found.gl_pathv[i], true);
    globfree(&found);
}

static bool has_mps(void) {
    const char *folder = getenv("CUDA_MPS_PIPE_DIRECTORY");
    if (!folder)
        return exists("/tmp/nvidia-mps/control");
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/control", folder);
    return access(path, F_OK) == 0;
}

void host_read(struct host *host) {
    read_module_version(host);
    read_nodes(host);
    host->has_pci_gpu = has_pci_gpu();
    host->has_nouveau = exists("/sys/module/nouveau");
    host->has_mps = has_mps();
    host->has_uvm_node = exists("/dev/nvidia-uvm");
    host->is_container = exists("/.dockerenv") || exists("/run/.containerenv") ||
                         exists("/.singularity.d") || exists("/run/systemd/container") ||
                         getenv("KUBERNETES_SERVICE_HOST") || getenv("NVIDIA_VISIBLE_DEVICES");
    host->is_wsl = exists("/dev/dxg");
    host->is_jetson = exists("/etc/nv_tegra_release");
    /* Debian can have musl beside glibc. */
    host->is_musl = exists("/lib/ld-musl-*") && !exists("/etc/ld.so.cache");
}
