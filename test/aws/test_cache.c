/* Threads that share credentials. test_credentials.py has the rules of when to refresh. */
#include "aws/credentials/cache.h"
#include "support/test.h"

#define THREADS 8
#define HOUR_US (3600 * SECOND_US)

/* A load holds on until every other thread has come to a wait or to its end. */
static struct scene {
    struct host host;
    struct credential_cache cache;
    int64_t wall_us;
    tally_status first_load;
    atomic_int loads;
    atomic_int settled;
    bool crowded;
    tally_status statuses[THREADS];
    uint64_t generations[THREADS];
    struct call calls[THREADS];
} scene;

static _Thread_local bool has_settled;

static void settle(void)
{
    scene.settled += !has_settled;
    has_settled = true;
}

static int64_t scene_wall_us(const struct host *host)
{
    return scene.wall_us;
}

static bool scene_wait(const struct host *host, struct parker *parker, int64_t until_us)
{
    settle();
    return host_system.wait(host, parker, until_us);
}

static tally_status load(void *context, struct arena *arena, struct credentials *credentials,
                         struct call *call)
{
    bool first = scene.loads++ == 0;
    while (scene.crowded && scene.settled < THREADS - 1) {
        host_system.wait(&host_system, &(struct parker){0}, call_now_us(call) + MILLISECOND_US);
    }
    if (first && scene.first_load != TALLY_OK) {
        return call_fail(call, scene.first_load, "the source failed");
    }
    *credentials = (struct credentials){"id", "secret", NULL, scene.wall_us + HOUR_US};
    return TALLY_OK;
}

static void get(void *context, size_t index)
{
    struct arena arena = {0};
    struct credentials credentials;
    call_init(&scene.calls[index], &scene.host, HOUR_US);
    scene.statuses[index] = credential_cache_get(&scene.cache, &arena, &credentials,
                                                 &scene.generations[index], &scene.calls[index]);
    arena_free(&arena);
    settle();
}

static void get_all_at_once(void)
{
    scene.crowded = true;
    scene.settled = 0;
    test_run_threads(THREADS, get, NULL);
}

static int count_of(tally_status status, uint64_t generation)
{
    int count = 0;
    for (size_t i = 0; i < THREADS; i++) {
        count += scene.statuses[i] == status && scene.generations[i] == generation;
    }
    return count;
}

static int set_up(void **state)
{
    scene = (struct scene){
        .host = host_system, .cache = {load, NULL, PTHREAD_MUTEX_INITIALIZER}, .wall_us = HOUR_US};
    scene.host.wall_us = scene_wall_us;
    scene.host.wait = scene_wait;
    return 0;
}

static int tear_down(void **state)
{
    credential_cache_free(&scene.cache);
    return 0;
}

static void one_load_serves_all_who_wait(void **state)
{
    get_all_at_once();
    assert_int_equal(scene.loads, 1);
    assert_int_equal(count_of(TALLY_OK, 1), THREADS);
}

static void a_failure_of_the_source_reaches_all_who_wait(void **state)
{
    scene.first_load = TALLY_IO;
    get_all_at_once();
    assert_int_equal(scene.loads, 1);
    assert_int_equal(count_of(TALLY_IO, 0), THREADS);
    for (size_t i = 0; i < THREADS; i++) {
        assert_string_equal(scene.calls[i].message, "the source failed");
    }
}

static void a_cancelled_loader_leaves_the_load_to_another(void **state)
{
    scene.first_load = TALLY_CANCELLED;
    get_all_at_once();
    assert_int_equal(scene.loads, 2);
    assert_int_equal(count_of(TALLY_CANCELLED, 0), 1);
    assert_int_equal(count_of(TALLY_OK, 1), THREADS - 1);
}

static void an_early_refresh_holds_up_nobody_else(void **state)
{
    get(NULL, 0);
    scene.wall_us += HOUR_US - 600 * SECOND_US;
    get_all_at_once();
    assert_int_equal(count_of(TALLY_OK, 1), THREADS - 1);
    assert_int_equal(count_of(TALLY_OK, 2), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(one_load_serves_all_who_wait),
        TEST(a_failure_of_the_source_reaches_all_who_wait),
        TEST(a_cancelled_loader_leaves_the_load_to_another),
        TEST(an_early_refresh_holds_up_nobody_else),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
