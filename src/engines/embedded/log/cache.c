/* Each shard is a ring buffer, so the oldest items are evicted with no bookkeeping. A ring is made
 * of blocks, and gets one more each time that it is full, for as long as the budget allows. After
 * that, an item that is hit in the older half of the ring is written again at the front.
 *
 * Items are found through sets of slots, which double when items are lost for lack of a slot. */
#include "engines/embedded/log/cache.h"

#include <pthread.h>
#include <stdlib.h>

#include "platform/system.h"

#define SHARDS 16
#define WAYS 8
#define SIZE_BITS 14
#define FIRST_SETS 4
#define LINE_BYTES 64

/* So many keys in a row share a shard and have their sets side by side, as they come together. */
#define NEIGHBOURS 16

/* The slots take at most so many times less than their ring. */
#define RING_PER_SLOTS 4

/* The sets double when one item has been lost for so many of them. */
#define SETS_PER_LOSS 64

#define MOST_OWN_BYTES (40 * MIB)
#define MOST_BYTES (1024 * MIB)
#define MEMORY_PER_OWN 8
#define MEMORY_PER_CACHES 16

struct slot {
    uint64_t key;
    uint64_t place; /* what `written` was before the item, then its size in SIZE_BITS; 0 if free */
};

_Static_assert(CACHE_ITEM_BYTES < 1 << SIZE_BITS, "an item's size fits its slot");

struct set {
    struct slot slots[WAYS];
};

struct shard {
    pthread_mutex_t mutex;
    uint64_t erasures;
    uint64_t written; /* bytes, ever; past 2^50, which takes years, nothing is found */
    uint64_t evicted; /* of those */
    uint64_t wiped;   /* of those */
    uint64_t end;     /* of the block that is being written */
    bool is_full;     /* the next block is likely to be the oldest */

    /* The byte that was written as number N is in blocks[(N >> block_bits) & block_mask]. */
    uint8_t **blocks;
    size_t block_count;

    struct set *sets;
    size_t set_count; /* 0, or a power of two */
    size_t losses;
};

struct cache {
    struct shard shards[SHARDS];
    struct cache_budget *budget;
    _Atomic size_t taken_bytes; /* of the budget's shared ones */
    unsigned block_bits;
    size_t block_mask;
    size_t own_blocks; /* of a shard */
    size_t most_blocks;
};

/* ---- Memory ---- */

void cache_budget_init(struct cache_budget *budget, uint64_t memory_bytes)
{
    size_t own = (size_t)LESSER(memory_bytes / MEMORY_PER_OWN, MOST_OWN_BYTES);
    size_t all = (size_t)LESSER(memory_bytes / MEMORY_PER_CACHES, MOST_BYTES);
    budget->own_bytes = GREATER(own, MIB);
    budget->shared_bytes = all > budget->own_bytes ? all - budget->own_bytes : 0;
    budget->taken_bytes = 0;
}

static size_t with_slots(size_t ring_bytes)
{
    return ring_bytes + ring_bytes / RING_PER_SLOTS;
}

static size_t block_bytes(const struct cache *cache)
{
    return (size_t)1 << cache->block_bits;
}

struct cache *cache_new(struct cache_budget *budget)
{
    struct cache *cache = calloc(1, sizeof *cache);
    if (cache == NULL) {
        return NULL;
    }
    cache->budget = budget;

    /* Blocks are as large as leaves a ring eight, and one of its own. */
    size_t own = budget->own_bytes / SHARDS;
    size_t most = own + budget->shared_bytes / SHARDS;
    while (block_bytes(cache) < CACHE_ITEM_BYTES ||
           (block_bytes(cache) < SYSTEM_HUGE_PAGE_BYTES &&
            with_slots(2 * block_bytes(cache)) <= LESSER(own, most / 8))) {
        cache->block_bits++;
    }
    cache->own_blocks = own / with_slots(block_bytes(cache));
    cache->most_blocks = most / with_slots(block_bytes(cache));
    while (cache->block_mask < cache->most_blocks) {
        cache->block_mask = 2 * cache->block_mask + 1;
    }
    for (size_t i = 0; i < SHARDS; i++) {
        cache->shards[i] = (struct shard){.mutex = PTHREAD_MUTEX_INITIALIZER};
    }
    return cache;
}

