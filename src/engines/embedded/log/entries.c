#include "engines/embedded/log/entries.h"

#include "base/hash.h"
#include "engines/embedded/log/registers.h"
#include "format/version.h"

#define SELECT_ROWS "SELECT space, name, value, detail, bytes, checksum FROM entries WHERE space "

struct entry_row {
    struct slice name;
    int64_t value;
    int64_t detail;
    struct slice bytes;
};

/* XXH3-64 of the name, seeded with the space; then of both numbers as u64s, and of the bytes, each
 * seeded with the hash before it. */
static uint64_t checksum_of(uint64_t space, const struct entry_row *row)
{
    uint8_t numbers[2 * sizeof(uint64_t)];
    store_u64(numbers, (uint64_t)row->value);
    store_u64(numbers + sizeof(uint64_t), (uint64_t)row->detail);
    uint64_t hash = hash64((struct slice){numbers, sizeof numbers}, hash64(row->name, space));
    return hash64(row->bytes, hash);
}

/* Takes a row of SELECT_ROWS. */
static tally_status take_row(struct database *db, sqlite3_stmt *statement, struct entry_row *row)
{
    row->value = (int64_t)database_number(statement, 2);
    row->detail = (int64_t)database_number(statement, 3);
    tally_status status = database_bytes(db, statement, 1, &row->name);
    if (status == TALLY_OK) {
        status = database_bytes(db, statement, 4, &row->bytes);
    }
    if (status == TALLY_OK &&
        database_number(statement, 5) != checksum_of(database_number(statement, 0), row)) {
        return call_fail(db->call, TALLY_DAMAGED, "the lease or snapshot \"%.*s\" is damaged",
                         (int)row->name.size, (const char *)row->name.bytes);
    }
    return status;
}

/* `bytes` may be NULL. */
static tally_status find(struct database *db, enum register_kind kind, const char *name,
                         struct entry_version *version, struct buffer *bytes)
{
    sqlite3_stmt *statement;
    tally_status status = database_query(db, SELECT_ROWS "= ? AND name = ?",
                                         VALUES(NUMBER(entry_space(kind)), TEXT(name)), &statement);
    *version = (struct entry_version){0};
    if (statement == NULL) {
        return status;
    }
    struct entry_row row;
    status = take_row(db, statement, &row);
    *version = (struct entry_version){true, row.value, row.detail};
    if (status == TALLY_OK && bytes != NULL) {
        buffer_put(bytes, row.bytes.bytes, row.bytes.size);
        status = bytes->failed ? call_no_memory(db->call) : TALLY_OK;
    }
    sqlite3_reset(statement);
    return status;
}

tally_status entries_read(struct database *db, struct entry_read *read)
{
    struct entry_version version = {0};
    tally_status status =
        db->format == 1 ? TALLY_OK : find(db, read->kind, read->name, &version, &read->bytes);
    read->in_format_1 = db->format == 1;
    read->found = version.found;
    read->value = version.value;
    read->detail = version.detail;
    read->earliest_us = read->latest_us = db->call->host->wall_us(db->call->host);
    return status == TALLY_OK && read->with_checkpoint
               ? registers_get(db, REGISTER_CHECKPOINT, read->name, &read->checkpoint)
               : status;
}

static tally_status require(struct database *db, const struct entry_write *write, const char *name,
                            struct entry_version expected)
{
    struct entry_version actual;
    tally_status status = find(db, write->kind, name, &actual, NULL);
    return status == TALLY_OK && !entry_version_equals(actual, expected)
               ? entry_fail_changed(write, db->call)
               : status;
}

static tally_status store(struct database *db, const struct entry_write *write)
{
    int space = entry_space(write->kind);
    if (write->remove) {
        return database_run(db, "DELETE FROM entries WHERE space = ? AND name = ?",
                            VALUES(NUMBER(space), TEXT(write->name)));
    }
    struct entry_row row = {slice_of_text(write->name), write->value, write->detail, write->bytes};
    return database_run(db, "REPLACE INTO entries VALUES (?, ?, ?, NULL, ?, ?, ?)",
                        VALUES(NUMBER(space), TEXT(write->name), NUMBER(row.value),
                               NUMBER(checksum_of((uint64_t)space, &row)), NUMBER(row.detail),
                               BLOB(row.bytes)));
}

tally_status entries_write(struct database *db, const struct entry_write *write)
{
    tally_status status = format_require_newest(db->format, entry_noun(write->kind), db->call);
    if (status == TALLY_OK && write->guard != NULL) {
        status = require(db, write, write->guard, write->guard_version);
    }
    if (status == TALLY_OK && write->expected != NULL) {
        status = require(db, write, write->name, *write->expected);
    }
    if (status == TALLY_OK) {
        status = store(db, write);
    }
    return status == TALLY_OK && write->checkpoint != NULL
               ? registers_change(db, write->checkpoint, &(int64_t){0})
               : status;
}

/* It verifies no checksum, so that a damaged entry can be found and removed. */
tally_status entries_list(struct database *db, const struct register_range *range,
                          struct register_page *page)
{
    if (db->format == 1) {
        return TALLY_OK;
    }
    sqlite3_stmt *row;
    tally_status status = database_query(
        db, "SELECT name, value, detail FROM entries WHERE space = ? AND name >= ? ORDER BY name",
        VALUES(NUMBER(entry_space(range->kind)), TEXT(range->from.text)), &row);
    while (status == TALLY_OK && row != NULL && page->count < REGISTER_PAGE_REGISTERS) {
        struct slice name;
        status = database_bytes(db, row, 0, &name);
        if (status == TALLY_OK && sqlite3_column_type(row, 0) != SQLITE_TEXT) {
            return call_fail(db->call, TALLY_DAMAGED, "a lease or snapshot has lost its name");
        }
        if (status != TALLY_OK || register_range_ends_by(range, (const char *)name.bytes)) {
            break;
        }
        struct named_value entry = {.name = (const char *)name.bytes,
                                    .value = (int64_t)database_number(row, 1),
                                    .delta = (int64_t)database_number(row, 2)};
        status = register_page_add(page, entry, db->call);
        status = status == TALLY_OK ? database_step(db, &row) : status;
    }
    return status;
}

tally_status entries_verify(struct database *db)
{
    if (db->format == 1) {
        return TALLY_OK;
    }
    sqlite3_stmt *statement;
    tally_status status = database_query(db, SELECT_ROWS "> ?",
                                         VALUES(NUMBER(entry_space(REGISTER_KEY))), &statement);
    while (status == TALLY_OK && statement != NULL) {
        status = take_row(db, statement, &(struct entry_row){0});
        status = status == TALLY_OK ? database_step(db, &statement) : status;
    }
    return status;
}
