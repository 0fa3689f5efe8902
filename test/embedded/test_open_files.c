/* What is done to a store's files while it is open. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* First, since its parameters would shadow the suite's `call`. */
#include "engines/embedded/vfs/vfs.h"

#include "embedded/accidents.h"

static const char *const suffixes[] = {"", "-wal", "-shm"};

static tally_store *open_and_append(const char *path, size_t count)
{
    tally_store *opened = open_store(path);
    OK(append_to(opened, count));
    return opened;
}

/* A plain SQLite connection in a process of its own, as an earlier release or `sqlite3` makes. */
static void run_plain_sqlite(const char *path, const char *sql)
{
    pid_t child = fork();
    if (child == 0) {
        sqlite3 *db = NULL;
        _exit(sqlite3_open(path, &db) != SQLITE_OK ||
              sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK ||
              sqlite3_close(db) != SQLITE_OK);
    }
    await_child(child);
}

static void assert_stopped(tally_store *opened, const char *cause)
{
    FAILS(TALLY_IO, append_to(opened, 1));
    assert_contains(call.message, cause);
    FAILS(TALLY_IO, tally_counter_next(opened, "n", 1, &(int64_t){0}, &call));
    usleep(2000); /* a reader trusts its last look for a millisecond */
    FAILS(TALLY_IO, tally_head(opened, &(uint64_t){0}, &call));
}

CLAIM(close_of_another_descriptor_drops_no_lock)
{
    const char *path = fresh_path();
    tally_store *opened = open_and_append(path, 1);
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        close(open(text("%s%s", path, suffixes[i]), O_RDONLY));
    }
    run_plain_sqlite(path, "SELECT count(*) FROM log");
    assert_true(exists(path, "-wal"));
    OK(append_to(opened, 50));

    const char *as_if_killed = fresh_path();
    store_copy(path, as_if_killed);
    assert_int_equal(sound_head(as_if_killed), 51);
}

CLAIM(close_of_a_handle_drops_no_lock_of_a_plain_connection_in_the_process)
{
    const char *path = fresh_path();
    tally_store *opened = open_and_append(path, 1);
    assert_int_equal(read_from(opened, NULL, NULL).count, 1);
    sqlite3 *plain = store_hold(path, "SELECT count(*) FROM log");
    release(opened);
    assert_int_equal(sound_head(path), 1);
    assert_true(exists(path, "-wal"));
    sqlite3_close(plain);
    assert_false(exists(path, "-wal"));
    assert_int_equal(sound_head(path), 1);
}

static size_t open_descriptors(void)
{
    size_t count = 0;
    DIR *folder = opendir("/dev/fd");
    assert_non_null(folder);
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count;
}

CLAIM(handles_that_come_and_go_leave_no_descriptors)
{
    size_t at_first = open_descriptors();
    const char *path = fresh_path();
    tally_store *lasting = open_and_append(path, 1);
    sound_head(path);
    size_t after_one = open_descriptors();
    for (int i = 0; i < 5; i++) {
        sound_head(path);
    }
    assert_int_equal(open_descriptors(), after_one);
    release(lasting);
    assert_int_equal(open_descriptors(), at_first);
}

CLAIM(reads_need_no_second_connection_until_the_handle_writes)
{
    const char *path = fresh_path();
    tally_store *other = open_and_append(path, 1);
    tally_store *opened = open_store(path);
    size_t with_one = open_descriptors();
    uint64_t head = 0;
    for (uint64_t expected = 1; expected <= 2; expected++) {
        OK(tally_head(opened, &head, &call));
        assert_int_equal(head, expected);
        OK(append_to(other, 1));
    }
    assert_int_equal(open_descriptors(), with_one);
    OK(append_to(opened, 1));
    OK(tally_head(opened, &head, &call));
    assert_int_equal(head, 4);
    assert_true(open_descriptors() > with_one);
}

struct first_write {
    tally_store *opened;
    _Atomic size_t reads;
    _Atomic bool is_over;
    tally_status statuses[2];
};

static void read_or_write_first(void *context, size_t thread)
{
    struct first_write *race = context;
    tally_call own = TALLY_CALL();
    if (thread == 0) {
        do {
            race->statuses[0] = tally_head(race->opened, &(uint64_t){0}, &own);
            race->reads++;
        } while (race->statuses[0] == TALLY_OK && !race->is_over);
    } else {
        while (race->reads == 0) {
            usleep(50);
        }
        race->statuses[1] = tally_counter_next(race->opened, "n", 1, &(int64_t){0}, &own);
        race->is_over = true;
    }
}

