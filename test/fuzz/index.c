/* An embedded store whose index and log rows are edited, with their checksums made right. Every
 * call works or reports damage, and if the check passes, the index finds what the log holds. */
#include <stdio.h>

#include "base/hash.h"
#include "core/store.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/index/build.h"
#include "fuzz.h"

/* Two runs, the first with a list of two segments, and a tail. */
#define FIRST_RUN (RUN_SEGMENT_POSITIONS + 6)
#define SECOND_RUN (FIRST_RUN + 40)
#define EVENTS (SECOND_RUN + 10)

static const char *const types[] = {"A", "B"};
static const char *const tags[] = {"rare", "some", "absent"};
static const tally_query_item items[] = {
    {.tags = tags, .tag_count = 1},
    {types + 1, 1},
    {types, 1, tags + 1, 1},
    {.tags = tags, .tag_count = 2},
    {.tags = tags + 2, .tag_count = 1},
    {types, 1},
};

static struct slice image; /* of the sound database */
static struct run runs[] = {{1, 0, FIRST_RUN}, {2, FIRST_RUN, SECOND_RUN}};
static sqlite3 *opened;      /* the last connection */
static struct decoder edits; /* for the next */

static void must(int code)
{
    assert(code == SQLITE_OK);
}

static tally_event event_at(uint64_t position)
{
    bool rare = position % 200 == 50;
    return (tally_event){types[position > FIRST_RUN && position % 3 == 0], rare ? tags : tags + 1,
                         rare ? 2 : position % 10 == 0};
}

/* Those of the first run share chunks, and each of the others has its own. */
static void add_events(tally_store *store)
{
    static tally_event events[EVENTS];
    for (size_t i = 0; i < EVENTS; i++) {
        events[i] = event_at(i + 1);
    }
    for (size_t at = 0, count = FIRST_RUN; at < EVENTS; at += count, count = 1) {
        tally_command command = {events + at, count};
        assert(tally_append(store, &command, 1, NULL, NULL, NULL) == TALLY_OK);
    }
}

static void add_postings(struct postings *postings, uint64_t position)
{
    tally_event event = event_at(position);
    struct buffer encoded = {0};
    struct record record;
    record_encode(&encoded, &event, NULL, NULL);
    assert(record_decode(&(struct decoder){encoded.bytes, encoded.size}, &record));
    assert(postings_add_record(postings, &record, position));
    buffer_free(&encoded);
}

/* The engine would not make runs this small. */
static void add_run(tally_store *store, struct run *run)
{
    struct postings postings = {0};
    for (uint64_t position = run->after + 1; position <= run->through; position++) {
        add_postings(&postings, position);
    }
    struct call call;
    call_init(&call, fuzz_host(), SECOND_US);
    struct connection *connection = NULL;
    assert(embedded_take_writer(embedded_of(store->engine), &connection, &call) == TALLY_OK);
    assert(build_from_postings(&connection->db, &postings, run) == TALLY_OK);
    embedded_return_writer(embedded_of(store->engine), connection);
    postings_free(&postings);
}

static void make_image(void)
{
    tally_store *store = fuzz_store();
    add_events(store);
    add_run(store, &runs[0]);
    add_run(store, &runs[1]);
    sqlite3_int64 size = 0;
    image.bytes = sqlite3_serialize(opened, "main", &size, 0);
    image.size = (size_t)size;
    tally_close(store);
}

enum { TABLE_RUNS = BLOCK_KINDS, TABLE_LOG, TABLE_COUNT };

static uint64_t seed_of(size_t table, uint64_t id, const struct buffer *block)
{
    if (table == TABLE_LOG) {
        uint64_t shape = block->size < 8 ? 0 : load_u64(block->bytes + block->size - 8);
        return id + 1 - (shape & CHUNK_MAX_RECORDS);
    }
    return table == TABLE_RUNS ? id : runs[(id >> 32) - 1].salt + 4 * (uint32_t)id + table;
}

static sqlite3_stmt *prepare(char *sql)
{
    sqlite3_stmt *statement = NULL;
    must(sqlite3_prepare_v2(opened, sql, -1, &statement, NULL));
    sqlite3_free(sql);
    return statement;
}

