/* The real machine. */
#include "base/host.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>

#include "base/macros.h"
#include "platform/system.h"

enum { PARKER_EMPTY = 0, PARKER_UNPARKED = 1, PARKER_PARKED = 2 };

/* What Linux gives a thread. macOS gives 512 KiB, too little for the SQL parser. */
#define STACK_BYTES ((size_t)8 << 20)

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

static int64_t real_coarse_us(const struct host *host)
{
#ifdef CLOCK_REALTIME_COARSE
    return clock_us(CLOCK_REALTIME_COARSE);
#else
    return clock_us(CLOCK_REALTIME);
#endif
}

static uint64_t real_random(const struct host *host)
{
    return system_random();
}

static bool real_wait(const struct host *host, struct parker *parker, int64_t until_us)
{
    bool late = until_us <= 0;
    while (!late) {
        uint32_t state = PARKER_EMPTY;
        if (!atomic_compare_exchange_strong(&parker->state, &state, PARKER_PARKED) &&
            state == PARKER_UNPARKED) {
            break;
        }
        late = !system_wait(&parker->state, PARKER_PARKED, until_us);
    }
    return atomic_exchange(&parker->state, PARKER_EMPTY) == PARKER_UNPARKED;
}

static void real_unpark(const struct host *host, struct parker *parker)
{
    if (atomic_exchange(&parker->state, PARKER_UNPARKED) == PARKER_PARKED) {
        system_wake(&parker->state);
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
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int cause = pthread_create(&thread->id, &attributes, thread_main, thread);
    pthread_attr_destroy(&attributes);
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
    .coarse_us = real_coarse_us,
    .random = real_random,
    .wait = real_wait,
    .unpark = real_unpark,
    .start = real_start,
    .join = real_join,
};
