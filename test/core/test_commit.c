/* The coordinator and the resolver, over an engine that keeps its log in an array. */
#include <stdlib.h>
#include <unistd.h>

#include "core/conditions.h"
#include "query/match.h"
#include "support/test.h"

#define MOST_WRITERS 8
#define PATIENCE_US (60 * SECOND_US)

struct writer {
    struct write write;
    struct call call;
    struct batch_builder builder;
    struct batch batch;
    struct register_change change;
    atomic_bool cancels;
    pthread_t thread;
};

/* Every test's state. The first group waits for all writers to queue before it takes any. */
static struct fake {
    struct engine engine;
    struct finder finder;
    struct writer writers[MOST_WRITERS];
    size_t writer_count;
    atomic_bool leading;
    atomic_bool all_queued;

    struct record log[32];
    uint64_t head;
    int64_t counter;
    char groups[32]; /* the size of each, as a digit */
    size_t finds;

    /* If set, it runs just before the commit, and a failure stores nothing. */
    tally_status (*interfere)(struct commit_group *group);
} fake;

static bool has_type(const tally_query *query, const char *type)
{
    return strcmp(query->items->types[0], type) == 0;
}

/* A search for the type "x" meets damage, one for "y" is costly, and one for "z" is blocked. */
static tally_status find(struct finder *finder, const struct probe *probes, size_t count)
{
    fake.finds++;
    for (const struct probe *probe = probes; probe < probes + count; probe++) {
        const tally_query *query = &probe->condition->query;
        if (has_type(query, "x")) {
            return call_fail(finder->call, TALLY_DAMAGED, "damage");
        }
        probe->write->check.costly |= has_type(query, "y") && !probe->write->presearched;
        probe->write->check.blocked |= has_type(query, "z") && !probe->write->presearched;
        for (uint64_t at = probe->after + 1; at <= probe->through && probe_is_needed(probe); at++) {
            probe_answer(probe, query_matches(query, &fake.log[at - 1]) ? at : 0);
        }
    }
    return TALLY_OK;
}

static tally_status read_head(struct finder *finder, uint64_t *head)
{
    *head = fake.head;
    return TALLY_OK;
}

static tally_status prepare(struct engine *engine, struct write *write)
{
    struct finder finder = {.find = find, .read_head = read_head, .call = write->call};
    return write->deferred ? conditions_presearch(&finder, write) : TALLY_OK;
}

static tally_status commit(struct engine *engine, struct commit_group *group)
{
    for (fake.leading = true; !fake.all_queued;) {
        usleep(100);
    }
    tally_status status = TALLY_OK;
    int64_t value = fake.counter;
    const bool counts = group->first->change != NULL;
    if (group->unfinished == NULL && counts) {
        struct register_change merged = commit_merge(group);
        status = register_apply(&merged, &value, &group->call);
    } else if (group->unfinished == NULL) {
        while (commit_take(group, NULL, NULL) != NULL) {
        }
        fake.finder.call = &group->call;
        status = conditions_resolve(&fake.finder, group, fake.head);
    }
    fake.groups[strlen(fake.groups)] = (char)('0' + group->count);
    if (status == TALLY_OK && fake.interfere != NULL) {
        status = fake.interfere(group);
    }
    for (struct write *write = group->first; write != NULL && status == TALLY_OK;
         write = write->next) {
        for (size_t i = 0;
             write->batch != NULL && write->status == TALLY_OK && i < write->batch->record_count;
             i++) {
            fake.log[fake.head++] = write->batch->records[i];
        }
    }
    if (status == TALLY_OK && counts) {
        fake.counter = group->unfinished == NULL ? value : fake.counter;
        commit_set_values(group, fake.counter);
    }
    return status;
}

static int set_up(void **state)
{
    static const struct engine_ops ops = {.prepare = prepare, .commit = commit};
    memset(&fake, 0, sizeof fake);
    fake.engine = (struct engine){.ops = &ops, .register_groups = 1};
    fake.finder.find = find;
    coordinator_init(&fake.engine, &host_system);
    return 0;
}

static int tear_down(void **state)
{
    for (size_t i = 0; i < fake.writer_count; i++) {
        batch_free(&fake.writers[i].builder);
    }
    coordinator_destroy(&fake.engine);
    return 0;
}

static bool is_cancelled(void *context)
{
    return ((struct writer *)context)->cancels;
}

static struct writer *new_writer(void)
{
    struct writer *writer = &fake.writers[fake.writer_count++];
    call_init(&writer->call, &host_system, PATIENCE_US);
    writer->call.cancelled = is_cancelled;
    writer->call.context = writer;
    writer->write.call = &writer->call;
    return writer;
}

