// Sets up a launch and runs its blocks, and the warps of each, in a seeded order.
#include "machine/machine.h"
#include "settings.h"

#include <fenv.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WIDEST_ACCESS = 32, LONGEST_TURN = 2048 };

static uint32_t blocks_run;

static uint32_t coordinate(uint64_t index, const uint32_t size[3], unsigned axis) {
    for (unsigned i = 0; i < axis; i++)
        index /= size[i];
    return index % size[axis];
}

void describe_site(struct site site, char text[SITE_TEXT_SIZE]) {
    const struct machine *machine = site.warp->machine;
    const uint32_t *size = machine->launch.block, *block = machine->block;
    unsigned thread = site.warp->index * WARP_SIZE + site.lane;
    snprintf(text, SITE_TEXT_SIZE,
             "kernel %.300s, PTX line %u, block (%u,%u,%u), thread (%u,%u,%u)",
             machine->launch.kernel->name, site.instruction->line, block[0], block[1], block[2],
             coordinate(thread, size, 0), coordinate(thread, size, 1), coordinate(thread, size, 2));
}

void machine_stop(struct machine *machine, CUresult error) {
    machine->error = error;
    longjmp(machine->failure, 1);
}

void fail(struct site site, enum finding kind, const char *format, ...) {
    char where[SITE_TEXT_SIZE], what[SITE_TEXT_SIZE];
    describe_site(site, where);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    machine_stop(site.warp->machine, report_finding(kind, "%s: %s", where, what));
}

static uint32_t special_value(const struct machine *machine, unsigned special, unsigned thread) {
    const struct launch *launch = &machine->launch;
    if (special < SPECIAL_BLOCK_SIZE)
        return coordinate(thread, launch->block, special - SPECIAL_THREAD);
    if (special < SPECIAL_BLOCK)
        return launch->block[special - SPECIAL_BLOCK_SIZE];
    if (special < SPECIAL_GRID_SIZE)
        return machine->block[special - SPECIAL_BLOCK];
    if (special < SPECIAL_LANE)
        return launch->grid[special - SPECIAL_GRID_SIZE];
    uint32_t own = 1u << thread % WARP_SIZE, below = own - 1;
    switch (special) {
    case SPECIAL_LANE:
        return thread % WARP_SIZE;
    case SPECIAL_WARP:
        return thread / WARP_SIZE;
    case SPECIAL_LANES_EQUAL:
        return own;
    case SPECIAL_LANES_BELOW:
        return below;
    case SPECIAL_LANES_UP_TO:
        return below | own;
    case SPECIAL_LANES_ABOVE:
        return ~(below | own);
    case SPECIAL_LANES_FROM:
        return ~below;
    default:
        return launch->dynamic_shared;
    }
}

static void set_specials(struct warp *warp, unsigned first, unsigned end) {
    const uint32_t *registers = warp->machine->launch.kernel->specials;
    for (unsigned special = first; special < end; special++)
        for (unsigned lane = 0; registers[special] && lane < WARP_SIZE; lane++)
            warp->values[registers[special]][lane] =
                special_value(warp->machine, special, warp->index * WARP_SIZE + lane);
}

// The register file outlives the launch: fresh pages would cost more than most launches do.
static lane_values *register_file(size_t registers) {
    static lane_values *file;
    static size_t capacity;
    if (!file || registers > capacity) {
        free(file);
        file = allocate_zeroed(registers, sizeof *file);
        capacity = registers;
    }
    return file;
}

static void create_warps(struct machine *machine) {
    size_t registers = machine->launch.kernel->registers;
    lane_values *file = register_file(2 * registers * machine->warp_count);
    for (unsigned i = 0; i < machine->warp_count; i++) {
        struct warp *warp = &machine->warps[i];
        *warp = (struct warp){
            .machine = machine,
            .index = i,
            .values = file + i * registers,
            .shadow = file + (machine->warp_count + i) * registers,
            .taints = allocate_zeroed(registers, sizeof(struct taint)),
            .present = low_bits(machine->threads - i * WARP_SIZE),
        };
        set_specials(warp, 0, SPECIAL_COUNT);
    }
}

// The compiler may widen a load to cover padding, so a little undefined memory follows the region.
static struct region create_region(size_t size) {
    uint8_t *bytes = allocate_zeroed(size + WIDEST_ACCESS, 2);
    return (struct region){bytes, bytes + size + WIDEST_ACCESS, size};
}

static void create_memories(struct machine *machine) {
    const struct launch *launch = &machine->launch;
    const struct kernel *kernel = launch->kernel;
    size_t shared_end = launch->dynamic_shared ? DYNAMIC_SHARED_START + launch->dynamic_shared : 0;
    if (!shared_end && kernel->shared_array_count) {
        const struct extent *last = &kernel->shared_arrays[kernel->shared_array_count - 1];
        shared_end = last->offset + last->size;
    }
    machine->shared = create_region(shared_end);
    machine->shared_exists = allocate_zeroed(shared_end + WIDEST_ACCESS, 1);
    for (uint32_t i = 0; i < kernel->shared_array_count; i++)
        memset(machine->shared_exists + kernel->shared_arrays[i].offset, true,
               kernel->shared_arrays[i].size);
    if (launch->dynamic_shared)
        memset(machine->shared_exists + DYNAMIC_SHARED_START, true, launch->dynamic_shared);

    machine->local_stride = round_up(kernel->local_bytes, WIDEST_ACCESS);
    machine->local = create_region((size_t)machine->local_stride * machine->threads);
    machine->parameters = create_region(kernel->parameter_bytes);
    memcpy(machine->parameters.data, launch->parameters, kernel->parameter_bytes);
    memset(machine->parameters.defined, 0xff, kernel->parameter_bytes);
}

