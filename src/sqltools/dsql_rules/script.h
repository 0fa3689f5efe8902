/* A user's SQL, cut into statements and checked. It needs no connection. */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_SCRIPT_H
#define TALLY_SQLTOOLS_DSQL_RULES_SCRIPT_H

#include "base/buffer.h"
#include "base/vector.h"
#include "sqltools/dsql_rules/command.h"

/* What makes a script a migration file. It may then begin and commit transactions, and the reading
 * goes on after a fault. */
struct sql_file_hooks {
    /* A further check of each statement, whose tree is NULL if only the server can parse it.
     * TALLY_INVALID is a fault. */
    tally_status (*check)(void *context, struct sql_command *command,
                          const struct sql_node *statement, struct call *call);
    void (*fault)(void *context, size_t line, const char *cause);
    void *context;
};

/* Set the first four fields, and zero the rest. */
struct sql_script {
    bool dsql_rules;
    bool aurora;
    int server_version; /* PostgreSQL's major one, or 0; one above the parser's checks syntax itself
                         */
    const struct sql_file_hooks *file; /* or NULL */

    const struct sql_command *commands;
    size_t count;
    size_t bad_line; /* after TALLY_INVALID */

    /* Private. */
    VECTOR(struct sql_command) storage;
    struct arena arena;
};

/* Errors: TALLY_INVALID for text that is not UTF-8, bad syntax, a statement that begins or ends a
 * transaction, and with `dsql_rules` what DSQL rejects. A file's faults go to its hook instead.
 * The free follows in any case. */
tally_status sql_script_read(struct sql_script *script, struct slice text, struct call *call);
void sql_script_free(struct sql_script *script);

/* The number of line ends from `from` up to `to`. */
size_t sql_lines_between(const char *from, const char *to);

#endif
