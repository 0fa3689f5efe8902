/* The index through many runs and merges, against the naive model. */
#include "contract/model.h"
#include "embedded/gaps.h"
#include "support/files.h"

#define TYPES 3
#define TAGS 20000
#define TAGS_PER_EVENT 48
#define EVENTS 40000

struct history {
    uint64_t random;
    struct model model;
    const char *types[TYPES];
    const char *tags[TAGS];
};

static size_t below(struct history *history, size_t bound)
{
    return test_random_below(&history->random, bound);
}

static struct history *start_history(void)
{
    struct history *history = ARRAY(struct history, 1);
    history->model.log = ARRAY(tally_event, 2 * EVENTS);
    for (size_t i = 0; i < TAGS; i++) {
        history->tags[i] = text("t%zu", i);
    }
    for (size_t i = 0; i < TYPES; i++) {
        history->types[i] = text("T%zu", i);
    }
    return history;
}

/* Each place in an event has its own tags, from 2 common ones to 16,384 rare ones. */
static const char *random_tag(struct history *history, size_t place)
{
    size_t choices = place == 0 ? 16384 : (size_t)2 << place % 6;
    return history->tags[(place == 0 ? 64 * TAGS_PER_EVENT : 64 * place) + below(history, choices)];
}

/* Many tags fill the tail soon, so that few events make many runs. */
static tally_command random_events(struct history *history, size_t count)
{
    tally_event *events = ARRAY(tally_event, count);
    for (size_t i = 0; i < count; i++) {
        const char **tags = ARRAY(const char *, TAGS_PER_EVENT);
        for (size_t place = 0; place < TAGS_PER_EVENT; place++) {
            tags[place] = random_tag(history, place);
        }
        events[i] = (tally_event){history->types[below(history, TYPES)], tags, TAGS_PER_EVENT};
    }
    return (tally_command){events, count, NULL};
}

static tally_query random_query(struct history *history)
{
    size_t count = 1 + below(history, 3);
    tally_query_item *items = ARRAY(tally_query_item, count);
    for (size_t i = 0; i < count; i++) {
        const char **tags = ARRAY(const char *, 3);
        items[i] = (tally_query_item){&history->types[below(history, 2)], below(history, 3), tags,
                                      1 + below(history, 3)};
        for (size_t at = 0; at < items[i].tag_count; at++) {
            tags[at] = random_tag(history, below(history, 8));
        }
    }
    return (tally_query){items, count};
}

static uint64_t random_position(struct history *history)
{
    return history->model.log[below(history, history->model.count)].position + below(history, 2);
}

/* The condition is placed at the newest match, and then just below it. */
static void assert_guards_as_the_model(struct history *history, tally_query wanted)
{
    struct found newest = model_read(&history->model, &wanted, READ(.backwards = true, .limit = 1));
    uint64_t position = newest.events[0].position;
    free((void *)newest.events);
    tally_command guarded = random_events(history, 1);
    if (position > 0) {
        guarded.condition = &(tally_condition){wanted, position - 1};
        FAILS(TALLY_CONFLICT, APPEND(NULL, guarded));
        assert_int_equal(receipt.conflict_position, position);
    }
    guarded.condition = &(tally_condition){wanted, position};
    OK(APPEND(NULL, guarded));
    model_add(&history->model, &guarded, 1);
}

static void ask_at_random(struct history *history, tally_store *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        tally_query wanted = random_query(history);
        tally_read_options options = TALLY_READ_OPTIONS(.backwards = below(history, 2) == 0);
        options.after = below(history, 2) == 0 ? random_position(history) : 0;
        options.before = below(history, 3) == 0 ? random_position(history) : 0;
        options.limit = below(history, 2) == 0 ? 1 + below(history, 100) : 0;
        model_assert_read(&history->model, from, &wanted, &options);
    }
    assert_guards_as_the_model(history, random_query(history));
}

static int64_t run_count(void)
{
    return store_sql(store_url(), "SELECT count(*) FROM runs");
}

CLAIM(index_agrees_with_the_model_through_many_merges_by_two_handles)
{
    struct history *history = start_history();
    tally_store *handles[] = {store, another_handle()};
    while (history->model.count < EVENTS) {
        store = handles[below(history, 2)];
        tally_command some = random_events(history, 1 + below(history, 1500));
        OK(APPEND(NULL, some));
        model_add(&history->model, &some, 1);
        ask_at_random(history, handles[below(history, 2)], 2);
    }
    assert_true(store_sql(store_url(), "SELECT max(id) FROM runs") > 20);
    assert_in_range(run_count(), 1, 10);

    OK(tally_check(handles[0], &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL, &call));
    ask_at_random(history, handles[1], 10);
}

/* As an import from DynamoDB leaves them, and far wider. */
CLAIM(index_agrees_with_the_model_across_gaps)
{
    const uint64_t gaps[] = {1, 200, 100000, UINT64_C(1) << 35};
    struct history *history = start_history();
    for (size_t i = 0; i < 10000; i++) {
        tally_command one = random_events(history, 1);
        model_add(&history->model, &one, 1);
        history->model.log[i].position += i % 7 == 0 ? gaps[below(history, COUNT_OF(gaps))] : 0;
        history->model.log[i].position += i % 1000 == 500 ? UINT64_C(1) << 49 : 0;
    }
    import_with_gaps(store, history->model.log, history->model.count);

    ask_at_random(history, store, 40);
    model_assert_read(&history->model, store, query(""), READ());
    model_assert_read(&history->model, store, query(""), READ(.backwards = true));
}

