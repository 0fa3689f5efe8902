/* Erasures in stored runs and in the file's pages. */
#include "format/term.h"
#include "support/files.h"

/* These declare `call`, a name that the library has for parameters. */
#include "contract/suite.h"
#include "embedded/gaps.h"

#define PERSONS 600
#define EVENTS 30000

/* A third have the tag `often`, in lists of many segments, and one in 500 has `seldom`. */
static void fill(size_t from, size_t to)
{
    for (size_t at = from; at < to; at += 250) {
        tally_event *events = ARRAY(tally_event, 250);
        for (size_t i = at; i < at + 250; i++) {
            size_t person = i * 7919 % PERSONS;
            events[i - at] =
                *event(text("%c p%zu g%zu%s%s", i % 2 == 0 ? 'A' : 'B', person, person % 3,
                            i % 3 == 0 ? " often" : "", i % 500 == 1 ? " seldom" : ""));
            set_data(&events[i - at], text("\"<g%zu>%*s\"", person % 3, (int)(i % 97 * 3), ""));
        }
        OK(APPEND(NULL, {events, 250}));
    }
}

static void erase(const char *query_words, const char *field, const char *tag)
{
    OK(tally_erase(store,
                   &TALLY_ERASURE(.query = *query(query_words), .fields = &field,
                                  .field_count = field != NULL, .untag = &tag,
                                  .untag_count = tag != NULL, .yes = true),
                   NULL, &call));
}

static void assert_gone(const void *bytes, size_t size)
{
    for (size_t i = 0; i < STORE_FILES; i++) {
        struct buffer contents = {0};
        file_load(store_url(), store_suffixes[i], &contents);
        assert_true(contents.size == 0 ||
                    memmem(contents.bytes, contents.size, bytes, size) == NULL);
        buffer_free(&contents);
    }
}

static void assert_term_gone(const char *tag)
{
    uint8_t term[sizeof(uint64_t)];
    store_u64(term, term_of_tag(tag));
    assert_gone(term, sizeof term);
}

static size_t count_by(tally_store *from, const char *query_words)
{
    return read_from(from, query(query_words), NULL).count;
}

CLAIM(erasures_leave_nothing_in_merged_runs)
{
    fill(0, EVENTS);
    tally_store *other = another_handle();
    assert_int_equal(count_by(other, "often"), EVENTS / 3);
    assert_int_equal(count_by(other, "seldom"), EVENTS / 500);

    erase("A", NULL, "often");
    assert_int_equal(count_by(other, "often"), EVENTS / 6);
    erase("g0 | g1", "/data", "seldom");
    assert_int_equal(count_by(other, "seldom"), EVENTS / 500 / 3);
    OK(tally_check(other, NULL, NULL, &call));
    assert_gone("<g0>", 4);

    erase("g2", "/data", "seldom");
    erase("often", NULL, "often");
    assert_gone("<g2>", 4);
    assert_gone("seldom", 6);
    assert_term_gone("seldom");
    assert_term_gone("often");
    assert_int_equal(count_by(other, "often | seldom"), 0);
    assert_int_equal(count_by(other, "p1"), EVENTS / PERSONS);
    OK(tally_check(other, NULL, NULL, &call));
}

/* Each event has a row to itself. As those shrink, SQLite moves the others between pages. */
CLAIM(erasures_leave_nothing_in_pages_that_rows_have_moved_through)
{
    enum { ROWS = 3000, GROUPS = 4 };
    tally_event *events = ARRAY(tally_event, ROWS);
    uint64_t random = 1;
    for (size_t i = 0; i < ROWS; i++) {
        size_t group = test_random_below(&random, GROUPS);
        events[i] = *event(text("A g%zu", group));
        events[i].position = 2 * i + 1;
        const char *secret = text("<g%zu>", group);
        set_data(&events[i], text("\"%s\"", repeated(secret, 1 + test_random_below(&random, 80))));
    }
    import_with_gaps(store, events, ROWS);
    for (size_t group = GROUPS; group-- > 0;) {
        erase(text("g%zu", group), "/data", NULL);
        assert_gone(text("<g%zu>", group), 4);
    }
    OK(tally_check(store, NULL, NULL, &call));
}

/* SQLite seldom leaves such a copy, so one is planted. */
CLAIM(checkpoint_wipes_what_sqlite_has_left_in_a_page)
{
    append("A");
    int64_t page = store_sql(store_url(), "SELECT rootpage FROM sqlite_schema WHERE name = 'log'");
    release(store);
    struct buffer contents = {0};
    file_load(store_url(), "", &contents);
    memcpy(contents.bytes + (page - 1) * 4096 + 1000, "leftover", sizeof "leftover");
    file_save(store_url(), "", buffer_slice(&contents));
    buffer_free(&contents);
    store = open_store(store_url());
    append("B");
    reopen();
    assert_gone("leftover", strlen("leftover"));
    assert_log("A | B");
}

CLAIM(writer_that_had_an_erased_tag_in_its_tail_stores_no_run_with_it)
{
    tally_store *writer = another_handle();
    assert_ok(tally_append(writer, COMMANDS(command("A ada", NULL)), NULL, NULL, &call), call);
    erase("ada", NULL, "ada");
    assert_ok(tally_append(writer, COMMANDS(bulk("B", 9000, 4)), NULL, NULL, &call), call);
    assert_term_gone("ada");
    OK(tally_check(store, NULL, NULL, &call));
}

/* Until it writes, a handle reads on the connection that will write. */
CLAIM(handle_that_only_read_before_an_erasure_writes_none_of_it_back)
{
    fill(0, 3000);
    tally_store *other = another_handle();
    assert_int_equal(count_by(other, "seldom"), 6);
    assert_int_equal(count_by(other, "g1"), 1000);
    erase("g1 | seldom", "/data", "seldom");
    assert_ok(tally_append(other, COMMANDS(bulk("B", 9000, 4)), NULL, NULL, &call), call);
    assert_int_equal(count_by(other, "seldom"), 0);
    assert_gone("<g1>", 4);
    assert_gone("seldom", 6);
    assert_term_gone("seldom");
    OK(tally_check(other, NULL, NULL, &call));
}

static size_t pages_changed_by_erasing(const char *tag)
{
    reopen();
    struct buffer before = {0};
    struct buffer after = {0};
    file_load(store_url(), "", &before);
    erase(tag, "/data", tag);
    file_load(store_url(), "", &after);
    size_t changed = 0;
    for (size_t at = 0; at < after.size; at += 4096) {
        changed += at >= before.size || memcmp(before.bytes + at, after.bytes + at, 4096) != 0;
    }
    buffer_free(&before);
    buffer_free(&after);
    return changed;
}

CLAIM(erasure_changes_a_few_pages_however_large_the_store_is)
{
    OK(APPEND(NULL, bulk("A ada", 1, 100)));
    fill(0, EVENTS);
    assert_in_range(pages_changed_by_erasing("ada"), 1, 16);
}
