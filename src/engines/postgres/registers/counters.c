#include "engines/postgres/registers/counters.h"

#include "engines/postgres/client/failure.h"
#include "engines/postgres/log.h"
#include "engines/postgres/postgres.h"

#define DUPLICATE_KEY "23505"

/* Well within what one of DSQL's transactions may change. */
#define KEYS_PER_DELETION 2000

static tally_status check_format(struct sql_connection *connection,
                                 const struct register_change *change)
{
    if (!register_change_needs_upgrade(change)) {
        return TALLY_OK;
    }
    uint64_t format = 0;
    tally_status status = sql_current_format(connection, &format);
    return status == TALLY_OK ? register_change_check_format(change, format, connection->call)
                              : status;
}

tally_status sql_register_refuse(struct sql_connection *connection)
{
    tally_status status = sql_head_row_get(connection, &(struct sql_head_row){0});
    return status == TALLY_OK ? engine_refuse_unfinished_import(connection->call) : status;
}

/* Adds the steps that read the counter and then the key, if there is one. */
static size_t add_reads(struct sql_step *steps, const struct register_change *change,
                        const struct register_name *key_name, bool unprepared)
{
    steps[0] = (struct sql_step){
        .statement = SQL_GET_COUNTER, .values = {sql_text(change->name)}, .unprepared = unprepared};
    steps[1] = (struct sql_step){
        .statement = SQL_GET_KEY, .values = {sql_text(key_name->text)}, .unprepared = unprepared};
    return change->key != NULL ? 2 : 1;
}

/* What the increment gives, by the results of those steps, and whether its key is `known`. */
static tally_status evaluate(struct sql_connection *connection,
                             const struct register_change *change, const struct sql_step *reads,
                             int64_t *value, bool *known)
{
    if (PQntuples(reads[0].result) == 0) {
        return sql_register_refuse(connection);
    }
    *known = change->key != NULL && PQntuples(reads[1].result) > 0;
    if (*known) {
        struct named_value key = {.value = (int64_t)sql_number_at(reads[1].result, 0, 0),
                                  .delta = (int64_t)sql_number_at(reads[1].result, 0, 1)};
        return register_repeat(change, key, value, connection->call);
    }
    *value = (int64_t)sql_number_at(reads[0].result, 0, 0);
    return register_apply(change, value, connection->call);
}

static struct register_name key_name_of(const struct register_change *change)
{
    return register_key_name(change->name, change->key != NULL ? change->key : "");
}

/* If the counter has changed since the snapshot, the upsert conflicts. But if it was deleted,
 * PostgreSQL inserts a new row, for which the bounds were not checked. A lock on the old row then
 * conflicts. */
static tally_status add_on_snapshot(struct sql_connection *connection,
                                    const struct register_change *change, bool unprepared,
                                    int64_t *value, bool *known)
{
    struct register_name key_name = key_name_of(change);
    struct sql_step reads[2];
    tally_status status =
        sql_run(connection, reads, add_reads(reads, change, &key_name, unprepared));
    if (status == TALLY_OK) {
        status = evaluate(connection, change, reads, value, known);
    }
    if (status != TALLY_OK || *known) {
        return status;
    }
    struct register_change plain = {.kind = REGISTER_COUNTER,
                                    .name = change->name,
                                    .verb = REGISTER_ADD,
                                    .operand = change->operand};
    const int64_t checked = *value;
    status = sql_register_change_within(connection, &plain, value);
    if (status == TALLY_OK && *value != checked) {
        struct sql_step lock = {.statement = SQL_LOCK_COUNTER,
                                .values = {sql_text(change->name)},
                                .unprepared = unprepared};
        status = sql_run_whole(connection, &lock, 1);
    }
    if (status != TALLY_OK || change->key == NULL) {
        return status;
    }
    struct sql_step add_key = {.statement = SQL_ADD_KEY,
                               .values = {sql_text(key_name.text), sql_number((uint64_t)*value),
                                          sql_number((uint64_t)change->operand)},
                               .unprepared = unprepared};
    return sql_run_whole(connection, &add_key, 1);
}

tally_status sql_counter_add_within(struct sql_connection *connection,
                                    const struct register_change *change, int64_t *value)
{
    assert(change->verb == REGISTER_ADD);
    tally_status status = check_format(connection, change);
    return status == TALLY_OK
               ? add_on_snapshot(connection, change, !connection->server->config.aurora, value,
                                 &(bool){false})
               : status;
}

/* The first three steps of a change on PostgreSQL: wait for an import that is fencing the store,
 * and lock the register's row. One that `creates` the row keeps out those who would create it too.
 */
static size_t add_locks(struct sql_step *steps, const struct sql_connection *connection,
                        const struct register_change *change, bool creates)
{
    bool of_counter = change->kind == REGISTER_COUNTER;
    steps[0] = sql_brief_wait_step(connection);
    steps[1] =
        (struct sql_step){.text = of_counter ? "LOCK _blocks_counters IN ROW EXCLUSIVE MODE"
                                             : "LOCK _tally_checkpoints IN ROW EXCLUSIVE MODE"};
    steps[2] = (struct sql_step){.statement = SQL_LOCK_COUNTER + (unsigned)change->kind,
                                 .values = {sql_text(change->name)}};
    if (creates) {
        steps[2].statement = of_counter ? SQL_ADD_TO_COUNTER : SQL_RAISE_CHECKPOINT;
        steps[2].values[1] = sql_number(0);
    }
    return 3;
}

