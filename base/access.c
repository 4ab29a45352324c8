#include "base/access.h"

#include <grp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* From the file alone: getgrgid() may load modules and wait for a network. */
static void name_group(gid_t id, char *name, size_t size) {
    text_format(name, size, "%u", id);
    FILE *file = fopen("/etc/group", "re");
    if (!file)
        return;
    char line[4096];
    struct group group, *found;
    while (fgetgrent_r(file, &group, line, sizeof line, &found) == 0) {
        if (group.gr_gid == id) {
            text_copy(name, size, group.gr_name);
            break;
        }
    }
    fclose(file);
}

bool obstacle_find(const char *socket_path, struct obstacle *obstacle) {
    snprintf(obstacle->path, sizeof obstacle->path, "%s", socket_path);
    struct stat file;
    while (stat(obstacle->path, &file) != 0) {
        char *slash = strrchr(obstacle->path, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    obstacle->is_folder = S_ISDIR(file.st_mode);
    obstacle->admits_group = file.st_mode & (obstacle->is_folder ? S_IXGRP : S_IWGRP);
    obstacle->mode = file.st_mode & 0777;
    obstacle->user_id = file.st_uid;
    obstacle->group_id = file.st_gid;
    name_group(file.st_gid, obstacle->group, sizeof obstacle->group);
    return true;
}
