/* Reads that take pages from the file without SQLite, and what a handle's reads share. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/store.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/vfs/file.h"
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

static tally_status erase_person(tally_store *from, size_t person, tally_call *own)
{
    char tag[16];
    snprintf(tag, sizeof tag, "p%zu", person);
    const tally_query_item item = {.tags = (const char *[]){tag}, .tag_count = 1};
    return tally_erase(from, &TALLY_ERASURE(.query = {&item, 1}, .yes = true), NULL, own);
}

/* Leaves the log's old pages free and whole, as release 0.1.0 or `sqlite3` may. */
static void move_log(void)
{
    store_sql(store_url(),
              "PRAGMA secure_delete = OFF; BEGIN;"
              "CREATE TABLE moved (last INTEGER PRIMARY KEY, state INTEGER, chunk BLOB);"
              "INSERT INTO moved SELECT * FROM log; DROP TABLE log;"
              "ALTER TABLE moved RENAME TO log; COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
}

CLAIM(way_to_a_free_page_does_not_outlast_an_erasure)
{
    start();
    assert_persons(0, 500, ROUNDS);
    move_log();
    OK(erase_person(another_handle(), 801, &call));
    struct found found = read_person(801);
    assert_int_equal(found.count, ROUNDS);
    for (size_t i = 0; i < found.count; i++) {
        assert_null(found.events[i].data);
    }
}

#define ERASED_PERSONS 4
#define ERASED_STEP 200

/* Shared between processes. */
struct progress {
    atomic_size_t erased; /* persons 0, ERASED_STEP and so on, whose erasures have returned */
    atomic_bool is_over;
};

static bool keep_erasing(tally_store *own, struct progress *progress)
{
    while (progress->erased < ERASED_PERSONS &&
           erase_person(own, progress->erased * ERASED_STEP,
                        &TALLY_CALL(.timeout_ms = PATIENCE_MS)) == TALLY_OK) {
        progress->erased++;
    }
    progress->is_over = true;
    return progress->erased == ERASED_PERSONS;
}

/* Enough for runs and their merges. The checkpoints let the -wal start over again and again. */
static bool keep_appending(tally_store *own, struct progress *progress)
{
    tally_command more = bulk("B other", 500, 40);
    sqlite3 *checkpointer = store_hold(store_url(), "SELECT count(*) FROM runs");
    bool is_sound = true;
    for (size_t i = 0; is_sound && !progress->is_over; i++) {
        more.event_count = i < 70 ? more.event_count : 1;
        is_sound = tally_append(own, &more, 1, NULL, NULL,
                                &TALLY_CALL(.timeout_ms = PATIENCE_MS)) == TALLY_OK;
        sqlite3_wal_checkpoint_v2(checkpointer, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        usleep(5000);
    }
    return is_sound;
}

static void start_process(bool (*run)(tally_store *, struct progress *), struct progress *progress)
{
    if (fork() == 0) {
        tally_store *own = NULL;
        bool is_sound = tally_open(store_url(), NULL, &own,
                                   &TALLY_CALL(.timeout_ms = PATIENCE_MS)) == TALLY_OK &&
                        run(own, progress);
        progress->is_over = true;
        _exit(!is_sound);
    }
}

static bool reads_right(struct racer *racer, size_t person)
{
    const struct progress *progress = racer->context;
    bool may_be_erased = person % ERASED_STEP == 0;
    bool is_erased = may_be_erased && person / ERASED_STEP < progress->erased;
    char words[32];
    snprintf(words, sizeof words, "p%zu", person);
    const tally_query_item item = {.tags = (const char *[]){words}, .tag_count = 1};
    tally_cursor *cursor = NULL;
    const tally_event *found = NULL;
    size_t round = 0;
    bool is_right =
        tally_read(racer->store, &(tally_query){&item, 1}, NULL, &cursor, &racer->call) == TALLY_OK;
    while (is_right && tally_cursor_next(cursor, &found, &racer->call) == TALLY_OK &&
           found != NULL) {
        char data[32];
        size_t size = (size_t)snprintf(data, sizeof data, "\"<%zu %zu>", person, round);
        is_right = found->position == round++ * PERSONS + person + 1 &&
                   (found->data == NULL ? may_be_erased
                                        : !is_erased && memcmp(found->data, data, size) == 0);
    }
    tally_cursor_close(cursor);
    return is_right && round == ROUNDS + 1;
}

static tally_status keep_reading(struct racer *racer)
{
    const struct progress *progress = racer->context;
    uint64_t random = racer->index + 1;
    for (size_t last_reads = 100; last_reads > 0; last_reads -= progress->is_over) {
        size_t person = test_random_below(&random, PERSONS);
        if (!reads_right(racer, person) || !reads_right(racer, person - person % ERASED_STEP)) {
            return TALLY_DAMAGED;
        }
    }
    return TALLY_OK;
}

CLAIM(reads_stay_right_beside_other_processes_erasures_appends_and_checkpoints)
{
    start();
    fill(ROUNDS, ROUNDS + 1);
    move_log();
    release(store);
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    start_process(keep_erasing, progress);
    start_process(keep_appending, progress);
    setenv("TALLY_CACHE_MIB", "1", 1);
    store = open_store(store_url());
    unsetenv("TALLY_CACHE_MIB");
    struct racer *racers = race(4, keep_reading, progress);
    for (int i = 0; i < 2; i++) {
        int ending = -1;
        wait(&ending);
        assert_int_equal(ending, 0);
    }
    munmap(progress, sizeof *progress);
    assert_all_ok(racers, 4);
    OK(tally_check(store, NULL, NULL, &call));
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

static void count_losses(void *count, const char *description)
{
    *(size_t *)count += strstr(description, "cannot be read") != NULL;
}

CLAIM(check_names_what_a_damaged_interior_page_hides_though_the_cache_knows_the_way)
{
    start();
    off_t root =
        (store_sql(store_url(), "SELECT rootpage FROM sqlite_schema WHERE name = 'log'") - 1) *
        PAGE_BYTES;
    assert_persons(0, PERSONS, ROUNDS);
    int file = open(store_url(), O_RDWR);
    uint8_t first_cell[2];
    assert_int_equal(pread(file, first_cell, 2, root + 12), 2);
    off_t first_child = root + (first_cell[0] << 8 | first_cell[1]);
    assert_int_equal(pwrite(file, "\x7f", 1, first_child), 1);
    size_t losses = 0;
    FAILS(TALLY_DAMAGED,
          tally_check(store, &TALLY_CHECK_OPTIONS(.problem = count_losses, .context = &losses),
                      NULL, &call));
    assert_int_equal(pwrite(file, "", 1, first_child), 1);
    close(file);
    reopen();
    assert_true(losses > 0);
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

/* In a transaction. */
static sqlite3 *open_reader(const char *path)
{
    sqlite3 *reader = NULL;
    assert_int_equal(sqlite3_open_v2(path, &reader, SQLITE_OPEN_READWRITE, vfs_name()), SQLITE_OK);
    assert_int_equal(sqlite3_exec(reader, "BEGIN; SELECT count(*) FROM t", NULL, NULL, NULL), 0);
    return reader;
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
    sqlite3 *reader = open_reader(path);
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

static sqlite3 *restarter;
static const sqlite3_io_methods *system_methods;

static int read_after_restart(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    file->pMethods = system_methods;
    assert_int_equal(sqlite3_exec(restarter, "UPDATE other SET filler = 'new'", NULL, NULL, NULL),
                     SQLITE_OK);
    return system_methods->xRead(file, bytes, size, offset);
}

CLAIM(frame_is_not_believed_if_the_wal_starts_over_as_it_is_read)
{
    const char *path = other_url();
    restarter = store_hold(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (filler);"
                                 "CREATE TABLE other (filler); INSERT INTO other VALUES ('old');"
                                 "PRAGMA wal_checkpoint(TRUNCATE); INSERT INTO t VALUES ('own');"
                                 "PRAGMA wal_checkpoint(FULL)");
    sqlite3 *reader = open_reader(path);
    struct vfs_file *file = vfs_file_of(reader);
    system_methods = file->wal->lower->pMethods;
    sqlite3_io_methods methods = *system_methods;
    methods.xRead = read_after_restart;
    file->wal->lower->pMethods = &methods;
    uint8_t page[PAGE_BYTES];
    assert_false(pages_read_recent(file, 2, page));
    assert_true(pages_read_recent(file, 2, page));
    assert_memory_equal(page + PAGE_BYTES - 3, "own", 3);
    sqlite3_close(reader);
    sqlite3_close(restarter);
}

static int report_huge_size(sqlite3_file *file, sqlite3_int64 *size)
{
    *size = (sqlite3_int64)(5 << 24) * PAGE_BYTES;
    return SQLITE_OK;
}

CLAIM(store_so_large_that_a_payload_could_pass_for_a_page_is_left_to_sqlite)
{
    const char *path = other_url();
    store_sql(path, "PRAGMA journal_mode = WAL; CREATE TABLE t (filler)");
    sqlite3 *reader = open_reader(path);
    struct vfs_file *file = vfs_file_of(reader);
    uint64_t bytes;
    assert_true(pages_measure(file, &bytes));
    system_methods = file->lower->pMethods;
    sqlite3_io_methods methods = *system_methods;
    methods.xFileSize = report_huge_size;
    file->lower->pMethods = &methods;
    bool is_usable = pages_measure(file, &bytes);
    file->lower->pMethods = system_methods;
    sqlite3_close(reader);
    assert_false(is_usable);
}
