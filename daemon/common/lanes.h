/* The CPU worker's lanes, which let short work pass long work. A lane runs one request at a time on
 * a thread of its own, and each is for requests ten times as long as the one before. Lane 0 is the
 * worker's main thread, which also reads the socket. */
#ifndef GPUD_DAEMON_COMMON_LANES_H
#define GPUD_DAEMON_COMMON_LANES_H

#include <stdint.h>

enum { MAIN_LANE = 0, FIRST_LANE = 1, LANE_COUNT = 8, ALL_LANES = (1 << LANE_COUNT) - 1 };

/* The most work in one batch, by estimate, unless it is a single request. */
enum { BATCH_NANOSECONDS = 1000000 };

/* The cost of the longest request that a lane is for. The last lane takes longer ones too. */
static inline double lane_nanoseconds(uint32_t lane) {
    double nanoseconds = BATCH_NANOSECONDS;
    while (lane--)
        nanoseconds *= 10;
    return nanoseconds;
}

static inline uint32_t lane_for_cost(double cost) {
    uint32_t lane = MAIN_LANE;
    while (lane + 1 < LANE_COUNT && cost > lane_nanoseconds(lane))
        lane++;
    return lane;
}

static inline uint32_t lane_bit(uint32_t lane) {
    return 1U << lane;
}

#endif
