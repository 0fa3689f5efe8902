/* Leases and snapshots, in the table `entries`. Each row has a checksum, but they form no chain as
 * registers do: the loss of either kind changes no result.
 *
 * All of these work inside a transaction. */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_ENTRIES_H
#define TALLY_ENGINES_EMBEDDED_LOG_ENTRIES_H

#include "core/engine.h"
#include "engines/embedded/sqlite/database.h"

tally_status entries_read(struct database *db, struct entry_read *read);
tally_status entries_write(struct database *db, const struct entry_write *write);
tally_status entries_list(struct database *db, const struct register_range *range,
                          struct register_page *page);

/* Verifies the checksum of every entry. */
tally_status entries_verify(struct database *db);

#endif
