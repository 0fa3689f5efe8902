/* The seam between Tally and the machine: time, randomness, threads and waiting.
 *
 * A simulator swaps this table and runs the real code on virtual time, one thread after another.
 * For that, code that it drives keeps two rules: it blocks only through the host (or the HTTP
 * transport), and it holds no pthread mutex while it does. */
#ifndef TALLY_BASE_HOST_H
#define TALLY_BASE_HOST_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)
#define NEVER_US INT64_MAX

/* What one thread sleeps on until another unparks it. An early unpark is kept for the next wait.
 * It starts zeroed and needs no clean-up. */
struct parker {
    _Atomic uint32_t state;
};

struct http;
struct thread;

struct host {
    /* Monotonic time, which all deadlines are in, and time since 1970 UTC. */
    int64_t (*now_us)(const struct host *host);
    int64_t (*wall_us)(const struct host *host);

    /* A clock that is cheap enough to read for each event, and may lag by 10 ms. Unlike monotonic
     * time it also moves on while the machine is suspended or frozen, and it may be set back. */
    int64_t (*coarse_us)(const struct host *host);

    /* Bits good enough for ids that must differ between machines. */
    uint64_t (*random)(const struct host *host);

    /* Sleeps until it is unparked (true, which uses the unpark up) or the time comes (false). */
    bool (*wait)(const struct host *host, struct parker *parker, int64_t until_us);

    /* Never blocks. The waiter may free the parker as soon as its wait has returned true. */
    void (*unpark)(const struct host *host, struct parker *parker);

    /* Runs `run` on a new thread with signals blocked. NULL if none can be had. */
    struct thread *(*start)(const struct host *host, void (*run)(void *), void *argument);
    void (*join)(const struct host *host, struct thread *thread);

    /* The transport to AWS, or NULL for libcurl. */
    struct http *http;
};

extern const struct host host_system;

#endif
