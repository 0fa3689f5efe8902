/* PostgreSQL's parser knows neither ASYNC nor AWS IAM GRANT, so the text is cut up by its tokens,
 * and each statement is parsed by itself without them. */
#include "sqltools/dsql_rules/script.h"

#include <pg_query.h>

#include "base/text.h"
#include "sqltools/dsql_rules/rules.h"
#include "sqltools/dsql_rules/tokens.h"

/* The parser's output recurses without looking at its stack. */
#define MOST_NESTING 200
#define MOST_DEPTH 2000

struct reader {
    struct sql_script *script;
    struct call *call;
    struct sql_tokens tokens;
    struct arena tree;
    sql_violations violations;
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

/* Passes on a failure at `line`. A file's hook takes a fault, and the reading then goes on. */
static tally_status report(struct reader *reader, size_t line, tally_status status)
{
    const struct sql_file_hooks *file = reader->script->file;
    if (status != TALLY_INVALID) {
        return status;
    }
    reader->script->bad_line = line;
    if (file == NULL) {
        return status;
    }
    file->fault(file->context, line, reader->call->message);
    return TALLY_OK;
}

static tally_status check_rules(struct reader *reader, const struct sql_command *command,
                                const struct sql_node *statement, struct sql_wording wording)
{
    vector_clear(&reader->violations);
    sql_rules_check(statement, wording, &reader->violations);
    tally_status status = reader->violations.failed ? call_no_memory(reader->call) : TALLY_OK;
    for (size_t i = 0; i < reader->violations.count && status == TALLY_OK; i++) {
        const struct sql_violation *violation = &reader->violations.items[i];
        const char *where = command->text + strnlen(command->text, violation->offset);
        status = report(reader, command->line + sql_lines_between(command->text, where),
                        call_fail(reader->call, TALLY_INVALID, "DSQL does not support %s: %s",
                                  violation->what, violation->instead));
    }
    return status;
}

/* The command's text is without ASYNC for now. */
static tally_status examine(struct reader *reader, struct sql_command *command,
                            struct sql_wording wording)
{
    struct sql_script *script = reader->script;
    struct call *call = reader->call;
    const struct sql_node *statement = NULL;
    const char *where = command->text;
    arena_clear(&reader->tree);
    tally_status status = sql_tree_parse(command->text, &reader->tree, &statement, &where, call);
    if (statement == NULL) {
        bool newer = !script->dsql_rules && script->server_version > PG_VERSION_NUM / 10000;
        if (status != TALLY_INVALID || !newer) {
            return report(reader, command->line + sql_lines_between(command->text, where), status);
        }
    } else if (!sql_command_describe(command, statement, &script->arena)) {
        return call_no_memory(call);
    } else if (script->dsql_rules &&
               (status = check_rules(reader, command, statement, wording)) != TALLY_OK) {
        return status;
    }
    status = TALLY_OK;
    if (script->file != NULL) {
        status = script->file->check(script->file->context, command, statement, call);
    } else if (statement != NULL && sql_node_is(statement, "TransactionStmt")) {
        status = call_fail(call, TALLY_INVALID,
                           "Tally begins and ends the transactions; leave this statement out");
    }
    return report(reader, command->line, status);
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
    struct sql_command command = {
        .text = text, .line = reader->line, .kind = SQL_KIND_DDL, .async = gap != NULL};
    struct sql_wording wording = {.async = command.async};
    for (size_t i = from; i < to && !wording.has_using; i++) {
        wording.has_using = sql_token_is(tokens, i, "using");
    }
    tally_status status = TALLY_OK;
    if (sql_token_is(tokens, from, "aws") && sql_token_is(tokens, from + 1, "iam")) {
        command.kind = script->aurora ? SQL_KIND_DDL : SQL_KIND_SKIPPED;
    } else if (is_too_deep(tokens, from, to)) {
        status =
            report(reader, command.line,
                   call_fail(reader->call, TALLY_INVALID, "the statement is nested too deeply"));
    } else {
        status = examine(reader, &command, wording);
    }
    if (gap != NULL && script->aurora) {
        memcpy(gap, start_of(reader, async), tokens->items[async].size);
    }
    vector_push(&script->storage, command);
    return script->storage.failed ? call_no_memory(reader->call) : status;
}

static tally_status read_commands(struct reader *reader, const char *text, size_t size)
{
    const char *where = text;
    tally_status status = sql_tokens_scan(text, &reader->tokens, &where, reader->call);
    status = report(reader, 1 + sql_lines_between(text, where), status);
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
    size_t mark = text_byte_order_mark_size(text);
    struct reader reader = {.script = script, .call = call, .counted = text, .line = 1};
    tally_status status = require_utf8(script, text, given.size, call);
    status = status == TALLY_OK ? read_commands(&reader, text + mark, given.size - mark)
                                : report(&reader, script->bad_line, status);
    script->commands = script->storage.items;
    script->count = status == TALLY_OK ? script->storage.count : 0;
    sql_tokens_free(&reader.tokens);
    vector_free(&reader.violations);
    arena_free(&reader.tree);
    return status;
}

void sql_script_free(struct sql_script *script)
{
    vector_free(&script->storage);
    arena_free(&script->arena);
}
