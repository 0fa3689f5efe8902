/* The real machine. */
#include "base/host.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "base/macros.h"
#include "platform/system.h"

enum { BELL_SILENT = 0, BELL_RUNG = 1, BELL_AWAITED = 2 };

struct thread {
    pthread_t id;
    void (*run)(void *);
    void *argument;
};

static int64_t clock_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

static int64_t real_now_us(const struct host *host)
{
    return clock_us(CLOCK_MONOTONIC);
}

static int64_t real_wall_us(const struct host *host)
{
    return clock_us(CLOCK_REALTIME);
}

static uint64_t real_random(const struct host *host)
{
    return system_random();
}

static bool real_wait(const struct host *host, struct bell *bell, int64_t until_us)
{
    bool late = until_us <= 0;
    while (!late) {
        uint32_t state = BELL_SILENT;
        if (!atomic_compare_exchange_strong(&bell->state, &state, BELL_AWAITED) &&
            state == BELL_RUNG) {
            break;
        }
        late = !system_wait(&bell->state, BELL_AWAITED, until_us);
    }
    return atomic_exchange(&bell->state, BELL_SILENT) == BELL_RUNG;
}

static void real_ring(const struct host *host, struct bell *bell)
{
    if (atomic_exchange(&bell->state, BELL_RUNG) == BELL_AWAITED) {
        system_wake(&bell->state);
    }
}

static void *thread_main(void *argument)
{
    struct thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

static struct thread *real_start(const struct host *host, void (*run)(void *), void *argument)
{
    struct thread *thread = malloc(sizeof *thread);
    if (thread == NULL) {
        return NULL;
    }
    *thread = (struct thread){.run = run, .argument = argument};

    /* The thread inherits the mask, so the program's signals go to the program's threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&thread->id, NULL, thread_main, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (cause != 0) {
        free(thread);
        return NULL;
    }
    return thread;
}

static void real_join(const struct host *host, struct thread *thread)
{
    pthread_join(thread->id, NULL);
    free(thread);
}

const struct host host_system = {
    .now_us = real_now_us,
    .wall_us = real_wall_us,
    .random = real_random,
    .wait = real_wait,
    .ring = real_ring,
    .start = real_start,
    .join = real_join,
};
