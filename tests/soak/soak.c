/* Usage: soak [REQUESTS [SEED]]
 *
 * Clients make verified requests of two daemons, one with the simulated GPU, while this process
 * kills them, the workers and the daemons. A kill resets that process's memory, so the later stages
 * spare the daemons, and then the workers too, and check that what is spared does not grow.
 * All clients but one are greedy: they abandon long work, flood, and ask for much memory. Under
 * root, each is a user of its own. */
#include "soak.h"

#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/process.h"

enum target { A_CLIENT, A_WORKER, A_DAEMON, TARGETS };

enum {
    TIMEOUT_SECONDS = 150, /* More than the longest pause before a worker is started again. */
    TICK_MICROSECONDS = 2000,
    /* Heaps and pools settle at a peak that depends on timing. */
    SPARE_BYTES = 4 << 20,
    SPARE_REGIONS = 4,
    WORKERS_OWN_MIB = 24, /* Its code, its stacks, and the regions that its clients have touched. */
    TICKS_PER_MEMORY_CHECK = 16
};

struct shared_state *shared;

static char folder[] = "/tmp/gpud-soak-XXXXXX";
static pid_t daemons[DAEMONS], clients[CLIENTS];
static uint64_t random_state;
static long kills[TARGETS], peak_worker_bytes;

long soak_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + 1;
}

uint32_t soak_random(uint64_t *state, uint32_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*state >> 32) * bound >> 32);
}

void soak_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "soak: FAILED: ");
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "; the daemons' log is in %s\n", folder);
    va_end(arguments);
    shared->has_failed = true;
    _exit(1);
}

bool soak_is_from_a_kill(gpud_status status) {
    return (status == GPUD_UNAVAILABLE || status == GPUD_FAILED) && !shared->are_daemons_safe;
}

/* Returns 0 in the child, which dies with this process. */
static pid_t start_child(void) {
    fflush(stdout);
    pid_t child = fork();
    if (child < 0 || (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) != 0))
        soak_fail("cannot start a process");
    return child;
}

static void start_daemon(int index) {
    if ((daemons[index] = start_child()))
        return;
    char log[64], memory[16];
    snprintf(memory, sizeof memory, "%dM", MAX_MEMORY_MIB);
    snprintf(log, sizeof log, "%s/log", folder);
    if (freopen(log, "a", stderr))
        execl(GPUD_PATH, "gpud", "--socket", shared->sockets[index], "--cuda-driver", SIMGPU_PATH,
              "--gpus", index == GPU_DAEMON ? "all" : "none", "--socket-mode", "666",
              "--max-memory", memory, NULL);
    _exit(127);
}

static void start_client(int slot) {
    uint64_t seed = soak_random(&random_state, UINT32_MAX);
    for (int i = 0; i <= THREADS; i++)
        shared->busy_since[slot][i] = 0;
    if ((clients[slot] = start_child()))
        return;
    client_main(slot, seed);
    exit(0);
}

static void end_child(pid_t child, int signal, const char *what) {
    int status = -1;
    kill(child, signal);
    if (waitpid(child, &status, 0) != child || status != (signal == SIGKILL ? SIGKILL : 0))
        soak_fail("%s ended with status %#x", what, status);
}

static void kill_one(enum target target) {
    int daemon = (int)soak_random(&random_state, shared->daemon_count);
    int slot = LONG_LIVED + 1 + (int)soak_random(&random_state, CLIENTS - 1);
    uint32_t choice = soak_random(&random_state, 12);
    if (target == A_CLIENT) {
        end_child(clients[slot], SIGKILL, "a client");
        start_client(slot);
    } else if (target == A_DAEMON) {
        end_child(daemons[daemon], choice % 3 ? SIGKILL : SIGTERM, "a daemon");
        start_daemon(daemon);
    } else {
        pid_t workers[MOST_CHILDREN];
        size_t count = process_children(daemons[daemon], workers);
        if (count == 0 || kill(workers[choice % count], SIGKILL) != 0)
            return;
    }
    kills[target]++;
}

/* A simulated GPU's memory is the host's, so only the other daemon's worker can be judged. */
static void check_worker_memory(void) {
    pid_t workers[MOST_CHILDREN];
    for (size_t count = process_children(daemons[CPU_DAEMON], workers); count--;) {
        long bytes = process_peak_bytes(workers[count]);
        peak_worker_bytes = bytes > peak_worker_bytes ? bytes : peak_worker_bytes;
    }
    if (!IS_SANITIZED && peak_worker_bytes >> 20 > MAX_MEMORY_MIB + WORKERS_OWN_MIB)
        soak_fail("a worker has held %ld MiB", peak_worker_bytes >> 20);
}

