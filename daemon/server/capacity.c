#include "daemon/server/capacity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"

enum {
    /* The daemon keeps half of its descriptors from clients, within these bounds. */
    LEAST_OWN_DESCRIPTORS = 24,
    MOST_OWN_DESCRIPTORS = 128,
    FIXED_DESCRIPTORS = 20, /* Of those: the log, the loop, the listener and the first workers. */
    LEAST_DESCRIPTORS = LEAST_OWN_DESCRIPTORS + 4,
    USUAL_DESCRIPTORS = 8, /* That are open at the start; any more count against the limit. */
    SEARCHED_DESCRIPTORS = 4096,
    MOST_REGIONS = 48 << 10, /* Linux lets a worker have 65,530 mappings. */
    GUARANTEED_REGIONS = 4,
    MOST_MESSAGE_BYTES = 256 << 20,
    GUARANTEED_MESSAGE_BYTES = 64 << 10
};

/* Half of the address space that Linux gives a 64-bit worker. */
#define MOST_MAPPED_BYTES (UINT64_C(1) << 46)

#define LATER "; try again later"
#define NEVER "; trying again will not help"

const char *const limit_names[LIMITS] = {"connections", "queued", "regions", "mapped", "request"};
uint64_t limit_refusals[LIMITS];

struct spare_descriptors spare_descriptors;

static uint64_t file_limit, descriptors; /* The second is without those that were inherited. */
static uint64_t region_budget, byte_budget;

#define refuse(limit, ...) (limit_refusals[limit]++, fail(__VA_ARGS__))

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t most(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

gpud_status capacity_take_descriptors(struct error *error) {
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    file_limit = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    uint64_t open = 0;
    for (uint64_t descriptor = 0; descriptor < least(file_limit, SEARCHED_DESCRIPTORS);
         descriptor++)
        open += fcntl((int)descriptor, F_GETFD) >= 0;
    uint64_t inherited = open - least(open, USUAL_DESCRIPTORS);
    descriptors = file_limit - inherited;
    if (descriptors >= LEAST_DESCRIPTORS)
        return GPUD_OK;
    return fail(error, GPUD_NO_MEMORY,
                "the limit on open files is %" PRIu64 ", and the daemon needs at least %" PRIu64,
                file_limit, LEAST_DESCRIPTORS + inherited);
}

void capacity_start(void) {
    uint64_t own = most(LEAST_OWN_DESCRIPTORS, least(descriptors / 2, MOST_OWN_DESCRIPTORS));
    uint64_t usable = descriptors - own, spare = least(own / 2, own - FIXED_DESCRIPTORS);
    if (options.max_connections > usable / 2) {
        options.max_connections = (uint32_t)(usable / 2);
        log_line("the limit of %" PRIu64 " open files lowers --max-connections to %u", file_limit,
                 options.max_connections);
    }
    uint64_t rest = usable - options.max_connections, early = least(rest / 64, 1024);
    spare_descriptors = (struct spare_descriptors){spare / 2, spare / 4, spare / 4 + early};
    region_budget = least(rest - early, MOST_REGIONS);

    /* Workers inherit this limit, and need some of it for themselves. */
    struct rlimit space = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &space);
    byte_budget = least(space.rlim_cur - least(space.rlim_cur / 8, 1 << 30), MOST_MAPPED_BYTES);
}

/* The regions, and their bytes, are each one budget for the whole daemon:
 * - Three quarters of the regions go to whoever asks first.
 * - Up to seven eighths, they go to connections that have few, so that each of a user's processes
 *   can work. As much of the bytes goes to whoever asks first.
 * - The last eighth is for users who would then hold no more than stays free, so that whatever some
 *   users hold, there is more for another. */
static uint64_t eighths(uint64_t budget, uint64_t count) {
    return budget - budget * (8 - count) / 8;
}

static bool has_region_for(const struct region_total *connection, const struct region_total *user) {
    uint64_t left = region_budget - all_regions.count;
    return all_regions.count <
               eighths(region_budget, connection->count < GUARANTEED_REGIONS ? 7 : 6) ||
           user->count + 1 < left || (user->count < GUARANTEED_REGIONS && left > 0);
}

static bool has_bytes_for(const struct region_total *user, uint64_t bytes) {
    uint64_t after = all_regions.bytes + bytes;
    return after <= eighths(byte_budget, 7) || after + user->bytes + bytes <= byte_budget;
}

/* A client that knew only of the flags would wait for ever for more than the daemon can give it. */
Gpud__Limits capacity_of_connection(void) {
    options_follow_memory();
    Gpud__Limits limits = GPUD__LIMITS__INIT;
    limits.queued = options.max_queued;
    limits.regions = (uint32_t)least(options.max_regions, eighths(region_budget, 6));
    limits.mapped_bytes = least(options.max_mapped, eighths(byte_budget, 7));
    limits.request_bytes = options.max_request;
    return limits;
}

