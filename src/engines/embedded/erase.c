/* The engine's part of an erasure.
 *
 * 1. Chunks, the runs that cover them and the count of erasures change in one transaction. Every
 *    connection looks at that count before it trusts its cache or its tail.
 * 2. The main file keeps nothing that a row has lost. SQLite wipes what it frees (secure_delete),
 *    and the VFS what it leaves behind when it moves rows (see vfs/wipe.h). A store of format 1 had
 *    neither, so its first purge writes it anew.
 * 3. The purge ends with an empty -wal. */
#include "core/rewrite.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/index/prune.h"
#include "engines/embedded/schema.h"
#include "format/version.h"

/* Other writers wait for each transaction. */
#define MOST_TRANSACTION_BYTES (4 * MIB)

/* On failure `*connection` may still be set. Either way end_writing follows. */
static tally_status begin_writing(struct engine *engine, struct connection **connection,
                                  struct call *call)
{
    tally_status status = embedded_take_writer(embedded_of(engine), connection, call);
    if (*connection == NULL) {
        return status;
    }
    status = connection_begin(*connection, true);
    return status == TALLY_OK ? format_require_newest((*connection)->db.format, "an erasure", call)
                              : status;
}

static tally_status end_writing(struct engine *engine, struct connection *connection,
                                tally_status status)
{
    if (connection != NULL) {
        connection_invalidate(connection); /* or the commit might store the tail as it was */
        status = connection_end(connection, status);
        embedded_return_writer(embedded_of(engine), connection);
    }
    return status;
}

static tally_status rewrite_some(struct connection *connection, const struct rewrite *rewrite,
                                 struct rewritten *rewritten)
{
    struct log *log = &connection->log;
    size_t bytes = 0;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && rewritten->done < rewrite->count &&
           bytes < MOST_TRANSACTION_BYTES) {
        status = log_seek(log, rewrite->positions[rewritten->done]);
        if (status == TALLY_OK) {
            status = rewrite_chunk(rewrite, &log->chunk, rewritten, connection->db.call);
        }
        if (status == TALLY_OK && rewritten->changed) {
            bytes += log->chunk.records.size;
            status = log_replace_chunk(log, buffer_slice(&rewritten->chunk));
        }
    }
    if (status == TALLY_OK) {
        status = prune_runs(&connection->db, &rewritten->dropped);
    }
    postings_clear(&rewritten->dropped);
    return status == TALLY_OK && bytes > 0 ? log_count_erasure(log) : status; /* 1 */
}

tally_status embedded_rewrite(struct engine *engine, const struct rewrite *rewrite,
                              struct call *call)
{
    struct rewritten rewritten = {0};
    tally_status status = TALLY_OK;
    while (rewritten.done < rewrite->count && status == TALLY_OK &&
           (status = call_check_cancelled(call)) == TALLY_OK) {
        struct connection *connection;
        status = begin_writing(engine, &connection, call);
        if (connection != NULL && status == TALLY_OK) {
            status = rewrite_some(connection, rewrite, &rewritten);
        }
        status = end_writing(engine, connection, status);
    }
    rewritten_free(&rewritten);
    return status;
}

tally_status embedded_count_erasure(struct engine *engine, struct call *call)
{
    struct connection *connection;
    tally_status status = begin_writing(engine, &connection, call);
    if (connection != NULL && status == TALLY_OK) {
        status = log_count_erasure(&connection->log);
    }
    return end_writing(engine, connection, status);
}

tally_status embedded_purge(struct engine *engine, struct call *call)
{
    struct embedded *embedded = embedded_of(engine);
    struct connection *connection;
    tally_status status = embedded_take_writer(embedded, &connection, call);
    if (connection == NULL) {
        return status;
    }
    connection_invalidate(connection);
    status = schema_wipe_if_upgraded(&connection->db); /* 2 */
    if (status == TALLY_OK) {
        /* Its own copies of pages were not wiped, and could be written again. */
        sqlite3_db_release_memory(connection->db.handle);
    }
    embedded_return_writer(embedded, connection);

    /* 3. Between tries, the handle's appends get their turn. */
    struct backoff backoff = backoff_start(call, MILLISECOND_US, 250 * MILLISECOND_US);
    for (bool empty = embedded->wal.location == NULL; status == TALLY_OK && !empty;) {
        status = embedded_take_writer(embedded, &connection, call);
        if (connection != NULL) {
            status = wal_try_to_empty(&embedded->wal, &connection->db, &empty);
            embedded_return_writer(embedded, connection);
        }
        if (status == TALLY_OK && !empty) {
            call_fail(call, TALLY_BUSY, "a reader is still using the store's -wal file");
            status = backoff_pause(&backoff, call);
        }
    }
    return status;
}
