/* Requests to one table: signed, sent side by side, retried and costed.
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
    char table[MAX_TABLE_ARN_BYTES + 1];                        /* as requests name it */
    char prefix[MAX_NAMESPACE_BYTES + 2];                       /* of partition keys: see keys.h */
    char store[MAX_TABLE_ARN_BYTES + MAX_NAMESPACE_BYTES + 32]; /* as messages name it */
    _Atomic int64_t clock_offset_us; /* for signatures: from the wall clock to the service's */
    struct service_clock clock;      /* for leases */
    _Atomic int64_t denied_until_us;
};

static inline bool ddb_has_namespace(const struct client *client)
{
    return client->prefix[0] != '\0';
}

/* Sets `aws`, which the caller closes, and the names. It sends nothing. */
tally_status ddb_client_open(struct client *client, const struct dynamodb_url *url,
                             struct call *call);

/* Ends the bodies, and sends until each request is done or refused: TALLY_OK.
 * Errors: TALLY_BUSY       the timeout ran out.
 *         TALLY_NOT_READY  there is no such table. */
tally_status ddb_send(struct client *client, struct request *requests, size_t count,
                      struct call *call);

/* Whether the service has lately denied this client a write. */
bool ddb_is_read_only(const struct client *client);

uint64_t ddb_new_id(const struct client *client);

#endif
