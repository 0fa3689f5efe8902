#include "server/worker_pool.h"

#include <stdlib.h>
#include <time.h>

/* A paced thread works this long between sleeps. */
#define BURST_US MILLISECOND_US

struct clocks {
    int64_t wall_us;
    int64_t processor_us;
};

static struct clocks read_clocks(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (struct clocks){.wall_us = host_system.now_us(&host_system),
                           .processor_us = used.tv_sec * SECOND_US + used.tv_nsec / 1000};
}

static void sleep_if_due(struct clocks *burst_start, int64_t pace)
{
    int64_t used_us = read_clocks().processor_us - burst_start->processor_us;
    if (used_us >= BURST_US) {
        host_system.wait(&host_system, &(struct parker){0}, burst_start->wall_us + used_us * pace);
        *burst_start = read_clocks();
    }
}

/* Waits for jobs, and gives NULL once the pool is closing and empty. */
static struct job *take(struct worker_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->idle++;
    while (pool->queued == 0 && !pool->closing) {
        pthread_cond_wait(&pool->work, &pool->mutex);
    }
    pool->idle--;
    struct job *jobs = pool->first;
    struct job **end = &jobs;
    for (size_t i = 0; i < GREATER(pool->options.jobs_per_run, 1) && *end != NULL; i++) {
        end = &(*end)->next;
        pool->queued--;
    }
    pool->first = *end;
    if (pool->first == NULL) {
        pool->end = &pool->first;
    }
    *end = NULL;
    pthread_mutex_unlock(&pool->mutex);
    return jobs;
}

static void run_thread(void *context)
{
    struct worker_pool *pool = context;
    struct clocks burst_start = read_clocks();
    for (struct job *jobs = take(pool); jobs != NULL; jobs = take(pool)) {
        jobs->run(jobs);
        if (pool->options.pace > 0) {
            sleep_if_due(&burst_start, pool->options.pace);
        }
    }
}

/* Under the mutex. If no thread can be had, the others do its share. */
static void add_thread(struct worker_pool *pool)
{
    pool->threads[pool->thread_count] = host_system.start(&host_system, run_thread, pool);
    pool->thread_count += pool->threads[pool->thread_count] != NULL;
}

tally_status worker_pool_open(struct worker_pool *pool, const struct worker_pool_options *options,
                              struct call *call)
{
    assert(options->most_threads > 0);
    *pool = (struct worker_pool){
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .end = &pool->first,
        .threads = calloc(options->most_threads, sizeof(struct thread *)),
    };
    if (pool->threads == NULL) {
        return call_no_memory(call);
    }
    add_thread(pool);
    return pool->thread_count > 0 ? TALLY_OK
                                  : call_fail(call, TALLY_NO_MEMORY, "cannot start a thread");
}

void worker_pool_add(struct worker_pool *pool, struct job *job)
{
    job->next = NULL;
    pthread_mutex_lock(&pool->mutex);
    *pool->end = job;
    pool->end = &job->next;
    bool has_idle_thread = ++pool->queued <= pool->idle;
    if (!has_idle_thread && pool->thread_count < pool->options.most_threads) {
        add_thread(pool);
    }
    pthread_mutex_unlock(&pool->mutex);
    if (has_idle_thread) {
        pthread_cond_signal(&pool->work);
    }
}

bool worker_pool_is_saturated(struct worker_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    bool saturated = pool->queued > pool->idle && pool->thread_count == pool->options.most_threads;
    pthread_mutex_unlock(&pool->mutex);
    return saturated;
}

void worker_pool_expire(struct worker_pool *pool, int64_t now_us)
{
    struct job *expired = NULL;
    pthread_mutex_lock(&pool->mutex);
    struct job **link = &pool->first;
    while (*link != NULL) {
        struct job *job = *link;
        if (job->expires_us != 0 && now_us >= job->expires_us) {
            *link = job->next;
            job->next = expired;
            expired = job;
            pool->queued--;
        } else {
            link = &job->next;
        }
    }
    pool->end = link;
    pthread_mutex_unlock(&pool->mutex);

    while (expired != NULL) {
        struct job *job = expired;
        expired = job->next;
        job->next = NULL;
        job->run(job);
    }
}

void worker_pool_close(struct worker_pool *pool)
{
    if (pool->threads == NULL) {
        return;
    }
    pthread_mutex_lock(&pool->mutex);
    pool->closing = true;
    pthread_mutex_unlock(&pool->mutex);
    pthread_cond_broadcast(&pool->work);
    for (size_t i = 0; i < pool->thread_count; i++) {
        host_system.join(&host_system, pool->threads[i]);
    }
    free(pool->threads);
    pthread_cond_destroy(&pool->work);
    pthread_mutex_destroy(&pool->mutex);
}
