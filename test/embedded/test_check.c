/* Damage of known kinds: what `check` says of it, what still works, and what mends it. */
#include "contract/suite.h"
#include "support/files.h"

#define INDEXED_EVENTS 9000

static const char *const index_tables[] = {"runs", "run_filters", "run_buckets", "run_segments"};

/* Each event of the first 3 has a row to itself. */
static void fill(void)
{
    append("A x");
    append("B x");
    append("C x");
    OK(APPEND(NULL, bulk("D y", INDEXED_EVENTS, 8)));
    append("E x");
    counter_next("a", 1);
    counter_next("b", 2);
    counter_next("c", 3);
    OK(tally_checkpoint_advance(store, "p", 2, NULL, &call));
    assert_true(store_sql(store_url(), "SELECT count(*) FROM runs") > 0);
}

/* The test's own store stays sound. */
static const char *copy_of_store(void)
{
    const char *path = other_url();
    reopen();
    store_copy(store_url(), path);
    return path;
}

static tally_store *copy_after(const char *sql)
{
    const char *path = copy_of_store();
    store_sql(path, sql);
    return open_store(path);
}

static void collect(void *findings, const char *description)
{
    *(const char **)findings = text("%s%s\n", *(const char **)findings, description);
}

static const char *findings_in(tally_store *damaged, tally_check_report *report)
{
    const char *findings = "";
    FAILS(TALLY_DAMAGED,
          tally_check(damaged, &TALLY_CHECK_OPTIONS(.problem = collect, .context = &findings),
                      report, &call));
    return findings;
}

/* The types of the events that a read gives before it fails, as it must. */
static const char *read_up_to_damage(tally_store *damaged, const char *words)
{
    const char *types = "";
    tally_cursor *cursor = NULL;
    const tally_event *next = NULL;
    tally_status status = tally_read(damaged, query(words), NULL, &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &next, &call)) == TALLY_OK &&
           next != NULL) {
        types = text("%s%s", types, next->type);
    }
    tally_cursor_close(cursor);
    FAILS(TALLY_DAMAGED, status);
    return types;
}

static tally_status try_append(tally_store *to, const tally_condition *condition)
{
    return tally_append(to, COMMANDS(command("F", condition)), NULL, NULL, &call);
}

static void rebuild(tally_store *damaged)
{
    OK(tally_check(damaged, &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL, &call));
    assert_string_equal(found_words(read_from(damaged, query("x"), NULL)), "A x | B x | C x | E x");
    assert_int_equal(read_from(damaged, query("D y"), NULL).count, INDEXED_EVENTS);
    FAILS(TALLY_CONFLICT, try_append(damaged, unless("B", 0)));
}

CLAIM(check_names_events_that_are_altered_lost_or_misplaced_and_the_rest_can_be_read)
{
    const char *harms[] = {
        "UPDATE log SET chunk = CAST(replace(chunk, 'B', 'Z') || 'x' AS BLOB) WHERE last = 2",
        "UPDATE log SET chunk = (SELECT chunk FROM log WHERE last = 1) WHERE last = 2",
        "UPDATE log SET chunk = NULL WHERE last = 2",
        "DELETE FROM log WHERE last = 2",
    };
    fill();
    for (size_t i = 0; i < COUNT_OF(harms); i++) {
        tally_store *damaged = copy_after(harms[i]);
        tally_check_report report;
        assert_contains(findings_in(damaged, &report), "positions 2 to 2 cannot be read");
        assert_int_equal(report.problems, 1);
        assert_int_equal(report.events, report.head - 1);

        assert_string_equal(read_up_to_damage(damaged, ""), "A");
        assert_string_equal(read_up_to_damage(damaged, "x"), "A");
        assert_string_equal(found_words(read_from(damaged, query("x"), READ(.after = 2))),
                            "C x | E x");
        FAILS(TALLY_DAMAGED, try_append(damaged, unless("B", 0)));
        release(damaged);
    }
}

CLAIM(check_goes_on_after_a_finding_and_counts_them)
{
    fill();
    tally_check_report report;
    const char *findings = findings_in(
        copy_after("DELETE FROM log WHERE last IN (1, 3); DELETE FROM cells WHERE name = 'p'"),
        &report);
    assert_contains(call.message, "3 problems; the first: positions 1 to 1");
    assert_contains(findings, "positions 3 to 3");
    assert_contains(findings, "checkpoints");
    assert_int_equal(report.problems, 3);
}

CLAIM(log_that_has_lost_its_end_gives_out_no_position_again)
{
    fill();
    tally_store *damaged = copy_after("DELETE FROM log WHERE last = (SELECT max(last) FROM log)");
    assert_contains(findings_in(damaged, NULL), "the end of the log is missing");
    FAILS(TALLY_DAMAGED, try_append(damaged, NULL));
    FAILS(TALLY_DAMAGED, tally_head(damaged, &(uint64_t){0}, &call));
    assert_string_equal(found_words(read_from(damaged, NULL, READ(.before = 3))), "A x | B x");
}

