#include "offload.h"

#include <time.h>

#include "base/host.h"

#define POLL_NS 20000000L
#define SECOND_NS 1000000000L

static void run_work(void *argument)
{
    struct offload *offload = argument;
    offload->work(offload->context);
    pthread_mutex_lock(&offload->mutex);
    offload->finished = true;
    pthread_mutex_unlock(&offload->mutex);
    pthread_cond_broadcast(&offload->changed);
}

/* Waits for a callback to run or the time to poll. Returns false when the work has finished. */
static bool await_turn(struct offload *offload, offload_fn **callback)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + POLL_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + POLL_NS) % SECOND_NS;

    pthread_mutex_lock(&offload->mutex);
    int cause = 0;
    while (!offload->finished && offload->callback == NULL && cause == 0) {
        cause = pthread_cond_timedwait(&offload->changed, &offload->mutex, &until);
    }
    bool finished = offload->finished;
    *callback = offload->callback;
    pthread_mutex_unlock(&offload->mutex);
    return !finished;
}

bool offload_run(struct offload *offload)
{
    offload->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    offload->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    offload->poll(offload->context);
    struct thread *thread = host_system.start(&host_system, run_work, offload);
    if (thread == NULL) {
        return false;
    }
    for (offload_fn *callback; await_turn(offload, &callback);) {
        if (callback != NULL) {
            callback(offload->callback_context);
        }
        /* Before the work goes on, so that it sees what the callback has brought about. */
        offload->poll(offload->context);
        if (callback != NULL) {
            pthread_mutex_lock(&offload->mutex);
            offload->callback = NULL;
            pthread_mutex_unlock(&offload->mutex);
            pthread_cond_broadcast(&offload->changed);
        }
    }
    host_system.join(&host_system, thread);
    pthread_cond_destroy(&offload->changed);
    pthread_mutex_destroy(&offload->mutex);
    return true;
}

void offload_call_back(struct offload *offload, offload_fn *callback, void *context)
{
    pthread_mutex_lock(&offload->mutex);
    offload->callback = callback;
    offload->callback_context = context;
    pthread_cond_broadcast(&offload->changed);
    while (offload->callback != NULL) {
        pthread_cond_wait(&offload->changed, &offload->mutex);
    }
    pthread_mutex_unlock(&offload->mutex);
}
