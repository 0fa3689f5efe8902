/* What is done to a store's files between a crash and the next open. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "embedded/accidents.h"
#include "platform/files.h"

#define CLOSED_EVENTS 2
#define CRASHED_EVENTS 20
#define ALL_EVENTS (CLOSED_EVENTS + CRASHED_EVENTS)

static const char *crashed_store(void)
{
    return crash_store(grow_store(fresh_path(), CLOSED_EVENTS), CRASHED_EVENTS);
}

static const char *copied_store(const char *path)
{
    const char *copy = fresh_path();
    store_copy(path, copy);
    return copy;
}

static const char *flip_wal_byte(const char *path, size_t offset)
{
    struct buffer wal = {0};
    file_load(path, "-wal", &wal);
    assert_true(offset < wal.size);
    wal.bytes[offset] ^= 0x10;
    file_save(path, "-wal", buffer_slice(&wal));
    buffer_free(&wal);
    return path;
}

/* The first commit has page 1 and a page of the log, and each later one a page of the log. */
static uint64_t events_before_byte(size_t offset)
{
    size_t frames = offset < WAL_HEADER_BYTES ? 0 : (offset - WAL_HEADER_BYTES) / FRAME_BYTES;
    return CLOSED_EVENTS + (frames < 2 ? 0 : frames - 1);
}

CLAIM(crashed_store_opens_whole_with_or_without_its_shm_and_wherever_it_is_moved)
{
    const char *path = crashed_store();
    assert_int_equal(store_wal_bytes(path), WAL_HEADER_BYTES + (CRASHED_EVENTS + 1) * FRAME_BYTES);
    assert_int_equal(sound_head(copied_store(path)), ALL_EVENTS);
    assert_int_equal(sound_head(path), ALL_EVENTS);
}

CLAIM(crashed_store_that_plain_sqlite_has_recovered_raises_no_alarm)
{
    const char *path = crashed_store();
    assert_true(store_sql(path, "SELECT count(*) FROM log") > 0);
    assert_false(exists(path, "-wal"));
    assert_int_equal(sound_head(path), ALL_EVENTS);
}

CLAIM(accepting_a_loss_that_there_is_not_changes_nothing)
{
    const char *path = crashed_store();
    tally_store *opened = NULL;
    OK(tally_open(path, &TALLY_OPEN_OPTIONS(.accept_loss = true), &opened, &call));
    tally_close(opened);
    assert_int_equal(sound_head(path), ALL_EVENTS);
    assert_false(exists(path, "-wal.saved-1"));
}

CLAIM(damage_anywhere_in_the_wal_is_reported_and_the_commits_before_it_can_be_kept)
{
    const char *path = crashed_store();
    size_t size = store_wal_bytes(path);
    size_t last = size - FRAME_BYTES;
    size_t offsets[] = {0,         9,        17,       30,        WAL_HEADER_BYTES + 100,
                        size / 10, size / 2, last + 3, last + 10, last + 20,
                        size - 1};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        assert_int_equal(refuse_and_recover(flip_wal_byte(copied_store(path), offsets[i]),
                                            "-wal file is damaged"),
                         events_before_byte(offsets[i]));
    }
}

CLAIM(wal_that_is_cut_short_is_reported_and_the_commits_before_the_cut_can_be_kept)
{
    const char *path = crashed_store();
    size_t size = store_wal_bytes(path);
    size_t sizes[] = {10, WAL_HEADER_BYTES, size / 2, size - FRAME_BYTES, size - 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *copy = copied_store(path);
        assert_int_equal(truncate(text("%s-wal", copy), (off_t)sizes[i]), 0);
        assert_int_equal(refuse_and_recover(copy, "cut short"), events_before_byte(sizes[i]));
    }
}

CLAIM(crashed_store_that_is_moved_without_its_wal_is_refused_in_both_places_until_they_are_joined)
{
    const char *path = crashed_store();
    const char *moved = fresh_path();
    assert_int_equal(rename(path, moved), 0);
    FAILS(TALLY_DAMAGED, try_open(moved));
    assert_contains(call.message, "-wal file is missing");
    FAILS(TALLY_DAMAGED, try_open(path));
    assert_contains(call.message, "the store's file is missing or empty");

    const char *left_behind = copied_store(path);
    assert_int_equal(refuse_and_recover(left_behind, "file is missing or empty"), 0);
    assert_int_equal(refuse_and_recover(copied_store(moved), "-wal file is missing"),
                     CLOSED_EVENTS);
    assert_int_equal(rename(text("%s-wal", path), text("%s-wal", moved)), 0);
    assert_int_equal(sound_head(moved), ALL_EVENTS);
}

CLAIM(crashed_store_is_refused_by_a_hard_link_and_when_it_is_read_only_without_its_wal)
{
    const char *path = crashed_store();
    const char *other_name = fresh_path();
    assert_int_equal(link(path, other_name), 0);
    FAILS(TALLY_DAMAGED, try_open(other_name));
    chmod(path, 0400);
    obey_permissions(true);
    tally_status status = try_open(other_name);
    obey_permissions(false);
    FAILS(TALLY_DAMAGED, status);
    assert_contains(call.message, "-wal file is missing");
}

CLAIM(backup_that_is_copied_over_a_crashed_store_never_gets_its_wal)
{
    for (size_t since = 0; since < 2; since++) {
        const char *path = grow_store(fresh_path(), CLOSED_EVENTS);
        const char *backup = copied_store(path);
        crash_store(grow_store(path, since), CRASHED_EVENTS);
        copy_file(backup, path);
        assert_int_equal(refuse_and_recover(path, "a backup is copied over it"), CLOSED_EVENTS);
    }
}

