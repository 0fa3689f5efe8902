/* A writer is killed after each of its requests in turn. Then recovery must leave its append whole
 * or gone, and nothing that anyone could see or be held up by. */
#include "dynamodb/tap.h"

static tally_status append_small(struct tap *writer, const char *tag)
{
    return tap_append(writer, text("A %s | B %s", tag, tag), unless(tag, 0));
}

static tally_status append_streamed(struct tap *writer, const char *tag)
{
    tally_txn *txn = tap_begin(writer, NULL, NULL);
    tap_stage(txn, text("A %s", tag), unless(tag, 0));
    tap_stage(txn, text("B %s", tag), NULL);
    return commit(txn);
}

/* Gives the number of requests that the whole append takes. */
static size_t sweep(tally_status (*append_two)(struct tap *, const char *),
                    size_t posting_blocks_each, tally_recovery *sum)
{
    size_t stored = 0;
    for (size_t request = 0;; request++) {
        const char *tag = text("t%zu", request);
        struct tap *writer = tap_open();
        tap_rule(writer, (struct rule){.action = DIE_AFTER, .skip = request});
        tally_status status = append_two(writer, tag);
        bool died = writer->dead;

        tally_recovery recovery;
        OK(tally_recover(tap_open()->store, &recovery, &call));
        sum->appends_settled += recovery.appends_settled;
        sum->items_removed += recovery.items_removed;
        sum->locks_released += recovery.locks_released;
        assert_int_equal(count_open_reservations() + count_items('L') + count_items('M'), 0);
        assert_int_equal(count_items('A'), 0);

        size_t count = read_events(tag, READ(.no_wait = true)).count;
        assert_int_equal(count, status == TALLY_IO ? 0 : 2);
        stored += count;
        tally_check_report report;
        OK(tally_check(store, NULL, &report, &call));
        assert_int_equal(report.events, stored);
        assert_int_equal(count_items('I'), stored / 2 * posting_blocks_each);
        tap_close_all();
        if (!died) {
            return request;
        }
    }
}

TAPPED(small_writer_killed_after_any_request_is_recovered)
{
    tally_recovery sum = {0};
    assert_int_equal(sweep(append_small, 3, &sum), 4);
    assert_int_equal(sum.appends_settled, 3);
}

TAPPED(large_writer_killed_after_any_request_is_recovered)
{
    tally_recovery sum = {0};
    assert_in_range(sweep(append_streamed, 4, &sum), 15, 25);
    assert_true(sum.appends_settled > 0 && sum.items_removed > 0 && sum.locks_released > 0);
}
