#include "base/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder == NULL || folder[0] == '\0' ? "/tmp" : folder;
}

tally_status temporary_fail(const char *verb, struct call *call)
{
    return call_fail_errno(call, TALLY_IO, errno, "%s a temporary file in %s (TMPDIR)", verb,
                           temporary_folder());
}

tally_status temporary_open(FILE **file, struct call *call)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/tally-XXXXXX", temporary_folder());
    *file = NULL;
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) {
        return temporary_fail("create", call);
    }
    unlink(path);
    *file = fdopen(descriptor, "w+");
    if (*file == NULL) {
        tally_status status = temporary_fail("create", call);
        close(descriptor);
        return status;
    }
    setvbuf(*file, NULL, _IONBF, 0);
    return TALLY_OK;
}
