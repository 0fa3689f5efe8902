/* Which open writers could still add an event that a query matches. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_OVERLAP_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_OVERLAP_H

#include "engines/dynamodb/sequencer/deadlock.h"
#include "engines/dynamodb/sequencer/sequence.h"

/* The part of the log that one read of the sequence item lets a reader or a writer see. */
struct read_view {
    struct dynamodb *db;
    const struct sequencer_state *sequencer;
    uint64_t head;
    uint64_t self;         /* the id of the writer's own reservation, or 0 */
    struct waiter *waiter; /* of a large writer, or NULL */
};

/* What a read or a condition depends on. */
struct read_set {
    const tally_query *query;
    uint64_t after;

    /* Out: the reservations that overlap it, and the large ones whose types alone do. */
    reservation_set blockers;
    reservation_set suspects;
};

tally_status ddb_find_overlaps(const struct read_view *view, struct read_set *read_sets,
                               size_t count, struct call *call);

#endif
