/* Waiting for other writers, and bringing those that have gone quiet to an end. Settling is safe at
 * any time; a lease only says when it is polite. */
#ifndef TALLY_DYNAMODB_SETTLE_H
#define TALLY_DYNAMODB_SETTLE_H

#include "base/backoff.h"
#include "dynamodb/sequence.h"

/* Decides a small append for good, and leaves its entry open. `*committed` is set as soon as that
 * is known, but the entry may be closed only after TALLY_OK. */
tally_status settle_small(struct dynamodb *db, uint64_t generation, const struct entry *entry,
                          bool *committed, struct call *call);

/* Looks the transactions up, and aborts those whose lease has run out. */
tally_status settle_transactions(struct dynamodb *db, struct fates *fates, struct call *call);

/* Closes those of `*entries` that have ended or whose lease has run out, and takes them out of the
 * set. It sends nothing for small entries within their lease. */
tally_status settle_entries(struct dynamodb *db, const struct snapshot *snapshot,
                            entry_set *entries, struct call *call);

struct backoff settle_backoff(const struct call *call);

/* Waits until at least one of `*entries` is closed, and takes all that are out of the set. */
tally_status settle_await(struct dynamodb *db, const struct snapshot *snapshot, entry_set *entries,
                          struct backoff *backoff, struct call *call);

#endif
