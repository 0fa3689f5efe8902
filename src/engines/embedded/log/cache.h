/* A handle's memory of events and index blocks that were read and verified. Only an erasure changes
 * either, so it outlasts SQLite's own caches, which any commit empties. It takes memory as it
 * fills. Any number of threads may use it. */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_CACHE_H
#define TALLY_ENGINES_EMBEDDED_LOG_CACHE_H

#include <stdatomic.h>

#include "base/buffer.h"

#define CACHE_ITEM_BYTES (8 * KIB) /* bigger ones are not kept */

/* An event's key is its position. An index block's is random, with the first of these bits set.
 * Those of leaf.c have only the second. */
#define CACHE_BLOCK_BIT (UINT64_C(1) << 63)
#define CACHE_TREE_BIT (UINT64_C(1) << 62)

/* What caches may take: so much each, and beyond that what they can get of a share for them all. */
struct cache_budget {
    size_t own_bytes; /* at least 1 MiB */
    size_t shared_bytes;
    _Atomic size_t taken_bytes; /* of the shared ones */
};

/* The default for a process that may use so much memory. */
void cache_budget_init(struct cache_budget *budget, uint64_t memory_bytes);

/* NULL when memory runs out. The budget outlives the cache. */
struct cache *cache_new(struct cache_budget *budget);
void cache_free(struct cache *cache);

/* Whether it could grow to hold items of so many bytes. */
bool cache_could_hold(const struct cache *cache, uint64_t bytes);

/* The cache as one transaction may use it. It holds only what was read under the highest count of
 * erasures that it has been shown. To a view with a lower count, or with no cache, it is empty. */
struct cache_view {
    struct cache *cache;
    uint64_t erasures;
    bool spares_shared; /* what is put through it takes none of the shared bytes */
};

/* Wipes the cache if that count is new to it. */
struct cache_view cache_view_of(struct cache *cache, uint64_t erasures);

/* Shows the item to `use`, if it is there. That must be quick, and must not use the cache. */
bool cache_use(struct cache_view view, uint64_t key, void (*use)(void *context, struct slice item),
               void *context);

/* Copies up to `capacity` bytes of the item, from `offset` on, and gives their number: 0 if it is
 * not there. */
size_t cache_get(struct cache_view view, uint64_t key, size_t offset, uint8_t *bytes,
                 size_t capacity);

/* Has the processor fetch that part of those items side by side, and not wait for each in turn. */
void cache_prefetch(struct cache_view view, const uint64_t *keys, size_t count, size_t offset,
                    size_t size);

void cache_put(struct cache_view view, uint64_t key, struct slice item);

#endif
