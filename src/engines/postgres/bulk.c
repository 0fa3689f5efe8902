/* Streams and large batches on PostgreSQL. The rows are first uploaded to temporary tables, as if
 * they followed the head, which holds up nobody. Invariants:
 *
 * 1. The conditions have been checked up to the head that the commit expects.
 * 2. The uploaded checksums and postings are those for the positions after that head. If it has
 *    moved since the upload, they are sent again during the append's turn; the events are not.
 * 3. One message locks the head row, compares the head, copies the rows and commits.
 *
 * Without temporary tables, as on DSQL in format 1, the head row is locked first. */
#include <stdlib.h>

#include "engines/postgres/client/copy.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/reclaim.h"
#include "engines/postgres/write.h"

/* After so many it locks the head row first, as writers that take no turns would otherwise starve
 * it. */
#define MOST_LOSSES 4

/* Of a second each. The attempt then ends, so that the pool can look for a stalled holder. */
#define MOST_LOCK_WAITS 22

#define NOT_NULL_VIOLATION "23502"

#define COPY_TO(table) "COPY " SQL_UPLOADED table " FROM STDIN (FORMAT binary)"

static const char create_upload_tables[] =
    "CREATE TABLE " SQL_UPLOADED "chunks (last BIGINT PRIMARY KEY, bytes BYTEA)"
    " WITH (toast_tuple_target = 8160) ON COMMIT DROP;"
    "CREATE TABLE " SQL_UPLOADED "postings (term BIGINT, last BIGINT, bytes BYTEA,"
    " PRIMARY KEY (term, last)) ON COMMIT DROP;"
    "CREATE TABLE " SQL_UPLOADED "sums (last BIGINT PRIMARY KEY, bytes BYTEA) ON COMMIT DROP";

/* One walk through the append's batches, as if it were to follow `head`. */
struct pass {
    struct sql_connection *connection;
    struct write *write;
    uint64_t head;
    uint64_t last; /* the position of the last record passed */
    struct sql_pack pack;
    struct sql_term_filter *uploaded_terms; /* during an upload */
};

typedef tally_status pass_fn(struct pass *pass, const struct batch *batch);

/* The pass's pack must be freed, whatever the result. */
static tally_status walk(struct pass *pass, pass_fn *take)
{
    struct call *call = pass->connection->call;
    struct write *write = pass->write;
    const struct batch *batch = NULL;
    pass->last = pass->head;
    pass->pack = sql_pack_start(pass->connection, pass->head);
    tally_status status;
    while ((status = write_next_batch(write, &batch, call)) == TALLY_OK && batch != NULL &&
           (status = take(pass, batch)) == TALLY_OK &&
           (status = call_check_cancelled(call)) == TALLY_OK) {
        pass->last += batch->record_count;
    }
    if (status == TALLY_OK) {
        write->cleared = pass->head;
    }
    return status;
}

/* Where the append's earlier batches are, for its conditions to be checked against. */
enum earlier { EARLIER_SKIPPED, EARLIER_STORED, EARLIER_UPLOADED };

static tally_status check(struct pass *pass, const struct batch *batch, enum earlier earlier)
{
    struct sql_finder finder = sql_finder_of(pass->connection);
    finder.uploaded_above = earlier == EARLIER_UPLOADED ? pass->head : UINT64_MAX;
    finder.uploaded_terms = pass->uploaded_terms;
    struct placement placement = {
        .head = pass->head, .first = pass->last + 1, .earlier_stored = earlier != EARLIER_SKIPPED};
    return conditions_check(&finder.finder, pass->write, batch, placement);
}

static void pack_batch(struct pass *pass, const struct batch *batch)
{
    for (size_t i = 0; i < batch->record_count; i++) {
        sql_pack_add(&pass->pack, &batch->records[i]);
    }
}

/* ---- With the head row locked first ---- */

static tally_status store_batch(struct pass *pass, const struct batch *batch)
{
    tally_status status = check(pass, batch, EARLIER_STORED);
    if (status != TALLY_OK) {
        return status;
    }
    pack_batch(pass, batch);
    return sql_write_store_locked(pass->connection, &pass->pack, false);
}

