/* What the parts of the VFS share. Functions that return an int give one of SQLite's codes, and
 * those that take an sqlite3_file are its methods. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_FILE_H
#define TALLY_ENGINES_EMBEDDED_VFS_FILE_H

#include "base/buffer.h"
#include "base/vector.h"
#include "engines/embedded/vfs/descriptor.h"
#include "engines/embedded/vfs/frames.h"
#include "engines/embedded/vfs/gather.h"
#include "engines/embedded/vfs/readahead.h"
#include "engines/embedded/vfs/stamp.h"
#include "engines/embedded/vfs/vfs.h"

#define RECOVER_COMMAND "`tally recover --accept-loss`"

/* The header of the -shm file: what has been committed to the -wal. */
struct wal_state {
    uint64_t salt;
    uint32_t frames;
    uint32_t commits;
    uint32_t pages; /* of the store */
    uint32_t page_bytes;
    struct wal_checksum checksum; /* of the last frame */
};

struct shm {
    char *path;
    struct descriptor locks;
    struct descriptor mappings;
    VECTOR(uint8_t *) regions;
    size_t region_bytes;
    bool attached;
};

struct vfs_wal {
    sqlite3_file base;
    sqlite3_file *lower;
    struct vfs_file *main;
    struct gather frames; /* of the open transaction */
    int64_t first_offset; /* of that transaction's frames */
    int64_t known_bytes;  /* the file's size when last seen, or 0 */

    /* The frame header that was written last. */
    int64_t frame_offset;
    uint32_t frame_page;
    bool frame_commits;
};

struct vfs_file {
    sqlite3_file base;
    sqlite3_file *lower;
    const char *path;
    const char *wal_path;
    struct file_id wal_id;
    struct vfs_wal *wal; /* NULL unless it is open */
    struct shm shm;
    struct descriptor locks;
    int lock_level;
    struct readahead readahead;
    struct gather pages; /* of a checkpoint */

    bool read_only;
    bool accept_loss;
    int side_file_error;
    bool has_write_lock;
    bool backfill_needs_write_lock;
    bool writers_are_excluded;
    bool wrote_frames;    /* since it took the write lock */
    bool wrote_page_one;  /* likewise */
    bool copied_page_one; /* in a checkpoint that has not reached the end of the -wal */
    struct stamp stamp;   /* as last read or written */

    tally_status refusal;
    struct call explanation;
};

static inline struct vfs_file *main_of(sqlite3_file *base)
{
    return CONTAINER_OF(base, struct vfs_file, base);
}

static inline struct vfs_wal *wal_of(sqlite3_file *base)
{
    return CONTAINER_OF(base, struct vfs_wal, base);
}

/* Records what vfs_explain will say, as in `return vfs_refuse(file, TALLY_IO, "...", ...)`. */
#define vfs_refuse(file, status, ...)                                                              \
    ((file)->refusal = call_fail(&(file)->explanation, status, __VA_ARGS__), VFS_REFUSED)
#define vfs_refuse_errno(file, cause, ...)                                                         \
    ((file)->refusal = call_fail_errno(&(file)->explanation, TALLY_IO, cause, __VA_ARGS__),        \
     VFS_REFUSED)

/* The same for a -wal or -shm file that cannot be made. */
int vfs_refuse_creation(struct vfs_file *file, int cause, const char *suffix);

sqlite3_vfs *vfs_lower(void);

/* ThreadSanitizer's builds reject C11's fence. */
static inline void full_memory_barrier(void)
{
    __sync_synchronize();
}

static inline int lower_read(sqlite3_file *lower, void *bytes, size_t size, int64_t offset)
{
    return lower->pMethods->xRead(lower, bytes, (int)size, offset);
}

static inline int lower_write(sqlite3_file *lower, const void *bytes, size_t size, int64_t offset)
{
    return lower->pMethods->xWrite(lower, bytes, (int)size, offset);
}

static inline int lower_sync(sqlite3_file *lower)
{
    return lower->pMethods->xSync(lower, SQLITE_SYNC_FULL);
}

/* lock.c */
int lock_range(struct vfs_file *file, const struct descriptor *descriptor, short type,
               int64_t start, int64_t size);
int lock_raise(sqlite3_file *base, int level);
int lock_lower(sqlite3_file *base, int level);
int lock_find_reserved(sqlite3_file *base, int *reserved);

/* Announces which -wal and -shm this connection uses. Refuses if another uses different ones. */
int lock_side_files(struct vfs_file *file);
void unlock_side_files(struct vfs_file *file);

/* shm.c */
int shm_map(sqlite3_file *base, int number, int region_bytes, int extend, void volatile **memory);
int shm_lock(sqlite3_file *base, int first, int count, int flags);
void shm_detach(struct vfs_file *file, bool remove);

/* Whether any connection is attached to the -shm file that is now at the store's path. */
bool shm_is_in_use(const struct vfs_file *file);

/* False if the header is not mapped, not yet made, or being changed. */
bool shm_read_state(const struct vfs_file *file, struct wal_state *state);

/* The same from a -shm file that this connection is not attached to, such as one left by a crash.
 */
bool shm_read_stored_state(const struct vfs_file *file, struct wal_state *state);

/* Takes (F_WRLCK) or releases the checkpoint lock, outside SQLite's own use of it. */
int shm_lock_checkpoints(struct vfs_file *file, short type);

/* Whether the running checkpoint has set out to copy every frame that the -wal now has. */
bool shm_backfills_all(const struct vfs_file *file);

/* Makes the next checkpoint copy the whole -wal. The caller holds the checkpoint lock. */
void shm_reset_backfill(struct vfs_file *file);

/* The two salts, of which the main file must bear one for as long as the store is open. */
void shm_expect_salts(struct vfs_file *file, uint64_t one, uint64_t other);
bool shm_expects_salt(const struct vfs_file *file, uint64_t salt);

/* A foreign commit is the latest one, if it was made without this VFS. */
void shm_note_own_commit(struct vfs_file *file, const struct wal_state *state);
bool shm_has_foreign_commit(const struct vfs_file *file);

/* commit.c */
int commit_read_wal(sqlite3_file *base, void *bytes, int size, sqlite3_int64 offset);
int commit_write_wal(sqlite3_file *base, const void *data, int count, sqlite3_int64 offset);
int commit_sync_wal(sqlite3_file *base, int flags);
void commit_finish(struct vfs_file *file);

/* backfill.c */
int backfill_write(struct vfs_file *file, const uint8_t *page, size_t size, int64_t offset);
int backfill_flush(struct vfs_file *file);
int backfill_sync(struct vfs_file *file, int flags);
void backfill_finish(struct vfs_file *file);

/* confirm.c */
int confirm_contents(struct vfs_file *file);
bool path_leads_to(const char *path, struct file_id id);

#endif
