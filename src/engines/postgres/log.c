#include "engines/postgres/log.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/engine.h"
#include "format/version.h"

static tally_status take_head_row(struct sql_connection *connection, const PGresult *result,
                                  struct sql_head_row *head_row)
{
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
    *head_row = (struct sql_head_row){sql_number_at(result, 0, 1), sql_number_at(result, 0, 2)};
    if (head_row->head > 0 && head_row->import_id == 0) {
        atomic_store(&connection->server->has_events, true);
    }
    return head_row->head <= TALLY_MAX_POSITION
               ? TALLY_OK
               : call_fail(call, TALLY_DAMAGED, "the head in _tally_log is out of range");
}

tally_status sql_head_row_get_after(struct sql_connection *connection, struct sql_step *steps,
                                    size_t count, struct sql_head_row *head_row)
{
    steps[count] = (struct sql_step){.statement = SQL_GET_HEAD_ROW};
    tally_status status = sql_run(connection, steps, count + 1);
    return status == TALLY_OK ? take_head_row(connection, steps[count].result, head_row) : status;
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
    struct sql_step steps[] = {sql_begin_step(connection), {.statement = SQL_LOCK_HEAD_ROW}};
    tally_status status = sql_run_whole(connection, steps, COUNT_OF(steps));
    return status == TALLY_OK ? take_head_row(connection, steps[1].result, head_row) : status;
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
        struct sql_row row = {sql_number_at(page->result, i, 0), sql_number_at(page->result, i, 1),
                              sql_bytes_at(page->result, i, 2)};
        if (row.list != 0) {
            buffer_put(&page->storage, &row, sizeof row);
        } else if (row.last <= TALLY_MAX_POSITION) {
            page->head = row.last;
        } else {
            return engine_refuse_unfinished_import(call);
        }
        if (PQnfields(page->result) > 3 && !PQgetisnull(page->result, i, 4)) {
            row = (struct sql_row){SQL_CHUNK_LIST, sql_number_at(page->result, i, 3),
                                   sql_bytes_at(page->result, i, 4)};
            buffer_put(&page->storage, &row, sizeof row);
        }
    }
    if (page->storage.failed) {
        return call_no_memory(call);
    }
    page->rows = (const void *)page->storage.bytes;
    page->count = page->storage.size / sizeof *page->rows;
    if (page->count > 1) {
        qsort(page->storage.bytes, page->count, sizeof *page->rows, compare_rows);
    }
    return TALLY_OK;
}

tally_status sql_page_fetch(struct sql_page *page, struct sql_connection *connection,
                            struct sql_step step)
{
    PQclear(page->result);
    buffer_clear(&page->storage);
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
    buffer_free(&page->storage);
    *page = (struct sql_page){0};
}
