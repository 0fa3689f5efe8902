/* Removing the terms of erased tags, and the copies of erased events, from the items that hold
 * them. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_UNINDEX_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_UNINDEX_H

#include "engines/dynamodb/read/chunk_set.h"
#include "query/postings.h"

/* Takes the postings out of their blocks, and deletes those that are then empty. A block keeps its
 * key, since a reader that is paging through them could miss one that moved. */
tally_status unindex_postings(struct client *client, uint64_t generation,
                              const struct posting_list *dropped, size_t count, struct call *call);

/* What a chunk's edit means for the copies of its events. Starts zeroed. */
struct stale_copies {
    struct postings postings; /* those that may have one of an event that changes */
    struct buffer counts;     /* the `copies` of the chunk's item once they are gone */
};

/* `edited` is what is to replace the bytes of `chunk`, whose item is `item`. */
tally_status unindex_find_copies(const struct item *item, const struct loaded_chunk *chunk,
                                 struct slice edited, struct stale_copies *stale,
                                 struct call *call);

void stale_copies_free(struct stale_copies *stale);

/* Takes the copies out of the postings, which stay. */
tally_status unindex_copies(struct client *client, uint64_t generation,
                            const struct posting_list *stale, size_t count, struct call *call);

/* Puts in `out` the fence's list without the posting blocks of those terms. */
tally_status unindex_list(const struct item *fence, const struct postings *dropped,
                          struct buffer *out, struct call *call);

/* Where the fence of some chunks is. Starts zeroed. */
struct known_fence {
    uint64_t chunk; /* the first position of the last of those chunks */
    uint64_t fence; /* or 0 if they have none, as in an import */
};

/* Does unindex_list to the stored fence of a chunk that has no transaction and is no fence. Chunks
 * come in rising order. */
tally_status unindex_fence(struct client *client, const struct address *chunk,
                           const struct postings *dropped, struct known_fence *known,
                           struct call *call);

#endif
