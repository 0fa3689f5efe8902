/* Waiting for other writers, and resolving those whose lease has expired. Resolving is safe at any
 * time; leases only keep it from failing writers that are alive. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_RESOLVE_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_RESOLVE_H

#include "base/backoff.h"
#include "engines/dynamodb/sequencer/deadlock.h"
#include "engines/dynamodb/sequencer/sequence.h"

/* The slot at a small append's first position. */
struct fence {
    uint64_t generation;
    uint64_t position;
    uint64_t hash; /* of the chunk that the append puts there, if that is known; or 0 */
};

uint64_t resolve_hash_chunk(struct slice data);

/* Decides a small append for good, and leaves its reservation open. `*committed` is set as soon as
 * that is known, but the reservation may be closed only after TALLY_OK.
 * Errors: TALLY_DAMAGED  the slot holds another append's events. */
tally_status resolve_small(struct dynamodb *db, const struct fence *fence, bool *committed,
                           struct call *call);

/* Finds by reading alone whether it has been decided, with all its items in place if committed. */
tally_status resolve_observe_small(struct dynamodb *db, const struct fence *fence, bool *decided,
                                   struct call *call);

/* Looks the transactions up, and aborts those whose lease has expired. */
tally_status resolve_transactions(struct dynamodb *db, txn_status_vector *txns, struct call *call);

/* Closes those of `*open` that have ended or expired, and takes them out of it. It sends nothing
 * for small ones within their lease. A client that may not write takes out those that are decided.
 */
tally_status resolve_reservations(struct dynamodb *db, const struct sequencer_state *sequencer,
                                  reservation_set *open, struct call *call);

/* The reservations, other than `self`, whose lease seems to have expired. It sends nothing. */
reservation_set resolve_find_expired(struct dynamodb *db, const struct sequencer_state *sequencer,
                                     uint64_t self);

/* Resolves them for the sake of clients that may not. It gives up soon, and reports no failure. */
void resolve_expired(struct dynamodb *db, const struct sequencer_state *sequencer,
                     reservation_set expired, struct call *call);

struct backoff resolve_backoff(const struct call *call);

/* Waits until at least one of `*open` is closed, and takes all that are out of the set.
 * Only a large writer has a `waiter`. */
tally_status resolve_await(struct dynamodb *db, const struct sequencer_state *sequencer,
                           reservation_set *open, struct backoff *backoff, struct waiter *waiter,
                           struct call *call);

#endif
