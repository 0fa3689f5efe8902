/* SQLite's tables of methods. Main files and -wal files are ours, each followed in memory by the
 * lower VFS's file, which is never locked. Journals and temporary files are the lower VFS's alone.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engines/embedded/vfs/file.h"

#define LOWER_FILE_AT ((sizeof(struct vfs_file) + 15) / 16 * 16)

_Static_assert(sizeof(struct vfs_wal) <= sizeof(struct vfs_file), "either fits before the lower");

static sqlite3_vfs vfs;
static sqlite3_vfs *lower_vfs;

sqlite3_vfs *vfs_lower(void)
{
    return lower_vfs;
}

static sqlite3_file *lower_of(sqlite3_file *base)
{
    return (void *)((char *)base + LOWER_FILE_AT);
}

int vfs_refuse_creation(struct vfs_file *file, int cause, const char *suffix)
{
    file->side_file_error = cause;
    return vfs_refuse_errno(file, cause, "make the store's %s file", suffix);
}

/* ---- Both kinds of file ---- */

static int pass_truncate(sqlite3_file *base, sqlite3_int64 size)
{
    return lower_of(base)->pMethods->xTruncate(lower_of(base), size);
}

static int pass_sync(sqlite3_file *base, int flags)
{
    return lower_of(base)->pMethods->xSync(lower_of(base), flags);
}

static int pass_size(sqlite3_file *base, sqlite3_int64 *size)
{
    return lower_of(base)->pMethods->xFileSize(lower_of(base), size);
}

static int pass_control(sqlite3_file *base, int operation, void *argument)
{
    return lower_of(base)->pMethods->xFileControl(lower_of(base), operation, argument);
}

static int pass_sector_size(sqlite3_file *base)
{
    return lower_of(base)->pMethods->xSectorSize(lower_of(base));
}

static int pass_characteristics(sqlite3_file *base)
{
    return lower_of(base)->pMethods->xDeviceCharacteristics(lower_of(base));
}

/* ---- The main file ---- */

static int main_close(sqlite3_file *base)
{
    struct vfs_file *file = main_of(base);
    shm_detach(file, false);
    descriptor_close(&file->locks);
    sqlite3_free(file->shm.path);
    free(file->readahead.window);
    free(file->pages.bytes);
    return file->lower->pMethods == NULL ? SQLITE_OK : file->lower->pMethods->xClose(file->lower);
}

static int main_read(sqlite3_file *base, void *bytes, int size, sqlite3_int64 offset)
{
    return readahead_read(&main_of(base)->readahead, lower_of(base), bytes, size, offset);
}

/* In WAL mode, only checkpoints write to it and sync it. */
static int main_write(sqlite3_file *base, const void *bytes, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = main_of(base);
    return file->wal != NULL ? backfill_write(file, bytes, (size_t)size, offset)
                             : lower_write(file->lower, bytes, (size_t)size, offset);
}

static int main_truncate(sqlite3_file *base, sqlite3_int64 size)
{
    int code = backfill_flush(main_of(base));
    return code == SQLITE_OK ? pass_truncate(base, size) : code;
}

static int main_sync(sqlite3_file *base, int flags)
{
    struct vfs_file *file = main_of(base);
    return file->wal != NULL ? backfill_sync(file, flags) : pass_sync(base, flags);
}

static int main_control(sqlite3_file *base, int operation, void *argument)
{
    /* SQLite would close a moved file without its checkpoint, lest it delete another store's -wal.
     * The moved file needs those commits, and delete_file deletes only what is ours. */
    if (operation == SQLITE_FCNTL_HAS_MOVED && main_of(base)->wal != NULL) {
        *(int *)argument = 0;
        return SQLITE_OK;
    }
    return pass_control(base, operation, argument);
}

static void main_shm_barrier(sqlite3_file *base)
{
    full_memory_barrier();
}

/* The last to close also clears away the empty files of an open that failed, as on a full disk. */
static int main_shm_unmap(sqlite3_file *base, int remove)
{
    struct vfs_file *file = main_of(base);
    struct stat wal;
    bool is_leftover = file->side_file_error != 0 && file->lock_level == SQLITE_LOCK_EXCLUSIVE &&
                       stat(file->wal_path, &wal) == 0 && wal.st_size == 0 &&
                       path_leads_to(file->wal_path, file->wal_id);
    if (is_leftover) {
        unlink(file->wal_path);
    }
    shm_detach(file, remove != 0 || is_leftover);
    return SQLITE_OK;
}

/* Version 2 cannot map the file into memory, where a bad sector would end the process. */
static const sqlite3_io_methods main_methods = {
    .iVersion = 2,
    .xClose = main_close,
    .xRead = main_read,
    .xWrite = main_write,
    .xTruncate = main_truncate,
    .xSync = main_sync,
    .xFileSize = pass_size,
    .xLock = lock_raise,
    .xUnlock = lock_lower,
    .xCheckReservedLock = lock_find_reserved,
    .xFileControl = main_control,
    .xSectorSize = pass_sector_size,
    .xDeviceCharacteristics = pass_characteristics,
    .xShmMap = shm_map,
    .xShmLock = shm_lock,
    .xShmBarrier = main_shm_barrier,
    .xShmUnmap = main_shm_unmap,
};

