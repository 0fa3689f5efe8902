/* Verifies the log up to the head that it starts with, a page at a time. */
#include <inttypes.h>

#include "core/index_balance.h"
#include "engines/postgres/pack.h"
#include "engines/postgres/postgres.h"
#include "format/chunk.h"

#define PAGE_ROWS 1024

struct inspection {
    struct audit *audit;
    uint64_t head;
    struct index_balance balance;
    bool more;

    /* The key of the last row seen. */
    uint64_t term;
    uint64_t last;

    struct sql_head_row head_row; /* in the snapshot of the page */
    struct sql_page page;
    u64_vector positions;
};

static tally_status begin_page(struct sql_connection *connection, struct inspection *inspection)
{
    struct sql_step steps[2] = {{.text = SQL_BEGIN_SNAPSHOT, .begins = true}};
    tally_status status = sql_head_row_get_after(connection, steps, 1, &inspection->head_row);
    return sql_head_row_require_no_import(status, &inspection->head_row, connection->call);
}

/* Only a stager may have rows above the head. */
static bool is_stray(const struct inspection *inspection, uint64_t last)
{
    return last > inspection->head_row.head && !sql_is_staged(&inspection->head_row, last);
}

static void report_missing(struct inspection *inspection, uint64_t through)
{
    audit_problem(inspection->audit,
                  "the log does not account for positions %" PRIu64 " to %" PRIu64 " exactly once",
                  LESSER(inspection->last, through) + 1, GREATER(inspection->last, through));
}

static tally_status inspect_chunk(struct inspection *inspection, const struct sql_row *row,
                                  struct call *call)
{
    struct chunk chunk;
    tally_status status = chunk_open_by_last(row->bytes, row->last, &chunk, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (chunk.first - chunk.gap - 1 != inspection->last) {
        report_missing(inspection, chunk.first - chunk.gap - 1);
    }
    struct decoder records = decoder_of(chunk.records);
    for (uint64_t position = chunk.first; position <= row->last && status == TALLY_OK; position++) {
        struct record record;
        status = chunk_take_record(&records, position, &record, call);
        if (status == TALLY_OK) {
            index_balance_add_record(&inspection->balance, &record, position, 0);
            inspection->audit->report.events++;
        }
    }
    return status;
}

/* Damage is a finding, and the check goes on. */
static tally_status note_damage(struct inspection *inspection, tally_status status,
                                const struct call *call)
{
    if (status == TALLY_DAMAGED) {
        audit_problem(inspection->audit, "%s", call->message);
        return TALLY_OK;
    }
    return status;
}

static tally_status inspect_chunks(struct sql_connection *connection, void *context)
{
    struct inspection *inspection = context;
    struct sql_page *page = &inspection->page;
    struct sql_step step = {.statement = SQL_CHUNKS_FORWARDS,
                            .values = {sql_number(inspection->last), sql_number(PAGE_ROWS)}};
    tally_status status = begin_page(connection, inspection);
    if (status != TALLY_OK || (status = sql_page_fetch(page, connection, step)) != TALLY_OK) {
        return status;
    }
    size_t i = 0;
    for (; i < page->count && page->rows[i].last <= inspection->head && status == TALLY_OK; i++) {
        status = inspect_chunk(inspection, &page->rows[i], connection->call);
        status = note_damage(inspection, status, connection->call);
        inspection->last = page->rows[i].last;
    }
    inspection->more = i > 0 && i == page->count;
    if (i < page->count && is_stray(inspection, page->rows[page->count - 1].last)) {
        audit_problem(inspection->audit, "the log has events above its head, %" PRIu64, page->head);
    }
    return status;
}

static tally_status inspect_postings_row(struct inspection *inspection, const PGresult *result,
                                         int i, struct call *call)
{
    uint64_t term = sql_number_at(result, i, 0);

    /* A row above the head may have been a stager's, and replaced since its page was read. */
    uint64_t floor = term == inspection->term ? LESSER(inspection->last, inspection->head) : 0;
    struct sql_row row = {
        .list = 1, .last = sql_number_at(result, i, 1), .bytes = sql_bytes_at(result, i, 2)};
    inspection->term = term;
    inspection->last = row.last;
    vector_clear(&inspection->positions);
    tally_status status = sql_unpack_postings(&row, term, &inspection->positions, call);
    if (status != TALLY_OK) {
        return status;
    }
    const uint64_t *positions = inspection->positions.items;
    size_t count = inspection->positions.count;
    for (size_t j = 0; j < count && positions[j] <= inspection->head; j++) {
        index_balance_subtract(&inspection->balance, term, positions[j], 0);
    }
    if (positions[0] <= floor || is_stray(inspection, row.last)) {
        return call_fail(call, TALLY_DAMAGED,
                         "the index has a row out of place near position %" PRIu64, row.last);
    }
    return TALLY_OK;
}

static tally_status inspect_postings(struct sql_connection *connection, void *context)
{
    struct inspection *inspection = context;
    struct sql_step step = {
        .statement = SQL_ALL_POSTINGS,
        .values = {sql_number(inspection->term), sql_number(inspection->last),
                   sql_number(PAGE_ROWS)},
    };
    tally_status status = begin_page(connection, inspection);
    status = status == TALLY_OK ? sql_run(connection, &step, 1) : status;
    for (int i = 0; status == TALLY_OK && i < PQntuples(step.result); i++) {
        status = inspect_postings_row(inspection, step.result, i, connection->call);
        status = note_damage(inspection, status, connection->call);
    }
    inspection->more = PQntuples(step.result) == PAGE_ROWS;
    return status;
}

static tally_status walk(struct sql_pool *pool, sql_attempt_fn *inspect_page,
                         struct inspection *inspection, struct call *call)
{
    tally_status status;
    do {
        status = sql_pool_run(pool, inspect_page, inspection, call);
    } while (status == TALLY_OK && inspection->more &&
             (status = call_check_cancelled(call)) == TALLY_OK);
    return status;
}

tally_status sql_check(struct engine *engine, struct audit *audit, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    struct inspection inspection = {.audit = audit};
    tally_status status = sql_head(sql, &inspection.head, call);
    audit->report.head = inspection.head;
    if (status == TALLY_OK) {
        status = index_balance_init(&inspection.balance, 0, inspection.head, call);
    }
    if (status == TALLY_OK) {
        status = walk(&sql->pool, inspect_chunks, &inspection, call);
    }
    if (status == TALLY_OK && inspection.last < inspection.head) {
        report_missing(&inspection, inspection.head);
    }
    inspection.term = (uint64_t)INT64_MIN;
    inspection.last = 0;
    if (status == TALLY_OK) {
        status = walk(&sql->pool, inspect_postings, &inspection, call);
    }
    if (status == TALLY_OK) {
        index_balance_report(&inspection.balance, audit);
    }
    sql_page_free(&inspection.page);
    index_balance_free(&inspection.balance);
    vector_free(&inspection.positions);
    return status;
}
