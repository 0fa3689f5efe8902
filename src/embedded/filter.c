#include "embedded/filter.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define BITS_PER_TERM 6
#define SET_COUNT 2048
#define SET_WAYS 8
#define LOCK_COUNT 32

/* The term's high bits have chosen the page, so its low ones choose the line, and a product of all
 * of them the bits. */
static size_t line_of(uint64_t term)
{
    return (size_t)((term & 0xffff) * FILTER_LINES >> 16) * 64;
}

static unsigned bit_of(uint64_t term, unsigned which)
{
    return (unsigned)(term * UINT64_C(0x9e3779b97f4a7c15) >> (55 - 9 * which)) & 511;
}

void filter_add(uint8_t page[FILTER_PAGE_BYTES], uint64_t term)
{
    uint8_t *line = page + line_of(term);
    for (unsigned i = 0; i < BITS_PER_TERM; i++) {
        unsigned bit = bit_of(term, i);
        line[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
}

bool filter_admits(const uint8_t page[FILTER_PAGE_BYTES], uint64_t term)
{
    const uint8_t *line = page + line_of(term);
    for (unsigned i = 0; i < BITS_PER_TERM; i++) {
        unsigned bit = bit_of(term, i);
        if ((line[bit / 8] & 1U << bit % 8) == 0) {
            return false;
        }
    }
    return true;
}

struct cached_page {
    uint64_t key;
    uint8_t *bytes; /* NULL if the way is free */
};

struct filter_cache {
    pthread_mutex_t locks[LOCK_COUNT]; /* each guards the sets with its remainder */
    unsigned evictions[LOCK_COUNT];
    size_t page_counts[LOCK_COUNT];
    struct cached_page sets[SET_COUNT][SET_WAYS];
};

struct filter_cache *filter_cache_new(void)
{
    struct filter_cache *cache = calloc(1, sizeof *cache);
    for (size_t i = 0; cache != NULL && i < LOCK_COUNT; i++) {
        pthread_mutex_init(&cache->locks[i], NULL);
    }
    return cache;
}

void filter_cache_free(struct filter_cache *cache)
{
    for (size_t lock = 0; cache != NULL && lock < LOCK_COUNT; lock++) {
        for (size_t set = lock; cache->page_counts[lock] > 0 && set < SET_COUNT;
             set += LOCK_COUNT) {
            for (size_t way = 0; way < SET_WAYS; way++) {
                free(cache->sets[set][way].bytes);
            }
        }
        pthread_mutex_destroy(&cache->locks[lock]);
    }
    free(cache);
}

/* Takes the key's lock, and returns its page or NULL. */
static struct cached_page *lock_and_find(struct filter_cache *cache, uint64_t key)
{
    pthread_mutex_lock(&cache->locks[key % LOCK_COUNT]);
    struct cached_page *set = cache->sets[key % SET_COUNT];
    for (size_t way = 0; way < SET_WAYS; way++) {
        if (set[way].key == key && set[way].bytes != NULL) {
            return &set[way];
        }
    }
    return NULL;
}

static void unlock(struct filter_cache *cache, uint64_t key)
{
    pthread_mutex_unlock(&cache->locks[key % LOCK_COUNT]);
}

bool filter_cache_ask(struct filter_cache *cache, uint64_t key, uint64_t term, bool *admits)
{
    const struct cached_page *page = lock_and_find(cache, key);
    *admits = page == NULL || filter_admits(page->bytes, term);
    unlock(cache, key);
    return page != NULL;
}

static struct cached_page *make_room(struct filter_cache *cache, uint64_t key)
{
    struct cached_page *set = cache->sets[key % SET_COUNT];
    for (size_t way = 0; way < SET_WAYS; way++) {
        if (set[way].bytes == NULL) {
            set[way].bytes = malloc(FILTER_PAGE_BYTES);
            cache->page_counts[key % LOCK_COUNT] += set[way].bytes != NULL;
            return &set[way];
        }
    }
    return &set[cache->evictions[key % LOCK_COUNT]++ % SET_WAYS];
}

void filter_cache_put(struct filter_cache *cache, uint64_t key,
                      const uint8_t page[FILTER_PAGE_BYTES])
{
    if (lock_and_find(cache, key) == NULL) {
        struct cached_page *room = make_room(cache, key);
        if (room->bytes != NULL) {
            room->key = key;
            memcpy(room->bytes, page, FILTER_PAGE_BYTES);
        }
    }
    unlock(cache, key);
}

void filter_cache_drop(struct filter_cache *cache, uint64_t key)
{
    struct cached_page *page = lock_and_find(cache, key);
    if (page != NULL) {
        free(page->bytes);
        page->bytes = NULL;
        cache->page_counts[key % LOCK_COUNT]--;
    }
    unlock(cache, key);
}
