/* The engine for PostgreSQL and Aurora DSQL. docs/sql-design.md explains it. */
#ifndef TALLY_ENGINES_POSTGRES_POSTGRES_H
#define TALLY_ENGINES_POSTGRES_POSTGRES_H

#include "core/engine.h"
#include "engines/postgres/source.h"

struct sql_engine {
    struct engine engine;
    struct sql_pool pool;
    struct sql_readers readers;

    /* Those of whoever leads the appends. */
    uint64_t last_head; /* where the last group left the head */
    bool is_alone; /* that group had one member, and found the head where the one before left it */

    /* The watcher thread's. */
    struct sql_connection listener;
    int64_t next_listen_us;
};

static inline struct sql_engine *sql_engine_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct sql_engine, engine);
}

bool sql_is_engine(const struct engine *engine);

/* DSQL has no LISTEN, and behind a pooler it would stay in a session that others get. */
bool sql_can_listen(const struct sql_engine *sql);

/* The methods of struct engine_ops. */
tally_status sql_prepare(struct engine *engine, struct write *write);
tally_status sql_commit_group(struct engine *engine, struct commit_group *group);
tally_status sql_stream_commit(struct stream *stream, struct outcome *outcome, struct call *call);

tally_status sql_scan_open(struct engine *engine, const struct scan_request *request,
                           struct scan **scan, struct call *call);
tally_status sql_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                           struct call *call);
void sql_scan_close(struct scan *scan);

tally_status sql_register_get(struct engine *engine, enum register_kind kind, const char *name,
                              int64_t *value, struct call *call);
tally_status sql_register_list(struct engine *engine, const struct register_range *range,
                               struct register_page *page, struct call *call);
tally_status sql_entry_read(struct engine *engine, struct entry_read *read, struct call *call);
tally_status sql_entry_write(struct engine *engine, const struct entry_write *write,
                             struct call *call);

tally_status sql_change_token(struct engine *engine, uint64_t *change_token, struct call *call);
bool sql_await_notification(struct engine *engine, int64_t until_us, struct call *call);
void sql_stop_notifications(struct engine *engine);

tally_status sql_restore_begin(struct engine *engine, struct restore **restore, struct call *call);
tally_status sql_restore_continue(struct engine *engine, uint64_t after, struct restore **restore,
                                  struct call *call);
tally_status sql_restore_list(struct restore *restore, const struct register_range *range,
                              struct register_page *page, struct call *call);
tally_status sql_restore_remove(struct restore *restore, enum register_kind kind,
                                const struct register_page *page, struct call *call);
tally_status sql_restore_records(struct restore *restore, const struct batch *batch,
                                 const uint64_t *positions, struct call *call);
tally_status sql_restore_registers(struct restore *restore, enum register_kind kind,
                                   const struct register_page *page, struct call *call);
tally_status sql_restore_commit(struct restore *restore, uint64_t head, struct call *call);
void sql_restore_close(struct restore *restore, struct call *call);

tally_status sql_rewrite(struct engine *engine, const struct rewrite *rewrite, struct call *call);
tally_status sql_count_erasure(struct engine *engine, struct call *call);
tally_status sql_purge(struct engine *engine, struct call *call);

tally_status sql_check(struct engine *engine, struct audit *audit, struct call *call);

/* Makes a change in a user's transaction, which holds the register's row from then on. It may have
 * a key and bounds. A bound's TALLY_CONFLICT has written nothing, and is not transient. */
tally_status sql_register_change_within(struct sql_connection *connection,
                                        const struct register_change *change, int64_t *value);

/* sql_register_list behind the fence of the import `import_id`, or of none for 0. */
tally_status sql_register_list_as(struct engine *engine, uint64_t import_id,
                                  const struct register_range *range, struct register_page *page,
                                  struct call *call);

/* Adds the query for a page of the range, whose bounds are its parameters. */
void sql_put_listing(struct buffer *query, const struct register_range *range, bool aurora);

/* Reads the head row through the pool. Errors: TALLY_NOT_READY during an import into an empty
 * store. */
tally_status sql_head(struct sql_engine *sql, uint64_t *head, struct call *call);

#endif
