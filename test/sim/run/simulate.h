/* One run of the simulator. Its seed decides the clients, their work, the faults and the order of
 * everything, so the same build replays it exactly. */
#ifndef TALLY_TEST_SIM_RUN_SIMULATE_H
#define TALLY_TEST_SIM_RUN_SIMULATE_H

#include <tally/tally.h>

#include "sim/world/world.h"

#define STATUS_COUNT (TALLY_DECLINED + 1)

/* Seeds that are this far apart make runs of the same kind. */
#define THEME_CYCLE 32

/* What runs did. Each adds to it. */
struct activity {
    uint64_t requests;
    uint64_t statuses[STATUS_COUNT]; /* of the clients' calls */
    uint64_t strikes[FAULT_COUNT];
    uint64_t digest; /* of every request and its time */
};

/* Returns NULL, or what went wrong, which lasts until the next run. `trace` may be NULL. */
const char *simulate(uint64_t seed, FILE *trace, struct activity *activity);

#endif
