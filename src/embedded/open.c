/* Opening and closing the embedded engine. */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"
#include "core/spool.h"
#include "embedded/embedded.h"
#include "embedded/schema.h"

#define MEMORY_URL "memory:"
#define CACHE_VARIABLE "TALLY_CACHE_MIB"
#define DEFAULT_CACHE_MIB 32
#define MOST_CACHE_MIB 1048576
#define MOST_READERS 16
#define SHORTEST_POLL_US 250
#define LONGEST_POLL_US SECOND_US

static bool await_hint(struct engine *engine, int64_t until_us, struct call *call)
{
    struct wal *wal = &embedded_of(engine)->wal;
    if (wal->store_path != NULL) {
        return wal_await_write(wal, until_us, call);
    }
    call_sleep(call, until_us - call_now_us(call)); /* nobody else can write to our memory */
    return false;
}

/* A handle that has written spares the next to open the store a long tail. If that fails, or
 * another process is writing, nothing is lost. */
static void settle_index(struct connection *writer, const struct host *host)
{
    if (writer == NULL || writer->db.wal_frames == 0 || !index_is_unsettled(&writer->index)) {
        return;
    }
    struct call call;
    call_init(&call, host, 0);
    writer->db.call = &call;
    tally_status status = connection_begin(writer, true);
    connection_end(writer, status == TALLY_OK ? index_settle(&writer->index) : status);
    writer->db.call = NULL;
}

/* The writer goes last: the paths are its, and the last to close folds the log into the file. */
static void close_engine(struct engine *engine)
{
    struct embedded *embedded = embedded_of(engine);
    settle_index(embedded->writer.idle, embedded->writer.turns.host);
    pool_destroy(&embedded->file_readers);
    wal_close(&embedded->wal);
    pool_destroy(&embedded->writer);
    cache_free(embedded->cache);
    free(embedded);
}

static const struct engine_ops ops = {
    .append = embedded_append,
    .append_many = embedded_append_many,
    .stream_begin = spool_begin,
    .stream_stage = spool_stage,
    .stream_commit = embedded_stream_commit,
    .stream_close = spool_close,
    .scan_open = embedded_scan_open,
    .scan_next = embedded_scan_next,
    .scan_close = embedded_scan_close,
    .cell_get = embedded_cell_get,
    .cell_change = embedded_cell_change,
    .cell_list = embedded_cell_list,
    .pulse = embedded_pulse,
    .await_hint = await_hint,
    .restore_begin = embedded_restore_begin,
    .restore_records = embedded_restore_records,
    .restore_cells = embedded_restore_cells,
    .restore_commit = embedded_restore_commit,
    .restore_close = embedded_restore_close,
    .check = embedded_check,
    .rebuild_index = embedded_rebuild_index,
    .close = close_engine,
};

static tally_status open_writer(struct embedded *embedded, const char *path, int flags,
                                struct connection **writer, struct call *call)
{
    tally_status status = connection_open(path, flags, embedded->cache, writer, call);
    if (status == TALLY_OK) {
        status = schema_ensure(&(*writer)->db);
        if (status == TALLY_OK) {
            status = wal_sync(&(*writer)->db);
        }
        pool_adopt(&embedded->writer, *writer);
    }
    return status;
}

static tally_status open_frozen(struct embedded *embedded, struct call *call)
{
    struct buffer uri = {0};
    frozen_put_uri(&embedded->frozen, &uri);
    struct connection *only = NULL;
    tally_status status = buffer_text(&uri) == NULL
                              ? call_no_memory(call)
                              : open_writer(embedded, buffer_text(&uri),
                                            SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, &only, call);
    if (only != NULL) {
        only->frozen = &embedded->frozen;
    }
    buffer_free(&uri);
    return status;
}

static tally_status open_file(struct embedded *embedded, const char *url, bool must_exist,
                              struct call *call)
{
    struct stat info;
    bool exists = stat(url, &info) == 0;
    if (!exists && errno == ENOENT && must_exist) {
        return call_fail(call, TALLY_NOT_READY,
                         "no store exists there; `tally init` or a first append creates one");
    }
    if (exists && !S_ISREG(info.st_mode)) {
        return call_fail(call, TALLY_INVALID, "a store is a file, and this is %s",
                         S_ISDIR(info.st_mode) ? "a folder" : "not one");
    }
    if (exists && frozen_detect(&embedded->frozen, url)) {
        return open_frozen(embedded, call);
    }

    /* SQLite gives names such as ":memory:" and "file:x" meanings of its own. */
    struct arena arena = {0};
    const char *path = arena_printf(&arena, "%s%s", url[0] == '/' ? "" : "./", url);
    int flags = SQLITE_OPEN_READWRITE | (must_exist ? 0 : SQLITE_OPEN_CREATE);
    struct connection *writer = NULL;
    tally_status status =
        path == NULL ? call_no_memory(call) : open_writer(embedded, path, flags, &writer, call);
    arena_free(&arena);
    if (status == TALLY_OK) {
        /* The full path, which holds also if the program changes its folder. */
        embedded->wal.store_path = sqlite3_db_filename(writer->db.handle, "main");
        embedded->file_readers.path = embedded->wal.store_path;
        embedded->readers = &embedded->file_readers;
    }
    return status;
}

tally_status embedded_open(const char *url, const tally_open_options *options,
                           struct engine **engine, struct call *call)
{
    const char *setting = getenv(CACHE_VARIABLE);
    uint64_t cache_mib = DEFAULT_CACHE_MIB;
    if (setting != NULL && setting[0] != '\0' &&
        (!text_to_u64(setting, &cache_mib) || cache_mib == 0 || cache_mib > MOST_CACHE_MIB)) {
        return call_fail(call, TALLY_INVALID, CACHE_VARIABLE " must be a number from 1 to %d",
                         MOST_CACHE_MIB);
    }
    struct embedded *embedded = calloc(1, sizeof *embedded);
    if (embedded == NULL) {
        return call_no_memory(call);
    }
    embedded->engine = (struct engine){&ops, SHORTEST_POLL_US, LONGEST_POLL_US, .local = true};
    embedded->cache = cache_new((size_t)cache_mib);
    embedded->readers = &embedded->writer;
    pool_init(&embedded->writer, call->host, 1, embedded->cache);
    pool_init(&embedded->file_readers, call->host, MOST_READERS, embedded->cache);

    struct connection *writer = NULL;
    tally_status status = TALLY_OK;
    if (embedded->cache == NULL) {
        status = call_no_memory(call);
    } else if (strcmp(url, MEMORY_URL) == 0) {
        status = open_writer(embedded, ":memory:", SQLITE_OPEN_READWRITE, &writer, call);
    } else if (strncmp(url, MEMORY_URL, strlen(MEMORY_URL)) == 0) {
        status = call_fail(call, TALLY_INVALID, "nothing may follow \"" MEMORY_URL "\"");
    } else {
        status = open_file(embedded, url, options->must_exist, call);
    }
    if (status != TALLY_OK) {
        close_engine(&embedded->engine);
        /* A mistaken connection string may hold a password. */
        return strpbrk(url, "@=") != NULL ? call_wrap(call, status, "open the store's file")
                                          : call_wrap(call, status, "open %s", url);
    }
    *engine = &embedded->engine;
    return TALLY_OK;
}
