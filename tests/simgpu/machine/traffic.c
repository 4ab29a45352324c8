// Counts what a warp's memory request would cost on hardware.
#include "machine/request.h"

enum { SECTOR_BYTES = 32, BANKS = 32, BANK_BYTES = 4 };

struct distinct {
    uint64_t values[WARP_SIZE];
    unsigned count;
};

static inline void add_distinct(struct distinct *set, uint64_t value) {
    // Neighbouring lanes mostly repeat the latest value, so the search starts there.
    for (unsigned i = set->count; i > 0; i--)
        if (set->values[i - 1] == value)
            return;
    set->values[set->count++] = value;
}

// The numbers of the last blocks that have read and written a sector.
struct sector_use {
    uint32_t reader, writer;
};

// Models two caches of unlimited size, which start empty. One lasts for a block, and like the L1
// keeps only what plain loads have read. The other lasts for the launch, and writes back at its
// end.
static void count_misses(const struct request *request, struct sector_use *use) {
    const struct machine *machine = request->warp->machine;
    const struct instruction *instruction = request->instruction;
    bool is_plain_load = instruction->opcode == OP_LOAD && !instruction->is_strong;
    bool was_read = use->reader >= machine->first_block_number;
    bool was_written = use->writer >= machine->first_block_number;
    counters.block_sectors += !is_plain_load || use->reader != machine->block_number;
    if (instruction->opcode != OP_STORE) {
        counters.launch_sectors += !was_read && !was_written;
        use->reader = machine->block_number;
    }
    if (instruction->opcode != OP_LOAD) {
        counters.launch_sectors += !was_written;
        use->writer = machine->block_number;
    }
}

static void count_global_request(const struct request *request) {
    struct distinct sectors;
    sectors.count = 0;
    FOR_LANES(lane, request->lanes) {
        add_distinct(&sectors, request->offsets[lane] / SECTOR_BYTES);
    }
    counters.global_requests++;
    counters.global_sectors += sectors.count;
    uint64_t bytes = request->size * __builtin_popcount(request->lanes);
    counters.global_load_bytes += request->instruction->opcode == OP_LOAD ? bytes : 0;
    counters.global_store_bytes += request->instruction->opcode == OP_STORE ? bytes : 0;

    struct region *region = request->region;
    if (!region->sector_uses)
        region->sector_uses =
            allocate_zeroed(region->size / SECTOR_BYTES + 1, sizeof *region->sector_uses);
    for (unsigned i = 0; i < sectors.count; i++)
        count_misses(request, &region->sector_uses[sectors.values[i]]);
}

// The banks serve one word each at a time, to however many lanes. Wider accesses are served half
// or a quarter of a warp at a time. A conflict is each further pass that such a part needs.
static void count_shared_request(const uint64_t *addresses, uint32_t lanes, unsigned size) {
    unsigned shift = __builtin_ctz(size < BANK_BYTES ? BANK_BYTES : size);
    unsigned width = BANKS * BANK_BYTES >> shift;
    for (unsigned first = 0; first < WARP_SIZE; first += width) {
        struct distinct banks[BANKS];
        uint32_t used = 0;
        unsigned passes = 1;
        FOR_LANES(lane, lanes & low_bits(width) << first) {
            uint64_t unit = addresses[lane] >> shift;
            unsigned bank = unit & (width - 1);
            if (!(used >> bank & 1))
                banks[bank].count = 0;
            used |= 1u << bank;
            add_distinct(&banks[bank], unit);
            passes = banks[bank].count > passes ? banks[bank].count : passes;
        }
        counters.bank_conflicts += passes - 1;
    }
    counters.shared_requests++;
}

void count_traffic(const struct request *request) {
    count_working(request->warp, request->lanes);
    if (request->space == SPACE_SHARED)
        count_shared_request(request->offsets, request->lanes, request->size);
    else
        count_global_request(request);
}
