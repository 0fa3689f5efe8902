/* Deciders that contend, on virtual time: turns in a handle, and backoff and precedence between
 * processes. Requests take 5 ms and transactions 15 ms. */
#include <stdio.h>

#include "features/decisions/hints.h"
#include "sim/world/fiber.h"
#include "sim/world/process.h"
#include "support/test.h"

#define MOST_ACTORS 50
#define MS MILLISECOND_US

static struct {
    struct world world;
    struct service service;
    struct network network;
    bool stopping;
} trial;

/* Counts the events of its query, thinks, and appends one that holds the count. */
struct actor {
    tally_store *store;
    const char *reads[2]; /* tags, each an item of the query */
    const char *writes[2];
    const char *snapshot;
    const char *key;
    int64_t think_us;
    int64_t cancel_at_us;
    struct actor *nested;
    tally_call call;
    bool repeats; /* until the trial stops */
    bool freezes; /* for 8 s, in its first attempt with precedence */

    tally_status status;
    uint64_t count;
    uint64_t folds;
    int64_t decided_us;
    int64_t ended_us;
    int64_t longest_call_us;
    struct fiber *fiber;
};

static void act(void *context);

static void reset(void *state)
{
    ((struct actor *)state)->count = 0;
}

static tally_status fold(void *state, const tally_event *event)
{
    struct actor *actor = state;
    actor->count++;
    actor->folds++;
    return TALLY_OK;
}

static tally_status encode(void *state, const void **bytes, size_t *size)
{
    *bytes = &((struct actor *)state)->count;
    *size = sizeof(uint64_t);
    return TALLY_OK;
}

static tally_status decode(void *state, const void *bytes, size_t size)
{
    memcpy(&((struct actor *)state)->count, bytes, size);
    return TALLY_OK;
}

static bool precedence_is_claimed(tally_store *store)
{
    struct call call;
    struct entry_read note = {0};
    call_init(&call, store->host, SECOND_US);
    assert_int_equal(hint_read(store, "precedence", &note, &call), TALLY_OK);
    buffer_free(&note.bytes);
    return note.found;
}

static tally_status think(void *context, tally_proposal *proposal)
{
    struct actor *actor = context;
    actor->decided_us = trial.world.now_us;
    if (actor->nested != NULL) {
        act(actor->nested);
        actor->nested = NULL;
    }
    if (actor->freezes && precedence_is_claimed(actor->store)) {
        actor->freezes = false;
        fiber_sleep(8 * SECOND_US);
    }
    fiber_sleep(actor->think_us);
    size_t tag_count = (size_t)(actor->writes[0] != NULL) + (actor->writes[1] != NULL);
    return tally_proposal_add(proposal,
                              &(tally_event){"Done", actor->writes, tag_count, &actor->count,
                                             sizeof actor->count, TALLY_BYTES});
}

static bool is_cancelled(void *context)
{
    return trial.world.now_us >= ((struct actor *)context)->cancel_at_us;
}

static void act(void *context)
{
    struct actor *actor = context;
    tally_query_item items[] = {{.tags = &actor->reads[0], .tag_count = 1},
                                {.tags = &actor->reads[1], .tag_count = 1}};
    tally_projection projection = {{items, actor->reads[1] == NULL ? 1 : 2}, actor, reset, fold};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = actor->snapshot, .encode = encode, .decode = decode);
    tally_decision decision = TALLY_DECISION(.projections = &projection, .projection_count = 1,
                                             .projection_options = &options, .decide = think,
                                             .context = actor, .key = actor->key);
    actor->call.size = sizeof actor->call;
    actor->call.cancelled = actor->cancel_at_us == 0 ? NULL : is_cancelled;
    actor->call.context = actor;
    do {
        int64_t began_us = trial.world.now_us;
        actor->status = tally_decide(actor->store, &decision, NULL, &actor->call);
        actor->longest_call_us = GREATER(actor->longest_call_us, trial.world.now_us - began_us);
    } while (actor->repeats && !trial.stopping && actor->status == TALLY_OK);
    actor->ended_us = trial.world.now_us;
}

