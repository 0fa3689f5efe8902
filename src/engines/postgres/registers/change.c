/* Counters and checkpoints. A handle changes each register in one transaction at a time, so that
 * its changes never conflict with each other, and waiting increments share one upsert. */
#include <inttypes.h>

#include "engines/postgres/client/failure.h"
#include "engines/postgres/registers/counters.h"
#include "engines/postgres/write.h"

#define OUT_OF_RANGE "22003"

static tally_status take_value(struct sql_connection *connection, const PGresult *result,
                               int64_t *value)
{
    if (PQntuples(result) == 0) {
        return sql_register_refuse(connection);
    }
    *value = (int64_t)sql_number_at(result, 0, 0);
    return TALLY_OK;
}

static struct sql_step upsert_step(const struct register_change *change)
{
    enum sql_statement upsert = change->verb == REGISTER_ADD ? SQL_ADD_TO_COUNTER
                                : change->verb == REGISTER_RAISE
                                    ? SQL_RAISE_CHECKPOINT
                                    : SQL_SET_COUNTER + (unsigned)change->kind;
    return (struct sql_step){
        .statement = upsert,
        .values = {sql_text(change->name), sql_number((uint64_t)change->operand)}};
}

/* `status` is that of the run that had `upsert`. */
static tally_status take_change(struct sql_connection *connection, tally_status status,
                                const struct register_change *change, const struct sql_step *upsert,
                                int64_t *value)
{
    if (status != TALLY_OK && sql_state_in(connection, OUT_OF_RANGE)) {
        return call_fail(connection->call, TALLY_OVERFLOW,
                         "adding %" PRId64 " to counter \"%s\" would overflow", change->operand,
                         change->name);
    }
    return status == TALLY_OK ? take_value(connection, upsert->result, value) : status;
}

/* DSQL has no lock to keep an import from fencing an empty store beside this transaction, and then
 * discarding the register. So a store's first register also writes the head row, and one of the two
 * conflicts.
 */
static tally_status upsert_on_snapshot(struct sql_connection *connection,
                                       const struct register_change *change, bool unprepared,
                                       int64_t *value)
{
    struct sql_step step = upsert_step(change);
    step.unprepared = unprepared;
    tally_status status =
        take_change(connection, sql_run(connection, &step, 1), change, &step, value);
    bool may_be_new = status == TALLY_OK && *value == change->operand;
    if (may_be_new && !atomic_load(&connection->server->has_events)) {
        step = (struct sql_step){.statement = SQL_TOUCH_EMPTY_HEAD_ROW,
                                 .values = {sql_text(change->name)},
                                 .unprepared = unprepared};
        status = sql_run(connection, &step, 1);
    }
    return status;
}

/* The savepoint lets it leave the row's queue and join it again without failing the transaction. */
static tally_status upsert_in_turn(struct sql_connection *connection,
                                   const struct register_change *change, int64_t *value)
{
    struct call *call = connection->call;
    struct sql_value stall = sql_text(connection->server->stall_ms);
    struct sql_step steps[] = {
        {.statement = SQL_LIMIT_STALL, .values = {stall}, .unprepared = true},
        {.text = "SELECT set_config('tally.lock_timeout', current_setting('lock_timeout'), true)"},
        {.text = "SAVEPOINT tally"},
        {.text = "SET LOCAL lock_timeout TO " SQL_LOCK_WAIT_MS},
        upsert_step(change),
        {.text = "SELECT set_config('lock_timeout', current_setting('tally.lock_timeout'), true)"},
        {.text = "RELEASE tally"},
    };
    struct sql_step *upsert = &steps[4];
    upsert->unprepared = true;
    for (int64_t until_us = call_deadline_us(call);;) {
        tally_status status = sql_run_whole(connection, steps, COUNT_OF(steps));
        if (!sql_state_in(connection, SQL_LOCK_TIMED_OUT) || call_now_us(call) >= until_us) {
            return take_change(connection, status, change, upsert, value);
        }
        /* The attempt to end a stalled holder may be refused, so that is rolled back too. */
        struct sql_step undo[] = {{.text = "ROLLBACK TO tally"}, {.text = "RELEASE tally"}};
        struct sql_step evict[] = {
            undo[0],
            {.text = "SELECT pg_stat_clear_snapshot()"},
            {.statement = SQL_END_STALLED, .values = {stall}, .unprepared = true}};
        status = sql_run_whole(connection, evict, COUNT_OF(evict));
        if (connection->pg == NULL ||
            (status = sql_run_whole(connection, undo, COUNT_OF(undo))) != TALLY_OK) {
            return status;
        }
    }
}