CLAIM(first_write_gets_its_connection_from_a_thread_that_keeps_reading)
{
    const char *path = grow_store(fresh_path(), 1);
    for (int i = 0; i < 20; i++) {
        struct first_write race = {.opened = open_store(path)};
        test_run_threads(2, read_or_write_first, &race);
        assert_int_equal(race.statuses[0], TALLY_OK);
        assert_int_equal(race.statuses[1], TALLY_OK);
        release(race.opened);
    }
}

CLAIM(child_that_outlives_its_parent_keeps_none_of_its_locks)
{
    const char *path = grow_store(fresh_path(), 1);
    int lifeline[2];
    int started[2];
    assert_int_equal(pipe(lifeline), 0);
    assert_int_equal(pipe(started), 0);
    pid_t parent = fork();
    if (parent == 0) {
        sqlite3 *db = NULL;
        if (sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE, vfs_name()) != SQLITE_OK ||
            sqlite3_exec(db, "BEGIN IMMEDIATE", NULL, NULL, NULL) != SQLITE_OK) {
            _exit(1);
        }
        close(lifeline[1]);
        if (fork() == 0) {
            _exit(write(started[1], "", 1) != 1 || read(lifeline[0], &(char){0}, 1) != 0);
        }
        _exit(read(started[0], &(char){0}, 1) != 1);
    }
    await_child(parent);
    call = TALLY_CALL(.timeout_ms = 1000);
    grow_store(path, 1);
    assert_false(exists(path, "-wal"));
    for (int i = 0; i < 2; i++) {
        close(lifeline[i]);
        close(started[i]);
    }
}

CLAIM(hard_link_is_refused_while_the_store_is_open_and_shares_its_history_after)
{
    const char *path = fresh_path();
    const char *other_name = fresh_path();
    tally_store *opened = open_and_append(path, 1);
    assert_int_equal(link(path, other_name), 0);
    FAILS(TALLY_IO, try_open(other_name));
    assert_contains(call.message, "a hard link");
    assert_false(exists(other_name, "-wal") || exists(other_name, "-shm"));

    file_save(other_name, "-wal", (struct slice){0});
    file_save(other_name, "-shm", (struct slice){0});
    FAILS(TALLY_IO, try_open(other_name));
    assert_contains(call.message, "a hard link");

    OK(append_to(opened, 1));
    assert_int_equal(sound_head(path), 2);
    release(opened);
    assert_int_equal(sound_head(grow_store(other_name, 1)), 3);
    assert_int_equal(sound_head(path), 3);
}

CLAIM(hard_link_is_refused_while_a_plain_connection_has_the_other_name)
{
    const char *path = grow_store(fresh_path(), 1);
    const char *other_name = fresh_path();
    assert_int_equal(link(path, other_name), 0);
    sqlite3 *plain = store_hold(path, "SELECT count(*) FROM log");
    call = TALLY_CALL(.timeout_ms = 20);
    FAILS(TALLY_BUSY, try_open(other_name));
    assert_contains(call.message, "a hard link");
    sqlite3_close(plain);
}

CLAIM(store_is_refused_while_a_plain_connection_has_lost_one_of_its_files)
{
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        const char *path = grow_store(fresh_path(), 1);
        const char *moved = fresh_path();
        sqlite3 *plain = store_hold(path, "SELECT count(*) FROM log");
        assert_int_equal(rename(text("%s%s", path, suffixes[i]), moved), 0);
        call = TALLY_CALL(.timeout_ms = 20);
        tally_status status = try_open(i == 0 ? moved : path);
        sqlite3_close(plain);
        FAILS(TALLY_BUSY, status);
        assert_contains(call.message, "close it there first");
        call = TALLY_CALL();
        assert_int_equal(sound_head(i == 0 ? moved : path), 1);
    }
}

CLAIM(move_stops_the_handle_and_the_moved_file_has_all_that_was_acknowledged)
{
    const char *path = fresh_path();
    const char *moved = fresh_path();
    tally_store *opened = open_and_append(path, 20);
    assert_int_equal(rename(path, moved), 0);
    FAILS(TALLY_IO, try_open(moved));
    assert_contains(call.message, "a move");
    assert_stopped(opened, "the store's file was moved or deleted");

    const char *as_if_killed = fresh_path();
    copy_file(moved, as_if_killed);
    assert_int_equal(sound_head(as_if_killed), 20);
    release(opened);
    assert_int_equal(sound_head(moved), 20);
    assert_false(exists(path, "") || exists(path, "-wal") || exists(path, "-shm"));
}

CLAIM(move_that_no_call_noticed_is_made_whole_by_the_close)
{
    const char *path = fresh_path();
    const char *moved = fresh_path();
    tally_store *opened = open_and_append(path, 20);
    assert_int_equal(rename(path, moved), 0);
    release(opened);
    assert_int_equal(sound_head(moved), 20);
}

