// The state of a running launch, which the files that execute instructions share. One block is
// resident at a time.
#ifndef SIMGPU_MACHINE_H
#define SIMGPU_MACHINE_H

#include "machine/launch.h"
#include "machine/race.h"
#include "report.h"

#include <setjmp.h>

// A register's bits that derive from memory which nothing has written.
struct taint {
    uint32_t lanes;  // `shadow` means something only in these
    uint32_t origin; // the instruction that brought them into a register
};

// What a lane brings to a shuffle or a vote.
struct offer {
    uint64_t value, undefined;
    uint32_t origin, members;
    uint8_t kind, source_lane;
    bool is_in_range;
};

struct warp {
    struct machine *machine;
    unsigned index;
    lane_values *values, *shadow;
    struct taint *taints;
    uint32_t next[WARP_SIZE]; // each lane's instruction
    struct offer offers[WARP_SIZE];
    uint32_t present, live, at_barrier, at_collective;
    uint32_t working; // lanes that have used global or shared memory, a shuffle or a vote
    uint32_t yielded; // lanes that have polled for so long that the others get a turn
    unsigned polls;
};

struct machine {
    struct launch launch;
    const struct instruction *code;
    uint32_t block[3];
    uint32_t block_number, first_block_number; // counted from 1, through all launches
    unsigned threads, warp_count;
    struct warp warps[32];
    struct region shared, local, parameters;
    uint32_t local_stride;
    uint8_t *shared_exists; // false between the arrays
    struct ordering order;
    uint64_t random;
    jmp_buf failure;
    CUresult error;
};

static inline uint64_t machine_random(struct machine *machine) {
    return scramble(++machine->random);
}

static inline uint32_t ready_lanes(const struct warp *warp) {
    return warp->live & ~(warp->at_barrier | warp->at_collective);
}

static inline void count_working(struct warp *warp, uint32_t lanes) {
    counters.working_threads += __builtin_popcount(lanes & ~warp->working);
    warp->working |= lanes;
}

static inline uint64_t local_start(const struct warp *warp, unsigned lane) {
    return (uint64_t)(warp->index * WARP_SIZE + lane) * warp->machine->local_stride;
}

static inline const uint64_t *read_operand(const struct warp *warp, const struct operand *operand) {
    return operand->constant ? operand->constant : warp->values[operand->index];
}

static inline uint64_t undefined_bits(const struct warp *warp, const struct operand *operand,
                                      unsigned lane) {
    if (!(warp->taints[operand->index].lanes >> lane & 1))
        return 0;
    return warp->shadow[operand->index][lane] & low_bits(operand->bits);
}

static inline void write_register(struct warp *warp, uint32_t index, unsigned lane, uint64_t value,
                                  uint64_t undefined, uint32_t origin) {
    struct taint *taint = &warp->taints[index];
    warp->values[index][lane] = value;
    taint->lanes &= ~(1u << lane);
    if (undefined) {
        warp->shadow[index][lane] = undefined;
        *taint = (struct taint){taint->lanes | 1u << lane, origin};
    }
}

// A thread at an instruction.
struct site {
    const struct warp *warp;
    const struct instruction *instruction;
    unsigned lane;
};

// grid.c
enum { SITE_TEXT_SIZE = 512 };
void describe_site(struct site site, char text[SITE_TEXT_SIZE]);
_Noreturn void machine_stop(struct machine *machine, CUresult error);
// Reports a finding and ends the launch.
PRINTF_LIKE(3, 4) _Noreturn void fail(struct site site, enum finding kind, const char *format, ...);

// warp.c: runs ready lanes for about `budget` instructions. Returns how many it ran.
uint64_t warp_run(struct warp *warp, uint64_t budget);

// taint.c
void compute_tainted(struct warp *warp, const struct instruction *instruction, uint32_t lanes);
// `use` completes the sentence "an uninitialised value ...".
_Noreturn void fail_undefined(struct site site, uint32_t origin, const char *use);

static inline void require_defined(const struct warp *warp, const struct instruction *instruction,
                                   const struct operand *operand, uint32_t lanes, const char *use) {
    FOR_LANES(lane, lanes & warp->taints[operand->index].lanes) {
        if (undefined_bits(warp, operand, lane))
            fail_undefined((struct site){warp, instruction, lane},
                           warp->taints[operand->index].origin, use);
    }
}

// access.c
void execute_load(struct warp *warp, const struct instruction *instruction, uint32_t lanes);
void execute_store(struct warp *warp, const struct instruction *instruction, uint32_t lanes);
void execute_atomic(struct warp *warp, const struct instruction *instruction, uint32_t lanes);

// library.c
void execute_print(struct warp *warp, const struct instruction *instruction, uint32_t lanes);
_Noreturn void fail_assertion(struct site site);

// collective.c
void collective_arrive(struct warp *warp, const struct instruction *instruction, uint32_t lanes);
// Lets every group of waiting lanes go on whose members have all arrived or exited.
void collective_release(struct warp *warp);
// To be called when no lane of the block is ready and some have not exited.
void barrier_release(struct machine *machine);

#endif