tally_status sql_register_change_within(struct sql_connection *connection,
                                        const struct register_change *change, int64_t *value)
{
    const struct sql_server *server = connection->server;
    if (!register_change_is_plain(change)) {
        return sql_counter_add_within(connection, change, value);
    }
    if (!server->config.dsql_rules) {
        return upsert_in_turn(connection, change, value);
    }
    struct sql_step limit = {
        .statement = SQL_LIMIT_STALL, .values = {sql_text(server->stall_ms)}, .unprepared = true};
    tally_status status = server->config.aurora ? TALLY_OK : sql_run(connection, &limit, 1);
    return status == TALLY_OK
               ? upsert_on_snapshot(connection, change, !server->config.aurora, value)
               : status;
}

/* PostgreSQL gets the upsert and the commit in one message, so the row never waits for this client.
 * The table's lock comes first, so that the upsert sees the fence of an import that it waited for.
 */
static tally_status upsert_and_commit(struct sql_connection *connection,
                                      const struct register_change *change, int64_t *value)
{
    struct sql_step steps[4] = {
        sql_brief_wait_step(connection),
        {.text = change->kind == REGISTER_COUNTER
                     ? "LOCK _blocks_counters IN ROW EXCLUSIVE MODE"
                     : "LOCK _tally_checkpoints IN ROW EXCLUSIVE MODE"},
        upsert_step(change),
    };
    if (!connection->server->config.dsql_rules) {
        return take_change(connection, sql_commit(connection, steps, 3), change, &steps[2], value);
    }
    tally_status status = upsert_on_snapshot(connection, change, false, value);
    return status == TALLY_OK ? sql_commit(connection, steps, 0) : status;
}

/* BEGIN has a round trip to itself, so that a dead connection is found out while it is safe to
 * retry. More increments can queue meanwhile. */
tally_status sql_commit_changes(struct sql_connection *connection, struct commit_group *group,
                                bool locked_out, bool *partly_done)
{
    const struct register_change *own = group->first->change;
    struct sql_step begin = sql_begin_step(connection);
    struct sql_step lock = {.statement = SQL_LOCK_COUNTER + (unsigned)own->kind,
                            .values = {sql_text(own->name)}};
    tally_status status = locked_out ? sql_await_row(connection, lock) : TALLY_OK;
    if (status != TALLY_OK || (status = sql_run(connection, &begin, 1)) != TALLY_OK) {
        return status;
    }
    struct register_change merged = commit_merge(group);
    int64_t value = 0;
    status = register_change_is_plain(&merged)
                 ? upsert_and_commit(connection, &merged, &value)
                 : sql_counter_change_and_commit(connection, &merged, &value, partly_done);
    if (status == TALLY_OK) {
        commit_set_values(group, value);
    }
    return status;
}

struct lookup {
    enum register_kind kind;
    const char *name;
    int64_t *value;
};

static tally_status attempt_get(struct sql_connection *connection, void *context)
{
    struct lookup *lookup = context;
    struct sql_step step = {.statement = SQL_GET_COUNTER + (unsigned)lookup->kind,
                            .values = {sql_text(lookup->name)}};
    tally_status status = sql_run(connection, &step, 1);
    return status == TALLY_OK ? take_value(connection, step.result, lookup->value) : status;
}

tally_status sql_register_get(struct engine *engine, enum register_kind kind, const char *name,
                              int64_t *value, struct call *call)
{
    struct lookup lookup = {.kind = kind, .name = name, .value = value};
    return sql_pool_run(&sql_engine_of(engine)->pool, attempt_get, &lookup, call);
}
