#include "core/watch.h"

/* A failure to get the change token wakes the subscriptions. Their own reads then retry for as long
 * as their callers like, and report what is wrong. So the watcher itself soon gives up. */
#define LONGEST_CHANGE_TOKEN_US (2 * SECOND_US)

void watch_init(struct watch *watch, const struct host *host, struct engine *engine,
                int64_t timeout_us)
{
    *watch = (struct watch){.host = host,
                            .engine = engine,
                            .timeout_us = LESSER(timeout_us, LONGEST_CHANGE_TOKEN_US),
                            .mutex = PTHREAD_MUTEX_INITIALIZER};
}

void watch_destroy(struct watch *watch)
{
    if (watch->thread != NULL) {
        atomic_store(&watch->stopping, true);
        watch->host->unpark(watch->host, &watch->parker);
        watch->host->join(watch->host, watch->thread);
    }
    pthread_mutex_destroy(&watch->mutex);
}

static bool is_stopping(void *context)
{
    struct watch *watch = context;
    return atomic_load(&watch->stopping);
}

/* Returns whether the engine gave notice of a write. */
static bool pause_polling(struct watch *watch, int64_t duration_us, struct call *call)
{
    struct engine *engine = watch->engine;
    int64_t until_us = call_now_us(call) + duration_us;
    if (engine->ops->await_notification != NULL) {
        return engine->ops->await_notification(engine, until_us, call);
    }
    watch->host->wait(watch->host, &watch->parker, until_us);
    return false;
}

static void follow_change_token(struct watch *watch, struct call *call)
{
    struct engine *engine = watch->engine;
    int64_t interval_us = engine->shortest_poll_us;
    uint64_t last_change_token = 0;
    bool has_change_token =
        false; /* the first one counts as a change, since a read may precede it */
    while (atomic_load(&watch->listened_to) && !is_stopping(watch)) {
        uint64_t change_token = 0;
        bool taken = engine->ops->change_token(engine, &change_token, call) == TALLY_OK;
        bool changed = taken && (!has_change_token || change_token != last_change_token);
        if (changed || !taken) {
            watch_signal(watch);
        }
        has_change_token = taken;
        last_change_token = change_token;
        interval_us =
            changed ? engine->shortest_poll_us : LESSER(interval_us * 2, engine->longest_poll_us);
        if (pause_polling(watch, interval_us, call)) {
            interval_us = engine->shortest_poll_us / 2 + 1;
        }
    }
    if (engine->ops->stop_notifications != NULL) {
        engine->ops->stop_notifications(engine);
    }
}

static void run_watcher(void *context)
{
    struct watch *watch = context;
    struct call call;
    call_init(&call, watch->host, watch->timeout_us);
    call.cancelled = is_stopping;
    call.context = watch;
    while (!is_stopping(watch)) {
        if (atomic_load(&watch->listened_to)) {
            follow_change_token(watch, &call);
        } else {
            watch->host->wait(watch->host, &watch->parker, NEVER_US);
        }
    }
}

tally_status watch_add(struct watch *watch, struct listener *listener, struct call *call)
{
    pthread_mutex_lock(&watch->mutex);
    if (watch->thread == NULL) {
        watch->thread = watch->host->start(watch->host, run_watcher, watch);
    }
    bool started = watch->thread != NULL;
    bool first = watch->listeners == NULL;
    if (started) {
        listener->armed = false;
        listener->previous = NULL;
        listener->next = watch->listeners;
        if (!first) {
            listener->next->previous = listener;
        }
        watch->listeners = listener;
        atomic_store(&watch->listened_to, true);
    }
    pthread_mutex_unlock(&watch->mutex);
    if (!started) {
        return call_fail(call, TALLY_NO_MEMORY, "cannot start a thread to watch the store");
    }
    if (first) {
        watch->host->unpark(watch->host, &watch->parker);
    }
    return TALLY_OK;
}

void watch_remove(struct watch *watch, struct listener *listener)
{
    pthread_mutex_lock(&watch->mutex);
    *(listener->previous == NULL ? &watch->listeners : &listener->previous->next) = listener->next;
    if (listener->next != NULL) {
        listener->next->previous = listener->previous;
    }
    atomic_store(&watch->listened_to, watch->listeners != NULL);
    pthread_mutex_unlock(&watch->mutex);
}

bool watch_arm(struct watch *watch, struct listener *listener, uint64_t seen)
{
    pthread_mutex_lock(&watch->mutex);
    bool armed = atomic_load(&watch->generation) == seen;
    listener->armed = armed;
    pthread_mutex_unlock(&watch->mutex);
    return armed;
}

void watch_signal(struct watch *watch)
{
    atomic_fetch_add(&watch->generation, 1);
    if (!atomic_load(&watch->listened_to)) {
        return;
    }
    pthread_mutex_lock(&watch->mutex);
    for (struct listener *listener = watch->listeners; listener != NULL;
         listener = listener->next) {
        if (listener->armed) {
            listener->armed = false;
            listener->notify(listener->context);
        }
    }
    pthread_mutex_unlock(&watch->mutex);
}
