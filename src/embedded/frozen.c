#include "embedded/frozen.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* An open store has a write-ahead log, and so has one whose writer died. */
static bool is_closed(const char *path)
{
    char log_path[PATH_MAX + sizeof "-wal"];
    snprintf(log_path, sizeof log_path, "%s-wal", path);
    return access(log_path, F_OK) != 0 && errno == ENOENT;
}

bool frozen_detect(struct frozen *frozen, const char *path)
{
    return faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) != 0 &&
           realpath(path, frozen->path) != NULL && stat(frozen->path, &frozen->seen) == 0 &&
           is_closed(frozen->path);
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
    struct stat now;
    if (is_closed(frozen->path) && stat(frozen->path, &now) == 0 &&
        now.st_ctim.tv_sec == frozen->seen.st_ctim.tv_sec &&
        now.st_ctim.tv_nsec == frozen->seen.st_ctim.tv_nsec) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_IO,
                     "the store was opened as a read-only file, and has since changed or gained a "
                     "writer; open it again");
}
