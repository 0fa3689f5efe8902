/* A store of format version 1 opens whole in every release. */
#include "contract/suite.h"
#include "embedded/specimen.h"
#include "support/files.h"

static void open_version_1(void)
{
    const char *path = other_url();
    store_copy(SPECIMEN_FOLDER "/format-1.db", path);
    assert_int_equal(store_sql(path, "PRAGMA user_version"), 1);
    assert_int_equal(store_sql(path, "SELECT count(*) FROM runs"), 2);
    store = open_store(path);
}

CLAIM(format_1_reads_whole)
{
    open_version_1();
    tally_command imported = specimen_imported();
    uint64_t last = imported.events[imported.event_count - 1].position;
    struct found found = read_events("", READ(.before = last + 1));
    assert_found(found, imported);
    for (size_t i = 0; i < found.count; i++) {
        assert_int_equal(found.events[i].position, imported.events[i].position);
        assert_int_equal(found.events[i].time_us, imported.events[i].time_us);
    }
    assert_found(read_events("", READ(.after = last)), specimen_keyed());
    assert_int_equal(head(), last + 3);
    assert_string_equal(counters_of(store), SPECIMEN_COUNTERS);
    assert_string_equal(checkpoints_of(store), SPECIMEN_CHECKPOINTS);

    assert_int_equal(read_events("A", NULL).count, 18500 - 37);
    assert_int_equal(read_events("B x n500", READ(.backwards = true)).count, 12);
    assert_int_equal(read_events("n0", NULL).count, 13 + 1);
}

CLAIM(format_1_keeps_its_key_and_conditions_and_takes_more)
{
    open_version_1();
    OK(APPEND(KEY(SPECIMEN_KEY), specimen_keyed()));
    assert_true(receipt.repeated);
    assert_int_equal(receipt.last, head());
    FAILS(TALLY_CONFLICT, append_if("F", unless("n1000", 0)));
    assert_int_equal(receipt.conflict_position, 1003);
    assert_int_equal(counter_next("invoices", 1), 42);

    for (int i = 0; i < 3; i++) {
        OK(APPEND(NULL, bulk("B", 9000, 8))); /* the old runs are merged with new ones */
    }
    assert_int_equal(read_events("B", NULL).count, 37 + 3 * 9000);
}
