#include "engines/embedded/sqlite/readahead.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "engines/embedded/vfs/vfs.h"

#define WINDOW_BYTES (32 * (int)KIB)

/* The underlying VFS fills in the start of a file, and this follows. Its methods are that VFS's own
 * but for two. */
struct layer {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *below;
    bool started;
    sqlite3_int64 next_offset; /* where the last read ended */
    sqlite3_int64 window_start;
    sqlite3_int64 window_end;
    char *window;
};

static sqlite3_vfs vfs;
static sqlite3_vfs *vfs_below;

static struct layer *layer_of(const sqlite3_file *file)
{
    return CONTAINER_OF(file->pMethods, struct layer, methods);
}

/* If it fails, as at the end of the file, the page is read by itself and has its own outcome. */
static void fill_window(sqlite3_file *file, sqlite3_int64 offset)
{
    struct layer *layer = layer_of(file);
    layer->window = layer->window == NULL ? malloc(WINDOW_BYTES) : layer->window;
    bool filled = layer->window != NULL &&
                  layer->below->xRead(file, layer->window, WINDOW_BYTES, offset) == SQLITE_OK;
    layer->window_start = offset;
    layer->window_end = filled ? offset + WINDOW_BYTES : 0;
}

static int read_file(sqlite3_file *file, void *bytes, int size, sqlite3_int64 offset)
{
    struct layer *layer = layer_of(file);
    if (layer->started && offset == layer->next_offset &&
        (offset < layer->window_start || offset >= layer->window_end)) {
        fill_window(file, offset);
    }
    layer->next_offset = offset + size;
    if (offset < layer->window_start || offset + size > layer->window_end) {
        return layer->below->xRead(file, bytes, size, offset);
    }
    memcpy(bytes, layer->window + (offset - layer->window_start), (size_t)size);
    return SQLITE_OK;
}

static int close_file(sqlite3_file *file)
{
    struct layer *layer = layer_of(file);
    free(layer->window);
    file->pMethods = layer->below;
    return file->pMethods->xClose(file);
}

static int layer_offset(void)
{
    int alignment = _Alignof(struct layer);
    return (vfs_below->szOsFile + alignment - 1) / alignment * alignment;
}

static int open_file(sqlite3_vfs *self, const char *name, sqlite3_file *file, int flags, int *got)
{
    int code = vfs_below->xOpen(vfs_below, name, file, flags, got);
    if (code == SQLITE_OK && (flags & SQLITE_OPEN_MAIN_DB) != 0) {
        struct layer *layer = (void *)((char *)file + layer_offset());
        *layer = (struct layer){.methods = *file->pMethods, .below = file->pMethods};
        layer->methods.xRead = read_file;
        layer->methods.xClose = close_file;
        file->pMethods = &layer->methods;
    }
    return code;
}

static void install(void)
{
    vfs_below = vfs_get();
    if (vfs_below != NULL) {
        vfs = *vfs_below;
        vfs.zName = "tally";
        vfs.szOsFile = layer_offset() + (int)sizeof(struct layer);
        vfs.xOpen = open_file;
        sqlite3_vfs_register(&vfs, false);
    }
}

const char *readahead_vfs(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install);
    return vfs.zName;
}

static void set_started(sqlite3 *handle, bool started)
{
    sqlite3_file *file = NULL;
    sqlite3_file_control(handle, NULL, SQLITE_FCNTL_FILE_POINTER, &file);
    if (file != NULL && file->pMethods != NULL && file->pMethods->xRead == read_file) {
        layer_of(file)->started = started;
        layer_of(file)->window_end = 0;
    }
}

void readahead_start(sqlite3 *handle)
{
    set_started(handle, true);
}

void readahead_stop(sqlite3 *handle)
{
    set_started(handle, false);
}
