#include "base/group.h"

#include <unistd.h>

#include "support/test.h"

#define THREADS 12
#define JOBS_EACH 150

struct job {
    struct group_job job;
    unsigned times_done;
};

struct crowd {
    struct group group;
    unsigned max_leaders;
    atomic_uint leaders;
    atomic_uint done;
    atomic_uint withdrawn;
    atomic_uint faults;
};

/* Takes a few jobs, and gives some of them back. */
static void lead(struct crowd *crowd, uint64_t *random)
{
    crowd->faults += ++crowd->leaders > crowd->max_leaders;
    usleep(50);
    struct group_job *taken[3];
    size_t count = 0;
    while (count < COUNT_OF(taken) &&
           (taken[count] = group_take_if(&crowd->group, NULL, NULL)) != NULL) {
        count++;
    }
    crowd->leaders--;
    group_leave(&crowd->group);
    for (size_t i = 0; i < count; i++) {
        if (test_random_below(random, 3) == 0) {
            group_give_back(&crowd->group, taken[i]);
        } else {
            CONTAINER_OF(taken[i], struct job, job)->times_done++;
            group_finish(&crowd->group, taken[i], TALLY_DECLINED);
        }
    }
}

/* Every other thread runs out of patience at about the moment that its job is taken. */
static void submit_jobs(void *context, size_t index)
{
    struct crowd *crowd = context;
    uint64_t random = index;
    for (int i = 0; i < JOBS_EACH; i++) {
        struct call call;
        call_init(&call, &host_system,
                  index % 2 == 0 ? 60 * SECOND_US : (int64_t)test_random_below(&random, 300));
        struct job job = {0};
        tally_status status = group_join(&crowd->group, &job.job, &call);
        if (job.job.leads) {
            lead(crowd, &random);
        }
        crowd->done += status == TALLY_DECLINED;
        crowd->withdrawn += status == TALLY_BUSY;
        crowd->faults += job.times_done != (status == TALLY_DECLINED) ||
                         job.job.leads != (status == TALLY_OK) ||
                         (status == TALLY_BUSY && index % 2 == 0);
    }
}

static void job_leads_or_is_done_once_or_is_withdrawn_undone(void **state)
{
    for (unsigned leaders = 1; leaders <= 2; leaders++) {
        struct crowd crowd = {.max_leaders = leaders};
        group_init(&crowd.group, &host_system, leaders);
        test_run_threads(THREADS, submit_jobs, &crowd);
        assert_int_equal(crowd.faults, 0);
        assert_true(crowd.done > 0 && crowd.withdrawn > 0);
        assert_int_equal(crowd.group.free_leads, leaders);
        group_destroy(&crowd.group);
    }
}

static bool at_once(void *context)
{
    return true;
}

static void queued_job_that_times_out_or_is_cancelled_leaves_the_queue(void **state)
{
    struct group group;
    group_init(&group, &host_system, 1);
    struct call call;
    call_init(&call, &host_system, MILLISECOND_US);
    struct group_job leader;
    struct group_job follower;
    assert_ok(group_join(&group, &leader, &call), call);
    assert_status(group_join(&group, &follower, &call), TALLY_BUSY, call);
    assert_contains(call.message, "timed out after 1 ms");
    call.cancelled = at_once;
    assert_status(group_join(&group, &follower, &call), TALLY_CANCELLED, call);
    assert_null(group_take_if(&group, NULL, NULL));
    group_leave(&group);
    group_destroy(&group);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(job_leads_or_is_done_once_or_is_withdrawn_undone),
        cmocka_unit_test(queued_job_that_times_out_or_is_cancelled_leaves_the_queue),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
