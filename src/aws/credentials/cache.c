#include "aws/credentials/cache.h"

#include "aws/config.h"

#define REFRESH_MARGIN_US (15 * 60 * SECOND_US)
#define EXPIRY_MARGIN_US (30 * SECOND_US) /* for a signed request to arrive */
#define REFRESH_PAUSE_US (30 * SECOND_US) /* after a failure */
#define REFRESH_TIMEOUT_US (5 * SECOND_US)

/* Credentials that come expired are used this long: our clock may be wrong, and AWS can extend an
 * instance's credentials during an outage. The service decides. */
#define SHORTEST_LIFE_US (20 * SECOND_US)

struct credential_waiter {
    struct credential_waiter *next;
    struct parker parker;
    tally_status status;
    char message[TALLY_MESSAGE_BYTES];
};

static int64_t wall_us(const struct call *call)
{
    return call->host->wall_us(call->host);
}

static tally_status copy_strings(struct credentials *credentials, struct arena *arena,
                                 struct call *call)
{
    bool ok = config_keep(&credentials->key_id, arena) &&
              config_keep(&credentials->secret, arena) && config_keep(&credentials->token, arena);
    return ok ? TALLY_OK : call_no_memory(call);
}

/* Keeps only the credentials, not the files and replies that they came from. An early load gets
 * little time, since the caller could do without it. */
static tally_status load(struct credential_cache *cache, bool early, struct arena *arena,
                         struct credentials *credentials, struct call *call)
{
    int64_t timeout_us = call->timeout_us;
    call->timeout_us = early ? LESSER(timeout_us / 2, REFRESH_TIMEOUT_US) : timeout_us;
    struct arena scratch = {0};
    tally_status status = cache->load(cache->context, &scratch, credentials, call);
    if (status == TALLY_OK) {
        status = copy_strings(credentials, arena, call);
    }
    arena_free(&scratch);
    call->timeout_us = timeout_us;
    return status;
}

static void install(struct credential_cache *cache, struct credentials credentials,
                    struct arena arena, int64_t now_us)
{
    arena_free(&cache->arena);
    cache->arena = arena;
    cache->current = credentials;
    cache->generation++;
    cache->refresh_us = NEVER_US;
    cache->unusable_us = NEVER_US;
    if (credentials.expires_us != 0) {
        int64_t life_us = GREATER(credentials.expires_us - now_us, SHORTEST_LIFE_US);
        cache->refresh_us = now_us + life_us - LESSER(life_us / 2, REFRESH_MARGIN_US);
        cache->unusable_us = now_us + life_us - LESSER(life_us / 4, EXPIRY_MARGIN_US);
    }
}

/* A failure of the source is everyone's, or each waiter would sit through it in turn. One that is
 * the loader's own, such as its deadline, leaves the next to try. */
static void release_waiters(struct credential_cache *cache, tally_status status,
                            const struct call *call)
{
    while (cache->waiters != NULL) {
        struct credential_waiter *waiter = cache->waiters;
        cache->waiters = waiter->next;
        if (status == TALLY_IO || status == TALLY_INVALID) {
            waiter->status = status;
            memcpy(waiter->message, call->message, strlen(call->message) + 1);
        }
        call->host->unpark(call->host, &waiter->parker);
    }
}

/* This and `await_load` are called with the mutex held, and let go of it while they block. */
static tally_status refresh(struct credential_cache *cache, bool early, struct call *call)
{
    struct arena arena = {0};
    struct credentials credentials = {0};
    cache->loading = true;
    pthread_mutex_unlock(&cache->mutex);
    tally_status status = load(cache, early, &arena, &credentials, call);
    int64_t now_us = wall_us(call);
    pthread_mutex_lock(&cache->mutex);
    cache->loading = false;

    release_waiters(cache, status, call);
    if (status == TALLY_OK) {
        install(cache, credentials, arena, now_us);
        return TALLY_OK;
    }
    arena_free(&arena);
    if (early && status != TALLY_CANCELLED && status != TALLY_NO_MEMORY) {
        cache->refresh_us = now_us + REFRESH_PAUSE_US;
        return TALLY_OK;
    }
    return status;
}

static tally_status await_load(struct credential_cache *cache, int64_t deadline_us,
                               struct call *call)
{
    struct credential_waiter waiter = {.next = cache->waiters};
    cache->waiters = &waiter;
    pthread_mutex_unlock(&cache->mutex);
    tally_status status = call_wait(call, &waiter.parker, deadline_us);
    pthread_mutex_lock(&cache->mutex);

    for (struct credential_waiter **link = &cache->waiters; *link != NULL; link = &(*link)->next) {
        if (*link == &waiter) {
            *link = waiter.next;
            break;
        }
    }
    if (status == TALLY_BUSY) {
        return call_fail(call, status, "timed out while waiting for AWS credentials");
    }
    if (status == TALLY_OK && waiter.status != TALLY_OK) {
        return call_fail(call, waiter.status, "%s", waiter.message);
    }
    return status;
}

tally_status credential_cache_get(struct credential_cache *cache, struct arena *arena,
                                  struct credentials *credentials, uint64_t *generation,
                                  struct call *call)
{
    int64_t deadline_us = call_deadline_us(call);
    int64_t now_us = wall_us(call);
    tally_status status = TALLY_OK;
    pthread_mutex_lock(&cache->mutex);
    if (now_us < cache->unusable_us && now_us >= cache->refresh_us && !cache->loading) {
        status = refresh(cache, true, call);
    }
    while (status == TALLY_OK && now_us >= cache->unusable_us) {
        if (!cache->loading) {
            status = refresh(cache, false, call);
            break;
        }
        status = await_load(cache, deadline_us, call);
    }
    if (status == TALLY_OK) {
        *credentials = cache->current;
        *generation = cache->generation;
        status = copy_strings(credentials, arena, call);
    }
    pthread_mutex_unlock(&cache->mutex);
    return status;
}

void credential_cache_reject(struct credential_cache *cache, uint64_t generation)
{
    pthread_mutex_lock(&cache->mutex);
    if (generation == cache->generation) {
        cache->unusable_us = 0;
    }
    pthread_mutex_unlock(&cache->mutex);
}

void credential_cache_free(struct credential_cache *cache)
{
    arena_free(&cache->arena);
    pthread_mutex_destroy(&cache->mutex);
}
