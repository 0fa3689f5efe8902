/* Keeps migrations from dropping, emptying or altering Tally's tables. */
#ifndef TALLY_SQLTOOLS_MIGRATE_PROTECT_H
#define TALLY_SQLTOOLS_MIGRATE_PROTECT_H

#include "sqltools/migrate/history.h"

/* TALLY_INVALID if the statement would, as far as its text shows. `statement` may be NULL. */
tally_status sql_protect_check(const struct sql_history *history, const struct sql_command *command,
                               const struct sql_node *statement, struct call *call);

/* What functions and dynamic SQL do shows only when they run. So on PostgreSQL a transaction
 * notes the state of the tables before a file's statements, and compares it before the commit. */
struct sql_table_state {
    const char *tables;
    const char *state;
};

tally_status sql_protect_note(struct sql_table_state *state, struct sql_connection *connection,
                              struct arena *arena);

/* TALLY_INVALID if it has changed. */
tally_status sql_protect_compare(const struct sql_table_state *state,
                                 struct sql_connection *connection);

#endif
