/* Credentials that many threads share, and that one of them at a time loads.
 *
 * Shortly before they expire, one caller loads new ones while the others carry on with the old, and
 * a failure is put off. Once they are unusable, the others wait for that caller's result. */
#ifndef TALLY_AWS_CREDENTIALS_CACHE_H
#define TALLY_AWS_CREDENTIALS_CACHE_H

#include <pthread.h>

#include "aws/credentials/credentials.h"
#include "base/arena.h"
#include "base/call.h"

/* Starts zeroed, but for the first three fields. */
struct credential_cache {
    /* Runs with no lock held. The strings go in `arena`. */
    tally_status (*load)(void *context, struct arena *arena, struct credentials *credentials,
                         struct call *call);
    void *context;
    pthread_mutex_t mutex;

    struct arena arena;
    struct credentials current;
    uint64_t generation;
    int64_t refresh_us; /* both by the wall clock, which runs on while the machine sleeps */
    int64_t unusable_us;
    bool loading;
    struct credential_waiter *waiters;
};

/* Copies the credentials into `arena`. Each load has a generation of its own, from 1 up. */
tally_status credential_cache_get(struct credential_cache *cache, struct arena *arena,
                                  struct credentials *credentials, uint64_t *generation,
                                  struct call *call);

/* Makes the credentials unusable, if they are still those of `generation`. */
void credential_cache_reject(struct credential_cache *cache, uint64_t generation);

void credential_cache_free(struct credential_cache *cache);

#endif
