/* Making a table into a store. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_TABLE_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_TABLE_H

#include "engines/dynamodb/dynamodb.h"

/* Makes a store of an existing table that is empty, and leaves any other as it is. It never
 * makes a namespace. Any number of clients may do this at once. Errors: TALLY_NOT_READY, also for a
 * client that lacks the rights. */
tally_status dynamodb_adopt(struct dynamodb *db, struct call *call);

/* Makes the store or namespace, beside any other namespaces, and first the table if it is missing.
 */
tally_status dynamodb_initialize(struct dynamodb *db, struct call *call);

/* Brings a store in format 1 to the newest, in one write, unless this client may not write. */
tally_status dynamodb_upgrade(struct dynamodb *db, struct call *call);

/* Gives the store's format, which another client may have raised since this one last read it. */
tally_status dynamodb_current_format(struct dynamodb *db, uint64_t *format, struct call *call);

#endif
