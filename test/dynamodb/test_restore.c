/* Imports that die, are replaced, or leave long gaps. */

#include "dynamodb/specimen.h"
#include "dynamodb/tap.h"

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
