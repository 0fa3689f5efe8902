/* What reads and loads cost at sizes that would take the emulator too long. */
#include <stdio.h>

#include "sim/world/fiber.h"
#include "sim/world/process.h"
#include "support/test.h"

static struct {
    struct world world;
    struct service service;
    struct network network;
    void (*play)(tally_store *store);
} trial;

static const uint8_t payload[20 * KIB];

static tally_store *open_store(void)
{
    tally_store *store = NULL;
    assert_int_equal(process_open_store(process_new(&trial.network), "",
                                        &TALLY_OPEN_OPTIONS(.initialize = true), &store, NULL),
                     TALLY_OK);
    return store;
}

static void play(void *unused)
{
    tally_store *store = open_store();
    trial.play(store);
    tally_close(store);
    store = open_store();
    assert_int_equal(tally_check(store, NULL, NULL, NULL), TALLY_OK);
    tally_close(store);
}

static void simulate(void (*scene)(tally_store *store))
{
    memset(&trial, 0, sizeof trial);
    trial.play = scene;
    trial.service = (struct service){&trial.world};
    trial.network =
        (struct network){&trial.world, &trial.service, .fastest_us = 2000, .slowest_us = 3000};
    assert_true(fiber_run_world(&trial.world, play, NULL, NEVER_US));
    service_free(&trial.service);
    world_free(&trial.world);
}

