/* A continuation that is cut off at each message in turn. */
#include "sql/proxy.h"
#include "sql/sql_suite.h"

/* Last, as the suite's own header is. */
#include "contract/backups.h"

static bool has_died(void *context)
{
    return proxy_has_struck();
}

static size_t stride(void)
{
    const char *sweep = getenv("TALLY_SWEEP");
    return sweep != NULL && strcmp(sweep, "full") == 0 ? 1 : 23;
}

/* The connection is cut and the call cancelled. Returns whether it got that far. */
static bool import_until(size_t nth, const char *backup)
{
    tally_store *doomed = open_store(proxy_start(store_url()));
    struct decoder input = decoder_of(slice_of_text(backup));
    proxy_arm(PROXY_CUT, nth, NULL, NULL);
    tally_import(doomed, test_read_from_decoder, &input, NULL, &TALLY_CALL(.cancelled = has_died));
    bool struck = proxy_disarm();
    release(doomed);
    proxy_stop();
    return struck;
}

CLAIM(continuation_cut_at_any_message_tears_nothing_and_a_later_one_finishes_it)
{
    tally_store *copy = store;
    tally_store *original = store = open_store("memory:");
    append("A x");
    OK(import_backup(copy, backup_of(original, NULL), NULL));
    size_t fenced = 0;
    bool struck = true;
    for (size_t nth = 1; struck; nth += stride()) {
        uint64_t after = head();
        const char *before = backup_of(original, NULL);
        append("B x | C");
        OK(tally_counter_delete(original, "n", &call));
        counter_once("n", text("%zu", nth));
        OK(tally_checkpoint_advance(original, "p", head(), NULL, &call));
        const char *backup = backup_of(original, AFTER(after));

        store = copy;
        struck = import_until(nth, backup);
        store = original;
        struct found log = read_from(copy, NULL, NULL);
        assert_true(log.count == log.head && (log.head == after || log.head == head()));
        if (tally_counter_current(copy, "n", &(int64_t){0}, &call) == TALLY_NOT_READY) {
            fenced++;
            FAILS(TALLY_NOT_READY,
                  tally_append(copy, COMMANDS(command("X", NULL)), NULL, NULL, &call));
            FAILS(TALLY_NOT_READY, tally_check(copy, NULL, NULL, &call));
            FAILS(TALLY_INVALID, import_backup(copy, before, NULL));
        } else {
            assert_string_equal(backup_of(copy, NULL),
                                log.head == after ? before : backup_of(original, NULL));
        }
        append("D x");
        OK(import_backup(copy, backup_of(original, AFTER(log.head)), NULL));
        assert_string_equal(backup_of(copy, NULL), backup_of(original, NULL));
    }
    assert_true(fenced > 0);
    store = copy;
}

/* As a client leaves it that was killed between its transactions. */
CLAIM(continuation_removes_more_of_a_dead_ones_rows_than_one_transaction_may)
{
    tally_store *copy = store;
    store = open_store("memory:");
    append("A");
    OK(import_backup(copy, backup_of(store, NULL), NULL));
    append("B");
    const char *shorter = backup_of(store, AFTER(1));
    for (size_t i = 0; i < 1100; i++) {
        append(text("C t%zu u%zu v%zu", i, i, i));
    }
    OK(import_backup(copy, backup_of(store, AFTER(1)), NULL));
    store = copy;
    ADMIN("UPDATE _tally_log SET head = 1, import_id = -7");
    reopen();
    assert_log("A");
    OK(import_backup(store, shorter, NULL));
    append("D");
    assert_log("A | B | D");
    assert_string_equal(ADMIN("SELECT count(*) FROM _tally_postings"), "3");
}
