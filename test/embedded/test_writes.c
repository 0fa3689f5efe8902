/* What a commit writes to the store's files. */
#include <sys/stat.h>

#include "embedded/accidents.h"

static size_t wal_file_bytes(void)
{
    struct stat info;
    assert_int_equal(stat(text("%s-wal", store_url()), &info), 0);
    return (size_t)info.st_size;
}

static void append_sized(size_t count, size_t payload_bytes)
{
    tally_event *events = ARRAY(tally_event, count);
    events[0] = *event("A x");
    set_bytes(&events[0], payload_bytes);
    for (size_t i = 1; i < count; i++) {
        events[i] = events[0];
    }
    OK(tally_append(store, &(tally_command){events, count}, 1, NULL, NULL, &call));
}

CLAIM(wal_grows_in_few_steps_and_to_little_more_than_twice_its_frames)
{
    size_t steps = 0;
    size_t size = 0;
    for (size_t i = 0; i < 150; i++) {
        append("A x");
        steps += wal_file_bytes() != size;
        size = wal_file_bytes();
        assert_true(size <= 2 * store_wal_bytes(store_url()) + FRAME_BYTES);
    }
    assert_in_range(steps, 1, 10);
}

CLAIM(wal_grows_by_no_zeros_for_a_large_commit_or_a_short_life)
{
    reopen();
    append("A x");
    assert_int_equal(wal_file_bytes(), store_wal_bytes(store_url()));
    append_sized(500, 1000);
    append_sized(200, 1000);
    assert_int_equal(wal_file_bytes(), store_wal_bytes(store_url()));
}

CLAIM(commits_of_just_over_a_page_leave_no_page_half_empty)
{
    int64_t before = store_sql(store_url(), "PRAGMA page_count");
    for (size_t i = 0; i < 40; i++) {
        append_sized(16, 280);
    }
    int64_t bytes = store_sql(store_url(), "SELECT sum(length(chunk)) FROM log");
    int64_t pages = store_sql(store_url(), "PRAGMA page_count") - before;
    assert_true(pages * 4096 < bytes + bytes / 8);
    OK(tally_check(store, NULL, NULL, &call));
}