CLAIM(wal_of_another_store_is_refused)
{
    const char *theirs = text("%s-wal", crashed_store());
    const char *paths[] = {crashed_store(), grow_store(fresh_path(), CLOSED_EVENTS)};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        copy_file(theirs, text("%s-wal", paths[i]));
        assert_int_equal(refuse_and_recover(paths[i], "belongs to another store"), CLOSED_EVENTS);
    }
}

CLAIM(wal_that_outlived_its_checkpoint_is_harmless_and_a_part_of_it_is_never_replayed)
{
    const char *path = crashed_store();
    const char *wal = text("%s-wal", copied_store(path));
    assert_int_equal(sound_head(path), ALL_EVENTS);
    copy_file(wal, text("%s-wal", path));
    const char *damaged = flip_wal_byte(copied_store(path), store_wal_bytes(path) / 2);
    assert_int_equal(sound_head(path), ALL_EVENTS);
    assert_int_equal(refuse_and_recover(damaged, "-wal file is damaged"), ALL_EVENTS);
}

/* The release's store, crashed under plain SQLite: with a -wal, and with no stamp or salted page.
 */
static const char *crashed_without_a_stamp(void)
{
    const char *path = copied_store(SPECIMEN_FOLDER "/format-1.db");
    sqlite3 *plain = store_hold(path, "CREATE TABLE a (x); CREATE TABLE b (x); CREATE TABLE c (x)");
    const char *crashed = copied_store(path);
    copy_file(text("%s-shm", path), text("%s-shm", crashed));
    sqlite3_close(plain);
    return crashed;
}

static int64_t tables_added(const char *path)
{
    return store_sql(path, "SELECT count(*) FROM sqlite_schema WHERE length(name) = 1");
}

CLAIM(format_1_with_a_wal_opens_whole_and_tells_damage_from_a_torn_end)
{
    const char *path = crashed_without_a_stamp();
    const char *torn =
        flip_wal_byte(copied_store(path), store_wal_bytes(path) - 2 * FRAME_BYTES + 100);
    const char *damaged[] = {flip_wal_byte(copied_store(path), 20),
                             flip_wal_byte(copied_store(path), 100)};
    OK(try_open(path));
    assert_int_equal(tables_added(path), 3);
    OK(try_open(torn));
    assert_int_equal(tables_added(torn), 2);
    for (size_t i = 0; i < COUNT_OF(damaged); i++) {
        FAILS(TALLY_DAMAGED, try_open(damaged[i]));
        assert_contains(call.message, "-wal file is damaged");
    }
}

CLAIM(format_1_with_its_shm_reports_the_loss_of_its_last_commit_too)
{
    for (int cut = 0; cut < 2; cut++) {
        const char *path = crashed_without_a_stamp();
        size_t size = store_wal_bytes(path) - 2 * FRAME_BYTES;
        if (cut) {
            assert_int_equal(truncate(text("%s-wal", path), (off_t)size), 0);
        } else {
            flip_wal_byte(path, size + 100);
        }
        FAILS(TALLY_DAMAGED, try_open(path));
        assert_contains(call.message, "damaged or cut short");
        tally_store *recovered = NULL;
        OK(tally_open(path, &TALLY_OPEN_OPTIONS(.accept_loss = true), &recovered, &call));
        tally_close(recovered);
        assert_int_equal(tables_added(path), 2);
    }
    const char *whole = crashed_without_a_stamp();
    OK(try_open(whole));
    assert_int_equal(tables_added(whole), 3);
}

CLAIM(shm_that_is_left_beside_a_restored_backup_raises_no_alarm)
{
    const char *path = crashed_store();
    copy_file(grow_store(fresh_path(), 3), path);
    assert_int_equal(unlink(text("%s-wal", path)), 0);
    assert_int_equal(sound_head(path), 3);
}

CLAIM(damage_is_reported_though_plain_sqlite_has_opened_the_store_first)
{
    for (size_t kept = 0; kept < 2; kept++) {
        const char *path = copied_store(crashed_store());
        assert_int_equal(truncate(text("%s-wal", path), (off_t)(kept * store_wal_bytes(path) / 2)),
                         0);
        sqlite3 *plain = store_hold(path, "SELECT count(*) FROM log");
        tally_status status = try_open(path);
        sqlite3_close(plain);
        FAILS(TALLY_DAMAGED, status);
        assert_contains(call.message, "lacks commits that were acknowledged");
    }
}

CLAIM(damage_is_reported_to_each_of_two_readers_that_open_a_read_only_store_at_once)
{
    const char *path = copied_store(crashed_store());
    flip_wal_byte(path, store_wal_bytes(path) / 2);
    int rival = open(path, O_RDONLY);
    assert_int_equal(file_lock(rival, F_RDLCK, 0x40000002, 510), 0); /* SQLite's shared lock */
    chmod(path, 0400);
    obey_permissions(true);
    tally_status status = try_open(path);
    obey_permissions(false);
    close(rival);
    FAILS(TALLY_DAMAGED, status);
}

CLAIM(format_1_backup_is_refused_beside_a_wal_that_was_written_since)
{
    const char *path = crash_store(copied_store(SPECIMEN_FOLDER "/format-1.db"), 1);
    copy_file(SPECIMEN_FOLDER "/format-1.db", path);
    FAILS(TALLY_DAMAGED, try_open(path));
    assert_contains(call.message, "a backup is copied over it");
}
