/* The log's head row: the one row that every writer of events meets on. */
#ifndef TALLY_ENGINES_POSTGRES_LOG_H
#define TALLY_ENGINES_POSTGRES_LOG_H

#include "base/arena.h"
#include "base/vector.h"
#include "engines/postgres/client/run.h"

struct sql_head_row {
    uint64_t head;
    uint64_t import_id; /* of the import under way, or 0; see sql_is_continuing */

    /* See stager.c. All are 0 in format 1. */
    uint64_t staged_from; /* no row above the head lies below this position; 0 if there is none */
    uint64_t stager_id;
    uint64_t erasures;
    bool leased; /* the stager's lease has not expired */
};

/* A continuation's id is negative. Its fence refuses all but reads of the log. */
static inline bool sql_is_continuing(const struct sql_head_row *head_row)
{
    return (int64_t)head_row->import_id < 0;
}

/* These refuse a store in a newer format. */
tally_status sql_head_row_get(struct sql_connection *connection, struct sql_head_row *head_row);

/* The same in one run with `count` steps before it, whose results are not kept. `steps` must have
 * room for one more. */
tally_status sql_head_row_get_after(struct sql_connection *connection, struct sql_step *steps,
                                    size_t count, struct sql_head_row *head_row);

/* The same in two parts, for a run that has steps after it. `*whole` is false if the store has been
 * upgraded meanwhile, so that the row must be read again. */
struct sql_step sql_head_row_read_step(const struct sql_connection *connection, bool locks);
tally_status sql_head_row_take(struct sql_connection *connection, const struct sql_step *step,
                               struct sql_head_row *head_row, bool *whole);

/* Gives the store's format, which another client may have raised since this one last read it. */
tally_status sql_current_format(struct sql_connection *connection, uint64_t *format);

/* TALLY_NOT_READY if that is 1. `what` is the feature that needs more. */
tally_status sql_require_format_2(struct sql_connection *connection, const char *what);

/* Begins a transaction that no other writer of events can commit beside. */
tally_status sql_head_row_lock(struct sql_connection *connection, struct sql_head_row *head_row);

/* Passes on the `status` of one of those, but refuses a store that is being imported into. */
tally_status sql_head_row_require_no_import(tally_status status,
                                            const struct sql_head_row *head_row, struct call *call);

/* The transient failure of an append whose commit found another head than it was made for. */
tally_status sql_head_row_fail_moved(struct sql_connection *connection);

/* The step that stores the head and the import's id, and on PostgreSQL wakes the listeners. */
struct sql_step sql_head_row_step(const struct sql_connection *connection,
                                  struct sql_head_row head_row);

/* Whether staged rows, or a lease to write some, may have positions up to `through`. */
static inline bool sql_is_staged(const struct sql_head_row *head_row, uint64_t through)
{
    return head_row->staged_from != 0 && head_row->staged_from <= through;
}

/* The `list` of chunks that come along with postings. */
#define SQL_CHUNK_LIST UINT64_MAX

/* A row of chunks or of postings. */
struct sql_row {
    uint64_t list; /* for postings, which of the terms asked for, counted from 1 */
    uint64_t last;
    struct slice bytes;
};

/* What a read of chunks or postings gave. Starts zeroed, and can be used again. */
struct sql_page {
    const struct sql_row *rows; /* by rising `list`, then `last` */
    size_t count;
    uint64_t head;     /* as of the same snapshot, if the statement gives it */
    uint64_t erasures; /* likewise */

    /* Private. */
    PGresult *result;
    struct arena copies; /* the rows' bytes, if there is no result */
    VECTOR(struct sql_row) storage;
};

/* Replaces the page's rows, with none on failure. */
tally_status sql_page_fetch(struct sql_page *page, struct sql_connection *connection,
                            struct sql_step step);

/* The same with a part of the fetched page `all`: the `count` lists that follow the first `before`,
 * and their chunks, as if only their terms had been asked for. */
tally_status sql_page_copy(struct sql_page *page, const struct sql_page *all, size_t before,
                           size_t count, struct call *call);
void sql_page_free(struct sql_page *page);

#endif
