#include "engines/embedded/sqlite/immutable.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/files.h"

/* The size of the -wal: -1 if there is none, and 1 if nobody can tell. */
static off_t wal_bytes(const char *path)
{
    char wal_path[PATH_MAX + sizeof "-wal"];
    snprintf(wal_path, sizeof wal_path, "%s-wal", path);
    struct stat info;
    if (stat(wal_path, &info) == 0) {
        return info.st_size;
    }
    return errno == ENOENT ? -1 : 1;
}

bool immutable_start(struct immutable *immutable, const char *path)
{
    return realpath(path, immutable->path) != NULL &&
           file_changed_ns(immutable->path, &immutable->changed_ns) == 0 &&
           wal_bytes(immutable->path) <= 0;
}

static bool is_writable(const char *path)
{
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

/* Even an empty -wal may mean that the owner has the store open, and can be read along with. */
const char *immutable_detect(struct immutable *immutable, const char *path)
{
    if (!immutable_start(immutable, path) || wal_bytes(immutable->path) == 0) {
        return NULL;
    }
    if (!is_writable(immutable->path)) {
        return "the store's file is read-only";
    }
    char folder[PATH_MAX];
    memcpy(folder, immutable->path, sizeof folder);
    strrchr(folder, '/')[1] = '\0';
    return is_writable(folder) ? NULL : "the store's folder is read-only";
}

void immutable_put_uri(const struct immutable *immutable, struct buffer *uri)
{
    buffer_put_text(uri, "file:");
    for (const char *at = immutable->path; *at != '\0'; at++) {
        buffer_printf(uri, "%%%02x", (uint8_t)*at);
    }
    buffer_put_text(uri, "?immutable=1");
}

/* A writer that has come and gone has left no -wal, but has changed the file. */
tally_status immutable_confirm(const struct immutable *immutable, struct call *call)
{
    int64_t changed_ns = 0;
    if (wal_bytes(immutable->path) <= 0 && file_changed_ns(immutable->path, &changed_ns) == 0 &&
        changed_ns == immutable->changed_ns) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_IO,
                     "the store was opened as a read-only file, and has since changed or gained a "
                     "writer; open it again");
}
