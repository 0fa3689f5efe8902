/* A handle's memory of events and index blocks that were read and verified. Only an erasure changes
 * either, so it outlasts SQLite's own caches, which any commit empties. Any number of threads may
 * use it. */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_CACHE_H
#define TALLY_ENGINES_EMBEDDED_LOG_CACHE_H

#include "base/buffer.h"

#define CACHE_ITEM_BYTES (8 * KIB) /* bigger ones are not kept */

/* An event's key is its position. An index block's is random, with this bit set. */
#define CACHE_BLOCK_BIT (UINT64_C(1) << 63)

/* NULL when memory runs out. It takes memory from the system as it fills. */
struct cache *cache_new(size_t size_mib);
void cache_free(struct cache *cache);

/* The cache as one transaction may use it. It holds only what was read under the highest count of
 * erasures that it has been shown. To a view with a lower count, or with no cache, it is empty. */
struct cache_view {
    struct cache *cache;
    uint64_t erasures;
};

/* Wipes the cache if that count is new to it. */
struct cache_view cache_view_of(struct cache *cache, uint64_t erasures);

/* Copies up to `capacity` bytes of the item, from `offset` on, and gives their number: 0 if it is
 * not there. */
size_t cache_get(struct cache_view view, uint64_t key, size_t offset, uint8_t *bytes,
                 size_t capacity);

void cache_put(struct cache_view view, uint64_t key, struct slice item);

#endif
