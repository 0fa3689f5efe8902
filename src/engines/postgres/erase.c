/* The engine's part of an erasure. Each transaction changes some chunks together with their rows of
 * postings, within DSQL's limits. It works on a snapshot, so of two that change one row, one fails
 * and starts again. It leaves the head row alone, and so holds up no append. */
#include "core/rewrite.h"
#include "engines/postgres/client/limits.h"
#include "engines/postgres/pack.h"
#include "engines/postgres/postgres.h"
#include "engines/postgres/reclaim.h"

/* Of one transaction. A dropped posting may delete a row and insert one. The chunk that passes the
 * second bound has no more than two rows for each tag that an erasure names. */
#define MOST_CHUNKS 256
#define PLENTY_DROPPED 1000
_Static_assert(MOST_CHUNKS + 2 * (PLENTY_DROPPED + 2 * TALLY_MAX_ERASED_NAMES) <= DSQL_MAX_ROWS,
               "a transaction fits DSQL");

struct rewriting {
    const struct rewrite *rewrite;
    size_t done; /* by the transactions that have committed */
};

/* To do any of these again is harmless. */
static tally_status commit(struct sql_connection *connection, struct sql_step *steps, size_t count)
{
    tally_status status = sql_commit(connection, steps, count);
    connection->transient |= status == TALLY_OUTCOME_UNKNOWN;
    return status == TALLY_OUTCOME_UNKNOWN ? TALLY_IO : status;
}

static tally_status replace_chunks(struct sql_connection *connection, const struct rewrite *rewrite,
                                   struct rewritten *rewritten)
{
    struct sql_array wanted = {0};
    while (wanted.count < LESSER(rewrite->count - rewritten->done, MOST_CHUNKS)) {
        sql_array_add_number(&wanted, rewrite->positions[rewritten->done + wanted.count]);
    }
    struct sql_page page = {0};
    struct sql_step step = {
        .statement = SQL_PICK_CHUNKS_FORWARDS,
        .values = {sql_array_value(&wanted, SQL_BIGINT), sql_number(wanted.count)}};
    tally_status status = sql_page_fetch(&page, connection, step);
    if (status == TALLY_OK && page.count == 0) {
        status = rewrite_fail_missing(rewrite->positions[rewritten->done], connection->call);
    }
    struct sql_array lasts = {0};
    struct sql_array chunks = {0};
    for (size_t i = 0;
         i < page.count && status == TALLY_OK && rewritten->dropped.total < PLENTY_DROPPED; i++) {
        struct chunk chunk;
        status =
            chunk_open_by_last(page.rows[i].bytes, page.rows[i].last, &chunk, connection->call);
        if (status == TALLY_OK) {
            status = rewrite_chunk(rewrite, &chunk, rewritten, connection->call);
        }
        if (status == TALLY_OK && rewritten->changed) {
            sql_array_add_number(&lasts, page.rows[i].last);
            sql_array_add(&chunks, buffer_slice(&rewritten->chunk));
        }
    }
    if (status == TALLY_OK && lasts.count > 0) {
        step = (struct sql_step){
            .statement = SQL_REPLACE_CHUNKS,
            .values = {sql_array_value(&lasts, SQL_BIGINT), sql_array_value(&chunks, SQL_BYTEA)}};
        status = sql_run(connection, &step, 1);
    }
    sql_array_free(&wanted);
    sql_array_free(&lasts);
    sql_array_free(&chunks);
    sql_page_free(&page);
    return status;
}

/* Gives, for each dropped posting in turn, the row that holds it, or else the term's next. */
static tally_status fetch_posting_rows(struct sql_connection *connection,
                                       const struct postings *dropped, struct sql_page *page)
{
    struct sql_array terms = {0};
    struct sql_array bounds = {0};
    for (size_t i = 0; i < dropped->lists.count; i++) {
        const struct posting_list *list = &dropped->lists.items[i];
        for (size_t j = 0; j < list->count; j++) {
            sql_array_add_number(&terms, list->term);
            sql_array_add_number(&bounds, list->numbers[j] - 1);
        }
    }
    struct sql_step step = {.statement = SQL_POSTINGS_FORWARDS,
                            .values = {sql_array_value(&terms, SQL_BIGINT),
                                       sql_array_value(&bounds, SQL_BIGINT), sql_number(1)}};
    tally_status status = sql_page_fetch(page, connection, step);
    sql_array_free(&terms);
    sql_array_free(&bounds);
    return status;
}

/* The rows of postings that go, and those that take their places. */
struct replacement {
    struct sql_array terms;
    struct sql_array lasts;
    struct sql_pack pack;
    u64_vector positions; /* scratch */
};

