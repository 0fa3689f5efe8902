/* An announcement lists (tag, type) pairs of a large transaction's batch that have no lock. It
 * tells readers what a lock would, and keeps nobody out, so many pairs share an item. Its data is:
 *
 *     for each tag:
 *         varint  its term
 *         varint  how many types follow
 *         2 bytes for each, its fingerprint (see write_set.h), the low byte first
 *     u64  XXH3-64 of all the above, seeded with the id of the transaction
 *
 * The top bits of a tag's term choose a shard, so a reader fetches only a small part of them. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_ANNOUNCEMENT_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_ANNOUNCEMENT_H

#include "engines/dynamodb/format/layout.h"

#define ANNOUNCEMENT_SHARD_BITS 7
#define ANNOUNCEMENT_SHARDS (1 << ANNOUNCEMENT_SHARD_BITS)

/* The partition in which the transaction announces the tag. */
static inline struct address announcement_partition(uint64_t txn, uint64_t tag)
{
    return (struct address){.kind = ITEM_ANNOUNCEMENT,
                            .generation = tag >> (64 - ANNOUNCEMENT_SHARD_BITS),
                            .major = txn};
}

/* Adds the items for `pairs`, which are the sorted addresses that their locks would have, to the
 * transaction's `layout`. */
tally_status announcement_lay_out(struct layout *layout, uint64_t batch_number,
                                  const address_vector *pairs, struct call *call);

/* Verifies an announcement, and gives `take` each of its pairs. */
typedef void announcement_take_fn(void *context, uint64_t tag, uint16_t type);
tally_status announcement_decode(const struct item *item, announcement_take_fn *take, void *context,
                                 struct call *call);

#endif
