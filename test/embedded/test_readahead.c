#include "engines/embedded/vfs/vfs.h"
#include "support/test.h"

static void run(sqlite3 *handle, const char *sql)
{
    assert_int_equal(sqlite3_exec(handle, sql, NULL, NULL, NULL), SQLITE_OK);
}

/* Each row has a page to itself. */
static int sum_of_values(sqlite3 *handle, int from, int to)
{
    sqlite3_stmt *sum = NULL;
    vfs_read_ahead(vfs_file_of(handle), true);
    sqlite3_prepare_v2(handle, "SELECT sum(value) FROM t WHERE id BETWEEN ? AND ?", -1, &sum, NULL);
    sqlite3_bind_int(sum, 1, from);
    sqlite3_bind_int(sum, 2, to);
    assert_int_equal(sqlite3_step(sum), SQLITE_ROW);
    int result = sqlite3_column_int(sum, 0);
    sqlite3_finalize(sum);
    vfs_read_ahead(vfs_file_of(handle), false);
    return result;
}

static void pages_read_ahead_are_not_used_by_a_later_transaction(void **state)
{
    char path[TEST_PATH_BYTES];
    test_fresh_path(path);
    sqlite3 *writer = NULL;
    sqlite3 *reader = NULL;
    assert_int_equal(sqlite3_open(path, &writer), SQLITE_OK);
    run(writer, "PRAGMA journal_mode = WAL; CREATE TABLE t (id INTEGER PRIMARY KEY, value, filler);"
                "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 50)"
                "INSERT INTO t SELECT i, 2, zeroblob(3000) FROM n; PRAGMA wal_checkpoint");
    assert_int_equal(sqlite3_open_v2(path, &reader, SQLITE_OPEN_READWRITE, vfs_name()), SQLITE_OK);
    assert_int_equal(sum_of_values(reader, 1, 5), 10);

    run(writer, "UPDATE t SET value = 3; PRAGMA wal_checkpoint");
    assert_int_equal(sum_of_values(reader, 7, 7), 3);
    assert_int_equal(sum_of_values(reader, 1, 50), 150); /* up to the end of the file */
    sqlite3_close(reader);
    sqlite3_close(writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pages_read_ahead_are_not_used_by_a_later_transaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
