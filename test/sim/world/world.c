#include "sim/world/world.h"

#include <stdarg.h>

#include "support/test.h"

void world_free(struct world *world)
{
    buffer_free(&world->heap);
    arena_free(&world->arena);
}

void *world_allocate(struct world *world, size_t size)
{
    void *memory = arena_array(&world->arena, 1, size);
    assert(memory != NULL);
    return memory;
}

/* The timers form a binary heap, whose places count from 1. */
static struct timer **timer_at(const struct world *world, size_t place)
{
    return (struct timer **)(void *)world->heap.bytes + (place - 1);
}

static size_t timer_count(const struct world *world)
{
    return world->heap.size / sizeof(void *);
}

static bool is_sooner(const struct timer *a, const struct timer *b)
{
    return a->at_us != b->at_us ? a->at_us < b->at_us : a->serial < b->serial;
}

static size_t move(struct world *world, struct timer *timer, size_t place)
{
    size_t vacated = timer->place;
    timer->place = place;
    *timer_at(world, place) = timer;
    return vacated;
}

/* Puts the timer in the vacant `place`, or as far above or below it as the order demands. */
static void sift(struct world *world, struct timer *timer, size_t place)
{
    while (place > 1 && is_sooner(timer, *timer_at(world, place / 2))) {
        place = move(world, *timer_at(world, place / 2), place);
    }
    for (size_t child = 2 * place; child <= timer_count(world); child = 2 * place) {
        child += child < timer_count(world) &&
                 is_sooner(*timer_at(world, child + 1), *timer_at(world, child));
        if (!is_sooner(*timer_at(world, child), timer)) {
            break;
        }
        place = move(world, *timer_at(world, child), place);
    }
    move(world, timer, place);
}

void world_cancel_timer(struct world *world, struct timer *timer)
{
    if (timer->place == 0) {
        return;
    }
    struct timer *last = *timer_at(world, timer_count(world));
    world->heap.size -= sizeof(void *);
    if (last != timer) {
        sift(world, last, timer->place);
    }
    timer->place = 0;
}

void world_set_timer(struct world *world, struct timer *timer, int64_t at_us)
{
    world_cancel_timer(world, timer);
    timer->at_us = GREATER(at_us, world->now_us);
    timer->serial = world->serial++;
    buffer_extend(&world->heap, sizeof(void *));
    assert(!world->heap.failed);
    sift(world, timer, timer_count(world));
}

bool world_step(struct world *world)
{
    if (timer_count(world) == 0) {
        return false;
    }
    struct timer *timer = *timer_at(world, 1);
    world_cancel_timer(world, timer);
    world->now_us = timer->at_us;
    timer->fire(timer);
    return true;
}

uint64_t world_random(struct world *world)
{
    return test_random(&world->chance);
}

size_t world_below(struct world *world, size_t bound)
{
    return test_random_below(&world->chance, bound);
}

int64_t world_between(struct world *world, int64_t least, int64_t most)
{
    return least + (int64_t)world_below(world, (size_t)(most - least + 1));
}

bool world_one_in(struct world *world, size_t count)
{
    return world_below(world, count) == 0;
}

bool world_strikes(struct world *world, enum fault fault)
{
    if (world->per_mille[fault] == 0 || world_below(world, 1000) >= world->per_mille[fault]) {
        return false;
    }
    world->strikes[fault]++;
    world_trace(world, "fault: %s", fault_name(fault));
    return true;
}

/* Spread over several orders of magnitude, since races lie at every scale. */
int64_t world_delay_us(struct world *world)
{
    return world_between(world, 0, world->longest_delay_us >> (2 * world_below(world, 4)));
}

const char *fault_name(enum fault fault)
{
    static const char *const names[FAULT_COUNT] = {
        [FAULT_NO_CONNECTION] = "no connection",
        [FAULT_LOST_REQUEST] = "lost request",
        [FAULT_SLOW_REQUEST] = "slow request",
        [FAULT_LATE_REQUEST] = "late request",
        [FAULT_DOUBLED_REQUEST] = "doubled request",
        [FAULT_LOST_REPLY] = "lost reply",
        [FAULT_LATE_REPLY] = "late reply",
        [FAULT_GARBLED_REPLY] = "garbled reply",
        [FAULT_SERVER_ERROR] = "server error",
        [FAULT_THROTTLING] = "throttling",
        [FAULT_UNPROCESSED_ITEM] = "unprocessed item",
        [FAULT_SHORT_PAGE] = "short page",
        [FAULT_TRANSACTION_CONFLICT] = "transaction conflict",
        [FAULT_STALLED_COMMIT] = "stalled commit",
        [FAULT_PAUSE] = "pause",
        [FAULT_OUTAGE] = "outage",
        [FAULT_DEATH] = "death",
        [FAULT_CLOCK_CHANGE] = "clock change",
    };
    return names[fault];
}

void world_trace(struct world *world, const char *format, ...)
{
    if (world->trace == NULL) {
        return;
    }
    fprintf(world->trace, "%11.3f ", (double)world->now_us / MILLISECOND_US);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(world->trace, format, arguments);
    va_end(arguments);
    fputc('\n', world->trace);
}
