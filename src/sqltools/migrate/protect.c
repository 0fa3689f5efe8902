#include "sqltools/migrate/protect.h"

#include <ctype.h>

#include "engines/postgres/client/run.h"
#include "sqltools/dsql_rules/tokens.h"

#define COUNTERS "_blocks_counters"
#define ADVICE                                                                                     \
    "take it out, and hide Tally's tables from the tool that wrote it (docs/migrations.md)"

/* The counts are the session's, so other clients' writes do not show in them. */
#define STATE_OF(tables)                                                                           \
    "SELECT array_agg(c.oid)::text, string_agg(concat_ws(' ', c.relnamespace::regnamespace,"       \
    " c.relname, c.relfilenode, c.relhasrules, c.relrowsecurity, c.relchecks,"                     \
    " (SELECT string_agg(concat(attname, atttypid, attnotnull), ' ' ORDER BY attnum)"              \
    "  FROM pg_attribute WHERE attrelid = c.oid),"                                                 \
    " (SELECT count(*) FROM pg_index WHERE indrelid = c.oid),"                                     \
    " (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal),"               \
    " pg_stat_get_xact_tuples_deleted(c.oid), CASE WHEN c.relname <> '" COUNTERS "' THEN"          \
    " pg_stat_get_xact_tuples_inserted(c.oid) + pg_stat_get_xact_tuples_updated(c.oid) END),"      \
    " ',' ORDER BY c.oid) FROM pg_class c WHERE " tables

static bool is_tally_table(const char *name)
{
    return strncmp(name, "_tally_", strlen("_tally_")) == 0 ||
           sql_word_in(slice_of_text(name),
                       COUNTERS " " COUNTERS "_pkey _migrations _migrations_progress "
                                "_migrations_checksums");
}

static bool is_store_schema(const struct sql_history *history, const char *name)
{
    for (size_t i = 0; i < history->store_schemas.count; i++) {
        if (strcmp(history->store_schemas.items[i], name) == 0) {
            return true;
        }
    }
    return false;
}

/* A file may give a counter its first value or take a number from it. */
static bool is_harmless(const struct sql_node *statement, const char *table)
{
    if (sql_node_is(statement, "InsertStmt") ||
        (sql_node_is(statement, "UpdateStmt") && sql_node_has(statement, "whereClause", NULL))) {
        return strcmp(table, COUNTERS) == 0;
    }
    if (sql_node_is(statement, "CreateStmt")) {
        return sql_node_has(statement, "if_not_exists", NULL) && strcmp(table, COUNTERS) == 0;
    }
    return sql_node_is(statement, "TableLikeClause VacuumRelation ReindexStmt") ||
           (sql_node_is(statement, "CopyStmt") && !sql_node_has(statement, "is_from", NULL));
}

/* The table or schema of Tally's that the leaf names as what a statement changes, or NULL. Tables
 * that are only read stand in the tree as a RangeVar. */
static const char *target_of(const struct sql_history *history, const struct sql_node *statement,
                             const struct sql_node *leaf)
{
    const char *name = leaf->value;
    if (sql_node_is(leaf, "relname") && is_tally_table(name)) {
        const struct sql_node *range = leaf->parent;
        bool changed = sql_node_is(range, "relation table view rel")
                           ? !is_harmless(range->parent, name)
                           : sql_node_is(statement, "TruncateStmt") ||
                                 sql_node_is(range->parent, "inhRelations");
        return changed ? name : NULL;
    }
    bool drops = sql_node_is(statement, "DropStmt") && sql_node_is(leaf, "sval");
    if (sql_node_has(statement, "removeType", "OBJECT_SCHEMA") ||
        sql_node_has(statement, "renameType", "OBJECT_SCHEMA")) {
        return (drops || sql_node_is(leaf, "subname")) && is_store_schema(history, name) ? name
                                                                                         : NULL;
    }
    return (drops || sql_node_is(leaf, "newname")) && is_tally_table(name) ? name : NULL;
}

/* For text without a tree, with the strings in it: looks for a verb and then one of the names. */
static bool names_target(const struct sql_history *history, const char *text,
                         char word[SQL_MAX_IDENTIFIER_BYTES + 1])
{
    bool after_verb = false;
    bool after_schema = false;
    while (*text != '\0') {
        size_t size = 0;
        for (; isalnum((unsigned char)*text) || *text == '_'; text++) {
            word[size] = (char)tolower((unsigned char)*text);
            size += size < SQL_MAX_IDENTIFIER_BYTES;
        }
        word[size] = '\0';
        if (size == 0) {
            text++;
            continue;
        }
        struct slice slice = slice_of_text(word);
        if (after_verb && (after_schema ? is_store_schema(history, word) : is_tally_table(word))) {
            return true;
        }
        bool filler = sql_word_in(slice, "table schema if exists only from") ||
                      text[*text == '"'] == '.' || text[*text == '"'] == ',';
        after_verb = sql_word_in(slice, "drop truncate alter delete") || (after_verb && filler);
        after_schema = after_verb && filler && (after_schema || strcmp(word, "schema") == 0);
    }
    return false;
}

tally_status sql_protect_check(const struct sql_history *history, const struct sql_command *command,
                               const struct sql_node *statement, struct call *call)
{
    char word[SQL_MAX_IDENTIFIER_BYTES + 1];
    const char *target = NULL;
    if (statement == NULL || sql_node_is(statement, "DoStmt")) {
        target = names_target(history, command->text, word) ? word : NULL;
    } else if (sql_node_is(statement, "DropOwnedStmt DropdbStmt")) {
        return call_fail(call, TALLY_INVALID,
                         "this statement could drop Tally's tables; run it by hand if it is meant");
    }
    for (const struct sql_node *node = statement; node != NULL && target == NULL;
         node = sql_node_after(node, statement)) {
        target = node->value == NULL ? NULL : target_of(history, statement, node);
    }
    if (target == NULL) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_INVALID, "this statement would change %s, which %s; " ADVICE,
                     target, is_tally_table(target) ? "is Tally's" : "holds Tally's tables");
}

tally_status sql_protect_note(struct sql_table_state *state, struct sql_connection *connection,
                              struct arena *arena)
{
    PGresult *result;
    tally_status status = sql_query(
        connection,
        STATE_OF("c.relkind = 'r' AND c.relnamespace = (SELECT relnamespace FROM pg_class WHERE"
                 " oid = '_migrations'::regclass) AND c.relname ~ '^_(tally_|blocks_counters$"
                 "|migrations(_progress|_checksums)?$)'"),
        NULL, 0, &result);
    if (status != TALLY_OK) {
        return status;
    }
    state->tables = arena_printf(arena, "%s", PQgetvalue(result, 0, 0));
    state->state = arena_printf(arena, "%s", PQgetvalue(result, 0, 1));
    return state->tables == NULL || state->state == NULL ? call_no_memory(connection->call)
                                                         : TALLY_OK;
}

tally_status sql_protect_compare(const struct sql_table_state *state,
                                 struct sql_connection *connection)
{
    PGresult *result;
    tally_status status =
        sql_query(connection, STATE_OF("c.oid = ANY ($1::oid[])"), &state->tables, 1, &result);
    return status == TALLY_OK && strcmp(PQgetvalue(result, 0, 1), state->state) != 0
               ? call_fail(connection->call, TALLY_INVALID,
                           "the transaction that starts here dropped, emptied or altered a table "
                           "that is Tally's, and was rolled back")
               : status;
}
