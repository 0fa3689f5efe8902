/* An import. Each step is a transaction of its own, which first locks the log's head row and makes
 * sure that it still holds this import's id; while it does, every other use of the store is
 * refused.
 *
 * A continuation's id is negative, and lets reads of the log pass. Its rows lie above the head, as
 * a stager's do, until the transaction that lifts the fence moves the head. */
#include <stdlib.h>

#include "engines/postgres/client/limits.h"
#include "engines/postgres/pack.h"
#include "engines/postgres/postgres.h"
#include "engines/postgres/reclaim.h"
#include "format/version.h"

/* Pages share a commit, since each takes a sync and three round trips. */
#define REGISTERS_PER_COMMIT 16384

struct import {
    struct restore restore;
    uint64_t id;
    bool committed;

    bool continues;
    uint64_t last; /* the last position that its rows account for */
    uint64_t after;

    /* Registers of one kind that wait to be written. */
    enum register_kind kind;
    struct sql_array names;
    struct sql_array values;
    struct sql_array deltas;
};

/* One transaction. `work` may move the head row, and leave steps to go with the commit. */
struct stage {
    struct import *import;
    tally_status (*work)(struct stage *stage, struct sql_connection *connection);
    struct sql_head_row head_row;
    struct sql_step steps[SQL_MAX_STEPS];
    size_t step_count;
    struct sql_pack pack;

    /* What the kinds of work need. */
    struct sql_step step;
    const struct record *records;
    const uint64_t *positions;
    size_t count; /* in: of the records; out: of those stored, or of the rows deleted */
    uint64_t head;
};

static struct import *import_of(struct restore *restore)
{
    return CONTAINER_OF(restore, struct import, restore);
}

static tally_status fail_replaced(struct call *call)
{
    return call_fail(call, TALLY_BUSY, "another import has taken over the store");
}

static tally_status require_empty(const struct stage *stage, struct sql_connection *connection)
{
    struct sql_step any[] = {{.statement = SQL_ANY_REGISTERS}, {.statement = SQL_ANY_KEYS}};
    if (sql_is_continuing(&stage->head_row)) {
        return engine_refuse_unfinished_continuation(connection->call);
    }
    bool has_entries = atomic_load(&connection->server->format) > 1;
    tally_status status = sql_run_whole(connection, any, has_entries ? 2 : 1);
    if (status == TALLY_OK && stage->head_row.import_id == 0 &&
        (stage->head_row.head > 0 || PQntuples(any[0].result) + PQntuples(any[1].result) > 0)) {
        return engine_refuse_not_empty(connection->call);
    }
    return status;
}

/* Waits for changes of registers that began before the fence, and for users' transactions, whose
 * snapshots would never show it. DSQL has no locks. */
static tally_status await_register_changes(struct sql_connection *connection)
{
    struct sql_step lock = {.text = "LOCK _blocks_counters, _tally_checkpoints"};
    return connection->server->config.dsql_rules ? TALLY_OK : sql_run_whole(connection, &lock, 1);
}

/* A store in use is refused before the wait too, so as to hold up nobody. */
static tally_status claim(struct stage *stage, struct sql_connection *connection)
{
    tally_status status = require_empty(stage, connection);
    if (status == TALLY_OK && stage->head_row.staged_from != 0) {
        return sql_reclaim_and_retry(connection, TALLY_MAX_POSITION);
    }
    if (status == TALLY_OK && stage->head_row.import_id == 0 &&
        !connection->server->config.dsql_rules) {
        status = await_register_changes(connection);
        status = status == TALLY_OK ? require_empty(stage, connection) : status;
    }
    stage->import->restore.replaced = stage->head_row.import_id != 0;
    stage->import->restore.format = atomic_load(&connection->server->format);
    stage->head_row = (struct sql_head_row){.import_id = stage->import->id};
    return status;
}

