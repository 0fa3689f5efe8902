/* Whether an open store's files are still the ones at its path, and still hold what we wrote. */
#include <errno.h>
#include <sched.h>

#include "engines/embedded/vfs/file.h"

/* Without the write lock, a read can fall between the steps of another connection's commit. */
#define ATTEMPTS 4

bool path_leads_to(const char *path, struct file_id id)
{
    struct file_id found;
    return file_identify(path, &found) == 0 && file_id_equal(found, id);
}

/* A folder that we may no longer search, as after dropping privileges, is no sign of a change. */
static int confirm_path(struct vfs_file *file, const char *path, struct file_id id,
                        const char *name)
{
    struct file_id found;
    int cause = file_identify(path, &found);
    if (cause == 0 ? file_id_equal(found, id) : cause != ENOENT && cause != ENOTDIR) {
        return SQLITE_OK;
    }
    return vfs_refuse(file, TALLY_IO,
                      "the store's %s was %s while it was open; close the store and open it again",
                      name, cause == 0 ? "replaced" : "moved or deleted");
}

static int refuse_overwritten(struct vfs_file *file, const char *name)
{
    return vfs_refuse(file, TALLY_IO,
                      "the store's %s was overwritten or cut short while it was open; close the "
                      "store and open it again",
                      name);
}

/* Invariant 2 of the stamp. Another program may have been the first to open a damaged store, and
 * then nobody has verified it. The -wal can start over between our reads of the stamp and the -shm,
 * but only after the stamp has changed. */
static int confirm_count(struct vfs_file *file)
{
    struct wal_state state;
    if (!stamp_needs_wal(file->stamp) || !shm_read_state(file, &state) ||
        (file->stamp.salt == state.salt && file->stamp.frames <= state.frames)) {
        return SQLITE_OK;
    }
    uint64_t salt = file->stamp.salt;
    int code = stamp_read(file->lower, &file->stamp);
    if (code != SQLITE_OK || file->stamp.salt != salt || !stamp_needs_wal(file->stamp)) {
        return code;
    }
    return vfs_refuse(file, TALLY_DAMAGED,
                      "the store's -wal file lacks commits that were acknowledged; copy the "
                      "store's files, then close it everywhere and open it again");
}

static int confirm_stamp(struct vfs_file *file)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int code = stamp_read(file->lower, &file->stamp);
        if (code != SQLITE_OK || shm_expects_salt(file, file->stamp.salt)) {
            return code == SQLITE_OK ? confirm_count(file) : code;
        }

        /* Another program's VACUUM and checkpoint leave zeros. */
        if (file->stamp.salt == 0 && shm_has_foreign_commit(file)) {
            return SQLITE_OK;
        }
        sched_yield();
    }
    return refuse_overwritten(file, "file");
}

/* Only a writer starts the -wal over, so this needs the write lock, or the store to itself. */
static int confirm_last_frame(struct vfs_file *file)
{
    struct wal_state state;
    if (file->wal == NULL || !shm_read_state(file, &state) || state.frames == 0) {
        return SQLITE_OK;
    }
    uint8_t last[FRAME_HEADER_BYTES];
    int code = lower_read(file->wal->lower, last, sizeof last,
                          frame_offset(state.frames, state.page_bytes));
    if (code == SQLITE_IOERR_SHORT_READ ||
        (code == SQLITE_OK &&
         (load_u64(last + FRAME_SALT_AT) != state.salt ||
          !wal_checksum_equal(wal_checksum_load(last + FRAME_CHECKSUM_AT), state.checksum)))) {
        return refuse_overwritten(file, "-wal file");
    }
    return code;
}

int confirm_contents(struct vfs_file *file)
{
    int code = confirm_stamp(file);
    return code == SQLITE_OK ? confirm_last_frame(file) : code;
}

int vfs_confirm(struct vfs_file *file)
{
    int code = confirm_path(file, file->path, file->locks.id, "file");
    if (code == SQLITE_OK && file->wal != NULL) {
        code = confirm_path(file, file->wal_path, file->wal_id, "-wal file");
    }
    if (code == SQLITE_OK && file->shm.attached) {
        code = confirm_path(file, file->shm.path, file->shm.locks.id, "-shm file");
    }
    if (code != SQLITE_OK) {
        return code;
    }
    return file->has_write_lock ? confirm_contents(file) : confirm_stamp(file);
}

bool vfs_needs_rescue(struct vfs_file *file)
{
    return !file->read_only && confirm_contents(file) == SQLITE_OK && stamp_needs_wal(file->stamp);
}
