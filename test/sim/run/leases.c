/* Leases under faults: clients that take one by hand, beside resets; and a holder that dies or is
 * slow, beside clients that live for one short call and have wrong clocks. */
#include <inttypes.h>

#include "sim/run/run.h"

#define SITES 4
#define TURNS 4
#define POSITIONS 24
#define NAME "leased"

/* What has been acknowledged so far. */
struct leasing {
    uint64_t tokens[SITES * TURNS];
    size_t token_count;
    uint64_t highest_token;
    uint64_t fenced_through; /* tokens up to this one */
};

static tally_call call_of(struct run *run)
{
    bool impatient = run->plan.has_faults && world_one_in(&run->world, 3);
    return TALLY_CALL(.timeout_ms = impatient ? 20 : 0);
}

static bool check_token(struct run *run, uint64_t token, uint64_t highest_before)
{
    struct leasing *leasing = run->leasing;
    for (size_t i = 0; i < leasing->token_count; i++) {
        if (leasing->tokens[i] == token) {
            return run_fail(run, "two holders got the token %" PRIu64, token);
        }
    }
    leasing->tokens[leasing->token_count++] = token;
    leasing->highest_token = GREATER(leasing->highest_token, token);
    leasing->fenced_through = GREATER(leasing->fenced_through, token - 1);
    return token > highest_before ||
           run_fail(run, "the token %" PRIu64 " came after %" PRIu64, token, highest_before);
}

/* While a report succeeds, nobody but this holder has moved the checkpoint. */
static void hold(struct site *site, tally_lease lease)
{
    struct run *run = site->run;
    uint64_t least = lease.position;
    uint64_t most = lease.position;
    for (size_t left = 1 + world_below(&run->world, 3); left-- > 0;) {
        fiber_sleep(world_between(&run->world, 0, 150 * MILLISECOND_US));
        lease.position = world_one_in(&run->world, 2) ? 0 : LESSER(most + 1, POSITIONS);
        most = GREATER(most, lease.position);
        uint64_t wanted = GREATER(least, lease.position);
        bool was_fenced = lease.token <= run->leasing->fenced_through;
        tally_call call = call_of(run);
        if ((left == 0 ? tally_lease_release : tally_lease_renew)(site->store, NAME, &lease,
                                                                  &call) != TALLY_OK) {
            continue;
        }
        if (was_fenced) {
            run_fail(run, "the token %" PRIu64 " was accepted after it was fenced off",
                     lease.token);
        } else if (lease.position < wanted || lease.position > most) {
            run_fail(run,
                     "a holder that had left its checkpoint from %" PRIu64 " to %" PRIu64
                     " found it at %" PRIu64,
                     wanted, most, lease.position);
        }
        least = lease.position;
    }
}

static void take_turns(struct site *site)
{
    struct run *run = site->run;
    struct leasing *leasing = run->leasing;
    for (int turn = 0; turn < TURNS; turn++) {
        fiber_sleep(world_between(&run->world, 0, 200 * MILLISECOND_US));
        tally_call call = call_of(run);
        uint64_t highest = leasing->highest_token;
        tally_lease lease;
        if (world_one_in(&run->world, 3)) {
            tally_status status =
                world_one_in(&run->world, 4)
                    ? tally_checkpoint_delete(site->store, NAME, &call)
                    : tally_checkpoint_reset(site->store, NAME,
                                             world_below(&run->world, POSITIONS / 2), &call);
            leasing->fenced_through =
                GREATER(leasing->fenced_through, status == TALLY_OK ? highest : 0);
        } else if (tally_lease_acquire(site->store, NAME, "site", TALLY_MIN_LEASE_MS, &lease,
                                       &call) == TALLY_OK &&
                   check_token(run, lease.token, highest)) {
            hold(site, lease);
        }
    }
}

static bool fill_log(struct site *site)
{
    tally_event events[POSITIONS];
    for (size_t i = 0; i < POSITIONS; i++) {
        events[i] = (tally_event){.type = "Filler"};
    }
    tally_call call = TALLY_CALL();
    return run_require(
        site->run,
        tally_append(site->store, &(tally_command){events, POSITIONS}, 1, NULL, NULL, &call),
        "an append in the calm", &call);
}

void leases_under_faults(struct site *spare)
{
    struct run *run = spare->run;
    run->leasing = world_allocate(&run->world, sizeof *run->leasing);
    run->plan.sure_faults =
        1U << (world_one_in(&run->world, 2) ? FAULT_STALLED_COMMIT : FAULT_LATE_REQUEST);
    if (fill_log(spare)) {
        run_storm(run, SITES, take_turns);
    }
}

/* ---- How long a lease lasts ---- */

#define LEASE_MS 3000
#define INVOCATION_MS 600

/* The service's clock shows whole seconds, to the holder and to its successor. */
#define MARGIN_US (2100 * MILLISECOND_US)

struct sitting {
    struct site site;
    int64_t began_us; /* when its handler did */
    bool ends;
};

static struct site new_client(struct run *run)
{
    struct site site = {.run = run, .process = process_new(&run->network)};
    site.process->wall_error_us = world_between(&run->world, -200 * SECOND_US, 200 * SECOND_US);
    tally_call call = TALLY_CALL();
    run_require(run, site_open(&site, NULL, &call), "opening in the calm", &call);
    return site;
}

static tally_status sit(void *context, const tally_event *event)
{
    struct sitting *sitting = context;
    sitting->began_us = sitting->site.run->world.now_us;
    while (!sitting->ends) {
        fiber_sleep(100 * MILLISECOND_US);
    }
    return TALLY_DECLINED;
}

static void run_sitting(void *context)
{
    struct sitting *sitting = context;
    tally_run(sitting->site.store,
              &TALLY_RUNNER(.checkpoint = "slow", .context = sitting, .handle = sit,
                            .lease_ms = LEASE_MS, .owner = "slow"),
              NULL);
}

static tally_status decline(void *context, const tally_event *event)
{
    return TALLY_DECLINED;
}

/* Whether a new process gets as far as its handler. */
static bool is_taken_over(struct run *run)
{
    struct site site = new_client(run);
    tally_status status =
        tally_run(site.store,
                  &TALLY_RUNNER(.checkpoint = "slow", .handle = decline, .until_caught_up = true,
                                .time_left_ms = INVOCATION_MS, .owner = "brief"),
                  NULL);
    tally_close(site.store);
    return status == TALLY_DECLINED;
}

bool leases_demand_patience_and_takeover(struct site *spare)
{
    struct run *run = spare->run;
    if (!fill_log(spare)) {
        return false;
    }
    struct sitting sitting = {.site = new_client(run)};
    struct fiber *fiber = fiber_start(&run->world, run_sitting, &sitting);
    while (sitting.began_us == 0) {
        fiber_sleep(10 * MILLISECOND_US);
    }
    fiber_sleep(world_between(&run->world, 0, MILLISECOND_US * 3 * LEASE_MS));
    if (is_taken_over(run)) {
        run_fail(run, "a slow handler lost its lease");
    }
    sitting.site.process->dead = true;
    fiber_sleep(LEASE_MS * MILLISECOND_US + MARGIN_US);
    if (!is_taken_over(run)) {
        run_fail(run, "a dead runner kept its lease from one that lives for a moment");
    }
    sitting.ends = true;
    fiber_join(fiber);
    tally_close(sitting.site.store);
    return run->violation[0] == '\0';
}