static tally_status claim_head(struct stage *stage, struct sql_connection *connection)
{
    struct sql_head_row *head_row = &stage->head_row;
    if (head_row->import_id != 0 && !sql_is_continuing(head_row)) {
        return engine_refuse_unfinished_import(connection->call);
    }
    if (head_row->head != stage->import->after) {
        return engine_refuse_out_of_turn(stage->import->after, head_row->head, connection->call);
    }
    tally_status status = format_require_newest(atomic_load(&connection->server->format),
                                                "a continuation", connection->call);
    if (status == TALLY_OK && head_row->import_id == 0 && head_row->staged_from != 0) {
        return sql_reclaim_and_retry(connection, TALLY_MAX_POSITION);
    }
    if (status == TALLY_OK && head_row->import_id == 0) {
        status = await_register_changes(connection);
    }
    stage->import->restore.replaced = head_row->import_id != 0;
    head_row->import_id = stage->import->id;
    return status;
}

static tally_status attempt(struct sql_connection *connection, void *context)
{
    struct stage *stage = context;
    stage->step_count = 0;
    tally_status status = sql_head_row_lock(connection, &stage->head_row);
    if (status == TALLY_OK && stage->work != claim && stage->work != claim_head &&
        stage->head_row.import_id != stage->import->id) {
        return fail_replaced(connection->call);
    }
    stage->pack = sql_pack_start(connection, stage->import->last);
    if (status == TALLY_OK) {
        status = stage->work(stage, connection);
    }
    if (status == TALLY_OK) {
        stage->steps[stage->step_count++] = sql_head_row_step(connection, stage->head_row);
        status = sql_commit(connection, stage->steps, stage->step_count);
    }
    sql_pack_free(&stage->pack);
    return status;
}

static tally_status perform(struct stage *stage, struct call *call)
{
    return sql_pool_run(&sql_engine_of(stage->import->restore.engine)->pool, attempt, stage, call);
}

static tally_status run_step(struct stage *stage, struct sql_connection *connection)
{
    tally_status status = sql_run_whole(connection, &stage->step, 1);
    stage->count = status == TALLY_OK ? (size_t)sql_rows_changed(stage->step.result) : 0;
    return status;
}

/* Removes a continuation's rows from above the head, a page in each transaction. */
static tally_status discard_above_head(struct sql_connection *connection, void *context)
{
    const struct import *import = context;
    for (;;) {
        struct sql_head_row head_row = {0};
        tally_status status = sql_head_row_lock(connection, &head_row);
        if (status != TALLY_OK || head_row.import_id != import->id) {
            return status == TALLY_OK ? fail_replaced(connection->call) : status;
        }
        struct sql_step steps[2] = {
            {.statement = SQL_NEXT_CHUNK, .values = {sql_number(head_row.head)}}};
        status = sql_run(connection, steps, 1);
        if (status != TALLY_OK || PQntuples(steps[0].result) == 0) {
            return status == TALLY_OK ? sql_query(connection, "ROLLBACK", NULL, 0, NULL) : status;
        }
        status = sql_reclaim_page(connection, head_row.head);
        if (status != TALLY_OK || (status = call_check_cancelled(connection->call)) != TALLY_OK) {
            return status;
        }
    }
}

/* The application's role may not truncate, and DSQL deletes only so many rows at a time. */
static tally_status discard(struct import *import, struct call *call)
{
    struct sql_pool *pool = &sql_engine_of(import->restore.engine)->pool;
    import->last = import->after;
    if (import->continues) {
        return sql_pool_run(pool, discard_above_head, import, call);
    }
    const struct sql_server *server = &pool->server;
    size_t rows = server->config.dsql_rules ? DSQL_MAX_ROWS / 3 : 100000;
    tally_status status = TALLY_OK;
    for (enum sql_statement table = SQL_DISCARD_CHUNKS;
         table <=
             (atomic_load(&server->format) > 1 ? SQL_DISCARD_ENTRIES : SQL_DISCARD_CHECKPOINTS) &&
         status == TALLY_OK;) {
        struct stage stage = {.import = import,
                              .work = run_step,
                              .step = {.statement = table, .values = {sql_number(rows)}}};
        status = perform(&stage, call);
        table += stage.count < rows;
    }
    return status;
}

