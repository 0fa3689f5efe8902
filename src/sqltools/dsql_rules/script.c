/* PostgreSQL's parser knows neither ASYNC nor AWS IAM GRANT, so the text is cut up by its tokens,
 * and each statement is parsed by itself without them. */
#include "sqltools/dsql_rules/script.h"

#include <pg_query.h>

#include "base/text.h"
#include "sqltools/dsql_rules/rules.h"
#include "sqltools/dsql_rules/tokens.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* The parser's output recurses without looking at its stack. */
#define MOST_NESTING 200
#define MOST_DEPTH 2000

struct reader {
    struct sql_script *script;
    struct call *call;
    struct sql_tokens tokens;
    struct arena tree;
    const char *counted; /* the place that `line` is the line of */
    size_t line;
};

size_t sql_lines_between(const char *from, const char *to)
{
    size_t count = 0;
    for (; from < to; from++) {
        count += *from == '\n' || (*from == '\r' && from[1] != '\n');
    }
    return count;
}

static const char *start_of(const struct reader *reader, size_t token)
{
    return (const char *)reader->tokens.items[token].bytes;
}

/* The index of the semicolon that ends the statement, or the number of tokens. Others may stand
 * inside parentheses and inside BEGIN ATOMIC ... END. */
static size_t find_end(const struct sql_tokens *tokens, size_t at)
{
    size_t parentheses = 0;
    size_t blocks = 0;
    for (; at < tokens->count && (parentheses + blocks > 0 || !sql_token_is(tokens, at, ";"));
         at++) {
        parentheses += sql_token_is(tokens, at, "(");
        parentheses -= parentheses > 0 && sql_token_is(tokens, at, ")");
        blocks += (sql_token_is(tokens, at, "begin") && sql_token_is(tokens, at + 1, "atomic")) ||
                  (blocks > 0 && sql_token_is(tokens, at, "case"));
        blocks -= blocks > 0 && sql_token_is(tokens, at, "end");
    }
    return at;
}

/* Bounds the depth of the tree from above: a chain of operators is no deeper than its tokens, plus
 * the deepest thing that it has in brackets. Lists are flat, but joins and unions run across them.
 */
static bool is_too_deep(const struct sql_tokens *tokens, size_t from, size_t to)
{
    struct level {
        size_t chain;
        size_t inner;
        size_t deepest;
    } levels[MOST_NESTING + 1] = {{0}};
    struct level *level = levels;
    size_t joins = 0;
    for (size_t i = from; i < to; i++) {
        joins += sql_token_is(tokens, i, "union intersect except join between");
        if (sql_token_is(tokens, i, "( [ case")) {
            if (level == &levels[MOST_NESTING]) {
                return true;
            }
            *++level = (struct level){0};
        } else if (level > levels && sql_token_is(tokens, i, ") ] end")) {
            level--;
            level->inner = GREATER(level->inner, level[1].deepest);
        } else if (sql_token_is(tokens, i, ", ; and or when")) {
            level->chain = level->inner = 0;
        }
        level->chain++;
        level->deepest = GREATER(level->deepest, level->chain + level->inner);
        if (level->deepest + joins > MOST_DEPTH) {
            return true;
        }
    }
    return false;
}

static enum sql_kind kind_of(const struct sql_node *statement)
{
    struct slice name = slice_of_text(statement->name);
    if (sql_word_in(name, "VariableSetStmt")) {
        return SQL_KIND_SETTING;
    }
    if (sql_word_in(name, "DoStmt")) {
        return sql_body_has(statement, "create alter drop grant revoke", NULL) ? SQL_KIND_DDL
                                                                               : SQL_KIND_WRITE;
    }
    if (sql_word_in(name, "InsertStmt UpdateStmt DeleteStmt MergeStmt CopyStmt CallStmt")) {
        return SQL_KIND_WRITE;
    }
    return sql_word_in(name, "SelectStmt ExplainStmt VariableShowStmt LockStmt ConstraintsSetStmt")
               ? SQL_KIND_READ
               : SQL_KIND_DDL;
}

/* SET but for SET LOCAL and SET TRANSACTION, and pg_dump's way of setting the search path. */
static bool is_lasting(const struct sql_command *command, const struct sql_node *statement)
{
    if (command->kind == SQL_KIND_SETTING) {
        return sql_node_find(statement, "is_local", NULL) == NULL &&
               sql_node_find(statement, "kind", "VAR_SET_MULTI") == NULL;
    }
    const struct sql_node *function =
        sql_node_find(statement, "targetList.ResTarget.val.FuncCall", NULL);
    return sql_node_find(function, "funcname.String.sval", "set_config") != NULL &&
           sql_node_find(function, "args.A_Const.boolval.boolval", "true") == NULL &&
           sql_node_find(statement, "fromClause", NULL) == NULL;
}

static bool describe(struct sql_command *command, const struct sql_node *statement,
                     struct arena *arena)
{
    command->kind = kind_of(statement);
    command->outside = sql_node_find(statement, "concurrent", NULL) != NULL ||
                       sql_word_in(slice_of_text(statement->name), "VacuumStmt ReindexStmt");
    command->lasting = is_lasting(command, statement);
    for (const struct sql_node *node = statement; node != NULL && !command->computes;
         node = sql_node_after(node, statement)) {
        command->computes = sql_word_in(slice_of_text(node->name),
                                        "FuncCall funccall CommonTableExpr DoStmt ExplainStmt") ||
                            sql_node_find(node, "name.String.sval", "||") != NULL;
    }
    if (strcmp(statement->name, "IndexStmt") != 0) {
        return true;
    }
    command->indexed = arena_printf(arena, "%s", sql_node_value(statement, "relation.relname"));
    return command->indexed != NULL;
}

