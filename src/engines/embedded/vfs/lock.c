/* Locks on the main file. Each connection has a file description of its own to hold them, so
 * connections exclude each other within a process just as between processes.
 *
 * In WAL mode a connection holds a shared lock for its whole life. Whoever can lock the file
 * exclusively is therefore alone: the first to open the store, or the last to close it. */
#include <errno.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "engines/embedded/vfs/file.h"

/* SQLite's own. */
#define PENDING_BYTE 0x40000000
#define RESERVED_BYTE (PENDING_BYTE + 1)
#define SHARED_FIRST (PENDING_BYTE + 2)
#define SHARED_BYTES 510
#define WRITE_VERSION_AT 18
#define WRITE_VERSION_WAL 2

/* Ours. A connection locks the byte in this range that its -wal and -shm files hash to. */
#define SIDE_FILES_FIRST (INT64_C(1) << 48)
#define SIDE_FILES_BYTES (INT64_C(1) << 48)

int lock_range(struct vfs_file *file, const struct descriptor *descriptor, short type,
               int64_t start, int64_t size)
{
    int cause = file_lock(descriptor->number, type, start, size);
    if (cause == 0 || cause == EAGAIN) {
        return cause == 0 ? SQLITE_OK : SQLITE_BUSY;
    }
    return vfs_refuse_errno(file, cause, "lock the store's files");
}

static int set_lock(struct vfs_file *file, short type, int64_t start, int64_t size)
{
    return lock_range(file, &file->locks, type, start, size);
}

static bool is_locked(const struct vfs_file *file, int64_t start, int64_t size)
{
    short type = F_UNLCK;
    return size > 0 && file_find_lock(file->locks.number, start, size, &type) == 0 &&
           type != F_UNLCK;
}

/* Devices are left out, since two containers may number one device differently. */
static int64_t side_files_byte(struct file_id wal, struct file_id shm)
{
    uint8_t inode[sizeof wal.inode];
    store_u64(inode, wal.inode);
    uint64_t hash = hash64((struct slice){.bytes = inode, .size = sizeof inode}, shm.inode);
    return SIDE_FILES_FIRST + (int64_t)(hash % (uint64_t)SIDE_FILES_BYTES);
}

static int refuse_other_side_files(struct vfs_file *file, tally_status status)
{
    return vfs_refuse(file, status,
                      "the store is open elsewhere with other -wal and -shm files: under another "
                      "name (a hard link, a move, a mount of the file alone), or since before they "
                      "were deleted; close it there first");
}

/* Locking comes before looking, so of two that race at least one sees the other. */
int lock_side_files(struct vfs_file *file)
{
    int64_t own = side_files_byte(file->wal_id, file->shm.locks.id);
    int code = set_lock(file, F_RDLCK, own, 1);
    if (code == SQLITE_OK &&
        (is_locked(file, SIDE_FILES_FIRST, own - SIDE_FILES_FIRST) ||
         is_locked(file, own + 1, SIDE_FILES_FIRST + SIDE_FILES_BYTES - own - 1))) {
        unlock_side_files(file);
        return refuse_other_side_files(file, TALLY_IO);
    }
    return code;
}

void unlock_side_files(struct vfs_file *file)
{
    file_lock(file->locks.number, F_UNLCK, SIDE_FILES_FIRST, SIDE_FILES_BYTES);
}

static bool is_in_wal_mode(const struct vfs_file *file)
{
    uint8_t version = 0;
    return lower_read(file->lower, &version, 1, WRITE_VERSION_AT) == SQLITE_OK &&
           version == WRITE_VERSION_WAL;
}

static bool has_hard_link(const struct vfs_file *file)
{
    struct stat info;
    return fstat(file->locks.number, &info) == 0 && info.st_nlink > 1;
}

/* Others have the store open, and the first of them has verified it. This check comes before SQLite
 * makes a -wal at our path; lock_side_files decides any race. */
static int join_others(struct vfs_file *file)
{
    bool is_announced = is_locked(file, SIDE_FILES_FIRST, SIDE_FILES_BYTES);
    struct file_id id;
    bool has_wal = file_identify(file->wal_path, &id) == 0;
    bool has_shm = file_identify(file->shm.path, &id) == 0;
    if (is_announced) {
        return has_wal && has_shm ? SQLITE_OK : refuse_other_side_files(file, TALLY_IO);
    }

    /* They do not say which files they use: they lack this VFS, or are still opening the store, so
     * SQLite is told to try again. Those who only read need no -shm. */
    bool may_use_others =
        !has_wal || (!has_shm && !file->read_only) || (has_hard_link(file) && !shm_is_in_use(file));
    if (may_use_others && is_in_wal_mode(file)) {
        (void)refuse_other_side_files(file, TALLY_BUSY);
        return SQLITE_BUSY;
    }
    return SQLITE_OK;
}

