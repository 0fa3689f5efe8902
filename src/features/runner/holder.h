/* A runner's hold on its lease. A thread renews it, so that a slow handler keeps it and a process
 * that dies or freezes does not. In a store of format 1 it holds nothing, and saves all the same.
 *
 * Once the holder is fenced off, its functions give TALLY_CONFLICT. */
#ifndef TALLY_FEATURES_RUNNER_HOLDER_H
#define TALLY_FEATURES_RUNNER_HOLDER_H

#include "features/runner/lease.h"

struct holder {
    struct lease_terms terms;
    _Atomic uint64_t token; /* 0 in format 1 */
    _Atomic bool fenced;

    /* Private. */
    const struct host *host;
    int64_t timeout_us;
    struct moment checked_at;
    int64_t check_every_us;
    struct thread *thread;
    struct parker parker;
    _Atomic bool stopping;
    tally_cost cost; /* the thread's */

    /* Each thread writes from a copy, so neither waits for the other. */
    pthread_mutex_t mutex; /* guards the rest */
    struct lease lease;
    struct moment renewed_at;
};

/* Takes over `lease`, which the caller began to take at `since`. The end must follow, whatever this
 * returns. `holder` must not be moved. */
tally_status holder_begin(struct holder *holder, const struct lease *lease,
                          const struct lease_terms *terms, struct moment since, struct call *call);

/* For before each event. It always notices a lease that may have run out. For one that was revoked
 * it asks the store as often as takes a tenth of the runner's time, but at least every 50 ms. */
tally_status holder_confirm(struct holder *holder, struct call *call);

tally_status holder_report(struct holder *holder, const struct progress *progress,
                           struct call *call);

/* A copy of the lease as it was last seen. */
struct lease holder_lease(struct holder *holder);

/* Stops the thread, and adds its cost to the call's. It does not free the lease. */
void holder_end(struct holder *holder, struct call *call);

#endif