tally_status sql_restore_begin(struct engine *engine, struct restore **restore, struct call *call)
{
    struct import *import = malloc(sizeof *import);
    if (import == NULL) {
        return call_no_memory(call);
    }
    *import = (struct import){.restore = {.engine = engine},
                              .id = 1 + (call->host->random(call->host) >> 2)};
    tally_status status = perform(&(struct stage){.import = import, .work = claim}, call);
    if (status == TALLY_OK) {
        status = discard(import, call);
    }
    if (status != TALLY_OK) {
        free(import);
        return status;
    }
    *restore = &import->restore;
    return TALLY_OK;
}

tally_status sql_restore_continue(struct engine *engine, uint64_t after, struct restore **restore,
                                  struct call *call)
{
    struct import *import = malloc(sizeof *import);
    if (import == NULL) {
        return call_no_memory(call);
    }
    *import = (struct import){.restore = {.engine = engine, .format = FORMAT_NEWEST},
                              .id = ~(call->host->random(call->host) >> 2),
                              .continues = true,
                              .last = after,
                              .after = after};
    tally_status status = perform(&(struct stage){.import = import, .work = claim_head}, call);
    import->restore.keeps_fence = import->restore.replaced;
    if (status == TALLY_OK && import->restore.replaced) {
        status = discard(import, call);
    }
    if (status != TALLY_OK) {
        free(import);
        return status;
    }
    *restore = &import->restore;
    return TALLY_OK;
}

/* Packs the records, or under DSQL's rules the first half, quarter and so on that fits. */
static tally_status add_records(struct stage *stage, struct sql_connection *connection)
{
    struct sql_pack *pack = &stage->pack;
    for (;; stage->count /= 2) {
        for (size_t i = 0; i < stage->count; i++) {
            sql_pack_skip_to(pack, stage->positions[i] - 1);
            sql_pack_add(pack, &stage->records[i]);
        }
        tally_status status =
            sql_pack_finish(pack, stage->steps, &stage->step_count, connection->call);
        if (status != TALLY_OK || !connection->server->config.dsql_rules ||
            dsql_fits(pack->row_count + 1, pack->byte_count + KIB)) {
            stage->head_row.head = stage->import->continues ? stage->import->after : pack->head;
            return status;
        }
        assert(stage->count > 1);
        sql_pack_free(pack);
        *pack = sql_pack_start(connection, stage->import->last);
        stage->step_count = 0;
    }
}

tally_status sql_restore_records(struct restore *restore, const struct batch *batch,
                                 const uint64_t *positions, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t at = 0; at < batch->record_count && status == TALLY_OK;) {
        struct stage stage = {.import = import_of(restore),
                              .work = add_records,
                              .records = &batch->records[at],
                              .positions = &positions[at],
                              .count = batch->record_count - at};
        status = perform(&stage, call);
        at += stage.count;
        stage.import->last = positions[at - 1];
    }
    return status;
}

static tally_status add_keys(struct stage *stage, struct sql_connection *connection)
{
    tally_status status = format_require_newest(atomic_load(&connection->server->format),
                                                "a counter's key", connection->call);
    return status == TALLY_OK ? run_step(stage, connection) : status;
}