static uint8_t **block_at(const struct cache *cache, const struct shard *shard, uint64_t byte)
{
    return &shard->blocks[byte >> cache->block_bits & cache->block_mask];
}

static uint8_t *byte_at(const struct cache *cache, const struct shard *shard, uint64_t byte)
{
    return *block_at(cache, shard, byte) + (byte & (block_bytes(cache) - 1));
}

void cache_free(struct cache *cache)
{
    if (cache == NULL) {
        return;
    }
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        for (size_t i = 1; i <= shard->block_count; i++) {
            free(*block_at(cache, shard, shard->end - i * block_bytes(cache)));
        }
        free((void *)shard->blocks);
        free(shard->sets);
    }
    cache->budget->taken_bytes -= cache->taken_bytes;
    free(cache);
}

bool cache_could_hold(const struct cache *cache, uint64_t bytes)
{
    const struct cache_budget *budget = cache->budget;
    size_t taken = budget->taken_bytes;
    size_t left = budget->shared_bytes - LESSER(taken, budget->shared_bytes);
    return bytes + bytes / RING_PER_SLOTS <= budget->own_bytes + cache->taken_bytes + left;
}

/* Most of the time that a big cache takes goes on page faults and on translating addresses. */
static void *allocate(size_t size, bool may_be_huge)
{
    if (!may_be_huge || size < SYSTEM_HUGE_PAGE_BYTES) {
        return malloc(size);
    }
    void *memory = aligned_alloc(SYSTEM_HUGE_PAGE_BYTES, size);
    if (memory != NULL) {
        system_prefer_huge_pages(memory, size);
    }
    return memory;
}

/* NULL if the ring may not grow. The first few items must not take a huge page each. */
static uint8_t *new_block(struct cache_view view, const struct shard *shard)
{
    struct cache *cache = view.cache;
    size_t cost = shard->block_count < cache->own_blocks ? 0 : with_slots(block_bytes(cache));
    if (shard->block_count == cache->most_blocks || (cost > 0 && view.spares_shared)) {
        return NULL;
    }
    size_t taken = atomic_fetch_add(&cache->budget->taken_bytes, cost) + cost;
    uint8_t *block = cost > 0 && taken > cache->budget->shared_bytes
                         ? NULL
                         : allocate(block_bytes(cache), shard->block_count > 0);
    if (block == NULL) {
        cache->budget->taken_bytes -= cost;
    } else {
        cache->taken_bytes += cost;
    }
    return block;
}

/* ---- Rings ---- */

static void advance(const struct cache *cache, struct shard *shard, uint64_t written)
{
    size_t ring_bytes = shard->block_count * block_bytes(cache);
    shard->written = written;
    if (written > shard->evicted + ring_bytes) {
        shard->evicted = written - ring_bytes;
    }
}

/* Goes on to a new block, or else to the oldest. False if there is neither. */
static bool start_block(struct cache_view view, struct shard *shard)
{
    const struct cache *cache = view.cache;
    if (shard->blocks == NULL) {
        shard->blocks = (uint8_t **)calloc(cache->block_mask + 1, sizeof *shard->blocks);
    }
    uint8_t *block = shard->blocks == NULL ? NULL : new_block(view, shard);
    if (block == NULL && shard->block_count == 0) {
        return false;
    }
    advance(cache, shard, shard->end);
    shard->is_full = block == NULL || shard->block_count + 1 == cache->most_blocks;
    if (block == NULL) {
        block = *block_at(cache, shard, shard->end - shard->block_count * block_bytes(cache));
    } else {
        shard->block_count++;
    }
    *block_at(cache, shard, shard->end) = block;
    shard->end += block_bytes(cache);
    return true;
}

static bool has_item(const struct shard *shard, const struct slot *slot)
{
    return slot->place != 0 && slot->place >> SIZE_BITS >= shard->evicted;
}

