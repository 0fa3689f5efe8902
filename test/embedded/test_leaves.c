/* Reads that take pages from the file without SQLite, and what a handle's reads share. */
#include "core/store.h"
#include "engines/embedded/embedded.h"
#include "support/files.h"

/* These declare `call`, a name that the library has for parameters. */
#include "contract/suite.h"

#define PERSONS 1000
#define ROUNDS 9

/* Each round gives every person one event. */
static void fill(size_t from, size_t to)
{
    for (size_t round = from; round < to; round++) {
        tally_event *events = ARRAY(tally_event, PERSONS);
        for (size_t person = 0; person < PERSONS; person++) {
            events[person] = *event(text("A p%zu", person));
            set_data(&events[person], text("\"<%zu %zu>%250s\"", person, round, ""));
        }
        OK(APPEND(NULL, {events, PERSONS}));
    }
}

/* The index has a run, and the main file has everything. */
static void start(void)
{
    fill(0, ROUNDS);
    reopen();
}

static struct found read_person(size_t person)
{
    return read_events(text("p%zu", person), NULL);
}

static void assert_event(const tally_event *found, size_t person, size_t round)
{
    const char *expected = text("\"<%zu %zu>", person, round);
    assert_int_equal(found->position, round * PERSONS + person + 1);
    assert_memory_equal(found->data, expected, strlen(expected));
}

static void assert_persons(size_t from, size_t to, size_t rounds)
{
    for (size_t person = from; person < to; person += 20) {
        struct found found = read_person(person);
        assert_int_equal(found.count, rounds);
        for (size_t round = 0; round < rounds; round++) {
            assert_event(&found.events[round], person, round);
        }
    }
}

static bool is_cached(uint64_t position)
{
    struct cache_view view = {embedded_of(store->engine)->cache};
    return cache_get(view, position, 0, &(uint8_t){0}, 1) == 1;
}

static size_t count_cached(void)
{
    size_t count = 0;
    for (uint64_t position = 1; position <= (uint64_t)ROUNDS * PERSONS; position++) {
        count += is_cached(position);
    }
    return count;
}

/* Only a read of a leaf keeps events that nobody has asked for. */
static bool keeps_neighbours(size_t person)
{
    read_person(person);
    return is_cached(person) || is_cached(person + 2);
}

CLAIM(read_of_an_entity_keeps_the_rest_of_its_pages)
{
    start();
    assert_persons(0, 500, ROUNDS);
    assert_true(keeps_neighbours(700));
}

CLAIM(store_that_is_larger_than_the_cache_has_only_what_was_read_kept)
{
    setenv("TALLY_CACHE_MIB", "2", 1);
    start();
    unsetenv("TALLY_CACHE_MIB");
    assert_persons(0, 500, ROUNDS);
    for (size_t i = 0; i < 40; i++) {
        assert_false(keeps_neighbours(700));
    }
    assert_true(is_cached(701));
}

CLAIM(replay_leaves_little_in_the_cache)
{
    start();
    assert_int_equal(read_events("", NULL).count, ROUNDS * PERSONS);
    assert_int_equal(count_cached(), 0);
    assert_int_equal(read_events("A", NULL).count, ROUNDS * PERSONS);
    assert_in_range(count_cached(), 1, ROUNDS * PERSONS / 2);
}

CLAIM(reads_stay_right_while_the_tree_grows_and_is_written_anew)
{
    setenv("TALLY_CACHE_MIB", "2", 1);
    start();
    unsetenv("TALLY_CACHE_MIB");
    assert_persons(0, PERSONS, ROUNDS);
    fill(ROUNDS, 2 * ROUNDS);
    assert_persons(1, PERSONS, 2 * ROUNDS);
    store_sql(store_url(), "PRAGMA wal_checkpoint(TRUNCATE)");
    assert_persons(2, PERSONS, 2 * ROUNDS);
    store_sql(store_url(), "VACUUM");
    assert_persons(3, PERSONS, 2 * ROUNDS);
    store_sql(store_url(), "PRAGMA wal_checkpoint(TRUNCATE)");
    assert_persons(4, PERSONS, 2 * ROUNDS);
}

CLAIM(event_that_is_erased_in_the_wal_is_not_read_from_the_main_file)
{
    start();
    sqlite3 *reader = store_hold(store_url(), "BEGIN; SELECT count(*) FROM log");
    tally_call brief = TALLY_CALL(.timeout_ms = 200);
    const tally_erasure erasure =
        TALLY_ERASURE(.query = *query("p801"), .fields = (const char *[]){"/data"},
                      .field_count = 1, .yes = true);
    assert_status(tally_erase(store, &erasure, NULL, &brief), TALLY_OUTCOME_UNKNOWN, brief);
    assert_contains(brief.message, "-wal");
    assert_persons(0, PERSONS, ROUNDS);
    struct found found = read_person(801);
    assert_int_equal(found.count, ROUNDS);
    for (size_t i = 0; i < found.count; i++) {
        assert_null(found.events[i].data);
    }
    sqlite3_close(reader);
}

static tally_status count_event(void *count, const struct record *record, uint64_t position,
                                bool *enough)
{
    ++*(size_t *)count;
    return TALLY_OK;
}

static size_t count_in_transaction(struct connection *connection, const char *query_words)
{
    struct search search = {.shared_tail = &embedded_of(store->engine)->shared_tail};
    search_start(&search, query(query_words), (struct range){.through = connection->log.head});
    size_t count = 0;
    while (!search_is_over(&search)) {
        assert_ok(search_step(&search, &connection->index, &connection->scratch,
                              &(struct visitor){.visit = count_event, .context = &count},
                              &(int64_t){SEARCH_STEP_WORK}),
                  *connection->db.call);
    }
    search_free(&search);
    return count;
}

