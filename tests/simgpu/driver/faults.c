// Fault injection. SIMGPU_FAULT is a comma-separated list of [DEVICE:]CALL[@N[+]]=ACTION.
#include "driver/driver.h"
#include "settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_RULES = 32, MAX_CALLS = 128, NAME_SIZE = 48 };

static struct rule {
    int device; // -1 for any
    char call[NAME_SIZE];
    uint64_t first, last;
    enum fault_action action;
    CUresult error;
} rules[MAX_RULES];
static size_t rule_count;

static struct tally {
    const char *call;
    uint64_t count;
} tallies[MAX_CALLS];
static uint64_t all_calls;

static bool skip_word(const char **text, const char *word) {
    bool found = strncmp(*text, word, strlen(word)) == 0;
    *text += found ? strlen(word) : 0;
    return found;
}

// Returns 0 if no number comes next.
static uint64_t read_positive(const char **text) {
    if (!isdigit((unsigned char)**text))
        return 0;
    char *end;
    uint64_t number = strtoull(*text, &end, 10);
    *text = end;
    return number;
}

static bool parse_rule(const char **text, struct rule *rule) {
    *rule = (struct rule){.device = -1, .first = 1, .last = UINT64_MAX, .action = FAULT_ERROR};
    if (isdigit((unsigned char)**text)) {
        uint64_t device = read_positive(text);
        if (device >= MAX_DEVICES || !skip_word(text, ":"))
            return false;
        rule->device = (int)device;
    }
    size_t length = strcspn(*text, "@=,");
    if (length >= NAME_SIZE)
        return false;
    memcpy(rule->call, *text, length);
    *text += length;
    if (strcmp(rule->call, "*") != 0 &&
        (strncmp(rule->call, "cu", 2) != 0 || strchr(rule->call, '_')))
        return false;
    if (skip_word(text, "@")) {
        rule->first = read_positive(text);
        rule->last = skip_word(text, "+") ? UINT64_MAX : rule->first;
    }
    if (rule->first == 0 || !skip_word(text, "="))
        return false;
    if (skip_word(text, "hang")) {
        rule->action = FAULT_HANG;
    } else if (skip_word(text, "crash")) {
        rule->action = FAULT_CRASH;
    } else {
        uint64_t error = read_positive(text);
        if (error == 0 || error > INT32_MAX)
            return false;
        rule->error = (CUresult)error;
    }
    return !**text || skip_word(text, ",");
}

bool faults_read(void) {
    const char *list = getenv("SIMGPU_FAULT"), *text = list;
    for (rule_count = 0; text && *text; rule_count++) {
        if (rule_count == MAX_RULES || !parse_rule(&text, &rules[rule_count])) {
            fprintf(stderr,
                    "simgpu: SIMGPU_FAULT is \"%s\"; it must be up to %d entries such as "
                    "cuInit=crash, *@9+=hang or cuMemAlloc@2=2, with commas between\n",
                    list, MAX_RULES);
            rule_count = 0;
            return false;
        }
    }
    return true;
}

// Each call always passes the same pointer as its name.
static uint64_t count_call(const char *name) {
    struct tally *tally = tallies;
    while (tally->call && tally->call != name)
        tally++;
    tally->call = name;
    return ++tally->count;
}

// A preloaded library may define this, to choose the moment of a fault itself.
__attribute__((weak, visibility("default"))) bool simgpu_allows_fault(void);

static bool may_fire(void) {
    if (simgpu_allows_fault)
        return simgpu_allows_fault();
    const char *marker = getenv("SIMGPU_FAULT_ONCE");
    if (!marker || !*marker)
        return true;
    int file = open(marker, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0)
        close(file);
    return file >= 0;
}

enum fault_action faults_check(const char *name, int device, CUresult *error) {
    uint64_t of_name = count_call(name), of_all = ++all_calls;
    size_t length = strcspn(name, "_");
    for (const struct rule *rule = rules; rule < rules + rule_count; rule++) {
        bool is_any = rule->call[0] == '*';
        // cuda.h gives cuEventDestroy no such error, and no caller could avoid the leak.
        if (is_any && rule->error == CUDA_ERROR_OUT_OF_MEMORY &&
            strcmp(name, "cuEventDestroy_v2") == 0)
            continue;
        uint64_t number = is_any ? of_all : of_name;
        if ((is_any || (strncmp(rule->call, name, length) == 0 && !rule->call[length])) &&
            (rule->device < 0 || rule->device == device) && number >= rule->first &&
            number <= rule->last && may_fire()) {
            *error = rule->error;
            return rule->action;
        }
    }
    return FAULT_NONE;
}
