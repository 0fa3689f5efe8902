/* The -shm file: SQLite's index of the -wal, in shared memory, and the locks of WAL mode. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engines/embedded/vfs/file.h"

/* SQLite's layout, in the machine's byte order. The header is there twice. */
#define HEADER_BYTES 48
#define COMMITS_AT 8
#define IS_MADE_AT 12
#define PAGE_SIZE_AT 14
#define FRAMES_AT 16
#define PAGES_AT 20
#define CHECKSUM_AT 24
#define SALT_AT 32
#define BACKFILL_AT 96
#define LOCKS_AT 120
#define ATTACHED_BYTE (LOCKS_AT + SQLITE_SHM_NLOCK)
#define BACKFILL_ATTEMPTED_AT 128
#define WRITE_LOCK 0
#define CHECKPOINT_LOCK 1
#define BACKFILL_LOCK 3 /* the first reader's, which a checkpoint takes before it copies */

/* SQLite locks those eight bytes and never reads or writes them. We keep there digests of the two
 * expected salts, and the low bits of the number of the last commit made through this VFS. */
#define EXPECTED_AT LOCKS_AT
#define ONE_MASK UINT64_C(0xffffff0000000000)
#define OTHER_MASK UINT64_C(0x000000ffffff0000)
#define COMMIT_MASK UINT64_C(0xffff)

#define BLOCK_BYTES 4096
#define FIRST_REGION_BYTES 32768

static uint8_t *region_at(const struct shm *shm, size_t region)
{
    return region < shm->regions.count ? shm->regions.items[region] : NULL;
}

/* Blocks are written before they are mapped. Otherwise a full disk would end the process. */
static int write_zeros(struct vfs_file *file, off_t from, off_t to)
{
    static const uint8_t zeros[BLOCK_BYTES];
    while (from < to) {
        ssize_t written =
            pwrite(file->shm.mappings.number, zeros, (size_t)LESSER(to - from, BLOCK_BYTES), from);
        if (written < 0 && errno != EINTR) {
            return vfs_refuse_creation(file, errno, "-shm");
        }
        from += GREATER(written, 0);
    }
    return SQLITE_OK;
}

/* Whoever may use the store may use its -shm, so that takes the main file's mode and owner. */
static int open_descriptors(struct vfs_file *file)
{
    struct shm *shm = &file->shm;
    struct stat main;
    if (fstat(file->locks.number, &main) != 0) {
        return errno;
    }
    int flags = O_NOFOLLOW | (file->read_only ? O_RDONLY : O_RDWR);
    mode_t mode = main.st_mode & 0666;
    int cause = descriptor_open(&shm->locks, FOR_LOCKS, shm->path,
                                flags | (file->read_only ? 0 : O_CREAT), mode);
    if (cause == 0) {
        cause = descriptor_open(&shm->mappings, FOR_MAPPINGS, shm->path, flags, 0);
    }
    struct stat info;
    if (cause == 0 && !file->read_only && fstat(shm->locks.number, &info) == 0 &&
        info.st_size == 0) {
        fchmod(shm->locks.number, mode);
        if (geteuid() == 0 && fchown(shm->locks.number, main.st_uid, main.st_gid) != 0) {
            errno = 0; /* not every file system has owners */
        }
    }
    return cause == 0 && !file_id_equal(shm->locks.id, shm->mappings.id) ? ESTALE : cause;
}

/* What nobody is attached to is left from a crash, and is wiped so that SQLite recovers. It keeps
 * its first blocks, which a full disk would not give back. */
static int lock_attached(struct vfs_file *file)
{
    const struct descriptor *locks = &file->shm.locks;
    short holder = F_UNLCK;
    int cause = file_find_lock(locks->number, ATTACHED_BYTE, 1, &holder);
    if (cause != 0) {
        return vfs_refuse_errno(file, cause, "lock the store's -shm file");
    }
    int code = holder == F_WRLCK ? SQLITE_BUSY : SQLITE_OK;
    if (holder == F_UNLCK) {
        code = file->read_only ? SQLITE_READONLY_CANTINIT
                               : lock_range(file, locks, F_WRLCK, ATTACHED_BYTE, 1);
        if (code == SQLITE_OK) {
            code = write_zeros(file, 0, FIRST_REGION_BYTES);
        }
        if (code == SQLITE_OK && ftruncate(locks->number, FIRST_REGION_BYTES) != 0) {
            code = vfs_refuse_creation(file, errno, "-shm");
        }
    }
    return code == SQLITE_OK ? lock_range(file, locks, F_RDLCK, ATTACHED_BYTE, 1) : code;
}

/* After SQLITE_READONLY_CANTINIT, SQLite indexes the -wal in its own memory. */
static int attach(struct vfs_file *file)
{
    struct shm *shm = &file->shm;
    if (shm->mappings.number < 0) {
        int cause = open_descriptors(file);
        if (cause != 0) {
            descriptor_close(&shm->locks);
            descriptor_close(&shm->mappings);
            return file->read_only && cause == ENOENT ? SQLITE_READONLY_CANTINIT
                                                      : vfs_refuse_creation(file, cause, "-shm");
        }
    }
    int code = lock_side_files(file);
    if (code == SQLITE_OK) {
        code = lock_attached(file);
    }
    if (code != SQLITE_OK) {
        file_lock(shm->locks.number, F_UNLCK, ATTACHED_BYTE, 1);
        unlock_side_files(file);
    }
    shm->attached = code == SQLITE_OK;
    return code;
}

