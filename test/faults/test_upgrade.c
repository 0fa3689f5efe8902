/* The power fails before each write and sync of the upgrade of the committed store in format 1. */
#include "faults/disk.h"
#include "faults/scene.h"

#define MOST_CUTS 256

static char remains[MOST_CUTS][TEST_PATH_BYTES];
static size_t cuts;

static void cut_power(void *context, bool is_sync, bool in_checkpoint)
{
    for (int i = 0; i < (is_sync ? 4 : 1); i++, cuts++) {
        assert(cuts < MOST_CUTS);
        test_fresh_path(remains[cuts]);
        disk_cut_power(remains[cuts], cuts);
    }
}

static tally_store *open_with(const char *path, bool initialize)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    assert_ok(tally_open(path, &TALLY_OPEN_OPTIONS(.initialize = initialize), &store, &call), call);
    return store;
}

static void assert_whole(tally_store *store)
{
    tally_call call = TALLY_CALL();
    tally_check_report report;
    int64_t value = 0;
    assert_ok(tally_check(store, NULL, &report, &call), call);
    assert_int_equal(report.events, 18503);
    assert_ok(tally_counter_current(store, "invoices", &value, &call), call);
    assert_int_equal(value, 41);
}

static void interrupted_upgrade_leaves_a_whole_store_and_can_be_repeated(void **state)
{
    char path[TEST_PATH_BYTES];
    test_fresh_path(path);
    store_copy(SPECIMEN, path);
    disk_watch(path);
    disk_follow((struct disk_plan){.before_change = cut_power});
    tally_close(open_with(path, true));
    disk_follow((struct disk_plan){0});

    size_t upgraded = 0;
    for (size_t i = 0; i < cuts; i++) {
        tally_call call = TALLY_CALL();
        tally_counter_options key = TALLY_COUNTER_OPTIONS(.key = "k");
        int64_t value = 0;
        tally_store *found = open_with(remains[i], false);
        assert_whole(found);
        tally_status status = tally_counter_add(found, "invoices", 1, &key, &value, &call);
        assert_status(status, status == TALLY_OK ? TALLY_OK : TALLY_NOT_READY, call);
        upgraded += status == TALLY_OK;
        tally_close(open_with(remains[i], true));
        assert_ok(tally_counter_add(found, "invoices", 1, &key, &value, &call), call);
        assert_int_equal(value, 42);
        tally_close(found);
        store_remove(remains[i]);
    }
    assert_in_range(upgraded, 1, cuts - 1);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interrupted_upgrade_leaves_a_whole_store_and_can_be_repeated),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
