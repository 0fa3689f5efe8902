/* The seeds that every test run replays. */
#include <inttypes.h>

#include "sim/run/simulate.h"
#include "support/test.h"

#ifdef __SANITIZE_ADDRESS__
#define FIXED_SEEDS 300
#else
#define FIXED_SEEDS 600
#endif

static struct activity run_seeds(uint64_t first, uint64_t count)
{
    struct activity activity = {0};
    for (uint64_t seed = first; seed < first + count; seed++) {
        const char *violation = simulate(seed, NULL, &activity);
        if (violation != NULL) {
            fail_msg("seed %" PRIu64 ": %s", seed, violation);
        }
    }
    return activity;
}

static void the_fixed_seeds_pass_and_meet_every_fault(void **state)
{
    struct activity activity = run_seeds(1, FIXED_SEEDS);
    for (enum fault fault = 0; fault < FAULT_COUNT; fault++) {
        assert_true(activity.strikes[fault] > 0);
    }
    const tally_status expected[] = {TALLY_OK, TALLY_CONFLICT,  TALLY_BUSY,
                                     TALLY_IO, TALLY_CANCELLED, TALLY_OUTCOME_UNKNOWN};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_true(activity.statuses[expected[i]] > 0);
    }
    assert_true(activity.statuses[TALLY_OK] > 4 * activity.statuses[TALLY_BUSY]);
}

static void a_seed_replays_exactly(void **state)
{
    uint64_t digest = run_seeds(1, 20).digest;
    assert_int_not_equal(run_seeds(21, 20).digest, digest);
    assert_int_equal(run_seeds(11, 10).digest + run_seeds(1, 10).digest, digest);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fixed_seeds_pass_and_meet_every_fault),
        cmocka_unit_test(a_seed_replays_exactly),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
