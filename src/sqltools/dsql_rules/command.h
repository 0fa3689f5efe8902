/* One statement, and what must be known of it to run it. */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_COMMAND_H
#define TALLY_SQLTOOLS_DSQL_RULES_COMMAND_H

#include "sqltools/dsql_rules/tree.h"

enum sql_kind {
    SQL_KIND_READ,
    SQL_KIND_WRITE,
    SQL_KIND_SETTING,
    SQL_KIND_DDL,
    SQL_KIND_SKIPPED, /* it is not sent, such as what only DSQL has when the server is PostgreSQL */
    SQL_KIND_BEGIN,   /* these two occur only in files */
    SQL_KIND_COMMIT
};

struct sql_command {
    const char *text; /* as the server is to get it */
    size_t line;
    enum sql_kind kind;
    bool async;    /* on DSQL it starts a job */
    bool outside;  /* PostgreSQL will not run it inside a transaction */
    bool computes; /* it may write far more than its text and its count of rows show */
    bool copies;   /* the rows that it writes may hold values that are not in its text */

    /* If it makes a setting: a statement that makes it for the session. */
    const char *setting;
    bool local; /* its own ends with the transaction */

    const char *enum_value; /* that it adds to a type, or NULL */

    /* For CREATE INDEX and ALTER TABLE; otherwise NULL. */
    const char *table;
    const char *table_schema;        /* or "" */
    const char *dropped_columns;     /* a name on each line, or "" */
    const char *dropped_constraints; /* likewise */
    bool indexes;                    /* it is CREATE INDEX */
    bool unnamed; /* the server names its index or constraint, so a repeat would make another */
};

/* Fills in all but `text`, `line` and `async`. False if memory runs out. */
bool sql_command_describe(struct sql_command *command, const struct sql_node *statement,
                          struct arena *arena);

#endif