static tally_status flush_registers(struct import *import, struct call *call)
{
    if (import->names.count == 0) {
        return TALLY_OK;
    }
    bool replaces = import->continues || import->kind > REGISTER_KEY;
    enum sql_statement first = replaces ? SQL_REPLACE_COUNTERS : SQL_RESTORE_COUNTERS;
    struct stage stage = {
        .import = import,
        .work = run_step,
        .step = {.statement = first + LESSER((unsigned)import->kind, REGISTER_KEY),
                 .values = {sql_array_value(&import->names, SQL_STRING),
                            sql_array_value(&import->values, SQL_BIGINT)}}};
    if (import->kind >= REGISTER_KEY) {
        stage.work = add_keys;
        stage.step.values[2] = sql_array_value(&import->deltas, SQL_BIGINT);
    }
    if (import->kind >= REGISTER_KEY && replaces) {
        stage.step.values[3] = sql_number((uint64_t)entry_space(import->kind));
    }
    tally_status status = perform(&stage, call);
    sql_array_clear(&import->names);
    sql_array_clear(&import->values);
    sql_array_clear(&import->deltas);
    return status;
}

tally_status sql_restore_registers(struct restore *restore, enum register_kind kind,
                                   const struct register_page *page, struct call *call)
{
    struct import *import = import_of(restore);
    bool limited = sql_engine_of(restore->engine)->pool.server.config.dsql_rules;
    size_t most = limited ? DSQL_MAX_ROWS - 1 : REGISTERS_PER_COMMIT; /* and the head row */
    tally_status status = kind != import->kind || import->names.count + page->count > most
                              ? flush_registers(import, call)
                              : TALLY_OK;
    import->kind = kind;
    for (size_t i = 0; i < page->count; i++) {
        sql_array_add(&import->names, slice_of_text(page->registers[i].name));
        sql_array_add_number(&import->values, (uint64_t)page->registers[i].value);
        sql_array_add_number(&import->deltas, (uint64_t)page->registers[i].delta);
    }
    return status == TALLY_OK && kind == REGISTER_RECEIPT ? flush_registers(import, call) : status;
}

tally_status sql_restore_list(struct restore *restore, const struct register_range *range,
                              struct register_page *page, struct call *call)
{
    return sql_register_list_as(restore->engine, import_of(restore)->id, range, page, call);
}

tally_status sql_restore_remove(struct restore *restore, enum register_kind kind,
                                const struct register_page *page, struct call *call)
{
    struct sql_array names = {0};
    for (size_t i = 0; i < page->count; i++) {
        sql_array_add(&names, slice_of_text(page->registers[i].name));
    }
    struct stage stage = {.import = import_of(restore),
                          .work = run_step,
                          .step = {.statement = SQL_REMOVE_COUNTERS + (unsigned)kind,
                                   .values = {sql_array_value(&names, SQL_STRING)}}};
    tally_status status = perform(&stage, call);
    sql_array_free(&names);
    return status;
}

static tally_status lift_fence(struct stage *stage, struct sql_connection *connection)
{
    sql_pack_skip_to(&stage->pack, stage->head);
    stage->head_row = (struct sql_head_row){.head = stage->head};
    return sql_pack_finish(&stage->pack, stage->steps, &stage->step_count, connection->call);
}

tally_status sql_restore_commit(struct restore *restore, uint64_t head, struct call *call)
{
    struct import *import = import_of(restore);
    tally_status status = flush_registers(import, call);
    if (status == TALLY_OK) {
        status = perform(&(struct stage){.import = import, .work = lift_fence, .head = head}, call);
    }
    import->committed = status == TALLY_OK;
    return status;
}

void sql_restore_close(struct restore *restore, struct call *call)
{
    struct import *import = import_of(restore);
    bool keeps_fence = import->continues ? restore->keeps_fence : restore->replaced;
    bool discards = !import->committed && !(import->continues && keeps_fence);
    if (discards && discard(import, call) == TALLY_OK && !keeps_fence) {
        perform(&(struct stage){.import = import, .work = lift_fence, .head = import->after}, call);
    }
    sql_array_free(&import->names);
    sql_array_free(&import->values);
    sql_array_free(&import->deltas);
    free(import);
}
