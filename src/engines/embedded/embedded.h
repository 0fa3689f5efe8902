/* The embedded engine: one SQLite file in WAL mode, or a database in memory.
 *
 *     open.c, schema.c   the engine's table, and making or recognising a store
 *     frozen.c           reading a store that may not be written
 *     pool.c             who may use which connection
 *     write.c            appends and changes to registers, under group commit
 *     conditions.c       checking conditions, the costly ones before the write lock
 *     read.c             scans, and reading registers
 *     restore.c, check.c
 *     connection.c       transactions over the parts below
 *     search.c           queries, over index.c and log.c
 *     index.c            runs (run.h, list.c, build.c, filter.c) and the tail
 *     log.c, registers.c     the tables that hold the data
 *     cache.c            events and index blocks that were read before
 *     database.c, wal.c  SQLite, with readahead.c and fork.c
 *     vfs.h              the store's files, guarded against what is done to them from outside */
#ifndef TALLY_ENGINES_EMBEDDED_EMBEDDED_H
#define TALLY_ENGINES_EMBEDDED_EMBEDDED_H

#include "core/engine.h"
#include "engines/embedded/pool.h"
#include "engines/embedded/sqlite/wal.h"

struct embedded {
    struct engine engine;
    struct location location; /* for connections after the first */
    struct frozen frozen;
    char read_only_cause[TALLY_MESSAGE_BYTES];
    struct cache *cache;
    struct wal wal;
    struct pool writer; /* of one connection */
    struct pool file_readers;
    struct pool *readers; /* the writer's pool for a store in memory or a frozen one */
};

static inline struct embedded *embedded_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct embedded, engine);
}

/* Takes the writer's connection for work that shares its commit with nobody. */
static inline tally_status embedded_take_writer(struct embedded *embedded,
                                                struct connection **connection, struct call *call)
{
    return pool_take(&embedded->writer, connection, call);
}

void embedded_return_writer(struct embedded *embedded, struct connection *connection);

/* The methods of struct engine_ops. */
tally_status embedded_append(struct engine *engine, const struct batch *batch,
                             struct outcome *outcome, struct call *call);
tally_status embedded_append_many(struct engine *engine, struct append_job *jobs, size_t count,
                                  struct call *call);
tally_status embedded_stream_commit(struct stream *stream, struct outcome *outcome,
                                    struct call *call);
tally_status embedded_register_change(struct engine *engine, const struct register_change *change,
                                      int64_t *value, struct call *call);

tally_status embedded_scan_open(struct engine *engine, const struct scan_request *request,
                                struct scan **scan, struct call *call);
tally_status embedded_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                                struct call *call);
void embedded_scan_close(struct scan *scan);
tally_status embedded_register_get(struct engine *engine, enum register_kind kind, const char *name,
                                   int64_t *value, struct call *call);
tally_status embedded_register_list(struct engine *engine, enum register_kind kind,
                                    const char *after, struct register_page *page,
                                    struct call *call);
tally_status embedded_change_token(struct engine *engine, uint64_t *change_token,
                                   struct call *call);

tally_status embedded_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call);
tally_status embedded_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call);
tally_status embedded_restore_registers(struct restore *restore, enum register_kind kind,
                                        const struct register_page *page, struct call *call);
tally_status embedded_restore_commit(struct restore *restore, uint64_t head, struct call *call);
void embedded_restore_close(struct restore *restore, struct call *call);

tally_status embedded_check(struct engine *engine, struct audit *audit, struct call *call);
tally_status embedded_rebuild_index(struct engine *engine, struct call *call);

#endif