CLAIM(transaction_that_the_shared_tail_has_left_behind_finds_its_own_events)
{
    fill(0, 2);
    struct call own;
    call_init(&own, &host_system, PATIENCE_MS * MILLISECOND_US);
    struct pool *readers = embedded_of(store->engine)->readers;
    struct connection *old = NULL;
    assert_ok(pool_take(readers, &old, &own), own);
    assert_ok(connection_begin(old, false), own);

    fill(2, 3);
    assert_persons(0, 100, 3);
    assert_int_equal(count_in_transaction(old, "p7"), 2);
    assert_int_equal(old->index.tail.total, 0);

    fill(3, ROUNDS + 1);
    assert_persons(0, 100, ROUNDS + 1);
    assert_int_equal(count_in_transaction(old, "p7"), 2);
    assert_ok(connection_end(old, TALLY_OK), own);
    pool_return(readers, old);
    assert_persons(1, 100, ROUNDS + 1);
}

/* Whether the read was refused. What it gives must be right. */
static bool meets_damage(size_t person)
{
    tally_cursor *cursor = NULL;
    const tally_event *found = NULL;
    size_t round = 0;
    tally_status status = tally_read(store, query(text("p%zu", person)), NULL, &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &found, &call)) == TALLY_OK &&
           found != NULL) {
        assert_event(found, person, round++);
    }
    tally_cursor_close(cursor);
    FAILS(round == ROUNDS ? TALLY_OK : TALLY_DAMAGED, status);
    return status != TALLY_OK;
}

static void replace_file(const struct buffer *contents)
{
    release(store);
    file_save(store_url(), "", buffer_slice(contents));
    store = open_store(store_url());
}

CLAIM(damaged_leaf_is_reported_and_not_kept)
{
    start();
    struct buffer contents = {0};
    file_load(store_url(), "", &contents);
    char *data = memmem(contents.bytes, contents.size, "<801 3>", strlen("<801 3>"));
    assert_non_null(data);
    data[1] = '9';
    replace_file(&contents);
    assert_persons(0, 500, ROUNDS);
    assert_true(meets_damage(801));
    assert_true(meets_damage(801));
    data[1] = '8';
    replace_file(&contents);
    buffer_free(&contents);
}

CLAIM(damaged_headers_and_cells_give_no_wrong_event)
{
    start();
    struct buffer sound = {0};
    struct buffer damaged = {0};
    file_load(store_url(), "", &sound);
    uint64_t random = 1;
    size_t refused = 0;
    for (size_t attempt = 0; attempt < 12; attempt++) {
        buffer_clear(&damaged);
        buffer_put(&damaged, sound.bytes, sound.size);
        for (size_t at = 16 * (size_t)PAGE_BYTES; at < damaged.size; at += PAGE_BYTES) {
            uint8_t *page = damaged.bytes + at;
            bool is_interior = page[0] == 5;
            if (test_random_below(&random, is_interior ? 2 : 40) == 0) {
                size_t span = attempt % 2 == 0 ? 16 : is_interior ? PAGE_BYTES : 256;
                page[test_random_below(&random, span)] = (uint8_t)test_random(&random);
            }
        }
        replace_file(&damaged);
        for (size_t person = attempt; person < PERSONS; person += 10) {
            refused += meets_damage(person);
        }
    }
    assert_in_range(refused, 1, PERSONS);
    replace_file(&sound);
    buffer_free(&sound);
    buffer_free(&damaged);
}

CLAIM(every_page_with_a_frame_is_known_in_a_wal_of_several_regions)
{
    enum { ROWS = 4400 }; /* of a page each */
    const char *path = other_url();
    sqlite3 *writer = store_hold(
        path, "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0;"
              "CREATE TABLE t (id INTEGER PRIMARY KEY, filler);"
              "WITH RECURSIVE n (i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 4400)"
              "INSERT INTO t SELECT i, printf('%3000s', 'old') FROM n;"
              "PRAGMA wal_checkpoint(TRUNCATE);"
              "UPDATE t SET filler = printf('%3000s', 'mid') WHERE id > 100;"
              "UPDATE t SET filler = printf('%3000s', 'new') WHERE id BETWEEN 101 AND 300");
    sqlite3 *reader = NULL;
    assert_int_equal(sqlite3_open_v2(path, &reader, SQLITE_OPEN_READWRITE, vfs_name()), SQLITE_OK);
    assert_int_equal(sqlite3_exec(reader, "BEGIN; SELECT max(id) FROM t", NULL, NULL, NULL), 0);
    size_t exact = 0;
    size_t mid = 0;
    size_t new = 0;
    uint8_t page[PAGE_BYTES];
    for (uint32_t number = 1; pages_read_recent(vfs_file_of(reader), number, page); number++) {
        mid += memcmp(page + PAGE_BYTES - 4, " mid", 4) == 0;
        new += memcmp(page + PAGE_BYTES - 4, " new", 4) == 0;
        exact += pages_read_exact(vfs_file_of(reader), number, page) &&
                 memcmp(page + PAGE_BYTES - 4, " old", 4) == 0;
    }
    sqlite3_close(reader);
    sqlite3_close(writer);
    assert_int_equal(exact, 100);
    assert_int_equal(new, 200);
    assert_int_equal(mid, ROWS - 300);
}
