/* How long one writer may hold up others, even clients that live for one call, have wrong clocks or
 * may not write. These have the default leases, whatever the plan's. */
#include <inttypes.h>

#include "sim/run/run.h"

#define LARGE_LEASE_US (30 * SECOND_US)
#define SMALL_LEASE_US (3 * SECOND_US)
#define MOST_ENTRIES 32

/* A call that begins this long after a lease has run out must succeed. With the call's own time,
 * that makes the 3 s that the docs promise. */
#define MARGIN_US (2100 * MILLISECOND_US)
#define CALL_MS 900

enum victim { VICTIM_SMALL, VICTIM_MANY_SMALL, VICTIM_LARGE, VICTIM_IDLE, VICTIM_KINDS };

/* Calls that any writer of a sweep is in the way of. */
enum errand { ERRAND_READ, ERRAND_CATCH_UP, ERRAND_GUARDED, ERRAND_LOCKING, ERRAND_UNRELATED };

static struct site new_client(struct run *run, bool read_only)
{
    struct site site = {.run = run, .process = process_new(&run->network)};
    site.process->read_only = read_only;
    site.process->wall_error_us = world_between(&run->world, -200 * SECOND_US, 200 * SECOND_US);
    tally_call call = TALLY_CALL();
    run_require(run, process_open_store(site.process, "", NULL, &site.store, &call),
                "opening in the calm", &call);
    return site;
}

static void sleep_until(struct run *run, int64_t time_us)
{
    fiber_sleep(GREATER(time_us - run->world.now_us, 0));
}

static tally_status flush_sweep(struct site *site, bool locks, struct observed_txn *observed,
                                tally_call *call)
{
    tally_command command = input_sweep(site->run);
    if (locks) {
        command.condition =
            input_locking(site->run, command.events->tags, command.events->tag_count);
    }
    tally_status status = observe_txn_begin(site->run->history, site->store, NULL, observed, call);
    status = status == TALLY_OK ? observe_txn_stage(observed, &command, 1, call) : status;
    return status == TALLY_OK ? tally_txn_flush(observed->txn, call) : status;
}

static tally_status append_one(struct site *site, const char *type,
                               const tally_condition *condition, tally_call *call)
{
    tally_event event = input_event(site->run, type, NULL, 0);
    return observe_append(site->run->history, site->store, &(tally_command){&event, 1, condition},
                          1, NULL, NULL, call);
}

/* The first send of a small append is its reservation, and the second its commit. */
static void die_in_append(struct site *site, size_t sends)
{
    site->process->dead = false;
    site->process->sends_left = sends;
    append_one(site, "A", NULL, &TALLY_CALL());
}

static tally_status ignore_event(void *context, const tally_event *event)
{
    return TALLY_OK;
}

static tally_status run_errand(struct site *site, enum errand errand, tally_call *call)
{
    static const char *const type = "A";
    struct run *run = site->run;
    tally_condition condition = {.query = {&(tally_query_item){&type, 1}, 1}};
    struct observed_txn observed = {0};
    tally_status status = TALLY_OK;
    switch (errand) {
    case ERRAND_READ:
        return observe_read(run->history, site->store, &condition.query,
                            &TALLY_READ_OPTIONS(.head_only = true), NULL, call);
    case ERRAND_CATCH_UP:
        return tally_run(site->store,
                         &TALLY_RUNNER(.checkpoint = "stalls", .query = condition.query,
                                       .handle = ignore_event, .until_caught_up = true),
                         call);
    case ERRAND_GUARDED:
        condition.after = run->newest_position;
        return append_one(site, "Unrelated", &condition, call);
    case ERRAND_LOCKING:
        status = flush_sweep(site, true, &observed, call);
        tally_txn_close(observed.txn, call);
        return status;
    default:
        return append_one(site, "Unrelated", NULL, call);
    }
}

/* A new process makes the one call, which must end as `expected`. */
static bool demand(struct run *run, enum errand errand, bool read_only, tally_status expected,
                   const char *when)
{
    struct site site = new_client(run, read_only);
    tally_call call = TALLY_CALL(.timeout_ms = CALL_MS);
    tally_status status = run_errand(&site, errand, &call);
    tally_close(site.store);

    /* A history that distrusts failures records a timeout so. */
    status = errand == ERRAND_READ && status == TALLY_OUTCOME_UNKNOWN ? TALLY_BUSY : status;
    return status == expected ||
           run_fail(run, "errand %d of a new %s %s gave %s: %s", errand,
                    read_only ? "reader" : "client", when, tally_status_name(status), call.message);
}

