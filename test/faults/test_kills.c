/* Writers in processes of their own are killed at random moments, on the real disk. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/scene.h"

#define PROCESSES 2
#define THREADS 2

struct crew {
    struct ledger *ledger;
    tally_store *store;
    size_t first_writer;
};

/* A writer fails only by being killed. */
static void write_all_steps(void *context, size_t index)
{
    const struct crew *crew = context;
    tally_call call = TALLY_CALL();
    for (size_t step = 0; step < LEDGER_STEPS; step++) {
        if (ledger_step(crew->ledger, crew->store, crew->first_writer + index, step, &call) !=
            TALLY_OK) {
            print_error("%s\n", call.message);
            _exit(1);
        }
    }
}

/* In the child, gives 0. */
static pid_t start_child(void)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    return child;
}

static pid_t start_crew(struct ledger *ledger, const char *path, size_t first_writer)
{
    pid_t child = start_child();
    if (child == 0) {
        struct crew crew = {ledger, NULL, first_writer};
        if (tally_open(path, NULL, &crew.store, NULL) != TALLY_OK) {
            _exit(1);
        }
        test_run_threads(THREADS, write_all_steps, &crew);
        _exit(0);
    }
    return child;
}

/* Says whether the child was still at work. */
static bool kill_child(pid_t child)
{
    int ending = 0;
    kill(child, SIGKILL);
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(ending == 0 || (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL));
    return ending != 0;
}

static bool has_ended(pid_t child)
{
    siginfo_t info = {0};
    waitid(P_PID, (id_t)child, &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid == child;
}

/* Kills follow progress rather than the clock, so that a loaded machine tests as much. */
static void await_steps(const struct ledger *ledger, pid_t child, uint64_t *random)
{
    size_t goal =
        ledger->acknowledged + test_random_below(random, 4) * test_random_below(random, 8);
    while (ledger->acknowledged < goal && !has_ended(child)) {
        usleep(500);
    }
    usleep((useconds_t)test_random_below(random, 3000));
}

/* Keyed appends whose writer died are repeated, as their users would. */
static void retry_keyed_steps(struct ledger *ledger, tally_store *store)
{
    tally_call call = TALLY_CALL();
    for (size_t writer = 0; writer < LEDGER_WRITERS; writer++) {
        for (size_t step = STEP_KEYED; step < LEDGER_STEPS; step += STEP_KINDS) {
            if (ledger->entries[writer][step].fate == UNKNOWN_OUTCOME) {
                assert_ok(ledger_step(ledger, store, writer, step, &call), call);
            }
        }
    }
}

static void kill_crews(uint64_t seed, size_t bulk_events, size_t at_once)
{
    char path[TEST_PATH_BYTES];
    test_fresh_path(path);
    struct ledger *ledger = ledger_create(bulk_events);
    pid_t children[PROCESSES] = {0};
    for (size_t crew = 0; crew < LEDGER_WRITERS / THREADS / 2; crew++) {
        pid_t *child = &children[crew % at_once];
        if (*child != 0) {
            await_steps(ledger, *child, &seed);
            kill_child(*child);
        }
        *child = start_crew(ledger, path, crew * THREADS);
    }
    for (size_t i = 0; i < at_once; i++) {
        kill_child(children[i]);
    }
    tally_store *store = scene_open(path);
    assert_sound(ledger_audit(ledger, store));
    retry_keyed_steps(ledger, store);
    assert_sound(ledger_audit(ledger, store));
    assert_true(ledger->acknowledged > 0);
    tally_close(store);
    store_remove(path);
    ledger_destroy(ledger);
}

static uint64_t rounds(void)
{
    return sweep_is_full() ? 50 : 1;
}

static void kill_of_the_only_process_loses_and_tears_nothing(void **state)
{
    for (uint64_t seed = 0; seed < rounds(); seed++) {
        kill_crews(seed, INDEXED_BULK_EVENTS, 1);
    }
}

static void kill_beside_a_live_process_loses_and_tears_nothing(void **state)
{
    for (uint64_t seed = 0; seed < rounds(); seed++) {
        kill_crews(seed, 10, PROCESSES);
        kill_crews(seed, INDEXED_BULK_EVENTS, PROCESSES);
    }
}

static void kill_during_an_import_never_passes_for_a_whole_store(void **state)
{
    struct ledger *ledger = ledger_create(INDEXED_BULK_EVENTS);
    struct buffer backup = scene_backup(ledger, 3 * STEP_KINDS);
    char path[TEST_PATH_BYTES];
    test_fresh_path(path);
    for (uint64_t seed = 0; seed < 6 * rounds(); seed++) {
        pid_t child = start_child();
        if (child == 0) {
            _exit((int)scene_import(scene_open(path), buffer_slice(&backup), NULL));
        }
        usleep((useconds_t)test_random_below(&(uint64_t){seed}, 50000));
        bool acknowledged = !kill_child(child);
        assert_sound(scene_audit_import(ledger, path, buffer_slice(&backup), acknowledged));
        store_remove(path);
    }
    buffer_free(&backup);
    ledger_destroy(ledger);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kill_of_the_only_process_loses_and_tears_nothing),
        cmocka_unit_test(kill_beside_a_live_process_loses_and_tears_nothing),
        cmocka_unit_test(kill_during_an_import_never_passes_for_a_whole_store),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
