/* A user's SQL, cut into statements and checked. It needs no connection. */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_SCRIPT_H
#define TALLY_SQLTOOLS_DSQL_RULES_SCRIPT_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/call.h"

enum sql_kind {
    SQL_KIND_READ,
    SQL_KIND_WRITE,
    SQL_KIND_SETTING,
    SQL_KIND_DDL,
    SQL_KIND_SKIPPED /* only DSQL has it, and the server is PostgreSQL */
};

struct sql_command {
    const char *text; /* as the server is to get it */
    size_t line;
    enum sql_kind kind;
    bool outside;        /* DDL that PostgreSQL will not run inside a transaction */
    bool lasting;        /* it makes a setting that outlasts the transaction */
    bool computes;       /* it may write far more than its text and its count of rows show */
    const char *indexed; /* for CREATE INDEX, the table's name */
};

/* Set the first three fields, and zero the rest. */
struct sql_script {
    bool dsql_rules;
    bool aurora;
    int server_version; /* PostgreSQL's major one, or 0; one above the parser's judges syntax itself
                         */

    const struct sql_command *commands;
    size_t count;
    size_t bad_line; /* after TALLY_INVALID */

    /* Private. */
    struct buffer storage;
    struct arena arena;
};

/* Errors: TALLY_INVALID for text that is not UTF-8, bad syntax, a statement that begins or ends a
 * transaction, and with `dsql_rules` what DSQL rejects. The free follows in any case. */
tally_status sql_script_read(struct sql_script *script, struct slice text, struct call *call);
void sql_script_free(struct sql_script *script);

/* The number of line ends from `from` up to `to`. */
size_t sql_lines_between(const char *from, const char *to);

#endif