/* PostgreSQL gets it all in one message, so the row never waits for this client. The write makes
 * its own decision; the reads before it give the reason if it writes nothing. */
static tally_status add_under_lock(struct sql_connection *connection,
                                   const struct register_change *change, int64_t *value)
{
    struct register_name key_name = key_name_of(change);
    struct value_range accepted = register_accepted_values(change);
    struct sql_step steps[SQL_MAX_STEPS];
    struct sql_step *reads =
        steps + add_locks(steps, connection, change, register_accepts(change, 0));
    struct sql_step *write = reads + add_reads(reads, change, &key_name, false);
    *write = (struct sql_step){
        .statement = SQL_ADD_WITHIN_BOUNDS,
        .values = {sql_text(change->name), sql_number((uint64_t)change->operand),
                   sql_number((uint64_t)accepted.least), sql_number((uint64_t)accepted.most)}};
    if (change->key != NULL) {
        write->statement = SQL_ADD_WITH_KEY;
        write->values[4] = sql_text(key_name.text);
    }
    tally_status status = sql_commit(connection, steps, (size_t)(write + 1 - steps));
    if (status == TALLY_OK && PQntuples(write->result) > 0) {
        *value = (int64_t)sql_number_at(write->result, 0, 0);
        return TALLY_OK;
    }
    bool known = false;
    if (status == TALLY_OK) {
        status = evaluate(connection, change, reads, value, &known);
    }

    /* There was no row to lock, and another client has created one since. */
    if ((status == TALLY_OK && !known) || sql_state_in(connection, DUPLICATE_KEY)) {
        connection->transient = true;
        return call_fail(connection->call, TALLY_BUSY, "other writers keep changing \"%s\"",
                         change->name);
    }
    return status;
}

static struct sql_step delete_keys_step(const struct register_range *keys, uint64_t most)
{
    return (struct sql_step){
        .statement = SQL_DELETE_KEYS,
        .values = {sql_text(keys->from.text), sql_text(keys->below.text), sql_number(most)}};
}

static struct sql_step delete_step(const struct register_change *change)
{
    return (struct sql_step){.statement = SQL_DELETE_COUNTER + (unsigned)change->kind,
                             .values = {sql_text(change->name)}};
}

static tally_status delete_under_lock(struct sql_connection *connection,
                                      const struct register_change *change)
{
    struct register_range keys = register_range_of_keys(change->name);
    struct sql_step steps[SQL_MAX_STEPS];
    size_t count = add_locks(steps, connection, change, true);
    const struct sql_step *lock = &steps[count - 1];
    if (change->kind == REGISTER_COUNTER) {
        steps[count++] = delete_keys_step(&keys, INT64_MAX);
    }
    steps[count++] = delete_step(change);
    tally_status status = sql_commit(connection, steps, count);
    return status == TALLY_OK && PQntuples(lock->result) == 0 ? sql_register_refuse(connection)
                                                              : status;
}

/* Keys that do not fit the last transaction go before it. A counter that outlives some of its keys
 * skips numbers at worst, whereas keys that outlived their counter would repeat numbers. */
static tally_status delete_on_snapshot(struct sql_connection *connection,
                                       const struct register_change *change, bool *partly_done)
{
    struct register_range keys = register_range_of_keys(change->name);
    struct sql_step steps[] = {
        {.statement = SQL_GET_COUNTER + (unsigned)change->kind, .values = {sql_text(change->name)}},
        {0}};
    tally_status status = sql_run(connection, steps, 1);
    if (status == TALLY_OK && PQntuples(steps[0].result) == 0) {
        return sql_register_refuse(connection);
    }
    while (status == TALLY_OK && change->kind == REGISTER_COUNTER) {
        steps[0] = delete_keys_step(&keys, KEYS_PER_DELETION + 1);
        status = sql_run(connection, steps, 1);
        if (status != TALLY_OK || sql_rows_changed(steps[0].result) <= KEYS_PER_DELETION) {
            break;
        }
        status = sql_commit(connection, steps, 0);
        if (status == TALLY_OK) {
            *partly_done = true;
            steps[0] = sql_begin_step(connection);
            status = sql_run(connection, steps, 1);
        }
    }
    steps[0] = delete_step(change);
    return status == TALLY_OK ? sql_commit(connection, steps, 1) : status;
}

tally_status sql_counter_change_and_commit(struct sql_connection *connection,
                                           const struct register_change *change, int64_t *value,
                                           bool *partly_done)
{
    bool on_snapshot = connection->server->config.dsql_rules;
    tally_status status = check_format(connection, change);
    if (status != TALLY_OK) {
        return status;
    }
    if (change->verb == REGISTER_DELETE) {
        *value = 0;
        return on_snapshot ? delete_on_snapshot(connection, change, partly_done)
                           : delete_under_lock(connection, change);
    }
    if (!on_snapshot) {
        return add_under_lock(connection, change, value);
    }
    bool known = false;
    status = add_on_snapshot(connection, change, false, value, &known);
    return status == TALLY_OK && !known ? sql_commit(connection, &(struct sql_step){0}, 0) : status;
}
