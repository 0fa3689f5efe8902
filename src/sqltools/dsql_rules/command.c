#include "sqltools/dsql_rules/command.h"

#include "sqltools/dsql_rules/rules.h"
#include "sqltools/dsql_rules/tokens.h"

static enum sql_kind kind_of(const struct sql_node *statement)
{
    if (sql_node_is(statement, "VariableSetStmt")) {
        return SQL_KIND_SETTING;
    }
    if (sql_node_is(statement, "TransactionStmt")) {
        if (sql_node_has(statement, "kind", "TRANS_STMT_BEGIN TRANS_STMT_START")) {
            return SQL_KIND_BEGIN;
        }
        return sql_node_has(statement, "kind", "TRANS_STMT_COMMIT") ? SQL_KIND_COMMIT
                                                                    : SQL_KIND_READ;
    }
    if (sql_node_is(statement, "DoStmt")) {
        return sql_body_has(statement, "create alter drop grant revoke", NULL) ? SQL_KIND_DDL
                                                                               : SQL_KIND_WRITE;
    }
    if (sql_node_is(statement, "InsertStmt UpdateStmt DeleteStmt MergeStmt CopyStmt CallStmt")) {
        return SQL_KIND_WRITE;
    }
    return sql_node_is(statement,
                       "SelectStmt ExplainStmt VariableShowStmt LockStmt ConstraintsSetStmt")
               ? SQL_KIND_READ
               : SQL_KIND_DDL;
}

static bool runs_outside(const struct sql_node *statement)
{
    if (sql_node_is(statement, "ReindexStmt")) {
        return sql_node_has(statement, "params.DefElem.defname", "concurrently") ||
               !sql_node_has(statement, "kind", "REINDEX_OBJECT_INDEX REINDEX_OBJECT_TABLE");
    }
    if (sql_node_is(statement, "IndexStmt DropStmt")) {
        return sql_node_has(statement, "concurrent", NULL);
    }
    return sql_node_has(statement, "is_vacuumcmd", NULL) ||
           sql_node_has(statement, "cmds.AlterTableCmd.def.PartitionCmd.concurrent", NULL) ||
           (sql_node_is(statement, "ClusterStmt") && !sql_node_has(statement, "relation", NULL)) ||
           sql_node_is(statement, "CreatedbStmt DropdbStmt CreateTableSpaceStmt DropTableSpaceStmt "
                                  "AlterSystemStmt");
}

/* `text` with `other` in place of its first token that is `word`. */
static const char *replace_word(const char *text, const char *word, const char *other,
                                struct arena *arena)
{
    struct sql_tokens tokens = {0};
    struct call unheard;
    call_init(&unheard, &host_system, 0);
    const char *where;
    const char *result = sql_tokens_scan(text, &tokens, &where, &unheard) == TALLY_OK ? text : NULL;
    for (size_t i = 0; i < tokens.count && result == text; i++) {
        if (sql_token_is(&tokens, i, word)) {
            const char *at = (const char *)tokens.items[i].bytes;
            result = arena_printf(arena, "%.*s%s%s", (int)(at - text), text, other,
                                  at + tokens.items[i].size);
        }
    }
    sql_tokens_free(&tokens);
    return result;
}

/* SET but for SET TRANSACTION, and set_config as pg_dump calls it. */
static bool describe_setting(struct sql_command *command, const struct sql_node *statement,
                             struct arena *arena)
{
    const struct sql_node *function =
        sql_node_find(statement, "targetList.ResTarget.val.FuncCall", NULL);
    bool set =
        command->kind == SQL_KIND_SETTING && !sql_node_has(statement, "kind", "VAR_SET_MULTI");
    if (!set && (!sql_node_has(function, "funcname.String.sval", "set_config") ||
                 sql_node_has(statement, "fromClause", NULL))) {
        return true;
    }
    command->local = sql_node_has(statement, "is_local", NULL) ||
                     sql_node_has(function, "args.A_Const.boolval.boolval", "true");
    command->setting = command->local ? replace_word(command->text, set ? "local" : "true",
                                                     set ? "" : "false", arena)
                                      : command->text;
    return command->setting != NULL;
}

static const char *names_dropped(const struct sql_node *statement, const char *subtype,
                                 struct arena *arena)
{
    struct buffer names = {0};
    for (const struct sql_node *action = statement->first; action != NULL; action = action->next) {
        if (sql_node_has(action, "AlterTableCmd.subtype", subtype)) {
            buffer_printf(&names, "%s\n", sql_node_value(action, "AlterTableCmd.name"));
        }
    }
    const char *text =
        buffer_text(&names) == NULL ? NULL : arena_text(arena, names.bytes, names.size);
    buffer_free(&names);
    return text;
}

static bool describe_table(struct sql_command *command, const struct sql_node *statement,
                           struct arena *arena)
{
    command->indexes = sql_node_is(statement, "IndexStmt");
    command->unnamed = command->indexes && !sql_node_has(statement, "idxname", NULL);
    for (const struct sql_node *action = statement->first; action != NULL; action = action->next) {
        command->unnamed |= sql_node_has(action, "AlterTableCmd.subtype", "AT_AddConstraint") &&
                            !sql_node_has(action, "AlterTableCmd.def.Constraint.conname", NULL);
    }
    command->table = arena_printf(arena, "%s", sql_node_value(statement, "relation.relname"));
    command->table_schema =
        arena_printf(arena, "%s", sql_node_value(statement, "relation.schemaname"));
    command->dropped_columns = names_dropped(statement, "AT_DropColumn", arena);
    command->dropped_constraints = names_dropped(statement, "AT_DropConstraint", arena);
    return command->table != NULL && command->table_schema != NULL &&
           command->dropped_columns != NULL && command->dropped_constraints != NULL;
}

bool sql_command_describe(struct sql_command *command, const struct sql_node *statement,
                          struct arena *arena)
{
    assert(statement != NULL);
    command->kind = kind_of(statement);
    command->outside = runs_outside(statement);
    for (const struct sql_node *node = statement; node != NULL && !command->computes;
         node = sql_node_after(node, statement)) {
        command->computes =
            sql_node_is(node, "FuncCall funccall CommonTableExpr DoStmt ExplainStmt") ||
            sql_node_has(node, "name.String.sval", "||");
        command->copies |= sql_node_is(node, "UpdateStmt fromClause onConflictClause");
    }
    if (sql_node_is(statement, "AlterEnumStmt") && !sql_node_has(statement, "oldVal", NULL)) {
        command->enum_value = arena_printf(arena, "%s", sql_node_value(statement, "newVal"));
        return command->enum_value != NULL;
    }
    return sql_node_is(statement, "IndexStmt AlterTableStmt")
               ? describe_table(command, statement, arena)
               : describe_setting(command, statement, arena);
}
