/* The real machine. Everything that is particular to Linux in the library's core is here. */
#include "base/host.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/macros.h"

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

static int64_t system_now_us(const struct host *host)
{
    return clock_us(CLOCK_MONOTONIC);
}

static int64_t system_wall_us(const struct host *host)
{
    return clock_us(CLOCK_REALTIME);
}

/* Asks the kernel every time: a generator of our own would repeat itself in a forked child, or in
 * two functions restored from one Lambda snapshot. */
static uint64_t system_random(const struct host *host)
{
    uint64_t bits = 0;
    while (getrandom(&bits, sizeof bits, 0) != (ssize_t)sizeof bits) {
        assert(errno == EINTR);
    }
    return bits;
}

static bool system_wait(const struct host *host, struct bell *bell, int64_t until_us)
{
    struct timespec until = {until_us / SECOND_US, until_us % SECOND_US * 1000};
    bool late = until_us <= 0;
    while (!late) {
        uint32_t state = BELL_SILENT;
        if (!atomic_compare_exchange_strong(&bell->state, &state, BELL_AWAITED) &&
            state == BELL_RUNG) {
            break;
        }
        late = syscall(SYS_futex, &bell->state, FUTEX_WAIT_BITSET_PRIVATE, BELL_AWAITED,
                       until_us == NEVER_US ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY) != 0 &&
               errno == ETIMEDOUT;
    }
    return atomic_exchange(&bell->state, BELL_SILENT) == BELL_RUNG;
}

/* The bell may be gone by the time of the wake. That is harmless: the kernel does not read it, and
 * every futex user expects spurious wakes. */
static void system_ring(const struct host *host, struct bell *bell)
{
    if (atomic_exchange(&bell->state, BELL_RUNG) == BELL_AWAITED) {
        syscall(SYS_futex, &bell->state, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
    }
}

static void *thread_main(void *argument)
{
    struct thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

static struct thread *system_start(const struct host *host, void (*run)(void *), void *argument)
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

static void system_join(const struct host *host, struct thread *thread)
{
    pthread_join(thread->id, NULL);
    free(thread);
}

const struct host host_system = {
    .now_us = system_now_us,
    .wall_us = system_wall_us,
    .random = system_random,
    .wait = system_wait,
    .ring = system_ring,
    .start = system_start,
    .join = system_join,
};
