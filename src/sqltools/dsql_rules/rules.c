/* One table, to be kept up with DSQL's release notes. docs/migrations.md gives its date. */
#include "sqltools/dsql_rules/rules.h"

#include "base/text.h"
#include "sqltools/dsql_rules/tokens.h"

#define TYPE_NAME "typeName.names.String.sval"
#define NO_KEY_TYPES "bytea json jsonb interval timetz"
#define NO_COLUMN_TYPES                                                                            \
    "money xml tsvector tsquery jsonpath bit varbit pg_lsn point line lseg box path polygon "      \
    "circle "                                                                                      \
    "int4range int8range numrange tsrange tstzrange daterange int4multirange int8multirange "      \
    "nummultirange tsmultirange tstzmultirange datemultirange citext hstore ltree vector "         \
    "geometry geography"
#define TABLE_ACTIONS                                                                              \
    "AT_AddColumn AT_DropColumn AT_ColumnDefault AT_DropNotNull AT_DropExpression AT_AddIdentity " \
    "AT_SetIdentity AT_DropIdentity AT_SetStorage AT_AlterConstraint AT_AddConstraint "            \
    "AT_DropConstraint AT_ValidateConstraint AT_ChangeOwner"
#define LONGEST_CHAR 4096
#define LARGE_CACHE 65536
#define LONGEST_VARCHAR 65535

static uint64_t number_at(const struct sql_node *node, const char *path)
{
    uint64_t number = 0;
    return text_to_u64(sql_node_value(node, path), &number) ? number : 0;
}

bool sql_body_has(const struct sql_node *routine, const char *words, const char *then)
{
    const struct sql_node *as = sql_node_option(routine, "as");
    const char *body = sql_node_value(as, sql_node_has(as, "List", NULL) ? "List.items.String.sval"
                                                                         : "String.sval");
    struct sql_tokens tokens = {0};
    struct call unheard;
    call_init(&unheard, &host_system, 0);
    sql_tokens_scan(body, &tokens, &body, &unheard);
    bool found = false;
    for (size_t i = 0; i < tokens.count && !found; i++) {
        found =
            sql_token_is(&tokens, i, words) && (then == NULL || sql_token_is(&tokens, i + 1, then));
    }
    sql_tokens_free(&tokens);
    return found;
}

static bool has_bad_cache(const struct sql_node *node)
{
    const struct sql_node *cache = sql_node_option(node, "cache");
    uint64_t size =
        number_at(cache, sql_node_has(cache, "Float", NULL) ? "Float.fval" : "Integer.ival");
    return size != 1 && size < LARGE_CACHE;
}

static bool sets_bad_cache(const struct sql_node *node)
{
    return sql_node_option(node, "cache") != NULL && has_bad_cache(node);
}

static bool is_narrow_sequence(const struct sql_node *node)
{
    const struct sql_node *type = sql_node_option(node, "as");
    return type != NULL && !sql_node_has(type, "TypeName.names.String.sval", "int8");
}

static bool is_narrow_column(const struct sql_node *column)
{
    return !sql_node_has(column, TYPE_NAME, "int8");
}

static bool is_long_varchar(const struct sql_node *column)
{
    return number_at(column, "typeName.typmods.A_Const.ival.ival") > LONGEST_VARCHAR;
}

static bool is_long_char(const struct sql_node *column)
{
    return number_at(column, "typeName.typmods.A_Const.ival.ival") > LONGEST_CHAR;
}

static bool is_key(const struct sql_node *column)
{
    if (sql_node_has(column, "constraints.Constraint.contype", "CONSTR_PRIMARY CONSTR_UNIQUE")) {
        return true;
    }
    return sql_node_has(column->parent->parent, "tableElts.Constraint.keys.String.sval",
                        sql_node_value(column, "colname"));
}

static bool is_not_c(const struct sql_node *clause)
{
    return !sql_node_has(clause, "collname.String.sval", "C POSIX default");
}

