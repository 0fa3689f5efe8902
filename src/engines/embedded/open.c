/* Opening and closing the embedded engine. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/text.h"
#include "core/commit.h"
#include "core/spool.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/schema.h"
#include "platform/memory.h"

#define MEMORY_URL "memory:"
#define CACHE_VARIABLE "TALLY_CACHE_MIB"
#define MOST_CACHE_MIB 1048576
#define MOST_READERS 16
#define SHORTEST_POLL_US 250
#define LONGEST_POLL_US SECOND_US

static bool await_notification(struct engine *engine, int64_t until_us, struct call *call)
{
    struct wal *wal = &embedded_of(engine)->wal;
    if (wal->location != NULL) {
        return wal_await_write(wal, until_us, call);
    }
    call_sleep(call, until_us - call_now_us(call)); /* nobody else can write to our memory */
    return false;
}

/* A handle that has written stores a long tail as a run, which the next opener would have to index.
 * If that fails, or another process is writing, nothing is lost. */
static void flush_index(struct connection *writer, const struct host *host)
{
    if (writer == NULL || writer->db.wal_frames == 0 || !index_needs_flush(&writer->index)) {
        return;
    }
    struct call call;
    call_init(&call, host, 0);
    writer->db.call = &call;
    tally_status status = connection_begin(writer, true);
    connection_end(writer, status == TALLY_OK ? index_flush_tail(&writer->index) : status);
    writer->db.call = NULL;
}

/* The writer goes last: the paths are its, and the last to close checkpoints the -wal. */
static void close_engine(struct engine *engine)
{
    struct embedded *embedded = embedded_of(engine);
    flush_index(embedded->writer.idle, embedded->writer.turns.host);
    pool_destroy(&embedded->file_readers);
    wal_close(&embedded->wal);
    pool_destroy(&embedded->writer);
    shared_tail_free(&embedded->shared_tail);
    cache_free(embedded->cache);
    free(embedded);
}

static const struct engine_ops ops = {
    .prepare = embedded_prepare,
    .commit = embedded_commit,
    .stream_begin = spool_begin,
    .stream_stage = spool_stage,
    .stream_commit = commit_spool,
    .stream_close = spool_close,
    .scan_open = embedded_scan_open,
    .scan_next = embedded_scan_next,
    .scan_close = embedded_scan_close,
    .register_get = embedded_register_get,
    .register_list = embedded_register_list,
    .entry_read = embedded_entry_read,
    .entry_write = embedded_entry_write,
    .change_token = embedded_change_token,
    .await_notification = await_notification,
    .restore_begin = embedded_restore_begin,
    .restore_continue = embedded_restore_continue,
    .restore_list = embedded_restore_list,
    .restore_remove = embedded_restore_remove,
    .restore_records = embedded_restore_records,
    .restore_registers = embedded_restore_registers,
    .restore_commit = embedded_restore_commit,
    .restore_close = embedded_restore_close,
    .rewrite = embedded_rewrite,
    .count_erasure = embedded_count_erasure,
    .purge = embedded_purge,
    .check = embedded_check,
    .rebuild_index = embedded_rebuild_index,
    .close = close_engine,
};

/* If the -wal or -shm file could not be made, sets `*side_file_error` to the errno. */
static tally_status open_writer(struct embedded *embedded, const struct location *location,
                                int *side_file_error, struct call *call)
{
    struct connection *writer = NULL;
    tally_status status = connection_open(location, embedded->cache, &writer, call);
    if (status == TALLY_OK) {
        status = schema_ensure(&writer->db);
    }
    if (status == TALLY_OK) {
        status = wal_sync(&writer->db);
    }
    if (status == TALLY_OK) {
        writer->immutable = location->immutable ? &embedded->immutable : NULL;
        writer->read_only_cause =
            embedded->read_only_cause[0] != '\0' ? embedded->read_only_cause : NULL;
        pool_adopt(&embedded->writer, writer);
    } else if (writer != NULL) {
        if (side_file_error != NULL && writer->db.file != NULL) {
            *side_file_error = vfs_side_file_error(writer->db.file);
        }
        connection_close(writer);
    }
    return status;
}

