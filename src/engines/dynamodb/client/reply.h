/* DynamoDB's replies: their JSON as a tree, and what each means for the request. Nothing here
 * trusts its input or touches the network. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_REPLY_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_REPLY_H

#include "base/arena.h"
#include "base/buffer.h"

enum node_kind { NODE_OTHER, NODE_OBJECT, NODE_ARRAY, NODE_TEXT, NODE_NUMBER, NODE_BYTES };

struct node {
    enum node_kind kind;
    const char *name;         /* within its object, or "" */
    struct slice value;       /* text and numbers end with NUL; a string named "B" is decoded */
    const struct node *first; /* of its members */
    const struct node *next;
};

/* All of these take NULL, and then give NULL, "" or false. */
const struct node *node_get(const struct node *object, const char *name);
const struct node *node_first(const struct node *parent);
const char *node_text(const struct node *node);

/* The attributes of an item, or the members of a map, by their DynamoDB type. */
const char *attribute_text(const struct node *item, const char *name);
struct slice attribute_bytes(const struct node *item, const char *name); /* empty if missing */
const struct node *attribute_map(const struct node *item, const char *name);
bool attribute_u64(const struct node *item, const char *name, uint64_t *value);
bool attribute_i64(const struct node *item, const char *name, int64_t *value);

/* The size by which DynamoDB bills an item. */
size_t node_item_size(const struct node *item);

enum verdict {
    VERDICT_NONE = 0,
    VERDICT_DONE,
    VERDICT_REFUSED,    /* a condition failed */
    VERDICT_TRANSIENT,  /* not applied: throttled, or in a transaction's way */
    VERDICT_DOUBTFUL,   /* perhaps applied, now or later */
    VERDICT_STALE_KEYS, /* not applied: the credentials have expired or are unknown */
    VERDICT_NO_TABLE,
    VERDICT_TABLE_EXISTS,
    VERDICT_MALFORMED, /* the request does not fit the table */
    VERDICT_DENIED,    /* not applied: the caller lacks the permission */
    VERDICT_FAILED
};

/* Starts zeroed. Everything in it lives in its arena. */
struct reply {
    enum verdict verdict;
    const struct node *root; /* NULL if the body is not a JSON object */
    const char *error;       /* the exception's name or a cancellation's code, or "" */
    const char *detail;      /* the service's own words, or "" */
    struct arena arena;
};

/* Replaces `reply` with the meaning of an HTTP status and body. False when memory runs out. */
bool ddb_reply_parse(struct reply *reply, int http_status, struct slice body);
void ddb_reply_free(struct reply *reply);

#endif