static bool has_options(const struct sql_node *node)
{
    return sql_node_has(node, "options", NULL);
}

static bool checks_old_rows(const struct sql_node *action)
{
    return !sql_node_has(action, "def.Constraint.skip_validation", NULL);
}

static bool builds_index(const struct sql_node *action)
{
    return !sql_node_has(action, "def.Constraint.indexname", NULL);
}

/* Only the catalog knows a key that has another name than PostgreSQL gives; see budget.c. */
static bool names_primary_key(const struct sql_node *action)
{
    const char *suffix = strrchr(sql_node_value(action, "name"), '_');
    return suffix != NULL && strcmp(suffix, "_pkey") == 0;
}

static bool is_unknown_action(const struct sql_node *action)
{
    return sql_node_has(action->parent->parent, "objtype", "OBJECT_TABLE") &&
           !sql_node_has(action, "subtype", TABLE_ACTIONS);
}

static bool names_public(const struct sql_node *grant)
{
    return sql_node_has(grant, "objects.String.sval", "public");
}

static bool is_dsql_setting(const char *name)
{
    return strncmp(name, "enable_", strlen("enable_")) == 0 ||
           sql_word_in(slice_of_text(name),
                       "application_name client_encoding datestyle disable_sync_create_index "
                       "dsql.enable_batched_nestloop extra_float_digits intervalstyle role "
                       "search_path timezone");
}

static bool is_unknown_setting(const struct sql_node *set)
{
    return !is_dsql_setting(sql_node_value(set, "name"));
}

static bool sets_unknown_setting(const struct sql_node *function)
{
    const char *name = sql_node_value(sql_node_find(function, "args", NULL), "A_Const.sval.sval");
    return name[0] != '\0' && !is_dsql_setting(name);
}

static bool is_foreign_language(const struct sql_node *routine)
{
    const struct sql_node *language = sql_node_option(routine, "language");
    return language != NULL && !sql_node_has(language, "String.sval", "sql plpgsql");
}

static bool handles_exceptions(const struct sql_node *routine)
{
    return sql_body_has(routine, "exception", "when");
}

static bool uses_cursors(const struct sql_node *routine)
{
    return sql_body_has(routine, "cursor", "for is (") || sql_body_has(routine, "refcursor", ";");
}

#define ROUTINES "CreateFunctionStmt DoStmt"
#define USE_CACHE "write CACHE 1, or CACHE 65536 or more; for no gaps use a Tally counter"
#define USE_TABLE "use an ordinary table"
#define USE_APPLICATION "do that in the application"

/* A rule is broken by a node that has one of the names `nodes`, and a `path` to one of `values`,
 * and of which `test` holds. Any but `nodes` may be NULL. A node's first broken rule counts. */