static _Atomic uint64_t *expectation_of(const struct vfs_file *file)
{
    uint8_t *first = region_at(&file->shm, 0);
    return first == NULL ? NULL : (_Atomic uint64_t *)(void *)(first + EXPECTED_AT);
}

/* A salt's last three bytes, which are random. Never 0, which stands for no expectation. */
static uint64_t digests_of(uint64_t one, uint64_t other)
{
    return (one & ONE_MASK) | (other >> 24 & OTHER_MASK) | UINT64_C(1) << 40 | UINT64_C(1) << 16;
}

/* The first of our connections to attach records the salt that the main file came with. */
static int expect_present_salt(struct vfs_file *file)
{
    int code = stamp_read(file->lower, &file->stamp);
    if (code == SQLITE_OK) {
        atomic_compare_exchange_strong(expectation_of(file), &(uint64_t){0},
                                       digests_of(file->stamp.salt, file->stamp.salt));
    }
    return code;
}

/* A region may be smaller than the machine's page, where a mapping has to start. */
static size_t misalignment(size_t offset)
{
    return offset % (size_t)sysconf(_SC_PAGESIZE);
}

static int map_next_region(struct vfs_file *file)
{
    struct shm *shm = &file->shm;
    size_t offset = shm->regions.count * shm->region_bytes;
    size_t before = misalignment(offset);
    uint8_t *mapping =
        mmap(NULL, before + shm->region_bytes, PROT_READ | (file->read_only ? 0 : PROT_WRITE),
             MAP_SHARED, shm->mappings.number, (off_t)(offset - before));
    if (mapping == MAP_FAILED) {
        return vfs_refuse_errno(file, errno, "map the store's -shm file");
    }
    vector_push(&shm->regions, mapping + before);
    if (shm->regions.failed) {
        shm->regions.failed = false;
        munmap(mapping, before + shm->region_bytes);
        return SQLITE_IOERR_NOMEM;
    }
    return offset == 0 && !file->read_only ? expect_present_salt(file) : SQLITE_OK;
}

int shm_map(sqlite3_file *base, int number, int region_bytes, int extend, void volatile **memory)
{
    struct vfs_file *file = main_of(base);
    size_t region = (size_t)number;
    struct shm *shm = &file->shm;
    *memory = NULL;
    int code = shm->attached ? SQLITE_OK : attach(file);
    if (code == SQLITE_OK && region_at(shm, region) == NULL) {
        shm->region_bytes = (size_t)region_bytes;
        off_t needed = (off_t)((region + 1) * shm->region_bytes);
        struct stat info;
        if (fstat(shm->mappings.number, &info) != 0) {
            return vfs_refuse_errno(file, errno, "map the store's -shm file");
        }
        if (info.st_size < needed && (!extend || file->read_only)) {
            return file->read_only ? SQLITE_READONLY : SQLITE_OK;
        }
        code = write_zeros(file, info.st_size, needed);
        while (code == SQLITE_OK && region_at(shm, region) == NULL) {
            code = map_next_region(file);
        }
    }
    if (code != SQLITE_OK) {
        return code;
    }
    *memory = region_at(shm, region);
    return file->read_only ? SQLITE_READONLY : SQLITE_OK;
}

int shm_lock(sqlite3_file *base, int first, int count, int flags)
{
    struct vfs_file *file = main_of(base);
    bool unlocking = (flags & SQLITE_SHM_UNLOCK) != 0;
    bool exclusive = (flags & SQLITE_SHM_EXCLUSIVE) != 0;
    if (file->read_only && (file->shm.locks.number < 0 || (exclusive && !unlocking))) {
        /* With no -shm file there is nobody to exclude. */
        return exclusive && !unlocking ? SQLITE_READONLY : SQLITE_OK;
    }
    if (first == BACKFILL_LOCK && exclusive && !unlocking && file->backfill_needs_write_lock &&
        !file->has_write_lock) {
        return SQLITE_BUSY;
    }
    if (first == WRITE_LOCK && unlocking && file->has_write_lock) {
        commit_finish(file);
        file->has_write_lock = false;
    }
    if (first == CHECKPOINT_LOCK && unlocking) {
        backfill_finish(file);
    }
    short type = (short)(unlocking ? F_UNLCK : exclusive ? F_WRLCK : F_RDLCK);
    int code = lock_range(file, &file->shm.locks, type, LOCKS_AT + first, count);
    if (first == WRITE_LOCK && type == F_WRLCK && code == SQLITE_OK) {
        file->has_write_lock = true;
    }
    return code;
}

