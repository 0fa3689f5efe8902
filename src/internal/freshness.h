/* For a caller that reads ahead of its own user, as the Node package does, and must not pass on
 * what has been erased meanwhile. Its functions follow the public conventions. */
#ifndef TALLY_INTERNAL_FRESHNESS_H
#define TALLY_INTERNAL_FRESHNESS_H

#include <tally/tally.h>

/* Events may be passed on for `trust_us`. Then it must be renewed, and if the count of erasures is
 * another, they must be read anew. */
struct freshness {
    uint64_t erasures;
    int64_t trust_us;
};

/* Of the event that a cursor or subscription has just lent, and of all after it, from now on. */
struct freshness freshness_of(const tally_event *event);

/* Its time counts from the start of the call. */
tally_status freshness_renew(tally_store *store, struct freshness *freshness, tally_call *call);

#endif
