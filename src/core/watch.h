/* Tells a handle's subscriptions when the log may have grown: at once for the handle's own appends,
 * and by one thread that takes the engine's change token for everyone else's. */
#ifndef TALLY_CORE_WATCH_H
#define TALLY_CORE_WATCH_H

#include <pthread.h>

#include "core/engine.h"

struct listener {
    void (*notify)(void *context); /* runs under the watch's mutex */
    void *context;

    /* Private. */
    struct listener *previous;
    struct listener *next;
    bool armed;
};

struct watch {
    const struct host *host;
    struct engine *engine;
    int64_t timeout_us;

    _Atomic uint64_t generation; /* rises with every change */
    _Atomic bool listened_to;
    _Atomic bool stopping;
    struct parker parker; /* wakes the thread */

    pthread_mutex_t mutex; /* guards the rest */
    struct listener *listeners;
    struct thread *thread;
};

void watch_init(struct watch *watch, const struct host *host, struct engine *engine,
                int64_t timeout_us);
void watch_destroy(struct watch *watch);

tally_status watch_add(struct watch *watch, struct listener *listener, struct call *call);
void watch_remove(struct watch *watch, struct listener *listener);

/* Asks for one notification of the next change. False, and no notification, if there has been one
 * since the generation `seen`. */
bool watch_arm(struct watch *watch, struct listener *listener, uint64_t seen);

/* Announces a change. */
void watch_signal(struct watch *watch);

#endif
