/* The order among a handle's deciders. It saves attempts; conditions alone keep results right.
 *
 * 1. An attempt starts after the earlier ones whose queries overlap its own: an item of one covers
 *    an item of the other.
 * 2. An item is *only read* if the last decision that had it appended nothing that it matches, as
 *    with settings that every decision consults. Such items do not count, until a decider loses.
 * 3. Events can match a query that does not overlap their decider's. So a decider that has lost is
 *    *favoured*: it starts after the commits under way that would beat it, and while it runs no
 *    such commit starts, but that of an older favoured decider. None therefore starves.
 * 4. Nobody waits for an attempt beyond its patience. That is halved for each overdue attempt that
 *    it has itself passed, so a row of deciders that hang costs at most twice the patience.
 * 5. There is no cycle: a running attempt waits only for a running, favoured one that is older than
 *    itself if it is favoured too, and any other waits for earlier or running attempts. */
#ifndef TALLY_CORE_DECIDERS_TURNS_H
#define TALLY_CORE_DECIDERS_TURNS_H

#include <pthread.h>

#include "base/call.h"
#include "core/deciders/footprint.h"

#define TURNS_REMEMBERED_ITEMS 256

enum decider_stage { DECIDER_QUEUED, DECIDER_RUNNING, DECIDER_COMMITTING };

/* Starts zeroed. The caller sets the first five only between attempts. */
struct decider {
    struct footprint query;
    int64_t began_us;
    int64_t deadline_us;
    int64_t attempt_us; /* how long its last attempt took */
    bool favoured;

    struct footprint events;     /* set before turn_commit */
    int64_t precedence_until_us; /* by the wall clock, while it has a note in the store; or 0 */

    /* Private. */
    struct decider *previous;
    struct decider *next;
    const struct decider *awaited;
    enum decider_stage stage;
    uint64_t arrival; /* of its first attempt */
    int64_t overdue_us;
    struct parker parker;
};

struct turns {
    const struct host *host;

    /* For features/decisions/precedence.c. */
    _Atomic int64_t busy_us; /* when a decision was last stored or held back, or 0 */
    _Atomic int64_t no_note_until_us;

    pthread_mutex_t mutex; /* guards the rest */
    struct decider *last;
    uint64_t arrivals;
    size_t waiting;
    size_t favoured;
    uint64_t only_read[TURNS_REMEMBERED_ITEMS]; /* hashes of shapes */
};

void turns_init(struct turns *turns, const struct host *host);
void turns_destroy(struct turns *turns);

/* These wait: before an attempt reads, and before it commits. They fail with TALLY_BUSY at the
 * deadline, or with TALLY_CANCELLED. */
tally_status turn_begin(struct turns *turns, struct decider *decider, struct call *call);
tally_status turn_commit(struct turns *turns, struct decider *decider, struct call *call);

/* Follows every turn_begin. `stored` says that `events` were appended. */
void turn_end(struct turns *turns, struct decider *decider, bool stored);

#endif
