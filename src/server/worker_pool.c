#include "server/worker_pool.h"

#include <stdlib.h>
#include <time.h>

/* A paced thread works this long between sleeps. */
#define BURST_US MILLISECOND_US

/* The jobs of one key. It exists while any of them is admitted. */
struct key_share {
    uint64_t key;
    size_t admitted; /* ready or running */
    struct job_queue waiting;
    LIST_ENTRY(key_share) link;
};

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

/* ---- Queues ---- */

static void push(struct job_queue *queue, struct job *job)
{
    job->next = NULL;
    *queue->end = job;
    queue->end = &job->next;
    queue->count++;
}

/* Gives a list of up to `most` of the oldest. */
static struct job *pop(struct job_queue *queue, size_t most)
{
    struct job *jobs = queue->first;
    struct job **end = &jobs;
    for (size_t i = 0; i < most && *end != NULL; i++) {
        end = &(*end)->next;
        queue->count--;
    }
    queue->first = *end;
    if (queue->first == NULL) {
        queue->end = &queue->first;
    }
    *end = NULL;
    return jobs;
}

static void move_expired(struct job_queue *queue, int64_t now_us, struct job_queue *expired)
{
    struct job **link = &queue->first;
    while (*link != NULL) {
        struct job *job = *link;
        if (job->expires_us != 0 && now_us >= job->expires_us) {
            *link = job->next;
            queue->count--;
            push(expired, job);
        } else {
            link = &job->next;
        }
    }
    queue->end = link;
}

/* ---- Admission, all under the mutex ---- */

static void run_thread(void *context);

/* If no thread can be had, the others do its share. */
static void add_thread(struct worker_pool *pool)
{
    pool->threads[pool->thread_count] = host_system.start(&host_system, run_thread, pool);
    pool->thread_count += pool->threads[pool->thread_count] != NULL;
}

/* Says whether an idle thread is to be woken for it. */
static bool make_ready(struct worker_pool *pool, struct job *job)
{
    push(&pool->ready, job);
    bool has_idle_thread = pool->ready.count <= pool->idle;
    if (!has_idle_thread && pool->thread_count < pool->options.most_threads) {
        add_thread(pool);
    }
    return has_idle_thread;
}

/* NULL when memory runs out. The job then goes without a limit. */
static struct key_share *share_of(struct worker_pool *pool, uint64_t key)
{
    assert(pool->options.jobs_per_run <= 1);
    struct key_share *share = LIST_FIRST(&pool->shares);
    while (share != NULL && share->key != key) {
        share = LIST_NEXT(share, link);
    }
    if (share == NULL && (share = malloc(sizeof *share)) != NULL) {
        *share = (struct key_share){.key = key, .waiting = {.end = &share->waiting.first}};
        LIST_INSERT_HEAD(&pool->shares, share, link);
    }
    return share;
}

static void admit_waiting(struct worker_pool *pool, struct key_share *share)
{
    while (share->waiting.count > 0 && (share->admitted == 0 || share->admitted + pool->admitted <
                                                                    pool->options.most_threads)) {
        struct job *job = pop(&share->waiting, 1);
        job->share = share;
        share->admitted++;
        pool->admitted++;
        if (make_ready(pool, job)) {
            pthread_cond_signal(&pool->work);
        }
    }
}

static void leave_share(struct worker_pool *pool, struct key_share *share)
{
    share->admitted--;
    pool->admitted--;
    admit_waiting(pool, share);
    if (share->admitted == 0) {
        LIST_REMOVE(share, link);
        free(share);
    }
}

/* ---- Running ---- */

/* Waits for jobs, and gives NULL once the pool is closing and empty. */
static struct job *take(struct worker_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    pool->idle++;
    while (pool->ready.count == 0 && !pool->closing) {
        pthread_cond_wait(&pool->work, &pool->mutex);
    }
    pool->idle--;
    struct job *jobs = pop(&pool->ready, GREATER(pool->options.jobs_per_run, 1));
    pthread_mutex_unlock(&pool->mutex);
    return jobs;
}

static void run(struct worker_pool *pool, struct job *jobs)
{
    struct key_share *share = jobs->share; /* the job may be gone once it has run */
    jobs->run(jobs);
    if (share != NULL) {
        pthread_mutex_lock(&pool->mutex);
        leave_share(pool, share);
        pthread_mutex_unlock(&pool->mutex);
    }
}

static void run_thread(void *context)
{
    struct worker_pool *pool = context;
    struct clocks burst_start = read_clocks();
    for (struct job *jobs = take(pool); jobs != NULL; jobs = take(pool)) {
        run(pool, jobs);
        if (pool->options.pace > 0) {
            sleep_if_due(&burst_start, pool->options.pace);
        }
    }
}

tally_status worker_pool_open(struct worker_pool *pool, const struct worker_pool_options *options,
                              struct call *call)
{
    assert(options->most_threads > 0);
    *pool = (struct worker_pool){
        .options = *options,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .work = PTHREAD_COND_INITIALIZER,
        .ready = {.end = &pool->ready.first},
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
    job->share = NULL;
    pthread_mutex_lock(&pool->mutex);
    struct key_share *share = job->key == 0 ? NULL : share_of(pool, job->key);
    bool wakes = share == NULL && make_ready(pool, job);
    if (share != NULL) {
        push(&share->waiting, job);
        admit_waiting(pool, share);
    }
    pthread_mutex_unlock(&pool->mutex);
    if (wakes) {
        pthread_cond_signal(&pool->work);
    }
}

bool worker_pool_is_saturated(struct worker_pool *pool)
{
    pthread_mutex_lock(&pool->mutex);
    bool saturated =
        pool->ready.count > pool->idle && pool->thread_count == pool->options.most_threads;
    pthread_mutex_unlock(&pool->mutex);
    return saturated;
}

void worker_pool_expire(struct worker_pool *pool, int64_t now_us)
{
    struct job_queue expired = {.end = &expired.first};
    pthread_mutex_lock(&pool->mutex);
    move_expired(&pool->ready, now_us, &expired);
    for (struct key_share *share = LIST_FIRST(&pool->shares); share != NULL;
         share = LIST_NEXT(share, link)) {
        move_expired(&share->waiting, now_us, &expired);
    }
    pthread_mutex_unlock(&pool->mutex);
    while (expired.count > 0) {
        run(pool, pop(&expired, 1));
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
