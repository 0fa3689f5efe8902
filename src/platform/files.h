/* Locking, identifying and watching files, where POSIX offers too little. */
#ifndef TALLY_PLATFORM_FILES_H
#define TALLY_PLATFORM_FILES_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>

struct file_id {
    uint64_t device;
    uint64_t inode;
};

static inline bool file_id_equal(struct file_id a, struct file_id b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* Those that return an int give 0 or an errno. */
int file_identify(const char *path, struct file_id *id);
int file_identify_open(int descriptor, struct file_id *id);

/* Makes what was written to the file survive a power cut. */
int file_sync(int descriptor);

/* When the file's content or attributes last changed. */
int file_changed_ns(const char *path, int64_t *changed_ns);

/* Sets a lock (F_RDLCK, F_WRLCK or F_UNLCK) without waiting; EAGAIN if another stands in its way.
 * It belongs to the open file description, so unlike a process's POSIX lock it outlasts the close
 * of any other descriptor of the file. The two kinds exclude each other. */
int file_lock(int descriptor, short type, int64_t start, int64_t size);

/* Sets `*type` to that of a lock which another holds in the range, or to F_UNLCK. */
int file_find_lock(int descriptor, int64_t start, int64_t size, short *type);

/* Whether this process has a POSIX lock on the file. Another's lock may hide it. */
bool file_shows_process_lock(int descriptor);

/* Has the system start to read those bytes into its cache, where it can be asked to. */
void file_will_read(int descriptor, int64_t start, int size);

/* The name of the network file system that holds `path`. NULL if it is none, or nobody can tell. */
const char *file_network_system(const char *path);

/* A descriptor that becomes readable when the file is written to, or -1. Read it to rearm it. */
int file_watch(const char *path);

#endif
