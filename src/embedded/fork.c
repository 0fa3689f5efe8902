/* A fork copies two things of SQLite's that would harm the child's own connections.
 *
 * 1. Its table of the locks that the process holds, by device and inode. The locks themselves stay
 *    with the parent. A child that trusted the table would take none; then the parent, believing
 *    itself the last user, would delete the write-ahead log that the child is still committing to.
 *    Closing the inherited connections is no cure, since that rolls back and checkpoints on the
 *    parent's behalf. So while we open a file, SQLite is told a device number that is this
 *    generation's own, and it starts a fresh entry. Other users of SQLite see no change.
 * 2. Its global mutexes, which another thread may hold. They are taken around the fork. */
#include "embedded/fork.h"

#include <pthread.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <time.h>

#include "base/macros.h"

/* Linux uses the low 44 bits of a device number. */
#define GENERATION_SHIFT 48

/* A second or so. A fork must not hang if the holder is the forking thread itself. */
#define LOCK_ATTEMPTS 10000
#define LOCK_PAUSE_NS 100000

typedef int stat_fn(const char *path, struct stat *info);
typedef int fstat_fn(int descriptor, struct stat *info);

static const int mutex_ids[] = {
    SQLITE_MUTEX_STATIC_MAIN, SQLITE_MUTEX_STATIC_OPEN, SQLITE_MUTEX_STATIC_VFS1,
    SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_LRU,  SQLITE_MUTEX_STATIC_PMEM,
    SQLITE_MUTEX_STATIC_MEM,
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static sqlite3_vfs *unix_vfs; /* NULL unless forks are being watched */
static dev_t generation;      /* how many forks lie behind this process */
static stat_fn *plain_stat;
static fstat_fn *plain_fstat;

static _Thread_local bool opening;
static _Thread_local size_t mutexes_held;

static int disguise(int result, struct stat *info)
{
    if (result == 0 && opening) {
        info->st_dev ^= generation << GENERATION_SHIFT;
    }
    return result;
}

static int disguised_stat(const char *path, struct stat *info)
{
    return disguise(plain_stat(path, info), info);
}

static int disguised_fstat(int descriptor, struct stat *info)
{
    return disguise(plain_fstat(descriptor, info), info);
}

static void release_mutexes(void)
{
    while (mutexes_held > 0) {
        sqlite3_mutex_leave(sqlite3_mutex_alloc(mutex_ids[--mutexes_held]));
    }
}

/* All or none, since SQLite promises no order among them. */
static bool try_mutexes(void)
{
    for (; mutexes_held < COUNT_OF(mutex_ids); mutexes_held++) {
        if (sqlite3_mutex_try(sqlite3_mutex_alloc(mutex_ids[mutexes_held])) != SQLITE_OK) {
            release_mutexes();
            return false;
        }
    }
    return true;
}

static void before_fork(void)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && !try_mutexes(); attempt++) {
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NS}, NULL);
    }
}

/* The child has one thread, so this is the moment at which SQLite's system calls can be swapped. */
static void in_child(void)
{
    release_mutexes();
    if (generation++ == 0) {
        plain_stat = (stat_fn *)unix_vfs->xGetSystemCall(unix_vfs, "stat");
        plain_fstat = (fstat_fn *)unix_vfs->xGetSystemCall(unix_vfs, "fstat");
        unix_vfs->xSetSystemCall(unix_vfs, "stat", (sqlite3_syscall_ptr)disguised_stat);
        unix_vfs->xSetSystemCall(unix_vfs, "fstat", (sqlite3_syscall_ptr)disguised_fstat);
    }
}

static void watch_forks(void)
{
    unix_vfs = sqlite3_vfs_find("unix");
    if (unix_vfs != NULL && pthread_atfork(before_fork, release_mutexes, in_child) != 0) {
        unix_vfs = NULL;
    }
}

int fork_safe_open(const char *path, sqlite3 **handle, int flags, const char *vfs)
{
    *handle = NULL;
    int code = sqlite3_initialize();
    if (code != SQLITE_OK) {
        return code;
    }
    pthread_once(&once, watch_forks);
    if (unix_vfs == NULL) {
        return SQLITE_NOMEM;
    }
    opening = true;
    code = sqlite3_open_v2(path, handle, flags, vfs);
    opening = false;
    return code;
}
