/* The log: the table of chunks that is the store's only record of events.
 *
 * A row is keyed by the last position that its chunk accounts for. Two invariants let a reader tell
 * a row that damage has hidden from one that never was:
 *
 * 1. The chunks, with their gaps, account for every position up to the head exactly once.
 * 2. `state` (`tip` in format 1) is 0 in every row but the last. There it is LOG_STATE_READY, or
 *    the id of an unfinished import. A ready log that has had erasures has minus their count.
 *
 * So that there is a last row, the log starts with an empty chunk at 0. The head lives in that last
 * row rather than a table of its own so that a small commit writes one page, not two. */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_LOG_H
#define TALLY_ENGINES_EMBEDDED_LOG_LOG_H

#include "base/vector.h"
#include "engines/embedded/log/leaf.h"
#include "format/chunk.h"

#define LOG_STATE_READY 1

/* The log as one connection sees it. Starts zeroed but for `db`. */
struct log {
    struct database *db;
    uint64_t head; /* counts what is added and not yet flushed */
    uint64_t state;
    uint64_t erasures;
    struct cache_view cache; /* of none while the transaction may see events that will not last */

    /* Private: the row being read... */
    sqlite3_stmt *row;
    struct leaf leaf;
    unsigned leaves_read;
    bool has_chunk; /* from the row or the leaf */
    struct chunk chunk;
    VECTOR(struct slice) records; /* the chunk's */
    uint8_t cached_record[CACHE_ITEM_BYTES];

    /* ...and the chunk being packed. */
    struct buffer packing;
    size_t packed_count;
    uint64_t packed_gap;
    uint64_t stored_head;
    bool state_is_stored;
};

/* Takes each event of a walk or a search. It sets `*enough` to end that. */
struct visitor {
    tally_status (*visit)(void *context, const struct record *record, uint64_t position,
                          bool *enough);

    /* If set, a walk uses it instead, for up to `wanted` records from `first` on, undecoded. */
    tally_status (*copy)(void *context, struct slice records, uint64_t first, size_t count,
                         bool *enough);
    void *context;
    bool enough;
    uint64_t wanted; /* at most, if it knows of more than one; a search looks so far ahead */
};

/* Positions above `after` and at or below `through`. */
struct range {
    uint64_t after;
    uint64_t through;
    bool backwards;
};

/* Leaves only the first, empty row. */
tally_status log_empty(struct database *db);

/* Reads the format, `head` and `state`, and forgets whatever was added and not committed. */
tally_status log_load(struct log *log);

/* Verifies a row whose first two columns are `last` and `chunk`. */
tally_status log_open_row(struct database *db, sqlite3_stmt *row, struct chunk *chunk);

/* Lets go of the row being read. Call it when a transaction ends. */
void log_release(struct log *log);

/* TALLY_OK if a sound row accounts for `position`. */
tally_status log_seek(struct log *log, uint64_t position);

/* What one search has taken from the file, and will. Starts zeroed. */
struct fetching {
    bool is_history; /* it reads from the log's start, as is done again and again for an entity */
    size_t kept_bytes;
    const uint64_t *upcoming; /* positions that it is fetching, until the disk has been told */
    size_t upcoming_count;
};

/* Lends, until the next call, the record at a position that is known to have one. */
tally_status log_fetch(struct log *log, uint64_t position, struct fetching *fetching,
                       struct record *record);

tally_status log_walk(struct log *log, struct range range, struct visitor *visitor);

/* Adds a record at the position after the head. */
tally_status log_add(struct log *log, struct slice encoded);

/* Raises the head to `position`, leaving a gap. */
tally_status log_skip_to(struct log *log, uint64_t position);

/* Writes what was added. It must precede the commit. */
tally_status log_flush(struct log *log);

tally_status log_set_state(struct log *log, uint64_t state);

/* Stores other bytes, with the same positions, for the chunk that log_seek has loaded. */
tally_status log_replace_chunk(struct log *log, struct slice bytes);

tally_status log_count_erasure(struct log *log);

void log_free(struct log *log);

#endif
