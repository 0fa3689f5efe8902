/* Opening stores, the conventions of every call, and maintenance. */
#include <sys/wait.h>
#include <unistd.h>

#include "contract/suite.h"

CLAIM(store_starts_empty)
{
    struct found found = read_events("", NULL);
    assert_int_equal(found.count, 0);
    assert_int_equal(found.head, 0);
    assert_int_equal(head(), 0);
    assert_string_equal(counters_of(store), "");
    assert_string_equal(checkpoints_of(store), "");
    assert_int_equal(append("A"), 1);
}

CLAIM(store_that_is_missing_is_not_ready_and_stays_missing)
{
    if (!subject->shared) {
        skip();
    }
    const char *url = other_url();
    for (int attempt = 0; attempt < 2; attempt++) {
        tally_store *opened = store;
        FAILS(TALLY_NOT_READY,
              tally_open(url, &TALLY_OPEN_OPTIONS(.must_exist = true), &opened, &call));
        assert_null(opened);
        assert_string_not_equal(call.message, "");
    }
    assert_int_equal(read_from(open_store(url), NULL, NULL).count, 0);
}

CLAIM(store_keeps_everything_when_reopened_and_initialized_again)
{
    if (!subject->shared) {
        skip();
    }
    uint64_t last = append("A x | B y");
    int64_t time_us = read_events("B", NULL).events[0].time_us;
    counter_next("n", 7);
    OK(tally_checkpoint_advance(store, "p", last, NULL, &call));

    release(store);
    store = open_store(store_url());
    assert_log("A x | B y");
    assert_int_equal(read_events("y", NULL).events[0].time_us, time_us);
    assert_int_equal(counter("n"), 7);
    assert_int_equal(checkpoint("p"), last);
    FAILS(TALLY_CONFLICT, append_if("C", unless("x", 0)));
    assert_true(append("C") > last);
}

CLAIM(store_shows_one_handle_what_another_has_just_written)
{
    tally_store *handles[] = {store, another_handle()};
    for (size_t round = 0; round < scaled(20, 2); round++) {
        const char *tag = text("x%zu", round);
        store = handles[round % 2];
        uint64_t last = append(text("A %s", tag));
        counter_next("n", 1);

        store = handles[(round + 1) % 2];
        FAILS(TALLY_CONFLICT, append_if("B", unless(tag, 0)));
        assert_read(tag, NULL, text("A %s", tag));
        assert_true(head() >= last);
        assert_int_equal(counter("n"), round + 1);
    }
}

CLAIM(stores_share_nothing)
{
    tally_store *other = open_store(other_url());
    append("A");
    counter_next("n", 1);
    assert_int_equal(read_from(other, NULL, NULL).count, 0);
    assert_string_equal(counters_of(other), "");
}

CLAIM(call_and_results_may_be_null)
{
    tally_command one = command("A x", unless("x", 0));
    assert_int_equal(tally_append(store, &one, 1, NULL, NULL, NULL), TALLY_OK);
    assert_int_equal(tally_append(store, &one, 1, NULL, NULL, NULL), TALLY_CONFLICT);
    assert_int_equal(tally_checkpoint_advance(store, "p", 1, NULL, NULL), TALLY_OK);
    assert_int_equal(tally_check(store, NULL, NULL, NULL), TALLY_OK);
    assert_int_equal(tally_recover(store, NULL, NULL), TALLY_OK);
    tally_close(NULL);
    tally_cursor_close(NULL);
    tally_txn_close(NULL, NULL);
    tally_subscription_close(NULL);
}

CLAIM(call_with_a_missing_argument_is_bad_input)
{
    tally_store *opened = store;
    FAILS(TALLY_INVALID, tally_open(NULL, NULL, &opened, &call));
    assert_null(opened);
    FAILS(TALLY_INVALID, tally_append(NULL, COMMANDS(command("A", NULL)), NULL, NULL, &call));
    FAILS(TALLY_INVALID, tally_append(store, NULL, 1, NULL, NULL, &call));
    FAILS(TALLY_INVALID, APPEND(NULL, {NULL, 1, NULL}));
    FAILS(TALLY_INVALID, append_event(&(tally_event){.type = NULL}));
    FAILS(TALLY_INVALID, append_event(&(tally_event){.type = "A", .tag_count = 1}));
    FAILS(TALLY_INVALID, append_event(&(tally_event){.type = "A", .data_size = 1}));
    FAILS(TALLY_INVALID, append_if("A", &(tally_condition){.query = {NULL, 1}}));
    FAILS(TALLY_INVALID, tally_read(store, NULL, NULL, NULL, &call));
    FAILS(TALLY_INVALID, tally_counter_list(store, NULL, NULL, &call));
    assert_log("");
}

