/* Getting positions, when the sequence item may be full. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_RESERVE_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_RESERVE_H

#include "engines/dynamodb/sequencer/sequence.h"

/* Reserves `reservation->count` positions for its id, ranges, lease and write set, and fills in the
 * rest of it. A small writer's id may change. `sequencer` is from then or later. It sets
 * `*may_be_open` if there is, or even after a failure may be, a reservation to close.
 * Errors: TALLY_BUSY      no room in time, or a large writer's reservation has been closed.
 *         TALLY_CONFLICT  `sequencer->value` is below `reservation->after`; no message is set. */
tally_status ddb_reserve(struct dynamodb *db, struct reservation *reservation,
                         struct sequencer_state *sequencer, bool *may_be_open, struct call *call);

/* The failure of a large writer that finds itself aborted. */
tally_status ddb_fail_fenced(struct call *call);

#endif
