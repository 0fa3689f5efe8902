/* Locks of open file descriptions are in POSIX.1-2024. It cannot name or watch a file system. */
#include "platform/files.h"

#include <errno.h>
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>

static int take_id(int result, const struct stat *info, struct file_id *id)
{
    if (result != 0) {
        return errno;
    }
    *id = (struct file_id){.device = (uint64_t)info->st_dev, .inode = info->st_ino};
    return 0;
}

int file_identify(const char *path, struct file_id *id)
{
    struct stat info;
    return take_id(stat(path, &info), &info, id);
}

int file_identify_open(int descriptor, struct file_id *id)
{
    struct stat info;
    return take_id(fstat(descriptor, &info), &info, id);
}

int file_lock(int descriptor, short type, int64_t start, int64_t size)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = size};
    if (fcntl(descriptor, F_OFD_SETLK, &lock) == 0) {
        return 0;
    }
    return errno == EACCES || errno == EINTR ? EAGAIN : errno;
}

int file_find_lock(int descriptor, int64_t start, int64_t size, short *type)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = size};
    int cause = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 ? 0 : errno;
    *type = lock.l_type;
    return cause;
}

bool file_shows_process_lock(int descriptor)
{
    struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
           lock.l_pid == getpid();
}

const char *file_network_system(const char *path)
{
    return NULL;
}

int file_watch(const char *path)
{
    return -1;
}
