/* Decides where each job of a batch runs on the CPU: on the main thread, in a lane, or later. */
#include <errno.h>

#include "base/resource_limit.h"
#include "daemon/common/options.h"
#include "daemon/worker/serve.h"

enum {
    /* Far more than an estimate's usual error, and than a wait for a core. */
    LONGEST_ON_MAIN_NANOSECONDS = 50 * BATCH_NANOSECONDS,
    /* Smaller outputs are not worth waiting for memory. */
    LEAST_AWAITED_BYTES = 64 << 10
};

struct lane_batch {
    struct list jobs;
    double cost;
    bool is_closed;
};

/* A pack's operator may block, whatever its estimate, and the main thread must not. */
static uint32_t choose_lane(const struct job *job) {
    uint32_t lane = lane_for_cost(job->cost);
    for (uint32_t s = 0; lane == MAIN_LANE && s < job->program->step_count; s++) {
        if (!job->program->steps[s]->entry->is_builtin)
            lane = FIRST_LANE;
    }
    return lane;
}

static bool has_large_operand(const struct program *program) {
    for (uint32_t i = 0; i < program->value_count; i++) {
        const struct value *value = program->values[i];
        if (value->role != VALUE_TEMPORARY && value->bytes >= LEAST_AWAITED_BYTES)
            return true;
    }
    return false;
}

/* The daemon counts a region's new pages when it admits a request, without knowing what the running
 * jobs hold. So they may not fit yet. */
static bool fits_memory_limit(struct backend *cpu) {
    while (host_memory_is_past_limit()) {
        if (!plan_cache_evict_oldest(cpu->plans))
            return false;
    }
    return true;
}

/* Returns false if the job is to be handed back. */
static bool add_to_lane(struct lane_batch *lane, struct job *job) {
    lane->is_closed |= !list_is_empty(&lane->jobs) && lane->cost + job->cost > BATCH_NANOSECONDS;
    if (lane->is_closed)
        return false;
    lane->cost += job->cost;
    list_append(&lane->jobs, &job->link);
    return true;
}

static void move_all(struct list *from, struct list *to) {
    for (struct list *link; (link = list_pop(from));)
        list_append(to, link);
}

bool cpu_batch_place(struct backend *cpu, struct list *batch, const Gpud__BatchEnd *end,
                     Gpud__Progress *progress) {
    struct lane_batch lanes[LANE_COUNT];
    uint32_t busy = runners_busy_lanes(), used = 0;
    for (uint32_t lane = 0; lane < LANE_COUNT; lane++)
        lanes[lane] =
            (struct lane_batch){LIST_EMPTY_AT(lanes[lane].jobs), 0, busy & lane_bit(lane)};
    struct list refused = LIST_EMPTY_AT(refused), handed_back = LIST_EMPTY_AT(handed_back);
    bool has_memory = fits_memory_limit(cpu);
    size_t i = 0;
    for (struct list *link; (link = list_pop(batch)); i++) {
        struct job *job = LIST_ITEM(link, struct job, link);
        if (!job->error.status && !has_memory && has_large_operand(job->program))
            fail(&job->error, GPUD_BUSY, "requests are using all that --max-memory allows");
        uint32_t given = i < end->n_lanes ? end->lanes[i] % LANE_COUNT : MAIN_LANE;
        uint32_t lane = job->error.status ? MAIN_LANE : given ? given : choose_lane(job);
        job->program->bytes_elsewhere = i < end->n_own_page_bytes ? end->own_page_bytes[i] : 0;
        progress->costs[i] = (uint64_t)job->cost;
        progress->lanes[i] = lane;
        used |= lane_bit(lane);
        bool is_reserved = lane != MAIN_LANE && lane != given && end->closed_lanes & lane_bit(lane);
        if (job->error.status) {
            list_append(&refused, link);
        } else if (is_reserved || !add_to_lane(&lanes[lane], job)) {
            progress->handed_back |= UINT64_C(1) << i;
            list_append(&handed_back, link);
        }
    }
    progress->n_costs = progress->n_lanes = i;
    jobs_free(&handed_back);
    move_all(&refused, batch);
    move_all(&lanes[MAIN_LANE].jobs, batch);
    for (uint32_t lane = FIRST_LANE; used >> lane; lane++) {
        struct list *jobs = &lanes[lane].jobs;
        if (list_is_empty(jobs) || runners_start(lane, jobs))
            continue;
        LIST_FOR_EACH (link, jobs)
            fail(&LIST_ITEM(link, struct job, link)->error, GPUD_NO_MEMORY,
                 "the daemon's CPU worker cannot start a thread%s", limit_note(EAGAIN));
        move_all(jobs, batch);
    }
    progress->busy_lanes = runners_busy_lanes();
    return progress->handed_back || used >> FIRST_LANE;
}

static gpud_status check_deadline(void *deadline, struct error *error) {
    if (monotonic_ns() < *(const uint64_t *)deadline)
        return GPUD_OK;
    return fail(error, GPUD_BUSY, "the request takes far longer than its estimate");
}

void cpu_batch_run(struct backend *cpu, struct job *job, uint64_t now) {
    uint64_t deadline = options.ignores_clock ? UINT64_MAX : now + LONGEST_ON_MAIN_NANOSECONDS;
    job->error.status = program_execute(job->program, cpu, check_deadline, &deadline, &job->error);
}