CLAIM(call_has_a_printable_message_only_after_a_failure)
{
    FAILS(TALLY_INVALID, append_event(&(tally_event){.type = "red\x1b[31m\n"}));
    assert_contains(call.message, "red");
    assert_null(strpbrk(call.message, "\x1b\n"));
    append("A");
    assert_string_equal(call.message, "");
    FAILS(TALLY_CONFLICT, append_if("B", unless("A", 0)));
    assert_string_not_equal(call.message, "");
}

CLAIM(call_adds_its_cost_to_what_is_there)
{
    call.cost = (tally_cost){1000, 1000, 1000};
    append("A x");
    assert_read("x", NULL, "A x");
    assert_true(call.cost.requests >= 1000);
    assert_true(call.cost.read_units >= 1000);
    assert_true(call.cost.write_units >= 1000);
}

/* A struct as a later release might declare it, with one more field. */
#define LATER(value, extra) later(&(value), sizeof(value), extra)

static void *later(const void *known, size_t known_size, uint64_t extra)
{
    size_t size = known_size + sizeof extra;
    char *bytes = memcpy(ARRAY(char, size), known, known_size);
    memcpy(bytes, &size, sizeof size);
    memcpy(bytes + known_size, &extra, sizeof extra);
    return bytes;
}

CLAIM(struct_from_a_later_release_is_taken_if_its_new_fields_are_zero)
{
    append("A | B");
    assert_read("", LATER(TALLY_READ_OPTIONS(.limit = 1), 0), "A");
    OK(APPEND(LATER(TALLY_APPEND_OPTIONS(), 0), command("C", NULL)));

    tally_call *larger = LATER(TALLY_CALL(), 0);
    assert_status(tally_counter_reset(store, "", 0, larger), TALLY_INVALID, *larger);
    assert_string_not_equal(larger->message, "");
    assert_ok(tally_counter_reset(store, "n", 0, larger), *larger);
}

CLAIM(call_from_an_earlier_release_is_taken_and_never_written_past_its_size)
{
    for (size_t size = sizeof size; size <= offsetof(tally_call, message); size += sizeof size) {
        tally_call smaller;
        memset(&smaller, 0x5a, sizeof smaller);
        memcpy(&smaller, &(tally_call){.size = size}, size);
        assert_int_equal(tally_counter_reset(store, "n", 1, &smaller), TALLY_OK);
        assert_int_equal(tally_counter_reset(store, "", 1, &smaller), TALLY_INVALID);
        for (size_t i = size; i < sizeof smaller; i++) {
            assert_int_equal(((const uint8_t *)&smaller)[i], 0x5a);
        }
    }
}

CLAIM(handle_is_refused_in_a_forked_child_and_closing_it_there_harms_nothing)
{
    append("A x");
    tally_txn *txn = begin(NULL);
    OK(STAGE(txn, command("B y", NULL)));
    OK(tally_txn_flush(txn, &call));
    pid_t child = fork();
    if (child == 0) {
        int64_t value = 0;
        bool refused = tally_counter_next(store, "n", 1, &value, &call) == TALLY_INVALID &&
                       strstr(call.message, "fork") != NULL &&
                       tally_txn_commit(txn, NULL, NULL) == TALLY_INVALID;
        tally_txn_close(txn, NULL);
        tally_close(store);
        _exit(refused ? 0 : 1);
    }
    int ending = -1;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_int_equal(ending, 0);
    OK(commit(txn));
    assert_log("A x | B y");
    assert_int_equal(counter("n"), 0);
}

