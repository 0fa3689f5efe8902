/* Continuations, exports of an earlier log, and histories from elsewhere. */
#include "contract/backups.h"

static void first_day(void)
{
    OK(APPEND(KEY("k"), command("A x | B", NULL)));
    counter_once("invoice", "order-1");
    counter_once("gone", "a");
    counter_once("again", "old");
    counter_next("still", 7);
    OK(tally_checkpoint_advance(store, "mailer", receipt.last, NULL, &call));
    OK(tally_checkpoint_advance(store, "retired", receipt.first, NULL, &call));
}

static void second_day(void)
{
    FAILS(TALLY_CONFLICT, append_if("Refused", unless("x", 0)));
    OK(APPEND(KEY("l"), command("C x | D y", NULL)));
    FAILS(TALLY_CONFLICT, append_if("Refused", unless("x", 0)));
    counter_once("invoice", "order-2");
    OK(tally_counter_delete(store, "gone", &call));
    OK(tally_counter_delete(store, "again", &call));
    counter_once("again", "new");
    counter_next("fresh", -3);
    OK(tally_checkpoint_reset(store, "mailer", 0, &call));
    OK(tally_checkpoint_delete(store, "retired", &call));
}

/* Makes the test's store the copy, and gives it. `store` is then the original, after one day. */
static tally_store *copy_of_a_first_day(void)
{
    tally_store *copy = store;
    store = open_store("memory:");
    first_day();
    OK(import_backup(copy, backup_of(store, NULL), NULL));
    return copy;
}

static void assert_refused(tally_store *copy, const char *backup, const char *cause)
{
    const char *before = backup_of(copy, NULL);
    FAILS(TALLY_INVALID, import_backup(copy, backup, NULL));
    assert_contains(call.message, cause);
    assert_string_equal(backup_of(copy, NULL), before);
}

CLAIM(continuations_bring_a_copy_to_where_the_original_is)
{
    tally_store *original = store;
    first_day();
    tally_store *copy = open_store(other_url());
    tally_totals totals = {0};
    OK(import_backup(copy, backup_of(original, NULL), &totals));
    second_day();
    tally_receipt keyed = {.first = read_events("C", NULL).events[0].position};
    OK(import_backup(copy, backup_of(original, AFTER(totals.head)), &totals));
    assert_int_equal(totals.events, 2);
    assert_string_equal(backup_of(copy, NULL), backup_of(original, NULL));

    counter_once("gone", "b");
    OK(import_backup(copy, backup_of(original, AFTER(totals.head)), &totals));
    assert_string_equal(backup_of(copy, NULL), backup_of(original, NULL));

    store = copy;
    assert_read("x", NULL, "A x | C x");
    OK(APPEND(KEY("l"), command("C x | D y", NULL)));
    assert_true(receipt.repeated && receipt.first == keyed.first);
    assert_int_equal(counter_once("invoice", "order-2"), 2);
    assert_int_equal(counter_once("again", "old"), 2);
    assert_int_equal(counter_once("gone", "a"), 2);
    assert_true(append("E") > totals.head);
    OK(tally_check(store, NULL, NULL, &call));
}

CLAIM(continuation_can_be_larger_than_any_transaction)
{
    tally_store *copy = copy_of_a_first_day();
    OK(APPEND(NULL, bulk("A x", scaled(9000, 300), 300)));
    for (size_t i = 0; i < scaled(3100, 110); i++) {
        counter_once("invoice", text("%zu", i));
    }
    OK(import_backup(copy, backup_of(store, AFTER(2)), NULL));
    assert_string_equal(backup_of(copy, NULL), backup_of(store, NULL));
    OK(tally_counter_delete(store, "invoice", &call));
    OK(import_backup(copy, backup_of(store, AFTER(head())), NULL));
    assert_string_equal(strstr(backup_of(copy, NULL), "{\"counter"),
                        strstr(backup_of(store, NULL), "{\"counter"));
    store = copy;
}

CLAIM(continuation_that_is_cut_altered_or_out_of_turn_changes_nothing)
{
    tally_store *copy = copy_of_a_first_day();
    second_day();
    const char *second = backup_of(store, AFTER(2));
    append("E");
    const char *third = backup_of(store, AFTER(4));

    assert_refused(copy, text("%.*s", (int)strlen(second) - 78, second), "cut short");
    char *altered = text("%s", second);
    strstr(altered, "order-2")[6] = '3';
    assert_refused(copy, altered, "altered");
    assert_refused(copy, third, "import the backups before it first");
    OK(import_backup(copy, second, NULL));
    OK(import_backup(copy, third, NULL));
    assert_refused(copy, second, "out of turn");
    assert_string_equal(backup_of(copy, NULL), backup_of(store, NULL));
}