static tally_status open_immutable(struct embedded *embedded, bool accept_loss, struct call *call)
{
    struct buffer uri = {0};
    immutable_put_uri(&embedded->immutable, &uri);
    struct location location = {.path = buffer_text(&uri),
                                .flags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI,
                                .immutable = true,
                                .accept_loss = accept_loss};
    tally_status status =
        location.path == NULL ? call_no_memory(call) : open_writer(embedded, &location, NULL, call);
    buffer_free(&uri);
    return status;
}

/* Opens the store for any number of connections, in this process and others. */
static tally_status open_shared(struct embedded *embedded, const struct location *location,
                                int *side_file_error, struct call *call)
{
    tally_status status = open_writer(embedded, location, side_file_error, call);
    if (status == TALLY_OK) {
        /* The full path, which holds also if the program changes its folder. */
        const struct database *db = &embedded->writer.idle->db;
        embedded->location = (struct location){.path = sqlite3_db_filename(db->handle, "main"),
                                               .flags = location->flags & ~SQLITE_OPEN_CREATE,
                                               .id = vfs_id(db->file)};
        embedded->wal.location = &embedded->location;
        embedded->file_readers.location = &embedded->location;
        embedded->readers = &embedded->file_readers;
    }
    return status;
}

/* Where the -wal and -shm files cannot be made, for lack of space or permission, the store can
 * still be read, checked and exported. */
static tally_status open_local(struct embedded *embedded, struct location location, bool has_data,
                               struct call *call)
{
    int cause = 0;
    tally_status status = open_shared(embedded, &location, &cause, call);
    bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    bool is_forbidden = cause == EACCES || cause == EPERM || cause == EROFS;
    if (!has_data || !(is_full || is_forbidden)) {
        return status;
    }
    snprintf(embedded->read_only_cause, sizeof embedded->read_only_cause, "%s",
             is_full ? "the store is read-only, since its disk was full when it was opened; free "
                       "some space and open it again"
                     : "the store's folder, or its -wal or -shm file, is read-only");
    if (immutable_start(&embedded->immutable, location.path)) {
        return open_immutable(embedded, location.accept_loss, call);
    }
    location.flags = SQLITE_OPEN_READONLY;
    return open_shared(embedded, &location, NULL, call);
}

/* Machines share no memory, so two of them would each write the -wal as if they were alone. */
static tally_status open_remote(struct embedded *embedded, const struct location *location,
                                const char *system, bool has_data, struct call *call)
{
    snprintf(embedded->read_only_cause, sizeof embedded->read_only_cause,
             "the store is on a network file system (%s), where only a closed store can be read "
             "and none can be written safely; use a local disk, DynamoDB or PostgreSQL",
             system);
    return has_data && immutable_start(&embedded->immutable, location->path)
               ? open_immutable(embedded, location->accept_loss, call)
               : call_fail(call, TALLY_UNSUPPORTED, "%s", embedded->read_only_cause);
}

/* `path` has a slash in it. */
static const char *network_system_of(char *path, bool exists)
{
    if (exists) {
        return file_network_system(path);
    }
    char *name = strrchr(path, '/') + 1;
    char first = *name;
    *name = '\0';
    const char *system = file_network_system(path);
    *name = first;
    return system;
}

static tally_status open_file(struct embedded *embedded, const char *url,
                              const tally_open_options *options, struct call *call)
{
    struct stat info;
    bool exists = stat(url, &info) == 0;
    if (!exists && errno == ENOENT && options->must_exist) {
        return call_fail(call, TALLY_NOT_READY,
                         "no store exists there; `tally init` or a first append creates one");
    }
    if (exists && !S_ISREG(info.st_mode)) {
        return call_fail(call, TALLY_INVALID, "a store is a file, and this is %s",
                         S_ISDIR(info.st_mode) ? "a folder" : "not one");
    }
    const char *read_only_cause = exists ? immutable_detect(&embedded->immutable, url) : NULL;
    if (read_only_cause != NULL) {
        snprintf(embedded->read_only_cause, sizeof embedded->read_only_cause, "%s",
                 read_only_cause);
        return open_immutable(embedded, options->accept_loss, call);
    }

    /* SQLite gives names such as ":memory:" and "file:x" meanings of its own. */
    struct arena arena = {0};
    char *path = arena_printf(&arena, "%s%s", url[0] == '/' ? "" : "./", url);
    if (path == NULL) {
        arena_free(&arena);
        return call_no_memory(call);
    }
    struct location location = {
        .path = path,
        .flags = SQLITE_OPEN_READWRITE | (options->must_exist ? 0 : SQLITE_OPEN_CREATE),
        .accept_loss = options->accept_loss,
    };
    bool has_data = exists && info.st_size > 0;
    const char *system = network_system_of(path, exists);
    tally_status status = system != NULL ? open_remote(embedded, &location, system, has_data, call)
                                         : open_local(embedded, location, has_data, call);
    arena_free(&arena);
    return status;
}

