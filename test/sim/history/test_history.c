/* The checker, on forged histories. Events are named by a letter and a digit, as in "a1": the
 * letter is the type. A log or a read is a string of them, with ".." for an unused position. */
#include <string.h>

#include "sim/history/history.h"
#include "support/test.h"

#define NO_CONDITION NULL

static struct history *history;

static int set_up(void **state)
{
    history = history_new();
    return 0;
}

static int tear_down(void **state)
{
    history_free(history);
    return 0;
}

static const char *const types[] = {"a", "b", "c"};
static const tally_query_item type_a = {.types = &types[0], .type_count = 1};
static const tally_condition no_a = {.query = {&type_a, 1}};

static tally_event event_named(const char *name, uint64_t position)
{
    return (tally_event){
        .type = types[name[0] - 'a'], .data = name + 1, .data_size = 1, .position = position};
}

static void stage(struct operation *append, const char *names, const tally_condition *condition)
{
    for (; *names != '\0'; names += 2, condition = NULL) {
        tally_event event = event_named(names, 0);
        history_add_commands(append, &(tally_command){&event, 1, condition}, 1);
    }
}

static struct operation *offer_with(const tally_append_options *options, const char *names,
                                    const tally_condition *condition)
{
    struct operation *append = history_begin_append(history, options);
    stage(append, names, condition);
    history_add_commit(append);
    return append;
}

static struct operation *offer(const char *names, const tally_condition *condition)
{
    return offer_with(NULL, names, condition);
}

static struct operation *offer_keyed(const char *names, const tally_condition *condition)
{
    return offer_with(&TALLY_APPEND_OPTIONS(.key = "k"), names, condition);
}

static void acknowledge(struct operation *append, uint64_t first, uint64_t last)
{
    history_end_append(append, TALLY_OK, &(tally_receipt){first, last});
}

static void reject(struct operation *append, uint64_t command, uint64_t position)
{
    history_end_append(
        append, TALLY_CONFLICT,
        &(tally_receipt){.conflict_command = command, .conflict_position = position});
}

static struct operation *see(const tally_read_options *options, const char *names, uint64_t head)
{
    struct operation *read = history_begin_read(history, NULL, options);
    size_t count = strlen(names) / 2;
    for (size_t i = 0; i < count; i++) {
        size_t at = options != NULL && options->backwards ? count - 1 - i : i;
        if (names[2 * at] != '.') {
            tally_event event = event_named(names + 2 * at, at + 1);
            history_add_event(read, &event);
        }
    }
    history_end_read(read, TALLY_OK, head);
    return read;
}

static const char *violation(const char *log)
{
    const char *text = history_verify(history, see(NULL, log, strlen(log) / 2));
    return text == NULL ? "sound" : text;
}

static void use(enum history_verb verb, int64_t operand, tally_status status, int64_t value)
{
    history_end_register(history_begin_register(history, verb, "n", operand), status, value);
}

static void a_sound_log_passes(void **state)
{
    acknowledge(offer("a1b1", &no_a), 1, 2);
    reject(offer("a2", &no_a), 0, 1);
    offer("c1", NO_CONDITION);
    offer("c2", NO_CONDITION);
    acknowledge(offer("a3", &(tally_condition){no_a.query, 1}), 5, 5);
    see(&TALLY_READ_OPTIONS(.limit = 1), "a1", 1);
    see(&TALLY_READ_OPTIONS(.limit = 2, .backwards = true), "......c2a3", 5);
    see(&TALLY_READ_OPTIONS(.after = 1, .before = 4), "..b1", 3);
    see(&TALLY_READ_OPTIONS(.no_wait = true), "a1", 1);
    assert_string_equal(violation("a1b1..c2a3"), "sound");
}

static void an_invented_event_is_caught(void **state)
{
    assert_contains(violation("a1"), "nobody appended");
}

static void a_lost_append_is_caught(void **state)
{
    acknowledge(offer("a1", NO_CONDITION), 1, 1);
    assert_contains(violation(""), "append #1 was acknowledged at 1, and is lost");
}

static void a_doubled_append_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    assert_contains(violation("a1a1"), "stored twice");
}

static void a_torn_append_is_caught(void **state)
{
    offer("a1a2", NO_CONDITION);
    assert_contains(violation("a1"), "torn");
}

static void a_shuffled_append_is_caught(void **state)
{
    offer("a1a2", NO_CONDITION);
    assert_contains(violation("a2a1"), "out of order");
}

