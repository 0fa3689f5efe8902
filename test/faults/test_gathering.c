/* The VFS holds writes back, so a failure strikes later than SQLite made them. These drive it with
 * SQL of their own, to reach what a store does only when it is large. */
#include <stdio.h>
#include <unistd.h>

#include "engines/embedded/vfs/vfs.h"
#include "faults/disk.h"
#include "support/files.h"

#define ROWS 60
#define UNCHANGED "SELECT count(*) FROM t WHERE n = 0"
#define CHANGED "SELECT count(*) FROM t WHERE n = 2"

/* With so small a cache it spills pages, reads them back, and changes them again. */
static const char change_twice[] = "BEGIN; UPDATE t SET n = n + 1; UPDATE t SET n = n + 1; COMMIT";

static int run(sqlite3 *db, const char *sql)
{
    return sqlite3_exec(db, sql, NULL, NULL, NULL);
}

static sqlite3 *create(char path[TEST_PATH_BYTES])
{
    test_fresh_path(path);
    disk_watch(path);
    sqlite3 *db = NULL;
    sqlite3_open_v2(path, &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, vfs_name());
    assert_int_equal(run(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                             "PRAGMA fullfsync = ON; PRAGMA checkpoint_fullfsync = ON;"
                             "PRAGMA cache_size = 10; CREATE TABLE t (n, filler);"
                             "WITH r(i) AS (SELECT 1 UNION SELECT i + 1 FROM r LIMIT 60)"
                             " INSERT INTO t SELECT 0, randomblob(3000) FROM r;"
                             "PRAGMA wal_checkpoint"),
                     SQLITE_OK);
    return db;
}

static void assert_all_rows(const char *path, const char *sql)
{
    char remains[TEST_PATH_BYTES];
    test_fresh_path(remains);
    assert_int_equal(store_sql(path, sql), ROWS);
    store_copy(path, remains);
    assert_int_equal(store_sql(remains, sql), ROWS);
    disk_cut_power(remains, 1);
    assert_int_equal(store_sql(remains, sql), ROWS);
    store_remove(remains);
}

static void spilled_transaction_is_stored_if_and_only_if_it_succeeds(void **state)
{
    const enum disk_fault faults[] = {DISK_BAD_WRITE, DISK_LANDED_WRITE};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        bool struck = true;
        for (uint64_t nth = 1; struck; nth++) {
            char path[TEST_PATH_BYTES];
            sqlite3 *db = create(path);
            disk_follow((struct disk_plan){faults[i], nth, .wal_only = true});
            int code = run(db, change_twice);
            run(db, "ROLLBACK");
            struck = disk_has_failed();
            assert_int_equal(code, struck ? SQLITE_IOERR : SQLITE_OK);
            disk_follow((struct disk_plan){0});
            assert_all_rows(path, struck ? UNCHANGED : CHANGED);
            sqlite3_close(db);
            store_remove(path);
        }
    }
}

/* At one of these sizes, the commit frame's header ends one write and its page begins the next. */
static void failed_commit_is_found_by_no_recovery_wherever_its_writes_divide(void **state)
{
    for (int rows = 29; rows <= 33; rows++) {
        char *change = sqlite3_mprintf("UPDATE t SET n = 2 WHERE rowid <= %d", rows);
        char path[TEST_PATH_BYTES];
        sqlite3 *db = create(path);
        assert_int_equal(run(db, "PRAGMA cache_size = 100; CREATE TABLE u (n)"), SQLITE_OK);
        for (uint64_t nth = 1;; nth++) {
            disk_follow((struct disk_plan){DISK_LANDED_WRITE, nth, .wal_only = true});
            int code = run(db, change);
            bool struck = disk_has_failed();
            disk_follow((struct disk_plan){0});
            assert_int_equal(code, struck ? SQLITE_IOERR : SQLITE_OK);
            if (!struck) {
                break;
            }
            assert_all_rows(path, UNCHANGED);
        }
        assert_int_equal(store_sql(path, CHANGED), rows);
        sqlite3_close(db);
        store_remove(path);
        sqlite3_free(change);
    }
}

/* Its last frame is an overflow page, which ends in zeros. */
#define ADD_ROW(n) "INSERT INTO t VALUES (" #n ", zeroblob(4700))"

static sqlite3 *create_with_long_wal(char path[TEST_PATH_BYTES])
{
    sqlite3 *db = create(path);
    assert_int_equal(run(db, "PRAGMA wal_checkpoint(TRUNCATE); UPDATE t SET n = 2"), SQLITE_OK);
    return db;
}

static void resize_wal(const char *path, size_t size)
{
    char wal[TEST_PATH_BYTES + 4];
    snprintf(wal, sizeof wal, "%s-wal", path);
    assert_int_equal(truncate(wal, (off_t)size), 0);
}

static void assert_kill_leaves_no_unchanged_row(void *path, bool is_sync, bool in_checkpoint)
{
    char remains[TEST_PATH_BYTES];
    test_fresh_path(remains);
    store_copy(path, remains);
    assert_int_equal(store_sql(remains, UNCHANGED), 0);
    store_remove(remains);
}

