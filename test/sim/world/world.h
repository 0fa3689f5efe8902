/* A world: virtual time, one source of chance, and the faults that strike in it.
 *
 * Nothing in a world looks at the real clock or at an address, so its seed decides all of it. */
#ifndef TALLY_TEST_SIM_WORLD_WORLD_H
#define TALLY_TEST_SIM_WORLD_WORLD_H

#include <stdio.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/host.h"

/* What the service's clock shows when a world begins: 2026-01-01. */
#define WORLD_EPOCH_US (INT64_C(1767225600) * SECOND_US)

enum fault {
    /* The network's, for each request. */
    FAULT_NO_CONNECTION,
    FAULT_LOST_REQUEST,
    FAULT_SLOW_REQUEST,
    FAULT_LATE_REQUEST,
    FAULT_DOUBLED_REQUEST,
    FAULT_LOST_REPLY,
    FAULT_LATE_REPLY,
    FAULT_GARBLED_REPLY,

    /* The service's. */
    FAULT_SERVER_ERROR,
    FAULT_THROTTLING,
    FAULT_UNPROCESSED_ITEM,
    FAULT_SHORT_PAGE,
    FAULT_TRANSACTION_CONFLICT,
    FAULT_STALLED_COMMIT,

    /* A process's, each time that it sends. */
    FAULT_PAUSE,
    FAULT_OUTAGE,
    FAULT_DEATH,
    FAULT_CLOCK_CHANGE,

    FAULT_COUNT
};

/* Embed it in what it concerns. It starts zeroed but for `fire`. */
struct timer {
    void (*fire)(struct timer *timer);

    /* Private. */
    int64_t at_us;
    uint64_t serial;
    size_t place; /* in the heap, from 1; 0 while not set */
};

/* Starts zeroed but for the settings. */
struct world {
    /* Settings, which may change at any time. */
    uint64_t chance;                 /* the seed, and then the generator's state */
    unsigned per_mille[FAULT_COUNT]; /* how often each fault strikes when it can */
    int64_t longest_delay_us;        /* of whatever is late, stalled or paused */
    FILE *trace;                     /* or NULL */

    int64_t now_us;
    uint64_t strikes[FAULT_COUNT];
    struct arena arena; /* lasts as long as the world */

    /* Private. */
    struct buffer heap;
    uint64_t serial;
};

void world_free(struct world *world);

/* Zeroed memory that lasts as long as the world. The simulator aborts if memory runs out. */
void *world_allocate(struct world *world, size_t size);

/* Timers that are due at the same time fire in the order in which they were set. */
void world_set_timer(struct world *world, struct timer *timer, int64_t at_us);
void world_cancel_timer(struct world *world, struct timer *timer);

/* Moves time on to the next timer and fires it. False if there is none. */
bool world_step(struct world *world);

uint64_t world_random(struct world *world);
size_t world_below(struct world *world, size_t bound);
int64_t world_between(struct world *world, int64_t least, int64_t most);
bool world_one_in(struct world *world, size_t count);

/* Whether the fault strikes this time. */
bool world_strikes(struct world *world, enum fault fault);

/* How long something that is late, stalled or paused stays so. */
int64_t world_delay_us(struct world *world);

const char *fault_name(enum fault fault);

/* Adds a line to the trace, if there is one. */
void world_trace(struct world *world, const char *format, ...) PRINTF_LIKE(2);

#endif
