/* The first write, sync or read fails, then in a new store the second, and so on until a workload
 * gets through. Whatever a call said must hold on the same handle, after a power cut, and after the
 * disk has recovered and more has been written. */
#include <signal.h>
#include <sys/resource.h>

#include "faults/disk.h"
#include "faults/scene.h"

struct trial {
    struct disk_plan plan;
    char path[TEST_PATH_BYTES];
    char remains[TEST_PATH_BYTES];
    struct ledger *ledger;
    tally_store *store;
    tally_call call;
};

struct workload {
    size_t bulk_events;
    void (*prepare)(struct trial *trial); /* optional; the disk is still sound */
    void (*run)(struct trial *trial);
};

/* A failing disk must not be reported as damage, a conflict or bad input. */
static void expect(struct trial *trial, tally_status status)
{
    bool sync_may_fail = trial->plan.fault == DISK_BAD_SYNC;
    if (status != TALLY_OK && !(status == TALLY_OUTCOME_UNKNOWN && sync_may_fail)) {
        assert_status(status, TALLY_IO, trial->call);
    }
}

static void take_steps(struct trial *trial, size_t writer, size_t count)
{
    if (trial->store == NULL) {
        expect(trial, tally_open(trial->path, NULL, &trial->store, &trial->call));
    }
    for (size_t step = 0; trial->store != NULL && step < count; step++) {
        tally_status status = ledger_step(trial->ledger, trial->store, writer, step, &trial->call);

        /* After failed appends, the log may be shorter than the checkpoint. */
        bool is_past_head = status == TALLY_INVALID && step % STEP_KINDS == STEP_CHECKPOINT &&
                            strstr(trial->call.message, "last position") != NULL;
        expect(trial, is_past_head ? TALLY_OK : status);
    }
}

static void close_store(struct trial *trial)
{
    tally_close(trial->store);
    trial->store = NULL;
}

static void assert_holds(const struct trial *trial, const char *moment, const char *finding)
{
    if (finding[0] != '\0') {
        fail_msg("failure %zu, %s: %s", (size_t)trial->plan.nth, moment, finding);
    }
}

static void audit_after_power_cut(struct trial *trial, const char *moment)
{
    disk_cut_power(trial->remains, trial->plan.nth);
    assert_holds(trial, moment, ledger_audit_path(trial->ledger, trial->remains));
}

/* Returns whether the fault struck. */
static bool try_fault(struct trial *trial, const struct workload *workload)
{
    trial->ledger = ledger_create(workload->bulk_events);
    store_remove(trial->path);
    disk_watch(trial->path);
    if (workload->prepare != NULL) {
        workload->prepare(trial);
    }
    disk_follow(trial->plan);
    workload->run(trial);
    bool struck = disk_has_failed();
    audit_after_power_cut(trial, "power cut");

    disk_follow((struct disk_plan){0});
    if (trial->plan.fault == DISK_BAD_SYNC) {
        close_store(trial); /* the one failure that a handle does not outlive */
    }
    trial->store = trial->store == NULL ? scene_open(trial->path) : trial->store;
    scene_write(trial->ledger, trial->store, LEDGER_WRITERS - 1, STEP_BULK);
    assert_holds(trial, "recovered", ledger_audit(trial->ledger, trial->store));
    audit_after_power_cut(trial, "power cut after the recovery");
    close_store(trial);
    ledger_destroy(trial->ledger);
    return struck;
}

static void sweep(struct disk_plan plan, const struct workload *workload, size_t stride)
{
    struct trial trial = {.plan = plan, .call = TALLY_CALL()};
    test_fresh_path(trial.path);
    test_fresh_path(trial.remains);
    size_t failures = 0;
    for (trial.plan.nth = 1; try_fault(&trial, workload); trial.plan.nth += sweep_stride(stride)) {
        failures++;
    }
    assert_true(failures > 0);
    print_message("%zu failures\n", failures);
}

static void write_and_reopen(struct trial *trial)
{
    take_steps(trial, 0, STEP_KINDS);
    close_store(trial);
    take_steps(trial, 1, STEP_KINDS);
}

static const struct workload short_life = {100, NULL, write_and_reopen};

static void failed_write_refuses_its_call_and_harms_nothing(void **state)
{
    sweep((struct disk_plan){DISK_BAD_WRITE}, &short_life, 2);
}

static void failed_sync_leaves_its_call_unknown_and_harms_nothing(void **state)
{
    sweep((struct disk_plan){DISK_BAD_SYNC}, &short_life, 1);
}

static void failed_read_refuses_its_call_and_harms_nothing(void **state)
{
    sweep((struct disk_plan){DISK_BAD_READ}, &short_life, 1);
}

static void full_disk_refuses_writes_until_there_is_room_again(void **state)
{
    sweep((struct disk_plan){DISK_FULL}, &short_life, 2);
}

static void dead_disk_loses_nothing_that_was_acknowledged(void **state)
{
    sweep((struct disk_plan){DISK_DEAD}, &short_life, 3);
}

static void create(struct trial *trial)
{
    take_steps(trial, 0, 0);
}

