#include "engines/postgres/client/failure.h"

#include <ctype.h>
#include <stdio.h>

#define RACES "40001 40P01 OC000 OC001"
#define MISSING_TABLE "42P01 3F000"
#define DENIED "42501"
#define STALLED "25P03"

/* A prepared statement is missing, or is there already: the session is not the connection's own. */
#define SHARED_SESSION "26000 42P05"

/* The server is going away, or is not the primary any more. */
#define GONE "08 57P 25006 " STALLED

/* The first entry that has the SQLSTATE decides; without one it is TALLY_IO. */
static const struct meaning {
    const char *states;
    tally_status own;
    tally_status user_sql;
    bool transient;
} meanings[] = {
    {RACES, TALLY_BUSY, TALLY_BUSY, true},
    {"08P01", TALLY_IO, TALLY_INVALID, false}, /* such as too few parameters */
    {"25006", TALLY_IO, TALLY_IO, false},
    {GONE, TALLY_IO, TALLY_IO, true},
    {"55P03 57014", TALLY_BUSY, TALLY_BUSY, false}, /* the server's own timeouts */
    {"XX001 XX002", TALLY_DAMAGED, TALLY_DAMAGED, false},
    {MISSING_TABLE, TALLY_NOT_READY, TALLY_INVALID, false},
    {DENIED, TALLY_IO, TALLY_IO, false},
    {"22 54", TALLY_INVALID, TALLY_INVALID, false},
    {"0 2 3 4 55 P0", TALLY_IO, TALLY_INVALID, false},
};

bool sql_state_in(const struct sql_connection *connection, const char *prefixes)
{
    while (*prefixes != '\0') {
        size_t size = strcspn(prefixes, " ");
        if (strncmp(connection->state, prefixes, size) == 0) {
            return true;
        }
        prefixes += size + (prefixes[size] == ' ');
    }
    return false;
}

bool sql_lost_race(const struct sql_connection *connection)
{
    return sql_state_in(connection, RACES);
}

/* A lost race, a deferred constraint or trigger, one of DSQL's limits, or a wait for a lock, such
 * as NOTIFY's; or the server had ended the transaction while it waited for this client. */
bool sql_surely_rolled_back(const struct sql_connection *connection)
{
    return sql_state_in(connection, RACES " 0A 22 23 42 54 P0 " SQL_LOCK_TIMED_OUT " " STALLED);
}

static const char *field_of(const PGresult *result, int field)
{
    const char *text = PQresultErrorField(result, field);
    return text == NULL ? "" : text;
}

static void describe(struct sql_connection *connection, const struct sql_step *step,
                     const PGresult *result, tally_status status)
{
    const char *detail = field_of(result, PG_DIAG_MESSAGE_DETAIL);
    const char *advice = "";
    if (!step->user_sql && status == TALLY_NOT_READY) {
        advice = "; Tally's tables are missing: run `tally migrate` as an administrator";
    } else if (step->statement != SQL_TEXT && sql_state_in(connection, DENIED)) {
        advice = "; `tally migrate --app-role ROLE` grants what Tally needs";
    }
    call_fail(connection->call, status, "%s%s%.300s (SQLSTATE %s)%s",
              field_of(result, PG_DIAG_MESSAGE_PRIMARY), detail[0] == '\0' ? "" : ": ", detail,
              connection->state, advice);
}

tally_status sql_fail_step(struct sql_connection *connection, const struct sql_step *step,
                           const PGresult *result)
{
    snprintf(connection->state, sizeof connection->state, "%s", field_of(result, PG_DIAG_SQLSTATE));
    if (connection->state[0] == '\0') {
        return sql_fail_lost(connection);
    }
    /* DSQL's "server unavailable". */
    bool unavailable = connection->server->config.aurora && sql_state_in(connection, "XX000");
    struct meaning meaning = {
        .states = NULL, .own = TALLY_IO, .user_sql = TALLY_IO, .transient = unavailable};
    for (size_t i = 0; i < COUNT_OF(meanings) && meaning.states == NULL; i++) {
        meaning = sql_state_in(connection, meanings[i].states) ? meanings[i] : meaning;
    }
    tally_status status = step->user_sql ? meaning.user_sql : meaning.own;
    bool fatal = strcmp(field_of(result, PG_DIAG_SEVERITY_NONLOCALIZED), "FATAL") == 0 ||
                 strcmp(field_of(result, PG_DIAG_SEVERITY), "FATAL") == 0;
    /* A pooler gives 08P01 for all its own troubles. */
    if (fatal && !connection->server->config.aurora && sql_state_in(connection, "08P01")) {
        status = TALLY_IO;
        meaning.transient = true;
    }
    if (step->statement != SQL_TEXT && sql_state_in(connection, SHARED_SESSION)) {
        atomic_store(&connection->server->pooled, true);
        meaning.transient = true;
    }
    connection->transient =
        meaning.transient ||
        (!step->user_sql && (fatal || sql_state_in(connection, SQL_LOCK_TIMED_OUT)));
    describe(connection, step, result, status);
    if (fatal || sql_state_in(connection, GONE)) {
        sql_hang_up(connection);
    }
    return status;
}

/* libpq's message on one line, without the place in the server's source. */
static tally_status fail_with_libpq(struct sql_connection *connection, const char *what)
{
    char line[TALLY_MESSAGE_BYTES];
    size_t size = 0;
    const char *text = PQerrorMessage(connection->pg);
    const char *end = strstr(text, "LOCATION:");
    for (; *text != '\0' && text != end && size < sizeof line; text++) {
        if (!isspace((unsigned char)*text)) {
            line[size++] = *text;
        } else if (size > 0 && line[size - 1] != ' ') {
            line[size++] = ' ';
        }
    }
    size -= size > 0 && line[size - 1] == ' ';
    sql_hang_up(connection);
    return call_fail(connection->call, TALLY_IO, "%s: %.*s", what, (int)size, line);
}

tally_status sql_fail_lost(struct sql_connection *connection)
{
    connection->state[0] = '\0';
    connection->transient = true;
    return fail_with_libpq(connection, "the connection was lost");
}

/* A server that is full or starting will let us in later. One that does not answer may be
 * restarting, but if it has never answered, the address is more likely wrong. */
tally_status sql_fail_dial(struct sql_connection *connection)
{
    /* libpq shows a refusal's SQLSTATE only in its verbose message. */
    const char *refusal = strstr(PQerrorMessage(connection->pg), ":  ");
    connection->state[0] = '\0';
    if (refusal != NULL && strspn(refusal + 3, "0123456789ABCDEFOPX") == 5) {
        snprintf(connection->state, sizeof connection->state, "%.5s", refusal + 3);
    }
    connection->transient = connection->state[0] == '\0'
                                ? atomic_load(&connection->server->reached)
                                : sql_state_in(connection, "53300 53400 57P");

    /* DSQL's idle cluster, whose SQLSTATE is not documented, and a full PgBouncer. */
    connection->transient |= strstr(PQerrorMessage(connection->pg), "waking up cluster") != NULL ||
                             strstr(PQerrorMessage(connection->pg), "no more connections") != NULL;
    return fail_with_libpq(connection, "cannot connect");
}
