/* Many processes that append events of one type to one log, as fast as its partitions allow. */
#include <stdio.h>

#include "sim/world/fiber.h"
#include "sim/world/process.h"
#include "support/test.h"

#define WRITERS 44
#define ROUNDS 16
#define APPENDS ((size_t)WRITERS * ROUNDS)

static struct {
    struct world world;
    struct service service;
    struct network network;
    const char *settings;
    size_t serial;
    size_t sequence_writes;
    size_t new_items; /* writes to those that format 1 does not have */
    size_t most_open;
} trial;

static const char *const type = "Opened";

static tally_store *open_store(bool initialize)
{
    tally_store *store = NULL;
    assert_int_equal(process_open_store(process_new(&trial.network), trial.settings,
                                        &TALLY_OPEN_OPTIONS(.initialize = initialize), &store,
                                        NULL),
                     TALLY_OK);
    return store;
}

static void note_write(void *unused, struct key key)
{
    const char *partition = value_text(key.partition);
    partition = strchr(partition, '/') != NULL ? strchr(partition, '/') + 1 : partition;
    trial.new_items += partition[0] == 'F' || partition[0] == 'J';
    if (strcmp(partition, "_SEQ") == 0) {
        size_t count = 0;
        const struct value *item = table_find(&trial.service.table, key)->item;
        for (const struct value *open = value_member(item, "o")->first; open != NULL;
             open = open->next) {
            count++;
        }
        trial.most_open = GREATER(trial.most_open, count);
        trial.sequence_writes++;
    }
}

static void append_rounds(void *unused)
{
    tally_store *store = open_store(false);
    for (size_t i = 0; i < ROUNDS; i++) {
        char tag[32];
        snprintf(tag, sizeof tag, "account=%zu", trial.serial++);
        tally_event event = {type, (const char *[]){tag}, 1};
        tally_condition unused_tag = {{&(tally_query_item){.tags = event.tags, .tag_count = 1}, 1}};
        assert_int_equal(
            tally_append(store, &(tally_command){&event, 1, &unused_tag}, 1, NULL, NULL, NULL),
            TALLY_OK);
    }
    tally_close(store);
}

static void append_in_a_crowd(void)
{
    struct fiber *writers[WRITERS];
    trial.service.table.on_change = note_write;
    for (size_t i = 0; i < WRITERS; i++) {
        writers[i] = fiber_start(&trial.world, append_rounds, NULL);
        fiber_sleep(MILLISECOND_US);
    }
    for (size_t i = 0; i < WRITERS; i++) {
        fiber_join(writers[i]);
    }
    printf("%zu appends: %zu writes of the sequence item, at most %zu open\n", APPENDS,
           trial.sequence_writes, trial.most_open);
}

/* The read must give `count` consecutive positions. Returns its requests. */
static uint64_t read_run(tally_store *store, tally_query_item item, tally_read_options options,
                         uint64_t count)
{
    tally_call call = TALLY_CALL();
    tally_cursor *cursor = NULL;
    const tally_event *event = NULL;
    assert_int_equal(tally_read(store, &(tally_query){&item, 1}, &options, &cursor, &call),
                     TALLY_OK);
    for (uint64_t i = 0; i < count; i++) {
        assert_int_equal(tally_cursor_next(cursor, &event, &call), TALLY_OK);
        assert_non_null(event);
        if (item.tag_count == 0) {
            assert_int_equal(event->position,
                             options.after + (options.backwards ? count - i : i + 1));
        }
    }
    assert_int_equal(tally_cursor_next(cursor, &event, &call), TALLY_OK);
    assert_null(event);
    tally_cursor_close(cursor);
    return call.cost.requests;
}

static void require_whole_log(tally_store *store)
{
    for (int backwards = 0; backwards < 2; backwards++) {
        read_run(store, (tally_query_item){&type, 1}, TALLY_READ_OPTIONS(.backwards = backwards),
                 APPENDS);
    }
    tally_check_report report = {0};
    assert_int_equal(tally_check(store, NULL, &report, NULL), TALLY_OK);
    assert_int_equal(report.events, APPENDS);
}

static void play_format_2(void *unused)
{
    tally_store *store = open_store(true);
    append_in_a_crowd();
    assert_in_range(trial.sequence_writes, APPENDS, APPENDS * 9 / 8);
    assert_in_range(trial.new_items, APPENDS * 5 / 4, 2 * APPENDS);
    require_whole_log(store);

    /* Neither an entity nor what follows the crowd costs more for it. */
    const char *tag = "account=300";
    tally_query_item entity = {&type, 1, &tag, 1};
    assert_int_equal(read_run(store, entity, TALLY_READ_OPTIONS(), 1), 2);
    tally_erasure erasure =
        TALLY_ERASURE(.query = {&entity, 1}, .untag = &tag, .untag_count = 1, .yes = true);
    assert_int_equal(tally_erase(store, &erasure, NULL, NULL), TALLY_OK);
    assert_int_equal(tally_check(store, NULL, NULL, NULL), TALLY_OK);
    assert_int_equal(
        read_run(store, (tally_query_item){&type, 1}, TALLY_READ_OPTIONS(.after = APPENDS), 0), 2);
    tally_close(store);
}

static void play_format_1(void *unused)
{
    tally_close(open_store(true));
    struct value name = {VALUE_S, .bytes = slice_of_text("_SEQ")};
    struct slot *slot = table_find(&trial.service.table, (struct key){&name, &name});
    struct value *sequence = value_copy(&trial.world.arena, slot->item);
    value_member(sequence, "f")->number = 1;
    table_store(&trial.service.table, slot, sequence, trial.world.now_us);

    append_in_a_crowd();
    assert_int_equal(trial.sequence_writes, 2 * APPENDS);
    assert_int_equal(trial.new_items, 0);
    assert_int_equal(trial.most_open, 20);
    tally_store *store = open_store(false);
    require_whole_log(store);
    tally_close(store);
}

static void simulate(void (*play)(void *unused), const char *settings)
{
    memset(&trial, 0, sizeof trial);
    trial.settings = settings;
    trial.service = (struct service){&trial.world, .transaction_us = 10 * MILLISECOND_US,
                                     .partition_write_units = 1000, .partition_read_units = 3000,
                                     .partitions = WARM_PARTITIONS};
    trial.network =
        (struct network){&trial.world, &trial.service, .fastest_us = 2000, .slowest_us = 3000};
    assert_true(fiber_run_world(&trial.world, play, NULL, NEVER_US));
    service_free(&trial.service);
    world_free(&trial.world);
}

static void a_crowd_writes_the_sequence_item_about_once_for_each_append(void **state)
{
    simulate(play_format_2, "");
}

static void so_does_a_crowd_in_a_namespace(void **state)
{
    simulate(play_format_2, "&namespace=a");
}

static void a_crowd_in_format_1_writes_only_what_that_format_has(void **state)
{
    simulate(play_format_1, "");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_crowd_writes_the_sequence_item_about_once_for_each_append),
        cmocka_unit_test(so_does_a_crowd_in_a_namespace),
        cmocka_unit_test(a_crowd_in_format_1_writes_only_what_that_format_has),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