/* Each letter is an event of that type. After a '!', it is a condition against that type. */
static struct writer *appends_after(const char *letters, uint64_t after)
{
    struct writer *writer = new_writer();
    struct arena *arena = &writer->builder.arena;
    struct buffer encoded = {0};
    for (const char *at = letters; *at != '\0'; at++) {
        bool is_condition = *at == '!';
        at += is_condition;
        const char *type = arena_text(arena, at, 1);
        if (is_condition) {
            tally_query_item item = {.types = arena_copy(arena, &type, sizeof type),
                                     .type_count = 1};
            size_t records = writer->builder.records.count;
            struct condition condition = {
                .query = {.items = arena_copy(arena, &item, sizeof item), .item_count = 1},
                .after = after,
                .at = records,
                .command = records};
            assert_true(batch_add_condition(&writer->builder, &condition));
        } else {
            buffer_clear(&encoded);
            record_encode(&encoded, &(tally_event){.type = type}, NULL, NULL);
            assert_true(batch_add_record(&writer->builder, buffer_slice(&encoded)));
        }
    }
    buffer_free(&encoded);
    writer->batch = batch_of(&writer->builder);
    writer->write.batch = &writer->batch;
    return writer;
}

static struct writer *appends(const char *letters)
{
    return appends_after(letters, 0);
}

static struct writer *adds(int64_t delta)
{
    struct writer *writer = new_writer();
    writer->change = (struct register_change){.name = "n", .verb = REGISTER_ADD, .operand = delta};
    writer->write.change = &writer->change;
    return writer;
}

/* Stores events without a group. */
static void store(const char *letters)
{
    struct writer *writer = appends(letters);
    for (size_t i = 0; i < writer->batch.record_count; i++) {
        fake.log[fake.head++] = writer->batch.records[i];
    }
    writer->write.done = true;
}

static void *run_writer(void *context)
{
    struct writer *writer = context;
    commit_write(&fake.engine, &writer->write);
    return NULL;
}

static bool is_queued(struct writer *writer)
{
    struct coordinator *coordinator = &fake.engine.coordinator;
    pthread_mutex_lock(&coordinator->mutex);
    /* A register's queue starts with its struct group. */
    struct group *queue =
        coordinator->registers != NULL ? (void *)coordinator->registers : &coordinator->log;
    pthread_mutex_unlock(&coordinator->mutex);
    pthread_mutex_lock(&queue->mutex);
    bool queued = queue->last == &writer->write.job;
    pthread_mutex_unlock(&queue->mutex);
    return queued;
}

/* Runs the writers from `first` on, queued in order behind it. */
static void run(struct writer *first)
{
    struct writer *end = fake.writers + fake.writer_count;
    for (struct writer *writer = first; writer < end; writer++) {
        assert_int_equal(pthread_create(&writer->thread, NULL, run_writer, writer), 0);
        while (writer == first ? !fake.leading : !is_queued(writer)) {
            usleep(100);
        }
    }
    fake.all_queued = true;
    for (struct writer *writer = first; writer < end; writer++) {
        pthread_join(writer->thread, NULL);
    }
}

static void assert_stored(struct writer *writer, uint64_t first, uint64_t last)
{
    assert_ok(writer->write.status, writer->call);
    assert_int_equal(writer->write.outcome.first, first);
    assert_int_equal(writer->write.outcome.last, last);
}

static void assert_conflict(struct writer *writer, uint64_t command, uint64_t match)
{
    assert_status(writer->write.status, TALLY_CONFLICT, writer->call);
    assert_int_equal(writer->write.outcome.command, command);
    assert_int_equal(writer->write.outcome.match, match);
}

static void one_search_decides_a_group_by_stored_own_and_neighbouring_events(void **state)
{
    store("s");
    struct writer *by_stored = appends("!sa");
    struct writer *passes = appends("!abb");
    struct writer *by_neighbour = appends("c!bc!sc");
    struct writer *by_own = appends("dd!dd");
    struct writer *too_late = appends_after("!ae", 2);
    struct writer *last = appends_after("!s!c!df", 1);
    run(by_stored);
    assert_string_equal(fake.groups, "6");
    assert_int_equal(fake.finds, 1);
    assert_conflict(by_stored, 0, 1);
    assert_stored(passes, 2, 3);
    assert_conflict(by_neighbour, 1, 2);
    assert_conflict(by_own, 2, 4);
    assert_status(too_late->write.status, TALLY_INVALID, too_late->call);
    assert_stored(last, 4, 4);
}

