/* An erasure loses the power before each write and sync, or its Nth allocation. It must then have
 * done nothing, or be finished by a recovery. */
#include "core/store.h"
#include "faults/disk.h"
#include "faults/heap.h"
#include "faults/scene.h"

#define EVENTS 600 /* enough for a closing handle to store a run */
#define OWN_EVENTS 40
#define MOST_CUTS 512
#define SECRET "analytical"

static const char *const own_tags[] = {"ada", "all"};
static const tally_query_item own = {.tags = own_tags, .tag_count = 1};

/* A host whose waits take no time, since an erasure waits for readers and here are none. */
static int64_t skipped_us;

static int64_t skipping_now_us(const struct host *host)
{
    return host_system.now_us(&host_system) + skipped_us;
}

static bool skip_wait(const struct host *host, struct parker *parker, int64_t until_us)
{
    skipped_us += GREATER(until_us - skipping_now_us(host), 0);
    return host_system.wait(&host_system, parker, 0);
}

static tally_store *open_at(const char *path)
{
    static struct host host;
    host = host_system;
    host.now_us = skipping_now_us;
    host.wait = skip_wait;
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    assert_ok(store_open_on(&host, path, &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call),
              call);
    return store;
}

/* It has been upgraded, so the erasure also writes the file anew. */
static void make_store(char path[TEST_PATH_BYTES])
{
    static const char data[] = "{\"e\":\"" SECRET "\",\"k\":1}";
    static tally_event events[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        bool is_own = i % (EVENTS / OWN_EVENTS) == 1;
        events[i] = (tally_event){"A", own_tags + !is_own, 1U + is_own, is_own ? data : NULL,
                                  is_own ? strlen(data) : 0};
    }
    tally_call call = TALLY_CALL();
    test_fresh_path(path);
    tally_store *store = open_at(path);
    assert_ok(tally_append(store, &(tally_command){events, EVENTS}, 1,
                           &TALLY_APPEND_OPTIONS(.key = "k"), NULL, &call),
              call);
    tally_close(store);
    store_sql(path,
              "ALTER TABLE log RENAME state TO tip; DROP TABLE entries; PRAGMA user_version = 1");
    tally_close(open_at(path));
}

static tally_status erase(tally_store *store, bool yes, tally_erasure_report *report,
                          tally_call *call)
{
    const char *field = "/data/e";
    return tally_erase(store,
                       &TALLY_ERASURE(.query = {&own, 1}, .fields = &field, .field_count = 1,
                                      .untag = own_tags, .untag_count = 1, .yes = yes),
                       report, call);
}

/* Whether the erasure has taken place. */
static bool recover_and_audit(tally_store *store)
{
    tally_call call = TALLY_CALL();
    tally_check_report checked;
    tally_erasure_report left;
    struct buffer export = {0};
    assert_ok(tally_recover(store, NULL, &call), call);
    assert_ok(tally_check(store, NULL, &checked, &call), call);
    assert_ok(erase(store, false, &left, &call), call);
    assert_ok(scene_export(store, &export, &call), call);
    bool erased = checked.events == EVENTS + 1;
    assert_int_equal(checked.events, EVENTS + erased);
    assert_int_equal(left.matched, erased ? 0 : OWN_EVENTS);
    assert_int_equal(strstr(buffer_text(&export), SECRET) == NULL, erased);
    assert_int_equal(strstr(buffer_text(&export), "\"seal\":\"AAAAAAAAAAAA") != NULL, erased);
    buffer_free(&export);
    return erased;
}

static char remains[MOST_CUTS][TEST_PATH_BYTES];
static size_t cuts;

static void cut_power(void *changes, bool is_sync, bool in_checkpoint)
{
    if (is_sync || ++*(size_t *)changes % sweep_stride(7) == 0) {
        assert(cuts < MOST_CUTS);
        test_fresh_path(remains[cuts]);
        disk_cut_power(remains[cuts], cuts);
        cuts++;
    }
}

static void power_cut_leaves_an_erasure_undone_or_ready_to_be_finished(void **state)
{
    char path[TEST_PATH_BYTES];
    tally_call call = TALLY_CALL();
    make_store(path);
    disk_watch(path);
    tally_store *store = open_at(path);
    disk_follow((struct disk_plan){.before_change = cut_power, .context = &(size_t){0}});
    assert_ok(erase(store, true, NULL, &call), call);
    cut_power(NULL, true, false);
    disk_follow((struct disk_plan){0});
    tally_close(store);

    size_t erased = 0;
    for (size_t i = 0; i < cuts; i++) {
        store = open_at(remains[i]);
        bool is_erased = recover_and_audit(store);
        assert_true(is_erased || i + 1 < cuts);
        erased += is_erased;
        tally_close(store);
        store_remove(remains[i]);
    }
    assert_in_range(erased, 1, cuts - 1);
}

static void lack_of_memory_leaves_an_erasure_undone_or_says_that_it_may_not_be(void **state)
{
    char original[TEST_PATH_BYTES];
    char path[TEST_PATH_BYTES];
    make_store(original);
    test_fresh_path(path);
    bool failed = true;
    for (uint64_t nth = 1; failed; nth += sweep_stride(37)) {
        tally_call call = TALLY_CALL();
        store_copy(original, path);
        int64_t blocks = heap_blocks();
        tally_store *store = open_at(path);
        heap_fail(HEAP_ANY, nth);
        tally_status status = erase(store, true, NULL, &call);
        failed = heap_mend();
        bool explained = strstr(call.message, "memory") != NULL ||
                         strstr(call.message, "open the store again") != NULL; /* after a commit */
        if (status != TALLY_OK && !(failed && explained)) {
            fail_msg("allocation %zu: %s: %s", (size_t)nth, tally_status_name(status),
                     call.message);
        }
        tally_close(store);
        assert_int_equal(heap_blocks(), blocks);
        store = open_at(path);
        bool erased = recover_and_audit(store);
        assert_true(status == TALLY_OUTCOME_UNKNOWN || erased == (status == TALLY_OK));
        tally_close(store);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(power_cut_leaves_an_erasure_undone_or_ready_to_be_finished),
        cmocka_unit_test(lack_of_memory_leaves_an_erasure_undone_or_says_that_it_may_not_be),
    };
    disk_install();
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
