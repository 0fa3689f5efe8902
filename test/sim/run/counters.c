/* Counters with keys, with bounds, and deleted. Each kind of storm is arranged so that a little
 * bookkeeping says what must hold once all late requests have landed. */
#include <inttypes.h>

#include "core/listing.h"
#include "core/store.h"
#include "sim/run/run.h"

#define SITES 3
#define STEPS 8
#define KEYS 6
#define KEYED_MAX 3

static const char *const keys[KEYS] = {"a", "b", "c", "d", "e", "f"};
static const char *const own_names[SITES] = {"own0", "own1", "own2"};

/* A counter that only one site uses. After a failure nothing is known until its next deletion. */
struct own_counter {
    bool known;
    int64_t value;
    int64_t of_key[2]; /* 0 for a key that is not used */
};

struct counting {
    int64_t told[KEYS]; /* the number that a key was given, or 0 */
    bool refused[KEYS];
    int64_t least_stock;
    int64_t most_stock;
    struct own_counter own[SITES];
};

static tally_call next_call(struct site *site)
{
    struct run *run = site->run;
    fiber_sleep(world_between(&run->world, 0, run->plan.longest_rest_us));
    int64_t timeout_us = run->plan.impatient && world_one_in(&run->world, 3)
                             ? MILLISECOND_US + world_delay_us(&run->world) / 4
                             : 4 * run->plan.lease_us;
    return TALLY_CALL(.timeout_ms = (uint64_t)(timeout_us / MILLISECOND_US));
}

static tally_status note(struct site *site, const char *what, tally_status status,
                         const tally_call *call)
{
    struct run *run = site->run;
    world_trace(&run->world, "p%zu %s: %s %s", site->process->number, what,
                tally_status_name(status), call->message);
    bool is_fault = status == TALLY_BUSY || status == TALLY_IO || status == TALLY_OUTCOME_UNKNOWN;
    if (status != TALLY_CONFLICT && !(is_fault && run->plan.has_faults)) {
        run_require(run, status, what, call);
    }
    return status;
}

/* ---- Keys: all sites use the same few, and only some fit below the bound ---- */

static tally_status note_highest(void *highest, const struct named_value *key, struct call *call)
{
    *(int64_t *)highest = GREATER(*(int64_t *)highest, key->value);
    return TALLY_OK;
}

/* A store restored with a counter behind its keys would give one number to two of them. */
static void read_as_an_export_does(struct site *site)
{
    tally_call call = next_call(site);
    struct call inner;
    int64_t highest = 0;
    int64_t value = 0;
    tally_status status = store_enter(site->store, &inner, &call);
    if (status == TALLY_OK) {
        status = listing_walk(site->store->engine, register_range_of_keys("keyed"), note_highest,
                              &highest, &inner);
    }
    if (note(site, "keys", store_leave(&inner, status, &call), &call) == TALLY_OK &&
        note(site, "keyed", tally_counter_current(site->store, "keyed", &value, &call), &call) ==
            TALLY_OK &&
        value < highest) {
        run_fail(site->run, "a key has %" PRId64 ", and then its counter %" PRId64, highest, value);
    }
}

static void take_numbers(struct site *site)
{
    struct run *run = site->run;
    struct counting *counting = run->counting;
    for (int step = 0; step < STEPS / 2 && !site->process->dead; step++) {
        read_as_an_export_does(site);
        size_t key = world_below(&run->world, KEYS);
        tally_call call = next_call(site);
        tally_counter_options options =
            TALLY_COUNTER_OPTIONS(.key = keys[key], .has_max = true, .max = KEYED_MAX);
        int64_t value = 0;
        tally_status status =
            note(site, keys[key],
                 tally_counter_add(site->store, "keyed", 1, &options, &value, &call), &call);
        counting->refused[key] |= status == TALLY_CONFLICT;
        if (status == TALLY_OK &&
            (value > KEYED_MAX || (counting->told[key] != 0 && counting->told[key] != value))) {
            run_fail(run, "key %s gave %" PRId64 ", after %" PRId64, keys[key], value,
                     counting->told[key]);
        } else if (status == TALLY_OK) {
            counting->told[key] = value;
        }
    }
}

static void verify_numbers(struct site *site)
{
    struct run *run = site->run;
    const struct counting *counting = run->counting;
    unsigned seen = 0;
    for (size_t key = 0; key < KEYS; key++) {
        tally_call call = TALLY_CALL();
        int64_t value = 0;
        tally_status status = tally_counter_add(
            site->store, "keyed", 1, &TALLY_COUNTER_OPTIONS(.key = keys[key]), &value, &call);
        if (!run_require(run, status, "a key in the calm", &call)) {
            return;
        }
        if (value < 1 || value > KEYS || (seen & 1U << value) != 0 ||
            (counting->told[key] != 0 && counting->told[key] != value) ||
            (counting->refused[key] && value <= KEYED_MAX)) {
            run_fail(run, "key %s has the wrong number, %" PRId64, keys[key], value);
            return;
        }
        seen |= 1U << value;
    }
}

