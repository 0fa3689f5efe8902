/* A client process in a world: the host that Tally runs on, with clocks of its own.
 *
 * A process dies by losing the network for good. The table cannot tell that from a crash, and its
 * threads run on into errors, so what they are told is judged too and their memory is freed. */
#ifndef TALLY_TEST_SIM_WORLD_PROCESS_H
#define TALLY_TEST_SIM_WORLD_PROCESS_H

#include "aws/http.h"
#include "sim/world/network.h"

struct process {
    struct host host;
    size_t number; /* from 1 */
    bool dead;
    uint64_t refusals; /* replies with status 400 */

    /* Private. */
    struct http http;
    struct network *network;
    int64_t paused_until_us;
    int64_t offline_until_us;

    /* The monotonic clock showed `clock_us` at `clock_set_us`, and runs at `clock_percent`. */
    int64_t clock_us;
    int64_t clock_set_us;
    int64_t clock_percent;
    int64_t wall_error_us;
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
