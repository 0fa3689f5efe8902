/* Notes of doubt. Large appends and imports put their items with no condition, so a copy of a
 * request that got no clear answer may still arrive, and would undo an erasure. Nothing can refuse
 * it but the service, once its signature has expired. So before it commits, such a writer notes
 * when that was sent, and no erasure touches its items until then.
 *
 *     w  the service's time after the last such request, in microseconds */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_DOUBT_H
#define TALLY_ENGINES_DYNAMODB_WRITE_DOUBT_H

#include "engines/dynamodb/client/builder.h"

/* DynamoDB refuses a signature after 15 minutes. The rest allows for the signer's clock. */
#define DOUBT_US (20 * 60 * SECOND_US)

/* `txn` is 0 for an import. */
tally_status doubt_note(struct client *client, uint64_t generation, uint64_t txn,
                        struct call *call);

/* The writer whose doubt was last found to be over. Starts zeroed. */
struct doubt_memo {
    bool known;
    uint64_t txn;
    bool noted; /* it left a note */
};

/* For the writer of a chunk that is no fence.
 * Errors: TALLY_BUSY  its requests may still arrive. */
tally_status doubt_require_over(struct client *client, uint64_t generation, uint64_t txn,
                                struct doubt_memo *memo, struct call *call);

#endif
