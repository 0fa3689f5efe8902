/* What the SQL engine's own claims add to contract/suite.h. Each runs plain and with dialect=dsql.
 */
#ifndef TALLY_TEST_SQL_SQL_SUITE_H
#define TALLY_TEST_SQL_SQL_SUITE_H

#include <tally/sql.h>

#include "engines/postgres/client/run.h"
#include "sql/admin.h"

/* Last, since its variables have the names of the library's parameters. */
#include "contract/suite.h"

#define RETRY (&TALLY_SQL_OPTIONS(.retry = true))

/* admin_run in the test's store. */
#define ADMIN(...) admin_run(store_url(), text(__VA_ARGS__))

static inline bool in_dialect(void)
{
    return strcmp(subject->name, "dialect") == 0 || strcmp(subject->name, "dsql") == 0;
}

struct sql_server *server_of(tally_store *of);

/* Loads the committed store of that format into other_url(), which it gives. */
const char *load_specimen(int format);

/* Runs the statements, which " | " sets apart, in one transaction of the test's store. */
tally_status transact(const char *statements);

/* The same as a tally_sql_fn. */
tally_status run_statements(void *statements, tally_sql_txn *txn);

/* Repeats a query as the administrator until it gives `expected`. */
void await_answer(const char *query, const char *expected);

/* A transaction of another client's, which stays open after `statements` until it is ended with
 * "COMMIT" or "ROLLBACK". One at a time. */
void rival_begin(const char *statements);
const char *rival_ask(const char *query); /* gives the first field */
void rival_end(const char *ending);

/* Waits until one connection waits for the rival. */
void await_blocked(void);

#endif