static void undecided_append_comes_back_unless_it_was_blocked_and_fails_anyway(void **state)
{
    store("y");
    struct writer *plain = appends("a");
    struct writer *costly = appends("!yb!ab");
    struct writer *doomed = appends("!zc!ac");
    struct writer *blocked = appends("!zd");
    fake.engine.local = true;
    fake.all_queued = true;
    struct write writes[] = {plain->write, costly->write, doomed->write, blocked->write};
    commit_appends(&fake.engine, writes, COUNT_OF(writes));
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        plain[i].write = writes[i];
    }
    assert_string_equal(fake.groups, "41");
    assert_stored(plain, 2, 2);
    assert_conflict(costly, 0, 1);
    assert_conflict(doomed, 1, 2);
    assert_stored(blocked, 3, 3);
}

static void fault_of_one_member_fails_it_alone(void **state)
{
    store("s");
    struct writer *leader = appends("a");
    struct writer *damaged = appends("!xb");
    struct writer *other = appends("c");
    run(leader);
    assert_string_equal(fake.groups, "3111");
    assert_ok(leader->write.status, leader->call);
    assert_ok(other->write.status, other->call);
    assert_status(damaged->write.status, TALLY_DAMAGED, damaged->call);
    assert_int_equal(fake.head, 3);
}

static tally_status lose_the_commit(struct commit_group *group)
{
    fake.interfere = NULL;
    return call_fail(&group->call, TALLY_OUTCOME_UNKNOWN, "no answer");
}

static void refusal_that_rests_on_an_unknown_outcome_is_decided_again(void **state)
{
    struct writer *winner = appends("!aa");
    struct writer *loser = appends("!aa");
    fake.interfere = lose_the_commit;
    run(winner);
    assert_status(winner->write.status, TALLY_OUTCOME_UNKNOWN, winner->call);
    assert_contains(winner->call.message, "no answer");
    assert_stored(loser, 1, 1);
}

static void members_have_one_timeout(void **state)
{
    struct writer *leader = appends("a");
    struct writer *patient = appends("b");
    struct writer *alike = appends("c");
    patient->call.timeout_us *= 2;
    run(leader);
    assert_string_equal(fake.groups, "21");
    assert_stored(alike, 2, 2);
    assert_stored(patient, 3, 3);
}

static tally_status hang_until_cancelled(struct commit_group *group)
{
    fake.interfere = NULL;
    fake.writers[1].cancels = true;
    return call_sleep(&group->call, PATIENCE_US);
}

static void cancelled_member_leaves_and_the_others_go_on(void **state)
{
    struct writer *leader = appends("a");
    struct writer *cancelled = appends("b");
    fake.interfere = hang_until_cancelled;
    run(leader);
    assert_status(cancelled->write.status, TALLY_CANCELLED, cancelled->call);
    assert_stored(leader, 1, 1);
    assert_int_equal(fake.head, 1);
}

static void increments_of_one_sign_merge_and_get_their_own_values(void **state)
{
    struct writer *first = adds(-1);
    struct writer *positive = adds(10);
    struct writer *second = adds(-2);
    struct writer *bounded = adds(-4);
    bounded->change.has_min = true;
    bounded->change.min = INT64_MIN;
    run(first);
    assert_string_equal(fake.groups, "211");
    assert_true(first->write.value == -1 && second->write.value == -3);
    assert_true(positive->write.value == 7 && bounded->write.value == 3);
}

static void merged_increments_overflow_only_where_each_alone_would(void **state)
{
    fake.counter = INT64_MAX - 2;
    struct writer *fitting = adds(2);
    struct writer *large = adds(3);
    run(fitting);
    assert_string_equal(fake.groups, "211");
    assert_ok(fitting->write.status, fitting->call);
    assert_true(fitting->write.value == INT64_MAX);
    assert_status(large->write.status, TALLY_OVERFLOW, large->call);
}

static tally_status apply_and_lose_the_leader(struct commit_group *group)
{
    fake.interfere = NULL;
    fake.counter = 7;
    fake.writers[0].cancels = true;
    call_sleep(&group->call, PATIENCE_US);
    group->unfinished = malloc(1);
    return TALLY_OUTCOME_UNKNOWN;
}

static void unfinished_commit_of_a_cancelled_leader_is_finished_once_by_the_others(void **state)
{
    struct writer *leader = adds(1);
    struct writer *second = adds(2);
    struct writer *third = adds(4);
    fake.interfere = apply_and_lose_the_leader;
    run(leader);
    assert_string_equal(fake.groups, "32");
    assert_status(leader->write.status, TALLY_OUTCOME_UNKNOWN, leader->call);
    assert_true(second->write.status == TALLY_OK && second->write.value == 3);
    assert_true(third->write.status == TALLY_OK && third->write.value == 7);
}

static tally_status refuse_the_sum(struct commit_group *group)
{
    fake.interfere = NULL;
    return call_fail(&group->call, TALLY_OVERFLOW, "the sum would overflow");
}

static tally_status lose_the_leader_before_a_refusal(struct commit_group *group)
{
    apply_and_lose_the_leader(group);
    fake.counter = INT64_MAX - 2;
    fake.interfere = refuse_the_sum;
    return TALLY_OUTCOME_UNKNOWN;
}

