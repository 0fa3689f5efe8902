#include "faults/disk.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>

#include "support/files.h"

#ifndef PTHREAD_RECURSIVE_MUTEX_INITIALIZER
#define PTHREAD_RECURSIVE_MUTEX_INITIALIZER                                                        \
    PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP /* glibc's name */
#endif

#define SECTOR_BYTES 512

/* A write, whose bytes follow it in the list; or, with a size of 0, a truncation. */
struct change {
    size_t offset;
    size_t size;
};

struct medium {
    struct buffer durable;
    struct buffer unsynced;
    bool has_unsynced_pages; /* in the main file, as against its stamp */
};

static struct {
    pthread_mutex_t mutex;
    sqlite3_vfs *real;
    sqlite3_vfs vfs;
    char path[TEST_PATH_BYTES];
    struct medium media[STORE_FILES];
    struct disk_plan plan;
    uint64_t counted;
} disk = {.mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER};

/* Lies behind the real VFS's own struct, so that most of its methods serve unchanged. */
struct shim {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    struct medium *medium; /* NULL unless watched */
};

static struct shim *shim_of(sqlite3_file *file)
{
    return (struct shim *)(void *)((char *)file + disk.real->szOsFile);
}

static void resize(struct buffer *image, size_t size)
{
    if (size > image->size) {
        size_t added = size - image->size;
        void *bytes = buffer_extend(image, added);
        assert(bytes != NULL);
        memset(bytes, 0, added);
    }
    image->size = size;
}

enum survival { SURVIVE_NONE, SURVIVE_ALL, SURVIVE_WRITES, SURVIVE_SECTORS, SURVIVALS };

static void replay(const struct medium *medium, enum survival survival, uint64_t *random,
                   struct buffer *image)
{
    struct decoder list = decoder_of(buffer_slice(&medium->unsynced));
    while (list.left > 0 && survival != SURVIVE_NONE) {
        struct change change;
        memcpy(&change, decode_bytes(&list, sizeof change).bytes, sizeof change);
        const uint8_t *bytes = decode_bytes(&list, change.size).bytes;
        if (survival == SURVIVE_WRITES && test_random_below(random, 4) == 0) {
            continue;
        }
        if (change.size == 0) {
            resize(image, change.offset);
        }
        for (size_t done = 0, size = 0; done < change.size; done += size) {
            size_t at = change.offset + done;
            size = LESSER(change.size - done, SECTOR_BYTES - at % SECTOR_BYTES);
            if (survival != SURVIVE_SECTORS || test_random_below(random, 8) != 0) {
                resize(image, GREATER(image->size, at + size));
                memcpy(image->bytes + at, bytes + done, size);
            }
        }
    }
}

static void note_change(struct medium *medium, sqlite3_int64 offset, const void *bytes, int size)
{
    buffer_put(&medium->unsynced, &(struct change){.offset = (size_t)offset, .size = (size_t)size},
               sizeof(struct change));
    buffer_put(&medium->unsynced, bytes, (size_t)size);
    assert(!medium->unsynced.failed);
}

static bool is_checkpointing(const struct medium *medium)
{
    return medium == &disk.media[0] && medium->has_unsynced_pages;
}

static bool can_hit(const struct medium *medium, enum disk_fault fault)
{
    return disk.plan.fault == fault && (is_checkpointing(medium) || !disk.plan.checkpoints_only) &&
           (medium == &disk.media[1] || !disk.plan.wal_only);
}

static bool strikes_once(const struct medium *medium, enum disk_fault fault)
{
    return can_hit(medium, fault) && ++disk.counted == disk.plan.nth;
}

static bool strikes_from_now_on(const struct medium *medium, enum disk_fault fault)
{
    return can_hit(medium, fault) && ++disk.counted >= disk.plan.nth;
}

static void announce(const struct medium *medium, bool is_sync)
{
    if (disk.plan.before_change != NULL) {
        disk.plan.before_change(disk.plan.context, is_sync, is_checkpointing(medium));
    }
}

static int write_watched(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    const struct shim *shim = shim_of(file);
    sqlite3_int64 file_size = 0;
    shim->real->xFileSize(file, &file_size);
    shim->medium->has_unsynced_pages |= size >= SECTOR_BYTES;
    announce(shim->medium, false);
    int result = SQLITE_OK;
    const uint8_t *first = bytes;
    if (disk.plan.spares_zeros && *first == 0 && memcmp(first, first + 1, (size_t)size - 1) == 0) {
        result = SQLITE_OK;
    } else if (offset + size > file_size && strikes_from_now_on(shim->medium, DISK_FULL)) {
        result = SQLITE_FULL;
        size = (int)GREATER(file_size - offset, 0);
    } else if (strikes_from_now_on(shim->medium, DISK_DEAD)) {
        return SQLITE_IOERR_WRITE;
    } else if (strikes_once(shim->medium, DISK_BAD_WRITE)) {
        result = SQLITE_IOERR_WRITE;
        size /= 2;
    } else if (strikes_once(shim->medium, DISK_LANDED_WRITE)) {
        result = SQLITE_IOERR_WRITE;
    }
    if (size > 0) {
        int written = shim->real->xWrite(file, bytes, size, offset);
        assert(written == SQLITE_OK);
        note_change(shim->medium, offset, bytes, size);
    }
    return result;
}

static int shim_write(sqlite3_file *file, const void *bytes, int size, sqlite3_int64 offset)
{
    if (shim_of(file)->medium == NULL) {
        return shim_of(file)->real->xWrite(file, bytes, size, offset);
    }
    pthread_mutex_lock(&disk.mutex);
    int result = write_watched(file, bytes, size, offset);
    pthread_mutex_unlock(&disk.mutex);
    return result;
}

