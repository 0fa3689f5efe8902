/* The first to open a store verifies its -wal. SQLite's own recovery would replay any -wal over any
 * file, and take the first bad frame for the torn end of a crash.
 *
 * A crash can tear only the one commit that was not yet synced. So commits are lost if
 *
 * 1. the stamp counts more frames than are sound,
 * 2. or the -shm does, where every SQLite program counts them after its sync,
 * 3. or the commit with the bad frame has a whole one after it. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engines/embedded/vfs/file.h"

#define WAL_MAGIC 0x377f0682
#define USUAL_PAGE_BYTES 4096
#define LARGEST_PAGE_BYTES 65536
#define BUFFER_BYTES (FRAME_HEADER_BYTES + LARGEST_PAGE_BYTES)
#define MOST_SAVED_FILES 1000

enum loss { LOSS_NONE, LOSS_MISSING, LOSS_DAMAGED, LOSS_FOREIGN, LOSS_ORPHANED };

struct recovery {
    struct vfs_file *file;
    struct stamp stamp;
    sqlite3_int64 main_bytes;
    struct wal_state published; /* what the -shm says; zeros if nothing */
    sqlite3_file *wal;          /* of the lower VFS; NULL if there is none, or it is empty */
    int64_t wal_bytes;
    uint8_t *buffer;

    /* What the -wal was found to hold. */
    bool header_is_sound;
    uint64_t salt;
    uint32_t page_bytes;
    uint32_t sound_frames; /* up to the last commit that SQLite would recover */
    bool is_salted;        /* the last page 1 among those is */
    bool has_later_commit; /* a whole one, after the damage */
};

static bool is_sound_header(const uint8_t *header)
{
    uint32_t page_bytes = load_big_u32(header + WAL_PAGE_SIZE_AT);
    struct wal_checksum sum = wal_checksum_add((struct wal_checksum){0}, header, WAL_CHECKSUM_AT,
                                               wal_is_big_endian(header));
    return (load_big_u32(header) & ~1U) == WAL_MAGIC && page_bytes >= 512 &&
           page_bytes <= LARGEST_PAGE_BYTES && (page_bytes & (page_bytes - 1)) == 0 &&
           wal_checksum_equal(sum, wal_checksum_load(header + WAL_CHECKSUM_AT));
}

/* Each frame is verified against the checksum stored in the one before, so that frames can be told
 * to be sound beyond a bad one. Without a sound header, the first frame gives the salt. */
static int scan(struct recovery *recovery)
{
    uint8_t header[WAL_HEADER_BYTES + FRAME_HEADER_BYTES];
    int code = lower_read(recovery->wal, header, sizeof header, 0);
    if (code != SQLITE_OK) {
        return code == SQLITE_IOERR_SHORT_READ ? SQLITE_OK : code;
    }
    bool intact = recovery->header_is_sound = is_sound_header(header);
    bool big_endian = intact ? wal_is_big_endian(header) : __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__;
    recovery->salt = load_u64(header + (intact ? WAL_SALT_AT : WAL_HEADER_BYTES + FRAME_SALT_AT));
    recovery->page_bytes = intact ? load_big_u32(header + WAL_PAGE_SIZE_AT) : USUAL_PAGE_BYTES;

    struct wal_checksum sum = wal_checksum_load(header + WAL_CHECKSUM_AT);
    bool follows_commit = !intact; /* the header is synced before any frame */
    bool is_salted = false;
    uint8_t *frame = recovery->buffer;
    const uint8_t *page = frame + FRAME_HEADER_BYTES;
    for (uint32_t number = 1; frame_offset(number + 1, recovery->page_bytes) <= recovery->wal_bytes;
         number++) {
        code = lower_read(recovery->wal, frame, FRAME_HEADER_BYTES + recovery->page_bytes,
                          frame_offset(number, recovery->page_bytes));
        if (code != SQLITE_OK) {
            return code;
        }
        bool is_current = load_u64(frame + FRAME_SALT_AT) == recovery->salt;
        bool commits = is_current && load_big_u32(frame + FRAME_COMMIT_AT) != 0;
        struct wal_checksum stored = wal_checksum_load(frame + FRAME_CHECKSUM_AT);
        bool is_sound =
            is_current && load_big_u32(frame) != 0 &&
            wal_checksum_equal(stored, wal_checksum_add(wal_checksum_add(sum, frame, 8, big_endian),
                                                        page, recovery->page_bytes, big_endian));
        sum = stored;
        intact = intact && is_sound;
        if (intact) {
            if (load_big_u32(frame) == 1) {
                is_salted = load_u64(page + STAMP_AT) == recovery->salt;
            }
            recovery->sound_frames = commits ? number : recovery->sound_frames;
            recovery->is_salted = commits ? is_salted : recovery->is_salted;
        } else if (is_sound && commits && follows_commit) {
            recovery->has_later_commit = true;
            break;
        } else {
            follows_commit = commits || (follows_commit && is_sound);
        }
    }
    return SQLITE_OK;
}