static const struct rule {
    const char *what;
    const char *instead;
    const char *nodes;
    const char *path;
    const char *values;
    bool (*test)(const struct sql_node *node);
} rules[] = {
    /* Columns. */
    {.what = "SERIAL, BIGSERIAL or SMALLSERIAL",
     .instead = "use a Tally counter, a UUID with DEFAULT gen_random_uuid(), or BIGINT GENERATED "
                "BY DEFAULT "
                "AS IDENTITY (CACHE 1)",
     .nodes = "ColumnDef",
     .path = TYPE_NAME,
     .values = "serial bigserial smallserial serial2 serial4 serial8"},
    {.what = "array columns",
     .instead = "use JSONB, or a table with a row for each element",
     .nodes = "ColumnDef",
     .path = "typeName.arrayBounds"},
    {.what = "a key of type bytea, json, jsonb, interval or timetz",
     .instead = "use TEXT, UUID or a number",
     .nodes = "ColumnDef",
     .path = TYPE_NAME,
     .values = NO_KEY_TYPES,
     .test = is_key},
    {.what = "a VARCHAR above 65535 bytes",
     .instead = "use TEXT",
     .nodes = "ColumnDef",
     .path = TYPE_NAME,
     .values = "varchar",
     .test = is_long_varchar},
    {.what = "a CHAR above 4096 bytes",
     .instead = "use TEXT",
     .nodes = "ColumnDef",
     .path = TYPE_NAME,
     .values = "bpchar",
     .test = is_long_char},
    {.what = "columns of this type",
     .instead = "use TEXT, NUMERIC, JSONB or several columns",
     .nodes = "ColumnDef",
     .path = TYPE_NAME,
     .values = NO_COLUMN_TYPES},
    {.what = "COLLATE on a column",
     .instead = "leave it out; text sorts as with C",
     .nodes = "collClause"},
    {.what = "collations other than C",
     .instead = "leave out COLLATE",
     .nodes = "CollateClause",
     .test = is_not_c},

    /* Sequences. */
    {.what = "a sequence without a valid CACHE",
     .instead = USE_CACHE,
     .nodes = "CreateSeqStmt",
     .test = has_bad_cache},
    {.what = "a sequence without a valid CACHE",
     .instead = USE_CACHE,
     .nodes = "AlterSeqStmt",
     .test = sets_bad_cache},
    {.what = "an identity column without a valid CACHE",
     .instead = USE_CACHE,
     .nodes = "Constraint",
     .path = "contype",
     .values = "CONSTR_IDENTITY",
     .test = has_bad_cache},
    {.what = "sequences of other types than BIGINT",
     .instead = "write AS BIGINT",
     .nodes = "CreateSeqStmt AlterSeqStmt",
     .test = is_narrow_sequence},
    {.what = "identity columns of other types than BIGINT",
     .instead = "make it BIGINT",
     .nodes = "ColumnDef",
     .path = "constraints.Constraint.contype",
     .values = "CONSTR_IDENTITY",
     .test = is_narrow_column},

    /* Tables. */
    {.what = "temporary tables",
     .instead = USE_TABLE,
     .nodes = "relation rel view sequence",
     .path = "relpersistence",
     .values = "t"},
    {.what = "unlogged tables",
     .instead = USE_TABLE,
     .nodes = "relation rel sequence",
     .path = "relpersistence",
     .values = "u"},
    {.what = "partitioning",
     .instead = "use one table, which DSQL spreads by its primary key",
     .nodes = "partspec partbound"},
    {.what = "inheritance", .instead = "repeat the columns", .nodes = "inhRelations"},
    {.what = "materialized views",
     .instead = "use a view, or a table that a projection fills",
     .nodes = "CreateTableAsStmt",
     .path = "objtype",
     .values = "OBJECT_MATVIEW"},
    {.what = "materialized views", .instead = "use a view", .nodes = "RefreshMatViewStmt"},
    {.what = "CREATE TABLE AS or SELECT INTO",
     .instead = "use CREATE TABLE, then INSERT ... SELECT",
     .nodes = "CreateTableAsStmt intoClause"},
    {.what = "exclusion constraints",
     .instead = "use a unique key",
     .nodes = "Constraint",
     .path = "contype",
     .values = "CONSTR_EXCLUSION"},
    {.what = "changing a column's type",
     .instead = "add a new column, and copy the values",
     .nodes = "AlterTableCmd",
     .path = "subtype",
     .values = "AT_AlterColumnType"},
    {.what = "ADD COLUMN with DEFAULT or NOT NULL",
     .instead = "add a bare column, and fill it with UPDATE",
     .nodes = "AlterTableCmd",
     .path = "def.ColumnDef.constraints.Constraint.contype",
     .values = "CONSTR_DEFAULT CONSTR_NOTNULL CONSTR_PRIMARY"},
    {.what = "ADD COLUMN with a constraint, an identity or a generated value",
     .instead = "add a bare column, and then the rest",
     .nodes = "AlterTableCmd",
     .path = "def.ColumnDef.constraints.Constraint.contype",
     .values = "CONSTR_UNIQUE CONSTR_FOREIGN CONSTR_CHECK CONSTR_IDENTITY CONSTR_GENERATED"},
    {.what = "adding a CHECK or FOREIGN KEY without NOT VALID",
     .instead = "add NOT VALID, and then ALTER TABLE ASYNC ... VALIDATE CONSTRAINT",
     .nodes = "AlterTableCmd",
     .path = "def.Constraint.contype",
     .values = "CONSTR_CHECK CONSTR_FOREIGN",
     .test = checks_old_rows},
    {.what = "adding a UNIQUE constraint on columns",
     .instead = "write CREATE UNIQUE INDEX ASYNC",
     .nodes = "AlterTableCmd",
     .path = "def.Constraint.contype",
     .values = "CONSTR_UNIQUE",
     .test = builds_index},
    {.what = "SET NOT NULL",
     .instead = "add CHECK (... IS NOT NULL) NOT VALID, and validate it",
     .nodes = "AlterTableCmd",
     .path = "subtype",
     .values = "AT_SetNotNull"},
    {.what = "dropping a primary key",
     .instead = "create a new table, and copy the rows",
     .nodes = "AlterTableCmd",
     .path = "subtype",
     .values = "AT_DropConstraint",
     .test = names_primary_key},
    {.what = "REPLICA IDENTITY",
     .instead = "leave it out",
     .nodes = "AlterTableCmd",
     .path = "subtype",
     .values = "AT_ReplicaIdentity"},
    {.what = "storage parameters",
     .instead = "leave out WITH (...)",
     .nodes = "CreateStmt IndexStmt",
     .path = "options"},
    {.what = "storage parameters",
     .instead = "leave out WITH (...)",
     .nodes = "Constraint",
     .path = "contype",
     .values = "CONSTR_PRIMARY CONSTR_UNIQUE",
     .test = has_options},
    {.what = "tablespaces",
     .instead = "leave out TABLESPACE",
     .nodes = "CreateStmt",
     .path = "tablespacename"},
    {.what = "tablespaces",
     .instead = "leave out TABLESPACE",
     .nodes = "IndexStmt",
     .path = "tableSpace"},
    {.what = "adding a primary key later",
     .instead = "declare it in CREATE TABLE",
     .nodes = "AlterTableCmd",
     .path = "def.Constraint.contype",
     .values = "CONSTR_PRIMARY"},
    {.what = "row-level security",
     .instead = USE_APPLICATION,
     .nodes = "CreatePolicyStmt AlterPolicyStmt"},
    {.what = "row-level security",
     .instead = USE_APPLICATION,
     .nodes = "AlterTableCmd",
     .path = "subtype",
     .values = "AT_EnableRowSecurity AT_ForceRowSecurity AT_DisableRowSecurity"},
    {.what = "this form of ALTER TABLE",
     .instead = "leave it out",
     .nodes = "AlterTableCmd",
     .test = is_unknown_action},

    /* Indexes. ASYNC and USING are not in the tree, and are tested apart. */
    {.what = "CONCURRENTLY",
     .instead = "write CREATE INDEX ASYNC",
     .nodes = "IndexStmt DropStmt",
     .path = "concurrent"},
    {.what = "ALTER INDEX",
     .instead = "create a new index, and drop the old one",
     .nodes = "RenameStmt",
     .path = "renameType",
     .values = "OBJECT_INDEX"},
    {.what = "ALTER INDEX",
     .instead = "create a new index, and drop the old one",
     .nodes = "AlterTableStmt",
     .path = "objtype",
     .values = "OBJECT_INDEX"},
    {.what = "operator classes",
     .instead = "leave it out",
     .nodes = "IndexElem",
     .path = "opclass"},
    {.what = "ASC or DESC in an index",
     .instead = "leave it out",
     .nodes = "IndexElem",
     .path = "ordering",
     .values = "SORTBY_ASC SORTBY_DESC"},

    /* Other objects. */
    {.what = "triggers or rules",
     .instead = USE_APPLICATION,
     .nodes = "CreateTrigStmt CreateEventTrigStmt RuleStmt"},
    {.what = "CREATE TYPE",
     .instead = "use TEXT with a CHECK, or JSONB",
     .nodes = "CreateEnumStmt AlterEnumStmt CompositeTypeStmt CreateRangeStmt"},
    {.what = "CREATE TYPE",
     .instead = "use TEXT with a CHECK, or JSONB",
     .nodes = "DefineStmt",
     .path = "kind",
     .values = "OBJECT_TYPE"},
    {.what = "extensions",
     .instead = "do without; gen_random_uuid() is built in",
     .nodes = "CreateExtensionStmt"},
    {.what = "this kind of object",
     .instead = "leave out the DROP",
     .nodes = "DropStmt",
     .path = "removeType",
     .values =
         "OBJECT_TYPE OBJECT_TRIGGER OBJECT_RULE OBJECT_MATVIEW OBJECT_POLICY OBJECT_EXTENSION"},
    {.what = "foreign data or logical replication",
     .instead = USE_APPLICATION,
     .nodes = "CreateFdwStmt CreateForeignServerStmt CreateForeignTableStmt CreatePublicationStmt "
              "CreateSubscriptionStmt"},
    {.what = "passwords",
     .instead = "map an IAM role with AWS IAM GRANT",
     .nodes = "CreateRoleStmt AlterRoleStmt",
     .path = "options.DefElem.defname",
     .values = "password"},
    {.what = "settings of a role or the system",
     .instead = "use SET in the session",
     .nodes = "AlterRoleSetStmt AlterSystemStmt"},
    {.what = "privileges on the schema public",
     .instead = "leave it out, and grant them on tables",
     .nodes = "GrantStmt",
     .path = "objtype",
     .values = "OBJECT_SCHEMA",
     .test = names_public},
    {.what = "privileges on a database",
     .instead = "leave it out; IAM decides who connects",
     .nodes = "GrantStmt",
     .path = "objtype",
     .values = "OBJECT_DATABASE"},
    {.what = "more databases or tablespaces",
     .instead = "use a schema",
     .nodes = "CreatedbStmt CreateTableSpaceStmt"},
    {.what = "languages other than SQL and PL/pgSQL",
     .instead = USE_APPLICATION,
     .nodes = ROUTINES,
     .test = is_foreign_language},
    {.what = "EXCEPTION blocks",
     .instead = "test beforehand, or use ON CONFLICT",
     .nodes = ROUTINES,
     .test = handles_exceptions},
    {.what = "cursors",
     .instead = "page with ORDER BY and LIMIT",
     .nodes = ROUTINES,
     .test = uses_cursors},

    /* Commands. */
    {.what = "TRUNCATE", .instead = "use DELETE, 3000 rows at a time", .nodes = "TruncateStmt"},
    {.what = "MERGE", .instead = "use INSERT ... ON CONFLICT", .nodes = "MergeStmt"},
    {.what = "VACUUM", .instead = "leave it out", .nodes = "VacuumStmt", .path = "is_vacuumcmd"},
    {.what = "REINDEX or CLUSTER", .instead = "leave it out", .nodes = "ReindexStmt ClusterStmt"},
    {.what = "savepoints",
     .instead = "use separate transactions",
     .nodes = "TransactionStmt",
     .path = "savepoint_name"},
    {.what = "SET TRANSACTION",
     .instead = "leave it out: all run under snapshot isolation",
     .nodes = "VariableSetStmt",
     .path = "kind",
     .values = "VAR_SET_MULTI"},
    {.what = "this setting",
     .instead = "leave it out; Tally's timeout applies on the client",
     .nodes = "VariableSetStmt",
     .path = "name",
     .test = is_unknown_setting},
    {.what = "this setting",
     .instead = "leave it out; Tally's timeout applies on the client",
     .nodes = "FuncCall",
     .path = "funcname.String.sval",
     .values = "set_config",
     .test = sets_unknown_setting},
    {.what = "LOCK",
     .instead = "use SELECT ... FOR UPDATE, and retry on conflict",
     .nodes = "LockStmt"},
    {.what = "advisory locks",
     .instead = "write a common row, and retry on conflict",
     .nodes = "FuncCall",
     .path = "funcname.String.sval",
     .values = "pg_advisory_lock pg_advisory_lock_shared pg_advisory_xact_lock "
               "pg_advisory_xact_lock_shared "
               "pg_try_advisory_lock pg_try_advisory_lock_shared pg_try_advisory_xact_lock "
               "pg_try_advisory_xact_lock_shared pg_advisory_unlock pg_advisory_unlock_shared "
               "pg_advisory_unlock_all"},
    {.what = "FOR SHARE or FOR NO KEY UPDATE",
     .instead = "use FOR UPDATE or FOR KEY SHARE",
     .nodes = "LockingClause",
     .path = "strength",
     .values = "LCS_FORSHARE LCS_FORNOKEYUPDATE"},
    {.what = "LISTEN or NOTIFY",
     .instead = "use a Tally subscription",
     .nodes = "ListenStmt UnlistenStmt NotifyStmt"},
    {.what = "LISTEN or NOTIFY",
     .instead = "use a Tally subscription",
     .nodes = "FuncCall",
     .path = "funcname.String.sval",
     .values = "pg_notify"},
    {.what = "cursors",
     .instead = "page with ORDER BY and LIMIT",
     .nodes = "DeclareCursorStmt FetchStmt ClosePortalStmt"},
    {.what = "PREPARE, EXECUTE or DISCARD",
     .instead = "pass parameters with the statement",
     .nodes = "PrepareStmt ExecuteStmt DiscardStmt"},
    {.what = "DEALLOCATE by name",
     .instead = "leave it out",
     .nodes = "DeallocateStmt",
     .path = "name"},
    {.what = "COPY with a file or program",
     .instead = "use INSERT",
     .nodes = "CopyStmt",
     .path = "filename"},
};

