#include <inttypes.h>
#include <stdarg.h>

#include "sim/run/run.h"

#define LONGEST_RUN_LEASES 2000
#define LONGEST_STORM_LEASES 6

bool run_fail(struct run *run, const char *format, ...)
{
    if (run->violation[0] == '\0') {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(run->violation, sizeof run->violation, format, arguments);
        va_end(arguments);
        world_trace(&run->world, "FAILED: %s", run->violation);
    }
    return false;
}

bool run_require(struct run *run, tally_status status, const char *what, const tally_call *call)
{
    return status == TALLY_OK ||
           run_fail(run, "%s failed (%s): %s", what, tally_status_name(status), call->message);
}

tally_status site_open(struct site *site, const tally_open_options *options, tally_call *call)
{
    char settings[32];
    snprintf(settings, sizeof settings, "&lease_ms=%" PRId64,
             site->run->plan.lease_us / MILLISECOND_US);
    return process_open_store(site->process, settings, options, &site->store, call);
}

static void run_thread(void *context)
{
    struct site *site = context;
    for (size_t i = 0; i < site->run->plan.actions && !site->process->dead; i++) {
        act(site);
    }
}

static void run_threads(struct site *site)
{
    if (site == site->run->sites && site->run->plan.has_witness) {
        act_as_witness(site);
        return;
    }
    struct fiber *threads[MAX_THREADS];
    size_t count = site->run->plan.threads;
    for (size_t i = 0; i < count; i++) {
        threads[i] = fiber_start(&site->run->world, run_thread, site);
    }
    for (size_t i = 0; i < count; i++) {
        fiber_join(threads[i]);
    }
}

static void run_site(void *context)
{
    struct site *site = context;
    struct run *run = site->run;
    tally_call call = TALLY_CALL();
    tally_status status = site_open(site, NULL, &call);
    if (status == TALLY_OK) {
        run->work(site);
    } else if (!run->plan.has_faults) {
        run_require(run, status, "opening", &call);
    }
    run->busy_sites--;
}

static void close_sites(struct run *run)
{
    for (struct site *site = run->sites; site < run->sites + MAX_SITES; site++) {
        tally_close(site->store);
        site->store = NULL;
    }
}

static void await_sites(struct run *run, int64_t until_us)
{
    while (run->busy_sites > 0 && run->world.now_us < until_us) {
        fiber_sleep(run->plan.lease_us / 16);
    }
}

void run_storm(struct run *run, size_t count, void (*work)(struct site *site))
{
    close_sites(run);
    run->work = work;
    plan_choose_faults(run);
    run->busy_sites = count;
    for (struct site *site = run->sites; site < run->sites + count; site++) {
        *site = (struct site){run, process_new(&run->network)};
        site->process->read_only =
            work == run_threads && run->plan.has_reader && site == run->sites + count - 1;
        fiber_start(&run->world, run_site, site);
    }
    await_sites(run, run->world.now_us + LONGEST_STORM_LEASES * run->plan.lease_us);

    world_trace(&run->world, "the faults stop");
    memset(run->world.per_mille, 0, sizeof run->world.per_mille);
    for (size_t i = 0; i < count; i++) {
        process_heal(run->sites[i].process);
    }
    await_sites(run, NEVER_US);
    network_await_quiet(&run->network);
}

/* One of the storm's processes if that is alive, and otherwise the spare one. */
static struct site *some_survivor(struct run *run, struct site *spare)
{
    struct site *site = &run->sites[world_below(&run->world, run->plan.sites)];
    return site->process->dead || site->process->read_only || site->store == NULL ? spare : site;
}

static void verify_calm(struct run *run, struct site *spare)
{
    struct world *world = &run->world;
    bool sound =
        (!world_one_in(world, 8) || calm_demand_delivery(some_survivor(run, spare), spare)) &&
        (world_one_in(world, 3) || calm_demand_progress(some_survivor(run, spare))) &&
        calm_demand_recovery(some_survivor(run, spare)) &&
        (!world_one_in(world, 32) || calm_demand_independence(spare, some_survivor(run, spare))) &&
        (!world_one_in(world, 100) || (calm_demand_room(spare) && calm_demand_recovery(spare))) &&
        (!world_one_in(world, 8) || stalls_demand_bound(run)) &&
        (!world_one_in(world, 64) ||
         (stalls_demand_limit_in_a_crowd(run) && calm_demand_recovery(spare))) &&
        (!world_one_in(world, 16) || stalls_demand_read_only_progress(run)) &&
        (!world_one_in(world, 32) || stalls_demand_patience_with_own_clocks(spare)) &&
        (!world_one_in(world, 64) || stalls_demand_slow_progress(spare)) &&
        (!world_one_in(world, 16) || sharing_demand_own_answers(run));
    tally_call call = TALLY_CALL();
    const char *violation = sound ? observe_violation(run->history, spare->store, &call) : NULL;
    if (violation != NULL) {
        run_fail(run, "%s", violation);
    }
}

static void run_stages(void *context)
{
    struct run *run = context;
    struct site spare = {run, process_new(&run->network)};
    tally_call call = TALLY_CALL();
    if (!run_require(run, site_open(&spare, &TALLY_OPEN_OPTIONS(.initialize = true), &call),
                     "initialising", &call)) {
        return;
    }
    if (run->plan.first_position > 0) {
        layout_skip_to(run, run->plan.first_position);
    }
    run_storm(run, run->plan.sites, run_threads);
    verify_calm(run, &spare);
    if (run->violation[0] == '\0' && run->plan.transfers) {
        transfer_under_faults(&spare);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 32)) {
        restores_demand_refusal_and_repair(&spare);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 4)) {
        counters_under_faults(&spare);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 6)) {
        waking_under_faults(run);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 5)) {
        leases_under_faults(&spare);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 6)) {
        runners_under_faults(&spare);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 24)) {
        leases_demand_patience_and_takeover(&spare);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 5)) {
        erasures_under_faults(run);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 10)) {
        snapshots_under_faults(run);
    } else if (run->violation[0] == '\0' && world_one_in(&run->world, 8)) {
        namespaces_under_faults(&spare);
    }
    close_sites(run);
    tally_close(spare.store);
}

static void add_activity(const struct run *run)
{
    run->activity->requests += run->network.request_count;
    run->activity->digest += run->network.digest;
    for (size_t fault = 0; fault < FAULT_COUNT; fault++) {
        run->activity->strikes[fault] += run->world.strikes[fault];
    }
}

const char *simulate(uint64_t seed, FILE *trace, struct activity *activity)
{
    static struct run run;
    run = (struct run){.world = {.chance = seed, .trace = trace},
                       .service = {&run.world},
                       .network = {&run.world, &run.service},
                       .history = history_new(),
                       .activity = activity};
    run.world.chance = world_random(&run.world);
    plan_choose(&run, seed);
    if (!fiber_run_world(&run.world, run_stages, &run, LONGEST_RUN_LEASES * run.plan.lease_us)) {
        run_fail(&run, "some call never returned");
    }
    if (run.service.first_mistake[0] != '\0') {
        snprintf(run.violation, sizeof run.violation, "an invalid request: %s",
                 run.service.first_mistake);
    }
    add_activity(&run);
    history_free(run.history);
    service_free(&run.service);
    world_free(&run.world);
    return run.violation[0] == '\0' ? NULL : run.violation;
}
