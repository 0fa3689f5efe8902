#include "platform/files.h"

#include <errno.h>
#include <limits.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define FUSE_MAGIC 0x65735546
#define NINE_P_MAGIC 0x01021997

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

int file_sync(int descriptor)
{
    return fsync(descriptor) == 0 ? 0 : errno;
}

void file_will_read(int descriptor, int64_t start, int size)
{
    posix_fadvise(descriptor, start, size, POSIX_FADV_WILLNEED);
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

/* FUSE and 9P are also how containers and WSL see a disk of their own host, so those are told apart
 * by their line in the table of mounts. */
static const char *remote_kind_of(const struct mntent *mount)
{
    static const char *const remote[] = {
        "blobfuse", "blobfuse2",     "ceph-fuse", "gcsfuse", "geesefs", "glusterfs", "goofys",
        "juicefs",  "mountpoint-s3", "rclone",    "s3fs",    "sshfs",   NULL,
    };
    if (strcmp(mount->mnt_type, "9p") == 0) {
        return hasmntopt(mount, "trans=tcp") || hasmntopt(mount, "trans=rdma") ? "9P" : NULL;
    }
    const char *dot = strchr(mount->mnt_type, '.');
    const char *const *name = remote;
    while (*name != NULL && strcmp(*name, dot != NULL ? dot + 1 : mount->mnt_fsname) != 0) {
        name++;
    }
    return *name;
}

/* A mount hides those before it, so the last one that holds the path counts. */
static const char *remote_mount_of(const char *path)
{
    char full[PATH_MAX];
    FILE *table = realpath(path, full) == NULL ? NULL : setmntent("/proc/self/mounts", "re");
    if (table == NULL) {
        return NULL;
    }
    const char *kind = NULL;
    struct mntent mount;
    char line[2 * PATH_MAX];
    while (getmntent_r(table, &mount, line, sizeof line) != NULL) {
        size_t size = strcmp(mount.mnt_dir, "/") == 0 ? 0 : strlen(mount.mnt_dir);
        if (strncmp(full, mount.mnt_dir, size) == 0 && (full[size] == '/' || full[size] == '\0')) {
            kind = remote_kind_of(&mount);
        }
    }
    endmntent(table);
    return kind;
}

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
    for (size_t i = 0; i < sizeof systems / sizeof *systems; i++) {
        if ((uint32_t)info.f_type == systems[i].magic) {
            return systems[i].name;
        }
    }
    return info.f_type == FUSE_MAGIC || info.f_type == NINE_P_MAGIC ? remote_mount_of(path) : NULL;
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
