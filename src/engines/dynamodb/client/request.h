/* One request to DynamoDB: its body as it is written, its reply, and its cost. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_REQUEST_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_REQUEST_H

#include <inttypes.h>

#include "engines/dynamodb/client/keys.h"

#define READ_UNIT_BYTES (4 * KIB)
#define WRITE_UNIT_BYTES KIB

enum operation {
    GET_ITEM,
    PUT_ITEM,
    UPDATE_ITEM,
    DELETE_ITEM,
    QUERY,
    SCAN,
    BATCH_GET_ITEM,
    BATCH_WRITE_ITEM,
    TRANSACT_GET_ITEMS,
    TRANSACT_WRITE_ITEMS,
    CREATE_TABLE,
    DESCRIBE_TABLE,
    CONDITION_CHECK /* only as an action of a transaction */
};

struct request {
    struct buffer body;
    char closers[12]; /* the brackets that end what is open in the body */
    size_t depth;
    const char *table;
    const char *prefix; /* of its partition keys */
    size_t put_units;   /* the write units of the items that it puts, as far as they are counted */
    enum operation operation;
    bool urgent; /* others wait for it, so it backs off less than they do */

    /* Out. */
    bool in_doubt; /* a copy that got no clear answer may have been applied, or may be yet */
    struct reply reply;
};

/* Ends the objects and arrays of the body until `depth` are left open. */
void ddb_close_to(struct request *request, size_t depth);

static inline bool ddb_refused(const struct request *request)
{
    return request->reply.kind == REPLY_REFUSED;
}

/* The item that was read, that a write returned, or that refused a write. NULL if there is none. */
const struct node *ddb_item(const struct request *request);

/* The capacity units of the latest reply: what the service states, but at least what the sizes of
 * the items give. It states none for a refusal, which it bills, and emulators ignore sizes. */
double ddb_units(const struct request *request, bool writes);

void ddb_free(struct request *requests, size_t count);

#endif
