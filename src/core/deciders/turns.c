#include "core/deciders/turns.h"

#include <inttypes.h>

#include "base/hash.h"

#define PATIENCE_US SECOND_US
#define LONGEST_PATIENCE_US (10 * SECOND_US)

void turns_init(struct turns *turns, const struct host *host)
{
    *turns = (struct turns){.host = host};
    pthread_mutex_init(&turns->mutex, NULL);
}

void turns_destroy(struct turns *turns)
{
    pthread_mutex_destroy(&turns->mutex);
}

static uint64_t hash_of(const struct shape *item)
{
    return hash64((struct slice){(const uint8_t *)item, sizeof *item}, 0);
}

static bool is_only_read(const struct turns *turns, const struct shape *item)
{
    uint64_t hash = hash_of(item);
    return turns->only_read[hash % TURNS_REMEMBERED_ITEMS] == hash;
}

static void learn_from(struct turns *turns, const struct decider *stored)
{
    for (size_t i = 0; i < stored->query.count; i++) {
        const struct shape *item = &stored->query.shapes[i];
        uint64_t hash = hash_of(item);
        uint64_t *slot = &turns->only_read[hash % TURNS_REMEMBERED_ITEMS];
        if (!shape_may_match(item, &stored->events)) {
            *slot = hash;
        } else if (*slot == hash) {
            *slot = 0;
        }
    }
}

static bool overlap(const struct turns *turns, const struct decider *one,
                    const struct decider *other)
{
    for (size_t i = 0; i < one->query.count; i++) {
        for (size_t j = 0; j < other->query.count; j++) {
            const struct shape *left = &one->query.shapes[i];
            const struct shape *right = &other->query.shapes[j];
            if ((shape_covers(left, right) || shape_covers(right, left)) &&
                (one->favoured || other->favoured ||
                 (!is_only_read(turns, left) && !is_only_read(turns, right)))) {
                return true;
            }
        }
    }
    return false;
}

static bool must_await(const struct turns *turns, const struct decider *decider,
                       const struct decider *other, bool other_is_earlier)
{
    if (decider->stage == DECIDER_QUEUED) {
        return (other_is_earlier && overlap(turns, decider, other)) ||
               (decider->favoured && other->stage == DECIDER_COMMITTING &&
                footprint_may_match(&decider->query, &other->events));
    }
    return other->favoured && other->stage != DECIDER_QUEUED &&
           (!decider->favoured || other->arrival < decider->arrival) &&
           footprint_may_match(&other->query, &decider->events);
}

/* Finds the latest attempt that is in the way and not overdue, and counts those that are. */
static const struct decider *find_awaited(const struct turns *turns, const struct decider *decider,
                                          int64_t now_us, unsigned *passed)
{
    *passed = 0;
    if (decider->stage == DECIDER_RUNNING && turns->favoured == 0) {
        return NULL;
    }
    bool earlier = false;
    for (const struct decider *other = turns->last; other != NULL; other = other->previous) {
        if (other == decider) {
            earlier = true;
        } else if (must_await(turns, decider, other, earlier)) {
            if (other->stage == DECIDER_QUEUED || now_us < other->overdue_us) {
                return other;
            }
            ++*passed;
        }
    }
    return NULL;
}

/* Wakes those who wait for `changed`, and those for whom an item has ceased to count. */
static void wake_waiters(struct turns *turns, const struct decider *changed, bool learned)
{
    for (struct decider *each = turns->last; each != NULL && turns->waiting > 0;
         each = each->previous) {
        if (each->awaited == changed ||
            (each->awaited != NULL && learned && !must_await(turns, each, each->awaited, true))) {
            each->awaited = NULL;
            turns->host->unpark(turns->host, &each->parker);
        }
    }
}

/* Waits, with the mutex held before and after, until nobody is in the way. */
static tally_status await_others(struct turns *turns, struct decider *decider, unsigned *passed,
                                 struct call *call)
{
    for (;;) {
        int64_t now_us = call_now_us(call);
        const struct decider *awaited = find_awaited(turns, decider, now_us, passed);
        if (awaited == NULL) {
            return TALLY_OK;
        }
        if (now_us >= decider->deadline_us) {
            return call_fail(call, TALLY_BUSY,
                             "timed out after %" PRId64 " ms: other decisions of this handle, on "
                             "the same events, were ahead",
                             call->timeout_us / MILLISECOND_US);
        }
        int64_t until_us = awaited->stage == DECIDER_QUEUED ? NEVER_US : awaited->overdue_us;
        decider->awaited = awaited;
        turns->waiting++;
        pthread_mutex_unlock(&turns->mutex);
        tally_status status =
            call_wait(call, &decider->parker, LESSER(until_us, decider->deadline_us));
        pthread_mutex_lock(&turns->mutex);
        turns->waiting--;
        decider->awaited = NULL;
        if (status == TALLY_CANCELLED) {
            return status;
        }
    }
}

tally_status turn_begin(struct turns *turns, struct decider *decider, struct call *call)
{
    pthread_mutex_lock(&turns->mutex);
    decider->arrival = decider->arrival == 0 ? ++turns->arrivals : decider->arrival;
    decider->stage = DECIDER_QUEUED;
    decider->previous = turns->last;
    decider->next = NULL;
    if (turns->last != NULL) {
        turns->last->next = decider;
    }
    turns->last = decider;
    turns->favoured += decider->favoured;

    unsigned passed;
    tally_status status = await_others(turns, decider, &passed, call);
    if (status == TALLY_OK) {
        int64_t patience_us = LESSER(PATIENCE_US + 2 * decider->attempt_us, LONGEST_PATIENCE_US);
        decider->overdue_us = call_now_us(call) + (patience_us >> LESSER(passed, 32));
        decider->stage = DECIDER_RUNNING;
        wake_waiters(turns, decider, false); /* they now have a time to wait until */
    }
    pthread_mutex_unlock(&turns->mutex);
    return status;
}

tally_status turn_commit(struct turns *turns, struct decider *decider, struct call *call)
{
    unsigned passed;
    pthread_mutex_lock(&turns->mutex);
    tally_status status = await_others(turns, decider, &passed, call);
    decider->stage = status == TALLY_OK ? DECIDER_COMMITTING : decider->stage;
    pthread_mutex_unlock(&turns->mutex);
    return status;
}

void turn_end(struct turns *turns, struct decider *decider, bool stored)
{
    pthread_mutex_lock(&turns->mutex);
    if (decider->previous != NULL) {
        decider->previous->next = decider->next;
    }
    *(decider->next == NULL ? &turns->last : &decider->next->previous) = decider->previous;
    turns->favoured -= decider->favoured;
    if (stored) {
        turns->busy_us = turns->host->now_us(turns->host);
        learn_from(turns, decider);
    }
    wake_waiters(turns, decider, stored);
    pthread_mutex_unlock(&turns->mutex);
}
