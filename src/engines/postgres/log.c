#include "engines/postgres/log.h"

#include <inttypes.h>

#include "core/engine.h"
#include "format/version.h"

struct sql_step sql_head_row_read_step(const struct sql_connection *connection, bool locks)
{
    bool format_2 = atomic_load(&connection->server->format) >= 2;
    return (struct sql_step){.statement =
                                 (format_2 ? SQL_GET_HEAD_ROW_2 : SQL_GET_HEAD_ROW) + locks};
}

tally_status sql_head_row_take(struct sql_connection *connection, const struct sql_step *step,
                               struct sql_head_row *head_row, bool *whole)
{
    const PGresult *result = step->result;
    struct call *call = connection->call;
    *head_row = (struct sql_head_row){0};
    if (PQntuples(result) != 1) {
        return call_fail(call, TALLY_NOT_READY,
                         "Tally's tables are not set up: run `tally migrate` as an administrator");
    }
    uint64_t format = sql_number_at(result, 0, 0);
    tally_status status = format_check(format, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (format > atomic_load(&connection->server->format)) {
        atomic_store(&connection->server->format, format);
    }
    head_row->head = sql_number_at(result, 0, 1);
    head_row->import_id = sql_number_at(result, 0, 2);
    *whole = format == 1 || PQnfields(result) > 3;
    if (PQnfields(result) > 3) {
        head_row->staged_from = sql_number_at(result, 0, 3);
        head_row->stager_id = sql_number_at(result, 0, 4);
        head_row->erasures = sql_number_at(result, 0, 6);
        head_row->leased = (int64_t)sql_number_at(result, 0, 5) > 0;
    }
    if (head_row->head > 0 && head_row->import_id == 0) {
        atomic_store(&connection->server->has_events, true);
    }
    return head_row->head <= TALLY_MAX_POSITION
               ? TALLY_OK
               : call_fail(call, TALLY_DAMAGED, "the head in _tally_log is out of range");
}

/* Runs `count` steps and then a read of the head row, which needs a second try if the store turns
 * out to have more columns. */
static tally_status read_head_row(struct sql_connection *connection, struct sql_step *steps,
                                  size_t count, bool locks, struct sql_head_row *head_row)
{
    tally_status status = TALLY_OK;
    for (bool whole = false; status == TALLY_OK && !whole; count = 0) {
        steps[count] = sql_head_row_read_step(connection, locks);
        status = (locks ? sql_run_whole : sql_run)(connection, steps, count + 1);
        if (status == TALLY_OK) {
            status = sql_head_row_take(connection, &steps[count], head_row, &whole);
        }
    }
    return status;
}

tally_status sql_head_row_get_after(struct sql_connection *connection, struct sql_step *steps,
                                    size_t count, struct sql_head_row *head_row)
{
    return read_head_row(connection, steps, count, false, head_row);
}

tally_status sql_head_row_get(struct sql_connection *connection, struct sql_head_row *head_row)
{
    return sql_head_row_get_after(connection, &(struct sql_step){0}, 0, head_row);
}

tally_status sql_current_format(struct sql_connection *connection, uint64_t *format)
{
    tally_status status = atomic_load(&connection->server->format) == FORMAT_NEWEST
                              ? TALLY_OK
                              : sql_head_row_get(connection, &(struct sql_head_row){0});
    *format = atomic_load(&connection->server->format);
    return status;
}

tally_status sql_require_format_2(struct sql_connection *connection, const char *what)
{
    uint64_t format = 0;
    tally_status status = sql_current_format(connection, &format);
    return status == TALLY_OK ? format_require_newest(format, what, connection->call) : status;
}

tally_status sql_head_row_lock(struct sql_connection *connection, struct sql_head_row *head_row)
{
    struct sql_step steps[2] = {sql_begin_step(connection)};
    return read_head_row(connection, steps, 1, true, head_row);
}

tally_status sql_head_row_require_no_import(tally_status status,
                                            const struct sql_head_row *head_row, struct call *call)
{
    return status == TALLY_OK && head_row->import_id != 0 ? engine_refuse_unfinished_import(call)
                                                          : status;
}

tally_status sql_head_row_fail_moved(struct sql_connection *connection)
{
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY, "other appends kept coming first");
}

struct sql_step sql_head_row_step(const struct sql_connection *connection,
                                  struct sql_head_row head_row)
{
    return (struct sql_step){
        .statement =
            connection->server->config.dsql_rules ? SQL_SET_HEAD_ROW : SQL_SET_HEAD_ROW_AND_NOTIFY,
        .values = {sql_number(head_row.head), sql_number(head_row.import_id)},
    };
}

static int compare_rows(const void *left, const void *right)
{
    const struct sql_row *a = left;
    const struct sql_row *b = right;
    return a->list != b->list ? (a->list > b->list) - (a->list < b->list)
                              : (a->last > b->last) - (a->last < b->last);
}

static tally_status take_rows(struct sql_page *page, struct call *call)
{
    for (int i = 0; i < PQntuples(page->result); i++) {
        struct sql_row row = {.list = sql_number_at(page->result, i, 0),
                              .last = sql_number_at(page->result, i, 1),
                              .bytes = sql_bytes_at(page->result, i, 2)};
        if ((int64_t)row.list > 0) {
            vector_push(&page->storage, row);
        } else if (row.last <= TALLY_MAX_POSITION) {
            page->head = row.last;
            page->erasures = -row.list;
        } else {
            return engine_refuse_unfinished_import(call);
        }
        if (PQnfields(page->result) > 3 && !PQgetisnull(page->result, i, 4)) {
            row = (struct sql_row){.list = SQL_CHUNK_LIST,
                                   .last = sql_number_at(page->result, i, 3),
                                   .bytes = sql_bytes_at(page->result, i, 4)};
            vector_push(&page->storage, row);
        }
    }
    if (page->storage.failed) {
        return call_no_memory(call);
    }
    vector_sort(&page->storage, compare_rows);
    page->rows = page->storage.items;
    page->count = page->storage.count;
    return TALLY_OK;
}

tally_status sql_page_fetch(struct sql_page *page, struct sql_connection *connection,
                            struct sql_step step)
{
    PQclear(page->result);
    vector_clear(&page->storage);
    page->count = 0;
    page->head = UINT64_MAX;
    tally_status status = sql_run(connection, &step, 1);
    page->result = sql_keep_result(connection);
    if (status == TALLY_OK) {
        status = take_rows(page, connection->call);
    }
    bool picks =
        step.statement == SQL_PICK_CHUNKS_FORWARDS || step.statement == SQL_PICK_CHUNKS_BACKWARDS;
    if (status == TALLY_OK && !picks && page->head == UINT64_MAX) {
        page->count = 0;
        return call_fail(connection->call, TALLY_DAMAGED, "the row of _tally_log is missing");
    }
    return status;
}

void sql_page_free(struct sql_page *page)
{
    PQclear(page->result);
    vector_free(&page->storage);
    *page = (struct sql_page){0};
}
