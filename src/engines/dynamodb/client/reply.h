/* DynamoDB's replies: their JSON as a tree, and what each means for the request. Nothing here
 * trusts its input or touches the network. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_REPLY_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_REPLY_H

#include "json/tree.h"

/* The attributes of an item, or the members of a map, by their DynamoDB type. They take NULL. */
const char *attribute_text(const struct node *item, const char *name);
struct slice attribute_bytes(const struct node *item, const char *name); /* empty if missing */
const struct node *attribute_map(const struct node *item, const char *name);
bool attribute_u64(const struct node *item, const char *name, uint64_t *value);
bool attribute_i64(const struct node *item, const char *name, int64_t *value);

/* The size by which DynamoDB bills an item. */
size_t node_item_size(const struct node *item);

enum reply_kind {
    REPLY_NONE = 0,
    REPLY_DONE,
    REPLY_REFUSED,           /* a condition failed */
    REPLY_TRANSIENT,         /* not applied: throttled, or in a transaction's way */
    REPLY_IN_DOUBT,          /* perhaps applied, now or later */
    REPLY_STALE_CREDENTIALS, /* not applied: the credentials have expired or are unknown */
    REPLY_NO_TABLE,
    REPLY_TABLE_EXISTS,
    REPLY_MALFORMED, /* the request does not fit the table */
    REPLY_DENIED,    /* not applied: the caller lacks the permission */
    REPLY_FAILED
};

/* Starts zeroed. Everything in it lives in its arena. */
struct reply {
    enum reply_kind kind;
    const struct node *root; /* NULL if the body is not a JSON object */
    const char *error;       /* the exception's name or a cancellation's code, or "" */
    const char *detail;      /* the service's own words, or "" */
    struct arena arena;
};

/* Replaces `reply` with the meaning of an HTTP status and body. False when memory runs out. */
bool ddb_reply_parse(struct reply *reply, int http_status, struct slice body);
void ddb_reply_free(struct reply *reply);

/* Whether it cancels a transaction that found an item in the middle of another. */
bool ddb_reply_met_transaction(const struct reply *reply);

#endif
