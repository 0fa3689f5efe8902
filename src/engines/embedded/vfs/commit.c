/* What commits and checkpoints do to the stamp; stamp.h has the invariants.
 *
 * The first commit in a -wal syncs the main file twice: for the salt before it, and for the count
 * after it. Later commits only write the count, which a power cut may therefore leave too low. */
#include <stdlib.h>

#include "engines/embedded/vfs/file.h"

/* Any commit with more frames than this changes the file's size or free list, and so page 1. */
#define SMALL_COMMIT_FRAMES 64

/* A checkpoint that readers cut short skips every page of the last commit. So with page 1 in each
 * commit that a checkpoint may follow, only a whole checkpoint copies it (invariant 3). A foreign
 * commit may have been a VACUUM, which makes a page 1 without the mark. */
bool vfs_needs_page_one(const struct vfs_file *file)
{
    return !stamp_needs_wal(file->stamp) || shm_has_foreign_commit(file) ||
           file->stamp.frames >= VFS_CHECKPOINT_FRAMES - SMALL_COMMIT_FRAMES;
}

/* Invariant 1. A salt without frames is written again, since its sync may have failed. */
static int stamp_salt(struct vfs_file *file, uint64_t salt)
{
    int code = stamp_read(file->lower, &file->stamp);
    if (code != SQLITE_OK || (file->stamp.salt == salt && file->stamp.frames > 0)) {
        return code;
    }
    shm_expect_salts(file, file->stamp.salt, salt);
    code = stamp_write(file->lower, (struct stamp){.salt = salt});
    return code == SQLITE_OK ? lower_sync(file->lower) : code;
}

/* A write can fail and yet leave its frame whole, if only because the bytes that it missed were
 * there already. A recovery would take a whole commit frame for a commit, so it is spoiled. */
static int undo_failed_write(struct vfs_wal *wal, const uint8_t *bytes, size_t size, int64_t offset,
                             int failure)
{
    uint8_t *found = malloc(size);
    int code = found == NULL ? SQLITE_NOMEM : lower_read(wal->lower, found, size, offset);
    bool is_absent =
        code == SQLITE_IOERR_SHORT_READ || (code == SQLITE_OK && memcmp(found, bytes, size) != 0);
    free(found);
    if (is_absent) {
        return failure;
    }
    static const uint8_t zeros[FRAME_HEADER_BYTES];
    code = lower_write(wal->lower, zeros, sizeof zeros, wal->frame_offset);
    if (code == SQLITE_OK) {
        code = lower_sync(wal->lower);
    }
    return code == SQLITE_OK ? failure : VFS_WRITE_IN_DOUBT;
}

static int write_frame_part(struct vfs_wal *wal, const uint8_t *bytes, size_t size, int64_t offset)
{
    int code = lower_write(wal->lower, bytes, size, offset);
    return code != SQLITE_OK && wal->frame_commits
               ? undo_failed_write(wal, bytes, size, offset, code)
               : code;
}

static int write_page_one(struct vfs_wal *wal, const uint8_t *page, size_t size, int64_t offset)
{
    uint8_t header[WAL_HEADER_BYTES];
    int code = lower_read(wal->lower, header, sizeof header, 0);
    if (code == SQLITE_OK) {
        code = stamp_salt(wal->main, load_u64(header + WAL_SALT_AT));
    }
    uint8_t *marked = code == SQLITE_OK ? malloc(size) : NULL;
    if (marked == NULL) {
        /* The commit frame is not written yet, and the code must say so. */
        return code == SQLITE_OK     ? SQLITE_IOERR_NOMEM
               : code == SQLITE_FULL ? SQLITE_FULL
                                     : SQLITE_IOERR_WRITE;
    }
    memcpy(marked, page, size);
    stamp_mark_page(marked, header);
    code = write_frame_part(wal, marked, size, offset);
    wal->main->wrote_page_one = code == SQLITE_OK;
    free(marked);
    return code;
}

/* SQLite writes a frame's header and then its page. */
int commit_write_wal(struct vfs_wal *wal, const uint8_t *bytes, size_t size, int64_t offset)
{
    if (offset >= WAL_HEADER_BYTES && size == FRAME_HEADER_BYTES) {
        wal->frame_offset = offset;
        wal->frame_page = load_big_u32(bytes);
        wal->frame_commits = load_big_u32(bytes + FRAME_COMMIT_AT) != 0;
        wal->main->wrote_frames = true;
        return write_frame_part(wal, bytes, size, offset);
    }
    if (offset != wal->frame_offset + FRAME_HEADER_BYTES) {
        return lower_write(wal->lower, bytes, size, offset);
    }
    return wal->frame_page == 1 && size >= STAMP_AT + STAMP_BYTES
               ? write_page_one(wal, bytes, size, offset)
               : write_frame_part(wal, bytes, size, offset);
}

/* Runs as the write lock is about to be released. SQLite publishes a commit in the -shm after its
 * sync, so what that says is safe to count (invariant 2). A failure here leaves the count too low,
 * which takes nothing from the commit. */
void commit_finish(struct vfs_file *file)
{
    struct wal_state state;
    struct stamp stamp;
    bool committed = file->wrote_frames && shm_read_state(file, &state) && state.frames > 0 &&
                     frame_offset(state.frames, state.page_bytes) >= file->wal->frame_offset;
    if (committed && stamp_read(file->lower, &stamp) == SQLITE_OK && stamp.salt == state.salt &&
        (stamp_needs_wal(stamp) || file->wrote_page_one)) {
        bool is_first = !stamp_needs_wal(stamp);
        stamp.frames = state.frames;
        if (stamp_write(file->lower, stamp) == SQLITE_OK && is_first) {
            lower_sync(file->lower);
        }
        shm_expect_salts(file, stamp.salt, stamp.salt);
        shm_note_own_commit(file, &state);
    }
    file->wrote_frames = false;
    file->wrote_page_one = false;
}

/* Page 1 is copied first, and the main file needs its -wal until the last page is. */
int checkpoint_write_page_one(struct vfs_file *file, const uint8_t *page, size_t size)
{
    size_t end = STAMP_AT + STAMP_BYTES;
    assert(size > end);
    uint8_t *copy = malloc(size);
    if (copy == NULL) {
        return SQLITE_IOERR_NOMEM;
    }
    memcpy(copy, page, size);
    int code = lower_read(file->lower, copy + STAMP_AT, STAMP_BYTES, STAMP_AT);
    if (code == SQLITE_OK) {
        code = lower_write(file->lower, copy, size, 0);
    }
    free(copy);
    return code;
}

/* SQLite syncs the main file when a checkpoint has copied the whole -wal, and at no other time. */
int checkpoint_sync(struct vfs_file *file, int flags)
{
    struct stamp stamp;
    int code = stamp_read(file->lower, &stamp);
    if (code == SQLITE_OK && stamp.frames > 0) {
        stamp.copied = stamp.frames;
        code = stamp_write(file->lower, stamp);
    }
    if (code == SQLITE_OK) {
        code = file->lower->pMethods->xSync(file->lower, flags);
    }

    /* A failed sync may also have dropped what earlier, partial checkpoints wrote. */
    if (code != SQLITE_OK) {
        shm_forget_checkpoints(file);
    }
    return code;
}