/* A shared lock alone may be that of another read-only opener, which has yet to verify anything. */
static bool is_open_elsewhere(const struct vfs_file *file)
{
    return is_locked(file, SHARED_FIRST, SHARED_BYTES) && shm_is_in_use(file);
}

/* A descriptor that is only for reading cannot lock exclusively. It verifies under a shared lock,
 * and disregards the result if a writer has opened the store meanwhile. */
static int share_read_only(struct vfs_file *file)
{
    int code = set_lock(file, F_RDLCK, SHARED_FIRST, SHARED_BYTES);
    if (code == SQLITE_OK && !is_open_elsewhere(file)) {
        code = vfs_recover(file);
        code = code != SQLITE_OK && is_open_elsewhere(file) ? SQLITE_OK : code;
    }
    return code == SQLITE_OK && is_locked(file, SHARED_FIRST, SHARED_BYTES) ? join_others(file)
                                                                            : code;
}

/* The first to open the store verifies it, before SQLite's recovery can drop anything. */
static int share_writable(struct vfs_file *file)
{
    int code = set_lock(file, F_WRLCK, SHARED_FIRST, SHARED_BYTES);
    if (code == SQLITE_OK) {
        code = vfs_recover(file);
        return code == SQLITE_OK ? set_lock(file, F_RDLCK, SHARED_FIRST, SHARED_BYTES) : code;
    }
    if (code == SQLITE_BUSY) {
        code = set_lock(file, F_RDLCK, SHARED_FIRST, SHARED_BYTES);
    }
    return code == SQLITE_OK ? join_others(file) : code;
}

/* A first opener that is about to be refused must not pass for one that has verified the store. So
 * while the pending byte is held by anybody else, nobody joins. */
static int take_shared(struct vfs_file *file)
{
    file->refusal = TALLY_OK;
    int code = set_lock(file, file->read_only ? F_RDLCK : F_WRLCK, PENDING_BYTE, 1);
    if (code != SQLITE_OK) {
        return code;
    }
    code = file->read_only ? share_read_only(file) : share_writable(file);
    file_lock(file->locks.number, F_UNLCK, PENDING_BYTE, code == SQLITE_OK ? 1 : 2 + SHARED_BYTES);
    return code;
}

/* In WAL mode this is the last connection closing, which goes on to checkpoint and delete the -wal.
 * If the files no longer belong together, both are left as they are for the next open to verify. */
static int take_exclusive(struct vfs_file *file)
{
    int code = set_lock(file, F_WRLCK, PENDING_BYTE, 1);
    if (code != SQLITE_OK) {
        return code;
    }
    file->lock_level = SQLITE_LOCK_PENDING;
    code = set_lock(file, F_WRLCK, SHARED_FIRST, SHARED_BYTES);
    return code == SQLITE_OK && file->shm.attached ? confirm_contents(file) : code;
}

int lock_raise(sqlite3_file *base, int level)
{
    struct vfs_file *file = main_of(base);
    if (level <= file->lock_level) {
        return SQLITE_OK;
    }
    if (file->read_only && level > SQLITE_LOCK_SHARED) {
        return SQLITE_READONLY;
    }
    int code = level == SQLITE_LOCK_SHARED     ? take_shared(file)
               : level == SQLITE_LOCK_RESERVED ? set_lock(file, F_WRLCK, RESERVED_BYTE, 1)
                                               : take_exclusive(file);
    if (code == SQLITE_OK) {
        file->lock_level = level;
    }
    return code;
}

int lock_lower(sqlite3_file *base, int level)
{
    struct vfs_file *file = main_of(base);
    if (level >= file->lock_level) {
        return SQLITE_OK;
    }
    file->lock_level = level;
    if (level == SQLITE_LOCK_NONE) {
        return set_lock(file, F_UNLCK, PENDING_BYTE, 2 + SHARED_BYTES);
    }
    int code = set_lock(file, F_RDLCK, SHARED_FIRST, SHARED_BYTES);
    return code == SQLITE_OK ? set_lock(file, F_UNLCK, PENDING_BYTE, 2) : code;
}

int lock_find_reserved(sqlite3_file *base, int *reserved)
{
    struct vfs_file *file = main_of(base);
    short type = F_UNLCK;
    int cause = file_find_lock(file->locks.number, RESERVED_BYTE, 1, &type);
    *reserved = file->lock_level > SQLITE_LOCK_SHARED || type != F_UNLCK;
    return cause == 0 ? SQLITE_OK : SQLITE_IOERR_CHECKRESERVEDLOCK;
}
