#include "engines/embedded/sqlite/database.h"

#include <errno.h>

#include "engines/embedded/vfs/fork.h"

#define FIRST_PAUSE_US 100
#define LONGEST_PAUSE_US (8 * MILLISECOND_US)

/* How long a confirmation of the store's files lasts. A write always begins with a fresh one. */
#define CONFIRMATION_US MILLISECOND_US

#define RESCUE_TIMEOUT_US (100 * MILLISECOND_US)

/* Syncing is what makes an acknowledgement true, and on macOS only a full sync reaches the disk.
 * What is freed must be wiped then, since a later erasure could not find it. */
static const char settings[] = "PRAGMA synchronous = FULL;"
                               "PRAGMA fullfsync = ON;"
                               "PRAGMA checkpoint_fullfsync = ON;"
                               "PRAGMA secure_delete = ON;"
                               "PRAGMA journal_size_limit = 67108864";

static int on_busy(void *context, int attempts)
{
    struct database *db = context;
    if (attempts == 0) {
        db->backoff = backoff_start(db->call, FIRST_PAUSE_US, LONGEST_PAUSE_US);
    }
    call_fail(db->call, TALLY_BUSY, "another process is writing to the store");
    if (db->file != NULL && db->confirmed_us == 0) {
        vfs_explain(db->file, db->call); /* an open may be waiting for something else */
    }
    db->wait_failure = backoff_pause(&db->backoff, db->call);
    return db->wait_failure == TALLY_OK;
}

/* Having this hook also turns SQLite's own checkpoints off; see wal.h. */
static int on_commit(void *context, sqlite3 *handle, const char *name, int frames)
{
    ((struct database *)context)->wal_frames = frames;
    return SQLITE_OK;
}

tally_status database_fail(struct database *db, int code)
{
    bool is_last = db->handle != NULL && sqlite3_extended_errcode(db->handle) == code;
    const char *text = is_last ? sqlite3_errmsg(db->handle) : sqlite3_errstr(code);
    int cause = is_last ? sqlite3_system_errno(db->handle) : 0;
    tally_status waited = db->wait_failure;
    db->wait_failure = TALLY_OK;

    if (code == VFS_REFUSED && db->file != NULL) {
        tally_status refusal = vfs_explain(db->file, db->call);
        assert(refusal != TALLY_OK);
        return refusal;
    }
    switch (code == SQLITE_IOERR_NOMEM ? SQLITE_NOMEM : code & 0xff) {
    case SQLITE_BUSY:
    case SQLITE_LOCKED:
    case SQLITE_PROTOCOL:
        return waited != TALLY_OK ? waited : call_fail(db->call, TALLY_BUSY, "%s", text);
    case SQLITE_NOMEM:
        return call_no_memory(db->call);
    case SQLITE_IOERR:
    case SQLITE_CANTOPEN:
        return cause != 0 ? call_fail_errno(db->call, TALLY_IO, cause, "%s", text)
                          : call_fail(db->call, TALLY_IO, "%s", text);
    case SQLITE_READONLY:
        return call_fail(db->call, TALLY_IO, "the store's %s is read-only",
                         code == SQLITE_READONLY_DIRECTORY ? "folder" : "file");
    case SQLITE_FULL:
    case SQLITE_PERM:
    case SQLITE_NOLFS:
        return call_fail(db->call, TALLY_IO, "%s", text);
    case SQLITE_NOTADB:
        return call_fail(db->call, TALLY_NOT_READY,
                         "this is not a Tally store, or the start of its file is damaged");
    default:
        /* Our statements are fixed, so whatever else goes wrong is wrong with the file. */
        return call_fail(db->call, TALLY_DAMAGED, "the store's file is damaged: %s", text);
    }
}

/* The file is not touched before it is known to be the one that the handle's other connections
 * have. */
