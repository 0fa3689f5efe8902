#include "engines/embedded/vfs/readahead.h"

#include <stdlib.h>
#include <string.h>

#define WINDOW_BYTES 32768

/* If it fails, as at the end of the file, the page is read by itself and has its own outcome. */
static void fill_window(struct readahead *ahead, sqlite3_file *file, int64_t offset)
{
    ahead->window = ahead->window == NULL ? malloc(WINDOW_BYTES) : ahead->window;
    bool filled = ahead->window != NULL &&
                  file->pMethods->xRead(file, ahead->window, WINDOW_BYTES, offset) == SQLITE_OK;
    ahead->window_start = offset;
    ahead->window_end = filled ? offset + WINDOW_BYTES : 0;
}

int readahead_read(struct readahead *ahead, sqlite3_file *file, void *bytes, int size,
                   int64_t offset)
{
    if (ahead->enabled && offset == ahead->next_offset &&
        (offset < ahead->window_start || offset >= ahead->window_end)) {
        fill_window(ahead, file, offset);
    }
    ahead->next_offset = offset + size;
    if (offset < ahead->window_start || offset + size > ahead->window_end) {
        return file->pMethods->xRead(file, bytes, size, offset);
    }
    memcpy(bytes, ahead->window + (offset - ahead->window_start), (size_t)size);
    return SQLITE_OK;
}