CLAIM(index_keeps_lists_of_every_length_at_which_their_form_changes)
{
    const size_t lengths[] = {1, 32, 33, 1023, 1024, 1025, 2048, 2049}; /* see run.h */
    uint64_t lasts[COUNT_OF(lengths)];
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        OK(APPEND(NULL, bulk(text("A n%zu", i), lengths[i], 8)));
        lasts[i] = receipt.last;
    }
    OK(APPEND(NULL, bulk("Filler", 10000, 8)));
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        const char *words = text("A n%zu", i);
        assert_int_equal(read_events(words, NULL).count, lengths[i]);
        assert_int_equal(read_events(words, READ(.backwards = true)).count, lengths[i]);
        assert_int_equal(read_events(words, READ(.after = lasts[i] - 1)).count, 1);
        assert_int_equal(read_events(words, READ(.before = lasts[i], .backwards = true)).count,
                         lengths[i] - 1);
    }
}

CLAIM(cursor_outlives_the_merging_and_rebuilding_of_its_runs)
{
    OK(APPEND(NULL, bulk("A x", 9000, 8)));
    tally_cursor *cursor = open_cursor("x", NULL);
    for (int i = 0; i < 4; i++) {
        OK(APPEND(NULL, bulk("B x", 9000, 8)));
    }
    OK(tally_check(another_handle(), &TALLY_CHECK_OPTIONS(.rebuild_index = true), NULL, &call));
    assert_found(drain(cursor), bulk("A x", 9000, 8));
}

CLAIM(index_forgets_the_runs_of_an_append_that_failed_at_its_end)
{
    struct history *history = start_history();
    append("Old");
    tally_command many = random_events(history, 25000);
    FAILS(TALLY_CONFLICT, APPEND(NULL, many, command("Last", unless("Old", 0))));
    OK(append_if("New", unless("T0 T1 T2", 0)));
    assert_int_equal(receipt.first, 2);
    assert_read("New | T0", NULL, "New");
}

static void append_and_close(size_t count, const char *meanwhile)
{
    tally_store *brief = open_store(store_url());
    tally_command events = bulk("A x", count, 8);
    OK(tally_append(brief, &events, 1, NULL, NULL, &call));
    sqlite3 *rival = store_hold(store_url(), meanwhile);
    release(brief);
    sqlite3_close(rival);
}

CLAIM(closing_stores_a_long_tail_but_not_a_short_one)
{
    append_and_close(511, "");
    assert_int_equal(run_count(), 0);
    append_and_close(1, "");
    assert_int_equal(run_count(), 1);
    assert_int_equal(read_events("A x", NULL).count, 512);
    OK(tally_check(store, NULL, NULL, &call));
}

CLAIM(closing_does_not_wait_for_another_writer)
{
    append_and_close(600, "BEGIN IMMEDIATE");
    assert_int_equal(run_count(), 0);
    assert_int_equal(read_events("A x", NULL).count, 600);
}

CLAIM(closing_writes_nothing_if_the_handle_has_not)
{
    OK(APPEND(NULL, bulk("A x", 600, 8)));
    tally_store *onlooker = open_store(store_url());
    tally_command refused = command("B", unless("A x", 0));
    OK(tally_check(onlooker, NULL, NULL, &call));
    FAILS(TALLY_CONFLICT, tally_append(onlooker, &refused, 1, NULL, NULL, &call));
    release(onlooker);
    assert_int_equal(run_count(), 0);
}

struct backup {
    struct decoder rest;
    sqlite3 **rival; /* if not NULL, takes the write lock when the text has ended */
};

static tally_status read_backup(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct backup *backup = context;
    if (backup->rest.left == 0 && backup->rival != NULL) {
        *backup->rival = store_hold(store_url(), "BEGIN IMMEDIATE");
    }
    return test_read_from_decoder(&backup->rest, bytes, capacity, size);
}

static tally_status import_events(tally_store *into, tally_command events, sqlite3 **rival)
{
    struct buffer exported = {0};
    tally_store *source = open_store("memory:");
    OK(tally_append(source, &events, 1, NULL, NULL, &call));
    OK(tally_export(source, test_write_to_buffer, &exported, NULL, &call));
    struct backup backup = {decoder_of(buffer_slice(&exported)), rival};
    tally_status status = tally_import(into, read_backup, &backup, NULL, &call);
    buffer_free(&exported);
    return status;
}

/* Gives a handle whose import stored a batch and then could neither finish nor clean up, after
 * another handle has imported other events in its place. */
static tally_store *supplanted_importer(void)
{
    tally_store *importer = open_store(store_url());
    sqlite3 *rival = NULL;
    call.timeout_ms = 1;
    FAILS(TALLY_BUSY, import_events(importer, bulk("Old x", 4, 900000), &rival));
    call.timeout_ms = 0;
    sqlite3_close(rival);
    OK(import_events(store, bulk("New y", 3, 8), NULL));
    return importer;
}

CLAIM(index_forgets_the_events_of_an_import_that_another_replaced)
{
    tally_command refused = command("B", unless("y", 0));
    FAILS(TALLY_CONFLICT, tally_append(supplanted_importer(), &refused, 1, NULL, NULL, &call));
}

CLAIM(closing_stores_no_tail_of_an_import_that_another_replaced)
{
    release(supplanted_importer());
    FAILS(TALLY_CONFLICT, append_if("B", unless("y", 0)));
    OK(tally_check(store, NULL, NULL, &call));
}
