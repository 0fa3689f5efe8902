/* Faults that strike while threads share commits: each thread must be told the truth about its own
 * write, whoever performed it. */
#include <pthread.h>
#include <unistd.h>

#include "faults/disk.h"
#include "faults/heap.h"
#include "faults/scene.h"

#define THREADS 8

struct crowd {
    struct ledger *ledger;
    tally_store *store;
    pthread_barrier_t all_here;
    uint64_t failing_allocation; /* or 0 */
    atomic_size_t syncs;
};

static void write_steps(void *context, size_t writer)
{
    struct crowd *crowd = context;
    pthread_barrier_wait(&crowd->all_here);
    if (writer == 0) {
        heap_fail(HEAP_ANY, crowd->failing_allocation);
    }
    for (size_t step = 0; step < STEP_KINDS; step++) {
        ledger_step(crowd->ledger, crowd->store, writer, step, NULL);
    }
    pthread_barrier_wait(&crowd->all_here);
}

/* The other threads queue up meanwhile. */
static void take_time_to_sync(void *context, bool is_sync, bool in_checkpoint)
{
    if (is_sync) {
        ((struct crowd *)context)->syncs++;
        usleep(200);
    }
}

/* Returns the number of steps that were not acknowledged. */
static size_t write_in_a_crowd(struct crowd *crowd, enum disk_fault fault, uint64_t nth)
{
    char path[TEST_PATH_BYTES];
    char remains[TEST_PATH_BYTES];
    test_fresh_path(path);
    test_fresh_path(remains);
    disk_watch(path);
    crowd->ledger = ledger_create(10);
    crowd->store = scene_open(path);
    pthread_barrier_init(&crowd->all_here, NULL, THREADS);
    disk_follow((struct disk_plan){fault, nth, .wal_only = true, .spares_zeros = true,
                                   .before_change = take_time_to_sync, .context = crowd});
    test_run_threads(THREADS, write_steps, crowd);
    heap_mend();
    disk_follow((struct disk_plan){0});

    assert_sound(ledger_audit(crowd->ledger, crowd->store));
    disk_cut_power(remains, nth + crowd->failing_allocation);
    assert_sound(ledger_audit_path(crowd->ledger, remains));
    size_t failed = THREADS * STEP_KINDS - crowd->ledger->acknowledged;
    tally_close(crowd->store);
    ledger_destroy(crowd->ledger);
    store_remove(path);
    store_remove(remains);
    return failed;
}

static void threads_share_syncs(void **state)
{
    struct crowd crowd = {0};
    assert_int_equal(write_in_a_crowd(&crowd, DISK_SOUND, 0), 0);
    assert_in_range(crowd.syncs, 1, THREADS * STEP_KINDS - 1);
}

static void failed_write_refuses_all_who_shared_its_commit(void **state)
{
    /* Each stream is a commit of its own, and so is each of one thread's other steps. */
    for (uint64_t nth = 1; nth < THREADS + STEP_KINDS; nth++) {
        assert_in_range(write_in_a_crowd(&(struct crowd){0}, DISK_BAD_WRITE, nth), 1, THREADS);
    }
}

static void failed_sync_is_acknowledged_to_nobody(void **state)
{
    for (uint64_t nth = 1; nth < THREADS; nth++) {
        assert_true(write_in_a_crowd(&(struct crowd){0}, DISK_BAD_SYNC, nth) > 0);
    }
}

static void lack_of_memory_for_one_write_corrupts_none_of_its_neighbours(void **state)
{
    size_t failed = 0;
    for (uint64_t nth = 1; nth < 600; nth += sweep_stride(17)) {
        failed += write_in_a_crowd(&(struct crowd){.failing_allocation = nth}, DISK_SOUND, 0);
    }
    assert_true(failed > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_syncs),
        cmocka_unit_test(failed_write_refuses_all_who_shared_its_commit),
        cmocka_unit_test(failed_sync_is_acknowledged_to_nobody),
        cmocka_unit_test(lack_of_memory_for_one_write_corrupts_none_of_its_neighbours),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
