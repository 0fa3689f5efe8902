/* Making a table into a store. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_TABLE_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_TABLE_H

#include "engines/dynamodb/dynamodb.h"

/* Creates the table if it is missing, waits until it is usable, and writes the sequence item if it
 * is empty. It leaves any other table as it is. Any number of clients may do this at once. */
tally_status dynamodb_initialize(struct dynamodb *db, struct call *call);

/* Brings a store in format 1 to the newest, in one write, unless this client may not write. */
tally_status dynamodb_upgrade(struct dynamodb *db, struct call *call);

/* Gives the store's format, which another client may have raised since this one last read it. */
tally_status dynamodb_current_format(struct dynamodb *db, uint64_t *format, struct call *call);

#endif