static enum loss classify(const struct recovery *recovery)
{
    const struct stamp stamp = recovery->stamp;
    if (recovery->main_bytes == 0) {
        return recovery->sound_frames > 0 || recovery->has_later_commit ? LOSS_ORPHANED : LOSS_NONE;
    }
    if (recovery->wal == NULL) {
        return stamp_needs_wal(stamp) ? LOSS_MISSING : LOSS_NONE;
    }
    bool has_other_salt = recovery->header_is_sound && recovery->salt != stamp.salt;
    if (has_other_salt && (recovery->is_salted || stamp_needs_wal(stamp))) {
        return LOSS_FOREIGN;
    }

    /* Where the main file has it all, replaying a part would still take pages back in time. */
    bool short_of_stamp = !has_other_salt && recovery->sound_frames < stamp.frames &&
                          (stamp_needs_wal(stamp) || recovery->sound_frames > 0);
    bool short_of_shm = recovery->published.salt == recovery->salt &&
                        recovery->sound_frames < recovery->published.frames;
    return short_of_stamp || short_of_shm || recovery->has_later_commit ? LOSS_DAMAGED : LOSS_NONE;
}

static int refuse(const struct recovery *recovery, enum loss loss)
{
    struct vfs_file *file = recovery->file;
    if (loss == LOSS_MISSING) {
        return vfs_refuse(file, TALLY_DAMAGED,
                          "the store's -wal file is missing or empty, and held its latest commits: "
                          "the store was copied, moved or linked without it. Put it beside the "
                          "store, or give them up with " RECOVER_COMMAND);
    }
    if (loss == LOSS_FOREIGN) {
        return vfs_refuse(file, TALLY_DAMAGED,
                          "the -wal file beside the store belongs to another store, or to a later "
                          "state of this one, as when a backup is copied over it. Put the right "
                          "files together, or set the -wal aside with " RECOVER_COMMAND);
    }
    if (loss == LOSS_ORPHANED) {
        return vfs_refuse(file, TALLY_DAMAGED,
                          "the store's file is missing or empty, but its -wal file holds commits. "
                          "Put the two together again, or start an empty store "
                          "with " RECOVER_COMMAND);
    }
    return vfs_refuse(file, TALLY_DAMAGED,
                      "the store's -wal file is damaged or cut short after byte %" PRId64
                      ", and has lost acknowledged commits. Restore a backup, or keep the commits "
                      "before the damage with " RECOVER_COMMAND,
                      recovery->header_is_sound
                          ? frame_offset(recovery->sound_frames + 1, recovery->page_bytes)
                          : 0);
}

static int copy_wal_to(const struct recovery *recovery, int descriptor)
{
    for (int64_t at = 0; at < recovery->wal_bytes;) {
        size_t size = (size_t)LESSER(recovery->wal_bytes - at, BUFFER_BYTES);
        if (lower_read(recovery->wal, recovery->buffer, size, at) != SQLITE_OK) {
            return EIO;
        }
        ssize_t written = write(descriptor, recovery->buffer, size);
        if (written < 0 && errno != EINTR) {
            return errno;
        }
        at += GREATER(written, 0);
    }
    return file_sync(descriptor);
}

/* Saves the -wal as NAME-wal.saved-N, by a copy or by moving it there. */
static int save_wal(const struct recovery *recovery, bool move)
{
    struct vfs_file *file = recovery->file;
    char path[PATH_MAX + 32];
    struct descriptor saved;
    struct stat info;
    mode_t mode = fstat(file->locks.number, &info) == 0 ? info.st_mode & 0666 : 0600;
    int cause = EEXIST;
    for (int number = 1; cause == EEXIST && number <= MOST_SAVED_FILES; number++) {
        snprintf(path, sizeof path, "%s.saved-%d", file->wal_path, number);
        cause = descriptor_open(&saved, FOR_LOCKS, path, O_WRONLY | O_CREAT | O_EXCL, mode);
    }
    if (cause == 0) {
        cause = !move ? copy_wal_to(recovery, saved.number)
                      : (rename(file->wal_path, path) == 0 ? 0 : errno);
        descriptor_close(&saved);
        if (cause != 0) {
            unlink(path);
        }
    }
    return cause == 0 ? SQLITE_OK : vfs_refuse_errno(file, cause, "save the store's -wal file");
}

/* Keeps the sound commits, unless the main file is already past them. The stamp changes last, so a
 * crash on the way leaves a store that is refused as before. */
static int accept_loss(struct recovery *recovery, enum loss loss)
{
    struct vfs_file *file = recovery->file;
    struct stamp *stamp = &recovery->stamp;
    uint32_t copied = recovery->salt == stamp->salt ? stamp->copied : 0;
    bool keeps_some = loss == LOSS_DAMAGED && recovery->sound_frames > copied;
    int code = recovery->wal == NULL ? SQLITE_OK : save_wal(recovery, !keeps_some);
    if (code == SQLITE_OK && keeps_some) {
        code = recovery->wal->pMethods->xTruncate(
            recovery->wal, frame_offset(recovery->sound_frames + 1, recovery->page_bytes));
    }
    if (code == SQLITE_OK && keeps_some) {
        code = lower_sync(recovery->wal);
    }
    if (!keeps_some) {
        recovery->sound_frames = 0;
        recovery->is_salted = false;
    }

    /* The -shm counts the lost commits, and a process that still has the former main file open may
     * be using both. */
    if (code == SQLITE_OK) {
        unlink(file->shm.path);
        if (!keeps_some) {
            unlink(file->wal_path);
        }
    }
    if (code != SQLITE_OK || loss == LOSS_ORPHANED) {
        return code;
    }
    stamp->frames = stamp->copied = keeps_some ? copied : 0;
    code = stamp_write(file->lower, *stamp);
    return code == SQLITE_OK ? lower_sync(file->lower) : code;
}