static tally_store *handles[MOST_ACTORS + 1];
static size_t handle_count;

static tally_store *open_in(struct process *process, tally_call *call)
{
    tally_open_options options = TALLY_OPEN_OPTIONS(.initialize = handle_count == 0);
    assert_ok(process_open_store(process, "", &options, &handles[handle_count], call), *call);
    return handles[handle_count++];
}

static tally_store *new_process(void)
{
    return open_in(process_new(&trial.network), &TALLY_CALL());
}

static struct actor on(tally_store *store, const char *tag, int64_t think_us)
{
    return (struct actor){store, {tag}, {tag}, .think_us = think_us};
}

static void start(struct actor *actors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        actors[i].fiber = fiber_start(&trial.world, act, &actors[i]);
        fiber_sleep(MS); /* so that they arrive in this order */
    }
}

/* Gives the attempts of all together. */
static uint64_t join(struct actor *actors, size_t count)
{
    uint64_t attempts = 0;
    for (size_t i = 0; i < count; i++) {
        fiber_join(actors[i].fiber);
        assert_ok(actors[i].status, actors[i].call);
        attempts += actors[i].call.attempts;
    }
    return attempts;
}

static uint64_t run(struct actor *actors, size_t count)
{
    start(actors, count);
    return join(actors, count);
}

struct scene {
    void (*play)(tally_store *store);
};

static void play(void *scene)
{
    handle_count = 0;
    ((struct scene *)scene)->play(new_process());
    while (handle_count > 0) {
        tally_close(handles[--handle_count]);
    }
}

static void simulate(void (*scene)(tally_store *store), uint64_t seeds)
{
    for (uint64_t seed = 1; seed <= seeds; seed++) {
        memset(&trial, 0, sizeof trial);
        trial.world.chance = seed;
        trial.service = (struct service){&trial.world, .transaction_us = 10 * MS};
        trial.network =
            (struct network){&trial.world, &trial.service, .fastest_us = 2000, .slowest_us = 3000};
        assert_true(fiber_run_world(&trial.world, play, &(struct scene){scene}, NEVER_US));
        service_free(&trial.service);
        world_free(&trial.world);
    }
}

