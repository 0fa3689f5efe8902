/* POSIX can neither watch a file nor tell a network file system. macOS can do the second. */
#include "platform/files.h"

#include <errno.h>
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <sys/mount.h>
#define st_ctim st_ctimespec
#endif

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

void file_will_read(int descriptor, int64_t start, int size)
{
}

int file_changed_ns(const char *path, int64_t *changed_ns)
{
    struct stat info;
    if (stat(path, &info) != 0) {
        return errno;
    }
    *changed_ns = (int64_t)info.st_ctim.tv_sec * 1000000000 + info.st_ctim.tv_nsec;
    return 0;
}

#ifdef __APPLE__
/* Its fsync leaves the bytes in the disk's cache. Some file systems offer nothing better. */
int file_sync(int descriptor)
{
    bool synced =
        fcntl(descriptor, F_FULLFSYNC) == 0 ||
        ((errno == ENOTSUP || errno == ENOTTY || errno == EINVAL) && fsync(descriptor) == 0);
    return synced ? 0 : errno;
}

const char *file_network_system(const char *path)
{
    struct statfs info;
    return statfs(path, &info) == 0 && (info.f_flags & MNT_LOCAL) == 0 ? "a remote volume" : NULL;
}
#else
int file_sync(int descriptor)
{
    return fsync(descriptor) == 0 ? 0 : errno;
}

const char *file_network_system(const char *path)
{
    return NULL;
}
#endif

int file_watch(const char *path)
{
    return -1;
}
