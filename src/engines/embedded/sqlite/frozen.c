#include "engines/embedded/sqlite/frozen.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "platform/files.h"

/* The size of the write-ahead log: -1 if there is none, and 1 if nobody can tell. */
static off_t log_bytes(const char *path)
{
    char log_path[PATH_MAX + sizeof "-wal"];
    snprintf(log_path, sizeof log_path, "%s-wal", path);
    struct stat info;
    if (stat(log_path, &info) == 0) {
        return info.st_size;
    }
    return errno == ENOENT ? -1 : 1;
}

bool frozen_start(struct frozen *frozen, const char *path)
{
    return realpath(path, frozen->path) != NULL &&
           file_changed_ns(frozen->path, &frozen->changed_ns) == 0 && log_bytes(frozen->path) <= 0;
}

static bool is_writable(const char *path)
{
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0;
}

/* Even an empty log may mean that the owner has the store open, and can be read along with. */
const char *frozen_detect(struct frozen *frozen, const char *path)
{
    if (!frozen_start(frozen, path) || log_bytes(frozen->path) == 0) {
        return NULL;
    }
    if (!is_writable(frozen->path)) {
        return "the store's file is read-only";
    }
    char folder[PATH_MAX];
    memcpy(folder, frozen->path, sizeof folder);
    strrchr(folder, '/')[1] = '\0';
    return is_writable(folder) ? NULL : "the store's folder is read-only";
}

void frozen_put_uri(const struct frozen *frozen, struct buffer *uri)
{
    buffer_put_text(uri, "file:");
    for (const char *at = frozen->path; *at != '\0'; at++) {
        buffer_printf(uri, "%%%02x", (uint8_t)*at);
    }
    buffer_put_text(uri, "?immutable=1");
}

/* A writer that has come and gone has left no log, but has changed the file. */
tally_status frozen_confirm(const struct frozen *frozen, struct call *call)
{
    int64_t changed_ns = 0;
    if (log_bytes(frozen->path) <= 0 && file_changed_ns(frozen->path, &changed_ns) == 0 &&
        changed_ns == frozen->changed_ns) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_IO,
                     "the store was opened as a read-only file, and has since changed or gained a "
                     "writer; open it again");
}
