#include "server/lane.h"

#include <time.h>

/* A paced thread works this long between rests. */
#define STINT_US MILLISECOND_US

struct stint {
    int64_t wall_us;
    int64_t processor_us;
};

static struct stint stint_start(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (struct stint){host_system.now_us(&host_system),
                          used.tv_sec * SECOND_US + used.tv_nsec / 1000};
}

static void rest_if_due(struct stint *stint, int64_t pace)
{
    int64_t used_us = stint_start().processor_us - stint->processor_us;
    if (used_us >= STINT_US) {
        host_system.wait(&host_system, &(struct bell){0}, stint->wall_us + used_us * pace);
        *stint = stint_start();
    }
}

/* Waits for jobs, and gives NULL once the lane is closing and empty. */
static struct job *take(struct lane *lane)
{
    pthread_mutex_lock(&lane->mutex);
    lane->idle++;
    while (lane->queued == 0 && !lane->closing) {
        pthread_cond_wait(&lane->work, &lane->mutex);
    }
    lane->idle--;
    struct job *jobs = lane->first;
    struct job **end = &jobs;
    for (size_t i = 0; i < lane->rules.jobs_per_run && *end != NULL; i++) {
        end = &(*end)->next;
        lane->queued--;
    }
    lane->first = *end;
    *end = NULL;
    pthread_mutex_unlock(&lane->mutex);
    return jobs;
}

static void run_thread(void *context)
{
    struct lane *lane = context;
    struct stint stint = stint_start();
    for (struct job *jobs = take(lane); jobs != NULL; jobs = take(lane)) {
        lane->rules.run(jobs);
        if (lane->rules.pace > 0) {
            rest_if_due(&stint, lane->rules.pace);
        }
    }
}

/* Under the mutex. If no thread can be had, the others do its share. */
static void add_thread(struct lane *lane)
{
    lane->threads[lane->thread_count] = host_system.start(&host_system, run_thread, lane);
    lane->thread_count += lane->threads[lane->thread_count] != NULL;
}

tally_status lane_open(struct lane *lane, const struct lane_rules *rules, struct call *call)
{
    assert(rules->most_threads <= LANE_MOST_THREADS);
    *lane = (struct lane){*rules, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    add_thread(lane);
    return lane->thread_count > 0 ? TALLY_OK
                                  : call_fail(call, TALLY_NO_MEMORY, "cannot start a thread");
}

void lane_add(struct lane *lane, struct job *job)
{
    job->next = NULL;
    pthread_mutex_lock(&lane->mutex);
    *(lane->first == NULL ? &lane->first : &lane->last->next) = job;
    lane->last = job;
    bool has_taker = ++lane->queued <= lane->idle;
    if (!has_taker && lane->thread_count < lane->rules.most_threads) {
        add_thread(lane);
    }
    pthread_mutex_unlock(&lane->mutex);
    if (has_taker) {
        pthread_cond_signal(&lane->work);
    }
}

void lane_close(struct lane *lane)
{
    if (lane->thread_count == 0) {
        return;
    }
    pthread_mutex_lock(&lane->mutex);
    lane->closing = true;
    pthread_mutex_unlock(&lane->mutex);
    pthread_cond_broadcast(&lane->work);
    for (size_t i = 0; i < lane->thread_count; i++) {
        host_system.join(&host_system, lane->threads[i]);
    }
    pthread_cond_destroy(&lane->work);
    pthread_mutex_destroy(&lane->mutex);
}
