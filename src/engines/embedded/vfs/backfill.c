/* Backfill is SQLite's word for a checkpoint's copying of pages from the -wal to the main file.
 * stamp.h has the invariants. */
#include "engines/embedded/vfs/file.h"
#include "engines/embedded/vfs/wipe.h"

void vfs_note_writers_excluded(struct vfs_file *file)
{
    file->writers_are_excluded = true;
}

/* Only a checkpoint that reaches the end of the -wal ends with a sync, where a late write can still
 * fail it. That is known beforehand only if nobody can commit meanwhile. */
static bool will_sync(const struct vfs_file *file)
{
    return (file->writers_are_excluded || file->has_write_lock ||
            file->lock_level == SQLITE_LOCK_EXCLUSIVE) &&
           shm_backfills_all(file);
}

int backfill_flush(struct vfs_file *file)
{
    return gather_flush(&file->pages, file->lower);
}

/* Page 1 is copied first, and the main file needs its -wal until the last page is. So that page
 * keeps the stamp that the file has. */
int backfill_write(struct vfs_file *file, const uint8_t *page, size_t size, int64_t offset)
{
    assert(size > STAMP_AT + STAMP_BYTES);
    int code = gather_has_room(&file->pages, size, offset) ? SQLITE_OK : backfill_flush(file);
    uint8_t *copy = code == SQLITE_OK ? gather_add(&file->pages, page, size, offset) : NULL;
    if (copy == NULL) {
        return code == SQLITE_OK ? SQLITE_IOERR_NOMEM : code;
    }
    if (offset == 0) {
        file->copied_page_one = true;
        code = lower_read(file->lower, copy + STAMP_AT, STAMP_BYTES, STAMP_AT);
    } else {
        wipe_page(file, copy, size);
    }
    return code != SQLITE_OK || will_sync(file) ? code : backfill_flush(file);
}

/* SQLite syncs the main file when a checkpoint has copied the whole -wal, and at no other time. */
int backfill_sync(struct vfs_file *file, int flags)
{
    struct stamp stamp;
    int code = backfill_flush(file);
    if (code == SQLITE_OK) {
        code = stamp_read(file->lower, &stamp);
    }
    if (code == SQLITE_OK && stamp.frames > 0) {
        stamp.copied = stamp.frames;
        code = stamp_write(file->lower, stamp);
    }
    if (code == SQLITE_OK) {
        code = file->lower->pMethods->xSync(file->lower, flags);
    }

    /* A failed sync may also have dropped what earlier, partial checkpoints wrote. */
    if (code != SQLITE_OK) {
        shm_reset_backfill(file);
    }
    file->copied_page_one = false;
    return code;
}

/* Runs as the checkpoint lock is about to be released. One that was cut short after page 1 must
 * leave that page still to be copied (invariant 3). */
void backfill_finish(struct vfs_file *file)
{
    if (file->copied_page_one || file->pages.size > 0) {
        shm_reset_backfill(file);
        file->copied_page_one = false;
        file->pages.size = 0;
    }
}