static void a_refused_append_in_the_log_is_caught(void **state)
{
    history_end_append(offer("a1", NO_CONDITION), TALLY_BUSY, NULL);
    assert_contains(violation("a1"), "stored nothing (busy)");
}

static void distrust_excuses_a_timeout_but_no_rejection(void **state)
{
    history_distrust_failures(history);
    history_end_append(offer("a1", NO_CONDITION), TALLY_BUSY, NULL);
    reject(offer("b1", &no_a), 0, 1);
    assert_contains(violation("a1b1"), "#2 is stored, though it was told that it stored nothing");
}

static void an_abandoned_transaction_in_the_log_is_caught(void **state)
{
    stage(history_begin_append(history, NULL), "a1", NO_CONDITION);
    assert_contains(violation("a1"), "never committed");
}

static void a_wrong_receipt_is_caught(void **state)
{
    acknowledge(offer("a1a2", NO_CONDITION), 1, 2);
    assert_contains(violation("a1..a2"), "but is at 1 to 3");
}

static void a_broken_condition_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    offer("b1", &no_a);
    assert_contains(violation("a1b1"), "the event at 1 matches its condition");
}

static void a_condition_covers_events_inside_its_transaction(void **state)
{
    struct operation *append = history_begin_append(history, NULL);
    stage(append, "b1", NO_CONDITION);
    stage(append, "b2", &no_a);
    history_add_commit(append);
    offer("a1", NO_CONDITION);
    assert_contains(violation("b1a1b2"), "the event at 2 matches its condition");
}

static void own_events_count_unless_they_are_ignored(void **state)
{
    for (int i = 0; i < 2; i++) {
        struct operation *append =
            history_begin_append(history, &TALLY_APPEND_OPTIONS(.ignore_own_events = i == 0));
        stage(append, i == 0 ? "a1" : "a2", NO_CONDITION);
        stage(append, i == 0 ? "b1" : "b2", &(tally_condition){no_a.query, 2 * (uint64_t)i});
        history_add_commit(append);
    }
    assert_contains(violation("a1b1a2b2"), "append #2 is stored at 3, though the event at 3");
}

static void a_rejection_without_a_match_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    reject(offer("b1", &no_a), 0, 1);
    assert_contains(violation(""), "was rejected, but no event at 1");
}

static void a_rejection_by_a_later_append_is_caught(void **state)
{
    reject(offer("b1", &no_a), 0, 1);
    offer("a1", NO_CONDITION);
    assert_contains(violation("a1"), "was rejected, but no event at 1");
}

static void appends_out_of_real_time_order_are_caught(void **state)
{
    acknowledge(offer("a1", NO_CONDITION), 2, 2);
    acknowledge(offer("b1", NO_CONDITION), 1, 1);
    assert_contains(violation("b1a1"), "append #2 began after #1 was stored");
}

static void a_repeated_key_gets_the_first_receipt(void **state)
{
    offer_keyed("a1", &no_a);
    history_end_append(offer_keyed("a1", &no_a), TALLY_OK, &(tally_receipt){1, 1, true});
    assert_string_equal(violation("a1"), "sound");
}

static void a_rejected_repeat_is_caught(void **state)
{
    acknowledge(offer_keyed("a1", &no_a), 1, 1);
    reject(offer_keyed("a1", &no_a), 0, 1);
    assert_contains(violation("a1"), "repeated a stored key");
}

static void a_key_stored_twice_is_caught(void **state)
{
    offer_keyed("a1", NO_CONDITION);
    offer_keyed("a2", NO_CONDITION);
    assert_contains(violation("a1a2"), "both stored under one key");
}

static void a_skipped_event_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    offer("a2", NO_CONDITION);
    see(NULL, "..a2", 2);
    assert_contains(violation("a1a2"), "gave position 2 where 1 was due");
}

static void a_read_that_ends_early_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    see(NULL, "", 1);
    assert_contains(violation("a1"), "missed the event at 1");
}

static void a_read_of_an_aborted_event_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    see(NULL, "a1", 1);
    assert_contains(violation(""), "not due");
}

static void a_head_above_a_later_commit_is_caught(void **state)
{
    see(&TALLY_READ_OPTIONS(.head_only = true), "", 1);
    offer("a1", NO_CONDITION);
    assert_contains(violation("a1"), "had a head of 1 before #2 committed");
}

