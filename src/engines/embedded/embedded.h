/* The embedded engine: one SQLite file in WAL mode, or a database in memory.
 *
 * From the top down:
 *
 *     open.c, schema.c    the engine's table; making or recognising a store
 *     write.c, read.c     appends and changes to registers; scans and reading registers
 *     conditions.c        searching conditions, the costly ones before the write lock
 *     restore.c, check.c  importing and verifying
 *     erase.c             rewriting events, and removing their old copies
 *     pool.c              the connections that threads take turns with
 *     connection.c        one transaction over the parts below
 *     index/              search.c, over stored runs and the tail in memory (index.h, run.h)
 *     log/                the tables of events (log.h) and registers, and the cache of what is read
 *     sqlite/             statements and errors, checkpoints of the -wal, read-only stores
 *     vfs/                the store's files, guarded against what is done to them from outside */
#ifndef TALLY_ENGINES_EMBEDDED_EMBEDDED_H
#define TALLY_ENGINES_EMBEDDED_EMBEDDED_H

#include "core/engine.h"
#include "engines/embedded/pool.h"
#include "engines/embedded/sqlite/wal.h"

struct embedded {
    struct engine engine;
    struct location location; /* for connections after the first */
    struct immutable immutable;
    char read_only_cause[TALLY_MESSAGE_BYTES];
    struct cache_budget chosen_budget; /* if the environment sets one */
    struct cache *cache;
    struct shared_tail shared_tail; /* of file_readers */
    struct wal wal;
    struct pool writer; /* of one connection */
    struct pool file_readers;
    struct pool *readers; /* the writer's pool for a store in memory or an immutable one */
};

static inline struct embedded *embedded_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct embedded, engine);
}

static inline tally_status embedded_take_writer(struct embedded *embedded,
                                                struct connection **connection, struct call *call)
{
    return pool_take(&embedded->writer, connection, call);
}

void embedded_return_writer(struct embedded *embedded, struct connection *connection);

/* The methods of struct engine_ops. */
tally_status embedded_prepare(struct engine *engine, struct write *write);
tally_status embedded_commit(struct engine *engine, struct commit_group *group);

tally_status embedded_scan_open(struct engine *engine, const struct scan_request *request,
                                struct scan **scan, struct call *call);
tally_status embedded_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                                struct call *call);
void embedded_scan_close(struct scan *scan);
tally_status embedded_register_get(struct engine *engine, enum register_kind kind, const char *name,
                                   int64_t *value, struct call *call);
tally_status embedded_register_list(struct engine *engine, const struct register_range *range,
                                    struct register_page *page, struct call *call);
tally_status embedded_entry_read(struct engine *engine, struct entry_read *read, struct call *call);
tally_status embedded_entry_write(struct engine *engine, const struct entry_write *write,
                                  struct call *call);
tally_status embedded_change_token(struct engine *engine, uint64_t *change_token,
                                   struct call *call);

tally_status embedded_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call);
tally_status embedded_restore_continue(struct engine *engine, uint64_t after,
                                       struct restore **restore, struct call *call);
tally_status embedded_restore_list(struct restore *restore, const struct register_range *range,
                                   struct register_page *page, struct call *call);
tally_status embedded_restore_remove(struct restore *restore, enum register_kind kind,
                                     const struct register_page *page, struct call *call);
tally_status embedded_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call);
tally_status embedded_restore_registers(struct restore *restore, enum register_kind kind,
                                        const struct register_page *page, struct call *call);
tally_status embedded_restore_commit(struct restore *restore, uint64_t head, struct call *call);
void embedded_restore_close(struct restore *restore, struct call *call);

tally_status embedded_rewrite(struct engine *engine, const struct rewrite *rewrite,
                              struct call *call);
tally_status embedded_count_erasure(struct engine *engine, struct call *call);
tally_status embedded_purge(struct engine *engine, struct call *call);

tally_status embedded_check(struct engine *engine, struct audit *audit, struct call *call);
tally_status embedded_rebuild_index(struct engine *engine, struct call *call);

#endif
