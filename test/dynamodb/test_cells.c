/* Counters whose requests are lost, late and repeated. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/format/register_item.h"

#include "contract/upgrade.h"

#define CHANGE "UpdateItem", NULL

static int64_t value;

static tally_status next(struct tap *tap)
{
    return tally_counter_next(tap->store, "n", 1, &value, &call);
}

/* Through the first change, and the last and first of an epoch. */
TAPPED(increment_counts_once_whatever_becomes_of_its_request)
{
    const enum tap_action actions[] = {REPEAT, LOSE_REPLY, HOLD};
    for (size_t a = 0; a < COUNT_OF(actions); a++) {
        const char *name = text("n%zu", a);
        for (int64_t expected = 1; expected <= RECEIPTS_PER_EPOCH + 2; expected++) {
            struct tap *tap = tap_open();
            struct rule *rule = tap_rule(tap, (struct rule){CHANGE, actions[a]});
            OK(tally_counter_next(tap->store, name, 1, &value, &call));
            assert_int_equal(value, expected);
            tap_deliver_late(rule);
            tap_close_all();
        }
        assert_int_equal(counter(name), RECEIPTS_PER_EPOCH + 2);
    }
}

#define MANY (3 * RECEIPTS_PER_EPOCH)

static void many_increments(void)
{
    for (size_t i = 0; i < MANY; i++) {
        counter_next("n", 1);
    }
}

TAPPED(increment_finds_its_outcome_after_many_others_and_a_very_late_copy_is_refused)
{
    struct tap *tap = tap_open();
    OK(next(tap));
    struct rule *applied = tap_rule(tap, (struct rule){CHANGE, REPEAT});
    OK(next(tap));
    tap_rule(tap, (struct rule){CHANGE, LOSE_REPLY, .after = many_increments});
    OK(next(tap));
    assert_int_equal(value, 3);

    struct rule *held = tap_rule(tap, (struct rule){CHANGE, HOLD, .after = many_increments});
    OK(next(tap));
    assert_int_equal(value, 4 + 2 * MANY);
    tap_deliver_late(applied);
    tap_deliver_late(held);
    assert_int_equal(counter("n"), value);
}

TAPPED(increment_says_so_when_its_outcome_cannot_be_learned)
{
    struct tap *tap = tap_open();
    OK(next(tap));
    tap_rule(tap, (struct rule){CHANGE, LOSE_REPLY, .after = many_increments});
    tap_rule(tap, (struct rule){"GetItem", "\"R0#", ANSWER, .status = 200,
                                .reply = text("{'Item':{'e':{'N':'%d'}}}", ARCHIVED_EPOCHS)});
    FAILS(TALLY_OUTCOME_UNKNOWN, next(tap));

    tap_rule(tap, (struct rule){CHANGE, LOSE_REPLY, .times = SIZE_MAX});
    FAILS(TALLY_OUTCOME_UNKNOWN, next(tap));
    assert_int_equal(counter("n"), 3 + MANY);
}

TAPPED(late_copy_of_a_reset_or_an_advance_undoes_nothing)
{
    struct tap *tap = tap_open();
    append("A | B | C | D | E | F | G");
    counter_next("n", 9);
    struct rule *reset = tap_rule(tap, (struct rule){CHANGE});
    struct rule *advance = tap_rule(tap, (struct rule){CHANGE, .skip = 1});
    OK(tally_counter_reset(tap->store, "n", 0, &call));
    OK(tally_checkpoint_advance(tap->store, "p", 1, NULL, &call));
    OK(tally_checkpoint_advance(tap->store, "p", 7, NULL, &call));
    counter_next("n", 1);
    OK(tally_checkpoint_reset(store, "p", 2, &call));
    tap_deliver_late(reset);
    tap_deliver_late(advance);
    assert_int_equal(counter("n"), 1);
    assert_int_equal(checkpoint("p"), 2);
}

TAPPED(keyed_increments_give_1_to_1000_though_a_tenth_of_the_replies_are_lost)
{
    struct tap *tap = tap_open();
    struct rule *loss =
        tap_rule(tap, (struct rule){.operation = "TransactWriteItems", .action = LOSE_REPLY});
    for (int64_t number = 1; number <= 1000; number++) {
        loss->times = (size_t)number / 10;
        tally_counter_options key = TALLY_COUNTER_OPTIONS(.key = text("k%" PRId64, number));
        OK(tally_counter_add(tap->store, "n", 1, &key, &value, &call));
        assert_int_equal(value, number);
    }
    assert_int_equal(loss->applied, 100);
    assert_int_equal(counter("n"), 1000);
}

TAPPED(deletion_hides_the_keys_at_once_and_a_repeat_removes_their_items)
{
    tally_counter_options key = TALLY_COUNTER_OPTIONS(.key = "k");
    OK(tally_counter_add(store, "n", 5, &key, &value, &call));
    OK(tally_counter_add(store, "n", 1, &TALLY_COUNTER_OPTIONS(.key = "other"), &value, &call));
    struct tap *tap = tap_open();
    struct rule *sweep =
        tap_rule(tap, (struct rule){.operation = "DeleteItem", .action = DIE_BEFORE});
    FAILS(TALLY_OUTCOME_UNKNOWN, tally_counter_delete(tap->store, "n", &call));
    assert_int_equal(count_items('N'), 2);
    assert_null(strstr(export_text(store), "counter_key"));

    for (int i = 0; i < 2; i++) {
        OK(tally_counter_add(store, "n", 2, &key, &value, &call));
        assert_int_equal(value, 2);
        tap_deliver_late(sweep);
    }
    OK(tally_counter_delete(store, "n", &call));
    assert_int_equal(count_items('N'), 0);
}