#define SCENE(name, seeds)                                                                         \
    static void play_##name(tally_store *store);                                                   \
    static void name(void **state)                                                                 \
    {                                                                                              \
        simulate(play_##name, seeds);                                                              \
    }                                                                                              \
    static void play_##name(tally_store *store)

SCENE(deciders_of_one_handle_take_turns_in_order, 1)
{
    struct actor actors[MOST_ACTORS];
    for (size_t i = 0; i < MOST_ACTORS; i++) {
        actors[i] = on(store, "x", i % 3 == 0 ? 50 * MS : 0);
    }
    assert_int_equal(run(actors, MOST_ACTORS), MOST_ACTORS);
    for (size_t i = 0; i < MOST_ACTORS; i++) {
        assert_int_equal(actors[i].count, i);
    }
}

SCENE(unrelated_deciders_do_not_wait_even_if_all_read_one_setting, 1)
{
    struct actor apart[] = {on(store, "x", 500 * MS), on(store, "y", 0)};
    run(apart, 2);
    assert_true(apart[1].ended_us < apart[0].decided_us + 100 * MS);

    struct actor sharing[] = {on(store, "a", 0), on(store, "b", 500 * MS), on(store, "c", 0)};
    for (size_t i = 0; i < COUNT_OF(sharing); i++) {
        sharing[i].reads[1] = "setting";
    }
    assert_int_equal(run(sharing, 3), 3);
    assert_true(sharing[2].ended_us < sharing[1].decided_us + 100 * MS);
}

SCENE(deciders_that_hang_hold_up_the_others_for_two_seconds_at_most, 1)
{
    struct actor actors[11];
    for (size_t i = 0; i < 10; i++) {
        actors[i] = (struct actor){store, {"x"}, {"z"}, .think_us = 20 * SECOND_US};
    }
    actors[10] = (struct actor){store, {"x"}, {"z"}};
    int64_t began_us = trial.world.now_us;
    run(actors, 11);
    assert_true(actors[10].ended_us < began_us + 2100 * MS);
}

SCENE(decision_inside_a_decision_goes_ahead, 1)
{
    struct actor inner = on(store, "x", 0);
    struct actor actors[] = {on(store, "x", 0), on(store, "x", 0)};
    actors[0].nested = &inner;
    run(actors, 2);
    assert_ok(inner.status, inner.call);
    assert_int_equal(actors[0].count, 2);
    assert_true(inner.ended_us < 2 * SECOND_US);
}

SCENE(decider_that_waits_can_time_out_or_be_cancelled, 1)
{
    struct actor actors[] = {on(store, "x", 900 * MS), on(store, "x", 0), on(store, "x", 0),
                             on(store, "x", 0)};
    actors[1].call.timeout_ms = 100;
    actors[2].cancel_at_us = trial.world.now_us + 200 * MS;
    start(actors, 4);
    fiber_join(actors[1].fiber);
    fiber_join(actors[2].fiber);
    assert_true(trial.world.now_us < actors[2].cancel_at_us + 60 * MS);
    assert_status(actors[1].status, TALLY_BUSY, actors[1].call);
    assert_status(actors[2].status, TALLY_CANCELLED, actors[2].call);
    assert_int_equal(actors[1].call.attempts + actors[2].call.attempts, 0);
    assert_int_equal(join(&actors[0], 1) + join(&actors[3], 1), 2);
}

/* Gives the attempts that `slow` needs while two others go on without a pause. */
static uint64_t run_beside(struct actor slow, struct actor one, struct actor other)
{
    struct actor quick[] = {one, other};
    quick[0].repeats = quick[1].repeats = true;
    trial.stopping = false;
    start(quick, 2);
    fiber_sleep(100 * MS);
    uint64_t attempts = run(&slow, 1);
    trial.stopping = true;
    join(quick, 2);
    return attempts;
}

SCENE(slow_decider_does_not_starve_in_a_handle, 3)
{
    assert_int_equal(run_beside(on(store, "x", 50 * MS), on(store, "x", 0), on(store, "x", 0)), 1);

    /* These write what it reads, though no query shows that. */
    struct actor one = {store, {"a"}, {"a", "y"}, "v1"};
    struct actor other = {store, {"b"}, {"b", "y"}, "v1"};
    assert_int_equal(run_beside(on(store, "y", 50 * MS), one, other), 2);
}

SCENE(slow_decider_does_not_starve_between_processes, 1)
{
    struct actor one = {new_process(), {"x"}, {"x"}, "v1"};
    struct actor other = {new_process(), {"x"}, {"x"}, "v1"};
    assert_in_range(run_beside(on(store, "x", 50 * MS), one, other), 2, 8);
}

SCENE(precedence_holds_back_all_the_deciders_of_a_handle, 1)
{
    struct actor one = {new_process(), {"x"}, {"x"}, "v1", .think_us = 200 * MS};
    assert_in_range(run_beside(on(store, "x", 2 * SECOND_US), one, one), 2, 6);
}

SCENE(precedence_holds_back_rivals_that_are_slow_too, 1)
{
    struct actor one = {new_process(), {"x"}, {"x"}, "v1", .think_us = 1200 * MS};
    struct actor apart = {new_process(), {"y"}, {"y"}, "v1", .think_us = SECOND_US};
    struct actor slow = on(store, "x", 3 * SECOND_US);
    slow.call.timeout_ms = 120000;
    assert_in_range(run_beside(slow, one, apart), 2, 6);
}

SCENE(frozen_decider_with_precedence_holds_up_a_rival_for_two_seconds_at_most, 1)
{
    struct actor slow = on(store, "x", 100 * MS);
    struct actor rival = {new_process(), {"x"}, {"x"}, "v1", .think_us = 40 * MS, .repeats = true};
    slow.freezes = true;
    start(&rival, 1);
    start(&slow, 1);
    while (slow.freezes) {
        fiber_sleep(100 * MS);
    }
    fiber_sleep(4 * SECOND_US);
    trial.stopping = true;
    join(&rival, 1);
    assert_in_range(rival.longest_call_us, SECOND_US, 2 * SECOND_US);

    /* When it thaws, it leaves alone a note that is by now another's. */
    struct call call;
    call_init(&call, store->host, SECOND_US);
    do {
        struct entry_write note = {.name = "precedence",
                                   .value = store->host->wall_us(store->host) + 9 * SECOND_US};
        assert_int_equal(hint_write(store, note, &call), TALLY_OK);
        fiber_sleep(SECOND_US);
        assert_true(precedence_is_claimed(store));
    } while (slow.ended_us == 0);
    join(&slow, 1);
}

SCENE(rival_that_was_held_back_soon_tries_again, 4)
{
    struct actor slow = on(store, "x", 2 * SECOND_US);
    struct actor rival = {new_process(), {"x"}, {"x"}, "v1", .think_us = 200 * MS, .repeats = true};
    start(&rival, 1);
    run(&slow, 1);
    trial.stopping = true;
    join(&rival, 1);
    assert_true(rival.ended_us < slow.ended_us + 1600 * MS);
}

SCENE(fifty_processes_need_at_most_300_attempts_and_2500_requests, 3)
{
    struct actor actors[MOST_ACTORS] = {0};
    for (size_t i = 0; i < MOST_ACTORS; i++) {
        actors[i] = on(NULL, "x", 0);
        actors[i].call = TALLY_CALL();
        actors[i].store = open_in(process_new(&trial.network), &actors[i].call);
    }
    int64_t began_us = trial.world.now_us;
    uint64_t attempts = run(actors, MOST_ACTORS);
    uint64_t requests = 0;
    for (size_t i = 0; i < MOST_ACTORS; i++) {
        requests += actors[i].call.cost.requests;
    }
    print_message("%zu attempts, %zu requests, %zu ms\n", (size_t)attempts, (size_t)requests,
                  (size_t)((trial.world.now_us - began_us) / MS));
    assert_in_range(attempts, MOST_ACTORS, 300);
    assert_in_range(requests, MOST_ACTORS, 2500);
}

SCENE(new_process_reads_at_most_30_units_of_a_long_history, 1)
{
    struct actor writer = {store, {"x"}, {"x"}, "v1"};
    for (uint64_t i = 0; i < 100; i++) {
        struct actor cold = {NULL, {"x"}, {"x"}, "v1", .call = TALLY_CALL()};
        if (i >= 60) {
            cold.store = open_in(process_new(&trial.network), &cold.call);
            run(&cold, 1);
            assert_int_equal(cold.count, i);
            assert_true(cold.call.cost.read_units <= 30);
        } else {
            run(&writer, 1);
        }
    }
}

SCENE(client_that_may_not_write_folds_and_keeps_its_snapshots_to_itself, 1)
{
    struct actor writer = on(store, "x", 0);
    for (int i = 0; i < 20; i++) {
        run(&writer, 1);
    }
    struct process *process = process_new(&trial.network);
    process->read_only = true;
    struct actor reader = on(open_in(process, &TALLY_CALL()), "x", 0);
    tally_query_item item = {.tags = reader.reads, .tag_count = 1};
    tally_projection projection = {{&item, 1}, &reader, reset, fold};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = "v1", .encode = encode, .decode = decode);
    for (int i = 0; i < 3; i++) {
        tally_call call = TALLY_CALL();
        assert_ok(tally_fold(reader.store, &projection, &options, 1, NULL, &call), call);
        assert_int_equal(reader.count, 20);
        assert_true(i == 0 || call.cost.requests <= 3); /* it does not try to store it again */
    }
    assert_int_equal(reader.folds, 20);
}

