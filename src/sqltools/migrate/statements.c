/* BEGIN and COMMIT mark a transaction, which runs as written or is refused. The other statements
 * share one for as long as the server allows. */
#include "sqltools/migrate/statements.h"

#include "sqltools/dsql_rules/rules.h"
#include "sqltools/migrate/protect.h"

struct reading {
    struct sql_migration *migration;
    const struct sql_history *history;
    struct sql_refusals *refusals;
};

static void refuse_line(void *context, size_t line, const char *cause)
{
    struct reading *reading = context;
    sql_refuse(reading->refusals, "%s, line %zu: %s", reading->migration->path, line, cause);
}

static bool has_other_options(const struct sql_node *begin, const char *isolation)
{
    for (const struct sql_node *option = begin->first; option != NULL; option = option->next) {
        if (sql_node_is(option, "options") &&
            strcmp(sql_node_value(option, "DefElem.arg.A_Const.sval.sval"), isolation) != 0) {
            return true;
        }
    }
    return false;
}

static const char *fault_of(const struct sql_node *statement, bool dsql_rules)
{
    if (sql_node_is(statement, "CopyStmt") && !sql_node_has(statement, "filename", NULL)) {
        return "COPY has no input or output here; use INSERT, as pg_dump --inserts does";
    }
    if (!sql_node_is(statement, "TransactionStmt") ||
        sql_node_has(statement, "savepoint_name", NULL)) {
        return NULL;
    }
    if (sql_node_has(statement, "chain", NULL) ||
        !sql_node_has(statement, "kind", "TRANS_STMT_BEGIN TRANS_STMT_START TRANS_STMT_COMMIT")) {
        return "a file's transaction ends with a plain COMMIT";
    }
    return has_other_options(statement, dsql_rules ? "repeatable read" : "read committed")
               ? "a file's transaction starts with a plain BEGIN"
               : NULL;
}

static tally_status check(void *context, struct sql_command *command,
                          const struct sql_node *statement, struct call *call)
{
    const struct reading *reading = context;
    const struct sql_script *script = &reading->migration->script;
    const char *fault = statement == NULL ? NULL : fault_of(statement, script->dsql_rules);
    if (fault != NULL) {
        return call_fail(call, TALLY_INVALID, "%s", fault);
    }
    /* pg_dump and Drizzle create the schema, and by then Tally has. */
    if (statement != NULL && sql_node_is(statement, "CreateSchemaStmt") &&
        strcmp(sql_node_value(statement, "schemaname"), reading->history->schema) == 0 &&
        !sql_node_has(statement, "schemaElts", NULL) &&
        !sql_node_has(statement, "authrole", NULL)) {
        command->kind = SQL_KIND_SKIPPED;
    }
    /* A procedure may commit, which it can only outside a transaction. */
    if (statement != NULL && reading->migration->source.autocommit && !script->dsql_rules) {
        command->outside |=
            sql_node_is(statement, "CallStmt") ||
            (sql_node_is(statement, "DoStmt") && sql_body_has(statement, "commit", ";"));
    }
    return sql_protect_check(reading->history, command, statement, call);
}

static void add_transaction(struct sql_migration *migration, size_t end, size_t scope_end)
{
    while (migration->bounds.count < end && !migration->bounds.failed) {
        vector_push(&migration->bounds,
                    (struct sql_bounds){.transaction_end = end, .scope_end = scope_end});
    }
}

/* PostgreSQL lets nothing use an enum's new value before it is committed. */
static bool adds_value_in_use(const struct sql_command *commands, size_t index, size_t end)
{
    for (size_t i = index + 1; commands[index].enum_value != NULL && i < end; i++) {
        if (commands[i].enum_value == NULL &&
            strstr(commands[i].text, commands[index].enum_value) != NULL) {
            return true;
        }
    }
    return false;
}

/* The statements [from, to) are outside BEGIN and COMMIT. */
static void group_unmarked(struct sql_migration *migration, size_t from, size_t to)
{
    const struct sql_command *commands = migration->script.commands;
    for (size_t i = from; i < to; i++) {
        if (migration->source.autocommit) {
            add_transaction(migration, i + 1, i + 1);
        } else if (commands[i].outside ||
                   (migration->script.dsql_rules && commands[i].kind == SQL_KIND_DDL)) {
            add_transaction(migration, i, to);
            add_transaction(migration, i + 1, to);
        } else if (adds_value_in_use(commands, i, to)) {
            add_transaction(migration, i + 1, to);
        }
    }
    add_transaction(migration, to, to);
}

/* The statements [from, to) are a BEGIN and what follows it, up to its COMMIT. On DSQL the one DDL
 * statement that they may hold runs apart from the reads and settings around it. */
static void group_marked(struct reading *reading, size_t from, size_t to)
{
    struct sql_migration *migration = reading->migration;
    const struct sql_command *commands = migration->script.commands;
    size_t ddl_count = 0;
    bool writes = false;
    for (size_t i = from + 1; i < to; i++) {
        if (commands[i].kind == SQL_KIND_BEGIN || commands[i].outside) {
            refuse_line(reading, commands[i].line, "this cannot run between BEGIN and COMMIT");
        }
        writes |= commands[i].kind == SQL_KIND_WRITE;
        if (migration->script.dsql_rules && commands[i].kind == SQL_KIND_DDL) {
            ddl_count++;
            add_transaction(migration, i, to);
            add_transaction(migration, i + 1, to);
        }
    }
    if (ddl_count + writes > 1) {
        refuse_line(reading, commands[from].line,
                    "DSQL does not support a transaction with a DDL statement and other changes: "
                    "leave out this BEGIN and its COMMIT (in Alembic, transactional_ddl=False)");
    }
    add_transaction(migration, to, to);
}

static void group(struct reading *reading)
{
    const struct sql_script *script = &reading->migration->script;
    for (size_t from = 0, to; from < script->count; from = to) {
        bool marked = script->commands[from].kind == SQL_KIND_BEGIN;
        bool committed = false;
        for (to = from + marked; to < script->count && !committed &&
                                 (marked || script->commands[to].kind != SQL_KIND_BEGIN);
             to++) {
            committed = script->commands[to].kind == SQL_KIND_COMMIT;
        }
        if (marked && !committed) {
            refuse_line(reading, script->commands[from].line, "this BEGIN has no COMMIT");
        }
        if (marked) {
            group_marked(reading, from, to);
        } else {
            group_unmarked(reading->migration, from, to);
        }
    }
}

tally_status sql_statements_read(struct sql_migration *migration, const struct sql_config *config,
                                 const struct sql_history *history, struct sql_refusals *refusals,
                                 struct call *call)
{
    struct reading reading = {.migration = migration, .history = history, .refusals = refusals};
    if (migration->source.fault != NULL) {
        refuse_line(&reading, migration->source.fault_line, migration->source.fault);
        return TALLY_OK;
    }
    struct sql_file_hooks hooks = {.check = check, .fault = refuse_line, .context = &reading};
    migration->script = (struct sql_script){.dsql_rules = config->dsql_rules,
                                            .aurora = config->aurora,
                                            .server_version = history->server_version,
                                            .file = &hooks};
    tally_status status =
        sql_script_read(&migration->script, buffer_slice(&migration->source.text), call);
    migration->script.file = NULL;
    buffer_free(&migration->source.text);
    group(&reading);
    return migration->bounds.failed ? call_no_memory(call) : status;
}
