/* Runs statements on a connection, and decides what the answer to a COMMIT proves. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_RUN_H
#define TALLY_ENGINES_POSTGRES_CLIENT_RUN_H

#include "engines/postgres/client/connection.h"

/* Runs the steps in order until one fails: in one round trip on PostgreSQL, and under DSQL's rules
 * in one for each that is not `joined`. A conflict is TALLY_BUSY and a lost connection TALLY_IO,
 * both transient. */
tally_status sql_run(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* The same for steps that take or hold a lock which others need. PostgreSQL gets them as a single
 * message, and starts only when it has it all. Within a pipeline it would wait for a stopped client
 * without any timeout. Results come as text, so they may hold no bytea. */
tally_status sql_run_whole(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* sql_run_whole, and then COMMIT, for which `steps` must have room. That is `joined` if the last
 * step is. If that was sent and the server did not clearly answer, the result is
 * TALLY_OUTCOME_UNKNOWN, which is never transient. */
tally_status sql_commit(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* Runs steps that span transactions in one session of PostgreSQL's, also behind a pooler. The last
 * ones must undo what the others set. A failure hangs up, and that ends the session. */
tally_status sql_run_pinned(struct sql_connection *connection, struct sql_step *steps,
                            size_t count);

/* sql_run for one statement of text. `result` may be NULL. */
tally_status sql_query(struct sql_connection *connection, const char *text,
                       const char *const *parameters, size_t parameter_count, PGresult **result);

/* The step that begins one of the engine's own transactions. */
struct sql_step sql_begin_step(const struct sql_connection *connection);

/* A step that keeps a commit's message from waiting long for a lock. A call that timed out or was
 * cancelled during that wait could not know its outcome. */
struct sql_step sql_brief_wait_step(const struct sql_connection *connection);

/* Waits outside a transaction until `lock` gets its row, and lets go of it in the same message. */
tally_status sql_await_row(struct sql_connection *connection, struct sql_step lock);

/* Takes the result of a run's only step, for the caller to PQclear. */
PGresult *sql_keep_result(struct sql_connection *connection);

/* Rolls back what is open and frees the results. It hangs up rather than fail. */
void sql_tidy(struct sql_connection *connection);

#endif
