#include "engines/embedded/index/run.h"

#include <inttypes.h>

#include "base/hash.h"

#define LAST_ID INT32_MAX

/* FAIL rather than the default ABORT spares SQLite a statement journal; we roll back anyway. */
#define STATEMENTS(table)                                                                          \
    {                                                                                              \
        .select = "SELECT block FROM " table " WHERE id = ?",                                      \
        .insert = "INSERT OR FAIL INTO " table " VALUES (?, ?)",                                   \
        .update = "UPDATE OR FAIL " table " SET block = ?2 WHERE id = ?1",                         \
        .remove = "DELETE FROM " table " WHERE id BETWEEN ? AND ?"                                 \
    }

static const struct {
    const char *select;
    const char *insert;
    const char *update;
    const char *remove;
} statements[BLOCK_KINDS] = {
    [BLOCK_FILTER] = STATEMENTS("run_filters"),
    [BLOCK_BUCKET] = STATEMENTS("run_buckets"),
    [BLOCK_SEGMENT] = STATEMENTS("run_segments"),
};

tally_status run_damaged(struct database *db, const struct run *run)
{
    return call_fail(db->call, TALLY_DAMAGED,
                     "the index above position %" PRIu64 " is damaged; "
                     "`tally check --rebuild-index` makes it anew from the log",
                     run->after);
}

tally_status run_read_block(struct database *db, const struct run *run, enum block_kind kind,
                            uint64_t number, struct slice *block)
{
    sqlite3_stmt *row;
    *block = (struct slice){0};
    tally_status status =
        database_query(db, statements[kind].select, VALUES(NUMBER(run->id << 32 | number)), &row);
    if (row != NULL) {
        status = database_bytes(db, row, 0, block);
    }
    if (status == TALLY_OK && !checksum_take(block, run_block_key(run, kind, number))) {
        return run_damaged(db, run);
    }
    return status;
}

static tally_status insert(struct database *db, const char *sql, uint64_t id, uint64_t seed,
                           struct buffer *block)
{
    checksum_put(block, seed);
    return block->failed ? call_no_memory(db->call)
                         : database_run(db, sql, VALUES(NUMBER(id), BLOB(buffer_slice(block))));
}

tally_status run_write_block(struct database *db, const struct run *run, enum block_kind kind,
                             uint64_t number, struct buffer *block)
{
    assert(number <= UINT32_MAX);
    tally_status status = insert(db, statements[kind].insert, run->id << 32 | number,
                                 run_block_key(run, kind, number), block);
    buffer_clear(block);
    return status;
}

tally_status run_replace_block(struct database *db, const struct run *run, enum block_kind kind,
                               uint64_t number, struct buffer *block)
{
    tally_status status = insert(db, statements[kind].update, run->id << 32 | number,
                                 run_block_key(run, kind, number), block);
    buffer_clear(block);
    return status;
}

#define STORED_FIELDS(run)                                                                         \
    &(run)->after, &(run)->through, &(run)->salt, &(run)->terms, &(run)->postings,                 \
        &(run)->blocks[BLOCK_FILTER], &(run)->blocks[BLOCK_BUCKET], &(run)->blocks[BLOCK_SEGMENT]

tally_status run_publish(struct database *db, const struct run *run)
{
    const uint64_t *fields[] = {STORED_FIELDS(run)};
    struct buffer block = {0};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        buffer_put_varint(&block, *fields[i]);
    }
    tally_status status =
        insert(db, "INSERT OR REPLACE INTO runs VALUES (?, ?)", run->id, run->id, &block);
    buffer_free(&block);
    return status;
}

/* `run->after` is where the run should start, for the message if it cannot be read. */
static tally_status decode_run(struct database *db, sqlite3_stmt *row, struct run *run)
{
    struct slice block;
    run->id = database_number(row, 0);
    tally_status status = database_bytes(db, row, 1, &block);
    if (status != TALLY_OK) {
        return status;
    }
    if (!checksum_take(&block, run->id)) {
        return run_damaged(db, run);
    }
    struct decoder input = decoder_of(block);
    uint64_t *fields[] = {STORED_FIELDS(run)};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        *fields[i] = decode_varint(&input);
    }
    bool sound = decoder_done(&input) && run->id < LAST_ID && run->after < run->through &&
                 run->through <= TALLY_MAX_POSITION && run->terms <= run->postings &&
                 run->postings <= UINT32_MAX && run->blocks[BLOCK_SEGMENT] <= run->postings;
    for (enum block_kind kind = BLOCK_FILTER; kind <= BLOCK_BUCKET; kind++) {
        sound = sound && run->blocks[kind] > 0 && run->blocks[kind] <= run->postings;
    }
    return sound ? TALLY_OK : run_damaged(db, run);
}

tally_status run_load_all(struct database *db, run_vector *runs)
{
    vector_clear(runs);
    uint64_t covered = 0;
    sqlite3_stmt *row;
    tally_status status =
        database_query(db, "SELECT id, block FROM runs ORDER BY id", NO_VALUES, &row);
    while (status == TALLY_OK && row != NULL) {
        struct run run = {.after = covered};
        status = decode_run(db, row, &run);
        if (status == TALLY_OK && run.after != covered) {
            status = run_damaged(db, &(struct run){.after = covered});
        }
        if (status == TALLY_OK) {
            covered = run.through;
            vector_push(runs, run);
            status = runs->failed ? call_no_memory(db->call) : database_step(db, &row);
        }
    }
    return status;
}

tally_status run_load_newest(struct database *db, struct run *run)
{
    sqlite3_stmt *row;
    *run = (struct run){0};
    tally_status status =
        database_query(db, "SELECT id, block FROM runs ORDER BY id DESC LIMIT 1", NO_VALUES, &row);
    if (row != NULL) {
        status = decode_run(db, row, run);
        sqlite3_reset(row);
    }
    return status;
}

tally_status run_remove(struct database *db, uint64_t first, uint64_t last)
{
    tally_status status = database_run(db, "DELETE FROM runs WHERE id BETWEEN ? AND ?",
                                       VALUES(NUMBER(first), NUMBER(last)));
    for (size_t kind = 0; kind < BLOCK_KINDS && status == TALLY_OK; kind++) {
        status = database_run(db, statements[kind].remove,
                              VALUES(NUMBER(first << 32), NUMBER(last << 32 | UINT32_MAX)));
    }
    return status;
}
