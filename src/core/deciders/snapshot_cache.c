#include "core/deciders/snapshot_cache.h"

#include <stdlib.h>

#define BUCKETS 16384

struct cached_snapshot {
    struct cached_snapshot *next_in_bucket;
    struct cached_snapshot *older;
    struct cached_snapshot *newer;
    struct snapshot_id id;
    struct snapshot snapshot; /* its state has a size, and the bytes are below */
    uint8_t state[];
};

static size_t size_of(const struct snapshot *snapshot)
{
    return sizeof(struct cached_snapshot) + snapshot->state.size;
}

/* The link that leads to the snapshot, or the null one where it would be. */
static struct cached_snapshot **find(struct snapshot_cache *cache, const struct snapshot_id *id)
{
    struct cached_snapshot **link = &cache->buckets[load_u64(id->digest) % BUCKETS];
    while (*link != NULL && memcmp(&(*link)->id, id, sizeof *id) != 0) {
        link = &(*link)->next_in_bucket;
    }
    return link;
}

static void unlist(struct snapshot_cache *cache, const struct cached_snapshot *cached)
{
    *(cached == cache->oldest ? &cache->oldest : &cached->older->newer) = cached->newer;
    *(cached == cache->newest ? &cache->newest : &cached->newer->older) = cached->older;
}

static void list_as_newest(struct snapshot_cache *cache, struct cached_snapshot *cached)
{
    cached->older = cache->newest;
    cached->newer = NULL;
    *(cache->newest == NULL ? &cache->oldest : &cache->newest->newer) = cached;
    cache->newest = cached;
}

static void discard(struct snapshot_cache *cache, struct cached_snapshot *cached)
{
    *find(cache, &cached->id) = cached->next_in_bucket;
    unlist(cache, cached);
    cache->bytes -= size_of(&cached->snapshot);
    free(cached);
}

void snapshot_cache_init(struct snapshot_cache *cache)
{
    *cache = (struct snapshot_cache){0};
    pthread_mutex_init(&cache->mutex, NULL);
}

void snapshot_cache_clear(struct snapshot_cache *cache)
{
    pthread_mutex_lock(&cache->mutex);
    while (cache->oldest != NULL) {
        discard(cache, cache->oldest);
    }
    pthread_mutex_unlock(&cache->mutex);
}

void snapshot_cache_destroy(struct snapshot_cache *cache)
{
    snapshot_cache_clear(cache);
    free(cache->buckets);
    pthread_mutex_destroy(&cache->mutex);
}

bool snapshot_cache_get(struct snapshot_cache *cache, const struct snapshot_id *id,
                        struct snapshot *snapshot)
{
    pthread_mutex_lock(&cache->mutex);
    struct cached_snapshot *cached = cache->buckets == NULL ? NULL : *find(cache, id);
    struct buffer state = snapshot->state;
    buffer_clear(&state);
    if (cached != NULL) {
        unlist(cache, cached);
        list_as_newest(cache, cached);
        buffer_put(&state, cached->state, cached->snapshot.state.size);
    }
    bool found = cached != NULL && !state.failed;
    *snapshot = found ? cached->snapshot : (struct snapshot){0};
    snapshot->state = state;
    pthread_mutex_unlock(&cache->mutex);
    return found;
}

static struct cached_snapshot *copy_of(const struct snapshot_id *id,
                                       const struct snapshot *snapshot)
{
    struct cached_snapshot *cached = snapshot->covers.head == 0 ? NULL : malloc(size_of(snapshot));
    if (cached != NULL) {
        *cached = (struct cached_snapshot){.id = *id, .snapshot = *snapshot};
        cached->snapshot.state = (struct buffer){.size = snapshot->state.size};
        if (snapshot->state.size > 0) {
            memcpy(cached->state, snapshot->state.bytes, snapshot->state.size);
        }
    }
    return cached;
}

void snapshot_cache_put(struct snapshot_cache *cache, const struct snapshot_id *id,
                        const struct snapshot *snapshot)
{
    struct cached_snapshot *cached = copy_of(id, snapshot);
    pthread_mutex_lock(&cache->mutex);
    if (cache->buckets == NULL) {
        cache->buckets = calloc(BUCKETS, sizeof(struct cached_snapshot *));
    }
    struct cached_snapshot *replaced = cache->buckets == NULL ? NULL : *find(cache, id);
    if (replaced != NULL) {
        discard(cache, replaced);
    }
    if (cache->buckets != NULL && cached != NULL) {
        while (cache->oldest != NULL && cache->bytes + size_of(snapshot) > SNAPSHOT_CACHE_BYTES) {
            discard(cache, cache->oldest);
        }
        *find(cache, id) = cached;
        list_as_newest(cache, cached);
        cache->bytes += size_of(snapshot);
    } else {
        free(cached);
    }
    pthread_mutex_unlock(&cache->mutex);
}