/* The process dies right after each call, before another commit can overwrite what that left. */
static void write_and_die(struct trial *trial)
{
    for (size_t step = STEP_GUARDED; step <= STEP_KEYED && !disk_has_failed(); step++) {
        expect(trial, ledger_step(trial->ledger, trial->store, 0, step, &trial->call));
    }
    store_copy(trial->path, trial->remains);
    assert_holds(trial, "kill", ledger_audit_path(trial->ledger, trial->remains));
}

static void failed_write_that_lands_is_found_by_no_recovery(void **state)
{
    sweep((struct disk_plan){DISK_LANDED_WRITE}, &(struct workload){1, create, write_and_die}, 1);
}

/* On a dead disk a close changes nothing, so the next open finds what a kill would have left: a
 * whole commit that the kernel shows and will never write. */
static void failed_sync_and_a_kill_leave_nothing_that_a_power_cut_takes_back(void **state)
{
    struct trial trial = {.ledger = ledger_create(1), .call = TALLY_CALL()};
    test_fresh_path(trial.path);
    test_fresh_path(trial.remains);
    disk_watch(trial.path);
    create(&trial);
    disk_follow((struct disk_plan){DISK_BAD_SYNC, 1});
    assert_int_equal(ledger_step(trial.ledger, trial.store, 0, STEP_GUARDED, NULL),
                     TALLY_OUTCOME_UNKNOWN);
    disk_follow((struct disk_plan){DISK_DEAD, 0});
    close_store(&trial);

    disk_follow((struct disk_plan){0});
    uint64_t head = 0;
    trial.store = scene_open(trial.path);
    assert_int_equal(tally_head(trial.store, &head, NULL), TALLY_OK);
    assert_int_equal(head, 1);
    scene_write(trial.ledger, trial.store, 1, STEP_CHECKPOINT);
    audit_after_power_cut(&trial, "power cut");
    close_store(&trial);
    ledger_destroy(trial.ledger);
}

static void take_first_bulk(struct trial *trial)
{
    take_steps(trial, 0, STEP_KINDS);
}

static void take_second_bulk(struct trial *trial)
{
    take_steps(trial, 1, STEP_KINDS);
    assert_true(disk_has_failed() || store_sql(trial->path, "SELECT count(*) FROM runs") > 0);
}

static void failure_while_indexing_leaves_index_and_log_in_step(void **state)
{
    const struct workload indexing = {INDEXED_BULK_EVENTS, take_first_bulk, take_second_bulk};
    sweep((struct disk_plan){DISK_BAD_WRITE}, &indexing, 7);
}

static void reach_a_checkpoint(struct trial *trial)
{
    for (size_t writer = 0; writer < CHECKPOINT_WRITERS; writer++) {
        take_steps(trial, writer, LEDGER_STEPS);
    }
    assert_int_equal(trial->ledger->acknowledged, CHECKPOINT_WRITERS * LEDGER_STEPS);
}

static void failed_checkpoint_fails_no_call_and_loses_nothing(void **state)
{
    const struct workload long_life = {1, create, reach_a_checkpoint};
    sweep((struct disk_plan){DISK_BAD_SYNC, .checkpoints_only = true}, &long_life, 1);
    sweep((struct disk_plan){DISK_BAD_WRITE, .checkpoints_only = true}, &long_life, 40);
    sweep((struct disk_plan){DISK_FULL, .checkpoints_only = true}, &long_life, 40);
}

/* The kernel's own refusal, which also meets the shared memory and the temporary files. */
static void limit_on_file_size_refuses_writes_until_it_is_lifted(void **state)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    for (rlim_t size = KIB; size < 256 * KIB; size += size / 2) {
        struct trial trial = {.ledger = ledger_create(100), .call = TALLY_CALL()};
        test_fresh_path(trial.path);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){size, usual.rlim_max});
        take_steps(&trial, 0, 4 * STEP_KINDS);
        close_store(&trial);
        setrlimit(RLIMIT_FSIZE, &usual);
        assert_true(trial.ledger->acknowledged < 4 * STEP_KINDS);

        trial.store = scene_open(trial.path);
        scene_write(trial.ledger, trial.store, 1, STEP_KINDS);
        assert_sound(ledger_audit(trial.ledger, trial.store));
        close_store(&trial);
        ledger_destroy(trial.ledger);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(failed_write_refuses_its_call_and_harms_nothing),
        cmocka_unit_test(failed_sync_leaves_its_call_unknown_and_harms_nothing),
        cmocka_unit_test(failed_read_refuses_its_call_and_harms_nothing),
        cmocka_unit_test(full_disk_refuses_writes_until_there_is_room_again),
        cmocka_unit_test(dead_disk_loses_nothing_that_was_acknowledged),
        cmocka_unit_test(failed_write_that_lands_is_found_by_no_recovery),
        cmocka_unit_test(failed_sync_and_a_kill_leave_nothing_that_a_power_cut_takes_back),
        cmocka_unit_test(failure_while_indexing_leaves_index_and_log_in_step),
        cmocka_unit_test(failed_checkpoint_fails_no_call_and_loses_nothing),
        cmocka_unit_test(limit_on_file_size_refuses_writes_until_it_is_lifted),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