tally_status sql_write_locked(struct sql_connection *connection, struct write *write)
{
    struct sql_head_row head_row = {0};
    tally_status status = sql_head_row_require_no_import(sql_head_row_lock(connection, &head_row),
                                                         &head_row, connection->call);
    if (status != TALLY_OK) {
        return status;
    }
    if (head_row.staged_from != 0) {
        return sql_reclaim_and_retry(connection, TALLY_MAX_POSITION);
    }
    struct pass pass = {.connection = connection, .write = write, .head = head_row.head};
    status = walk(&pass, store_batch);
    if (status == TALLY_OK) {
        status = sql_write_store_locked(connection, &pass.pack, true);
    }
    sql_pack_free(&pass.pack);
    return status;
}

/* ---- Uploaded ---- */

static tally_status run_on_uploads(struct sql_connection *connection, struct sql_step *steps,
                                   size_t count)
{
    connection->uses_uploads = true;
    tally_status status = sql_run(connection, steps, count);
    connection->uses_uploads = false;
    return status;
}

/* The server stores one batch while the next is read and packed. */
static tally_status upload_batch(struct pass *pass, const struct batch *batch)
{
    struct sql_step steps[2];
    size_t count = 0;
    pack_batch(pass, batch);
    tally_status status = sql_pack_finish(&pass->pack, steps, &count, pass->connection->call);
    status = status == TALLY_OK ? check(pass, batch, EARLIER_UPLOADED) : status;
    if (status == TALLY_OK && count > 0) {
        status = sql_copy_start(pass->connection, COPY_TO("postings"), steps[1].values, 3);
        status = status == TALLY_OK
                     ? sql_copy_start(pass->connection, COPY_TO("chunks"), steps[0].values, 2)
                     : status;
    }
    if (status == TALLY_OK && count > 0) {
        assert(steps[1].statement == SQL_ADD_POSTINGS);
        for (struct slice terms = sql_array_elements(&steps[1].values[0]); terms.size > 0;) {
            sql_term_filter_add(pass->uploaded_terms, sql_array_take_number(&terms));
        }
    }
    sql_pack_clear(&pass->pack);
    return status;
}

/* Of the chunks, only the checksums at their ends are sent again. The turn lasts while this goes
 * on. */
static tally_status reindex_batch(struct pass *pass, const struct batch *batch)
{
    struct sql_step steps[3] = {{.statement = SQL_EXTEND_TURN}};
    size_t count = 1;
    struct sql_array sums = {0};
    tally_status status = check(pass, batch, EARLIER_SKIPPED);
    if (status == TALLY_OK) {
        pack_batch(pass, batch);
        status = sql_pack_finish(&pass->pack, steps, &count, pass->connection->call);
    }
    if (status == TALLY_OK && steps[1].values[1].kind == SQL_VALUE_ARRAY) {
        assert(steps[1].statement == SQL_ADD_CHUNKS);
        for (struct slice chunks = sql_array_elements(&steps[1].values[1]); chunks.size > 0;) {
            struct slice chunk = sql_array_take(&chunks);
            sql_array_add(&sums, (struct slice){chunk.bytes + chunk.size - sizeof(uint64_t),
                                                sizeof(uint64_t)});
        }
        steps[1].statement = SQL_ADD_UPLOADED_SUMS;
        steps[1].values[1] = sql_array_value(&sums, SQL_BYTEA);
    }
    status = status == TALLY_OK ? run_on_uploads(pass->connection, steps, count) : status;
    sql_array_free(&sums);
    sql_pack_clear(&pass->pack);
    return status;
}

/* One try at the commit of what `upload` sent. It starts from the savepoint that follows the
 * upload, and first waits, keeping nothing, for any commit that has the head row. */
