/* One connection to the server. Every wait on it keeps to the timeout and the cancellation of the
 * call that has it, since DSQL has no timeouts of its own.
 *
 * On PostgreSQL a pooler may give each transaction another session. So each one brings its own
 * settings, and a prepared statement is only ever a cache. */
#ifndef TALLY_ENGINES_POSTGRES_CLIENT_CONNECTION_H
#define TALLY_ENGINES_POSTGRES_CLIENT_CONNECTION_H

#include "base/call.h"
#include "engines/postgres/client/config.h"
#include "engines/postgres/client/statements.h"
#include "engines/postgres/client/values.h"

#define SQL_MAX_STEPS 8
#define SQL_MAX_VALUES 7

#define SQL_BEGIN_SNAPSHOT "BEGIN ISOLATION LEVEL REPEATABLE READ"

/* What all connections of a handle share. */
struct sql_server {
    struct sql_config config;
    struct aws *aws;  /* on DSQL itself */
    bool for_scripts; /* its connections run users' files, so they keep the server's settings */
    char stall_ms[sizeof "20000"]; /* how long a client may be silent while it holds a lock */
    char lease_ms[sizeof "10000"]; /* and a stager, between its transactions */
    _Atomic uint64_t format;       /* the highest that the head row has shown */
    _Atomic bool reached;
    _Atomic bool is_local;     /* it was reached by loopback, or by a Unix socket */
    _Atomic bool pooled;       /* its sessions are, or may be, shared with other clients */
    _Atomic bool has_events;   /* so no import can begin */
    _Atomic size_t first_host; /* of the URL's, the one to try first */
    _Atomic int64_t silent_us; /* when a connection was last found silently dropped */
    _Atomic uint64_t conflicts_to_simulate;
};

struct sql_connection {
    struct sql_server *server;
    struct call *call;
    PGconn *pg; /* NULL when closed */
    int64_t opened_us;
    bool user_sql; /* on DSQL: a user's statements have run since the session was set up */

    /* These last until sql_tidy. */
    bool unproven;                    /* it has lain idle, and has not answered since */
    bool uses_uploads;                /* statements use the upload tables for the log's */
    const char *epilogue;             /* runs after COMMIT or ROLLBACK, in the same message */
    const struct commit_group *group; /* whose writes the transaction holds, or NULL */

    /* Of the last failure: its SQLSTATE or "", and whether another attempt is safe and may work. */
    char state[sizeof "40001"];
    bool transient;

    /* Private. */
    bool committing;
    bool copying;         /* the answer to a COPY is still to be read */
    int64_t cancelled_us; /* when a wait for the commit was first asked to stop, or 0 */
    unsigned slow_logins; /* in a row */
    bool prepared[SQL_STATEMENT_COUNT];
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

    /* Under DSQL's rules it shares a message of text with the step before it. So neither may have a
     * payload, or give a bytea. */
    bool joined;

    bool unprepared;  /* its failure would be final, so it must not depend on the cache */
    PGresult *result; /* out: lent until the connection's next use */
};

/* Closes the connection, if it is open. The server rolls back what is uncommitted. */
static inline void sql_hang_up(struct sql_connection *connection)
{
    PQfinish(connection->pg);
    connection->pg = NULL;
    memset(connection->prepared, 0, sizeof connection->prepared);
    connection->user_sql = false;
    connection->unproven = false;
    connection->copying = false;
}

#endif
