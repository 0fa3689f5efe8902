/* Making a table into a store. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_TABLE_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_TABLE_H

#include "engines/dynamodb/dynamodb.h"

/* Creates the table if it is missing, waits until it is usable, and writes the sequence item if it
 * is empty. It leaves any other table as it is. Any number of clients may do this at once. */
tally_status dynamodb_initialize(struct dynamodb *db, struct call *call);

#endif
