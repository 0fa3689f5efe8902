/* The SQL that Aurora DSQL rejects. */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_RULES_H
#define TALLY_SQLTOOLS_DSQL_RULES_RULES_H

#include "base/vector.h"
#include "sqltools/dsql_rules/tree.h"

/* What a statement's text says and its tree does not. */
struct sql_wording {
    bool async;     /* ASYNC, which was taken out before it was parsed */
    bool has_using; /* USING; an index's tree names btree with or without it */
};

struct sql_violation {
    const char *what;
    const char *instead;
    size_t offset; /* in the statement's text */
};

typedef VECTOR(struct sql_violation) sql_violations;

/* Adds each place where the statement breaks a rule. */
void sql_rules_check(const struct sql_node *statement, struct sql_wording wording,
                     sql_violations *violations);

/* Whether the body of a function or DO block has one of `words`, followed by one of `then` unless
 * that is NULL. */
bool sql_body_has(const struct sql_node *routine, const char *words, const char *then);

#endif
