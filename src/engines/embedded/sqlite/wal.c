#include "engines/embedded/sqlite/wal.h"

#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

/* How long writers may be held up for readers to move off the end of the -wal. */
#define CHECKPOINT_TIMEOUT_US (5 * MILLISECOND_US)

/* The same for emptying it, which an erasure must do. */
#define EMPTYING_TIMEOUT_US (25 * MILLISECOND_US)

/* Notifications are at least this far apart, which bounds the watcher's work. */
#define NOTIFICATION_INTERVAL_US 125

/* Where the file cannot be watched, the watcher polls this often. */
#define UNWATCHED_POLL_US (4 * MILLISECOND_US)

tally_status wal_sync(struct database *db)
{
    sqlite3_file *file = NULL;
    int code = sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_JOURNAL_POINTER, &file);
    sqlite3_int64 size = 0;
    if (code == SQLITE_OK && file != NULL && file->pMethods != NULL) {
        code = file->pMethods->xFileSize(file, &size);
    }
    if (code == SQLITE_OK && size > 0) {
        code = file->pMethods->xSync(file, SQLITE_SYNC_FULL);
    }
    return code == SQLITE_OK ? TALLY_OK : database_fail(db, code);
}

static void checkpoint_wal(struct wal *wal, struct call *call)
{
    struct database *db = &wal->checkpointer;
    db->call = call;
    if (db->handle == NULL && database_open(db, wal->location, call) != TALLY_OK) {
        database_close(db);
        return;
    }
    vfs_note_writers_excluded(db->file);
    call->timeout_us = CHECKPOINT_TIMEOUT_US;
    struct backoff backoff = {0};
    for (bool first = true; first || backoff_pause(&backoff, call) == TALLY_OK; first = false) {
        int frames = 0;
        int copied = 0;
        if (sqlite3_wal_checkpoint_v2(db->handle, "main", SQLITE_CHECKPOINT_PASSIVE, &frames,
                                      &copied) != SQLITE_OK ||
            copied == frames) {
            return;
        }
        if (first) {
            backoff = backoff_start(call, 100, MILLISECOND_US);
        }
    }
}

/* The checkpoint runs on a second connection while the first holds the write lock. That lets it
 * reach the end of the -wal, so that the -wal can start over. And no writer can start it over in
 * mid-checkpoint, a race by which SQLite before 3.51.3 can lose a transaction. */
void wal_checkpoint_if_due(struct wal *wal, struct database *writer)
{
    if (writer->wal_frames < wal->frames_at_checkpoint) {
        wal->frames_at_checkpoint = 0;
    }
    if (writer->wal_frames - wal->frames_at_checkpoint <
        (wal->frames_at_checkpoint == 0 ? VFS_CHECKPOINT_FRAMES : VFS_CHECKPOINT_FRAMES / 4)) {
        return;
    }
    struct call *caller = writer->call;
    struct call call;
    call_init(&call, caller->host, 0); /* if another process has the lock, the job is theirs */
    writer->call = &call;
    if (database_begin(writer, true) == TALLY_OK) {
        checkpoint_wal(wal, &call);
        wal->frames_at_checkpoint = writer->wal_frames;
    }
    database_rollback(writer);
    writer->call = caller;
}

/* This kind of checkpoint takes the write lock itself. Without that SQLite would go on as a passive
 * one, into the race above, and so the VFS stops it. */
tally_status wal_try_to_empty(struct wal *wal, struct database *writer, bool *emptied)
{
    struct call *caller = writer->call;
    struct call call;
    call_init(&call, caller->host, EMPTYING_TIMEOUT_US);
    writer->call = &call;
    tally_status status = database_begin(writer, true); /* the files are still in place */
    database_rollback(writer);
    if (status == TALLY_OK) {
        vfs_backfill_needs_write_lock(writer->file, true);
        int code = sqlite3_wal_checkpoint_v2(writer->handle, "main", SQLITE_CHECKPOINT_TRUNCATE,
                                             NULL, NULL);
        vfs_backfill_needs_write_lock(writer->file, false);
        status = code == SQLITE_OK ? TALLY_OK : database_fail(writer, code);
    }
    writer->call = caller;
    *emptied = status == TALLY_OK;
    if (*emptied) {
        wal->frames_at_checkpoint = writer->wal_frames = 0;
    }
    return status == TALLY_OK || status == TALLY_BUSY
               ? TALLY_OK
               : call_fail(caller, status, "empty the -wal file: %s", call.message);
}

/* The -wal is written before a commit's sync, and the stamp in the main file as soon as the commit
 * can be read. Another program's commit has only the first, and is then found by polling. */
static bool start_notifier(struct wal *wal)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s-wal", wal->location->path);
    wal->notifier = file_watch(path, wal->location->path);
    wal->has_notifier = wal->notifier >= 0;
    return wal->has_notifier;
}

bool wal_await_write(struct wal *wal, int64_t until_us, struct call *call)
{
    if (!wal->has_notifier) {
        /* A write may have come just before the watch began. */
        return start_notifier(wal) || call_sleep(call, UNWATCHED_POLL_US) == TALLY_OK;
    }
    struct pollfd notifier = {.fd = wal->notifier, .events = POLLIN};
    for (int64_t left_us; (left_us = until_us - call_now_us(call)) > 0;) {
        int slice_ms = (int)((LESSER(left_us, CALL_POLL_US) - 1) / MILLISECOND_US + 1);
        if (poll(&notifier, 1, slice_ms) > 0) {
            int64_t early_us = wal->notified_us + NOTIFICATION_INTERVAL_US - call_now_us(call);
            if (early_us > 0) {
                call_sleep(call, early_us);
            }
            wal->notified_us = call_now_us(call);
            char events[4 * KIB];
            return read(wal->notifier, events, sizeof events) > 0;
        }
        if (call_check_cancelled(call) != TALLY_OK) {
            break;
        }
    }
    return false;
}

void wal_close(struct wal *wal)
{
    database_close(&wal->checkpointer);
    if (wal->has_notifier) {
        close(wal->notifier);
    }
}
