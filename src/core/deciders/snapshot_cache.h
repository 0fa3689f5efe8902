/* A handle's snapshots: encoded states, of which the least recently used make room. Bytes are
 * copied in and out, so no caller ever shares them. */
#ifndef TALLY_CORE_DECIDERS_SNAPSHOT_CACHE_H
#define TALLY_CORE_DECIDERS_SNAPSHOT_CACHE_H

#include <pthread.h>

#include "base/hash.h"

#define SNAPSHOT_CACHE_BYTES (32 * MIB)

/* The digest of a snapshot's name and query. */
struct snapshot_id {
    uint8_t digest[HASH128_BYTES];
};

/* Which events a state was folded from. */
struct coverage {
    uint64_t head;        /* the position of the last; 0 if there was none */
    uint64_t record_hash; /* of that event, which tells this log from another */
    uint64_t erasures;    /* the store's count when they were read */
    uint64_t weight;      /* what reading them costs: 1 for each, and 1 more for every 4 KB */
};

struct snapshot {
    struct coverage covers; /* with a head of 0 there is no snapshot */
    struct buffer state;

    /* What the handle knows of the store's snapshot under the same id. */
    struct coverage stored;
    int64_t looked_us;
};

struct snapshot_cache {
    pthread_mutex_t mutex;
    struct cached_snapshot **buckets; /* made with the first snapshot */
    struct cached_snapshot *oldest;
    struct cached_snapshot *newest;
    size_t bytes;
};

void snapshot_cache_init(struct snapshot_cache *cache);
void snapshot_cache_destroy(struct snapshot_cache *cache);
void snapshot_cache_clear(struct snapshot_cache *cache);

/* Fills `snapshot`, reusing its buffer. False if there is none, or no memory. */
bool snapshot_cache_get(struct snapshot_cache *cache, const struct snapshot_id *id,
                        struct snapshot *snapshot);

/* Replaces what is cached under `id`. Without memory, or a snapshot, it only removes that. */
void snapshot_cache_put(struct snapshot_cache *cache, const struct snapshot_id *id,
                        const struct snapshot *snapshot);

#endif
