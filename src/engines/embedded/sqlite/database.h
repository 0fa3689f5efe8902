/* One SQLite connection: statements, transactions, and its errors as statuses. */
#ifndef TALLY_ENGINES_EMBEDDED_SQLITE_DATABASE_H
#define TALLY_ENGINES_EMBEDDED_SQLITE_DATABASE_H

#include <sqlite3.h>

#include "base/backoff.h"
#include "base/buffer.h"
#include "engines/embedded/vfs/vfs.h"

#define DATABASE_MAX_STATEMENTS 80
#define DATABASE_APPLICATION_ID 1415670905 /* "Taly" */

#define QUOTED(text) #text
#define DIGITS(number) QUOTED(number)

/* Where a database is, and how to open it. */
struct location {
    const char *path;
    int flags;      /* SQLite's */
    bool immutable; /* `path` is a URI that says so */
    bool accept_loss;
    struct file_id id; /* if set, the file that `path` must still lead to */
};

/* Starts zeroed, and must not move once it is open. One thread uses it at a time. */
struct database {
    sqlite3 *handle;
    struct vfs_file *file; /* NULL in memory */
    struct call *call;     /* of its present user, who gets its messages and bounds its waits */
    uint64_t format;       /* of the store, as of the transaction */
    int wal_frames;        /* in the -wal after this connection's last commit */
    unsigned leaf_misses;  /* for log/leaf.c */

    /* Private. */
    int64_t confirmed_us;     /* when the files were last found in place */
    int64_t changes_at_begin; /* SQLite's count of changed rows */
    struct backoff backoff;
    tally_status wait_failure;
    size_t statement_count;
    const char *texts[DATABASE_MAX_STATEMENTS];
    sqlite3_stmt *statements[DATABASE_MAX_STATEMENTS];
};

struct value {
    int type;
    int64_t number;
    struct slice bytes; /* borrowed until the statement ends */
};

struct values {
    const struct value *items;
    size_t count;
};

#define NUMBER(n) ((struct value){.type = SQLITE_INTEGER, .number = (int64_t)(n)})
#define BLOB(slice) ((struct value){.type = SQLITE_BLOB, .bytes = (slice)})
#define TEXT(text) ((struct value){.type = SQLITE_TEXT, .bytes = slice_of_text(text)})
#define VALUES(...)                                                                                \
    ((struct values){.items = (struct value[]){__VA_ARGS__},                                       \
                     .count = sizeof((struct value[]){__VA_ARGS__}) / sizeof(struct value)})
#define NO_VALUES ((struct values){0})

/* Close the database whatever this returns. */
tally_status database_open(struct database *db, const struct location *location, struct call *call);
void database_close(struct database *db);

/* Runs statements that are needed once. */
tally_status database_script(struct database *db, const char *sql);

/* Runs a statement, and sets `*row` to it if it gave a row, else to NULL. The row lasts until the
 * statement is stepped or run again, or the transaction ends. `sql` must be static: statements are
 * kept prepared, and known by its address. */
tally_status database_query(struct database *db, const char *sql, struct values values,
                            sqlite3_stmt **row);

/* Moves on to the next row, or to NULL. */
tally_status database_step(struct database *db, sqlite3_stmt **row);

/* As database_query, for a statement that gives no rows. */
tally_status database_run(struct database *db, const char *sql, struct values values);

/* The bytes of a blob, or of a text, which then also ends with NUL. */
tally_status database_bytes(struct database *db, sqlite3_stmt *row, int column,
                            struct slice *bytes);

static inline uint64_t database_number(sqlite3_stmt *row, int column)
{
    return (uint64_t)sqlite3_column_int64(row, column);
}

/* A writing transaction waits here for other processes, and nowhere later. Fails if the store's
 * files were moved, deleted or replaced, which a reading one may notice a millisecond late. */
tally_status database_begin(struct database *db, bool writing);

/* Synced before it returns TALLY_OK. TALLY_OUTCOME_UNKNOWN if it may yet turn out to be stored. */
tally_status database_commit(struct database *db);

/* Ends the transaction, if there is one, without its writes. */
void database_rollback(struct database *db);

/* Turns one of SQLite's result codes into a status, with a message. */
tally_status database_fail(struct database *db, int code);

#endif
