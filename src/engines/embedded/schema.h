/* The tables of a store's file, and its format version. docs/embedded.md has the whole format. */
#ifndef TALLY_ENGINES_EMBEDDED_SCHEMA_H
#define TALLY_ENGINES_EMBEDDED_SCHEMA_H

#include "engines/embedded/sqlite/database.h"

/* Makes a blank database a store. Refuses, without touching it, one that is another program's or a
 * later release's. */
tally_status schema_ensure(struct database *db);

/* Brings a store in format 1 to the newest, in one transaction. */
tally_status schema_upgrade(struct database *db);

/* Inside a transaction: leaves the tables as they are in a new store. */
tally_status schema_empty(struct database *db);

/* Writes the file anew if it was once in format 1, whose free space was never wiped. It does so
 * only once. Call it between transactions. */
tally_status schema_wipe_if_upgraded(struct database *db);

#endif
