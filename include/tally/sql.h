/* Tally on PostgreSQL and Aurora DSQL: your own tables beside its counters. Read tally.h first.
 *
 * A counter that is advanced inside a transaction commits with the rows that use its number, so the
 * numbers have no repeats and no gaps:
 *
 *     static tally_status add_invoice(void *customer, tally_sql_txn *txn)
 *     {
 *         int64_t number;
 *         tally_status status = tally_sql_counter_next(txn, "invoice", 1, &number);
 *         if (status != TALLY_OK) {
 *             return status;
 *         }
 *         char digits[24];
 *         snprintf(digits, sizeof digits, "%" PRId64, number);
 *         const char *values[] = {digits, customer};
 *         return tally_sql_execute(txn, "INSERT INTO invoices VALUES ($1, $2)", values, 2, NULL);
 *     }
 *
 *     tally_sql_transact(store, add_invoice, "ada", &TALLY_SQL_OPTIONS(.retry = true), &call);
 *
 * Transactions run under snapshot isolation, the only level that DSQL has. Two that write the same
 * row conflict; what they merely read is not checked.
 *
 * With `dialect=dsql` in a postgres:// URL, what DSQL would refuse is refused here too.
 *
 * These functions are in libtally if it was built with the SQL engine. A store or URL of another
 * engine is TALLY_INVALID. */
#ifndef TALLY_SQL_H
#define TALLY_SQL_H

#include <tally/tally.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Transactions ---- */

/* Lent to the function that tally_sql_transact runs, for use on its thread until it returns. */
typedef struct tally_sql_txn tally_sql_txn;

/* TALLY_OK commits. Any other status rolls back and becomes the result. */
typedef tally_status (*tally_sql_fn)(void *context, tally_sql_txn *txn);

typedef struct tally_sql_options {
    size_t size;

    /* After a conflict, or a connection lost before the commit, back off and run the function
     * again. It should then have no effect outside the transaction. */
    bool retry;

    uint64_t max_attempts; /* with `retry`; by default as many as the timeout allows */

    /* Optional. Gets what tally_sql_state would give for the last attempt, its commit included. */
    char (*state)[sizeof "40001"];
} tally_sql_options;
#define TALLY_SQL_OPTIONS(...) TALLY_SIZED(tally_sql_options, __VA_ARGS__)

/* Runs `work` in a transaction: once, unless the options say to retry. What it learned, a counter's
 * number included, holds only once this call has returned TALLY_OK.
 *
 * Threads: `work` runs on the calling thread and holds one of the store's connections. Other calls
 *          on the store that it makes are no part of the transaction, and need a second one.
 * Errors:  TALLY_CONFLICT         a rival wrote the same row, in every attempt allowed.
 *          TALLY_BUSY             the timeout ran out first; nothing was written.
 *          TALLY_OUTCOME_UNKNOWN  the answer to the commit was lost. This is never retried.
 *          Otherwise the failure of a statement, or the status that `work` returned. */
TALLY_API tally_status tally_sql_transact(tally_store *store, tally_sql_fn work, void *context,
                                          const tally_sql_options *options, tally_call *call);

typedef struct tally_sql_result {
    size_t row_count;
    size_t column_count;
    const char *const *columns; /* their names */
    const char *const *values;  /* as text, row after row; NULL for SQL's null */
    uint64_t rows_changed;      /* by an INSERT, UPDATE or DELETE */
} tally_sql_result;

/* Runs one statement. `parameters` are the values of $1, $2 and so on, as text, or NULL for SQL's
 * null; they are never read as SQL. Statements that begin or end a transaction are refused, and
 * a setting lasts no longer than the transaction.
 *
 * Ownership: `result` may be NULL. What it points to is lent until `work` returns.
 * Errors:    a failure aborts the transaction: later statements repeat it, nothing commits, and the
 *            message goes to the call of tally_sql_transact.
 *            TALLY_CONFLICT  a rival wrote the same row.
 *            TALLY_INVALID   the server refused the statement, a value or a broken constraint, or
 *                            it is beyond DSQL's rules or limits.
 *            TALLY_IO        the connection was lost, or access was denied. */
TALLY_API tally_status tally_sql_execute(tally_sql_txn *txn, const char *statement,
                                         const char *const *parameters, size_t parameter_count,
                                         tally_sql_result *result);

/* The type of a column of the latest result, as its OID in pg_type; 0 if there is no such column.
 */
TALLY_API uint32_t tally_sql_column_type(const tally_sql_txn *txn, size_t column);

