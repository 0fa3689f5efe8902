/* A client process in a world: the host that Tally runs on, with clocks of its own.
 *
 * A process dies by losing the network for good. The table cannot tell that from a crash, and its
 * threads run on into errors, so what they are told is checked too and their memory is freed. */
#ifndef TALLY_TEST_SIM_WORLD_PROCESS_H
#define TALLY_TEST_SIM_WORLD_PROCESS_H

#include "aws/http.h"
#include "sim/world/network.h"

struct process {
    struct host host;
    size_t number; /* from 1 */
    bool dead;
    uint64_t refusals; /* replies with status 400 */

    /* Settings. */
    bool read_only;      /* the service denies it every write */
    bool ignores_dates;  /* so that it stamps leases by its own clock, as earlier releases do */
    size_t sends_left;   /* if not 0, it dies after sending this many more times */
    int64_t slowness_us; /* before each send */
    int64_t wall_error_us;

    /* Private. */
    struct http http;
    struct network *network;
    int64_t paused_until_us;
    int64_t offline_until_us;

    /* The monotonic clock showed `clock_us` at `clock_set_us`, and runs at `clock_percent`. */
    int64_t clock_us;
    int64_t clock_set_us;
    int64_t clock_percent;
};

/* It lasts as long as the world. */
struct process *process_new(struct network *network);

/* Ends its pause or outage, and sets its clocks right. */
void process_heal(struct process *process);

/* Opens the model's table from a fiber. `settings` is added to the URL, as in "&lease_ms=300". */
tally_status process_open_store(struct process *process, const char *settings,
                                const tally_open_options *options, tally_store **store,
                                tally_call *call);

#endif