CLAIM(move_that_only_a_reader_noticed_is_made_whole_by_it)
{
    const char *path = fresh_path();
    const char *moved = fresh_path();
    tally_store *opened = open_and_append(path, 3);
    assert_int_equal(read_from(opened, NULL, NULL).count, 3);
    assert_int_equal(rename(path, moved), 0);
    usleep(2000);
    FAILS(TALLY_IO, tally_head(opened, &(uint64_t){0}, &call));
    const char *as_if_killed = fresh_path();
    copy_file(moved, as_if_killed);
    assert_int_equal(sound_head(as_if_killed), 3);
}

CLAIM(move_of_the_folder_stops_the_handle_and_loses_nothing)
{
    const char *folder = fresh_folder();
    const char *moved = fresh_path();
    tally_store *opened = open_and_append(text("%s/store", folder), 5);
    assert_int_equal(rename(folder, moved), 0);
    assert_stopped(opened, "moved or deleted");
    assert_int_equal(sound_head(grow_store(text("%s/store", moved), 1)), 6);
    release(opened);
    assert_int_equal(sound_head(text("%s/store", moved)), 6);
}

CLAIM(side_file_that_is_deleted_or_replaced_stops_the_handle_and_loses_nothing)
{
    for (size_t i = 0; i < 4; i++) {
        const char *path = fresh_path();
        const char *suffix = suffixes[1 + i % 2];
        tally_store *opened = open_and_append(path, 5);
        assert_int_equal(unlink(text("%s%s", path, suffix)), 0);
        if (i >= 2) {
            file_save(path, suffix, (struct slice){0});
        }
        FAILS(TALLY_IO, try_open(path));
        assert_contains(call.message, "close it there first");
        assert_stopped(opened, text("%s file was %s", suffix, i >= 2 ? "replaced" : "moved or"));
        release(opened);
        assert_int_equal(sound_head(path), 5);
    }
}

CLAIM(store_that_is_deleted_stops_its_handle_which_leaves_a_successor_alone)
{
    const char *path = fresh_path();
    tally_store *former = open_and_append(path, 5);
    store_remove(path);
    assert_stopped(former, "moved or deleted");
    tally_store *successor = open_and_append(path, 2);
    assert_stopped(former, "replaced");
    release(former);
    OK(append_to(successor, 1));
    assert_int_equal(sound_head(path), 3);
}

CLAIM(backup_that_is_moved_over_an_open_store_keeps_its_content)
{
    for (size_t written = 0; written < 2; written++) {
        const char *path = grow_store(fresh_path(), 5);
        tally_store *opened = open_and_append(path, written);
        assert_int_equal(rename(grow_store(fresh_path(), 2), path), 0);
        call = TALLY_CALL(.timeout_ms = 20);
        FAILS(written == 0 ? TALLY_BUSY : TALLY_DAMAGED, try_open(path));
        assert_contains(call.message, written == 0 ? "still in use" : "belongs to another");
        call = TALLY_CALL();
        assert_stopped(opened, "replaced");
        release(opened);
        assert_int_equal(sound_head(path), 2);
    }
}

CLAIM(backup_that_is_copied_over_an_open_store_keeps_its_content)
{
    for (size_t written = 0; written < 2; written++) {
        const char *path = grow_store(fresh_path(), 2);
        const char *backup = fresh_path();
        copy_file(path, backup);
        tally_store *opened = open_and_append(grow_store(path, 3), written);
        copy_file(backup, path);
        assert_stopped(opened, "the store's file was overwritten");
        release(opened);
        assert_int_equal(written == 0 ? sound_head(path) : refuse_and_recover(path, "another"), 2);
    }
}

CLAIM(wal_that_is_emptied_or_overwritten_stops_writes_and_is_reported)
{
    const char *other = text("%s-wal", crash_store(fresh_path(), 20));
    for (int overwritten = 0; overwritten < 2; overwritten++) {
        const char *path = grow_store(fresh_path(), 2);
        tally_store *opened = open_and_append(path, 3);
        copy_file(overwritten ? other : "/dev/null", text("%s-wal", path));
        FAILS(TALLY_IO, append_to(opened, 1));
        assert_contains(call.message, "-wal file was overwritten or cut short");
        release(opened);
        assert_int_equal(refuse_and_recover(path, overwritten ? "another" : "missing"), 2);
    }
}

