#include "platform/files.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/macros.h"

/* Asking for a file's times would make the kernel log finer ones at its next write. */
static int identify(int folder, const char *path, int flags, struct file_id *id)
{
    struct statx info;
    if (statx(folder, path, flags, STATX_INO, &info) == 0) {
        *id = (struct file_id){.device = makedev(info.stx_dev_major, info.stx_dev_minor),
                               .inode = info.stx_ino};
        return 0;
    }

    /* Some sandboxes forbid statx. */
    struct stat plain;
    if (errno == ENOENT || fstatat(folder, path, &plain, flags) != 0) {
        return errno;
    }
    *id = (struct file_id){.device = plain.st_dev, .inode = plain.st_ino};
    return 0;
}

int file_identify(const char *path, struct file_id *id)
{
    return identify(AT_FDCWD, path, 0, id);
}

int file_identify_open(int descriptor, struct file_id *id)
{
    return identify(descriptor, "", AT_EMPTY_PATH, id);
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

/* FUSE and 9P are left out: they are also how containers and WSL see a disk of their own host. */
const char *file_network_system(const char *path)
{
    static const struct {
        uint32_t magic;
        const char *name;
    } systems[] = {
        {0x6969, "NFS"},        {0x517b, "SMB"},      {0xff534d42, "SMB"},   {0xfe534d42, "SMB"},
        {0x00c36400, "Ceph"},   {0x5346414f, "AFS"},  {0x6b414653, "AFS"},   {0x73757245, "Coda"},
        {0x0bd00bd0, "Lustre"}, {0x01161970, "GFS2"}, {0x7461636f, "OCFS2"},
    };
    struct statfs info;
    if (statfs(path, &info) != 0) {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(systems); i++) {
        if ((uint32_t)info.f_type == systems[i].magic) {
            return systems[i].name;
        }
    }
    return NULL;
}

int file_watch(const char *path)
{
    int descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (descriptor >= 0 && inotify_add_watch(descriptor, path, IN_MODIFY) < 0) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}
