/* The SQL that Aurora DSQL rejects. */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_RULES_H
#define TALLY_SQLTOOLS_DSQL_RULES_RULES_H

#include "sqltools/dsql_rules/tree.h"

/* TALLY_INVALID, naming the alternative, if the statement breaks a rule. `*offset` is then the
 * place in its text. `async` tells that ASYNC was taken out before it was parsed. */
tally_status sql_rules_check(const struct sql_node *statement, bool async, size_t *offset,
                             struct call *call);

/* Whether the body of a function or DO block has one of `words`, followed by one of `then` unless
 * that is NULL. */
bool sql_body_has(const struct sql_node *routine, const char *words, const char *then);

#endif
