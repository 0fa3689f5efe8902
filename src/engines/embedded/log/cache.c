/* Each shard is a ring buffer, so the oldest items are evicted with no bookkeeping. An item that is
 * hit in the older half of the ring is written again at the front. */
#include "engines/embedded/log/cache.h"

#include <pthread.h>
#include <stdlib.h>

#include "platform/system.h"

#define SHARDS 16
#define WAYS 4
#define SIZE_BITS 14
#define BYTES_PER_SET 512

/* In a big cache most of a look-up's time goes on translating addresses. A small one does without
 * huge pages, since its first few items would then take all its memory. */
#define HUGE_PAGES_FROM_MIB 128

struct slot {
    uint64_t key;
    uint64_t place; /* what `written` was before the item, then its size in SIZE_BITS; 0 if free */
};

_Static_assert(CACHE_ITEM_BYTES < 1 << SIZE_BITS, "an item's size fits its slot");

struct shard {
    pthread_mutex_t mutex;
    uint64_t erasures;
    uint64_t written; /* bytes, ever; past 2^50, which takes years, nothing is found */
    struct slot (*sets)[WAYS];
    uint8_t *ring;
    size_t ring_bytes;
};

struct cache {
    struct shard shards[SHARDS];
    size_t set_count; /* of a shard */
    uint8_t *memory;
};

struct cache *cache_new(size_t size_mib)
{
    size_t shard_bytes = size_mib * (MIB / SHARDS);
    struct cache *cache = malloc(sizeof *cache);
    uint8_t *memory = calloc(size_mib, MIB);
    if (cache == NULL || memory == NULL) {
        free(cache);
        free(memory);
        return NULL;
    }
    if (size_mib >= HUGE_PAGES_FROM_MIB) {
        system_prefer_huge_pages(memory, size_mib * MIB);
    }
    cache->memory = memory;
    cache->set_count = shard_bytes / BYTES_PER_SET;
    size_t ring_bytes = shard_bytes - cache->set_count * sizeof(struct slot[WAYS]);
    for (size_t i = 0; i < SHARDS; i++, memory += shard_bytes) {
        cache->shards[i] = (struct shard){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                          .ring = memory,
                                          .ring_bytes = ring_bytes,
                                          .sets = (void *)(memory + ring_bytes)};
    }
    return cache;
}

void cache_free(struct cache *cache)
{
    if (cache != NULL) {
        free(cache->memory);
        free(cache);
    }
}

struct cache_view cache_view_of(struct cache *cache, uint64_t erasures)
{
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        pthread_mutex_lock(&shard->mutex);
        if (shard->erasures < erasures && shard->written > 0) {
            memset(shard->ring, 0, (size_t)LESSER(shard->written, shard->ring_bytes));
            memset(shard->sets, 0, cache->set_count * sizeof *shard->sets);
            shard->written = 0;
        }
        shard->erasures = GREATER(shard->erasures, erasures);
        pthread_mutex_unlock(&shard->mutex);
    }
    return (struct cache_view){.cache = cache, .erasures = erasures};
}

/* Locks the key's shard, and gives the slot that has the key, or else the one to take for it. */
static struct slot *lock_slot(struct cache *cache, uint64_t key, struct shard **shard)
{
    uint64_t mixed = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;
    *shard = &cache->shards[mixed % SHARDS];
    struct slot *set = (*shard)->sets[mixed * cache->set_count >> 32];
    pthread_mutex_lock(&(*shard)->mutex);
    struct slot *oldest = set;
    for (struct slot *slot = set; slot < set + WAYS; slot++) {
        if (slot->key == key) {
            return slot;
        }
        oldest = slot->place < oldest->place ? slot : oldest;
    }
    return oldest;
}

static void write_item(struct shard *shard, struct slot *slot, uint64_t key, struct slice item)
{
    size_t room = shard->ring_bytes - shard->written % shard->ring_bytes;
    shard->written += item.size > room ? room : 0;
    memmove(shard->ring + shard->written % shard->ring_bytes, item.bytes, item.size);
    *slot = (struct slot){.key = key, .place = shard->written << SIZE_BITS | item.size};
    shard->written += item.size;
}

size_t cache_get(struct cache_view view, uint64_t key, size_t offset, uint8_t *bytes,
                 size_t capacity)
{
    if (view.cache == NULL) {
        return 0;
    }
    struct shard *shard;
    struct slot *slot = lock_slot(view.cache, key, &shard);
    uint64_t start = slot->place >> SIZE_BITS;
    struct slice item = {.bytes = shard->ring + start % shard->ring_bytes,
                         .size = slot->place % (1 << SIZE_BITS)};
    size_t size = 0;
    if (shard->erasures == view.erasures && slot->key == key &&
        shard->written - start <= shard->ring_bytes && offset < item.size) {
        size = LESSER(item.size - offset, capacity);
        memcpy(bytes, item.bytes + offset, size);
        if (shard->written - start > shard->ring_bytes / 2) {
            write_item(shard, slot, key, item);
        }
    }
    pthread_mutex_unlock(&shard->mutex);
    return size;
}

void cache_put(struct cache_view view, uint64_t key, struct slice item)
{
    if (view.cache != NULL && item.size > 0 && item.size <= CACHE_ITEM_BYTES) {
        struct shard *shard;
        struct slot *slot = lock_slot(view.cache, key, &shard);
        if (shard->erasures == view.erasures) {
            write_item(shard, slot, key, item);
        }
        pthread_mutex_unlock(&shard->mutex);
    }
}
