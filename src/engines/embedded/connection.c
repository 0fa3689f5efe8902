#include "engines/embedded/connection.h"

#include <stdlib.h>

#include "core/engine.h"

tally_status connection_open(const struct location *location, struct cache *cache,
                             struct connection **connection, struct call *call)
{
    struct connection *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) {
        return call_no_memory(call);
    }
    fresh->log.db = &fresh->db;
    fresh->index.log = &fresh->log;
    fresh->index.cache = (struct cache_view){.cache = cache};
    *connection = fresh;
    return database_open(&fresh->db, location, call);
}

void connection_close(struct connection *connection)
{
    search_scratch_free(&connection->scratch);
    index_free(&connection->index);
    log_free(&connection->log);
    database_close(&connection->db);
    free(connection);
}

void connection_invalidate(struct connection *connection)
{
    connection->log_is_current = false;
    index_forget(&connection->index);
}

/* The data version changes when another connection commits. Asking for it also takes the snapshot
 * of a reading transaction. */
static tally_status refresh(struct connection *connection)
{
    sqlite3_stmt *row;
    tally_status status = database_query(&connection->db, "PRAGMA data_version", NO_VALUES, &row);
    if (row == NULL) {
        return status;
    }
    uint64_t version = database_number(row, 0);
    if (!connection->log_is_current || version != connection->data_version) {
        if (connection->log.state == LOG_STATE_READY) {
            index_invalidate(&connection->index);
        } else {
            index_forget(&connection->index); /* another import may have replaced the events */
        }
        status = log_load(&connection->log);
        connection->log_is_current = status == TALLY_OK;
        connection->data_version = version;
    }
    struct cache_view *cache = &connection->index.cache;
    if (cache->erasures != connection->log.erasures) {
        index_forget(&connection->index);
        *cache = cache_view_of(cache->cache, connection->log.erasures);
    }
    return status;
}

tally_status connection_begin_raw(struct connection *connection, bool writing)
{
    connection->writing = false;
    if (writing && connection->stopped) {
        return call_fail(connection->db.call, TALLY_IO,
                         "an earlier commit could not be synced; open the store again");
    }
    if (writing && connection->read_only_cause != NULL) {
        return call_fail(connection->db.call, TALLY_IO, "%s", connection->read_only_cause);
    }
    if (connection->immutable != NULL &&
        immutable_confirm(connection->immutable, connection->db.call) != TALLY_OK) {
        return TALLY_IO;
    }
    tally_status status = database_begin(&connection->db, writing);
    connection->writing = writing && status == TALLY_OK;
    if (status == TALLY_OK) {
        status = refresh(connection);
    }
    bool is_committed = status == TALLY_OK && !writing && connection->log.state == LOG_STATE_READY;
    connection->log.cache = is_committed ? connection->index.cache : (struct cache_view){0};
    return status;
}

tally_status connection_begin(struct connection *connection, bool writing)
{
    tally_status status = connection_begin_raw(connection, writing);
    if (status == TALLY_OK && connection->log.state != LOG_STATE_READY) {
        return engine_refuse_unfinished_import(connection->db.call);
    }
    return status;
}

tally_status connection_add(struct connection *connection, const struct record *record)
{
    struct log *log = &connection->log;
    tally_status status = index_catch_up(&connection->index, log->head, true);
    if (status == TALLY_OK) {
        status = log_add(log, record->encoded);
    }
    return status == TALLY_OK ? index_add(&connection->index, record, log->head) : status;
}

tally_status connection_skip_to(struct connection *connection, uint64_t position)
{
    tally_status status = index_catch_up(&connection->index, connection->log.head, true);
    if (status == TALLY_OK) {
        status = log_skip_to(&connection->log, position);
        connection->index.tail_through = position;
    }
    return status;
}

static tally_status commit(struct connection *connection)
{
    tally_status status = log_flush(&connection->log);
    if (status == TALLY_OK) {
        status = index_bound_tail(&connection->index);
    }
    if (status == TALLY_OK) {
        status = database_commit(&connection->db);
    }

    /* After a failed sync the kernel may have dropped our pages and would call the next sync a
     * success. Only a recovery, which reads what survived, can be built on. */
    connection->stopped = status == TALLY_OUTCOME_UNKNOWN;
    return status;
}

tally_status connection_end(struct connection *connection, tally_status status)
{
    if (connection->writing && status == TALLY_OK) {
        status = commit(connection);
    }
    if (connection->writing && status != TALLY_OK) {
        connection_invalidate(connection);
    }
    connection->writing = false;
    log_release(&connection->log);
    database_rollback(&connection->db);
    return status;
}
