/* This program's SQLite claims to be the one that comes with macOS. */
#include <sqlite3.h>
#include <unistd.h>

#include "support/test.h"

const char *sqlite3_sourceid(void)
{
    return "2023-10-10 13:08:14 1b37c146ee9ebb7acd0160c0ab1fd11017a419fa8a3187386ed8cb32b709aapl";
}

static void apples_sqlite_serves_memory_but_no_file(void **state)
{
    char path[TEST_PATH_BYTES];
    test_fresh_path(path);
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    assert_status(tally_open(path, NULL, &store, &call), TALLY_UNSUPPORTED, call);
    assert_contains(call.message, "brew install sqlite");
    assert_int_equal(access(path, F_OK), -1);
    assert_ok(tally_open("memory:", NULL, &store, &call), call);
    tally_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(apples_sqlite_serves_memory_but_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
