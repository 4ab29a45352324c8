#include "daemon/server/capacity.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "daemon/common/log.h"
#include "daemon/common/options.h"

/* When the daemon as a whole runs short, only clients that hold more than a guaranteed minimum are
 * refused, so that nobody can shut the others out. */
enum {
    OWN_DESCRIPTORS = 2 * SPARE_CONNECTIONS,
    MOST_REGIONS = 48 << 10, /* Linux lets a worker have 65,530 mappings. */
    GUARANTEED_REGIONS = 4,
    MOST_MESSAGE_BYTES = 256 << 20,
    GUARANTEED_MESSAGE_BYTES = 64 << 10
};

#define LATER "; try again later"
#define NEVER "; trying again will not help"

const char *const limit_names[LIMITS] = {"connections", "queued", "regions", "mapped", "request"};
uint64_t limit_refusals[LIMITS];

static size_t region_budget = MOST_REGIONS;

#define refuse(limit, ...) (limit_refusals[limit]++, fail(__VA_ARGS__))

void capacity_start(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    uint64_t all = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
    uint64_t usable = all / 2 > OWN_DESCRIPTORS ? all - OWN_DESCRIPTORS : all / 2;
    if (options.max_connections > usable / 2) {
        options.max_connections = (uint32_t)(usable / 2);
        log_line("the limit of %" PRIu64 " open files lowers --max-connections to %u", all,
                 options.max_connections);
    }
    if (region_budget > usable - options.max_connections)
        region_budget = usable - options.max_connections;
}

gpud_status capacity_for_connection(size_t connections, struct error *error) {
    if (connections < options.max_connections)
        return GPUD_OK;
    return refuse(LIMIT_CONNECTIONS, error, GPUD_BUSY,
                  "the daemon has as many clients as --max-connections allows (%u)" LATER,
                  options.max_connections);
}

gpud_status capacity_for_region(const struct region_total *held, uint64_t bytes,
                                struct error *error) {
    if (bytes > options.max_mapped)
        return refuse(LIMIT_MAPPED, error, GPUD_TOO_LARGE,
                      "a region has %" PRIu64 " bytes, and --max-mapped allows %" PRIu64 NEVER,
                      bytes, options.max_mapped);
    if (bytes > options.max_mapped - held->bytes)
        return refuse(LIMIT_MAPPED, error, GPUD_BUSY,
                      "this client would share %" PRIu64
                      " bytes, and --max-mapped allows %" PRIu64 LATER,
                      held->bytes + bytes, options.max_mapped);
    if (held->count >= options.max_regions)
        return refuse(LIMIT_REGIONS, error, GPUD_BUSY,
                      "this client has as many regions as --max-regions allows (%u)" LATER,
                      options.max_regions);
    size_t most = held->count < GUARANTEED_REGIONS ? region_budget : region_budget / 4 * 3;
    if (all_regions.count >= most)
        return refuse(
            LIMIT_REGIONS, error, GPUD_BUSY,
            "the daemon holds %zu regions, near its limit on open files and mappings" LATER,
            all_regions.count);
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

gpud_status capacity_for_question(size_t open, size_t own_bytes, size_t all_bytes,
                                  struct error *error) {
    if (open >= options.max_queued)
        return refuse(LIMIT_QUEUED, error, GPUD_BUSY,
                      "this client has as many open requests as --max-queued allows (%u)" LATER,
                      options.max_queued);
    if (all_bytes > MOST_MESSAGE_BYTES && own_bytes > GUARANTEED_MESSAGE_BYTES)
        return refuse(LIMIT_QUEUED, error, GPUD_BUSY,
                      "the daemon's queues have reached their limit of %d MiB" LATER,
                      MOST_MESSAGE_BYTES >> 20);
    return GPUD_OK;
}