/* ---- Bounds: the stock goes up and down between 0 and 1 ---- */

static void move_stock(struct site *site)
{
    struct run *run = site->run;
    struct counting *counting = run->counting;
    bool doubles = run->world.per_mille[FAULT_DOUBLED_REQUEST] > 0; /* unknown to the sender */
    for (int step = 0; step < STEPS && !site->process->dead; step++) {
        int64_t delta = world_one_in(&run->world, 2) ? 1 : -1;
        tally_call call = next_call(site);
        tally_counter_options bounds =
            TALLY_COUNTER_OPTIONS(.has_min = true, .has_max = true, .max = 1);
        int64_t value = 0;
        tally_status status =
            note(site, "stock",
                 tally_counter_add(site->store, "stock", delta, &bounds, &value, &call), &call);
        if (status == TALLY_OK && value != (delta > 0)) {
            run_fail(run, "the stock went out of bounds, to %" PRId64, value);
        }
        bool may_have_landed = status == TALLY_OUTCOME_UNKNOWN || doubles;
        counting->least_stock += status == TALLY_OK || (may_have_landed && delta < 0) ? delta : 0;
        counting->most_stock += status == TALLY_OK || (may_have_landed && delta > 0) ? delta : 0;
    }
}

static void verify_stock(struct site *site)
{
    struct run *run = site->run;
    tally_call call = TALLY_CALL();
    int64_t value = 0;
    if (run_require(run, tally_counter_current(site->store, "stock", &value, &call), "stock",
                    &call) &&
        (value < GREATER(run->counting->least_stock, 0) ||
         value > LESSER(run->counting->most_stock, 1))) {
        run_fail(run, "the stock is %" PRId64 ", which the results do not add up to", value);
    }
}

/* ---- Deletion ---- */

/* `key` is 0 or 1, or 2 for none. */
static void count_own(struct site *site, size_t index, size_t key, tally_call *call)
{
    struct own_counter *own = &site->run->counting->own[index];
    tally_counter_options options = TALLY_COUNTER_OPTIONS(.key = key < 2 ? keys[key] : NULL);
    int64_t value = 0;
    own->known = note(site, "own increment",
                      tally_counter_add(site->store, own_names[index], 1, &options, &value, call),
                      call) == TALLY_OK;
    int64_t due = key < 2 && own->of_key[key] != 0 ? own->of_key[key] : ++own->value;
    if (key < 2) {
        own->of_key[key] = due;
    }
    if (own->known && value != due) {
        run_fail(site->run, "a counter that is deleted at times gave %" PRId64 ", not %" PRId64,
                 value, due);
    }
}

static void count_and_delete(struct site *site)
{
    struct run *run = site->run;
    size_t index = (size_t)(site - run->sites);
    struct own_counter *own = &run->counting->own[index];
    own->known = true;
    for (int step = 0; step < STEPS && !site->process->dead; step++) {
        tally_call call = next_call(site);
        if (own->known && !world_one_in(&run->world, 4)) {
            size_t key = world_below(&run->world, 4);
            count_own(site, index, LESSER(key, 2), &call);
        } else {
            tally_status status = tally_counter_delete(site->store, own_names[index], &call);
            *own = (struct own_counter){.known = note(site, "deletion", status, &call) == TALLY_OK};
        }
    }
}

static void verify_own_counters(struct site *site)
{
    for (size_t index = 0; index < SITES; index++) {
        for (size_t key = 0; key <= 2 && site->run->counting->own[index].known; key++) {
            count_own(site, index, key, &TALLY_CALL());
        }
    }
}

void counters_under_faults(struct site *spare)
{
    static const struct {
        void (*work)(struct site *site);
        void (*verify)(struct site *site);
    } kinds[] = {{.work = take_numbers, .verify = verify_numbers},
                 {.work = move_stock, .verify = verify_stock},
                 {.work = count_and_delete, .verify = verify_own_counters}};
    struct run *run = spare->run;
    size_t kind = world_below(&run->world, COUNT_OF(kinds));
    run->counting = world_allocate(&run->world, sizeof *run->counting);
    if (kinds[kind].work == take_numbers && run->plan.has_faults) {
        run->plan.sure_faults |= 1U << FAULT_STALLED_COMMIT;
    }

    /* Much of what can go wrong here takes a request that outlives its call. */
    if (run->plan.has_faults && kinds[kind].work != take_numbers) {
        run->plan.sure_faults = 1U << FAULT_LATE_REQUEST;
        run->plan.impatient = kinds[kind].work == count_and_delete;
        run->plan.longest_rest_us = run->plan.lease_us / 2;
    }
    run_storm(run, SITES, kinds[kind].work);
    kinds[kind].verify(spare);
}