CLAIM(wal_that_is_overwritten_by_another_history_of_itself_stops_writes)
{
    const char *path = grow_store(fresh_path(), 2);
    const char *twin = fresh_path();
    tally_store *opened = open_and_append(path, 1);
    store_copy(path, twin);
    crash_store(twin, 1);
    OK(append_to(opened, 1));
    copy_file(text("%s-wal", twin), text("%s-wal", path));
    FAILS(TALLY_IO, append_to(opened, 1));
    assert_contains(call.message, "-wal file was overwritten");
}

CLAIM(symbolic_link_that_is_pointed_elsewhere_leaves_the_handle_on_its_store)
{
    const char *path = grow_store(fresh_path(), 1);
    const char *current = fresh_path();
    assert_int_equal(symlink(path, current), 0);
    tally_store *opened = open_and_append(current, 1);
    assert_int_equal(unlink(current), 0);
    assert_int_equal(symlink(grow_store(fresh_path(), 7), current), 0);
    OK(append_to(opened, 1));
    assert_int_equal(read_from(opened, NULL, NULL).count, 3);
    assert_int_equal(sound_head(path), 3);
    assert_int_equal(sound_head(current), 7);
}

CLAIM(copy_of_an_open_store_without_its_wal_says_so)
{
    const char *path = grow_store(fresh_path(), 1);
    open_and_append(path, 20);
    const char *copy = fresh_path();
    copy_file(path, copy);
    assert_int_equal(refuse_and_recover(copy, "-wal file is missing"), 1);
}

CLAIM(copy_without_its_wal_says_so_after_a_checkpoint_too)
{
    const char *path = fresh_path();
    tally_store *opened = open_store(path);
    tally_event *large = event("Large");
    set_bytes(large, TALLY_MAX_PAYLOAD_BYTES);
    for (int stuck = 0; stuck < 2; stuck++) {
        OK(append_to(opened, 1));
        sqlite3 *reader = stuck ? store_hold(path, "BEGIN; SELECT count(*) FROM log") : NULL;
        for (int i = 0; i < 9; i++) {
            OK(tally_append(opened, &(tally_command){large, 1}, 1, NULL, NULL, &call));
        }
        OK(append_to(opened, 1));
        sqlite3_close(reader);
        const char *copy = fresh_path();
        copy_file(path, copy);
        FAILS(TALLY_DAMAGED, try_open(copy));
        assert_contains(call.message, "-wal file is missing");
    }

    /* The checkpoint that the reader cut short is finished by a program that knows no stamps. */
    run_plain_sqlite(path, "PRAGMA wal_checkpoint(TRUNCATE)");
    const char *copy = fresh_path();
    copy_file(path, copy);
    assert_int_equal(sound_head(copy), 22);
}

CLAIM(plain_sqlite_may_write_and_checkpoint_beside_a_handle)
{
    static const char *const statements[] = {
        "PRAGMA wal_checkpoint",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "VACUUM",
        "PRAGMA wal_checkpoint",
        "VACUUM; PRAGMA wal_checkpoint",
        "PRAGMA wal_checkpoint(RESTART); CREATE TABLE theirs (a); PRAGMA wal_checkpoint",
        "PRAGMA wal_checkpoint(RESTART); DROP TABLE theirs"};
    const char *path = fresh_path();
    tally_store *opened = open_and_append(path, 1);
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        run_plain_sqlite(path, statements[i]);
        const char *as_if_killed = fresh_path();
        store_copy(path, as_if_killed);
        assert_int_equal(sound_head(as_if_killed), i + 1);

        OK(append_to(opened, 1));
        store_copy(path, as_if_killed);
        assert_int_equal(sound_head(as_if_killed), i + 2);
        copy_file(path, as_if_killed);
        FAILS(TALLY_DAMAGED, try_open(as_if_killed));
    }
}

CLAIM(plain_sqlite_may_finish_our_checkpoint_that_a_reader_cut_short_before_its_commit)
{
    const char *path = grow_store(fresh_path(), 1);
    run_plain_sqlite(path, "CREATE TABLE theirs (a)");
    tally_store *opened = open_and_append(path, 1);
    sqlite3 *reader = store_hold(path, "BEGIN; SELECT count(*) FROM log");
    store_sql(path, "INSERT INTO theirs VALUES (1)");
    sqlite3 *ours = NULL;
    assert_int_equal(sqlite3_open_v2(path, &ours, SQLITE_OPEN_READWRITE, vfs_name()), 0);
    assert_int_equal(sqlite3_exec(ours, "PRAGMA wal_checkpoint", NULL, NULL, NULL), 0);
    sqlite3_close(ours);
    sqlite3_close(reader);
    run_plain_sqlite(path, "PRAGMA wal_checkpoint(TRUNCATE)");
    OK(append_to(opened, 1));
    assert_int_equal(sound_head(path), 3);
}