static void last_member_of_an_unfinished_commit_is_not_refused_for_those_that_left(void **state)
{
    struct writer *leader = adds(1);
    struct writer *fitting = adds(2);
    fake.interfere = lose_the_leader_before_a_refusal;
    run(leader);
    assert_ok(fitting->write.status, fitting->call);
    assert_true(fitting->write.value == INT64_MAX);
    assert_string_equal(fake.groups, "211");
}

static void keyed_and_deleting_changes_neither_merge_nor_take_members(void **state)
{
    struct writer *keyed = adds(1);
    struct writer *plain = adds(2);
    struct writer *also_keyed = adds(4);
    struct writer *deletion = adds(0);
    struct writer *also_plain = adds(8);
    keyed->change.key = also_keyed->change.key = "k";
    deletion->change.verb = REGISTER_DELETE;
    run(keyed);
    assert_string_equal(fake.groups, "1211");
    assert_true(keyed->write.value == 1 && plain->write.value == 3);
    assert_true(also_plain->write.value == 11 && also_keyed->write.value == 15);
    assert_true(deletion->write.status == TALLY_OK && fake.counter == 0);
}

/* A host whose clock moves only in the first commit, and whose first leader is slow to return. */
static struct {
    struct host host;
    _Atomic int64_t now_us;
    atomic_bool is_awaited;
    atomic_bool has_committed_twice;
    bool comes_back;
} slow;

static int64_t slow_now_us(const struct host *host)
{
    return slow.now_us;
}

static bool slow_wait(const struct host *host, struct parker *parker, int64_t until_us)
{
    bool awaits = parker == &fake.engine.coordinator.all_awake;
    slow.is_awaited = slow.is_awaited || awaits;
    host_system.wait(host, parker, NEVER_US);
    while (awaits && slow.comes_back && !is_queued(&fake.writers[2])) {
        usleep(100);
    }
    return true;
}

static void slow_unpark(const struct host *host, struct parker *parker)
{
    host_system.unpark(host, parker);
    while (!slow.is_awaited && !slow.has_committed_twice) {
        usleep(100);
    }
}

static tally_status queue_the_second(struct commit_group *group)
{
    struct writer *second = &fake.writers[1];
    if (group->first == &fake.writers[0].write) {
        assert_int_equal(pthread_create(&second->thread, NULL, run_writer, second), 0);
        while (!is_queued(second)) {
            usleep(100);
        }
        slow.now_us += 100;
    } else {
        slow.has_committed_twice = true;
    }
    return TALLY_OK;
}

static void commit_behind_a_slow_leader(bool comes_back)
{
    memset(&slow, 0, sizeof slow);
    slow.host = (struct host){.now_us = slow_now_us, .wait = slow_wait, .unpark = slow_unpark};
    slow.comes_back = comes_back;
    fake.engine.local = true;
    fake.engine.coordinator.log.host = &slow.host;
    fake.all_queued = true;
    fake.interfere = queue_the_second;
    for (size_t i = 0; i < 3; i++) {
        appends("a")->call.host = &slow.host;
    }
    run_writer(&fake.writers[0]);
    if (comes_back) {
        run_writer(&fake.writers[2]);
    }
    pthread_join(fake.writers[1].thread, NULL);
}

static void thread_that_writes_again_at_once_is_in_the_next_local_group(void **state)
{
    commit_behind_a_slow_leader(true);
    assert_string_equal(fake.groups, "12");
    assert_stored(&fake.writers[2], 3, 3);
}

static void thread_that_never_writes_again_holds_up_no_local_group(void **state)
{
    commit_behind_a_slow_leader(false);
    assert_string_equal(fake.groups, "11");
    assert_stored(&fake.writers[1], 2, 2);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(one_search_decides_a_group_by_stored_own_and_neighbouring_events),
        TEST(undecided_append_comes_back_unless_it_was_blocked_and_fails_anyway),
        TEST(fault_of_one_member_fails_it_alone),
        TEST(refusal_that_rests_on_an_unknown_outcome_is_decided_again),
        TEST(members_have_one_timeout),
        TEST(thread_that_writes_again_at_once_is_in_the_next_local_group),
        TEST(thread_that_never_writes_again_holds_up_no_local_group),
        TEST(cancelled_member_leaves_and_the_others_go_on),
        TEST(increments_of_one_sign_merge_and_get_their_own_values),
        TEST(merged_increments_overflow_only_where_each_alone_would),
        TEST(unfinished_commit_of_a_cancelled_leader_is_finished_once_by_the_others),
        TEST(last_member_of_an_unfinished_commit_is_not_refused_for_those_that_left),
        TEST(keyed_and_deleting_changes_neither_merge_nor_take_members),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
