/* A sequence item that is older than the log, as in a table restored from DynamoDB's backups. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_REPAIR_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_REPAIR_H

#include "engines/dynamodb/sequencer/sequence.h"

/* The search ends after this many empty buckets in a row. */
#define REPAIR_EMPTY_BUCKETS 4

/* Looks for events above `value`, which the item has shown, and raises the item past them. */
tally_status repair_sequence(struct dynamodb *db, uint64_t generation, uint64_t value,
                             struct call *call);

/* For an item that is known to have missed appends. A reservation may since have raised its value
 * past them, and then repair_sequence changes nothing. */
tally_status repair_overflow_bound(struct dynamodb *db, struct call *call);

#endif
