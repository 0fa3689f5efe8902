/* How a commit reaches the -wal, and what it does to the stamp; stamp.h has the invariants. SQLite
 * drives a commit, under its write lock, through these steps:
 *
 * 1. vfs_needs_page_one  has page 1 included where invariant 3 needs it.
 * 2. salt_page_one       syncs a new salt to the main file, and then salts the page (invariant 1).
 * 3. flush_frames        writes the frames together, once the commit frame is among them.
 * 4. SQLite syncs the -wal, and publishes the commit in the -shm.
 * 5. commit_finish       counts the frames in the stamp (invariant 2).
 *
 * A crash before step 5 leaves the count too low, which takes nothing from the commit. */
#include <stdlib.h>

#include "engines/embedded/vfs/file.h"

/* A commit with more frames than this nearly always changes the file's size, and so page 1. */
#define SMALL_COMMIT_FRAMES 64

/* The count is synced with a -wal's first commit and then this often, which bounds how far a power
 * cut can set it back. */
#define COMMITS_PER_STAMP_SYNC 64

/* The -wal grows by at most this much at a time, and only if that is room for a few commits. */
#define MOST_GROWTH_BYTES ((int64_t)256 << 10)
#define LEAST_COMMITS_PER_GROWTH 4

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

/* A write can fail and yet leave its frames whole, if only because the bytes that it missed were
 * there already. A recovery would take a whole commit frame for a commit, so it is zeroed. */
static int undo_failed_write(struct vfs_wal *wal, int failure)
{
    int64_t offset = GREATER(wal->frames.offset, wal->frame_offset);
    size_t skipped = (size_t)(offset - wal->frames.offset);
    size_t size = wal->frames.size - skipped;
    uint8_t *found = malloc(size);
    int code = found == NULL ? SQLITE_NOMEM : lower_read(wal->lower, found, size, offset);
    bool is_absent = code == SQLITE_IOERR_SHORT_READ ||
                     (code == SQLITE_OK && memcmp(found, wal->frames.bytes + skipped, size) != 0);
    free(found);
    wal->frames.size = 0;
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

static int flush_frames(struct vfs_wal *wal)
{
    int code = gather_flush(&wal->frames, wal->lower);
    return code != SQLITE_OK && wal->frame_commits ? undo_failed_write(wal, code) : code;
}

/* A sync costs much more if the file has grown. So a small commit that is about to make it grow, to
 * `end`, adds zeros for those that follow: no more than the file has, so that a short life stays
 * cheap. A failure costs only that speed. */
static void grow_wal(struct vfs_wal *wal, int64_t end)
{
    /* Large, aligned writes let Linux cache the file in large pieces, which it syncs sooner. */
    static uint8_t zeros[64 << 10];
    int64_t growth = LESSER(wal->first_offset, MOST_GROWTH_BYTES);
    sqlite3_int64 size = 0;
    if (end <= wal->known_bytes || growth < LEAST_COMMITS_PER_GROWTH * (end - wal->first_offset) ||
        wal->lower->pMethods->xFileSize(wal->lower, &size) != SQLITE_OK) {
        return;
    }
    for (bool grows = size < end; grows && size < end + growth;) {
        size_t piece = sizeof zeros - (size_t)size % sizeof zeros;
        piece = LESSER(piece, (size_t)(end + growth - size));
        grows = lower_write(wal->lower, zeros, piece, size) == SQLITE_OK;
        size += (int64_t)piece;
    }
    wal->known_bytes = size;
}

static int salt_page_one(struct vfs_wal *wal, uint8_t *page)
{
    assert(wal->main->has_write_lock);
    uint8_t header[WAL_HEADER_BYTES];
    int code = lower_read(wal->lower, header, sizeof header, 0);
    if (code == SQLITE_OK) {
        code = sync_salt(wal->main, load_u64(header + WAL_SALT_AT));
    }
    if (code != SQLITE_OK) {
        /* The commit frame is not written yet, and the code must say so. */
        return code == SQLITE_FULL ? SQLITE_FULL : SQLITE_IOERR_WRITE;
    }
    stamp_salt_page(page, header);
    wal->main->wrote_page_one = true;
    return SQLITE_OK;
}

static int hold_header(struct vfs_wal *wal, const uint8_t *header, int64_t offset)
{
    if (gather_add(&wal->frames, header, FRAME_HEADER_BYTES, offset) == NULL) {
        return SQLITE_IOERR_NOMEM;
    }
    wal->first_offset = wal->main->wrote_frames ? wal->first_offset : offset;
    wal->frame_offset = offset;
    wal->frame_page = load_big_u32(header);
    wal->frame_commits = load_big_u32(header + FRAME_COMMIT_AT) != 0;
    wal->main->wrote_frames = true;
    return SQLITE_OK;
}

static int hold_page(struct vfs_wal *wal, const uint8_t *page, size_t size, int64_t offset)
{
    uint8_t *copy = gather_add(&wal->frames, page, size, offset);
    if (copy == NULL) {
        return SQLITE_IOERR_NOMEM;
    }
    int code = wal->frame_page == 1 && size >= STAMP_AT + STAMP_BYTES ? salt_page_one(wal, copy)
                                                                      : SQLITE_OK;
    if (code != SQLITE_OK) {
        wal->frames.size -= size;
    } else if (wal->frame_commits) {
        grow_wal(wal, offset + (int64_t)size);
        code = flush_frames(wal);
    }
    return code;
}

/* SQLite writes a frame's header and then its page. */
int commit_write_wal(sqlite3_file *base, const void *data, int count, sqlite3_int64 offset)
{
    struct vfs_wal *wal = wal_of(base);
    size_t size = (size_t)count;
    bool is_header = offset >= WAL_HEADER_BYTES && size == FRAME_HEADER_BYTES;
    bool is_page = !is_header && offset == wal->frame_offset + FRAME_HEADER_BYTES;
    bool joins = (is_header || is_page) && gather_has_room(&wal->frames, size, offset);
    int code = joins ? SQLITE_OK : flush_frames(wal);
    if (code != SQLITE_OK) {
        return code;
    }
    if (offset == 0) {
        wal->known_bytes = 0; /* the -wal starts over, and may have been cut */
    }
    return is_header ? hold_header(wal, data, offset)
           : is_page ? hold_page(wal, data, size, offset)
                     : lower_write(wal->lower, data, size, offset);
}

/* A large transaction reads back the pages that it has spilled. */
int commit_read_wal(sqlite3_file *base, void *bytes, int size, sqlite3_int64 offset)
{
    struct vfs_wal *wal = wal_of(base);
    const struct gather *held = &wal->frames;
    bool is_held = offset < held->offset + (int64_t)held->size && offset + size > held->offset;
    int code = is_held ? flush_frames(wal) : SQLITE_OK;
    return code == SQLITE_OK ? lower_read(wal->lower, bytes, (size_t)size, offset) : code;
}

/* One that has changed a spilled page ends by writing its frames' headers again. */
int commit_sync_wal(sqlite3_file *base, int flags)
{
    struct vfs_wal *wal = wal_of(base);
    int code = flush_frames(wal);
    return code == SQLITE_OK ? wal->lower->pMethods->xSync(wal->lower, flags) : code;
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

    /* Frames that are still held were rolled back, and their place is the next writer's. */
    if (file->wrote_frames) {
        file->wal->frames.size = 0;
    }
    file->wrote_frames = false;
    file->wrote_page_one = false;
}
