/* A continuation whose first allocation fails, then its second, and so on: so it stops at every
 * step of the embedded engine's one transaction. It must leak nothing, and leave the copy whole. */
#include <openssl/crypto.h>

#include "faults/heap.h"
#include "faults/scene.h"

static tally_call call;

static void write_day(tally_store *store, const char *day, const char *deleted)
{
    tally_command command = {&(tally_event){day, &day, 1}, 1, NULL};
    assert_ok(tally_append(store, &command, 1, NULL, NULL, &call), call);
    assert_ok(
        tally_counter_add(store, day, 1, &TALLY_COUNTER_OPTIONS(.key = "k"), &(int64_t){0}, &call),
        call);
    assert_ok(tally_counter_delete(store, deleted, &call), call);
}

static bool holds(tally_store *store, const struct buffer *export)
{
    struct buffer actual = {0};
    assert_ok(scene_export(store, &actual, &call), call);
    bool same =
        actual.size == export->size && memcmp(actual.bytes, export->bytes, actual.size) == 0;
    buffer_free(&actual);
    return same;
}

static void lack_of_memory_leaves_the_copy_as_it_was_or_continued(void **state)
{
    struct buffer monday = {0};
    struct buffer tuesday = {0};
    struct buffer link = {0};
    call = TALLY_CALL();
    tally_store *original = scene_open("memory:");
    write_day(original, "monday", "none");
    assert_ok(scene_export(original, &monday, &call), call);
    write_day(original, "tuesday", "monday");
    assert_ok(scene_export(original, &tuesday, &call), call);
    assert_ok(tally_export_part(original, &TALLY_EXPORT_OPTIONS(.has_after = true, .after = 1),
                                test_write_to_buffer, &link, NULL, &call),
              call);
    tally_close(original);

    /* In round 0 nothing fails, and libraries allocate what they keep. */
    bool failed = true;
    for (uint64_t nth = 0; failed || nth == 1; nth++) {
        int64_t blocks = heap_blocks();
        tally_store *copy = scene_open("memory:");
        assert_ok(scene_import(copy, buffer_slice(&monday), &call), call);
        heap_fail(HEAP_OWN, nth);
        tally_status status = scene_import(copy, buffer_slice(&link), &call);
        failed = heap_mend();
        assert_true(nth != 1 || failed);
        bool committed = status == TALLY_OK || status == TALLY_OUTCOME_UNKNOWN;
        assert_true(committed || status == TALLY_NO_MEMORY);
        assert_true(holds(copy, committed ? &tuesday : &monday));
        assert_ok(scene_import(copy, buffer_slice(&link), &call), call);
        assert_true(holds(copy, &tuesday));
        assert_ok(tally_check(copy, NULL, NULL, &call), call);
        tally_close(copy);
        OPENSSL_thread_stop();
        assert_true(nth == 0 || heap_blocks() == blocks);
    }
    buffer_free(&monday);
    buffer_free(&tuesday);
    buffer_free(&link);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lack_of_memory_leaves_the_copy_as_it_was_or_continued)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
