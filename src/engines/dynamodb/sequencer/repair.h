/* A sequence item that is older than the log, as in a table restored from DynamoDB's backups. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_REPAIR_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_REPAIR_H

#include "engines/dynamodb/sequencer/sequence.h"

/* The search ends after this many empty buckets in a row. */
#define REPAIR_EMPTY_BUCKETS 4

/* Looks for events above `value`, which the item has shown, and raises the item past them.
 * Whether or not it finds any, it raises the bound of overflow blocks to the item's value. */
tally_status repair_sequence(struct dynamodb *db, uint64_t generation, uint64_t value,
                             struct call *call);

#endif
