#include "engines/dynamodb/client/keys.h"
#include "sim/run/run.h"

#define STRUCK_BY(fault) (1U << (fault))

struct range {
    int64_t least;
    int64_t most;
};

/* A kind of run. A range that is left out has its usual bounds. */
struct theme {
    size_t share; /* of THEME_CYCLE seeds in a row */
    struct range sites;
    struct range threads;
    struct range actions;
    struct range types;
    struct range flushes;
    struct range rest_ms;
    unsigned weights[ACTION_KINDS];
    unsigned faults; /* that strike in every such run */
    bool transfers;
    bool locks_all;
    bool seldom_guards;
};

/* The first has some of everything, and the rest aim at races that it seldom meets. */
static const struct theme themes[] = {
    {
        .share = 13,
        .threads = {1, 2},
        .weights = {[ACTION_APPEND] = 12,
                    [ACTION_LARGE_APPEND] = 1,
                    [ACTION_STREAM] = 8,
                    [ACTION_DECIDE] = 6,
                    [ACTION_REPEAT_KEY] = 3,
                    [ACTION_READ] = 10,
                    [ACTION_SUBSCRIBE] = 3,
                    [ACTION_COUNT] = 8,
                    [ACTION_CHECKPOINT] = 2,
                    [ACTION_RECOVER] = 3,
                    [ACTION_CHECK] = 1},
    },
    /* A crowd that stays, whose writers close for each other and use their types' second keys. */
    {
        .share = 1,
        .sites = {30, MAX_SITES},
        .actions = {3, 4},
        .rest_ms = {1, 8},
        .weights = {[ACTION_APPEND] = 24, [ACTION_READ] = 6, [ACTION_SUBSCRIBE] = 1},
        .seldom_guards = true,
    },
    /* A little work, which is then exported and imported. */
    {
        .share = 1,
        .sites = {2, 2},
        .actions = {1, 2},
        .weights = {[ACTION_APPEND] = 1, [ACTION_COUNT] = 1, [ACTION_CHECKPOINT] = 1},
        .faults = STRUCK_BY(FAULT_DOUBLED_REQUEST) | STRUCK_BY(FAULT_STALLED_COMMIT),
        .transfers = true,
    },
    /* Small writers that outstay their leases. */
    {
        .share = 5,
        .sites = {4, 6},
        .actions = {3, 6},
        .weights = {[ACTION_APPEND] = 8, [ACTION_READ] = 8},
        .faults = STRUCK_BY(FAULT_LOST_REPLY) | STRUCK_BY(FAULT_PAUSE) |
                  STRUCK_BY(FAULT_DOUBLED_REQUEST) | STRUCK_BY(FAULT_STALLED_COMMIT),
    },
    /* Transactions that compete for locks. */
    {
        .share = 3,
        .sites = {4, 5},
        .actions = {2, 3},
        .types = {1, 1},
        .flushes = {1, 1},
        .rest_ms = {30, 60},
        .weights = {[ACTION_STREAM] = 16, [ACTION_RECOVER] = 1},
        .faults = STRUCK_BY(FAULT_DOUBLED_REQUEST),
        .locks_all = true,
    },
    /* Transactions of many reservations. */
    {
        .share = 2,
        .sites = {2, 3},
        .actions = {2, 2},
        .types = {3, 3},
        .flushes = {3, 4},
        .rest_ms = {30, 60},
        .weights = {[ACTION_STREAM] = 16, [ACTION_READ] = 6},
        .faults = STRUCK_BY(FAULT_DOUBLED_REQUEST),
    },
    /* Transactions that are fenced off and cleaned up while they run. */
    {
        .share = 2,
        .sites = {3, 4},
        .actions = {2, 2},
        .flushes = {2, 3},
        .weights = {[ACTION_STREAM] = 8, [ACTION_RECOVER] = 8},
        .faults = STRUCK_BY(FAULT_PAUSE) | STRUCK_BY(FAULT_CLOCK_CHANGE) |
                  STRUCK_BY(FAULT_UNPROCESSED_ITEM),
    },
    /* Busy processes, whose threads share requests. */
    {
        .share = 4,
        .sites = {1, 2},
        .threads = {8, MAX_THREADS},
        .actions = {1, 2},
        .weights =
            {[ACTION_APPEND] = 16, [ACTION_REPEAT_KEY] = 1, [ACTION_READ] = 4, [ACTION_COUNT] = 4},
    },
    /* A crowd, which fills the sequence item. */
    {
        .share = 1,
        .sites = {20, MAX_SITES},
        .actions = {1, 1},
        .weights = {[ACTION_APPEND] = 16, [ACTION_STREAM] = 1},
    },
};

static const struct theme *theme_of(uint64_t seed)
{
    const struct theme *theme = themes;
    for (uint64_t place = seed % THEME_CYCLE; place >= theme->share; theme++) {
        place -= theme->share;
        assert(theme + 1 < themes + COUNT_OF(themes));
    }
    return theme;
}

static size_t within(struct world *world, struct range range, int64_t least, int64_t most)
{
    range = range.most == 0 ? (struct range){least, most} : range;
    return (size_t)world_between(world, range.least, range.most);
}

static struct plan plan_of(struct world *world, const struct theme *theme)
{
    struct plan plan = {.sure_faults = theme->faults};
    plan.sites = within(world, theme->sites, 2, 4);
    plan.threads = within(world, theme->threads, 1, 1);
    plan.actions = within(world, theme->actions, 2, 4);
    plan.types = within(world, theme->types, 1, 3);
    plan.flushes = within(world, theme->flushes, 1, 4);
    int64_t usual_rest_ms = 1 << (2 * world_below(world, 4));
    plan.longest_rest_us =
        (int64_t)within(world, theme->rest_ms, 1, usual_rest_ms) * MILLISECOND_US;
    for (size_t action = 0; action < ACTION_KINDS; action++) {
        plan.weights[action] =
            theme == themes && world_one_in(world, 2) ? 0 : theme->weights[action];
    }
    plan.weights[ACTION_APPEND]++;
    plan.transfers = theme->transfers || world_one_in(world, 32);
    plan.locks_all = theme->locks_all || world_one_in(world, 4);
    plan.has_witness = theme->faults & STRUCK_BY(FAULT_DOUBLED_REQUEST);
    return plan;
}

void plan_choose(struct run *run, uint64_t seed)
{
    struct world *world = &run->world;
    struct plan *plan = &run->plan;
    const struct theme *theme = theme_of(seed);
    *plan = plan_of(world, theme);
    plan->tags = (size_t)world_between(world, 1, 4);
    plan->condition_odds = (size_t)(theme->seldom_guards ? 4 : 1) << world_below(world, 4);
    plan->has_faults = !world_one_in(world, 8);
    plan->has_reader = plan->sites > 2 && world_one_in(world, 4);
    plan->short_lived = plan->threads == 1 && world_one_in(world, 4);
    plan->impatient = plan->has_faults && world_one_in(world, 3);
    plan->lease_us =
        (plan->has_faults ? 300 << (2 * world_below(world, 2)) : 30000) * MILLISECOND_US;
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
        bool is_sure = run->plan.sure_faults & STRUCK_BY(fault);
        bool strikes = is_sure || world_one_in(world, run->plan.sure_faults != 0 ? 8 : 3);
        world->per_mille[fault] = strikes ? worst[fault] >> world_below(world, is_sure ? 1 : 3) : 0;
    }
    if (world->per_mille[FAULT_DOUBLED_REQUEST] > 0) {
        history_distrust_failures(run->history);
    }
}