CLAIM(continuation_is_recognised_when_it_is_repeated)
{
    tally_store *copy = copy_of_a_first_day();
    second_day();
    const char *links[] = {backup_of(store, AFTER(2)),
                           (counter_next("still", 1), backup_of(store, AFTER(4)))};
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        tally_totals totals = {0};
        OK(import_backup(copy, links[i], NULL));
        OK(import_backup(copy, links[i], &totals));
        assert_memory_equal(&totals, &(tally_totals){.head = 4}, sizeof totals);
    }
    assert_string_equal(backup_of(copy, NULL), backup_of(store, NULL));
}

CLAIM(continuation_without_events_cannot_take_counters_back)
{
    tally_store *copy = copy_of_a_first_day();
    counter_next("still", 1);
    const char *earlier = backup_of(store, AFTER(2));
    counter_next("still", 1);
    OK(import_backup(copy, backup_of(store, AFTER(2)), NULL));
    assert_refused(copy, earlier, "has taken a later one");
}

CLAIM(continuation_cannot_take_back_the_keys_of_a_later_whole_export)
{
    tally_store *copy = store;
    store = open_store("memory:");
    first_day();
    const char *earlier = backup_of(store, AFTER(2));
    counter_once("invoice", "order-2");
    const char *whole = backup_of(store, NULL);
    OK(tally_counter_delete(store, "gone", &call));
    counter_next("still", -1);
    const char *later = backup_of(store, AFTER(2));

    OK(import_backup(copy, whole, NULL));
    assert_refused(copy, earlier, "later keys of counter \"invoice\"");
    OK(import_backup(copy, later, NULL));
    assert_string_equal(backup_of(copy, NULL), backup_of(store, NULL));
}

CLAIM(continuation_that_may_be_older_than_a_whole_export_of_counters_alone_lowers_none)
{
    tally_store *copy = store;
    store = open_store("memory:");
    counter_next("n", 1);
    const char *earlier = backup_of(store, AFTER(0));
    counter_next("n", 1);
    OK(import_backup(copy, backup_of(store, NULL), NULL));
    assert_refused(copy, earlier, "import it alone into an empty store");

    counter_next("n", -5);
    OK(import_backup(copy, backup_of(store, AFTER(0)), NULL));
    assert_string_equal(counters_of(copy), "n=-3 ");
}

CLAIM(continuation_after_0_starts_a_chain_that_no_older_file_can_follow)
{
    tally_store *copy = store;
    store = open_store("memory:");
    first_day();
    const char *earlier = backup_of(store, AFTER(2));
    counter_next("still", 1);
    const char *first = backup_of(store, AFTER(0));
    assert_refused(copy, text("%.*s", (int)strlen(first) - 78, first), "cut short");
    assert_refused(copy, text("%s%s", first, earlier), "import one at a time");
    OK(import_backup(copy, first, NULL));
    OK(import_backup(copy, first, NULL));
    assert_refused(copy, earlier, "has taken a later one");
    assert_string_equal(backup_of(copy, NULL), backup_of(store, NULL));
}

CLAIM(continuation_of_another_store_with_the_same_head_is_refused)
{
    tally_store *copy = copy_of_a_first_day();
    store = open_store("memory:");
    first_day();
    second_day();
    assert_refused(copy, backup_of(store, AFTER(2)), "of another store");
}

CLAIM(continuation_is_refused_by_a_copy_that_has_been_written_to)
{
    tally_store *copy = copy_of_a_first_day();
    append("C");
    const char *second = backup_of(store, AFTER(2));
    append("D");
    const char *third = backup_of(store, AFTER(3));

    store = copy;
    counter_next("invoice", 1);
    assert_refused(copy, second, "have changed since its last import");
    append("C");
    assert_refused(copy, second, "this one has been written to");
    assert_refused(copy, third, "this one has been written to");
}

CLAIM(continuation_moves_a_store_back_unless_it_would_lose_numbers)
{
    tally_store *original = store;
    counter_once("invoice", "void");
    OK(tally_counter_delete(store, "invoice", &call));
    first_day();
    uint64_t after = head();
    store = open_store("memory:");
    OK(import_backup(store, backup_of(original, NULL), NULL));
    counter_once("invoice", "order-2");
    append("C");
    counter_next("still", -1);
    assert_refused(original, backup_of(store, AFTER(after)), "numbers of counter \"still\"");
    counter_next("still", 2);
    OK(import_backup(original, backup_of(store, AFTER(after)), NULL));
    assert_string_equal(backup_of(original, NULL), backup_of(store, NULL));
    store = original;
    assert_int_equal(counter_once("invoice", "order-2"), 2);
}