/* Two bytes choose a table and a row, counted from the end. */
static void edit_row(void)
{
    static const char *const tables[TABLE_COUNT] = {"run_filters", "run_buckets", "run_segments",
                                                    "runs", "log"};
    size_t table = decode_byte(&edits) % TABLE_COUNT;
    const char *column = table == TABLE_LOG ? "chunk" : "block";
    sqlite3_stmt *row =
        prepare(sqlite3_mprintf("SELECT rowid, %s FROM %s ORDER BY rowid DESC LIMIT 1 OFFSET %d %% "
                                "(SELECT count(*) FROM %s)",
                                column, tables[table], decode_byte(&edits), tables[table]));
    assert(sqlite3_step(row) == SQLITE_ROW);
    sqlite3_int64 id = sqlite3_column_int64(row, 0);
    struct buffer block = {0};
    const void *bytes = sqlite3_column_blob(row, 1);
    buffer_put(&block, bytes, (size_t)sqlite3_column_bytes(row, 1) - sizeof(uint64_t));
    must(sqlite3_finalize(row));

    fuzz_edit(&block, &edits);
    checksum_put(&block, seed_of(table, (uint64_t)id, &block));
    row = prepare(
        sqlite3_mprintf("UPDATE %s SET %s = ? WHERE rowid = %lld", tables[table], column, id));
    must(sqlite3_bind_blob(row, 1, block.bytes, (int)block.size, SQLITE_STATIC));
    assert(sqlite3_step(row) == SQLITE_DONE);
    must(sqlite3_finalize(row));
    buffer_free(&block);
}

/* SQLite calls this for each new connection, before the engine has used it. */
static int on_open(sqlite3 *handle, char **error, const void *api)
{
    opened = handle;
    if (image.bytes != NULL) {
        sqlite3_int64 size = (sqlite3_int64)image.size;
        uint8_t *copy = memcpy(sqlite3_malloc64(image.size), image.bytes, image.size);
        must(sqlite3_deserialize(handle, "main", copy, size, size,
                                 SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE));
    }
    while (edits.left > 0) {
        edit_row();
    }
    return SQLITE_OK;
}

static void use_store(tally_store *store, uint8_t choice, bool edited)
{
    size_t first = choice % COUNT_OF(items);
    tally_query query = {&items[first], choice >= 0x80 && first + 1 < COUNT_OF(items) ? 2 : 1};
    bool backwards = (choice & 0x40) != 0;
    tally_call call = TALLY_CALL();
    unsigned allowed = edited ? ALLOW(TALLY_DAMAGED) : 0;
    if (fuzz_succeeded(tally_check(store, NULL, NULL, &call), allowed, call.message)) {
        allowed = 0;
    }
    struct buffer found = {0};
    struct buffer expected = {0};
    fuzz_succeeded(fuzz_read(store, &query, NULL, backwards, &found, &call), allowed, call.message);
    if (allowed == 0) {
        fuzz_succeeded(fuzz_read(store, NULL, &query, false, &expected, &call), 0, call.message);
        assert(fuzz_same(buffer_slice(&found), buffer_slice(&expected)));
        buffer_clear(&found);
        fuzz_succeeded(fuzz_read(store, NULL, &query, true, &found, &call), 0, call.message);
        assert(fuzz_same(buffer_slice(&found), buffer_slice(&expected)));
    }
    tally_command command = {&(tally_event){"C"}, 1, &(tally_condition){query}};
    bool appended = fuzz_succeeded(tally_append(store, &command, 1, NULL, NULL, &call),
                                   allowed | ALLOW(TALLY_CONFLICT), call.message);
    assert(allowed != 0 || appended == (expected.size == 0));
    buffer_free(&expected);
    buffer_free(&found);
}

void fuzz_one(struct slice input)
{
    if (image.bytes == NULL) {
        must(sqlite3_auto_extension((void (*)(void))on_open));
        make_image();
    }
    edits = decoder_of(input);
    uint8_t choice = decode_byte(&edits);
    tally_store *store = fuzz_store();
    use_store(store, choice, input.size > 1);
    tally_close(store);
}
