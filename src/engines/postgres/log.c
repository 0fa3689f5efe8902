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

static void clear_page(struct sql_page *page)
{
    PQclear(page->result);
    page->result = NULL;
    arena_free(&page->copies);
    vector_clear(&page->storage);
    page->count = 0;
    page->head = UINT64_MAX;
}

static bool add_row(struct sql_page *page, uint64_t list, const PGresult *result, int at,
                    int column)
{
    struct sql_row row = {.list = list,
                          .last = sql_number_at(result, at, column),
                          .bytes = sql_bytes_at(result, at, column + 1)};
    if (result != page->result && row.bytes.size > 0) {
        row.bytes.bytes = arena_copy(&page->copies, row.bytes.bytes, row.bytes.size);
        if (row.bytes.bytes == NULL) {
            return false;
        }
    }
    vector_push(&page->storage, row);
    return !page->storage.failed;
}

/* Takes the head, and the `count` lists that follow the first `before`. */
static tally_status take_rows(struct sql_page *page, const PGresult *result, uint64_t before,
                              uint64_t count, struct call *call)
{
    for (int i = 0; i < PQntuples(result); i++) {
        uint64_t list = sql_number_at(result, i, 0);
        if ((int64_t)list <= 0) {
            page->head = sql_number_at(result, i, 1);
            page->erasures = -list;
            if (page->head > TALLY_MAX_POSITION) {
                return engine_refuse_unfinished_import(call);
            }
        } else if (list > before && list - before <= count) {
            bool has_chunk = PQnfields(result) > 3 && !PQgetisnull(result, i, 4);
            if (!add_row(page, list - before, result, i, 1) ||
                (has_chunk && !add_row(page, SQL_CHUNK_LIST, result, i, 3))) {
                return call_no_memory(call);
            }
        }
    }
    vector_sort(&page->storage, compare_rows);
    page->rows = page->storage.items;
    page->count = page->storage.count;
    return TALLY_OK;
}

tally_status sql_page_copy(struct sql_page *page, const struct sql_page *all, size_t before,
                           size_t count, struct call *call)
{
    clear_page(page);
    return take_rows(page, all->result, before, count, call);
}

tally_status sql_page_fetch(struct sql_page *page, struct sql_connection *connection,
                            struct sql_step step)
{
    clear_page(page);
    tally_status status = sql_run(connection, &step, 1);
    page->result = sql_keep_result(connection);
    if (status == TALLY_OK) {
        status = take_rows(page, page->result, 0, UINT64_MAX, connection->call);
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
    arena_free(&page->copies);
    vector_free(&page->storage);
    *page = (struct sql_page){0};
}