CLAIM(continuation_of_a_store_without_events_goes_by_its_registers)
{
    tally_store *copy = store;
    store = open_store("memory:");
    counter_next("n", 1);
    OK(import_backup(copy, backup_of(store, AFTER(0)), NULL));
    counter_next("n", -5);
    OK(import_backup(copy, backup_of(store, AFTER(0)), NULL));
    assert_string_equal(counters_of(copy), "n=-4 ");
    store = open_store("memory:");
    counter_next("other", 1);
    assert_refused(copy, backup_of(store, AFTER(0)), "of another store");
}

CLAIM(continuation_reaches_a_subscriber_of_the_copy)
{
    tally_store *copy = copy_of_a_first_day();
    append("C x");
    const char *second = backup_of(store, AFTER(2));
    store = copy;
    tally_subscription *subscription = subscribe("x", &TALLY_SUBSCRIBE_OPTIONS(.after = 2));
    const tally_event *next = NULL;
    OK(tally_subscription_next(subscription, 0, &next, &call));
    OK(import_backup(another_handle(), second, NULL));
    OK(tally_subscription_next(subscription, PATIENCE_MS, &next, &call));
    assert_true(next != NULL && next->position == 3);
}

CLAIM(export_refuses_bounds_that_make_no_backup)
{
    struct buffer out = {0};
    FAILS(TALLY_INVALID,
          tally_export_part(store, AFTER(1), test_write_to_buffer, &out, NULL, &call));
    assert_contains(call.message, "last position is 0");
    FAILS(TALLY_INVALID,
          tally_export_part(store, &TALLY_EXPORT_OPTIONS(.has_after = true, .before = 1),
                            test_write_to_buffer, &out, NULL, &call));
    assert_int_equal(out.size, 0);
}

static const char *log_before(tally_store *from, uint64_t before)
{
    tally_store *copy = open_store("memory:");
    OK(import_backup(copy, backup_of(from, BEFORE(before)), NULL));
    const char *log = found_words(read_from(copy, NULL, NULL));
    release(copy);
    return log;
}

CLAIM(export_before_a_position_tears_no_append_even_of_an_imported_store)
{
    append("A");
    OK(APPEND(NULL, command("B | C", NULL), command("D", NULL)));
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, command("E", NULL)));
    OK(tally_txn_flush(txn, &call));
    OK(STAGE(txn, command("F", NULL)));
    OK(commit(txn));
    const char *const logs[] = {"",
                                "A",
                                "A",
                                "A",
                                "A | B | C | D",
                                "A | B | C | D",
                                "A | B | C | D | E | F",
                                "A | B | C | D | E | F"};
    tally_store *copy = open_store("memory:");
    OK(import_backup(copy, backup_of(store, NULL), NULL));
    for (size_t i = 0; i < COUNT_OF(logs); i++) {
        assert_string_equal(log_before(store, i + 1), logs[i]);
        assert_string_equal(log_before(copy, i + 1), logs[i]);
    }
}

CLAIM(export_before_a_position_keeps_counters_and_lowers_checkpoints)
{
    uint64_t good = append("A");
    OK(tally_checkpoint_advance(store, "behind", 0, NULL, &call));
    counter_once("invoice", "mistake");
    uint64_t mistake = append("Mistake");
    OK(tally_checkpoint_advance(store, "ahead", mistake, NULL, &call));
    const char *backup = backup_of(store, BEFORE(mistake));

    store = open_store("memory:");
    OK(import_backup(store, backup, NULL));
    assert_log("A");
    assert_int_equal(checkpoint("ahead"), good);
    assert_int_equal(checkpoint("behind"), 0);
    assert_int_equal(counter_next("invoice", 1), 2);
}

static const char *event_line(int position, int microsecond, const char *type)
{
    return text("{\"position\":%d,\"time\":\"2026-01-01T00:00:00.%06dZ\",\"type\":\"%s\"}\n",
                position, microsecond, type);
}