static int open_main(const char *path, sqlite3_file *base, int flags, int *got)
{
    struct vfs_file *file = main_of(base);
    *file = (struct vfs_file){
        .lower = lower_of(base),
        .path = path,
        .wal_path = sqlite3_filename_wal(path),
        .locks = DESCRIPTOR_CLOSED,
        .shm = {.path = sqlite3_mprintf("%s-shm", path),
                .locks = DESCRIPTOR_CLOSED,
                .mappings = DESCRIPTOR_CLOSED},
    };
    int code = file->shm.path == NULL ? SQLITE_NOMEM
                                      : lower_vfs->xOpen(lower_vfs, path, file->lower, flags, got);
    int cause = errno;
    if (code == SQLITE_OK) {
        file->read_only = (*got & SQLITE_OPEN_READONLY) != 0;
        cause =
            descriptor_open(&file->locks, FOR_LOCKS, path, file->read_only ? O_RDONLY : O_RDWR, 0);

        /* The two descriptors are of one file, unless it was replaced between their opens. */
        int has_moved = 0;
        pass_control(base, SQLITE_FCNTL_HAS_MOVED, &has_moved);
        cause = cause == 0 && has_moved ? ESTALE : cause;
        code = cause == 0 ? SQLITE_OK : SQLITE_CANTOPEN;
    }
    if (code != SQLITE_OK) {
        main_close(base);
        errno = cause; /* where SQLite looks for it */
        return code;
    }
    base->pMethods = &main_methods;
    return SQLITE_OK;
}

/* ---- The -wal file, which SQLite never locks ---- */

static int wal_close_file(sqlite3_file *base)
{
    wal_of(base)->main->wal = NULL;
    free(wal_of(base)->frames.bytes);
    return lower_of(base)->pMethods->xClose(lower_of(base));
}

static const sqlite3_io_methods wal_methods = {
    .iVersion = 1,
    .xClose = wal_close_file,
    .xRead = commit_read_wal,
    .xWrite = commit_write_wal,
    .xTruncate = pass_truncate,
    .xSync = commit_sync_wal,
    .xFileSize = pass_size,
    .xFileControl = pass_control,
    .xSectorSize = pass_sector_size,
    .xDeviceCharacteristics = pass_characteristics,
};

static int open_wal(const char *path, sqlite3_file *base, int flags, int *got)
{
    struct vfs_file *main = main_of(sqlite3_database_file_object(path));
    struct vfs_wal *wal = wal_of(base);
    *wal = (struct vfs_wal){.lower = lower_of(base), .main = main};
    int code = lower_vfs->xOpen(lower_vfs, path, wal->lower, flags, got);
    if (code != SQLITE_OK) {
        /* The lower VFS tries again for reading, which hides the first cause. */
        struct descriptor probe = DESCRIPTOR_CLOSED;
        int cause =
            (code & 0xff) == SQLITE_CANTOPEN && !main->read_only
                ? descriptor_open(&probe, FOR_LOCKS, path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600)
                : 0;
        descriptor_close(&probe);
        return cause == 0 ? code : vfs_refuse_creation(main, cause, "-wal");
    }
    int cause = file_identify(path, &main->wal_id);
    if (cause != 0) {
        wal->lower->pMethods->xClose(wal->lower);
        return vfs_refuse_creation(main, cause, "-wal");
    }
    main->wal = wal;
    base->pMethods = &wal_methods;
    return SQLITE_OK;
}

/* ---- The VFS ---- */

static int open_file(sqlite3_vfs *self, const char *path, sqlite3_file *base, int flags, int *got)
{
    if ((flags & (SQLITE_OPEN_MAIN_DB | SQLITE_OPEN_WAL)) == 0) {
        return lower_vfs->xOpen(lower_vfs, path, base, flags, got);
    }
    int ignored = 0;
    got = got == NULL ? &ignored : got;
    memset(lower_of(base), 0, (size_t)lower_vfs->szOsFile);
    return (flags & SQLITE_OPEN_WAL) != 0 ? open_wal(path, base, flags, got)
                                          : open_main(path, base, flags, got);
}

/* A -wal that has taken the place of ours is another store's. */
static int delete_file(sqlite3_vfs *self, const char *path, int sync_folder)
{
    const struct vfs_file *file = main_of(sqlite3_database_file_object(path));
    bool has_had_wal = file->wal_id.inode != 0;
    if (has_had_wal && strcmp(path, file->wal_path) == 0 && !path_leads_to(path, file->wal_id)) {
        return SQLITE_OK;
    }
    return lower_vfs->xDelete(lower_vfs, path, sync_folder);
}

static void install(void)
{
    lower_vfs = sqlite3_vfs_find(NULL);
    if (lower_vfs != NULL) {
        vfs = *lower_vfs;
        vfs.zName = "tally";
        vfs.szOsFile = (int)LOWER_FILE_AT + lower_vfs->szOsFile;
        vfs.xOpen = open_file;
        vfs.xDelete = delete_file;
        sqlite3_vfs_register(&vfs, false);
    }
}

const char *vfs_name(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    return vfs.zName;
}

struct vfs_file *vfs_file_of(sqlite3 *handle)
{
    sqlite3_file *base = NULL;
    sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&base);
    return base != NULL && base->pMethods == &main_methods ? main_of(base) : NULL;
}

struct file_id vfs_id(const struct vfs_file *file)
{
    return file->locks.id;
}

void vfs_read_ahead(struct vfs_file *file, bool enabled)
{
    if (file != NULL) {
        file->readahead.enabled = enabled;
        file->readahead.window_end = 0;
    }
}

void vfs_accept_loss(struct vfs_file *file)
{
    file->accept_loss = true;
}

int vfs_side_file_error(const struct vfs_file *file)
{
    return file->side_file_error;
}

tally_status vfs_explain(const struct vfs_file *file, struct call *call)
{
    return file->refusal == TALLY_OK
               ? TALLY_OK
               : call_fail(call, file->refusal, "%s", file->explanation.message);
}