/* Returns whether any client is at work. */
static bool watch(void) {
    int status;
    usleep(TICK_MICROSECONDS);
    if (shared->has_failed)
        exit(1);
    if (waitpid(-1, &status, WNOHANG) != 0)
        soak_fail("a process ended by itself, with status %#x", status);
    static long ticks;
    if (ticks++ % TICKS_PER_MEMORY_CHECK == 0)
        check_worker_memory();
    bool is_busy = false;
    for (int slot = 0; slot < CLIENTS; slot++) {
        for (int i = 0; i <= THREADS; i++) {
            long since = shared->busy_since[slot][i];
            if (since && soak_seconds() - since > TIMEOUT_SECONDS)
                soak_fail("thread %d of client %d hangs", i, clients[slot]);
            is_busy |= since != 0;
        }
    }
    return is_busy;
}

/* Kills are paced by the work that gets done, so a slow machine sees as many. */
static void run_stage(long requests, enum target worst, long gap) {
    long next_kill = shared->verified, progress = 0, progress_time = 0, turn = 0;
    shared->are_daemons_safe = worst == A_CLIENT;
    shared->goal = shared->verified + requests;
    while (watch() || shared->verified < shared->goal) {
        if (progress_time == 0 || shared->verified > progress) {
            progress = shared->verified;
            progress_time = soak_seconds();
        }
        if (soak_seconds() - progress_time > TIMEOUT_SECONDS)
            soak_fail("no request succeeds any more");
        if (progress < next_kill || progress > shared->goal - gap)
            continue;
        /* Workers are restarted ever more slowly if they die often, so they get a third. */
        kill_one(turn++ % 3 % (worst + 1));
        next_kill = progress + soak_random(&random_state, 2 * gap);
    }
}

struct footprints {
    struct footprint long_lived, servers, workers;
};

static void add_to(struct footprint *sum, struct footprint part, int sign) {
    sum->descriptors += sign * part.descriptors;
    sum->regions += sign * part.regions;
    sum->private_bytes += sign * part.private_bytes;
}

static struct footprints measure_footprints(void) {
    struct footprints footprints = {process_footprint(clients[LONG_LIVED])};
    for (int i = 0; i < shared->daemon_count; i++) {
        struct footprint server = process_footprint(daemons[i]);
        add_to(&footprints.servers, server, 1);
        add_to(&footprints.workers, family_footprint(daemons[i]), 1);
        add_to(&footprints.workers, server, -1);
    }
    return footprints;
}

static bool has_grown(struct footprint now, struct footprint then) {
    return now.descriptors > then.descriptors + SPARE_REGIONS ||
           now.regions > then.regions + SPARE_REGIONS ||
           (!IS_SANITIZED && now.private_bytes > then.private_bytes + SPARE_BYTES);
}

/* Leaves the long-lived client alone with the daemons, and waits for what they hold to stop
 * changing. */
static struct footprints settle(void) {
    for (int slot = LONG_LIVED + 1; slot < CLIENTS; slot++) {
        end_child(clients[slot], SIGKILL, "a client");
        start_client(slot);
    }
    struct footprints footprints = measure_footprints();
    for (int steady = 0; steady < 10; steady++) {
        for (int i = 0; i < 10; i++)
            watch();
        struct footprints before = footprints;
        footprints = measure_footprints();
        if (footprints.servers.descriptors != before.servers.descriptors ||
            footprints.workers.regions != before.workers.regions)
            steady = 0;
    }
    return footprints;
}

static void require_no_growth(const char *who, size_t member, struct footprints then) {
    struct footprint now, before = *(struct footprint *)((char *)&then + member);
    for (long start = soak_seconds();; watch()) {
        struct footprints footprints = measure_footprints();
        now = *(struct footprint *)((char *)&footprints + member);
        if (!has_grown(now, before) || soak_seconds() - start > TIMEOUT_SECONDS / 5)
            break;
    }
    printf("soak: %s: descriptors %ld to %ld, mappings %ld to %ld, private KiB %ld to %ld\n", who,
           before.descriptors, now.descriptors, before.regions, now.regions,
           before.private_bytes >> 10, now.private_bytes >> 10);
    fflush(stdout);
    if (has_grown(now, before))
        soak_fail("%s grew", who);
}

