/* The stamp must count enough of what was acknowledged, and never more than the files hold. */
#include <stdio.h>
#include <unistd.h>

#include "faults/disk.h"
#include "faults/scene.h"

static void append(tally_store *store, size_t commits)
{
    tally_call call = TALLY_CALL();
    tally_command command = {.events = &(tally_event){.type = "A"}, .event_count = 1};
    for (size_t i = 0; i < commits; i++) {
        assert_ok(tally_append(store, &command, 1, NULL, NULL, &call), call);
    }
}

static const char *wal_path(const char *path)
{
    static char joined[TEST_PATH_BYTES + sizeof "-wal"];
    snprintf(joined, sizeof joined, "%s-wal", path);
    return joined;
}

static void wal_that_is_cut_short_after_a_power_cut_hides_few_commits(void **state)
{
    char path[TEST_PATH_BYTES];
    char remains[TEST_PATH_BYTES];
    test_fresh_path(path);
    test_fresh_path(remains);
    disk_watch(path);
    tally_store *store = scene_open(path);
    append(store, 10);
    off_t earlier_bytes = (off_t)store_wal_bytes(path);
    append(store, 64);
    for (uint64_t seed = 0; seed < 16; seed++) {
        disk_cut_power(remains, seed);
        assert_int_equal(truncate(wal_path(remains), earlier_bytes), 0);
        tally_store *opened = NULL;
        assert_int_equal(tally_open(remains, NULL, &opened, NULL), TALLY_DAMAGED);
    }
    tally_close(store);
}

struct intruder {
    char path[TEST_PATH_BYTES];
    int changes_left;
};

static void checkpoint_when_due(void *context, bool is_sync, bool in_checkpoint)
{
    struct intruder *intruder = context;
    if (intruder->changes_left-- == 0) {
        store_sql(intruder->path, "PRAGMA wal_checkpoint");
    }
}

static void plain_checkpoint_at_any_point_of_a_commit_raises_no_alarm(void **state)
{
    struct intruder intruder = {.changes_left = -1};
    for (int point = 0; intruder.changes_left < 0; point++) {
        test_fresh_path(intruder.path);
        disk_watch(intruder.path);
        tally_store *store = scene_open(intruder.path);
        append(store, 2);
        intruder.changes_left = point;
        disk_follow((struct disk_plan){.before_change = checkpoint_when_due, .context = &intruder});
        append(store, 1);
        disk_follow((struct disk_plan){0});
        store_sql(intruder.path, "PRAGMA wal_checkpoint(TRUNCATE)");
        append(store, 1);
        tally_close(store);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wal_that_is_cut_short_after_a_power_cut_hides_few_commits),
        cmocka_unit_test(plain_checkpoint_at_any_point_of_a_commit_raises_no_alarm),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