/* As on DynamoDB: the streams S and T have others' events inside them, and overlap. */
CLAIM(export_before_a_position_goes_below_every_append_that_a_lower_cut_tears)
{
    OK(import_events(store,
                     text("%s%s%s%s%s%s%s", event_line(1, 5, "A"), event_line(2, 1, "S"),
                          event_line(4, 2, "T"), event_line(5, 1, "S"), event_line(6, 7, "B"),
                          event_line(8, 8, "C"), event_line(9, 2, "T"))));
    assert_string_equal(log_before(store, 8), "A");
    assert_string_equal(log_before(store, 10), "A | S | T | S | B | C | T");
}

/* Two servers whose clocks differ by a tick: each time comes again after the next has begun. */
CLAIM(export_before_a_position_joins_only_neighbours_by_the_coarse_times_of_a_history)
{
    const int ticks[] = {1, 2, 1, 2, 3, 2, 3, 3, 4, 3};
    const char *lines = "";
    for (int i = 0; i < (int)COUNT_OF(ticks); i++) {
        lines = text("%s%s", lines, event_line(i + 1, ticks[i] * 1000, text("%c", 'A' + i)));
    }
    OK(import_events(store, lines));
    assert_string_equal(log_before(store, 8), "A | B | C | D | E | F");
    assert_string_equal(log_before(store, 9), "A | B | C | D | E | F | G | H");
}

CLAIM(history_keeps_positions_with_gaps_and_times_and_can_be_continued)
{
    const char *lines =
        text("%s%s{\"head\":9000}\n", event_line(3, 1, "A"), event_line(700, 0, "B"));
    OK(import_events(store, lines));
    struct found found = read_events("", NULL);
    assert_int_equal(found.events[1].position, 700);
    assert_int_equal(found.events[0].time_us, INT64_C(1767225600000001));
    assert_int_equal(found.head, 9000);

    tally_store *ahead = open_store("memory:");
    OK(import_events(ahead, text("%s%s", lines, event_line(20000, 2, "C"))));
    OK(import_backup(store, backup_of(ahead, AFTER(9000)), NULL));
    assert_log("A | B | C");
    assert_int_equal(append("D"), 20001);
}

CLAIM(history_out_of_order_is_refused_by_its_line_and_leaves_the_store_empty)
{
    FAILS(TALLY_INVALID, import_events(store, text("%s%s%s", event_line(3, 0, "A"),
                                                   event_line(5, 0, "B"), event_line(5, 0, "C"))));
    assert_contains(call.message, "line 3, column 1: position 5 cannot follow 5");
    assert_int_equal(append("A"), 1);
    FAILS(TALLY_INVALID, import_events(store, event_line(3, 0, "A")));
    assert_contains(call.message, "not empty");
}

static void erase(tally_erasure erasure, const char *query_words)
{
    erasure.query = *query(query_words);
    erasure.yes = true;
    OK(tally_erase(store, &erasure, NULL, &call));
}

static uint64_t append_secret(const char *event_words, const char *key)
{
    tally_event *one = event(event_words);
    set_data(one, "{\"email\":\"secret\",\"plan\":\"free\"}");
    OK(APPEND(KEY(key), {one, 1, NULL}));
    return receipt.last;
}

/* The copy's last event, which the anchor names, is erased in the original alone. */
CLAIM(continuation_repeats_an_erasure_on_the_events_that_the_copy_has)
{
    tally_store *copy = store;
    store = open_store("memory:");
    append_secret("A x secret", "k");
    OK(import_backup(copy, backup_of(store, NULL), NULL));
    append_secret("B x", "l");
    const char *fields[] = {"/data/email"};
    const char *tags[] = {"secret"};
    erase(TALLY_ERASURE(.fields = fields, .field_count = 1, .untag = tags, .untag_count = 1), "x");
    const char *second = backup_of(store, AFTER(1));
    assert_null(strstr(second, "secret"));

    OK(import_backup(copy, second, NULL));
    OK(import_backup(copy, second, NULL));
    assert_string_equal(backup_of(copy, NULL), backup_of(store, NULL));
    assert_null(strstr(backup_of(copy, NULL), "secret"));
    assert_int_equal(read_from(copy, query("secret"), NULL).count, 0);

    uint64_t after = head();
    append("C");
    OK(import_backup(copy, backup_of(store, AFTER(after)), NULL));
    store = copy;
}

CLAIM(export_before_an_erasure_keeps_its_events_erased)
{
    uint64_t last = append_secret("A x", "k");
    erase(TALLY_ERASURE(), "x");
    const char *backup = backup_of(store, BEFORE(last + 1));
    assert_null(strstr(backup, "secret"));
    store = open_store("memory:");
    OK(import_backup(store, backup, NULL));
    assert_log("A x");
    assert_contains(backup_of(store, NULL), "\"erased\":true");
}
