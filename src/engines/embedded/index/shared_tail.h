/* The postings of the tail, once for all of a handle's connections that only read. Each would
 * otherwise index every new event for itself.
 *
 * It follows the newest transaction that has used it. An older one, from before the last run or
 * erasure, finds that it does not cover its tail, and falls back on its own index. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_SHARED_TAIL_H
#define TALLY_ENGINES_EMBEDDED_INDEX_SHARED_TAIL_H

#include <pthread.h>

#include "engines/embedded/index/index.h"

/* Starts zeroed but for the mutex. */
struct shared_tail {
    pthread_mutex_t mutex;
    uint64_t erasures;
    uint64_t after;
    uint64_t through;
    struct postings postings;
};

/* Brings the runs of the index up to date, and the shared tail up to `through` if it can serve. */
tally_status shared_tail_catch_up(struct shared_tail *tail, struct index *index, uint64_t through);

/* Locks it, if it covers the tail of the index up to `through`. It may reach further. */
bool shared_tail_lock(struct shared_tail *tail, const struct index *index, uint64_t through);
void shared_tail_unlock(struct shared_tail *tail);

void shared_tail_free(struct shared_tail *tail);

#endif