static struct slice item_of(const struct cache *cache, const struct shard *shard,
                            const struct slot *slot)
{
    return (struct slice){.bytes = byte_at(cache, shard, slot->place >> SIZE_BITS),
                          .size = slot->place % (1 << SIZE_BITS)};
}

/* The item may be one of the ring's own. */
static void write_item(struct cache_view view, struct shard *shard, struct slot *slot, uint64_t key,
                       struct slice item)
{
    if (item.size <= shard->end - shard->written || start_block(view, shard)) {
        memmove(byte_at(view.cache, shard, shard->written), item.bytes, item.size);
        *slot = (struct slot){.key = key, .place = shard->written << SIZE_BITS | item.size};
        advance(view.cache, shard, shard->written + item.size);
    }
}

/* Every block that was written since the last time, and all of it: its end may have been skipped,
 * and still hold items from an earlier turn. */
static void wipe(const struct cache *cache, struct shard *shard)
{
    size_t blocks = (size_t)((shard->end - shard->wiped - 1) >> cache->block_bits) + 1;
    for (size_t i = 1; i <= LESSER(blocks, shard->block_count); i++) {
        memset(*block_at(cache, shard, shard->end - i * block_bytes(cache)), 0,
               (size_t)LESSER(shard->written, block_bytes(cache)));
    }
    memset(shard->sets, 0, shard->set_count * sizeof *shard->sets);
    shard->wiped = shard->evicted = shard->written;
}

struct cache_view cache_view_of(struct cache *cache, uint64_t erasures)
{
    for (struct shard *shard = cache->shards; shard < cache->shards + SHARDS; shard++) {
        pthread_mutex_lock(&shard->mutex);
        if (shard->erasures < erasures && shard->written > shard->wiped) {
            wipe(cache, shard);
        }
        shard->erasures = GREATER(shard->erasures, erasures);
        pthread_mutex_unlock(&shard->mutex);
    }
    return (struct cache_view){.cache = cache, .erasures = erasures};
}

/* ---- Slots ---- */

static uint64_t hash_of(uint64_t key)
{
    uint64_t mixed = key / NEIGHBOURS * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 28;
}

static struct shard *lock_shard(struct cache *cache, uint64_t key)
{
    struct shard *shard = &cache->shards[hash_of(key) % SHARDS];
    pthread_mutex_lock(&shard->mutex);
    return shard;
}

static struct set *set_of(const struct shard *shard, uint64_t key)
{
    return &shard->sets[(hash_of(key) / SHARDS + key % NEIGHBOURS) & (shard->set_count - 1)];
}

/* The slot that has the key, or else the one to take for it. */
static struct slot *slot_for(const struct shard *shard, uint64_t key)
{
    struct slot *set = set_of(shard, key)->slots;
    struct slot *oldest = set;
    for (struct slot *slot = set; slot < set + WAYS; slot++) {
        if (slot->key == key || slot->place == 0) {
            return slot;
        }
        oldest = slot->place < oldest->place ? slot : oldest;
    }
    return oldest;
}

static void grow_sets(const struct cache *cache, struct shard *shard)
{
    size_t old_count = shard->set_count;
    size_t count = GREATER(2 * old_count, FIRST_SETS);
    size_t most_bytes = GREATER(shard->block_count, 1) * block_bytes(cache) / RING_PER_SLOTS;
    struct set *old = shard->sets;
    struct set *sets =
        count * sizeof *sets > most_bytes ? NULL : allocate(count * sizeof *sets, true);
    if (sets == NULL) {
        return;
    }
    shard->sets = memset(sets, 0, count * sizeof *sets);
    shard->set_count = count;
    shard->losses = 0;
    for (size_t i = 0; i < old_count; i++) {
        for (const struct slot *slot = old[i].slots; slot < old[i].slots + WAYS; slot++) {
            if (has_item(shard, slot)) {
                *slot_for(shard, slot->key) = *slot;
            }
        }
    }
    free(old);
}

