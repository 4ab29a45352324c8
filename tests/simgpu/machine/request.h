// One memory instruction in one warp: where its lanes go, and whether they may.
#ifndef SIMGPU_REQUEST_H
#define SIMGPU_REQUEST_H

#include "machine/machine.h"

// The lanes are served in groups, each of which goes to one region. Mostly there is just one.
struct request {
    struct warp *warp;
    const struct instruction *instruction;
    unsigned size;    // of each lane's access
    uint32_t waiting; // lanes that are in no group yet
    lane_values addresses;

    uint32_t lanes;
    enum space space;
    struct region *region;
    lane_values offsets;
};

void request_begin(struct request *request, struct warp *warp,
                   const struct instruction *instruction, uint32_t lanes);
// Forms the next group and checks its addresses. Returns false once every lane has been served.
bool request_next_group(struct request *request);
// Checks the group for races and counts it. `silent_lanes` have stored what was there already.
void request_record_group(const struct request *request, uint32_t silent_lanes);

// traffic.c: counts the group, which goes to global or shared memory.
void count_traffic(const struct request *request);

#endif
