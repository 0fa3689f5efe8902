/* Only what is missing is granted: on DSQL every grant makes the open connections retry. */
#include "sqltools/migrate/role.h"

#include "base/text.h"
#include "engines/postgres/client/failure.h"
#include "sqltools/migrate/history.h"

#define ARN_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+=,.@_-/:"
#define IN_SCHEMA                                                                                  \
    " FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"                               \
    " WHERE n.nspname = current_schema() AND"
#define TO_ROLE " || ' TO ' || quote_ident($1::text)"
#define HAS(privilege) "has_table_privilege($1::name, c.oid, '" privilege "')"

/* Each gives statements to run. */
static const char *const lacks[] = {
    "SELECT 'CREATE ROLE ' || quote_ident($1::text) || ' WITH LOGIN'"
    " WHERE NOT EXISTS (SELECT 1 FROM pg_roles WHERE rolname = $1::name)",

    "SELECT 'GRANT USAGE ON SCHEMA ' || quote_ident(current_schema())" TO_ROLE
    " WHERE NOT has_schema_privilege($1::name, current_schema(), 'USAGE')",

    "SELECT 'GRANT SELECT, INSERT, UPDATE, DELETE ON ' || c.oid::regclass::text" TO_ROLE IN_SCHEMA
    " c.relkind IN ('r', 'p', 'v') AND c.relname NOT IN ('_migrations', '_migrations_progress',"
    " '_migrations_checksums')"
    " AND NOT (" HAS("SELECT") " AND " HAS("INSERT") " AND " HAS("UPDATE") " AND " HAS(
        "DELETE") ")",

    /* A column's default may need its sequence. */
    "SELECT 'GRANT USAGE ON SEQUENCE ' || c.oid::regclass::text" TO_ROLE IN_SCHEMA
    " CASE WHEN c.relkind = 'S' THEN NOT has_sequence_privilege($1::name, c.oid, 'USAGE') END",
};

tally_status sql_role_check(const struct sql_role *role, struct call *call)
{
    if (role->name == NULL) {
        return role->iam_arn == NULL
                   ? TALLY_OK
                   : call_fail(call, TALLY_INVALID, "an IAM ARN needs an application role");
    }
    struct slice name = slice_of_text(role->name);
    if (name.size == 0 || name.size > SQL_MAX_IDENTIFIER_BYTES ||
        text_printable_prefix(name) != name.size) {
        return call_fail(call, TALLY_INVALID, "a role's name has 1 to %d bytes of printable text",
                         SQL_MAX_IDENTIFIER_BYTES);
    }
    const char *arn = role->iam_arn;
    if (arn != NULL && (strncmp(arn, "arn:", 4) != 0 || strstr(arn, ":iam:") == NULL ||
                        arn[strspn(arn, ARN_LETTERS)] != '\0')) {
        return call_fail(call, TALLY_INVALID,
                         "the IAM ARN must look like arn:aws:iam::123456789012:role/NAME");
    }
    return TALLY_OK;
}

static tally_status make_up(struct sql_connection *connection, const char *lack, const char *role)
{
    tally_status status = sql_query(connection, lack, &role, 1, NULL);
    PGresult *statements = sql_keep_result(connection);
    for (int i = 0; status == TALLY_OK && i < PQntuples(statements); i++) {
        struct sql_step step = {.text = PQgetvalue(statements, i, 0), .user_sql = true};
        status = call_wrap(connection->call, sql_run(connection, &step, 1), "%s", step.text);
    }
    PQclear(statements);
    return status;
}

static bool row_has(const PGresult *result, int row, const char *value)
{
    for (int column = 0; column < PQnfields(result); column++) {
        if (strcmp(PQgetvalue(result, row, column), value) == 0) {
            return true;
        }
    }
    return false;
}

static tally_status map_iam(struct sql_connection *connection, const struct sql_role *role)
{
    PGresult *mappings;
    tally_status status =
        sql_query(connection, "SELECT * FROM sys.iam_pg_role_mappings", NULL, 0, &mappings);
    for (int i = 0; status == TALLY_OK && i < PQntuples(mappings); i++) {
        if (row_has(mappings, i, role->name) && row_has(mappings, i, role->iam_arn)) {
            return TALLY_OK;
        }
    }
    struct buffer grant = {0};
    buffer_put_text(&grant, "AWS IAM GRANT ");
    sql_put_quoted(&grant, role->name, '"');
    buffer_put_text(&grant, " TO ");
    sql_put_quoted(&grant, role->iam_arn, '\'');
    if (status == TALLY_OK) {
        status = sql_query(connection, buffer_text(&grant), NULL, 0, NULL);
    }
    buffer_free(&grant);
    return call_wrap(connection->call, status, "map the IAM role");
}

static tally_status attempt(struct sql_connection *connection, void *context)
{
    const struct sql_role *role = context;
    bool aurora = connection->server->config.aurora; /* where each grant commits by itself */
    tally_status status = aurora ? TALLY_OK : sql_migration_begin(connection);
    for (size_t i = 0; i < COUNT_OF(lacks) && status == TALLY_OK; i++) {
        status = make_up(connection, lacks[i], role->name);
    }
    if (status == TALLY_OK && role->iam_arn != NULL && aurora) {
        status = map_iam(connection, role);
    }
    if (status == TALLY_OK && !aurora) {
        status = sql_commit(connection, &(struct sql_step){0}, 0);
    }
    connection->transient |=
        status == TALLY_OUTCOME_UNKNOWN || sql_state_in(connection, SQL_CREATED_MEANWHILE);
    return status;
}

tally_status sql_role_provide(struct sql_pool *pool, struct sql_role *role, struct call *call)
{
    return role->name == NULL ? TALLY_OK : sql_pool_run(pool, attempt, role, call);
}