#define REQUESTS 12

/* Repeats each request until it is answered, every third from an empty cache. */
static void insist(void *context)
{
    struct actor *actor = context;
    for (int i = 0; i < REQUESTS; i++) {
        char key[32];
        snprintf(key, sizeof key, "%s-%d", actor->writes[1], i);
        actor->key = key;
        if (i % 3 == 0) {
            snapshot_cache_clear(&actor->store->snapshots);
        }
        do {
            act(actor);
        } while (actor->status == TALLY_BUSY || actor->status == TALLY_IO ||
                 actor->status == TALLY_OUTCOME_UNKNOWN);
        assert_ok(actor->status, actor->call);
    }
}

SCENE(keyed_decisions_with_snapshots_count_rightly_whatever_the_network_does, 6)
{
    tally_store *other = new_process();
    struct actor actors[] = {{store, {"x"}, {"x", "a"}, "v1"},
                             {store, {"x"}, {"x", "b"}, "v1"},
                             {other, {"x"}, {"x", "c"}, "v1"},
                             {new_process(), {"x"}, {"x", "d"}, "v1"}};
    trial.world.longest_delay_us = 5 * SECOND_US;
    for (enum fault fault = 0; fault <= FAULT_PAUSE; fault++) {
        trial.world.per_mille[fault] = 10;
    }
    for (size_t i = 0; i < COUNT_OF(actors); i++) {
        actors[i].call.timeout_ms = 4000;
        actors[i].fiber = fiber_start(&trial.world, insist, &actors[i]);
    }
    join(actors, COUNT_OF(actors));
    memset(trial.world.per_mille, 0, sizeof trial.world.per_mille);

    tally_call call = TALLY_CALL();
    tally_cursor *cursor = NULL;
    assert_ok(tally_read(store, NULL, NULL, &cursor, &call), call);
    uint64_t count = 0;
    for (const tally_event *event;; count++) {
        assert_ok(tally_cursor_next(cursor, &event, &call), call);
        if (event == NULL) {
            break;
        }
        assert_memory_equal(event->data, &count, sizeof count);
    }
    tally_cursor_close(cursor);
    assert_int_equal(count, COUNT_OF(actors) * REQUESTS);
    assert_ok(tally_check(store, NULL, NULL, &call), call);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(deciders_of_one_handle_take_turns_in_order),
        cmocka_unit_test(unrelated_deciders_do_not_wait_even_if_all_read_one_setting),
        cmocka_unit_test(deciders_that_hang_hold_up_the_others_for_two_seconds_at_most),
        cmocka_unit_test(decision_inside_a_decision_goes_ahead),
        cmocka_unit_test(decider_that_waits_can_time_out_or_be_cancelled),
        cmocka_unit_test(slow_decider_does_not_starve_in_a_handle),
        cmocka_unit_test(slow_decider_does_not_starve_between_processes),
        cmocka_unit_test(precedence_holds_back_all_the_deciders_of_a_handle),
        cmocka_unit_test(precedence_holds_back_rivals_that_are_slow_too),
        cmocka_unit_test(frozen_decider_with_precedence_holds_up_a_rival_for_two_seconds_at_most),
        cmocka_unit_test(rival_that_was_held_back_soon_tries_again),
        cmocka_unit_test(fifty_processes_need_at_most_300_attempts_and_2500_requests),
        cmocka_unit_test(new_process_reads_at_most_30_units_of_a_long_history),
        cmocka_unit_test(client_that_may_not_write_folds_and_keeps_its_snapshots_to_itself),
        cmocka_unit_test(keyed_decisions_with_snapshots_count_rightly_whatever_the_network_does),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