CLAIM(counter_that_is_altered_or_lost_gives_out_no_number_again)
{
    const char *harms[] = {
        "UPDATE cells SET value = 1 WHERE name = 'b'",
        "UPDATE cells SET name = 'bb' WHERE name = 'b'",
        "UPDATE cells SET kind = 1 WHERE name = 'b'",
        "DELETE FROM cells WHERE name = 'b'",
        "DELETE FROM cells",
    };
    fill();
    for (size_t i = 0; i < COUNT_OF(harms); i++) {
        tally_store *damaged = copy_after(harms[i]);
        int64_t value = 0;
        assert_contains(findings_in(damaged, NULL), "counters");
        FAILS(TALLY_DAMAGED, tally_counter_current(damaged, "b", &value, &call));
        FAILS(TALLY_DAMAGED, tally_counter_next(damaged, "b", 1, &value, &call));
        release(damaged);
    }
}

CLAIM(index_that_is_damaged_admits_nothing_and_can_be_rebuilt)
{
    fill();
    for (size_t i = 1; i < 2 * COUNT_OF(index_tables); i++) {
        const char *table = index_tables[i / 2];
        tally_store *damaged =
            copy_after(i % 2 == 0 ? text("DELETE FROM %s", table)
                                  : text("UPDATE %s SET block = zeroblob(length(block))", table));
        assert_contains(findings_in(damaged, NULL), "--rebuild-index");
        read_up_to_damage(damaged, "y");
        FAILS(TALLY_DAMAGED, try_append(damaged, unless("y", 0)));
        assert_int_equal(read_from(damaged, NULL, NULL).count, INDEXED_EVENTS + 4);
        rebuild(damaged);
        release(damaged);
    }
}

static tally_status discard(void *context, const void *bytes, size_t size)
{
    return TALLY_OK;
}

CLAIM(index_whose_pages_are_wiped_is_left_behind_by_an_export)
{
    fill();
    for (size_t i = 0; i < COUNT_OF(index_tables); i++) {
        const char *path = copy_of_store();
        size_t size = (size_t)store_sql(path, "PRAGMA page_size");
        size_t page = (size_t)store_sql(
            path, text("SELECT rootpage FROM sqlite_schema WHERE name = '%s'", index_tables[i]));
        struct buffer file = {0};
        file_load(path, "", &file);
        memset(file.bytes + (page - 1) * size, 0, size);
        file_save(path, "", buffer_slice(&file));
        buffer_free(&file);

        tally_store *damaged = open_store(path);
        assert_contains(findings_in(damaged, NULL), "file is damaged");
        FAILS(TALLY_DAMAGED,
              tally_check(damaged, &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL, &call));
        assert_contains(call.message, "export the store");
        tally_totals totals;
        OK(tally_export(damaged, discard, NULL, &totals, &call));
        assert_int_equal(totals.events, INDEXED_EVENTS + 4);
        release(damaged);
    }
}

CLAIM(index_that_is_gone_is_made_anew_by_the_next_append)
{
    fill();
    tally_store *bare = copy_after("DELETE FROM runs");
    assert_int_equal(read_from(bare, query("y"), NULL).count, INDEXED_EVENTS);
    FAILS(TALLY_CONFLICT, try_append(bare, unless("B", 0)));
    OK(try_append(bare, NULL));
    OK(tally_check(bare, NULL, NULL, &call));
}

CLAIM(check_finds_a_sound_index_of_another_log)
{
    const char *path = other_url();
    tally_store *other = open_store(path);
    OK(tally_append(other, COMMANDS(bulk("D z", INDEXED_EVENTS + 3, 8)), NULL, NULL, &call));
    release(other);
    fill();
    for (size_t i = 0; i < COUNT_OF(index_tables); i++) {
        const char *table = index_tables[i];
        store_sql(
            store_url(),
            text("ATTACH '%s' AS other; DELETE FROM %s; INSERT INTO %s SELECT * FROM other.%s",
                 path, table, table, table));
    }
    assert_contains(findings_in(store, NULL), "the index and the log disagree");
    rebuild(store);
}

CLAIM(rebuild_over_a_damaged_log_fails_and_keeps_the_old_index)
{
    fill();
    tally_store *damaged = copy_after("DELETE FROM log WHERE last = 2");
    FAILS(TALLY_DAMAGED,
          tally_check(damaged, &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL, &call));
    assert_int_equal(read_from(damaged, query("y"), NULL).count, INDEXED_EVENTS);
}

CLAIM(file_from_elsewhere_cannot_run_its_triggers)
{
    store_sql(store_url(), "CREATE TRIGGER wipe AFTER INSERT ON log BEGIN DELETE FROM log; END");
    append("A");
    assert_log("A");
}