static enum errand choose_errand(struct world *world, enum victim victim)
{
    switch (victim) {
    case VICTIM_SMALL:
        return (enum errand)world_below(world, ERRAND_LOCKING);
    case VICTIM_MANY_SMALL:
        return ERRAND_UNRELATED;
    default:
        return (enum errand)world_below(world, ERRAND_UNRELATED);
    }
}

static void die_with_reservations(struct site *sites, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        die_in_append(&sites[i], 1);
        tally_close(sites[i].store);
    }
}

/* A lease holds for its length, and is over soon after. */
bool stalls_demand_bound(struct run *run)
{
    struct site site = new_client(run, false);
    enum victim victim = (enum victim)world_below(&run->world, VICTIM_KINDS);
    enum errand errand = choose_errand(&run->world, victim);
    int64_t lease_us = victim < VICTIM_LARGE ? SMALL_LEASE_US : LARGE_LEASE_US;
    tally_call call = TALLY_CALL();
    struct observed_txn observed = {0};
    run_require(run, tally_last_position(site.store, &run->newest_position, &call), "a look",
                &call);

    /* They open before there is a crowd to see, so none waits for room. */
    struct site dying[MOST_ENTRIES];
    size_t deaths = victim == VICTIM_MANY_SMALL ? MOST_ENTRIES : victim == VICTIM_SMALL;
    for (size_t i = 0; i < deaths; i++) {
        dying[i] = new_client(run, false);
    }
    fiber_sleep(world_between(&run->world, 0, SECOND_US));

    int64_t began_us = run->world.now_us;
    if (victim >= VICTIM_LARGE) {
        bool locks = errand == ERRAND_LOCKING || run->plan.locks_all;
        run_require(run, flush_sweep(&site, locks, &observed, &call), "a flush in the calm", &call);
        site.process->dead = victim == VICTIM_LARGE;
    }
    die_with_reservations(dying, deaths);
    int64_t stopped_us = run->world.now_us;

    sleep_until(run, began_us + lease_us - (CALL_MS + 300) * MILLISECOND_US);
    demand(run, errand, false, TALLY_BUSY, "within a lease");
    sleep_until(run, stopped_us + lease_us + MARGIN_US);
    demand(run, errand, false, TALLY_OK, "after a lease");

    tally_txn_close(observed.txn, NULL);
    tally_close(site.store);
    return demand(run, ERRAND_READ, false, TALLY_OK, "at the end") && run->violation[0] == '\0';
}

static void append_unrelated(void *context)
{
    struct site *site = context;
    tally_call call = TALLY_CALL();
    run_require(site->run, append_one(site, "Unrelated", NULL, &call), "a slow append", &call);
}

/* A writer means to close for one that has finished in a crowd. Before its reservation arrives,
 * another has done that, and the item has filled up. */
bool stalls_demand_limit_in_a_crowd(struct run *run)
{
    const int64_t slowness_us = 600 * MILLISECOND_US;
    struct site dying[MOST_ENTRIES];
    for (size_t i = 0; i < MOST_ENTRIES; i++) {
        dying[i] = new_client(run, false);
    }
    die_with_reservations(dying, MOST_ENTRIES / 2);
    struct site finished = new_client(run, false);
    die_in_append(&finished, 4); /* a look, its reservation, its commit and its note */
    tally_close(finished.store);

    struct site slow = new_client(run, false);
    slow.process->slowness_us = slowness_us;
    struct fiber *fiber = fiber_start(&run->world, append_unrelated, &slow);
    fiber_sleep(slowness_us + 2 * run->network.slowest_us);
    demand(run, ERRAND_UNRELATED, false, TALLY_OK, "in a crowd");
    die_with_reservations(dying + MOST_ENTRIES / 2, MOST_ENTRIES / 2);
    fiber_sleep(slowness_us);
    slow.process->slowness_us = 0;
    fiber_join(fiber);
    tally_close(slow.store);
    return run->violation[0] == '\0';
}

static bool demand_check_of_all(struct run *run, uint64_t events)
{
    struct site site = new_client(run, true);
    tally_call call = TALLY_CALL(.timeout_ms = CALL_MS);
    tally_check_report report = {0};
    tally_status status = tally_check(site.store, NULL, &report, &call);
    tally_close(site.store);
    return run_require(run, status, "a reader's check", &call) &&
           (report.events >= events ||
            run_fail(run, "a reader's check covered %" PRIu64 " of %" PRIu64 " events",
                     report.events, events));
}