/* Frames beyond the stamp's count may never have been synced. If their sync failed, the kernel
 * shows them and yet will not write them, so they are written again before they are relied on. */
static int sync_uncounted_frames(const struct recovery *recovery)
{
    struct stamp stamp = recovery->stamp;
    uint32_t counted = recovery->salt == stamp.salt ? stamp.frames : 0;
    if (recovery->sound_frames <= counted) {
        return SQLITE_OK;
    }
    int64_t end = frame_offset(recovery->sound_frames + 1, recovery->page_bytes);
    int code = SQLITE_OK;
    for (int64_t at = frame_offset(counted + 1, recovery->page_bytes);
         at < end && code == SQLITE_OK; at += LARGEST_PAGE_BYTES) {
        size_t size = (size_t)LESSER(end - at, LARGEST_PAGE_BYTES);
        code = lower_read(recovery->wal, recovery->buffer, size, at);
        if (code == SQLITE_OK) {
            code = lower_write(recovery->wal, recovery->buffer, size, at);
        }
    }
    if (code == SQLITE_OK) {
        code = lower_sync(recovery->wal);
    }
    if (code == SQLITE_OK && recovery->is_salted) {
        stamp.frames = recovery->sound_frames;
        code = stamp_write(recovery->file->lower, stamp);
    }
    recovery->file->side_file_error = code == SQLITE_FULL ? ENOSPC : 0;
    return code;
}

static int open_wal(struct recovery *recovery)
{
    struct vfs_file *file = recovery->file;
    struct stat info;
    if (stat(file->wal_path, &info) != 0) {
        return errno == ENOENT ? SQLITE_OK : vfs_refuse_errno(file, errno, "find the -wal file");
    }
    if (info.st_size == 0) {
        return SQLITE_OK;
    }
    sqlite3_vfs *lower = vfs_lower();
    recovery->wal_bytes = info.st_size;
    recovery->buffer = malloc(BUFFER_BYTES);
    recovery->wal = calloc(1, (size_t)lower->szOsFile);
    if (recovery->buffer == NULL || recovery->wal == NULL) {
        return SQLITE_IOERR_NOMEM;
    }
    int flags = SQLITE_OPEN_WAL | (file->read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE);
    return lower->xOpen(lower, file->wal_path, recovery->wal, flags, &flags);
}

/* The counts are read before the -wal, so that a commit in between is not taken for a lost one. */
static int inspect(struct recovery *recovery)
{
    struct vfs_file *file = recovery->file;
    int code = file->lower->pMethods->xFileSize(file->lower, &recovery->main_bytes);
    if (code == SQLITE_OK) {
        code = stamp_read(file->lower, &recovery->stamp);
    }
    if (code == SQLITE_OK) {
        shm_read_stored_state(file, &recovery->published);
        code = open_wal(recovery);
    }
    return code == SQLITE_OK && recovery->wal != NULL ? scan(recovery) : code;
}

static int recover(struct recovery *recovery)
{
    struct vfs_file *file = recovery->file;
    enum loss loss = classify(recovery);
    if (loss != LOSS_NONE && !file->accept_loss) {
        return refuse(recovery, loss);
    }
    if (file->read_only) {
        return loss == LOSS_NONE
                   ? SQLITE_OK
                   : vfs_refuse(file, TALLY_IO,
                                "the store has lost commits and is read-only; copy its files to a "
                                "place where they can be written, and recover the copy");
    }
    int code = loss == LOSS_NONE ? SQLITE_OK : accept_loss(recovery, loss);

    /* Nobody has our main file open, so the users of this -shm have the one that was here before.
     * Sharing it, they would checkpoint our commits into theirs. */
    if (code == SQLITE_OK && shm_is_in_use(file)) {
        (void)vfs_refuse(file, TALLY_BUSY,
                         "the store's file was moved, deleted or replaced while it was open, and "
                         "its -wal and -shm files are still in use; close it there first");
        return SQLITE_BUSY;
    }
    return code == SQLITE_OK ? sync_uncounted_frames(recovery) : code;
}

int vfs_recover(struct vfs_file *file)
{
    struct recovery recovery = {.file = file};
    int code = inspect(&recovery);
    if (code == SQLITE_OK) {
        code = recover(&recovery);
    }
    if (recovery.wal != NULL && recovery.wal->pMethods != NULL) {
        recovery.wal->pMethods->xClose(recovery.wal);
    }
    free(recovery.wal);
    free(recovery.buffer);
    return code;
}
