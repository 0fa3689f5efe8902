/* Counters as steps of a user's transaction. */
#include "engines/postgres/registers/counters.h"
#include "core/store.h"
#include "engines/postgres/log.h"
#include "engines/postgres/postgres.h"
#include "format/event.h"
#include "sqltools/transaction/txn.h"

static tally_status count_rows(tally_sql_txn *txn, const char *name, uint64_t rows)
{
    txn->budget.rows += rows;
    return sql_budget_spend(&txn->budget, txn->connection,
                            &(struct sql_command){.text = name, .kind = SQL_KIND_WRITE},
                            &(struct sql_step){0});
}

/* Behind a pooler a prepared statement may be missing, and that would abort the transaction. */
static tally_status run_step(tally_sql_txn *txn, struct sql_step *step)
{
    step->unprepared = !txn->connection->server->config.aurora;
    return sql_run(txn->connection, step, 1);
}

static tally_status add(tally_sql_txn *txn, const char *name, int64_t delta,
                        const tally_counter_options *options, int64_t *value)
{
    struct register_change change;
    int64_t sum = 0;
    tally_status status =
        register_change_of_add(name, delta, options, &change, txn->connection->call);
    if (status == TALLY_OK) {
        status = sql_register_change_within(txn->connection, &change, &sum);
    }
    if (status == TALLY_OK) {
        status = count_rows(txn, name, change.key != NULL ? 2 : 1);
    }
    if (status == TALLY_OK && value != NULL) {
        *value = sum;
    }
    return status;
}

tally_status tally_sql_counter_add(tally_sql_txn *txn, const char *name, int64_t delta,
                                   const tally_counter_options *options, int64_t *value)
{
    tally_status status = sql_txn_status(txn);
    return status == TALLY_OK ? sql_txn_record(txn, add(txn, name, delta, options, value)) : status;
}

tally_status tally_sql_counter_next(tally_sql_txn *txn, const char *name, int64_t delta,
                                    int64_t *value)
{
    return tally_sql_counter_add(txn, name, delta, NULL, value);
}

static tally_status get(tally_sql_txn *txn, const char *name, int64_t *value)
{
    tally_status status = name_check("counter name", name, txn->connection->call);
    if (status == TALLY_OK) {
        status = store_require(value != NULL, "value", txn->connection->call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    struct sql_step step = {.statement = SQL_GET_COUNTER, .values = {sql_text(name)}};
    status = run_step(txn, &step);
    if (status != TALLY_OK || PQntuples(step.result) == 0) {
        return status == TALLY_OK ? sql_register_refuse(txn->connection) : status;
    }
    *value = (int64_t)sql_number_at(step.result, 0, 0);
    return TALLY_OK;
}

tally_status tally_sql_counter_current(tally_sql_txn *txn, const char *name, int64_t *value)
{
    tally_status status = sql_txn_status(txn);
    return status == TALLY_OK ? sql_txn_record(txn, get(txn, name, value)) : status;
}

/* Adding 0 first writes the row, even of a counter that is not there yet. So a rival that adds a
 * key conflicts with this transaction, and no key outlives its counter. */
static tally_status delete_with_keys(tally_sql_txn *txn, const char *name)
{
    struct register_change change = {
        .kind = REGISTER_COUNTER, .name = name, .verb = REGISTER_DELETE};
    uint64_t format = 0;
    tally_status status = add(txn, name, 0, NULL, NULL);
    if (status == TALLY_OK) {
        status = sql_current_format(txn->connection, &format);
    }
    if (status == TALLY_OK) {
        status = register_change_check_format(&change, format, txn->connection->call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    struct register_range keys = register_range_of_keys(name);
    struct sql_step step = {
        .statement = SQL_DELETE_KEYS,
        .values = {sql_text(keys.from.text), sql_text(keys.below.text), sql_number(INT64_MAX)}};
    status = run_step(txn, &step);
    if (status == TALLY_OK) {
        status = count_rows(txn, name, sql_rows_changed(step.result));
    }
    step = (struct sql_step){.statement = SQL_DELETE_COUNTER, .values = {sql_text(name)}};
    return status == TALLY_OK ? run_step(txn, &step) : status;
}

tally_status tally_sql_counter_delete(tally_sql_txn *txn, const char *name)
{
    tally_status status = sql_txn_status(txn);
    return status == TALLY_OK ? sql_txn_record(txn, delete_with_keys(txn, name)) : status;
}

/* No name is as long as 129 of the last character, so that ends the range. DSQL has only the order
 * of bytes, and to name a collation there could cost the use of the key. */
#define LISTING(name)                                                                              \
    "SELECT name, value FROM _blocks_counters WHERE " name " >= $1::text AND " name                \
    " < $1::text || repeat(chr(1114111), 129) ORDER BY " name

tally_status tally_sql_counter_list(tally_sql_txn *txn, const char *prefix,
                                    tally_sql_result *result)
{
    _Static_assert(TALLY_MAX_NAME_BYTES < 129 * 4, "the statement above has the limit");
    prefix = prefix == NULL ? "" : prefix;

    /* This checks the prefix, and that the store is ready. */
    tally_sql_counter_current(txn, prefix[0] == '\0' ? "any" : prefix, &(int64_t){0});
    bool aurora = sql_txn_status(txn) == TALLY_OK && txn->connection->server->config.aurora;
    return tally_sql_execute(txn, aurora ? LISTING("name") : LISTING("name COLLATE \"C\""), &prefix,
                             1, result);
}
