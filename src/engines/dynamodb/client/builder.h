/* Writes the bodies of requests. An action on one item is described by a struct:
 *
 *     struct action action = {.operation = UPDATE_ITEM,
 *                             .key = address,
 *                             .update = "SET v = v + :count",
 *                             .condition = "attribute_not_exists(o.#id)",
 *                             .values = {value_u64(":count", count), value_id("#id", id)}};
 *
 * It becomes a request of its own, or a part of a batch or a transaction. Every read is strongly
 * consistent, and a refused write of one item returns the item that refused it. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_BUILDER_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_BUILDER_H

#include "engines/dynamodb/client/client.h"

#define MAX_ACTION_VALUES 16

enum value_type {
    VALUE_ABSENT = 0,
    VALUE_U64,
    VALUE_I64,
    VALUE_ID,
    VALUE_TEXT,
    VALUE_BYTES,
    VALUE_MAP
};

/* A named value, which borrows what it points to. */
struct value {
    const char *name;
    enum value_type type;
    bool failed;      /* it was made from a buffer that ran out of memory */
    uint64_t number;  /* or the size of `data` */
    const void *data; /* text, bytes, or the members of a map */
};

static inline struct value value_u64(const char *name, uint64_t number)
{
    return (struct value){.name = name, .type = VALUE_U64, .number = number};
}

static inline struct value value_i64(const char *name, int64_t number)
{
    return (struct value){.name = name, .type = VALUE_I64, .number = (uint64_t)number};
}

static inline struct value value_id(const char *name, uint64_t id)
{
    return (struct value){.name = name, .type = VALUE_ID, .number = id};
}

static inline struct value value_text(const char *name, const char *text)
{
    return (struct value){.name = name, .type = VALUE_TEXT, .data = text};
}

static inline struct value value_bytes(const char *name, struct slice bytes)
{
    return (struct value){
        .name = name, .type = VALUE_BYTES, .number = bytes.size, .data = bytes.bytes};
}

static inline struct value value_buffer(const char *name, const struct buffer *buffer)
{
    struct value value = value_bytes(name, buffer_slice(buffer));
    value.failed = buffer->failed;
    return value;
}

static inline struct value value_map(const char *name, const struct value *members, size_t count)
{
    return (struct value){.name = name, .type = VALUE_MAP, .number = count, .data = members};
}

static inline struct value value_if(bool present, struct value value)
{
    return present ? value : (struct value){0};
}

struct action {
    enum operation operation; /* GET_ITEM, PUT_ITEM, UPDATE_ITEM, DELETE_ITEM or CONDITION_CHECK */
    struct address key;
    struct value attributes[MAX_ACTION_VALUES]; /* of the item that is put, besides its key */
    const char *update;
    const char *condition; /* or NULL */

    /* What ":name" and "#name" stand for in the two expressions; the second kind is an id or a
     * text. Those that neither expression mentions are left out, as DynamoDB requires. */
    struct value values[MAX_ACTION_VALUES];

    bool omits_item; /* an update that need not return the new item */
    bool urgent;     /* see struct request */
};

#define IF_ABSENT "attribute_not_exists(PK)"

/* Makes `request`, which need not be initialised, from one action. */
void ddb_build(struct request *request, const struct client *client, const struct action *action);

/* Makes a request about the table, or an empty batch or transaction for ddb_add. */
void ddb_begin(struct request *request, const struct client *client, enum operation operation);
void ddb_add(struct request *request, const struct action *action);

/* One page of a Query, or of a Scan if it has no condition. */
struct page_request {
    const char *condition;         /* over :p, the partition of `from`, and the sort keys... */
    const struct address *from;    /* ...:a... */
    const struct address *through; /* ...and :z */
    bool backwards;
    uint64_t limit;         /* or 0 */
    struct slice start_key; /* the partition and sort keys to go on after, each with its NUL */
};

void ddb_build_page(struct request *request, const struct client *client,
                    const struct page_request *page);

/* Builds and sends. The caller frees `request` whatever the status; with NULL, the reply is dropped
 * and a refusal goes unnoticed. */
tally_status ddb_perform(struct client *client, const struct action *action,
                         struct request *request, struct call *call);

/* Reads two items as of one moment. Each of `items` is NULL or part of `request`, which the caller
 * frees whatever the status. */
tally_status ddb_get_pair(struct client *client, const struct action gets[2],
                          struct request *request, const struct node *items[2], struct call *call);

#endif