static void run_stages(long requests) {
    long gap = requests < 10000 ? requests / 24 : 400;
    run_stage(requests * 2 / 5, A_DAEMON, gap);
    run_stage(requests / 10, A_WORKER, requests / 40);
    struct footprints early = settle();
    run_stage(requests / 5, A_WORKER, requests / 40);
    shared->spares_gpu = true;
    run_stage(requests / 20, A_CLIENT, gap);
    struct footprints late = settle();
    run_stage(requests / 4, A_CLIENT, gap);
    settle();
    require_no_growth("the client that was spared", offsetof(struct footprints, long_lived), early);
    require_no_growth("the servers", offsetof(struct footprints, servers), early);
    require_no_growth("the workers", offsetof(struct footprints, workers), late);
}

/* A worker that crashes by itself is replaced like one that is killed, and only the log tells. */
static void check_log(void) {
    char path[64], line[1024];
    snprintf(path, sizeof path, "%s/log", folder);
    FILE *log = fopen(path, "r");
    while (log && fgets(line, sizeof line, log)) {
        if (strstr(line, "Sanitizer") || strstr(line, "runtime error") ||
            strstr(line, "simgpu: finding") || strstr(line, "crashed"))
            soak_fail("a daemon logged: %s", line);
    }
    if (!log || fclose(log) != 0)
        soak_fail("there is no log");
}

static void report(void) {
    printf("soak: %ld verified: %ld on a daemon's CPU, %ld on the GPU, %ld in clients; %ld forks\n",
           shared->verified, shared->devices[GPUD_DEVICE_DAEMON_CPU],
           shared->devices[GPUD_DEVICE_GPU], shared->devices[GPUD_DEVICE_LOCAL_CPU], shared->forks);
    printf("soak: killed %ld clients, %ld workers and %ld daemons\n", kills[A_CLIENT],
           kills[A_WORKER], kills[A_DAEMON]);
    printf("soak: %ld long requests abandoned, %ld floods, %ld large chains; a worker's peak was "
           "%ld MiB\n",
           shared->abandoned, shared->floods, shared->large_chains, peak_worker_bytes >> 20);
    for (gpud_status status = GPUD_OK + 1; status < STATUSES; status++) {
        if (shared->statuses[status])
            printf("soak: %ld ended as %s\n", shared->statuses[status], gpud_status_name(status));
    }
    fflush(stdout);
    if (!kills[A_CLIENT] || !kills[A_WORKER] || !kills[A_DAEMON] || !shared->abandoned ||
        !shared->floods || !shared->large_chains ||
        (shared->daemon_count == DAEMONS && !shared->devices[GPUD_DEVICE_GPU]))
        soak_fail("too few requests to try everything");
    if (shared->statuses[GPUD_UNAVAILABLE] + shared->statuses[GPUD_FAILED] > shared->verified / 20)
        soak_fail("kills failed too many requests");
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk) {
    (void)file, (void)kind, (void)walk;
    return remove(path);
}

int main(int count, char **arguments) {
    long requests = count > 1 ? strtol(arguments[1], NULL, 10) : 100000;
    random_state = count > 2 ? strtoull(arguments[2], NULL, 10) : 1;
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (requests < 1000 || shared == MAP_FAILED || !mkdtemp(folder) || chmod(folder, 0755) != 0) {
        fprintf(stderr, "Usage: soak [REQUESTS [SEED]], with at least 1000 requests\n");
        return 2;
    }
    setenv("GPUD_WAIT", "60", 1);
    shared->daemon_count = HAS_SIMGPU ? DAEMONS : 1;
    for (int i = 0; i < shared->daemon_count; i++) {
        snprintf(shared->sockets[i], sizeof shared->sockets[i], "%s/%d.sock", folder, i);
        start_daemon(i);
    }
    for (int slot = 0; slot < CLIENTS; slot++)
        start_client(slot);
    run_stages(requests);

    shared->is_over = true;
    for (int slot = 0; slot < CLIENTS; slot++)
        end_child(clients[slot], 0, "a client");
    for (int i = 0; i < shared->daemon_count; i++)
        end_child(daemons[i], SIGTERM, "a daemon");
    check_log();
    report();
    return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}
