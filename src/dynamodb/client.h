/* Requests to one table: written as JSON, signed, sent side by side, repeated and paid for.
 *
 * A request whose fate is in doubt is sent again as it is. So every write of this engine is
 * harmless when it arrives twice or late, and its sender knows that a refusal may be the work of
 * its own first copy. */
#ifndef TALLY_DYNAMODB_CLIENT_H
#define TALLY_DYNAMODB_CLIENT_H

#include <inttypes.h>

#include "aws/aws.h"
#include "dynamodb/keys.h"

#define MAX_PARALLEL_REQUESTS 64
#define MAX_TRANSACTION_ITEMS 100
#define MAX_TABLE_NAME_BYTES 255

struct client {
    const struct host *host;
    struct aws *aws;
    char table[MAX_TABLE_NAME_BYTES + 1];
    _Atomic int64_t clock_offset_us; /* from this machine's wall clock to the service's */
};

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
    DESCRIBE_TABLE
};

struct request {
    struct buffer body;
    size_t put_units; /* the write units of the items that it puts, as far as they are counted */
    enum operation operation;
    bool urgent; /* others wait for it, so it backs off less than they do */

    /* Out. */
    bool in_doubt; /* a copy that got no clear answer may have been applied, or may be yet */
    struct reply reply;
};

/* Opens the body with what every such request has: the table, a strongly consistent read, the
 * stored item on a refusal. Whatever is put after that starts with a comma. */
void ddb_start(struct request *request, const struct client *client, enum operation operation);

/* The same for an operation on one item, with its key. A PutItem's "Item" is left open. */
void ddb_start_at(struct request *request, const struct client *client, enum operation operation,
                  const struct address *address);

/* Adds JSON that is written with ' for ". The arguments must not hold a user's text. */
void ddb_put(struct request *request, const char *format, ...) PRINTF_LIKE(2);

/* Formats for the values of numbers and ids. */
#define AS_U64 "{'N':'%" PRIu64 "'}"
#define AS_I64 "{'N':'%" PRId64 "'}"
#define AS_ID "{'S':'%s'}"

void ddb_put_bytes(struct request *request, struct slice bytes);
void ddb_put_key(struct request *request, const struct address *address); /* without braces */

/* Ends the bodies, and sends until each request is done or refused: TALLY_OK.
 * Errors: TALLY_BUSY       the timeout ran out.
 *         TALLY_NOT_READY  there is no such table. */
tally_status ddb_send(struct client *client, struct request *requests, size_t count,
                      struct call *call);

/* Sends one write that has an outcome to report: a cancellation is heeded only while the write has
 * certainly not been applied. */
tally_status ddb_send_write(struct client *client, struct request *request, struct call *call);

static inline bool ddb_refused(const struct request *request)
{
    return request->reply.verdict == VERDICT_REFUSED;
}

/* The item that was read, that a write returned, or that refused a write. NULL if there is none. */
const struct node *ddb_item(const struct request *request);

void ddb_free(struct request *requests, size_t count);

/* The time by the service's clock, as nearly as is known. */
int64_t ddb_wall_us(const struct client *client);

uint64_t ddb_new_id(const struct client *client);

/* Starts a call that cannot be cancelled, for a write that must be seen through. Its end hands the
 * cost to `outer`, and the message too unless `status` is TALLY_OK. It returns `status`. */
void ddb_aside_begin(struct call *aside, const struct call *outer, int64_t timeout_us);
tally_status ddb_aside_end(const struct call *aside, tally_status status, struct call *outer);

#endif
