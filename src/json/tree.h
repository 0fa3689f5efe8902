/* A whole JSON text as a tree, for replies and small files. Numbers keep their digits. */
#ifndef TALLY_JSON_TREE_H
#define TALLY_JSON_TREE_H

#include <tally/tally.h>

#include "base/arena.h"
#include "base/buffer.h"

enum node_kind { NODE_LITERAL, NODE_OBJECT, NODE_ARRAY, NODE_TEXT, NODE_NUMBER, NODE_BYTES };

struct node {
    enum node_kind kind;
    const char *name;         /* within its object, or "" */
    struct slice value;       /* it ends with NUL */
    const struct node *first; /* of its members */
    const struct node *next;
};

/* The tree lives in `arena`. Strings named `base64_name`, which may be NULL, are decoded.
 * Errors: TALLY_INVALID or TALLY_NO_MEMORY, and `*root` is NULL. */
tally_status node_parse(struct slice json, const char *base64_name, struct arena *arena,
                        const struct node **root);

/* All of these take NULL, and then give NULL or "". */
const struct node *node_get(const struct node *object, const char *name);
const struct node *node_first(const struct node *parent);
const char *node_text(const struct node *node); /* of a string or a number */

#endif