static const struct rule *rule_broken_by(const struct sql_node *node)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (sql_node_is(node, rule->nodes) &&
            (rule->path == NULL || sql_node_has(node, rule->path, rule->values)) &&
            (rule->test == NULL || rule->test(node))) {
            return rule;
        }
    }
    return NULL;
}

/* A command of ALTER TABLE has no place of its own, but what it defines has. */
static size_t offset_of(const struct sql_node *node)
{
    uint64_t offset = number_at(node, "def.ColumnDef.location");
    for (; node != NULL && offset == 0; node = node->parent) {
        offset = number_at(node, "location");
    }
    return (size_t)offset;
}

static void add(sql_violations *violations, const char *what, const char *instead, size_t offset)
{
    vector_push(violations,
                (struct sql_violation){.what = what, .instead = instead, .offset = offset});
}

void sql_rules_check(const struct sql_node *statement, struct sql_wording wording,
                     sql_violations *violations)
{
    for (const struct sql_node *node = statement; node != NULL;
         node = sql_node_after(node, statement)) {
        const struct rule *rule = node->value == NULL ? rule_broken_by(node) : NULL;
        if (rule != NULL) {
            add(violations, rule->what, rule->instead, offset_of(node));
        }
    }
    bool index = sql_node_is(statement, "IndexStmt");
    bool validates = sql_node_has(statement, "cmds.AlterTableCmd.subtype", "AT_ValidateConstraint");
    if (index && wording.has_using) {
        add(violations, "index methods", "leave out USING", 0);
    }
    if (index && !wording.async && !sql_node_has(statement, "concurrent", NULL)) {
        add(violations, "CREATE INDEX without ASYNC", "write CREATE INDEX ASYNC", 0);
    }
    if (validates && !wording.async) {
        add(violations, "VALIDATE CONSTRAINT without ASYNC", "write ALTER TABLE ASYNC", 0);
    }
    if (wording.async && !index && !validates) {
        add(violations, "ASYNC here", "keep it for VALIDATE CONSTRAINT", 0);
    }
}