static tally_status open_handle(struct database *db, const struct location *location)
{
    int code = fork_prepare();
    if (code == SQLITE_OK) {
        int flags = location->flags | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE;
        code = sqlite3_open_v2(location->path, &db->handle, flags, vfs_name());
    }
    db->file = code == SQLITE_OK ? vfs_file_of(db->handle) : NULL;
    bool is_gone = db->file != NULL ? !file_id_equal(vfs_id(db->file), location->id)
                                    : (code & 0xff) == SQLITE_CANTOPEN &&
                                          sqlite3_system_errno(db->handle) == ENOENT;
    if (location->id.inode != 0 && is_gone) {
        return call_fail(db->call, TALLY_IO,
                         "the store's file was %s while it was open; close the store and open it "
                         "again",
                         db->file != NULL ? "replaced" : "moved or deleted");
    }
    if (db->file != NULL && location->accept_loss) {
        vfs_accept_loss(db->file);
    }
    if (db->file != NULL && location->immutable) {
        code = vfs_recover(db->file);
    }
    return code == SQLITE_OK ? TALLY_OK : database_fail(db, code);
}

tally_status database_open(struct database *db, const struct location *location, struct call *call)
{
    db->call = call;
    tally_status status = open_handle(db, location);
    if (status != TALLY_OK) {
        return status;
    }
    sqlite3_busy_handler(db->handle, on_busy, db);
    sqlite3_wal_hook(db->handle, on_commit, db);

    /* A file from elsewhere gets no say in what our statements do. */
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_db_config(db->handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    return database_script(db, settings);
}

void database_close(struct database *db)
{
    for (size_t i = 0; i < db->statement_count; i++) {
        sqlite3_finalize(db->statements[i]);
    }
    if (db->handle != NULL) {
        sqlite3_busy_handler(db->handle, NULL, NULL);
    }
    sqlite3_close(db->handle);
    memset(db, 0, sizeof *db);
}

tally_status database_script(struct database *db, const char *sql)
{
    int code = sqlite3_exec(db->handle, sql, NULL, NULL, NULL);
    return code == SQLITE_OK ? TALLY_OK : database_fail(db, code);
}

static int prepare(struct database *db, const char *sql, sqlite3_stmt **statement)
{
    for (size_t i = 0; i < db->statement_count; i++) {
        if (db->texts[i] == sql) {
            *statement = db->statements[i];
            sqlite3_reset(*statement);
            return SQLITE_OK;
        }
    }
    assert(db->statement_count < DATABASE_MAX_STATEMENTS);
    int code = sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, statement, NULL);
    if (code == SQLITE_OK) {
        db->texts[db->statement_count] = sql;
        db->statements[db->statement_count++] = *statement;
    }
    return code;
}

static int bind(sqlite3_stmt *statement, int number, const struct value *value)
{
    if (value->type == SQLITE_INTEGER) {
        return sqlite3_bind_int64(statement, number, value->number);
    }
    if (value->type == SQLITE_TEXT) {
        return sqlite3_bind_text64(statement, number, (const char *)value->bytes.bytes,
                                   value->bytes.size, SQLITE_STATIC, SQLITE_UTF8);
    }
    return sqlite3_bind_blob64(statement, number, value->bytes.bytes, value->bytes.size,
                               SQLITE_STATIC);
}

tally_status database_query(struct database *db, const char *sql, struct values values,
                            sqlite3_stmt **row)
{
    int code = prepare(db, sql, row);
    for (size_t i = 0; i < values.count && code == SQLITE_OK; i++) {
        code = bind(*row, (int)i + 1, &values.items[i]);
    }
    if (code != SQLITE_OK) {
        *row = NULL;
        return database_fail(db, code);
    }
    return database_step(db, row);
}

tally_status database_step(struct database *db, sqlite3_stmt **row)
{
    int code = sqlite3_step(*row);
    if (code == SQLITE_ROW) {
        return TALLY_OK;
    }
    tally_status status = code == SQLITE_DONE ? TALLY_OK : database_fail(db, code);
    sqlite3_reset(*row);
    *row = NULL;
    return status;
}

tally_status database_run(struct database *db, const char *sql, struct values values)
{
    sqlite3_stmt *row;
    return database_query(db, sql, values, &row);
}

tally_status database_bytes(struct database *db, sqlite3_stmt *row, int column, struct slice *bytes)
{
    bool is_text = sqlite3_column_type(row, column) == SQLITE_TEXT;
    bytes->bytes = is_text ? sqlite3_column_text(row, column) : sqlite3_column_blob(row, column);
    if (bytes->bytes == NULL) {
        *bytes = slice_of_text("");
        return sqlite3_errcode(db->handle) == SQLITE_NOMEM ? call_no_memory(db->call) : TALLY_OK;
    }
    bytes->size = (size_t)sqlite3_column_bytes(row, column);
    return TALLY_OK;
}