gpud_status capacity_refuse_connection(struct error *error) {
    return refuse(LIMIT_CONNECTIONS, error, GPUD_BUSY,
                  "the daemon has as many clients as --max-connections allows (%u)" LATER,
                  options.max_connections);
}

gpud_status capacity_refuse_early_descriptors(struct error *error) {
    return refuse(LIMIT_REGIONS, error, GPUD_BUSY,
                  "the daemon holds %zu descriptors whose messages have not been read, near its "
                  "limit on open files" LATER,
                  spare_descriptors.early);
}

gpud_status capacity_for_region(const struct region_total *connection,
                                const struct region_total *user, uint64_t bytes,
                                struct error *error) {
    if (bytes > options.max_mapped)
        return refuse(LIMIT_MAPPED, error, GPUD_TOO_LARGE,
                      "a region has %" PRIu64 " bytes, and --max-mapped allows %" PRIu64 NEVER,
                      bytes, options.max_mapped);
    if (bytes > eighths(byte_budget, 7))
        return refuse(LIMIT_MAPPED, error, GPUD_TOO_LARGE,
                      "a region has %" PRIu64
                      " bytes, and the daemon's limit on address space allows %" PRIu64 NEVER,
                      bytes, eighths(byte_budget, 7));
    if (bytes > options.max_mapped - connection->bytes)
        return refuse(LIMIT_MAPPED, error, GPUD_BUSY,
                      "this client would share %" PRIu64
                      " bytes, and --max-mapped allows %" PRIu64 LATER,
                      connection->bytes + bytes, options.max_mapped);
    if (connection->count >= options.max_regions)
        return refuse(LIMIT_REGIONS, error, GPUD_BUSY,
                      "this client has as many regions as --max-regions allows (%u)" LATER,
                      options.max_regions);
    if (!has_region_for(connection, user))
        return refuse(
            LIMIT_REGIONS, error, GPUD_BUSY,
            "the daemon holds %zu regions, near its limit on open files and mappings, and "
            "this user has %zu of them" LATER,
            all_regions.count, user->count);
    if (!has_bytes_for(user, bytes))
        return refuse(LIMIT_MAPPED, error, GPUD_BUSY,
                      "the daemon's regions have %" PRIu64
                      " bytes, near its limit on address space, and this user has %" PRIu64
                      " of them" LATER,
                      all_regions.bytes, user->bytes);
    return GPUD_OK;
}

/* A double cannot overflow here, and is exact as far as any limit goes. A shape that makes no sense
 * is for the worker to refuse. */
static double bytes_of(const Gpud__Tensor *tensor) {
    if (!tensor || tensor->n_shape > GPUD_MAX_RANK)
        return 0;
    double bytes = (double)gpud_dtype_bytes(tensor->dtype);
    for (size_t axis = 0; axis < tensor->n_shape; axis++) {
        if (tensor->shape[axis] <= 0)
            return 0;
        bytes *= (double)tensor->shape[axis];
    }
    return bytes;
}

gpud_status capacity_for_run(const Gpud__Run *run, uint64_t *total, struct error *error) {
    double bytes = 0;
    for (size_t i = 0; i < run->n_inputs; i++)
        bytes += bytes_of(run->inputs[i]);
    for (size_t i = 0; i < run->n_outputs; i++)
        bytes += bytes_of(run->outputs[i]->tensor);
    if (!(bytes > (double)options.max_request)) {
        *total = bytes < 0x1p56 ? (uint64_t)bytes : 1ull << 56; /* So that sums fit. */
        return GPUD_OK;
    }
    return refuse(LIMIT_REQUEST, error, GPUD_TOO_LARGE,
                  "the request has %.16g bytes of inputs and outputs, and --max-request allows "
                  "%" PRIu64 NEVER,
                  bytes, options.max_request);
}

gpud_status capacity_for_question(size_t open, size_t own_bytes, size_t user_bytes,
                                  size_t all_bytes, struct error *error) {
    if (open >= options.max_queued)
        return refuse(LIMIT_QUEUED, error, GPUD_BUSY,
                      "this client has as many open requests as --max-queued allows (%u)" LATER,
                      options.max_queued);
    if (all_bytes > MOST_MESSAGE_BYTES && own_bytes > GUARANTEED_MESSAGE_BYTES &&
        user_bytes > MOST_MESSAGE_BYTES / users_connected())
        return refuse(LIMIT_QUEUED, error, GPUD_BUSY,
                      "the daemon's queues have reached their limit of %d MiB" LATER,
                      MOST_MESSAGE_BYTES >> 20);
    return GPUD_OK;
}