static tally_status replace_row(struct replacement *replacement, const struct sql_row *row,
                                const struct posting_list *dropped, struct call *call)
{
    u64_vector *positions = &replacement->positions;
    vector_clear(positions);
    tally_status status = sql_unpack_postings(row, dropped->term, positions, call);
    size_t kept = 0;
    for (size_t i = 0; i < positions->count; i++) {
        positions->items[kept] = positions->items[i];
        kept += !rewrite_drops(dropped, positions->items[i]);
    }
    sql_array_add_number(&replacement->terms, dropped->term);
    sql_array_add_number(&replacement->lasts, row->last);
    if (status == TALLY_OK && kept > 0) {
        sql_pack_add_postings(&replacement->pack, dropped->term, positions->items, kept);
    }
    return status;
}

static tally_status drop_postings(struct sql_connection *connection, const struct postings *dropped)
{
    struct sql_page page = {0};
    struct replacement replacement = {.pack = sql_pack_start(connection, 0)};
    tally_status status = fetch_posting_rows(connection, dropped, &page);
    size_t at = 0;
    uint64_t asked = 0;
    for (size_t i = 0; i < dropped->lists.count; i++) {
        asked += dropped->lists.items[i].count;
        for (uint64_t last = 0; at < page.count && page.rows[at].list <= asked; at++) {
            if (status == TALLY_OK && page.rows[at].last != last) {
                status = replace_row(&replacement, &page.rows[at], &dropped->lists.items[i],
                                     connection->call);
            }
            last = page.rows[at].last;
        }
    }
    if (status == TALLY_OK && replacement.terms.count > 0) {
        struct sql_step steps[3] = {{.statement = SQL_REMOVE_POSTINGS,
                                     .values = {sql_array_value(&replacement.terms, SQL_BIGINT),
                                                sql_array_value(&replacement.lasts, SQL_BIGINT)}}};
        size_t count = 1;
        status = sql_pack_finish(&replacement.pack, steps, &count, connection->call);
        status = status == TALLY_OK ? sql_run(connection, steps, count) : status;
    }
    sql_array_free(&replacement.terms);
    sql_array_free(&replacement.lasts);
    sql_pack_free(&replacement.pack);
    vector_free(&replacement.positions);
    sql_page_free(&page);
    return status;
}

static tally_status attempt_rewrite(struct sql_connection *connection, void *context)
{
    struct rewriting *rewriting = context;
    struct rewritten rewritten = {.done = rewriting->done};
    struct sql_step steps[1] = {{.text = SQL_BEGIN_SNAPSHOT, .begins = true}};
    tally_status status = sql_require_format_2(connection, "an erasure");
    if (status == TALLY_OK) {
        status = sql_run(connection, steps, 1);
    }
    if (status == TALLY_OK) {
        status = replace_chunks(connection, rewriting->rewrite, &rewritten);
    }
    if (status == TALLY_OK && rewritten.dropped.total > 0) {
        status = drop_postings(connection, &rewritten.dropped);
    }
    if (status == TALLY_OK) {
        status = commit(connection, steps, 0);
    }
    rewriting->done = status == TALLY_OK ? rewritten.done : rewriting->done;
    rewritten_free(&rewritten);
    return status;
}

tally_status sql_rewrite(struct engine *engine, const struct rewrite *rewrite, struct call *call)
{
    struct rewriting rewriting = {.rewrite = rewrite};
    tally_status status = TALLY_OK;
    while (rewriting.done < rewrite->count && status == TALLY_OK &&
           (status = call_check_cancelled(call)) == TALLY_OK) {
        status = sql_pool_run(&sql_engine_of(engine)->pool, attempt_rewrite, &rewriting, call);
    }
    return status;
}

static tally_status attempt_count(struct sql_connection *connection, void *context)
{
    struct sql_step steps[3] = {sql_begin_step(connection), {.statement = SQL_COUNT_ERASURE}};
    return commit(connection, steps, 2);
}

tally_status sql_count_erasure(struct engine *engine, struct call *call)
{
    return sql_pool_run(&sql_engine_of(engine)->pool, attempt_count, NULL, call);
}

/* A dead stager's rows may be of an append that was made again, and has now been erased. Old
 * versions of rows are the server's to remove. */
static tally_status attempt_purge(struct sql_connection *connection, void *context)
{
    struct sql_head_row head_row = {0};
    tally_status status = sql_head_row_get(connection, &head_row);
    return status == TALLY_OK && head_row.staged_from != 0 && !head_row.leased
               ? sql_reclaim(connection, 0, TALLY_MAX_POSITION)
               : status;
}

tally_status sql_purge(struct engine *engine, struct call *call)
{
    return sql_pool_run(&sql_engine_of(engine)->pool, attempt_purge, NULL, call);
}