/* The SQLSTATE of the failure that aborted the transaction, such as "23505" for a duplicate key, or
 * "" if the server gave none; and that failure's message. They are lent until `work` returns. */
TALLY_API const char *tally_sql_state(const tally_sql_txn *txn);
TALLY_API const char *tally_sql_message(const tally_sql_txn *txn);

/* tally_counter_next as a statement of the transaction: if that rolls back, so does the counter.
 * Others wait for the counter until the transaction ends. So on PostgreSQL one that then pauses for
 * 20 seconds is rolled back, as if its connection was lost. */
TALLY_API tally_status tally_sql_counter_next(tally_sql_txn *txn, const char *name, int64_t delta,
                                              int64_t *value);

/* The same for tally_counter_add. The key commits with the transaction. A sum beyond a bound is
 * TALLY_CONFLICT with no SQLSTATE: it aborts the transaction, and is not retried. */
TALLY_API tally_status tally_sql_counter_add(tally_sql_txn *txn, const char *name, int64_t delta,
                                             const tally_counter_options *options, int64_t *value);

/* The counter as the transaction sees it. Like any read, it is not checked at the commit. */
TALLY_API tally_status tally_sql_counter_current(tally_sql_txn *txn, const char *name,
                                                 int64_t *value);

/* Removes the counter and its keys. On DSQL each key counts towards the limit on rows. */
TALLY_API tally_status tally_sql_counter_delete(tally_sql_txn *txn, const char *name);

/* The counters whose names start with `prefix`, in byte order, as rows of `name` and `value`. */
TALLY_API tally_status tally_sql_counter_list(tally_sql_txn *txn, const char *prefix,
                                              tally_sql_result *result);

/* For your tests: the handle's next commit, be it of a transaction, a counter or an append, is
 * rolled back and fails as a conflict with a rival does. Each call spoils one more commit.
 * Errors: TALLY_INVALID  on DSQL itself. */
TALLY_API tally_status tally_sql_simulate_conflict(tally_store *store, tally_call *call);

/* ---- Deploying ---- */

typedef struct tally_sql_migrate_options {
    size_t size;
    const char *directory; /* whose migrations to apply; NULL for none */
    const char *app_role;  /* the application's database role; NULL for none */
    const char *iam_arn;   /* the IAM role that may connect as `app_role`; used on DSQL only */

    /* Optional. Told the name of each file once it is applied. It must not call Tally. */
    void (*applied)(void *context, const char *file_name);
    void *context;

    /* Check everything and change nothing. `applied` and the report tell what a run would do. */
    TALLY_NEW_FIELD bool dry_run;

    /* The name of a file in `directory`, or NULL. It and the files before it are recorded without
     * being run, and count as skipped. Those after it are applied. */
    const char *baseline;

    /* Optional. Told every cause for which the files are refused, where the call's message has room
     * only for the first. It gets `context`, and must not call Tally. */
    void (*refused)(void *context, const char *cause);
} tally_sql_migrate_options;
#define TALLY_SQL_MIGRATE_OPTIONS(...) TALLY_SIZED(tally_sql_migrate_options, __VA_ARGS__)

typedef struct tally_sql_migrate_report {
    uint64_t applied;    /* files applied by this call, also if it then failed */
    uint64_t skipped;    /* files that were applied before */
    uint64_t statements; /* of files, applied by this call, also those of a file that then failed */
} tally_sql_migrate_report;

/* Brings the database at `url`, which names an administrator, up to date:
 *
 * 1. Checks the folder, and every file that is not yet recorded in the table _migrations. It stops
 *    if one is bad, would change Tally's tables, or was edited after it was applied.
 * 2. Creates Tally's tables.
 * 3. Applies the new files as the tool that wrote them would, and records them. An undo never runs.
 *    docs/migrations.md has the layouts, and which statements share a transaction.
 * 4. Creates `app_role`, and lets it select, insert, update and delete in every table of the schema
 *    but those that record migrations.
 *
 * It is safe to repeat. After an interruption or a failure it goes on from the transaction that
 * it had reached. `report` may be NULL.
 * Errors: TALLY_INVALID  the message names the file, the line and, for SQL that DSQL rejects, the
 *                        alternative. Unlike other calls, this one keeps the steps that it made. */
TALLY_API tally_status tally_sql_migrate(const char *url, const tally_sql_migrate_options *options,
                                         tally_sql_migrate_report *report, tally_call *call);

#ifdef __cplusplus
}
#endif

#endif
