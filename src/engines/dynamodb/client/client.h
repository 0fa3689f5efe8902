/* Requests to one table: written as JSON, signed, sent side by side, retried and costed.
 *
 * A request whose outcome is in doubt is sent again as it is. So every write of this engine is
 * harmless when it arrives twice or late, and its sender knows that a refusal may be the work of
 * its own first copy. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_CLIENT_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_CLIENT_H

#include "aws/aws.h"
#include "engines/dynamodb/client/clock.h"
#include "engines/dynamodb/client/request.h"
#include "engines/dynamodb/client/url.h"

#define MAX_PARALLEL_REQUESTS 64
#define MAX_TRANSACTION_ITEMS 100

struct client {
    const struct host *host;
    struct aws *aws;
    char table[MAX_TABLE_ARN_BYTES + 1]; /* as requests name it */
    _Atomic int64_t clock_offset_us;     /* for signatures: from the wall clock to the service's */
    struct service_clock clock;          /* for leases */
    _Atomic int64_t denied_until_us;
};

/* Sets `aws`, which the caller closes, and `table`. It sends nothing. */
tally_status ddb_client_open(struct client *client, const struct dynamodb_url *url,
                             struct call *call);

/* Opens the body with what every such request has: the table, a strongly consistent read, the
 * stored item on a refusal. Whatever is put after that starts with a comma. */
void ddb_start(struct request *request, const struct client *client, enum operation operation);

/* The same for an operation on one item, with its key. A PutItem's "Item" is left open. */
void ddb_start_at(struct request *request, const struct client *client, enum operation operation,
                  const struct address *address);

/* Ends the bodies, and sends until each request is done or refused: TALLY_OK.
 * Errors: TALLY_BUSY       the timeout ran out.
 *         TALLY_NOT_READY  there is no such table. */
tally_status ddb_send(struct client *client, struct request *requests, size_t count,
                      struct call *call);

/* Whether the service has lately denied this client a write. */
bool ddb_is_read_only(const struct client *client);

uint64_t ddb_new_id(const struct client *client);

#endif
