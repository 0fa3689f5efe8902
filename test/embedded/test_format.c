/* A store of format version 1 opens whole in every release. */
#include "contract/upgrade.h"
#include "embedded/specimen.h"
#include "support/files.h"

static const char *copy_specimen(int format)
{
    const char *path = other_url();
    store_copy(text(SPECIMEN_FOLDER "/format-%d.db", format), path);
    assert_int_equal(store_sql(path, "PRAGMA user_version"), format);
    assert_int_equal(store_sql(path, "SELECT count(*) FROM runs"), 2);
    return path;
}

static void assert_reads_whole(void)
{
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

CLAIM(format_1_reads_whole_before_and_after_its_upgrade)
{
    const char *path = copy_specimen(1);
    store = open_as_it_is(path);
    assert_reads_whole();
    store = open_store(path);
    assert_reads_whole();
}

CLAIM(format_1_is_upgraded_beside_a_writer)
{
    assert_upgrades_beside_a_writer(copy_specimen(1));
}

/* The statement is the one that such a release runs after every commit of another's. */
CLAIM(format_1_once_upgraded_fails_the_open_handles_of_earlier_releases)
{
    const char *path = copy_specimen(1);
    const char *load = "SELECT last, chunk, tip FROM log ORDER BY last DESC LIMIT 1";
    sqlite3 *earlier = store_hold(path, load);
    open_store(path);
    assert_int_equal(sqlite3_exec(earlier, load, NULL, NULL, NULL), SQLITE_ERROR);
    sqlite3_close(earlier);
}

CLAIM(format_1_imports_keys_only_after_an_upgrade)
{
    const char *path = other_url();
    release(open_store(path));
    store_sql(path,
              "ALTER TABLE log RENAME state TO tip; DROP TABLE entries; PRAGMA user_version = 1");
    assert_keys_are_imported_only_after_an_upgrade(path);
}

CLAIM(format_that_is_unknown_is_refused_also_by_a_handle_that_is_open)
{
    store_sql(store_url(), "PRAGMA user_version = 3");
    FAILS(TALLY_UNSUPPORTED, append_if("A", NULL));
    store_sql(store_url(), "PRAGMA user_version = 2");
}

CLAIM(format_1_keeps_its_key_and_conditions_and_takes_more)
{
    const char *path = copy_specimen(1);
    store = open_as_it_is(path);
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
    assert_int_equal(store_sql(path, "PRAGMA user_version"), 1);
}
