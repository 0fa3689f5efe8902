#include "cli/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/host.h"
#include "base/macros.h"

#define REDRAW_US (250 * MILLISECOND_US)
#define WIPE_LINE "\r\033[K"

static int64_t next_due_us(void)
{
    return host_system.now_us(&host_system) + REDRAW_US;
}

struct progress progress_start(uint64_t total_bytes)
{
    return (struct progress){.total_bytes = total_bytes,
                             .due_us = isatty(STDERR_FILENO) ? next_due_us() : NEVER_US};
}

void progress_show(struct progress *progress, uint64_t events, const char *note)
{
    bool replaces_line = progress->shown && note[0] != '\0';
    if (!replaces_line && host_system.now_us(&host_system) < progress->due_us) {
        return;
    }
    char share[sizeof " (100%)"] = "";
    if (progress->total_bytes > 0) {
        uint64_t percent = progress->bytes * 100 / progress->total_bytes;
        snprintf(share, sizeof share, " (%u%%)", (unsigned)LESSER(percent, 100));
    }
    fprintf(stderr, WIPE_LINE "%" PRIu64 " events, %.1f MB%s%s", events,
            (double)progress->bytes / 1e6, share, note);
    progress->shown = true;
    progress->due_us = next_due_us();
}

void progress_end(struct progress *progress)
{
    if (progress->shown) {
        fputs(WIPE_LINE, stderr);
        progress->shown = false;
    }
}
