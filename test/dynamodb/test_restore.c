/* Imports that die, are replaced, or leave long gaps. */

#include "dynamodb/specimen.h"
#include "dynamodb/tap.h"

/* Last, as the suite's own header is. */
#include "contract/backups.h"

static struct call inner;

static struct restore *begin_import(tally_store *into)
{
    struct restore *restore = NULL;
    call_init(&inner, into->host, 60 * SECOND_US);
    assert_ok(into->engine->ops->restore_begin(into->engine, &restore, &inner), inner);
    return restore;
}

static tally_status add_counter(struct restore *restore, int64_t value)
{
    struct register_page *page = ARRAY(struct register_page, 1);
    page->registers[page->count++] = (struct named_value){"n", value};
    return restore->engine->ops->restore_registers(restore, REGISTER_COUNTER, page, &inner);
}

static void finish(struct restore *restore, uint64_t last)
{
    assert_ok(restore->engine->ops->restore_commit(restore, last, &inner), inner);
    restore->engine->ops->restore_close(restore, &inner);
}

TAPPED(replaced_import_cannot_touch_its_successor_however_late_its_requests_come)
{
    struct tap *first = tap_open();
    struct tap *second = tap_open();
    const struct rule *late[] = {
        tap_rule(first, (struct rule){"UpdateItem"}),
        tap_rule(first, (struct rule){"BatchWriteItem", "\"E1#"}),
        tap_rule(first, (struct rule){"TransactWriteItems"}),
        tap_rule(second, (struct rule){"TransactWriteItems", "Delete"}),
    };
    struct restore *replaced = begin_import(first->store);
    assert_ok(specimen_restore(replaced, "Old x", 1, &inner), inner);
    assert_ok(add_counter(replaced, 1), inner);

    struct restore *restore = begin_import(second->store);
    assert_int_equal(count_items('E') + count_items('C'), 0);
    assert_ok(specimen_restore(restore, "New x", 1, &inner), inner);
    assert_ok(add_counter(restore, 2), inner);
    for (size_t i = 0; i < COUNT_OF(late); i++) {
        tap_deliver_late(late[i]);
    }
    assert_status(specimen_restore(replaced, "Old x", 2, &inner), TALLY_BUSY, inner);
    assert_status(replaced->engine->ops->restore_commit(replaced, 2, &inner), TALLY_BUSY, inner);
    replaced->engine->ops->restore_close(replaced, &inner);
    finish(restore, 1);

    assert_read("x", NULL, "New x");
    assert_int_equal(counter("n"), 2);
    OK(tally_check(store, NULL, NULL, &call));
}

static struct restore *rival;

static void rival_finishes(void)
{
    finish(rival, 0);
}

TAPPED(import_does_not_replace_one_that_has_just_finished)
{
    rival = begin_import(store);
    assert_ok(add_counter(rival, 7), inner);
    struct tap *late = tap_open();
    tap_rule(late, (struct rule){"UpdateItem", .before = rival_finishes});
    struct engine *engine = late->store->engine;
    struct call own;
    call_init(&own, late->store->host, 60 * SECOND_US);
    assert_status(engine->ops->restore_begin(engine, &(struct restore *){NULL}, &own), TALLY_BUSY,
                  own);
    assert_int_equal(counter("n"), 7);
}

TAPPED(recovery_keeps_the_events_of_an_import_that_is_running_or_has_committed)
{
    struct tap *importer = tap_open();
    struct restore *restore = begin_import(importer->store);
    assert_ok(specimen_restore(restore, "A x", 1, &inner), inner);
    OK(tally_recover(store, NULL, &call));
    assert_int_equal(count_items('M'), 1);

    tap_rule(importer, (struct rule){"UpdateItem", NULL, DIE_AFTER});
    assert_status(restore->engine->ops->restore_commit(restore, 1, &inner), TALLY_OUTCOME_UNKNOWN,
                  inner);
    restore->engine->ops->restore_close(restore, &inner);
    OK(tally_recover(store, NULL, &call));
    assert_int_equal(count_items('M'), 0);
    assert_read("x", NULL, "A x");
}

CLAIM(read_of_everything_jumps_the_gaps_of_an_import)
{
    const uint64_t far = UINT64_C(1) << 50;
    struct restore *restore = begin_import(store);
    assert_ok(specimen_restore(restore, "A | B", far, &inner), inner);
    assert_ok(specimen_restore(restore, "C", 2 * far, &inner), inner);
    finish(restore, 3 * far);
    append("D");
    call.cost = (tally_cost){0};
    assert_log("A | B | C | D");
    assert_read("", READ(.backwards = true, .limit = 9), "D | C | B | A");
    assert_read("", READ(.after = far + far / 2, .before = 3 * far), "C");
    assert_in_range(call.cost.requests, 1, 300);
}

/* The test's store has the first event of `original`. */
static tally_store *copy_one_event(void)
{
    tally_store *original = open_store("memory:");
    OK(tally_append(original, COMMANDS(command("A x", NULL)), NULL, NULL, &call));
    OK(import_backup(store, backup_of(original, NULL), NULL));
    return original;
}

