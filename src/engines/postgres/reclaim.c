/* No key finds the postings above the head, but the chunks there name them all. A page of chunks
 * goes together with every row of postings that holds one of their positions, so no row that is
 * left names a position that another append may be given. */
#include "engines/postgres/reclaim.h"

#include "engines/postgres/client/limits.h"
#include "format/chunk.h"
#include "query/postings.h"

#define PAGE_CHUNKS 256

/* What one transaction removes. */
struct removal {
    uint64_t last; /* of the last chunk */
    size_t chunk_count;
    struct postings postings;
};

/* Sets `*full` instead if the chunk's rows might not fit. Those of one chunk alone always do. */
static tally_status add_chunk(struct removal *removal, const struct sql_row *row, bool *full,
                              struct call *call)
{
    struct chunk chunk;
    tally_status status = chunk_open_by_last(row->bytes, row->last, &chunk, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct decoder records = decoder_of(chunk.records);
    for (uint64_t position = chunk.first; position <= row->last && status == TALLY_OK; position++) {
        struct record record;
        status = chunk_take_record(&records, position, &record, call);
        if (status == TALLY_OK && !postings_add_record(&removal->postings, &record, position)) {
            return call_no_memory(call);
        }
    }
    *full = removal->chunk_count > 0 &&
            !dsql_fits(removal->postings.total + removal->chunk_count + 2, 0);
    if (!*full) {
        removal->last = row->last;
        removal->chunk_count++;
    }
    return status;
}

static tally_status commit_removal(struct sql_connection *connection, uint64_t head,
                                   const struct removal *removal)
{
    struct sql_array terms = {0};
    struct sql_array positions = {0};
    const struct posting_list *lists = removal->postings.lists.items;
    for (size_t i = 0; i < removal->postings.lists.count; i++) {
        for (size_t j = 0; j < lists[i].count && lists[i].numbers[j] <= removal->last; j++) {
            sql_array_add_number(&terms, lists[i].term);
            sql_array_add_number(&positions, lists[i].numbers[j]);
        }
    }
    struct sql_step steps[4] = {
        {.statement = SQL_REVOKE_LEASE, .values = {sql_number(removal->last)}},
        {.statement = SQL_REMOVE_CHUNKS, .values = {sql_number(head), sql_number(removal->last)}},
    };
    size_t count = 2;
    if (terms.count > 0) {
        steps[count++] = (struct sql_step){.statement = SQL_REMOVE_POSTINGS,
                                           .values = {sql_array_value(&terms, SQL_BIGINT),
                                                      sql_array_value(&positions, SQL_BIGINT)}};
    }
    tally_status status = sql_commit(connection, steps, count);
    sql_array_free(&terms);
    sql_array_free(&positions);

    /* To do it again is harmless, and the caller's own write has not been sent. */
    connection->transient |= status == TALLY_OUTCOME_UNKNOWN;
    return status == TALLY_OUTCOME_UNKNOWN ? TALLY_IO : status;
}

tally_status sql_reclaim_page(struct sql_connection *connection, uint64_t head)
{
    struct removal removal = {.last = head};
    struct sql_page page = {0};
    struct sql_step fetch = {.statement = SQL_CHUNKS_FORWARDS,
                             .values = {sql_number(head), sql_number(PAGE_CHUNKS)}};
    tally_status status = sql_page_fetch(&page, connection, fetch);
    bool full = false;
    for (size_t i = 0; i < page.count && status == TALLY_OK && !full; i++) {
        status = add_chunk(&removal, &page.rows[i], &full, connection->call);
    }
    if (status == TALLY_OK) {
        status = commit_removal(connection, head, &removal);
    }
    postings_free(&removal.postings);
    sql_page_free(&page);
    return status;
}

tally_status sql_reclaim(struct sql_connection *connection, uint64_t own_id, uint64_t through)
{
    struct call *call = connection->call;
    tally_status status = PQtransactionStatus(connection->pg) == PQTRANS_IDLE
                              ? TALLY_OK
                              : sql_query(connection, "ROLLBACK", NULL, 0, NULL);
    for (bool first = true; status == TALLY_OK; first = false) {
        struct sql_head_row head_row = {0};
        status = sql_head_row_require_no_import(sql_head_row_lock(connection, &head_row), &head_row,
                                                call);
        if (status != TALLY_OK || head_row.staged_from == 0 ||
            (!first && head_row.staged_from > through)) {
            break;
        }
        if (head_row.leased && head_row.stager_id != own_id) {
            connection->transient = own_id == 0;
            return call_fail(call, TALLY_BUSY, "a large append of another writer is under way");
        }
        status = sql_reclaim_page(connection, head_row.head);
        status = status == TALLY_OK ? call_check_cancelled(call) : status;
    }
    return status;
}

tally_status sql_reclaim_and_retry(struct sql_connection *connection, uint64_t through)
{
    tally_status status = sql_reclaim(connection, 0, through);
    if (status != TALLY_OK) {
        return status;
    }
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY,
                     "the rows of an unfinished append were in the way");
}