#define SCENE(name)                                                                                \
    static void play_##name(tally_store *store);                                                   \
    static void name(void **state)                                                                 \
    {                                                                                              \
        simulate(play_##name);                                                                     \
    }                                                                                              \
    static void play_##name(tally_store *store)

static tally_status append(tally_store *store, const char *tag, size_t count, size_t bytes,
                           const tally_condition *condition)
{
    tally_event *events = world_allocate(&trial.world, count * sizeof *events);
    for (size_t i = 0; i < count; i++) {
        events[i] = (tally_event){"Deposited", &tag, 1, payload, bytes, TALLY_BYTES};
    }
    return tally_append(store, &(tally_command){events, count, condition}, 1, NULL, NULL, NULL);
}

/* Of the events with the tag, or with NULL of all, which must be `count`. */
static tally_cost cost_to_read(tally_store *store, const char *tag, bool backwards, size_t count)
{
    tally_call call = TALLY_CALL();
    tally_query query = {&(tally_query_item){.tags = &tag, .tag_count = 1}, tag != NULL};
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    assert_int_equal(
        tally_read(store, &query, &TALLY_READ_OPTIONS(.backwards = backwards), &cursor, &call),
        TALLY_OK);
    for (size_t i = 0; i <= count; i++) {
        assert_int_equal(tally_cursor_next(cursor, &event, &call), TALLY_OK);
        assert_true((event != NULL) == (i < count));
    }
    tally_cursor_close(cursor);
    printf("%zu events: %.0f requests, %.0f read units\n", count, (double)call.cost.requests,
           call.cost.read_units);
    return call.cost;
}

SCENE(an_entity_of_500_appends_is_read_without_its_chunks)
{
    for (size_t i = 0; i < 500; i++) {
        assert_int_equal(append(store, "account=1", 1, 256, NULL), TALLY_OK);
    }
    for (int backwards = 0; backwards < 2; backwards++) {
        tally_cost cost = cost_to_read(store, "account=1", backwards, 500);
        assert_int_equal(cost.requests, 3);
        assert_in_range(cost.read_units, 1, 50);
    }
}

SCENE(an_import_and_its_continuation_write_copies)
{
    struct buffer exports[2] = {0};
    for (uint64_t i = 0; i < COUNT_OF(exports); i++) {
        assert_int_equal(append(store, "account=1", 1, 256, NULL), TALLY_OK);
        assert_int_equal(tally_export_part(store,
                                           &TALLY_EXPORT_OPTIONS(.has_after = i > 0, .after = i),
                                           test_write_to_buffer, &exports[i], NULL, NULL),
                         TALLY_OK);
    }
    service_drop_table(&trial.service);
    tally_store *copy = open_store();
    for (size_t i = 0; i < COUNT_OF(exports); i++) {
        struct decoder input = decoder_of(buffer_slice(&exports[i]));
        assert_int_equal(tally_import(copy, test_read_from_decoder, &input, NULL, NULL), TALLY_OK);
        assert_int_equal(cost_to_read(copy, "account=1", false, i + 1).requests, 2);
        buffer_free(&exports[i]);
    }
    tally_close(copy);
}

static void be_refused(tally_store *store, size_t times, size_t events)
{
    for (size_t i = 0; i < times; i++) {
        assert_int_equal(append(store, "account=2", events, 256, &(tally_condition){0}),
                         TALLY_CONFLICT);
    }
}

SCENE(a_replay_passes_over_refused_large_appends)
{
    assert_int_equal(append(store, "account=1", 1, 256, NULL), TALLY_OK);
    be_refused(store, 8, 7000);
    assert_int_equal(append(store, "account=1", 1, 256, NULL), TALLY_OK);
    assert_in_range(cost_to_read(store, NULL, false, 2).requests, 1, 12);
    assert_in_range(cost_to_read(store, NULL, true, 2).requests, 1, 12);
}

SCENE(a_replay_finds_the_events_between_more_gaps_than_a_page_has)
{
    const size_t gaps = 70;
    for (size_t i = 0; i < gaps; i++) {
        assert_int_equal(append(store, "account=1", 1, 256, NULL), TALLY_OK);
        be_refused(store, 1, 1000);
    }
    assert_in_range(cost_to_read(store, NULL, false, gaps).requests, gaps, 2 * gaps);
    assert_in_range(cost_to_read(store, NULL, true, gaps).requests, gaps, 2 * gaps);
}

SCENE(a_read_beside_a_load_fetches_one_shard_of_its_announcements)
{
    const size_t count = 50000;
    tally_txn *txn = NULL;
    assert_int_equal(append(store, "account=1", 1, 256, NULL), TALLY_OK);
    assert_int_equal(tally_txn_begin(store, NULL, &txn, NULL), TALLY_OK);
    for (size_t i = 0; i < count; i++) {
        char tag[32];
        snprintf(tag, sizeof tag, "meter=%zu", i);
        tally_event event = {"Deposited", (const char *[]){tag}, 1, payload, 256, TALLY_BYTES};
        assert_int_equal(tally_txn_stage(txn, &(tally_command){&event, 1}, 1, NULL), TALLY_OK);
    }
    assert_int_equal(tally_txn_flush(txn, NULL), TALLY_OK);
    tally_cost cost = cost_to_read(store, "account=1", false, 1);
    assert_in_range(cost.requests, 1, 5);
    assert_in_range(cost.read_units, 1, 6);
    tally_txn_close(txn, NULL);
}

/* The share of the stored items' write units that the busiest partition key has. */
static double share_of_busiest_key(void)
{
    const struct table *table = &trial.service.table;
    size_t total = 0;
    size_t most = 0;
    size_t units = 0;
    const char *key = "";
    for (size_t i = 0; i < table_slot_count(table); i++) {
        const struct slot *slot = table_slot_at(table, i);
        size_t own = (item_size(slot->item) + KIB - 1) / KIB;
        units = own + (strcmp(key, value_text(slot->key.partition)) == 0 ? units : 0);
        key = value_text(slot->key.partition);
        most = GREATER(most, units);
        total += own;
    }
    printf("%zu of %zu write units\n", most, total);
    return (double)most / (double)total;
}

SCENE(large_events_are_spread_over_keys_and_read_in_few_requests)
{
    const size_t count = 250;
    assert_int_equal(append(store, "file=1", count, sizeof payload, NULL), TALLY_OK);
    assert_true(share_of_busiest_key() < 0.05);
    for (int backwards = 0; backwards < 2; backwards++) {
        assert_in_range(cost_to_read(store, NULL, backwards, count).requests, 1, 8);
        assert_in_range(cost_to_read(store, "file=1", backwards, count).requests, 1, 12);
    }
    tally_call call = TALLY_CALL();
    assert_int_equal(tally_check(store, NULL, NULL, &call), TALLY_OK);
    assert_in_range(call.cost.requests, 1, 20);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_entity_of_500_appends_is_read_without_its_chunks),
        cmocka_unit_test(an_import_and_its_continuation_write_copies),
        cmocka_unit_test(a_replay_passes_over_refused_large_appends),
        cmocka_unit_test(a_replay_finds_the_events_between_more_gaps_than_a_page_has),
        cmocka_unit_test(a_read_beside_a_load_fetches_one_shard_of_its_announcements),
        cmocka_unit_test(large_events_are_spread_over_keys_and_read_in_few_requests),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