/* `parsable` is the command's text without ASYNC. On failure `*where` is a place in it. */
static tally_status examine(struct reader *reader, struct sql_command *command,
                            const char *parsable, bool async, const char **where)
{
    struct sql_script *script = reader->script;
    const struct sql_node *statement = NULL;
    arena_clear(&reader->tree);
    tally_status status = sql_tree_parse(parsable, &reader->tree, &statement, where, reader->call);
    if (statement == NULL) {
        bool newer = !script->dsql_rules && script->server_version > PG_VERSION_NUM / 10000;
        return status == TALLY_INVALID && newer ? TALLY_OK : status;
    }
    size_t offset = 0;
    if (script->dsql_rules) {
        status = sql_rules_check(statement, async, &offset, reader->call);
        *where = parsable + strnlen(parsable, offset);
    }
    if (status == TALLY_OK && strcmp(statement->name, "TransactionStmt") == 0) {
        return call_fail(reader->call, TALLY_INVALID,
                         "Tally begins and ends the transactions; leave this statement out");
    }
    if (status == TALLY_OK && !describe(command, statement, &script->arena)) {
        return call_no_memory(reader->call);
    }
    return status;
}

/* The index of the token ASYNC in CREATE [UNIQUE] INDEX ASYNC or ALTER TABLE ASYNC, or 0. */
static size_t find_async(const struct sql_tokens *tokens, size_t from)
{
    size_t object = from + 1 + sql_token_is(tokens, from + 1, "unique");
    bool index = sql_token_is(tokens, from, "create") && sql_token_is(tokens, object, "index");
    bool table = sql_token_is(tokens, from, "alter") && sql_token_is(tokens, object, "table") &&
                 !sql_token_is(tokens, object + 2, "add alter drop rename set owner .");
    return (index || table) && sql_token_is(tokens, object + 1, "async") ? object + 1 : 0;
}

/* Takes the statement that has the tokens [from, to), and whose text stops at `end`. */
static tally_status read_command(struct reader *reader, size_t from, size_t to, const char *end)
{
    struct sql_script *script = reader->script;
    const struct sql_tokens *tokens = &reader->tokens;
    const char *start = start_of(reader, from);
    reader->line += sql_lines_between(reader->counted, start);
    reader->counted = start;

    size_t async = find_async(tokens, from);
    char *text = arena_text(&script->arena, start, (size_t)(end - start));
    if (text == NULL) {
        return call_no_memory(reader->call);
    }
    char *gap = async == 0 ? NULL : text + (start_of(reader, async) - start);
    if (gap != NULL) {
        memset(gap, ' ', tokens->items[async].size);
    }
    struct sql_command command = {.text = text, .line = reader->line, .kind = SQL_KIND_DDL};
    const char *where = text;
    tally_status status = TALLY_OK;
    if (sql_token_is(tokens, from, "aws") && sql_token_is(tokens, from + 1, "iam")) {
        command.kind = script->aurora ? SQL_KIND_DDL : SQL_KIND_SKIPPED;
    } else if (is_too_deep(tokens, from, to)) {
        status = call_fail(reader->call, TALLY_INVALID, "the statement is nested too deeply");
    } else {
        status = examine(reader, &command, text, gap != NULL, &where);
    }
    if (gap != NULL && script->aurora) {
        memcpy(gap, start_of(reader, async), tokens->items[async].size);
    }
    script->bad_line = reader->line + sql_lines_between(text, where);
    buffer_put(&script->storage, &command, sizeof command);
    return script->storage.failed ? call_no_memory(reader->call) : status;
}

static tally_status read_commands(struct reader *reader, const char *text, size_t size)
{
    const char *where = text;
    tally_status status = sql_tokens_scan(text, &reader->tokens, &where, reader->call);
    reader->script->bad_line = 1 + sql_lines_between(text, where);
    for (size_t from = 0, to; from < reader->tokens.count && status == TALLY_OK; from = to + 1) {
        to = find_end(&reader->tokens, from);
        if (to > from) {
            status = read_command(reader, from, to,
                                  to < reader->tokens.count ? start_of(reader, to) : text + size);
        }
    }
    return status;
}

static tally_status require_utf8(struct sql_script *script, const char *text, size_t size,
                                 struct call *call)
{
    script->bad_line = 1;
    for (const char *end = text + size; text < end; script->bad_line++) {
        size_t length = strcspn(text, "\n");
        if (!text_is_utf8((struct slice){(const uint8_t *)text, length}) ||
            (text[length] == '\0' && text + length < end)) {
            return call_fail(call, TALLY_INVALID, "this is not UTF-8 text; save it as UTF-8");
        }
        text += length + 1;
    }
    return TALLY_OK;
}

tally_status sql_script_read(struct sql_script *script, struct slice given, struct call *call)
{
    const char *text = arena_text(&script->arena, given.bytes, given.size);
    if (text == NULL) {
        return call_no_memory(call);
    }
    size_t mark = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    struct reader reader = {.script = script, .call = call, .counted = text, .line = 1};
    tally_status status = require_utf8(script, text, given.size, call);
    if (status == TALLY_OK) {
        status = read_commands(&reader, text + mark, given.size - mark);
    }
    script->commands = (const void *)script->storage.bytes;
    script->count = status == TALLY_OK ? script->storage.size / sizeof *script->commands : 0;
    buffer_free(&reader.tokens.storage);
    arena_free(&reader.tree);
    return status;
}

void sql_script_free(struct sql_script *script)
{
    buffer_free(&script->storage);
    arena_free(&script->arena);
}