TAPPED(continuation_that_dies_leaves_the_log_readable_and_all_else_refused)
{
    tally_store *original = copy_one_event();
    OK(tally_append(original, COMMANDS(command("B x", NULL)), NULL, NULL, &call));
    const char *shorter = backup_of(original, AFTER(1));
    OK(tally_append(original, COMMANDS(command("C x | D", NULL)), NULL, NULL, &call));
    OK(tally_counter_reset(original, "n", 5, &call));
    struct tap *dying = tap_open();
    const struct rule *chunks = tap_rule(dying, (struct rule){"TransactWriteItems", "\"E1#"});
    tap_rule(dying, (struct rule){"TransactWriteItems", "\"C0#", DIE_AFTER});
    assert_int_not_equal(import_backup(dying->store, backup_of(original, AFTER(1)), NULL),
                         TALLY_OK);

    reopen();
    FAILS(TALLY_NOT_READY, tally_counter_current(store, "n", &(int64_t){0}, &call));
    assert_read("x", NULL, "A x");
    FAILS(TALLY_NOT_READY, append_if("X", NULL));
    FAILS(TALLY_INVALID, import_backup(store, backup_of(original, NULL), NULL));
    OK(tally_recover(store, NULL, &call));

    OK(import_backup(store, shorter, NULL));
    tap_deliver_late(chunks);
    assert_int_equal(counter("n"), 0);
    append("E x");
    assert_read("x", NULL, "A x | B x | E x");
}

TAPPED(continuation_that_dies_is_not_finished_by_one_older_than_the_store)
{
    tally_store *original = copy_one_event();
    const char *backups[3];
    for (int64_t i = 0; i < 3; i++) {
        OK(tally_counter_reset(original, "n", i, &call));
        backups[i] = backup_of(original, AFTER(1));
    }
    OK(import_backup(store, backups[1], NULL));
    struct tap *dying = tap_open();
    tap_rule(dying, (struct rule){"TransactWriteItems", "\"C0#", DIE_AFTER});
    assert_int_not_equal(import_backup(dying->store, backups[2], NULL), TALLY_OK);

    FAILS(TALLY_INVALID, import_backup(store, backups[0], NULL));
    assert_contains(call.message, "has taken a later one");
    OK(import_backup(store, backups[2], NULL));
    assert_int_equal(counter("n"), 2);
}

/* Through the test's handle, which has not seen the fence. */
static void set_counter_to_9(void)
{
    tally_call own = TALLY_CALL();
    assert_ok(tally_counter_reset(store, "n", 9, &own), own);
}

TAPPED(continuation_keeps_a_counter_that_changes_while_it_stores_its_events)
{
    tally_store *original = copy_one_event();
    OK(tally_append(original, COMMANDS(command("B", NULL)), NULL, NULL, &call));
    OK(tally_counter_reset(original, "n", 5, &call));
    struct tap *importer = tap_open();
    tap_rule(importer, (struct rule){"TransactWriteItems", "\"E1#", .after = set_counter_to_9});
    FAILS(TALLY_INVALID, import_backup(importer->store, backup_of(original, AFTER(1)), NULL));
    assert_int_equal(counter("n"), 9);
    assert_log("A x");
}

/* The dead one's transaction has reached the sequence item, but its counter only later. */
TAPPED(continuation_awaits_the_half_applied_transaction_of_a_dead_one)
{
    tally_store *original = copy_one_event();
    OK(tally_counter_reset(original, "n", 5, &call));
    OK(import_backup(store, backup_of(original, AFTER(1)), NULL));
    OK(tally_counter_reset(original, "n", 9, &call));
    struct tap *dying = tap_open();
    tap_rule(dying, (struct rule){"TransactWriteItems", "\"C0#", DIE_AFTER});
    assert_int_not_equal(import_backup(dying->store, backup_of(original, AFTER(1)), NULL),
                         TALLY_OK);
    OK(tally_counter_reset(store, "n", 5, &call));

    OK(tally_counter_reset(original, "n", 5, &call));
    struct tap *next = tap_open();
    const struct rule *awaited =
        tap_rule(next, (struct rule){"TransactGetItems", "\"C0#", .before = set_counter_to_9});
    OK(import_backup(next->store, backup_of(original, AFTER(1)), NULL));
    if (awaited->applied == 0) {
        set_counter_to_9();
    }
    assert_int_equal(counter("n"), 5);
}

TAPPED(late_copy_of_a_continuations_first_request_fences_nothing)
{
    tally_store *original = copy_one_event();
    OK(tally_counter_reset(original, "n", 5, &call));
    struct tap *importer = tap_open();
    const struct rule *fence = tap_rule(importer, (struct rule){"UpdateItem"});
    OK(import_backup(importer->store, backup_of(original, AFTER(1)), NULL));
    tap_deliver_late(fence);
    assert_int_equal(append("B"), 2);
}

CLAIM(continuation_costs_the_same_after_a_long_log_and_writes_only_what_differs)
{
    tally_store *original = open_store("memory:");
    OK(tally_append(original, COMMANDS(bulk("A x", 2000, 200)), NULL, NULL, &call));
    for (int i = 0; i < 90; i++) {
        OK(tally_counter_reset(original, text("n%d", i), 1, &call));
    }
    OK(import_backup(store, backup_of(original, NULL), NULL));
    OK(tally_append(original, COMMANDS(command("B", NULL)), NULL, NULL, &call));
    OK(tally_counter_reset(original, "n7", 2, &call));
    const char *backup = backup_of(original, AFTER(2000));

    call.cost = (tally_cost){0};
    OK(import_backup(store, backup, NULL));
    assert_in_range((uint64_t)call.cost.write_units, 1, 40);
    call.cost = (tally_cost){0};
    backup_of(store, AFTER(2000));
    assert_in_range((uint64_t)call.cost.read_units, 1, 70); /* 48 are for the lists' shards */
}
