/* What commits and checkpoints of the -wal do to the stamp; stamp.h has the invariants. SQLite
 * drives a commit, under its write lock, through these steps:
 *
 * 1. vfs_needs_page_one  has page 1 included where invariant 3 needs it.
 * 2. write_page_one      syncs a new salt to the main file, and then salts the page (invariant 1).
 * 3. SQLite writes the commit frame, syncs the -wal, and publishes the commit in the -shm.
 * 4. commit_finish       counts the frames in the stamp (invariant 2).
 *
 * A crash before step 4 leaves the count too low, which takes nothing from the commit. */
#include <stdlib.h>

#include "engines/embedded/vfs/file.h"

/* A commit with more frames than this nearly always changes the file's size, and so page 1. */
#define SMALL_COMMIT_FRAMES 64

/* The count is synced with a -wal's first commit and then this often, which bounds how far a power
 * cut can set it back. */
#define COMMITS_PER_STAMP_SYNC 64

/* A foreign commit may have been a VACUUM, which makes a page 1 without the salt.
 *
 * A checkpoint that readers cut short skips every page of the last commit. So with page 1 in each
 * commit that a checkpoint may follow, backfill_finish seldom has to discard its progress. */
bool vfs_needs_page_one(const struct vfs_file *file)
{
    return !stamp_needs_wal(file->stamp) || shm_has_foreign_commit(file) ||
           file->stamp.frames >= VFS_CHECKPOINT_FRAMES - SMALL_COMMIT_FRAMES;
}

/* A salt without frames is written again, since its sync may have failed. */
static int sync_salt(struct vfs_file *file, uint64_t salt)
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
 * there already. A recovery would take a whole commit frame for a commit, so it is zeroed. */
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
    return code == SQLITE_OK ? failure : VFS_WRITE_UNKNOWN;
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
    assert(wal->main->has_write_lock);
    uint8_t header[WAL_HEADER_BYTES];
    int code = lower_read(wal->lower, header, sizeof header, 0);
    if (code == SQLITE_OK) {
        code = sync_salt(wal->main, load_u64(header + WAL_SALT_AT));
    }
    uint8_t *salted = code == SQLITE_OK ? malloc(size) : NULL;
    if (salted == NULL) {
        /* The commit frame is not written yet, and the code must say so. */
        return code == SQLITE_OK     ? SQLITE_IOERR_NOMEM
               : code == SQLITE_FULL ? SQLITE_FULL
                                     : SQLITE_IOERR_WRITE;
    }
    memcpy(salted, page, size);
    stamp_salt_page(salted, header);
    code = write_frame_part(wal, salted, size, offset);
    wal->main->wrote_page_one = code == SQLITE_OK;
    free(salted);
    return code;
}

/* SQLite writes a frame's header and then its page. */
int commit_write_wal(sqlite3_file *base, const void *data, int count, sqlite3_int64 offset)
{
    struct vfs_wal *wal = wal_of(base);
    const uint8_t *bytes = data;
    size_t size = (size_t)count;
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

static void count_frames(struct vfs_file *file, const struct wal_state *state)
{
    struct stamp stamp;
    if (stamp_read(file->lower, &stamp) != SQLITE_OK || stamp.salt != state->salt ||
        !(stamp_needs_wal(stamp) || file->wrote_page_one)) {
        return;
    }
    bool syncs = !stamp_needs_wal(stamp) || state->commits % COMMITS_PER_STAMP_SYNC == 0;
    stamp.frames = state->frames;
    if (stamp_write(file->lower, stamp) == SQLITE_OK && syncs &&
        lower_sync(file->lower) != SQLITE_OK) {
        shm_reset_backfill(file); /* as in backfill_sync */
    }
    shm_expect_salts(file, stamp.salt, stamp.salt);
    shm_note_own_commit(file, state);
}

/* Runs as the write lock is about to be released. Another program's checkpoint needs no write lock,
 * and could copy page 1 between our reading and writing of the stamp, against invariant 3. So while
 * one is running, the count is left to the next commit. */
void commit_finish(struct vfs_file *file)
{
    assert(file->has_write_lock);
    struct wal_state state;
    bool committed = file->wrote_frames && shm_read_state(file, &state) && state.frames > 0 &&
                     frame_offset(state.frames, state.page_bytes) >= file->wal->frame_offset;
    if (committed && shm_lock_checkpoints(file, F_WRLCK) == SQLITE_OK) {
        count_frames(file, &state);
        shm_lock_checkpoints(file, F_UNLCK);
    }
    file->wrote_frames = false;
    file->wrote_page_one = false;
}

/* Page 1 is copied first, and the main file needs its -wal until the last page is. */
int backfill_write_page_one(struct vfs_file *file, const uint8_t *page, size_t size)
{
    assert(size > STAMP_AT + STAMP_BYTES);
    file->copied_page_one = true;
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
int backfill_sync(struct vfs_file *file, int flags)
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
        shm_reset_backfill(file);
    }
    file->copied_page_one = false;
    return code;
}

/* Runs as the checkpoint lock is about to be released. One that was cut short after page 1 must
 * leave that page still to be copied (invariant 3). */
void backfill_finish(struct vfs_file *file)
{
    if (file->copied_page_one) {
        shm_reset_backfill(file);
        file->copied_page_one = false;
    }
}