/* A power cut can keep the zeros that the next commit adds, and lose that commit's frames. */
static void commit_that_a_full_disk_refused_is_not_completed_by_zeros(void **state)
{
    int code = SQLITE_FULL;
    for (size_t frames = 1; code == SQLITE_FULL; frames++) {
        char path[TEST_PATH_BYTES];
        sqlite3 *db = create_with_long_wal(path);
        size_t end = store_wal_bytes(path) + frames * FRAME_BYTES;
        resize_wal(path, end - 100);
        disk_follow((struct disk_plan){DISK_FULL, 1});
        code = run(db, ADD_ROW(0));
        disk_follow((struct disk_plan){0});
        if (code != SQLITE_OK) {
            assert_int_equal(code, SQLITE_FULL);
            resize_wal(path, end);
            assert_kill_leaves_no_unchanged_row(path, false, false);
        }
        sqlite3_close(db);
        store_remove(path);
    }
}

static void commit_that_a_crash_cut_short_is_not_completed_by_the_next_ones_zeros(void **state)
{
    char path[TEST_PATH_BYTES];
    char torn[TEST_PATH_BYTES];
    sqlite3 *db = create_with_long_wal(path);
    test_fresh_path(torn);
    store_copy(path, torn);
    assert_int_equal(run(db, ADD_ROW(0)), SQLITE_OK);
    struct buffer wal = {0};
    file_load(path, "-wal", &wal);
    wal.size = store_wal_bytes(path) - 100;
    file_save(torn, "-wal", buffer_slice(&wal));
    buffer_free(&wal);
    sqlite3_close(db);

    disk_watch(torn);
    sqlite3_open_v2(torn, &db, SQLITE_OPEN_READWRITE, vfs_name());
    assert_int_equal(run(db, UNCHANGED), SQLITE_OK);
    disk_follow(
        (struct disk_plan){.before_change = assert_kill_leaves_no_unchanged_row, .context = torn});
    assert_int_equal(run(db, ADD_ROW(2)), SQLITE_OK);
    disk_follow((struct disk_plan){0});
    sqlite3_close(db);
}

static void frames_that_were_rolled_back_never_overwrite_those_of_the_next_writer(void **state)
{
    char path[TEST_PATH_BYTES];
    sqlite3 *db = create(path);
    assert_int_equal(run(db, "BEGIN; UPDATE t SET n = 7 WHERE rowid < 25; ROLLBACK"), SQLITE_OK);
    store_sql(path, "PRAGMA fullfsync = ON; UPDATE t SET n = 2");
    assert_int_equal(run(db, "SELECT sum(n) FROM t; CREATE TABLE u (n)"), SQLITE_OK);
    assert_all_rows(path, CHANGED);
    sqlite3_close(db);
}

/* A checkpoint that a reader cuts short has no sync, which could report a write that came late. */
static void failed_write_fails_its_checkpoint_whether_or_not_a_reader_cuts_that_short(void **state)
{
    for (int has_reader = 0; has_reader < 2; has_reader++) {
        bool struck = true;
        for (uint64_t nth = 1; struck; nth++) {
            char path[TEST_PATH_BYTES];
            sqlite3 *db = create(path);
            vfs_note_writers_excluded(vfs_file_of(db));
            assert_int_equal(run(db, change_twice), SQLITE_OK);
            sqlite3 *reader = store_hold(path, has_reader ? "BEGIN;" CHANGED : CHANGED);
            assert_int_equal(run(db, "CREATE TABLE u (n)"), SQLITE_OK);
            disk_follow((struct disk_plan){DISK_BAD_WRITE, nth});
            int code = run(db, "PRAGMA wal_checkpoint");
            struck = disk_has_failed();
            assert_int_equal(code, struck ? SQLITE_IOERR : SQLITE_OK);
            assert_true(struck || (has_reader ? nth > ROWS : nth < ROWS / 4));
            disk_follow((struct disk_plan){0});
            assert_all_rows(path, CHANGED);
            sqlite3_close(reader);
            sqlite3_close(db);
            store_remove(path);
        }
    }
}

static void count_change(void *context, bool is_sync, bool in_checkpoint)
{
    ++*(size_t *)context;
}

static void commit_of_many_pages_is_one_write_one_sync_and_the_stamp(void **state)
{
    char path[TEST_PATH_BYTES];
    sqlite3 *db = create(path);
    assert_int_equal(run(db, "CREATE TABLE u (n)"), SQLITE_OK);
    size_t changes = 0;
    disk_follow((struct disk_plan){.before_change = count_change, .context = &changes});
    assert_int_equal(run(db, "UPDATE t SET n = 1 WHERE rowid <= 5"), SQLITE_OK);
    disk_follow((struct disk_plan){0});
    assert_int_equal(changes, 3);
    sqlite3_close(db);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spilled_transaction_is_stored_if_and_only_if_it_succeeds),
        cmocka_unit_test(failed_commit_is_found_by_no_recovery_wherever_its_writes_divide),
        cmocka_unit_test(commit_that_a_full_disk_refused_is_not_completed_by_zeros),
        cmocka_unit_test(commit_that_a_crash_cut_short_is_not_completed_by_the_next_ones_zeros),
        cmocka_unit_test(frames_that_were_rolled_back_never_overwrite_those_of_the_next_writer),
        cmocka_unit_test(failed_write_fails_its_checkpoint_whether_or_not_a_reader_cuts_that_short),
        cmocka_unit_test(commit_of_many_pages_is_one_write_one_sync_and_the_stamp),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