static int shim_sync(sqlite3_file *file, int flags)
{
    struct medium *medium = shim_of(file)->medium;
    if (medium == NULL || (flags & SQLITE_SYNC_FULL) != SQLITE_SYNC_FULL) {
        return SQLITE_OK; /* as on macOS, a lesser sync saves nothing from a power cut */
    }
    pthread_mutex_lock(&disk.mutex);
    announce(medium, true);
    bool fails =
        strikes_once(medium, DISK_BAD_SYNC) || (can_hit(medium, DISK_DEAD) && disk_has_failed());
    replay(medium, fails ? SURVIVE_NONE : SURVIVE_ALL, NULL, &medium->durable);
    buffer_clear(&medium->unsynced);
    medium->has_unsynced_pages = false;
    pthread_mutex_unlock(&disk.mutex);
    return fails ? SQLITE_IOERR_FSYNC : SQLITE_OK;
}

static int shim_truncate(sqlite3_file *file, sqlite3_int64 size)
{
    const struct shim *shim = shim_of(file);
    if (shim->medium != NULL) {
        pthread_mutex_lock(&disk.mutex);
        note_change(shim->medium, size, NULL, 0);
        pthread_mutex_unlock(&disk.mutex);
    }
    return shim->real->xTruncate(file, size);
}

static int shim_read(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    bool fails = false;
    if (shim_of(file)->medium != NULL) {
        pthread_mutex_lock(&disk.mutex);
        fails = strikes_once(shim_of(file)->medium, DISK_BAD_READ);
        pthread_mutex_unlock(&disk.mutex);
    }
    return fails ? SQLITE_IOERR_READ : shim_of(file)->real->xRead(file, bytes, size, offset);
}

static struct medium *medium_at(const char *path)
{
    size_t size = strlen(disk.path);
    for (size_t i = 0; path != NULL && size > 0 && i < STORE_FILES; i++) {
        if (strncmp(path, disk.path, size) == 0 && strcmp(path + size, store_suffixes[i]) == 0) {
            return &disk.media[i];
        }
    }
    return NULL;
}

static int vfs_open(sqlite3_vfs *vfs, const char *path, sqlite3_file *file, int flags,
                    int *out_flags)
{
    int result = disk.real->xOpen(disk.real, path, file, flags, out_flags);
    if (result == SQLITE_OK) {
        struct shim *shim = shim_of(file);
        *shim = (struct shim){
            .methods = *file->pMethods, .real = file->pMethods, .medium = medium_at(path)};
        shim->methods.xRead = shim_read;
        shim->methods.xWrite = shim_write;
        shim->methods.xTruncate = shim_truncate;
        shim->methods.xSync = shim_sync;
        file->pMethods = &shim->methods;
    }
    return result;
}

static int vfs_delete(sqlite3_vfs *vfs, const char *path, int sync_folder)
{
    struct medium *medium = medium_at(path);
    if (medium != NULL) {
        pthread_mutex_lock(&disk.mutex);
        buffer_clear(&medium->durable);
        buffer_clear(&medium->unsynced);
        pthread_mutex_unlock(&disk.mutex);
    }
    return disk.real->xDelete(disk.real, path, 0);
}

void disk_install(void)
{
    disk.real = sqlite3_vfs_find(NULL);
    disk.vfs = *disk.real;
    disk.vfs.zName = "faulty";
    disk.vfs.szOsFile += (int)sizeof(struct shim);
    disk.vfs.xOpen = vfs_open;
    disk.vfs.xDelete = vfs_delete;
    int result = sqlite3_vfs_register(&disk.vfs, 1);
    assert(result == SQLITE_OK);
}

void disk_watch(const char *path)
{
    disk_follow((struct disk_plan){0});
    snprintf(disk.path, sizeof disk.path, "%s", path);
    for (size_t i = 0; i < STORE_FILES; i++) {
        file_load(path, store_suffixes[i], &disk.media[i].durable);
        buffer_clear(&disk.media[i].unsynced);
        disk.media[i].has_unsynced_pages = false;
    }
}

void disk_notice_writes(void)
{
    struct buffer contents = {0};
    file_load(disk.path, "", &disk.media[0].durable);
    file_load(disk.path, store_suffixes[1], &contents);
    note_change(&disk.media[1], 0, contents.bytes, (int)contents.size);
    buffer_free(&contents);
}

void disk_follow(struct disk_plan plan)
{
    pthread_mutex_lock(&disk.mutex);
    disk.plan = plan;
    disk.counted = 0;
    pthread_mutex_unlock(&disk.mutex);
}

bool disk_has_failed(void)
{
    pthread_mutex_lock(&disk.mutex);
    bool failed = disk.plan.fault != DISK_SOUND && disk.counted >= disk.plan.nth;
    pthread_mutex_unlock(&disk.mutex);
    return failed;
}

void disk_cut_power(const char *path, uint64_t seed)
{
    struct buffer image = {0};
    store_remove(path);
    pthread_mutex_lock(&disk.mutex);
    for (size_t i = 0; i < STORE_FILES; i++) {
        const struct medium *medium = &disk.media[i];
        buffer_clear(&image);
        buffer_put(&image, medium->durable.bytes, medium->durable.size);
        replay(medium, (enum survival)test_random_below(&seed, SURVIVALS), &seed, &image);
        if (image.size > 0) {
            file_save(path, store_suffixes[i], buffer_slice(&image));
        }
    }

    /* The -shm is never synced. At worst all of it was written back, and claims the most. */
    if (test_random_below(&seed, 2) == 0) {
        file_load(disk.path, "-shm", &image);
        file_save(path, "-shm", buffer_slice(&image));
    }
    pthread_mutex_unlock(&disk.mutex);
    buffer_free(&image);
}
