/* An import. Each step is a transaction of its own, and first makes sure that the log's state still
 * holds this import's id; while it does, every other use of the store is refused.
 *
 * A continuation has all its input at hand, so it is one transaction, and needs no fence. */
#include <stdlib.h>

#include "engines/embedded/embedded.h"
#include "engines/embedded/log/entries.h"
#include "engines/embedded/log/registers.h"
#include "engines/embedded/schema.h"
#include "format/version.h"

struct import {
    struct restore restore;
    uint64_t id;
    bool committed;
    struct connection *held; /* by a continuation, with its transaction open */
};

static struct import *import_of(struct restore *restore)
{
    return CONTAINER_OF(restore, struct import, restore);
}

/* On failure `*connection` may still be set. Either way end_step follows. */
static tally_status begin_step(struct import *import, struct connection **connection,
                               struct call *call)
{
    if (import->held != NULL) {
        *connection = import->held;
        return call_check_cancelled(call);
    }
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
    if (connection != NULL && import->held == NULL) {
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
        import->restore.format = connection->db.format;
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

static tally_status require_head(struct connection *connection, uint64_t after)
{
    struct call *call = connection->db.call;
    if (connection->log.state != LOG_STATE_READY) {
        return engine_refuse_unfinished_import(call);
    }
    return connection->log.head == after
               ? format_require_newest(connection->db.format, "a continuation", call)
               : engine_refuse_out_of_turn(after, connection->log.head, call);
}

tally_status embedded_restore_continue(struct engine *engine, uint64_t after,
                                       struct restore **restore, struct call *call)
{
    struct import *import = calloc(1, sizeof *import);
    if (import == NULL) {
        return call_no_memory(call);
    }
    import->restore = (struct restore){.engine = engine, .format = FORMAT_NEWEST};
    struct connection *connection;
    tally_status status = begin_step(import, &connection, call);
    if (connection != NULL && status == TALLY_OK) {
        status = require_head(connection, after);
    }
    if (status != TALLY_OK) {
        end_step(import, connection, status);
        free(import);
        return status;
    }
    import->held = connection;
    *restore = &import->restore;
    return TALLY_OK;
}

tally_status embedded_restore_list(struct restore *restore, const struct register_range *range,
                                   struct register_page *page, struct call *call)
{
    struct database *db = &import_of(restore)->held->db;
    return register_kind_is_entry(range->kind) ? entries_list(db, range, page)
                                               : registers_list(db, range, page);
}

tally_status embedded_restore_remove(struct restore *restore, enum register_kind kind,
                                     const struct register_page *page, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < page->count && status == TALLY_OK; i++) {
        status = registers_remove(&import_of(restore)->held->db, kind, page->registers[i].name);
    }
    return status;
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
        const struct named_value *reg = &page->registers[i];
        struct entry_write entry = {
            .kind = kind, .name = reg->name, .value = reg->value, .detail = reg->delta};
        status = register_kind_is_entry(kind) ? entries_write(&connection->db, &entry)
                                              : registers_restore(&connection->db, kind, reg);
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
    if (connection != NULL && status == TALLY_OK && import->id != 0) {
        status = log_set_state(&connection->log, LOG_STATE_READY);
    }
    import->held = NULL;
    status = end_step(import, connection, status);
    import->committed = status == TALLY_OK;
    return status;
}

void embedded_restore_close(struct restore *restore, struct call *call)
{
    struct import *import = import_of(restore);
    struct connection *connection = import->held;
    if (connection != NULL) {
        connection->db.call = call;
        import->held = NULL;
        end_step(import, connection, TALLY_CANCELLED);
    } else if (!import->committed && import->id != 0) {
        tally_status status = begin_step(import, &connection, call);
        if (connection != NULL && status == TALLY_OK) {
            status = start_over(connection, restore->replaced ? import->id : LOG_STATE_READY);
        }
        end_step(import, connection, status);
    }
    free(import);
}
