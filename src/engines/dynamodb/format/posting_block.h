/* A posting block lists the events of one reservation that have one term. Its format is permanent:
 *
 *     for each event, in rising order:
 *         varint  its position, less that of the one before
 *         varint  its position, less the first of its chunk
 *         [0]     if it has a copy, which format 1 never has
 *         varint  the size of that chunk, in started units of 4 KiB
 *         2 bytes the fingerprint of its type (see write_set.h), the low byte first
 *         [record] the copy: the event as its chunk has it
 *     u64  XXH3-64 of all the above, seeded with the term
 *
 * Its key has the last of these positions. So a read from any position upwards, which is what
 * conditions and subscriptions do, is a single range of keys. An erasure that removes the last
 * leaves the key as it is. An overflow block is the same under a type's second key.
 *
 * A copy saves a reader the chunk. It never changes: an erasure removes it before it changes the
 * chunk. The chunk's item counts the copies of each event, so that tally_check can verify them. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_POSTING_BLOCK_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_POSTING_BLOCK_H

#include "engines/dynamodb/client/bulk.h"

struct posting {
    uint64_t position;
    uint64_t chunk;    /* its first position */
    uint64_t txn;      /* that of the posting block's item */
    struct slice copy; /* its encoded record, or empty */
    uint32_t chunk_units;
    uint16_t type;
    bool visible; /* set by a reader, from the status of `txn` */
};

typedef VECTOR(struct posting) posting_vector;

/* `previous` is the position of the posting before, or 0. The caller adds the checksum. */
void posting_block_put(struct buffer *out, const struct posting *posting, uint64_t previous);

/* Verifies a posting block, and adds its postings to `postings`. They borrow their copies. */
tally_status posting_block_decode(const struct item *posting_block, posting_vector *postings,
                                  struct call *call);

#endif