static tally_status commit_uploaded(const struct pass *upload)
{
    struct sql_connection *connection = upload->connection;
    struct sql_step undo = {.text = "ROLLBACK TO uploaded"};
    struct sql_step wait[] = {undo, {.statement = SQL_LOCK_HEAD_ROW}, undo};
    struct sql_step turn[3] = {{.statement = SQL_AWAIT_TURN}, {.statement = SQL_EXTEND_TURN}};
    struct sql_head_row head_row = {0};
    tally_status status = sql_run_whole(connection, wait, COUNT_OF(wait));
    if (status == TALLY_OK) {
        status = sql_head_row_get_after(connection, turn, 2, &head_row);
    }
    status = sql_head_row_require_no_import(status, &head_row, connection->call);
    if (status == TALLY_OK && head_row.head != upload->head) {
        struct pass pass = {
            .connection = connection, .write = upload->write, .head = head_row.head};
        status = sql_query(connection, "TRUNCATE " SQL_UPLOADED "postings", NULL, 0, NULL);
        status = status == TALLY_OK ? walk(&pass, reindex_batch) : status;
        sql_pack_free(&pass.pack);
    }
    if (status != TALLY_OK) {
        return status;
    }
    assert(upload->write->cleared == head_row.head);           /* 1 */
    assert(upload->write->outcome.first == head_row.head + 1); /* 2 */
    uint64_t shift = head_row.head - upload->head;
    struct sql_step steps[3] = {
        sql_brief_wait_step(connection),
        {.statement = SQL_APPEND_UPLOADED,
         .values = {sql_number(head_row.head), sql_number(upload->last + shift), sql_number(shift)},
         .unprepared = true},
    };
    status = sql_commit(connection, steps, 2); /* 3 */
    if (status != TALLY_OK && sql_state_in(connection, NOT_NULL_VIOLATION)) {
        upload->write->setbacks++;
        return sql_head_row_fail_moved(connection);
    }
    return status;
}

static tally_status append_uploaded(struct sql_connection *connection, struct write *write,
                                    uint64_t head)
{
    struct pass upload = {.connection = connection,
                          .write = write,
                          .head = head,
                          .uploaded_terms = calloc(1, sizeof *upload.uploaded_terms)};
    struct sql_step create = {.text = create_upload_tables, .several = true};
    tally_status status = upload.uploaded_terms == NULL ? call_no_memory(connection->call)
                                                        : sql_run(connection, &create, 1);
    if (status == TALLY_OK) {
        status = walk(&upload, upload_batch);
    }
    sql_pack_free(&upload.pack);
    free(upload.uploaded_terms);
    if (status != TALLY_OK ||
        (status = sql_query(connection, "SAVEPOINT uploaded", NULL, 0, NULL)) != TALLY_OK) {
        return status;
    }
    int64_t deadline_us = call_deadline_us(connection->call);
    for (int waits = 0;;) {
        status = commit_uploaded(&upload);
        waits += sql_state_in(connection, SQL_LOCK_TIMED_OUT);
        if (status != TALLY_BUSY || !connection->transient || connection->pg == NULL ||
            write->setbacks >= MOST_LOSSES || waits >= MOST_LOCK_WAITS ||
            call_now_us(connection->call) >= deadline_us) {
            return status;
        }
    }
}

static tally_status attempt(struct sql_connection *connection, void *context)
{
    struct write *write = context;
    struct sql_head_row head_row = {0};
    struct sql_step steps[2] = {sql_begin_step(connection)};

    /* COPY would stop PGlite's socket server for good. */
    struct sql_step may_upload = {
        .text = "SELECT WHERE has_database_privilege(current_database(), 'TEMP')"
                " AND version() NOT LIKE '%emscripten%'"};
    tally_status status = sql_head_row_require_no_import(
        sql_head_row_get_after(connection, steps, 1, &head_row), &head_row, connection->call);
    if (status != TALLY_OK || (status = sql_run(connection, &may_upload, 1)) != TALLY_OK) {
        return status;
    }
    if (PQntuples(may_upload.result) > 0 && head_row.staged_from == 0 &&
        write->setbacks < MOST_LOSSES) {
        return append_uploaded(connection, write, head_row.head);
    }
    status = sql_query(connection, "ROLLBACK", NULL, 0, NULL);
    status = status == TALLY_OK ? sql_write_presearch(connection, write) : status;
    return status == TALLY_OK ? sql_write_locked(connection, write) : status;
}

tally_status sql_write_bulk(struct sql_pool *pool, struct write *write)
{
    return sql_pool_run(pool, attempt, write, write->call);
}
