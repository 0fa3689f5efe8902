/* A migration file, under each dialect. A refusal names a line of the file. What DSQL's rules
 * allow, PostgreSQL's do too, and a statement that is cut out reads as that one statement by
 * itself. */
#include "fuzz.h"
#include "sqltools/dsql_rules/script.h"

static bool read_script(struct sql_script *script, struct slice text)
{
    struct call call;
    call_init(&call, &host_system, 0);
    if (fuzz_succeeded(sql_script_read(script, text, &call), ALLOW(TALLY_INVALID), call.message)) {
        return true;
    }
    size_t lines = 1;
    for (size_t i = 0; i < text.size; i++) {
        lines += text.bytes[i] == '\n' || text.bytes[i] == '\r';
    }
    assert(script->bad_line >= 1);
    assert(script->bad_line <= lines);
    return false;
}

static void read_again(const struct sql_command *command)
{
    struct sql_script alone = {.dsql_rules = true, .aurora = true};
    assert(read_script(&alone, slice_of_text(command->text)));
    assert(alone.count == 1);
    assert(alone.commands[0].kind == command->kind);
    sql_script_free(&alone);
}

void fuzz_one(struct slice input)
{
    struct sql_script dsql = {.dsql_rules = true, .aurora = true};
    struct sql_script postgres = {0};
    bool allowed = read_script(&postgres, input);
    if (read_script(&dsql, input)) {
        assert(allowed);
        assert(dsql.count == postgres.count);
        for (size_t i = 0; i < dsql.count; i++) {
            read_again(&dsql.commands[i]);
        }
    }
    sql_script_free(&postgres);
    sql_script_free(&dsql);
}
