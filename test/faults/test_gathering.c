/* The VFS holds writes back, so a failure strikes later than SQLite made them. These drive it with
 * SQL of their own, to reach what a store does only when it is large. */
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
        cmocka_unit_test(frames_that_were_rolled_back_never_overwrite_those_of_the_next_writer),
        cmocka_unit_test(failed_write_fails_its_checkpoint_whether_or_not_a_reader_cuts_that_short),
        cmocka_unit_test(commit_of_many_pages_is_one_write_one_sync_and_the_stamp),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
