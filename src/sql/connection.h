/* One connection to the server. Every wait on it keeps to the timeout and the cancellation of the
 * call that has it, since DSQL has no timeouts of its own. */
#ifndef TALLY_SQL_CONNECTION_H
#define TALLY_SQL_CONNECTION_H

#include "base/call.h"
#include "sql/config.h"
#include "sql/statements.h"
#include "sql/values.h"

#define SQL_MAX_STEPS 5
#define SQL_MAX_VALUES 3

#define SQL_BEGIN_SNAPSHOT "BEGIN ISOLATION LEVEL REPEATABLE READ"

/* What all connections of a handle share. */
struct sql_server {
    struct sql_config config;
    struct aws *aws;  /* on DSQL itself */
    bool for_scripts; /* its connections run users' files, so they keep the server's settings */
    _Atomic bool reached;
    _Atomic uint64_t conflicts_to_simulate;
};

struct sql_connection {
    struct sql_server *server;
    struct call *call;
    PGconn *pg; /* NULL when closed */
    int64_t opened_us;
    bool foreign; /* a user's statements have run since the session was set up */

    /* Of the last failure: its SQLSTATE or "", and whether another attempt is safe and may work. */
    char state[sizeof "40001"];
    bool transient;

    /* Private. */
    bool committing;
    uint64_t prepared; /* a bit for each enum sql_statement */
    PGresult *results[SQL_MAX_STEPS];
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the first two are set by position */
struct sql_step {
    enum sql_statement statement;
    struct sql_value values[SQL_MAX_VALUES];

    /* For SQL_TEXT, whose parameters and results are text. */
    const char *text;
    const char *const *parameters;
    size_t parameter_count;
    bool several; /* statements, without parameters; it must be the only step */
    bool foreign; /* a user's: if the server refuses it, that is TALLY_INVALID */

    PGresult *result; /* out: lent until the connection's next use */
};

/* Connects a closed connection, in one attempt. */
tally_status sql_dial(struct sql_connection *connection);
void sql_hang_up(struct sql_connection *connection);

/* Gives the session the settings that the engine relies on. The dial does it too. */
tally_status sql_set_up_session(struct sql_connection *connection);

/* Runs the steps in order until one fails: in one round trip on PostgreSQL, and in one each under
 * DSQL's rules. A conflict is TALLY_BUSY and a lost connection TALLY_IO, both transient. */
tally_status sql_run(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* The same, and then COMMIT, for which `steps` must have room. If that was sent and the server did
 * not clearly answer, the result is TALLY_OUTCOME_UNKNOWN, which is never transient. */
tally_status sql_commit(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* sql_run for one statement of text. `result` may be NULL. */
tally_status sql_query(struct sql_connection *connection, const char *text,
                       const char *const *parameters, size_t parameter_count, PGresult **result);

/* The step that begins one of the engine's own transactions. */
struct sql_step sql_begin_step(const struct sql_connection *connection);

/* Begins a transaction for a user's statements: one snapshot, and the server's own settings. */
tally_status sql_begin_foreign(struct sql_connection *connection);

/* Takes the result of a run's only step, for the caller to PQclear. */
PGresult *sql_keep_result(struct sql_connection *connection);

/* Rolls back what is open and frees the results. It hangs up rather than fail. */
void sql_tidy(struct sql_connection *connection);

/* Sleeps until the socket is ready, or for CALL_POLL_US at most, and sets `*ready` to which.
 * Errors: TALLY_CANCELLED; TALLY_BUSY once `until_us` has passed. */
tally_status sql_wait(struct sql_connection *connection, short events, int64_t until_us,
                      bool *ready);

#endif
