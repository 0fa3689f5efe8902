#include "dynamodb/keys.h"
#include "sim/run/run.h"

static void choose_clients(struct world *world, struct plan *plan)
{
    if (world_one_in(world, 32)) { /* a crowd, which fills the sequence item */
        *plan = (struct plan){(size_t)world_between(world, 12, MAX_SITES), 1, 1};
    } else if (world_one_in(world, 4)) { /* busy processes, whose appends share requests */
        *plan = (struct plan){(size_t)world_between(world, 1, 2),
                              (size_t)world_between(world, 4, MAX_THREADS), 2};
    } else {
        *plan = (struct plan){(size_t)world_between(world, 2, 4), 1 + world_one_in(world, 4),
                              (size_t)world_between(world, 2, 5)};
    }
}

static void choose_actions(struct world *world, struct plan *plan)
{
    static const unsigned usual[ACTION_KINDS] = {
        [ACTION_APPEND] = 12,   [ACTION_LARGE_APPEND] = 1, [ACTION_STREAM] = 8,
        [ACTION_DECIDE] = 6,    [ACTION_REPEAT_KEY] = 3,   [ACTION_READ] = 10,
        [ACTION_SUBSCRIBE] = 3, [ACTION_COUNT] = 8,        [ACTION_CHECKPOINT] = 2,
        [ACTION_RECOVER] = 3,   [ACTION_CHECK] = 1};
    for (size_t action = 0; action < ACTION_KINDS; action++) {
        plan->weights[action] = world_one_in(world, 2) ? usual[action] : 0;
    }
    plan->weights[ACTION_APPEND]++;
}

void plan_choose(struct run *run)
{
    struct world *world = &run->world;
    struct plan *plan = &run->plan;
    choose_clients(world, plan);
    choose_actions(world, plan);
    plan->types = (size_t)world_between(world, 1, 3);
    plan->tags = (size_t)world_between(world, 1, 4);
    plan->has_faults = !world_one_in(world, 8);
    plan->impatient = plan->has_faults && world_one_in(world, 3);
    plan->lease_us =
        (plan->has_faults ? 300 << (2 * world_below(world, 2)) : 30000) * MILLISECOND_US;
    plan->longest_rest_us = MILLISECOND_US << (2 * world_below(world, 4));
    if (world_one_in(world, 3)) {
        plan->first_position = BUCKET_POSITIONS - world_below(world, 12);
    }

    run->network.fastest_us = 200;
    run->network.slowest_us = world_between(world, 1, 6) * MILLISECOND_US;
    run->service.transaction_us = world_between(world, 1, 20) * MILLISECOND_US;
    world->longest_delay_us = 3 * plan->lease_us;
}

void plan_choose_faults(struct run *run)
{
    /* How often each strikes at the most, of a thousand times that it could. */
    static const unsigned worst[FAULT_COUNT] = {[FAULT_NO_CONNECTION] = 100,
                                                [FAULT_LOST_REQUEST] = 100,
                                                [FAULT_SLOW_REQUEST] = 400,
                                                [FAULT_LATE_REQUEST] = 150,
                                                [FAULT_DOUBLED_REQUEST] = 300,
                                                [FAULT_LOST_REPLY] = 200,
                                                [FAULT_LATE_REPLY] = 80,
                                                [FAULT_GARBLED_REPLY] = 100,
                                                [FAULT_SERVER_ERROR] = 150,
                                                [FAULT_THROTTLING] = 250,
                                                [FAULT_UNPROCESSED_ITEM] = 400,
                                                [FAULT_SHORT_PAGE] = 500,
                                                [FAULT_TRANSACTION_CONFLICT] = 400,
                                                [FAULT_STALLED_COMMIT] = 700,
                                                [FAULT_PAUSE] = 100,
                                                [FAULT_OUTAGE] = 40,
                                                [FAULT_DEATH] = 40,
                                                [FAULT_CLOCK_CHANGE] = 100};
    struct world *world = &run->world;
    for (size_t fault = 0; run->plan.has_faults && fault < FAULT_COUNT; fault++) {
        world->per_mille[fault] =
            world_one_in(world, 3) ? worst[fault] >> world_below(world, 3) : 0;
    }
    if (world->per_mille[FAULT_DOUBLED_REQUEST] > 0) {
        history_distrust_failures(run->history);
    }
}
