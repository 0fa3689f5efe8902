/* Calls that share a request which gets no answer. Those that are cancelled must return promptly,
 * and the others must succeed once answers come again. */
#include "sim/run/run.h"

#define SHARERS 12
#define SILENCE_US (6 * SECOND_US)
#define LONGEST_CANCELLATION_US (1500 * MILLISECOND_US)

struct sharer {
    struct site *site;
    bool counts;
    int64_t cancel_at_us;
};

static bool is_cancelled(void *context)
{
    const struct sharer *sharer = context;
    return sharer->site->run->world.now_us >= sharer->cancel_at_us;
}

static void share(void *context)
{
    struct sharer *sharer = context;
    struct run *run = sharer->site->run;
    tally_store *store = sharer->site->store;
    tally_call call = TALLY_CALL(.cancelled = is_cancelled, .context = sharer);
    tally_event event = input_event(run, "A", NULL, 0);
    tally_status status =
        sharer->counts
            ? observe_counter_next(run->history, store, "shared", 1, &(int64_t){0}, &call)
            : observe_append(run->history, store, &(tally_command){&event, 1}, 1, NULL, NULL,
                             &call);
    if (sharer->cancel_at_us == NEVER_US) {
        run_require(run, status, "a call beside cancelled ones", &call);
    } else if (run->world.now_us > sharer->cancel_at_us + LONGEST_CANCELLATION_US) {
        run_fail(run, "a cancelled call waited for the request that it shared");
    }
}

bool sharing_demand_own_answers(struct run *run)
{
    struct world *world = &run->world;
    struct site site = {.run = run, .process = process_new(&run->network)};
    tally_call call = TALLY_CALL();
    if (!run_require(run, process_open_store(site.process, "", NULL, &site.store, &call),
                     "opening in the calm", &call)) {
        return false;
    }

    /* After one change, the handle makes the next without a read. */
    bool counts = world_one_in(world, 2);
    share(&(struct sharer){.site = &site, .counts = counts, .cancel_at_us = NEVER_US});

    struct sharer sharers[SHARERS];
    struct fiber *fibers[SHARERS];
    for (size_t i = 0; i < SHARERS; i++) {
        int64_t cancel_at_us = world->now_us + world_between(world, 0, 2 * SECOND_US);
        sharers[i] =
            (struct sharer){.site = &site,
                            .counts = counts,
                            .cancel_at_us = world_one_in(world, 3) ? NEVER_US : cancel_at_us};
        fibers[i] = fiber_start(world, share, &sharers[i]);
    }
    fiber_sleep(counts ? 0 : world_between(world, 0, 10 * run->network.slowest_us));
    int64_t longest_delay_us = world->longest_delay_us;
    world->longest_delay_us = SILENCE_US; /* of a connection that hangs */
    world->per_mille[FAULT_LOST_REPLY] = 1000;
    fiber_sleep(SILENCE_US);
    world->per_mille[FAULT_LOST_REPLY] = 0;
    world->longest_delay_us = longest_delay_us;
    for (size_t i = 0; i < SHARERS; i++) {
        fiber_join(fibers[i]);
    }
    network_await_quiet(&run->network);
    tally_close(site.store);
    return run->violation[0] == '\0';
}