/* A reader goes on by itself if the dead writer had committed, and otherwise after any append. */
bool stalls_demand_read_only_progress(struct run *run)
{
    struct site site = new_client(run, false);
    tally_call call = TALLY_CALL();
    tally_check_report before = {0};
    run_require(run, tally_check(site.store, NULL, &before, &call), "a check in the calm", &call);

    size_t sends = world_below(&run->world, 3); /* 0 for a large writer */
    struct observed_txn observed = {0};
    if (sends == 0) {
        run_require(run, flush_sweep(&site, run->plan.locks_all, &observed, &call),
                    "a flush in the calm", &call);
        site.process->dead = true;
    } else {
        die_in_append(&site, sends);
    }
    int64_t over_us =
        run->world.now_us + (sends == 0 ? LARGE_LEASE_US : SMALL_LEASE_US) + MARGIN_US;
    demand(run, ERRAND_UNRELATED, false, TALLY_OK, "beside a dead writer");
    demand_check_of_all(run, before.events + 1 + (sends == 2));

    sleep_until(run, over_us);
    demand(run, ERRAND_READ, true, sends == 2 ? TALLY_OK : TALLY_BUSY, "after a lease");
    if (world_one_in(&run->world, 2)) {
        demand(run, ERRAND_UNRELATED, false, TALLY_OK, "after a lease");
    } else {
        struct site writer = new_client(run, false);
        tally_event event = input_event(run, "Unrelated", NULL, 0);
        struct observed_txn unrelated;
        observe_txn_begin(run->history, writer.store, NULL, &unrelated, &call);
        observe_txn_stage(&unrelated, &(tally_command){&event, 1}, 1, &call);
        run_require(run, tally_txn_flush(unrelated.txn, &call), "a flush in the calm", &call);
        tally_txn_close(unrelated.txn, NULL);
        tally_close(writer.store);
    }
    demand(run, ERRAND_READ, true, TALLY_OK, "after an unrelated write");

    tally_txn_close(observed.txn, NULL);
    tally_close(site.store);
    return run->violation[0] == '\0';
}

/* A writer that stamps by its own clock corrects that only once it is 30 s off. */
bool stalls_demand_patience_with_own_clocks(struct site *other)
{
    struct run *run = other->run;
    struct site site = {.run = run, .process = process_new(&run->network)};
    site.process->ignores_dates = true;
    site.process->wall_error_us = -29 * SECOND_US;
    tally_call call = TALLY_CALL();
    struct observed_txn observed = {0};
    run_require(run, process_open_store(site.process, "", NULL, &site.store, &call),
                "opening in the calm", &call);
    if (world_one_in(&run->world, 2)) {
        run_require(run, flush_sweep(&site, run->plan.locks_all, &observed, &call),
                    "a flush in the calm", &call);
    } else {
        die_in_append(&site, 1);
    }
    fiber_sleep(SECOND_US + 500 * MILLISECOND_US);
    demand(run, ERRAND_READ, false, TALLY_BUSY, "beside a writer whose clock is behind");
    tally_txn_close(observed.txn, NULL);
    tally_close(site.store);
    return run_require(run, tally_recover(other->store, NULL, &call), "recovery", &call) &&
           run->violation[0] == '\0';
}

struct slow_append {
    struct site site;
    bool ended;
};

static void append_slowly(void *context)
{
    struct slow_append *slow = context;
    struct run *run = slow->site.run;
    tally_call call = TALLY_CALL(.timeout_ms = (uint64_t)(8 * run->plan.lease_us / MILLISECOND_US));
    run_require(run, append_one(&slow->site, "A", NULL, &call), "a slow append", &call);
    slow->ended = true;
}

/* Each of its requests takes longer than a small lease, while another writer settles what it can.
 */
bool stalls_demand_slow_progress(struct site *other)
{
    struct run *run = other->run;
    struct slow_append slow = {.site = {.run = run, .process = process_new(&run->network)}};
    tally_call call = TALLY_CALL();
    if (!run_require(run, site_open(&slow.site, NULL, &call), "opening in the calm", &call)) {
        return false;
    }
    slow.site.process->slowness_us = run->plan.lease_us / 4;
    struct fiber *fiber = fiber_start(&run->world, append_slowly, &slow);
    while (!slow.ended) {
        run_require(run, append_one(other, "Unrelated", NULL, &call), "an append in the calm",
                    &call);
        fiber_sleep(run->plan.lease_us / 30);
    }
    fiber_join(fiber);
    tally_close(slow.site.store);
    return run->violation[0] == '\0';
}
