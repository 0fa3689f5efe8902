/* One connection to the server. Every wait on it keeps to the timeout and the cancellation of the
 * call that has it, since DSQL has no timeouts of its own.
 *
 * On PostgreSQL a pooler may give each transaction another session. So each one brings its own
 * settings, and a prepared statement is only ever a cache. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_CONNECTION_H
#define TALLY_ENGINES_POSTGRES_CLIENT_CONNECTION_H

#include "base/group.h"
#include "engines/postgres/client/config.h"
#include "engines/postgres/client/statements.h"
#include "engines/postgres/client/values.h"

#define SQL_MAX_STEPS 8
#define SQL_MAX_VALUES 7

#define SQL_BEGIN_SNAPSHOT "BEGIN ISOLATION LEVEL REPEATABLE READ"

/* A statement that has waited this long for a lock gives up its place and is tried again. So of any
 * number of stopped clients, none is left in the queue to be handed the lock. */
#define SQL_LOCK_WAIT_MS "1000"

/* What all connections of a handle share. */
struct sql_server {
    struct sql_config config;
    struct aws *aws;  /* on DSQL itself */
    bool for_scripts; /* its connections run users' files, so they keep the server's settings */
    char stall_ms[sizeof "20000"]; /* how long a client may be silent while it holds a lock */
    _Atomic bool reached;
    _Atomic bool pooled;       /* its sessions are, or may be, shared with other clients */
    _Atomic bool has_events;   /* so no import can begin */
    _Atomic size_t first_host; /* of the URL's, the one to try first */
    _Atomic int64_t silent_us; /* when a connection was last found dropped without a word */
    _Atomic uint64_t conflicts_to_simulate;
};

struct sql_connection {
    struct sql_server *server;
    struct call *call;
    PGconn *pg; /* NULL when closed */
    int64_t opened_us;
    bool user_sql; /* on DSQL: a user's statements have run since the session was set up */

    /* These last until sql_tidy. */
    bool unproven;                     /* it has lain idle, and has not answered since */
    bool staging;                      /* statements use the staging tables for the log's */
    const char *epilogue;              /* runs after COMMIT or ROLLBACK, in the same message */
    const struct group_job *followers; /* whose writes the transaction also holds */

    /* Of the last failure: its SQLSTATE or "", and whether another attempt is safe and may work. */
    char state[sizeof "40001"];
    bool transient;

    /* Private. */
    bool committing;
    int64_t cancelled_us; /* when a wait for the commit was first asked to stop, or 0 */
    unsigned slow_logins; /* in a row */
    uint64_t prepared;    /* a bit for each enum sql_statement */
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
    bool several;  /* statements, without parameters; it must be the only step */
    bool user_sql; /* a user's: if the server refuses it, that is TALLY_INVALID */
    bool begins;   /* it is BEGIN, which the settings must follow */
    bool ends;     /* it is COMMIT or ROLLBACK, which the epilogue follows */
    bool bare;     /* it needs no settings, or makes its own */

    bool unprepared;  /* its failure would be final, so it must not depend on the cache */
    PGresult *result; /* out: lent until the connection's next use */
};

/* Connects a closed connection, in one attempt at each host. */
tally_status sql_dial(struct sql_connection *connection);
void sql_hang_up(struct sql_connection *connection);

/* Runs the steps in order until one fails: in one round trip on PostgreSQL, and in one each under
 * DSQL's rules. A conflict is TALLY_BUSY and a lost connection TALLY_IO, both transient. */
tally_status sql_run(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* The same for steps that take or hold a lock which others need. PostgreSQL gets them as a single
 * message, and starts only when it has it all. Within a pipeline it would wait for a stopped client
 * without any timeout. Results come as text, so they may hold no bytea. */
tally_status sql_run_whole(struct sql_connection *connection, struct sql_step *steps, size_t count);

/* sql_run_whole, and then COMMIT, for which `steps` must have room. If that was sent and the server
 * did not clearly answer, the result is TALLY_OUTCOME_UNKNOWN, which is never transient. */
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
