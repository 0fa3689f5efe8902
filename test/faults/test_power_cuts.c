/* The power fails before one write or sync after another. Each time, the store that would be left
 * is opened on the side and audited, while the workload goes on. */
#include <sqlite3.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/disk.h"
#include "faults/scene.h"

struct outage {
    char path[TEST_PATH_BYTES];
    char remains[TEST_PATH_BYTES];
    struct ledger *ledger;
    tally_store *store;
    struct buffer backup; /* if an import is under test */
    bool imported;

    bool only_at_checkpoints;
    size_t changes_since_checkpoint;
    size_t cuts_per_sync;
    size_t write_stride;
    size_t writes;
    size_t cuts;
    char finding[3 * TALLY_MESSAGE_BYTES]; /* the first */
};

static void cut_power(struct outage *outage)
{
    disk_cut_power(outage->remains, ++outage->cuts);
    const char *finding = outage->backup.size == 0
                              ? ledger_audit_path(outage->ledger, outage->remains)
                              : scene_audit_import(outage->ledger, outage->remains,
                                                   buffer_slice(&outage->backup), outage->imported);
    if (finding[0] != '\0' && outage->finding[0] == '\0') {
        snprintf(outage->finding, sizeof outage->finding, "cut %zu: %s", outage->cuts, finding);
    }
}

/* Just before a sync the most is at stake, so that moment gets several outcomes. */
static void before_change(void *context, bool is_sync, bool in_checkpoint)
{
    struct outage *outage = context;
    outage->changes_since_checkpoint = in_checkpoint ? 0 : outage->changes_since_checkpoint + 1;
    if (outage->only_at_checkpoints && outage->changes_since_checkpoint > 16) {
        return;
    }
    size_t cuts =
        is_sync ? outage->cuts_per_sync : (size_t)(++outage->writes % outage->write_stride == 0);
    for (size_t i = 0; i < cuts && outage->finding[0] == '\0'; i++) {
        cut_power(outage);
    }
}

static void start(struct outage *outage, size_t write_stride)
{
    test_fresh_path(outage->path);
    test_fresh_path(outage->remains);
    outage->cuts_per_sync = sweep_is_full() ? 16 : 2;
    outage->write_stride = sweep_stride(write_stride);
    disk_watch(outage->path);
    disk_follow((struct disk_plan){.before_change = before_change, .context = outage});
    outage->store = scene_open(outage->path);
}

static void finish(struct outage *outage)
{
    tally_close(outage->store);
    disk_follow((struct disk_plan){0});
    for (int i = 0; i < 4; i++) {
        cut_power(outage);
    }
    ledger_destroy(outage->ledger);
    buffer_free(&outage->backup);
    print_message("%zu power cuts\n", outage->cuts);
}

static void write_and_reopen(struct outage *outage)
{
    scene_write(outage->ledger, outage->store, 0, STEP_KINDS);
    tally_close(outage->store);
    outage->store = scene_open(outage->path);
    scene_write(outage->ledger, outage->store, 1, 2 * STEP_KINDS);
}

static void power_cut_from_creation_to_close_loses_and_tears_nothing(void **state)
{
    struct outage outage = {.ledger = ledger_create(100)};
    start(&outage, 3);
    write_and_reopen(&outage);
    finish(&outage);
    assert_sound(outage.finding);
}

static void power_cut_while_a_close_stores_the_tail_loses_and_tears_nothing(void **state)
{
    struct outage outage = {.ledger = ledger_create(600)};
    start(&outage, 10);
    size_t cuts_per_sync = outage.cuts_per_sync;
    outage.cuts_per_sync = 0;
    scene_write(outage.ledger, outage.store, 0, STEP_KINDS);
    assert_int_equal(scene_newest_run(outage.path), 0);
    outage.cuts_per_sync = cuts_per_sync;
    finish(&outage);
    assert_int_equal(scene_newest_run(outage.path), 1);
    assert_sound(outage.finding);
}

static int ignore_synchronous(void *context, int action, const char *name, const char *value,
                              const char *database, const char *trigger)
{
    return action == SQLITE_PRAGMA && strcmp(name, "synchronous") == 0 ? SQLITE_IGNORE : SQLITE_OK;
}

static const char *planted_name;

/* Leaves out the sync of each commit, and no other. No kill could tell the difference. */
static int plant_missing_sync(sqlite3 *db, char **message, const void *api)
{
    if (strcmp(strrchr(sqlite3_db_filename(db, "main"), '/'), planted_name) != 0) {
        return SQLITE_OK;
    }
    sqlite3_exec(db, "PRAGMA synchronous = NORMAL", NULL, NULL, NULL);
    return sqlite3_set_authorizer(db, ignore_synchronous, NULL);
}

static void missing_sync_is_caught_losing_an_acknowledged_step(void **state)
{
    struct outage outage = {.ledger = ledger_create(100)};
    start(&outage, 3);
    tally_close(outage.store);
    planted_name = strrchr(outage.path, '/');
    sqlite3_auto_extension((void (*)(void))plant_missing_sync);
    outage.store = scene_open(outage.path);
    write_and_reopen(&outage);
    finish(&outage);
    sqlite3_reset_auto_extension();
    assert_contains(outage.finding, "lost");
}

