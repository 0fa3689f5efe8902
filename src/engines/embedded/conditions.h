/* Checking an append's conditions. Nearly all are settled in microseconds under the write lock. One
 * that turns out costly is given up there and searched up to the head as a read is, which holds up
 * nobody. When the append comes back, only newer events are left to search. */
#ifndef TALLY_ENGINES_EMBEDDED_CONDITIONS_H
#define TALLY_ENGINES_EMBEDDED_CONDITIONS_H

#include "core/engine.h"
#include "engines/embedded/connection.h"

/* What is known of one append's conditions, which are numbered through all its batches. Starts
 * zeroed. */
struct conditions {
    bool presearched;
    uint64_t cleared; /* they hold up to this position... */
    uint64_t failed;  /* ...or, if `match` is not 0, those before this one do, and it fails there */
    uint64_t match;

    /* Of the pass over the batches that is under way. */
    uint64_t passed;
    int64_t work_done;
    bool costly;
};

/* Starts a pass under the write lock. */
void conditions_rewind(struct conditions *conditions);

/* Checks the next batch's conditions. `own_after` is the head from before its append. Errors:
 * TALLY_CONFLICT with its outcome; TALLY_BUSY with `costly` set, unless they were presearched. */
tally_status embedded_conditions_check(struct conditions *conditions, struct connection *connection,
                                       const struct batch *batch, uint64_t own_after,
                                       struct outcome *outcome);

/* Searches up to the head without the write lock. Give it an append's one batch, or its spool. */
tally_status conditions_presearch(struct conditions *conditions, struct engine *engine,
                                  const struct batch *batch, struct stream *spool,
                                  struct call *call);

#endif