static void begin_block(struct machine *machine, uint64_t index) {
    for (unsigned axis = 0; axis < 3; axis++)
        machine->block[axis] = coordinate(index, machine->launch.grid, axis);
    for (unsigned i = 0; i < machine->warp_count; i++) {
        struct warp *warp = &machine->warps[i];
        warp->live = warp->present;
        warp->working = warp->yielded = warp->polls = 0;
        memset(warp->next, 0, sizeof warp->next);
        memset(warp->taints, 0, machine->launch.kernel->registers * sizeof *warp->taints);
        set_specials(warp, SPECIAL_BLOCK, SPECIAL_GRID_SIZE);
    }
    memset(machine->shared.defined, 0, machine->shared.size);
    memset(machine->local.defined, 0, machine->local.size);
    machine->block_number = ++blocks_run;
    race_begin_block(&machine->order);
    counters.threads += machine->threads;
}

static void run_block(struct machine *machine) {
    for (uint64_t steps = 0;;) {
        struct warp *ready[COUNT_OF(machine->warps)];
        unsigned ready_count = 0;
        bool is_live = false;
        for (struct warp *warp = machine->warps; warp < machine->warps + machine->warp_count;
             warp++) {
            is_live |= warp->live != 0;
            if (ready_lanes(warp))
                ready[ready_count++] = warp;
        }
        if (!is_live)
            return;
        if (ready_count == 0) {
            barrier_release(machine);
            continue;
        }
        struct warp *warp = ready[machine_random(machine) % ready_count];
        if (steps > settings.step_limit) {
            unsigned lane = __builtin_ctz(ready_lanes(warp));
            fail((struct site){warp, &machine->code[warp->next[lane]], lane}, FINDING_ENDLESS_LOOP,
                 "the block is still running after %" PRIu64 " warp instructions",
                 settings.step_limit);
        }
        steps += warp_run(warp, 1 + machine_random(machine) % LONGEST_TURN);
    }
}

static bool are_coprime(uint64_t a, uint64_t b) {
    return b ? are_coprime(b, a % b) : a == 1;
}

// A stride that shares no factor with the count visits every block once, and needs no table.
static void run_blocks(struct machine *machine) {
    const uint32_t *grid = machine->launch.grid;
    uint64_t count = (uint64_t)grid[0] * grid[1] * grid[2];
    uint64_t index = machine_random(machine) % count, stride;
    do
        stride = machine_random(machine) % count;
    while (!are_coprime(count, stride));
    for (uint64_t done = 0; done < count; done++, index = (index + stride) % count) {
        begin_block(machine, index);
        run_block(machine);
    }
}

static void run_until_finding(struct machine *machine) {
    // The caller's rounding and flushing modes are not the device's.
    fenv_t callers;
    fegetenv(&callers);
    fesetenv(FE_DFL_ENV);
    if (!setjmp(machine->failure))
        run_blocks(machine);
    fesetenv(&callers);
}

static CUresult run_grid(const struct launch *launch) {
    static uint64_t launches_run;
    struct machine *machine = allocate_zeroed(1, sizeof *machine);
    machine->launch = *launch;
    machine->code = launch->kernel->code;
    machine->threads = launch->block[0] * launch->block[1] * launch->block[2];
    machine->warp_count = (machine->threads + WARP_SIZE - 1) / WARP_SIZE;
    machine->random = scramble(scramble(settings.seed) + ++launches_run);
    machine->first_block_number = blocks_run + 1;
    create_warps(machine);
    create_memories(machine);
    race_begin_launch(&machine->order, machine->warp_count);

    run_until_finding(machine);

    CUresult error = machine->error;
    race_end_launch(&machine->order);
    for (unsigned i = 0; i < machine->warp_count; i++)
        free(machine->warps[i].taints);
    free(machine->shared.data);
    free(machine->shared_exists);
    free(machine->local.data);
    free(machine->parameters.data);
    free(machine);
    return error;
}

const char *launch_filter(void) {
    const char *names = getenv("SIMGPU_RUN_ONLY");
    return names && *names ? names : NULL;
}

static bool is_listed(const char *name, const char *list) {
    size_t length = strcspn(list, ",");
    return (length == strlen(name) && strncmp(list, name, length) == 0) ||
           (list[length] && is_listed(name, list + length + 1));
}

CUresult launch_run(const struct launch *launch) {
    struct simgpu_counters before = counters;
    bool runs = !launch_filter() || is_listed(launch->kernel->name, launch_filter());
    CUresult error = runs ? run_grid(launch) : CUDA_SUCCESS;
    report_launch(launch, &before);
    return error;
}