static void power_cut_during_a_checkpoint_loses_and_tears_nothing(void **state)
{
    struct outage outage = {.ledger = ledger_create(1), .only_at_checkpoints = true};
    start(&outage, 5);
    size_t cuts_at_creation = outage.cuts;
    outage.changes_since_checkpoint = SIZE_MAX / 2;
    for (size_t writer = 0; writer < CHECKPOINT_WRITERS; writer++) {
        scene_write(outage.ledger, outage.store, writer, LEDGER_STEPS);
    }
    assert_true(outage.cuts > cuts_at_creation);
    finish(&outage);
    assert_sound(outage.finding);
}

/* The first sync is that of the log's header, and the second that of the stamp. */
static void die_at_the_commit_sync(void *context, bool is_sync, bool in_checkpoint)
{
    if (is_sync && ++*(int *)context == 3) {
        _exit(0);
    }
}

static void power_cut_keeps_an_unsynced_commit_of_a_dead_writer_once_it_was_read(void **state)
{
    struct outage outage = {.ledger = ledger_create(1)};
    start(&outage, SIZE_MAX);
    tally_close(outage.store);
    pid_t child = fork();
    if (child == 0) {
        disk_follow(
            (struct disk_plan){.before_change = die_at_the_commit_sync, .context = &(int){0}});
        _exit(1 + (int)ledger_step(outage.ledger, scene_open(outage.path), 0, STEP_GUARDED, NULL));
    }
    int ending = -1;
    waitpid(child, &ending, 0);
    assert_int_equal(ending, 0);
    disk_notice_writes();

    uint64_t head = 0;
    outage.store = scene_open(outage.path);
    assert_int_equal(tally_head(outage.store, &head, NULL), TALLY_OK);
    assert_int_equal(head, 1);
    outage.ledger->entries[0][STEP_GUARDED] = (struct entry){ACKNOWLEDGED, head};
    for (int i = 0; i < 16; i++) {
        cut_power(&outage);
    }
    finish(&outage);
    assert_sound(outage.finding);
}

static void power_cut_while_indexing_loses_and_tears_nothing(void **state)
{
    struct outage outage = {.ledger = ledger_create(INDEXED_BULK_EVENTS)};
    start(&outage, 25);
    size_t cuts_per_sync = outage.cuts_per_sync;
    for (size_t step = 0; step < 8 * STEP_KINDS; step++) {
        outage.cuts_per_sync =
            step % (2 * STEP_KINDS) == STEP_KINDS + STEP_BULK ? cuts_per_sync : 0;
        assert_int_equal(ledger_step(outage.ledger, outage.store, 0, step, NULL), TALLY_OK);
    }
    assert_true(scene_newest_run(outage.path) >
                store_sql(outage.path, "SELECT count(*) FROM runs"));
    tally_call call = TALLY_CALL();
    assert_ok(tally_check(outage.store, &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL, &call),
              call);
    finish(&outage);
    assert_sound(outage.finding);
}

#define THREADS 8

static void write_on_thread(void *context, size_t writer)
{
    struct outage *outage = context;
    for (size_t step = 0; step < STEP_KINDS; step++) {
        ledger_step(outage->ledger, outage->store, writer, step, NULL);
    }
}

static void power_cut_during_shared_commits_loses_and_tears_nothing(void **state)
{
    struct outage outage = {.ledger = ledger_create(10)};
    start(&outage, 5);
    test_run_threads(THREADS, write_on_thread, &outage);
    size_t acknowledged = outage.ledger->acknowledged;
    finish(&outage);
    assert_sound(outage.finding);
    assert_int_equal(acknowledged, THREADS * STEP_KINDS);
}

static void power_cut_during_an_import_never_passes_for_a_whole_store(void **state)
{
    struct outage outage = {.ledger = ledger_create(INDEXED_BULK_EVENTS)};
    outage.backup = scene_backup(outage.ledger, 3 * STEP_KINDS);
    start(&outage, 10);
    tally_call call = TALLY_CALL();
    assert_ok(scene_import(outage.store, buffer_slice(&outage.backup), &call), call);
    outage.imported = true;
    cut_power(&outage);
    finish(&outage);
    assert_sound(outage.finding);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_cut_from_creation_to_close_loses_and_tears_nothing),
        cmocka_unit_test(power_cut_while_a_close_stores_the_tail_loses_and_tears_nothing),
        cmocka_unit_test(missing_sync_is_caught_losing_an_acknowledged_step),
        cmocka_unit_test(power_cut_during_a_checkpoint_loses_and_tears_nothing),
        cmocka_unit_test(power_cut_keeps_an_unsynced_commit_of_a_dead_writer_once_it_was_read),
        cmocka_unit_test(power_cut_while_indexing_loses_and_tears_nothing),
        cmocka_unit_test(power_cut_during_shared_commits_loses_and_tears_nothing),
        cmocka_unit_test(power_cut_during_an_import_never_passes_for_a_whole_store),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