void vfs_backfill_needs_write_lock(struct vfs_file *file, bool enabled)
{
    file->backfill_needs_write_lock = enabled;
}

int shm_lock_checkpoints(struct vfs_file *file, short type)
{
    return lock_range(file, &file->shm.locks, type, LOCKS_AT + CHECKPOINT_LOCK, 1);
}

void shm_detach(struct vfs_file *file, bool remove)
{
    struct shm *shm = &file->shm;
    for (size_t region = 0; region_at(shm, region) != NULL; region++) {
        size_t before = misalignment(region * shm->region_bytes);
        munmap(region_at(shm, region) - before, before + shm->region_bytes);
    }
    vector_free(&shm->regions);
    if (remove && path_leads_to(shm->path, shm->locks.id)) {
        unlink(shm->path);
    }
    descriptor_close(&shm->mappings);
    descriptor_close(&shm->locks);
    unlock_side_files(file);
    shm->attached = false;
}

bool shm_is_in_use(const struct vfs_file *file)
{
    struct descriptor probe;
    short holder = F_UNLCK;
    if (descriptor_open(&probe, FOR_LOCKS, file->shm.path, O_RDONLY | O_NOFOLLOW, 0) == 0 &&
        file_find_lock(probe.number, ATTACHED_BYTE, 1, &holder) != 0) {
        holder = F_UNLCK;
    }
    descriptor_close(&probe);
    return holder != F_UNLCK;
}

static bool decode_state(const uint8_t *first, struct wal_state *state)
{
    uint8_t header[HEADER_BYTES];
    memcpy(header, first, sizeof header);
    full_memory_barrier();
    if (header[IS_MADE_AT] == 0 || memcmp(header, first + HEADER_BYTES, sizeof header) != 0) {
        return false;
    }
    uint16_t page_size; /* 1 stands for 65,536 */
    memcpy(&page_size, header + PAGE_SIZE_AT, sizeof page_size);
    *state = (struct wal_state){.salt = load_u64(header + SALT_AT),
                                .page_bytes = page_size == 1 ? 65536U : page_size};
    memcpy(&state->commits, header + COMMITS_AT, sizeof state->commits);
    memcpy(&state->frames, header + FRAMES_AT, sizeof state->frames);
    memcpy(&state->pages, header + PAGES_AT, sizeof state->pages);
    memcpy(&state->checksum.first, header + CHECKSUM_AT, sizeof(uint32_t));
    memcpy(&state->checksum.second, header + CHECKSUM_AT + 4, sizeof(uint32_t));
    return true;
}

bool shm_read_state(const struct vfs_file *file, struct wal_state *state)
{
    return file->shm.regions.count > 0 && decode_state(file->shm.regions.items[0], state);
}

bool shm_read_stored_state(const struct vfs_file *file, struct wal_state *state)
{
    struct descriptor probe;
    uint8_t headers[2 * HEADER_BYTES];
    bool is_read =
        descriptor_open(&probe, FOR_LOCKS, file->shm.path, O_RDONLY | O_NOFOLLOW, 0) == 0 &&
        pread(probe.number, headers, sizeof headers, 0) == (ssize_t)sizeof headers;
    descriptor_close(&probe);
    return is_read && decode_state(headers, state);
}

bool shm_backfills_all(const struct vfs_file *file)
{
    struct wal_state state;
    uint8_t *first = region_at(&file->shm, 0);
    return shm_read_state(file, &state) &&
           atomic_load((_Atomic uint32_t *)(void *)(first + BACKFILL_ATTEMPTED_AT)) == state.frames;
}

void shm_reset_backfill(struct vfs_file *file)
{
    uint8_t *first = region_at(&file->shm, 0);
    if (first != NULL) {
        atomic_store((_Atomic uint32_t *)(void *)(first + BACKFILL_AT), 0);
    }
}

static void change_expectation(struct vfs_file *file, uint64_t mask, uint64_t bits)
{
    _Atomic uint64_t *word = expectation_of(file);
    if (word != NULL) {
        atomic_store(word, (atomic_load(word) & ~mask) | bits);
    }
}

void shm_expect_salts(struct vfs_file *file, uint64_t one, uint64_t other)
{
    change_expectation(file, ~COMMIT_MASK, digests_of(one, other));
}

bool shm_expects_salt(const struct vfs_file *file, uint64_t salt)
{
    _Atomic uint64_t *word = expectation_of(file);
    uint64_t digests = word == NULL ? 0 : atomic_load(word) & ~COMMIT_MASK;
    uint64_t differences = digests ^ digests_of(salt, salt);
    return digests == 0 || (differences & ONE_MASK) == 0 || (differences & OTHER_MASK) == 0;
}

void shm_note_own_commit(struct vfs_file *file, const struct wal_state *state)
{
    change_expectation(file, COMMIT_MASK, state->commits & COMMIT_MASK);
}

bool shm_has_foreign_commit(const struct vfs_file *file)
{
    struct wal_state state;
    return shm_read_state(file, &state) &&
           ((atomic_load(expectation_of(file)) ^ state.commits) & COMMIT_MASK) != 0;
}