static void a_stale_read_is_caught(void **state)
{
    offer("a1", NO_CONDITION);
    see(NULL, "a1", 1);
    see(NULL, "", 0);
    assert_contains(violation("a1"), "read #3 is older than the finished append #1");
}

static void a_read_of_half_a_transaction_is_caught(void **state)
{
    offer("a1a2", NO_CONDITION);
    see(NULL, "a1", 1);
    assert_contains(violation("a1a2"), "shows part of #1");
}

static void sound_registers_pass(void **state)
{
    use(HISTORY_COUNT, 2, TALLY_OK, 2);
    use(HISTORY_COUNT, 3, TALLY_OUTCOME_UNKNOWN, 0);
    use(HISTORY_COUNT, 1, TALLY_OK, 6);
    use(HISTORY_RESET, 200, TALLY_OK, 200);
    use(HISTORY_RESET, 100, TALLY_OUTCOME_UNKNOWN, 0);
    use(HISTORY_COUNT, 0, TALLY_OK, 200);
    use(HISTORY_COUNT, 1, TALLY_OK, 101);
    use(HISTORY_ADVANCE, 5, TALLY_OK, 5);
    use(HISTORY_ADVANCE, 3, TALLY_OK, 5);
    assert_string_equal(violation(""), "sound");
}

static void a_repeated_number_is_caught(void **state)
{
    use(HISTORY_COUNT, 1, TALLY_OK, 1);
    use(HISTORY_COUNT, 1, TALLY_OK, 1);
    assert_contains(violation(""), "repeats a number");
}

static void counting_twice_is_caught(void **state)
{
    use(HISTORY_COUNT, 1, TALLY_BUSY, 0);
    use(HISTORY_COUNT, 1, TALLY_OK, 2);
    assert_contains(violation(""), "more than was counted");
}

static void a_counter_that_goes_back_is_caught(void **state)
{
    use(HISTORY_COUNT, 1, TALLY_OK, 1);
    use(HISTORY_COUNT, 0, TALLY_OK, 0);
    assert_contains(violation(""), "came after #1, yet gave less");
}

static void a_reset_that_lands_again_is_caught(void **state)
{
    use(HISTORY_RESET, 100, TALLY_OK, 100);
    use(HISTORY_RESET, 200, TALLY_OK, 200);
    use(HISTORY_COUNT, 0, TALLY_OK, 100);
    assert_contains(violation(""), "more or less than once");
}

static void a_checkpoint_that_goes_back_is_caught(void **state)
{
    use(HISTORY_ADVANCE, 5, TALLY_OK, 5);
    use(HISTORY_ADVANCE, 3, TALLY_OK, 3);
    assert_contains(violation(""), "lower than #1");
}

#define FORGED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        FORGED(a_sound_log_passes),
        FORGED(an_invented_event_is_caught),
        FORGED(a_lost_append_is_caught),
        FORGED(a_doubled_append_is_caught),
        FORGED(a_torn_append_is_caught),
        FORGED(a_shuffled_append_is_caught),
        FORGED(a_refused_append_in_the_log_is_caught),
        FORGED(distrust_excuses_a_timeout_but_no_rejection),
        FORGED(an_abandoned_transaction_in_the_log_is_caught),
        FORGED(a_wrong_receipt_is_caught),
        FORGED(a_broken_condition_is_caught),
        FORGED(a_condition_covers_events_inside_its_transaction),
        FORGED(own_events_count_unless_they_are_ignored),
        FORGED(a_rejection_without_a_match_is_caught),
        FORGED(a_rejection_by_a_later_append_is_caught),
        FORGED(appends_out_of_real_time_order_are_caught),
        FORGED(a_repeated_key_gets_the_first_receipt),
        FORGED(a_rejected_repeat_is_caught),
        FORGED(a_key_stored_twice_is_caught),
        FORGED(a_skipped_event_is_caught),
        FORGED(a_read_that_ends_early_is_caught),
        FORGED(a_read_of_an_aborted_event_is_caught),
        FORGED(a_head_above_a_later_commit_is_caught),
        FORGED(a_stale_read_is_caught),
        FORGED(a_read_of_half_a_transaction_is_caught),
        FORGED(sound_registers_pass),
        FORGED(a_repeated_number_is_caught),
        FORGED(counting_twice_is_caught),
        FORGED(a_counter_that_goes_back_is_caught),
        FORGED(a_reset_that_lands_again_is_caught),
        FORGED(a_checkpoint_that_goes_back_is_caught),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