/* A statement left on a row would keep its transaction's snapshot. */
static void drop_rows(struct database *db)
{
    for (size_t i = 0; i < db->statement_count; i++) {
        if (sqlite3_stmt_busy(db->statements[i])) {
            sqlite3_reset(db->statements[i]);
        }
    }
}

static const char rollback[] = "ROLLBACK";

/* The open descriptors still reach files that were moved or deleted, so a checkpoint puts all that
 * was acknowledged into the main file, wherever that now is. If it fails, the next refusal or the
 * close tries again. */
static void rescue_commits(struct database *db)
{
    database_rollback(db);
    struct call *caller = db->call;
    struct call call;
    call_init(&call, caller->host, RESCUE_TIMEOUT_US);
    db->call = &call;
    if (vfs_needs_rescue(db->file)) {
        sqlite3_wal_checkpoint_v2(db->handle, "main", SQLITE_CHECKPOINT_FULL, NULL, NULL);
    }
    db->wait_failure = TALLY_OK;
    db->call = caller;
}

/* A refusal ends the transaction. */
static tally_status confirm_files(struct database *db, bool afresh)
{
    int64_t now_us = call_now_us(db->call);
    if (db->file == NULL || (!afresh && now_us - db->confirmed_us < CONFIRMATION_US)) {
        return TALLY_OK;
    }
    int code = vfs_confirm(db->file);
    if (code == SQLITE_OK) {
        db->confirmed_us = now_us;
        return TALLY_OK;
    }
    tally_status status = database_fail(db, code);
    if (code == VFS_REFUSED) {
        rescue_commits(db);
    }
    return status;
}

tally_status database_begin(struct database *db, bool writing)
{
    /* ROLLBACK is prepared first, while a lack of memory for it is still harmless. */
    sqlite3_stmt *statement;
    int code = prepare(db, rollback, &statement);
    if (code != SQLITE_OK) {
        return database_fail(db, code);
    }
    database_rollback(db);
    vfs_read_ahead(db->file, !writing);
    db->changes_at_begin = sqlite3_total_changes64(db->handle);
    tally_status status = database_run(db, writing ? "BEGIN IMMEDIATE" : "BEGIN", NO_VALUES);

    /* A file that was overwritten can look damaged, or like no store at all. */
    if (status == TALLY_OK || status == TALLY_DAMAGED || status == TALLY_NOT_READY) {
        tally_status confirmed = confirm_files(db, writing);
        status = confirmed == TALLY_OK ? status : confirmed;
    }
    return status;
}

tally_status database_commit(struct database *db)
{
    drop_rows(db);
    tally_status status = confirm_files(db, false);
    if (status == TALLY_OK && db->file != NULL && vfs_needs_page_one(db->file) &&
        sqlite3_total_changes64(db->handle) != db->changes_at_begin) {
        /* Setting the application's id to what it is changes page 1 and nothing else. */
        status = database_script(db, "PRAGMA application_id = " DIGITS(DATABASE_APPLICATION_ID));
    }
    if (status != TALLY_OK) {
        return status;
    }
    sqlite3_stmt *commit;
    int code = prepare(db, "COMMIT", &commit);
    if (code != SQLITE_OK) {
        return database_fail(db, code);
    }
    code = sqlite3_step(commit);
    status = code == SQLITE_DONE ? TALLY_OK : database_fail(db, code);
    sqlite3_reset(commit);

    /* The frame that commits is written last, and the VFS reports a failed write as such only if
     * that frame is not whole. After any other failure the next recovery may find the commit. */
    if (status == TALLY_OK || code == SQLITE_FULL || code == SQLITE_IOERR_WRITE) {
        return status;
    }
    return call_wrap(db->call, TALLY_OUTCOME_UNKNOWN, "the commit may or may not be stored");
}

void database_rollback(struct database *db)
{
    vfs_read_ahead(db->file, false);
    drop_rows(db);
    sqlite3_stmt *statement;
    if (!sqlite3_get_autocommit(db->handle) && prepare(db, rollback, &statement) == SQLITE_OK) {
        sqlite3_step(statement);
        sqlite3_reset(statement);
    }
}