CLAIM(struct_with_an_unknown_field_set_is_refused)
{
    tally_store *opened = NULL;
    tally_cursor *cursor = NULL;
    tally_txn *txn = NULL;
    tally_subscription *subscription = NULL;
    FAILS(TALLY_INVALID, tally_open(store_url(), LATER(TALLY_OPEN_OPTIONS(), 1), &opened, &call));
    FAILS(TALLY_INVALID, APPEND(LATER(TALLY_APPEND_OPTIONS(), 1), command("A", NULL)));
    FAILS(TALLY_INVALID, tally_txn_begin(store, LATER(TALLY_APPEND_OPTIONS(), 1), &txn, &call));
    FAILS(TALLY_INVALID, tally_read(store, NULL, LATER(TALLY_READ_OPTIONS(), 1), &cursor, &call));
    FAILS(TALLY_INVALID,
          tally_subscribe(store, NULL, LATER(TALLY_SUBSCRIBE_OPTIONS(), 1), &subscription, &call));
    FAILS(TALLY_INVALID, tally_check(store, LATER(TALLY_CHECK_OPTIONS(), 1), NULL, &call));
    assert_int_equal(tally_counter_reset(store, "n", 1, LATER(TALLY_CALL(), 1)), TALLY_INVALID);
    assert_log("");
    assert_int_equal(counter("n"), 0);
}

CLAIM(struct_without_its_size_is_refused)
{
    tally_cursor *cursor = NULL;
    FAILS(TALLY_INVALID,
          tally_read(store, NULL, &(tally_read_options){.limit = 1}, &cursor, &call));
    assert_contains(call.message, "size");
    FAILS(TALLY_INVALID, APPEND(&(tally_append_options){.key = "k"}, command("A", NULL)));
    assert_log("");
}

CLAIM(statuses_have_distinct_names_and_the_library_a_version)
{
    assert_string_equal(tally_status_name(TALLY_CONFLICT), "conflict");
    assert_string_equal(tally_status_name(TALLY_OUTCOME_UNKNOWN), "outcome_unknown");
    for (tally_status one = TALLY_OK; one <= TALLY_DECLINED; one++) {
        for (tally_status other = TALLY_OK; other < one; other++) {
            assert_string_not_equal(tally_status_name(one), tally_status_name(other));
        }
    }
    assert_string_equal(tally_version(), TALLY_VERSION);
}

static void count_problem(void *context, const char *description)
{
    ++*(int *)context;
}

CLAIM(check_and_recover_find_nothing_wrong_after_ordinary_use)
{
    OK(APPEND(KEY("k"), command("A x | B x y", NULL)));
    FAILS(TALLY_CONFLICT, append_if("C", unless("x", 0)));
    tally_txn *aborted = begin(NULL);
    OK(STAGE(aborted, command("C z", NULL)));
    OK(tally_txn_flush(aborted, &call));
    release(aborted);
    uint64_t last = append("D z");

    tally_recovery recovery = {.appends_settled = 1};
    OK(tally_recover(store, &recovery, &call));
    assert_int_equal(recovery.appends_settled, 0);

    int problems = 0;
    tally_check_report report = {.problems = 1};
    OK(tally_check(store, &TALLY_CHECK_OPTIONS(.problem = count_problem, .context = &problems),
                   &report, &call));
    assert_int_equal(report.events, 3);
    assert_int_equal(report.head, last);
    assert_int_equal(report.problems, 0);
    assert_int_equal(problems, 0);
    assert_log("A x | B x y | D z");
}

static tally_status write_or_maintain(struct racer *racer)
{
    tally_status status = TALLY_OK;
    for (size_t round = 0; round < scaled(20, 3) && status == TALLY_OK; round++) {
        if (racer->index == 0) {
            status = tally_check(racer->store, NULL, NULL, &racer->call);
        } else if (racer->index == 1) {
            status = tally_recover(racer->store, NULL, &racer->call);
        } else {
            status = racer_append(racer, bulk("A x", scaled(200, 2), 8));
        }
    }
    return status;
}

CLAIM(check_and_recover_are_safe_beside_writers)
{
    assert_all_ok(race(4, write_or_maintain, NULL), 4);
    assert_int_equal(read_events("x", NULL).count, 2 * scaled(20 * 200, 3 * 2));
}
