/* The locks of files.h, which are the same on every platform. They are in POSIX.1-2024. */
#include <errno.h>
#include <unistd.h>

#include "platform/files.h"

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
