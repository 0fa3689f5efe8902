/* A short cut to the rows of the log and the index: one read of the B-tree's leaf, found through
 * interior pages that stay in the cache across commits. It serves transactions that only read.
 *
 * 1. Interior pages may be out of date, so they may lead to any page. A leaf is read as the
 *    transaction sees it, and the caller believes only a row whose checksum fits its key.
 * 2. They lead only to pages that have been in use under the present count of erasures. Such a page
 *    may be free by now and not wiped, but the rows that it had are still right. Other free pages
 *    may hold erased events, or those of a discarded import, with checksums that fit.
 * 3. It reports no damage. Whenever it does not give the row, the caller asks SQLite. */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_LEAF_H
#define TALLY_ENGINES_EMBEDDED_LOG_LEAF_H

#include "engines/embedded/log/cache.h"
#include "engines/embedded/sqlite/database.h"
#include "engines/embedded/vfs/pages.h"

/* Each has an integer key, and a blob as its last column. */
enum leaf_table { LEAF_LOG, LEAF_FILTERS, LEAF_BUCKETS, LEAF_SEGMENTS };

struct leaf {
    uint32_t number;  /* of the page that it holds; set it to 0 for each transaction */
    size_t row_count; /* after leaf_find */
    size_t found;     /* the first row whose key is at least the one sought */
    size_t adjacent;  /* how many of the next leaves are known to be the file's next pages */
    uint64_t store_bytes;
    bool was_slow; /* it seems to have come from the disk */
    uint8_t page[PAGE_BYTES];
};

bool leaf_find(struct leaf *leaf, struct database *db, struct cache_view cache,
               enum leaf_table table, uint64_t key);

/* The same for the row after the one that was last found in this transaction. */
bool leaf_find_next(struct leaf *leaf, struct database *db, struct cache_view cache,
                    enum leaf_table table, uint64_t key);

/* False for a row that is malformed, or that goes on in other pages. */
bool leaf_row(const struct leaf *leaf, size_t row, uint64_t *key, struct slice *blob);

/* Call it before asking SQLite. It is how the way to a leaf is learnt. */
tally_status leaf_note_miss(struct database *db, struct cache_view cache, enum leaf_table table,
                            uint64_t key);

/* Says that leaf_find will soon be asked for the key, so that the disk can start. */
void leaf_announce(struct database *db, struct cache_view cache, enum leaf_table table,
                   uint64_t key);

#endif
