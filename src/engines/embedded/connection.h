/* A connection, with what it remembers of the store between transactions. It shares nothing with
 * others but the file, the cache and a search's shared tail, so it needs no locks. */
#ifndef TALLY_ENGINES_EMBEDDED_CONNECTION_H
#define TALLY_ENGINES_EMBEDDED_CONNECTION_H

#include "engines/embedded/index/search.h"
#include "engines/embedded/sqlite/immutable.h"

struct connection {
    struct database db;
    struct log log;
    struct index index;
    struct search_scratch scratch;
    const struct immutable *immutable; /* NULL for an ordinary store */
    const char *read_only_cause;       /* why it refuses writes, or NULL */
    struct connection *next;           /* in its pool */

    /* Private. */
    uint64_t data_version;
    bool log_is_current;
    bool writing;
    bool stopped;
};

/* If it has set `*connection`, close that whatever it returns. */
tally_status connection_open(const struct location *location, struct cache *cache,
                             struct connection **connection, struct call *call);
void connection_close(struct connection *connection);

/* Makes the next transaction read everything from the file again. */
void connection_invalidate(struct connection *connection);

/* Starts a transaction, in which `log.head` and `log.state` are right. Whatever it returns,
 * connection_end must follow. After TALLY_DAMAGED the rest of the store can still be read. */
tally_status connection_begin_raw(struct connection *connection, bool writing);

/* The same, but refuses a store whose import has not finished. */
tally_status connection_begin(struct connection *connection, bool writing);

/* Adds a record to the log and the index. */
tally_status connection_add(struct connection *connection, const struct record *record);

/* Raises the head to `position`, leaving a gap. */
tally_status connection_skip_to(struct connection *connection, uint64_t position);

/* Commits a writing transaction if `status` is TALLY_OK, and otherwise rolls back. Returns the
 * result of it all. */
tally_status connection_end(struct connection *connection, tally_status status);

#endif
