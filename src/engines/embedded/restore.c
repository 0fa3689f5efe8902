/* An import. Each step is a transaction of its own, and first makes sure that the log's state still
 * holds this import's id; while it does, every other use of the store is refused. */
#include <stdlib.h>

#include "engines/embedded/embedded.h"
#include "engines/embedded/log/registers.h"
#include "engines/embedded/schema.h"

struct import {
    struct restore restore;
    uint64_t id;
    bool committed;
};

static struct import *import_of(struct restore *restore)
{
    return CONTAINER_OF(restore, struct import, restore);
}

/* On failure `*connection` may still be set. Either way end_step follows. */
static tally_status begin_step(struct import *import, struct connection **connection,
                               struct call *call)
{
    tally_status status =
        embedded_take_writer(embedded_of(import->restore.engine), connection, call);
    if (*connection == NULL) {
        return status;
    }
    status = connection_begin_raw(*connection, true);
    if (status == TALLY_OK && import->id != 0 && (*connection)->log.state != import->id) {
        return call_fail(call, TALLY_BUSY, "another import has taken over the store");
    }
    return status;
}

static tally_status end_step(struct import *import, struct connection *connection,
                             tally_status status)
{
    if (connection != NULL) {
        status = connection_end(connection, status);
        embedded_return_writer(embedded_of(import->restore.engine), connection);
    }
    return status;
}

static tally_status require_empty(struct connection *connection)
{
    bool empty = connection->log.head == 0;
    tally_status status = TALLY_OK;
    for (enum register_kind kind = 0; kind <= REGISTER_KEY && empty && status == TALLY_OK; kind++) {
        struct register_page page = {0};
        status = registers_list(&connection->db, &(struct register_range){.kind = kind}, &page);
        empty = page.count == 0;
        arena_free(&page.names);
    }
    return status == TALLY_OK && !empty ? engine_refuse_not_empty(connection->db.call) : status;
}

static tally_status start_over(struct connection *connection, uint64_t state)
{
    index_forget(&connection->index);
    tally_status status = schema_empty(&connection->db);
    if (status == TALLY_OK) {
        status = log_load(&connection->log);
    }
    return status == TALLY_OK ? log_set_state(&connection->log, state) : status;
}

tally_status embedded_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call)
{
    struct import *import = calloc(1, sizeof *import);
    if (import == NULL) {
        return call_no_memory(call);
    }
    import->restore.engine = engine;
    struct connection *connection;
    tally_status status = begin_step(import, &connection, call);
    if (connection != NULL && status == TALLY_OK && connection->log.state == LOG_STATE_READY) {
        status = require_empty(connection);
    }
    if (connection != NULL && status == TALLY_OK) {
        import->restore.replaced = connection->log.state != LOG_STATE_READY;
        import->id = LOG_STATE_READY + 1 + (call->host->random(call->host) >> 2);
        status = start_over(connection, import->id);
    }
    status = end_step(import, connection, status);
    if (status != TALLY_OK) {
        free(import);
        return status;
    }
    *restore = &import->restore;
    return TALLY_OK;
}

tally_status embedded_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call)
{
    struct connection *connection;
    tally_status status = begin_step(import_of(restore), &connection, call);
    for (size_t i = 0; connection != NULL && i < batch->record_count && status == TALLY_OK; i++) {
        status = connection_skip_to(connection, positions[i] - 1);
        if (status == TALLY_OK) {
            status = connection_add(connection, &batch->records[i]);
        }
    }
    return end_step(import_of(restore), connection, status);
}

tally_status embedded_restore_registers(struct restore *restore, enum register_kind kind,
                                        const struct register_page *page, struct call *call)
{
    struct connection *connection;
    tally_status status = begin_step(import_of(restore), &connection, call);
    for (size_t i = 0; connection != NULL && i < page->count && status == TALLY_OK; i++) {
        status = registers_restore(&connection->db, kind, &page->registers[i]);
    }
    return end_step(import_of(restore), connection, status);
}

tally_status embedded_restore_commit(struct restore *restore, uint64_t head, struct call *call)
{
    struct import *import = import_of(restore);
    struct connection *connection;
    tally_status status = begin_step(import, &connection, call);
    if (connection != NULL && status == TALLY_OK) {
        status = connection_skip_to(connection, head);
    }
    if (connection != NULL && status == TALLY_OK) {
        status = log_set_state(&connection->log, LOG_STATE_READY);
    }
    status = end_step(import, connection, status);
    import->committed = status == TALLY_OK;
    return status;
}

void embedded_restore_close(struct restore *restore, struct call *call)
{
    struct import *import = import_of(restore);
    if (!import->committed) {
        struct connection *connection;
        tally_status status = begin_step(import, &connection, call);
        if (connection != NULL && status == TALLY_OK) {
            status = start_over(connection, restore->replaced ? import->id : LOG_STATE_READY);
        }
        end_step(import, connection, status);
    }
    free(import);
}
