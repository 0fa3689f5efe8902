#include "engines/embedded/schema.h"

#include "engines/embedded/index/index.h"
#include "engines/embedded/log/entries.h"
#include "engines/embedded/log/log.h"
#include "engines/embedded/log/registers.h"
#include "format/version.h"

#define ENTRIES_TABLE                                                                              \
    "CREATE TABLE entries (space INTEGER, name TEXT, value INTEGER, next TEXT, checksum INTEGER,"  \
    " detail INTEGER, bytes BLOB, PRIMARY KEY (space, name)) WITHOUT ROWID;"
#define SET_FORMAT "PRAGMA user_version = " DIGITS(FORMAT_NEWEST) ";"
#define SET_APPLICATION "PRAGMA application_id = " DIGITS(DATABASE_APPLICATION_ID) ";"

static const char tables[] =
    "CREATE TABLE log (last INTEGER PRIMARY KEY, state INTEGER, chunk BLOB);"
    "CREATE TABLE cells (kind INTEGER, name TEXT, value INTEGER, next TEXT, checksum INTEGER,"
    "                    PRIMARY KEY (kind, name)) WITHOUT ROWID;"
    "CREATE TABLE runs (id INTEGER PRIMARY KEY, block BLOB);"
    "CREATE TABLE run_filters (id INTEGER PRIMARY KEY, block BLOB);"
    "CREATE TABLE run_buckets (id INTEGER PRIMARY KEY, block BLOB);"
    "CREATE TABLE run_segments (id INTEGER PRIMARY KEY, block BLOB);" ENTRIES_TABLE SET_APPLICATION
        SET_FORMAT;

/* Releases that know only format 1 look at the format only when they open a store. But they read
 * the column `tip` after every commit of another's, so renaming it makes their open handles fail.
 */
static const char upgrade[] =
    "ALTER TABLE log RENAME COLUMN tip TO state;" ENTRIES_TABLE SET_FORMAT;

/* The entry that an upgrade leaves until the free space has been wiped. */
#define UNWIPED "unwiped"

static tally_status read_number(struct database *db, const char *sql, uint64_t *number)
{
    sqlite3_stmt *row;
    tally_status status = database_query(db, sql, NO_VALUES, &row);
    *number = row == NULL ? 0 : database_number(row, 0);
    return status;
}

static tally_status identify(struct database *db, bool *blank)
{
    uint64_t objects = 0;
    uint64_t id = 0;
    uint64_t version = 0;
    tally_status status = read_number(db, "SELECT count(*) FROM sqlite_schema", &objects);
    if (status == TALLY_OK) {
        status = read_number(db, "PRAGMA application_id", &id);
    }
    if (status == TALLY_OK) {
        status = read_number(db, "PRAGMA user_version", &version);
    }
    *blank = objects == 0 && id == 0 && version == 0;
    if (status != TALLY_OK || *blank) {
        return status;
    }
    if (id != DATABASE_APPLICATION_ID || version == 0) {
        return call_fail(db->call, TALLY_NOT_READY,
                         "this is another program's SQLite database, not a Tally store");
    }
    db->format = version;
    return format_check(version, db->call);
}

/* SQLite does not wait for the lock that this change needs. */
static tally_status use_wal(struct database *db)
{
    struct backoff backoff = backoff_start(db->call, MILLISECOND_US, 20 * MILLISECOND_US);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK) {
        status = database_script(db, "PRAGMA page_size = 4096; PRAGMA journal_mode = WAL");
        if (status != TALLY_BUSY) {
            break;
        }
        status = backoff_pause(&backoff, db->call);
    }
    return status;
}

static tally_status create(struct database *db)
{
    bool blank = false; /* another process may have been first */
    tally_status status = database_begin(db, true);
    if (status == TALLY_OK) {
        status = identify(db, &blank);
    }
    if (status == TALLY_OK && blank) {
        status = database_script(db, tables);
        db->format = FORMAT_NEWEST;
    }
    if (status == TALLY_OK && blank) {
        status = schema_empty(db);
    }
    if (status == TALLY_OK) {
        status = database_commit(db);
    }
    database_rollback(db);

    /* Whether or not an empty store was made, the caller has stored nothing. */
    return status == TALLY_OUTCOME_UNKNOWN ? TALLY_IO : status;
}

tally_status schema_ensure(struct database *db)
{
    bool blank = false;
    tally_status status = database_begin(db, false);
    if (status == TALLY_OK) {
        status = identify(db, &blank);
    }
    database_rollback(db);
    if (status == TALLY_OK) {
        status = use_wal(db); /* also for a copy made by VACUUM INTO, which drops the mode */
    }
    return status == TALLY_OK && blank ? create(db) : status;
}

tally_status schema_upgrade(struct database *db)
{
    if (db->format == FORMAT_NEWEST) {
        return TALLY_OK;
    }
    bool blank = false;
    tally_status status = database_begin(db, true);
    if (status == TALLY_OK) {
        status = identify(db, &blank); /* another process may have been first */
    }
    if (status == TALLY_OK && db->format == 1) {
        status = database_script(db, upgrade);
        if (status == TALLY_OK) {
            db->format = FORMAT_NEWEST;
            status = registers_empty_kind(db, REGISTER_KEY);
        }
        if (status == TALLY_OK) {
            status = entries_write(db, &(struct entry_write){REGISTER_ERASURE, UNWIPED});
        }
        if (status == TALLY_OK) {
            status = entries_write(
                db, &(struct entry_write){REGISTER_ERASURE, SCATTERED_ENTRY, .detail = 1});
        }
    }
    if (status == TALLY_OK) {
        status = database_commit(db);
    }
    database_rollback(db);

    /* Either format is a sound store, and the caller has stored nothing. */
    return call_wrap(db->call, status == TALLY_OUTCOME_UNKNOWN ? TALLY_IO : status,
                     "upgrade to format %d", FORMAT_NEWEST);
}

tally_status schema_wipe_if_upgraded(struct database *db)
{
    struct entry_read unwiped = {.kind = REGISTER_ERASURE, .name = UNWIPED};
    tally_status status = database_begin(db, true);
    status = status == TALLY_OK ? entries_read(db, &unwiped) : status;
    database_rollback(db);
    buffer_free(&unwiped.bytes);
    if (status != TALLY_OK || !unwiped.found) {
        return status;
    }
    struct entry_write remove = {.kind = REGISTER_ERASURE, .name = UNWIPED, .remove = true};
    status = database_script(db, "VACUUM");
    status = status == TALLY_OK ? database_begin(db, true) : status;
    status = status == TALLY_OK ? entries_write(db, &remove) : status;
    status = status == TALLY_OK ? database_commit(db) : status;
    database_rollback(db);
    return call_wrap(db->call, status, "write the store's file anew");
}

tally_status schema_empty(struct database *db)
{
    tally_status status = log_empty(db);
    for (enum register_kind kind = 0; kind <= registers_last_kind(db) && status == TALLY_OK;
         kind++) {
        /* An import does not wipe the free space, so what an upgrade noted still holds. */
        status = kind == REGISTER_ERASURE ? TALLY_OK : registers_empty_kind(db, kind);
    }
    return status == TALLY_OK ? index_empty(db) : status;
}
