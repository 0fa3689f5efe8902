/* A queue of jobs, and the threads that run them. More threads start when they are needed.
 *
 * Jobs that may all be held up by one thing have the same key. Together they get no more threads
 * than they leave free, but always one. The rest of them wait in order, without a thread. */
#ifndef TALLY_SERVER_WORKER_POOL_H
#define TALLY_SERVER_WORKER_POOL_H

#include <pthread.h>
#include <sys/queue.h>

#include "base/call.h"

/* Embed it in a struct that describes the work. */
struct job {
    void (*run)(struct job *jobs); /* gets a list that starts with this job */

    /* From this time on, `run` only refuses the job, which any thread can do. 0 for never. */
    int64_t expires_us;

    uint64_t key; /* 0 for none. A pool that gets keys runs one job at a time on each thread. */

    struct job *next;
    struct key_share *share; /* private: what it counts against, or NULL */
};

struct job_queue {
    struct job *first;
    struct job **end; /* where the next job is linked in */
    size_t count;
};

struct worker_pool_options {
    size_t most_threads;
    size_t jobs_per_run; /* at most; 0 means 1 */
    int64_t pace;        /* unless 0, a thread sleeps so that it uses 1/pace of a processor */
};

/* Starts zeroed. */
struct worker_pool {
    struct worker_pool_options options;
    pthread_mutex_t mutex;
    pthread_cond_t work;
    struct job_queue ready;
    LIST_HEAD(, key_share) shares;
    size_t admitted; /* the sum over the shares */
    size_t idle;
    bool closing;
    size_t thread_count;
    struct thread **threads;
};

tally_status worker_pool_open(struct worker_pool *pool, const struct worker_pool_options *options,
                              struct call *call);
void worker_pool_add(struct worker_pool *pool, struct job *job);

/* Whether a job is waiting because every thread is busy. */
bool worker_pool_is_saturated(struct worker_pool *pool);

/* Runs the queued jobs that have expired, on the calling thread. */
void worker_pool_expire(struct worker_pool *pool, int64_t now_us);

/* Waits until all jobs have run. It accepts a pool that was never opened. */
void worker_pool_close(struct worker_pool *pool);

#endif
