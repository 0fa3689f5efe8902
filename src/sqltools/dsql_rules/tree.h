/* A statement's syntax tree, from PostgreSQL's own parser. The names are those of pg_query.proto.
 */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_TREE_H
#define TALLY_SQLTOOLS_DSQL_RULES_TREE_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/call.h"

/* The elements of a list are siblings that all have the list's name. */
struct sql_node {
    const char *name;
    const char *value; /* of a leaf, as text; else NULL */
    struct sql_node *parent;
    struct sql_node *first;
    struct sql_node *next;

    /* Private. */
    struct sql_node *last;
    const char *key;
};

/* Parses one statement into `arena`, and gives its node, such as "CreateStmt".
 * Errors: TALLY_INVALID, with `*where` at the fault. */
tally_status sql_tree_parse(const char *text, struct arena *arena,
                            const struct sql_node **statement, const char **where,
                            struct call *call);

/* Any JSON as such a tree, or TALLY_INVALID. */
tally_status sql_tree_of_json(struct slice json, struct arena *arena, const struct sql_node **root,
                              struct call *call);

/* Whether the node's name is one of `names`. */
bool sql_node_is(const struct sql_node *node, const char *names);

/* The node after `node` in a walk through all of `root`, or NULL. */
const struct sql_node *sql_node_after(const struct sql_node *node, const struct sql_node *root);

/* The first node down a path such as "typeName.names.String.sval" whose value is one of `values`
 * (see sql_word_in), or is anything if that is NULL. NULL if there is none, or no `node`. */
const struct sql_node *sql_node_find(const struct sql_node *node, const char *path,
                                     const char *values);

static inline bool sql_node_has(const struct sql_node *node, const char *path, const char *values)
{
    return sql_node_find(node, path, values) != NULL;
}

/* The value of the first node down the path, or "". */
const char *sql_node_value(const struct sql_node *node, const char *path);

/* The argument of the option `name` in a statement's list of options, or NULL. */
const struct sql_node *sql_node_option(const struct sql_node *node, const char *name);

#endif
