/* A fork copies two things that would do harm.
 *
 * 1. The descriptors that hold our locks. A child that kept them would keep the locks of a parent
 *    that was killed in mid-commit, and every writer would wait for it. So the child closes them.
 * 2. SQLite's global mutexes, which another thread may hold. They are taken around the fork. */
#include "engines/embedded/vfs/fork.h"

#include <pthread.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <time.h>

#include "base/macros.h"
#include "engines/embedded/vfs/descriptor.h"

/* A second or so. A fork must not hang if the holder is the forking thread itself. */
#define LOCK_ATTEMPTS 10000
#define LOCK_PAUSE_NS 100000

static const int mutex_ids[] = {
    SQLITE_MUTEX_STATIC_MAIN, SQLITE_MUTEX_STATIC_OPEN, SQLITE_MUTEX_STATIC_VFS1,
    SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_LRU,  SQLITE_MUTEX_STATIC_PMEM,
    SQLITE_MUTEX_STATIC_MEM,
};

static bool is_watching;
static _Thread_local size_t mutexes_held;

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
    descriptors_pause();
    for (int attempt = 0; attempt < LOCK_ATTEMPTS && !try_mutexes(); attempt++) {
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NS}, NULL);
    }
}

static void after_fork(void)
{
    release_mutexes();
    descriptors_resume();
}

static void after_fork_in_child(void)
{
    descriptors_drop_all();
    after_fork();
}

static void watch_forks(void)
{
    is_watching = pthread_atfork(before_fork, after_fork, after_fork_in_child) == 0;
}

int fork_prepare(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int code = sqlite3_initialize();
    if (code != SQLITE_OK) {
        return code;
    }
    pthread_once(&once, watch_forks);
    return is_watching ? SQLITE_OK : SQLITE_NOMEM;
}
