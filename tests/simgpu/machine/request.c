#include "machine/request.h"

#include <inttypes.h>
#include <stdio.h>

static const char *access_name(const struct instruction *instruction) {
    return instruction->opcode == OP_LOAD    ? "load"
           : instruction->opcode == OP_STORE ? "store"
                                             : "atomic";
}

static struct site site_of(const struct request *request, unsigned lane) {
    return (struct site){request->warp, request->instruction, lane};
}

void request_begin(struct request *request, struct warp *warp,
                   const struct instruction *instruction, uint32_t lanes) {
    require_defined(warp, instruction, &instruction->address, lanes, "decides an address");
    unsigned size = instruction->format.type.bits / 8 * instruction->elements;
    request->warp = warp;
    request->instruction = instruction;
    request->size = size;
    request->waiting = lanes;

    bool is_shared = instruction->variant == SPACE_SHARED;
    uint64_t window = is_shared ? SHARED_WINDOW : 0, mask = is_shared ? UINT32_MAX : UINT64_MAX;
    const uint64_t *bases = read_operand(warp, &instruction->address);
    int64_t offset = instruction->offset;
    FOR_LANES(lane, lanes) {
        uint64_t address = request->addresses[lane] = window + ((bases[lane] + offset) & mask);
        if (address & (size - 1))
            fail(site_of(request, lane), FINDING_MISALIGNED,
                 "%s of %u bytes at an address that is %u past a multiple of that",
                 access_name(instruction), size, (unsigned)(address & (size - 1)));
    }
}

static _Noreturn void fail_outside(const struct request *request, unsigned lane, const char *what) {
    fail(site_of(request, lane), FINDING_OUT_OF_BOUNDS,
         "%s of %u bytes at offset %" PRId64 ", outside %s", access_name(request->instruction),
         request->size, (int64_t)request->offsets[lane], what);
}

// Forms a group of the lanes whose addresses are less than `limit` past `start`. The first lane
// that is waiting has chosen the region, so it must be one of them.
static void gather(struct request *request, enum space space, struct region *region, uint64_t start,
                   uint64_t limit, const char *name) {
    uint32_t lanes = 0;
    FOR_LANES(lane, request->waiting) {
        request->offsets[lane] = request->addresses[lane] - start;
        lanes |= (uint32_t)(request->offsets[lane] < limit) << lane;
    }
    unsigned first = __builtin_ctz(request->waiting);
    if (!(lanes >> first & 1))
        fail_outside(request, first, name);
    request->lanes = lanes;
    request->waiting &= ~lanes;
    request->space = space;
    request->region = region;
}

static void gather_global(struct request *request, unsigned first) {
    struct machine *machine = request->warp->machine;
    uint64_t address = request->addresses[first];
    struct allocation *allocation = memory_find(address);
    if (!memory_holds(allocation, machine->launch.device, address, request->size)) {
        char where[SITE_TEXT_SIZE], access[SITE_TEXT_SIZE + 16];
        describe_site(site_of(request, first), where);
        snprintf(access, sizeof access, "%s: %s", where, access_name(request->instruction));
        machine_stop(machine, memory_report_bad_range(machine->launch.device, address,
                                                      request->size, access));
    }
    bool is_constant = allocation->use == USE_CONSTANT;
    bool is_allowed = !is_constant || request->instruction->opcode == OP_LOAD;
    gather(request, is_constant ? SPACE_CONST : SPACE_GLOBAL, &allocation->region,
           allocation->address, is_allowed ? allocation->region.size - request->size + 1 : 0,
           "the memory that a kernel may write");
}

// Outside global memory, a load needs only to start inside: what follows counts as uninitialised.
static unsigned bytes_needed(const struct request *request) {
    return request->instruction->opcode == OP_LOAD ? 1 : request->size;
}

static uint64_t limit_within(const struct request *request, uint64_t size) {
    return size < bytes_needed(request) ? 0 : size - bytes_needed(request) + 1;
}

static void gather_shared(struct request *request) {
    static const char name[] = "every array in shared memory";
    struct machine *machine = request->warp->machine;
    gather(request, SPACE_SHARED, &machine->shared, SHARED_WINDOW,
           limit_within(request, machine->shared.size), name);
    const uint8_t *first = machine->shared_exists, *last = first + bytes_needed(request) - 1;
    FOR_LANES(lane, request->lanes) {
        if (!(first[request->offsets[lane]] & last[request->offsets[lane]]))
            fail_outside(request, lane, name);
    }
}

static void gather_local(struct request *request) {
    struct machine *machine = request->warp->machine;
    gather(request, SPACE_LOCAL, &machine->local, LOCAL_WINDOW,
           limit_within(request, machine->launch.kernel->local_bytes), "the thread's local memory");
    FOR_LANES(lane, request->lanes) {
        request->offsets[lane] += local_start(request->warp, lane);
    }
}

static void gather_parameters(struct request *request) {
    struct region *parameters = &request->warp->machine->parameters;
    gather(request, SPACE_PARAM, parameters, PARAMETER_WINDOW,
           request->instruction->opcode == OP_LOAD ? parameters->size : 0,
           "the kernel's parameters, which are read-only");
}

bool request_next_group(struct request *request) {
    if (!request->waiting)
        return false;
    unsigned first = __builtin_ctz(request->waiting);
    enum space space = request->instruction->variant;
    // The parameters of calls are in local memory, so there too the address decides.
    uint64_t window =
        space == SPACE_GENERIC || space == SPACE_PARAM ? window_of(request->addresses[first]) : 0;
    if (space == SPACE_SHARED || (space == SPACE_GENERIC && window == SHARED_WINDOW))
        gather_shared(request);
    else if (space == SPACE_LOCAL || window == LOCAL_WINDOW)
        gather_local(request);
    else if (space == SPACE_PARAM || window == PARAMETER_WINDOW)
        gather_parameters(request);
    else
        gather_global(request, first);
    return true;
}

static _Noreturn void fail_race(const struct request *request, struct race race) {
    const struct machine *machine = request->warp->machine;
    const struct instruction *other = &machine->code[access_instruction(race.earlier)];
    fail(site_of(request, race.lane),
         request->space == SPACE_SHARED ? FINDING_SHARED_RACE : FINDING_GLOBAL_RACE,
         "the %s%s at offset %" PRIu64 " races with the %s at PTX line %u by thread %u of %s block",
         request->instruction->is_read_only ? "non-coherent " : "",
         access_name(request->instruction), request->offsets[race.lane], access_name(other),
         other->line, access_thread(race.earlier),
         race.earlier.time < machine->order.block_start ? "another" : "this");
}

void request_record_group(const struct request *request, uint32_t silent_lanes) {
    if (request->space != SPACE_GLOBAL && request->space != SPACE_SHARED)
        return;
    const struct instruction *instruction = request->instruction;
    struct machine *machine = request->warp->machine;
    struct warp_access access = {
        .region = request->region,
        .offsets = request->offsets,
        .size = request->size,
        .warp = request->warp->index,
        .lanes = request->lanes,
        .silent_lanes = silent_lanes,
        .instruction = instruction - machine->code,
        .flags = (instruction->opcode == OP_LOAD ? 0 : ACCESS_WRITES) |
                 (instruction->is_strong ? ACCESS_STRONG : 0),
        .is_shared_memory = request->space == SPACE_SHARED,
        .is_read_only = instruction->is_read_only,
    };
    struct race race;
    if (race_find(&machine->order, &access, &race))
        fail_race(request, race);
    count_traffic(request);
}