/* NULL when memory runs out. */
static struct slot *take_slot(const struct cache *cache, struct shard *shard, uint64_t key)
{
    struct slot *slot = shard->set_count == 0 ? NULL : slot_for(shard, key);
    if (slot == NULL || (slot->key != key && has_item(shard, slot) &&
                         ++shard->losses > shard->set_count / SETS_PER_LOSS)) {
        grow_sets(cache, shard);
        slot = shard->set_count == 0 ? NULL : slot_for(shard, key);
    }
    return slot;
}

/* ---- Items ---- */

bool cache_use(struct cache_view view, uint64_t key, void (*use)(void *context, struct slice item),
               void *context)
{
    if (view.cache == NULL) {
        return false;
    }
    struct shard *shard = lock_shard(view.cache, key);
    struct slot *slot =
        shard->erasures == view.erasures && shard->set_count > 0 ? slot_for(shard, key) : NULL;
    bool found = slot != NULL && slot->key == key && has_item(shard, slot);
    if (found) {
        struct slice item = item_of(view.cache, shard, slot);
        use(context, item);
        if (shard->is_full && shard->written - (slot->place >> SIZE_BITS) >
                                  shard->block_count * block_bytes(view.cache) / 2) {
            view.spares_shared = true;
            write_item(view, shard, slot, key, item);
        }
    }
    pthread_mutex_unlock(&shard->mutex);
    return found;
}

static void prefetch(const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += LINE_BYTES) {
        __builtin_prefetch((const char *)bytes + at);
    }
    __builtin_prefetch((const char *)bytes + size - 1);
}

struct copy {
    size_t offset;
    uint8_t *bytes;
    size_t size;
};

static void prefetch_part(void *context, struct slice item)
{
    const struct copy *copy = context;
    if (copy->offset < item.size) {
        prefetch(item.bytes + copy->offset, LESSER(copy->size, item.size - copy->offset));
    }
}

void cache_prefetch(struct cache_view view, const uint64_t *keys, size_t count, size_t offset,
                    size_t size)
{
    for (size_t i = 0; i < count && view.cache != NULL; i++) {
        struct shard *shard = lock_shard(view.cache, keys[i]);
        if (shard->set_count > 0) {
            prefetch(set_of(shard, keys[i]), sizeof(struct set));
        }
        pthread_mutex_unlock(&shard->mutex);
    }
    for (size_t i = 0; i < count; i++) {
        cache_use(view, keys[i], prefetch_part, &(struct copy){.offset = offset, .size = size});
    }
}

static void copy_part(void *context, struct slice item)
{
    struct copy *copy = context;
    size_t offset = LESSER(copy->offset, item.size);
    copy->size = LESSER(copy->size, item.size - offset);
    memmove(copy->bytes, item.bytes + offset, copy->size);
}

size_t cache_get(struct cache_view view, uint64_t key, size_t offset, uint8_t *bytes,
                 size_t capacity)
{
    struct copy copy = {.offset = offset, .size = capacity};
    copy.bytes = bytes;
    return cache_use(view, key, copy_part, &copy) ? copy.size : 0;
}

static bool holds(const struct cache *cache, const struct shard *shard, const struct slot *slot,
                  uint64_t key, struct slice item)
{
    if (slot->key != key || !has_item(shard, slot)) {
        return false;
    }
    struct slice held = item_of(cache, shard, slot);
    return held.size == item.size && memcmp(held.bytes, item.bytes, item.size) == 0;
}

void cache_put(struct cache_view view, uint64_t key, struct slice item)
{
    if (view.cache != NULL && item.size > 0 && item.size <= CACHE_ITEM_BYTES) {
        struct shard *shard = lock_shard(view.cache, key);
        struct slot *slot =
            shard->erasures == view.erasures ? take_slot(view.cache, shard, key) : NULL;
        if (slot != NULL && !holds(view.cache, shard, slot, key, item)) {
            write_item(view, shard, slot, key, item);
        }
        pthread_mutex_unlock(&shard->mutex);
    }
}