static tally_status upgrade(struct embedded *embedded, struct call *call)
{
    struct connection *writer;
    tally_status status = embedded_take_writer(embedded, &writer, call);
    if (writer != NULL) {
        status = schema_upgrade(&writer->db);
        embedded_return_writer(embedded, writer);
    }
    return status;
}

static struct cache_budget process_budget;

static void set_process_budget(void)
{
    cache_budget_init(&process_budget, memory_limit(""));
}

/* A store in memory has no reads to save, and does not grow its cache. */
static struct cache *make_cache(struct embedded *embedded, size_t chosen_mib, bool in_memory)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_process_budget);
    embedded->chosen_budget.own_bytes =
        chosen_mib > 0 ? chosen_mib * MIB : process_budget.own_bytes;
    return cache_new(chosen_mib > 0 || in_memory ? &embedded->chosen_budget : &process_budget);
}

tally_status embedded_open(const char *url, const tally_open_options *options,
                           struct engine **engine, struct call *call)
{
    const char *setting = getenv(CACHE_VARIABLE);
    uint64_t cache_mib = 0;
    if (setting != NULL && setting[0] != '\0' &&
        (!text_to_u64(setting, &cache_mib) || cache_mib == 0 || cache_mib > MOST_CACHE_MIB)) {
        return call_fail(call, TALLY_INVALID, CACHE_VARIABLE " must be a number from 1 to %d",
                         MOST_CACHE_MIB);
    }
    struct embedded *embedded = calloc(1, sizeof *embedded);
    if (embedded == NULL) {
        return call_no_memory(call);
    }
    embedded->engine = (struct engine){.ops = &ops,
                                       .shortest_poll_us = SHORTEST_POLL_US,
                                       .longest_poll_us = LONGEST_POLL_US,
                                       .local = true};
    embedded->cache = make_cache(embedded, (size_t)cache_mib, strcmp(url, MEMORY_URL) == 0);
    embedded->shared_tail = (struct shared_tail){.mutex = PTHREAD_MUTEX_INITIALIZER};
    embedded->readers = &embedded->writer;
    pool_init(&embedded->writer, call->host, 1, embedded->cache);
    pool_init(&embedded->file_readers, call->host, MOST_READERS, embedded->cache);

    tally_status status = TALLY_OK;
    if (embedded->cache == NULL) {
        status = call_no_memory(call);
    } else if (strcmp(url, MEMORY_URL) == 0) {
        struct location memory = {.path = ":memory:", .flags = SQLITE_OPEN_READWRITE};
        status = open_writer(embedded, &memory, NULL, call);
    } else if (strncmp(url, MEMORY_URL, strlen(MEMORY_URL)) == 0) {
        status = call_fail(call, TALLY_INVALID, "nothing may follow \"" MEMORY_URL "\"");
    } else if (strstr(sqlite3_sourceid(), "apl") != NULL) {
        /* Apple's build turns a full sync into a barrier, which orders writes and saves none. */
        status = call_fail(call, TALLY_UNSUPPORTED,
                           "this build uses Apple's SQLite, whose commits do not survive a power "
                           "cut: run `brew install sqlite`, and build Tally again");
    } else {
        status = open_file(embedded, url, options, call);
    }
    if (status == TALLY_OK && options->initialize && embedded->read_only_cause[0] == '\0') {
        status = upgrade(embedded, call);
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
