#include <stdlib.h>

#include "core/spool.h"
#include "engines/postgres/postgres.h"
#include "engines/postgres/schema.h"

/* With LISTEN, polling only makes up for a lost connection or a writer that sends no notice. */
#define SHORTEST_POLL_US (10 * MILLISECOND_US)
#define SHORTEST_FALLBACK_POLL_US (100 * MILLISECOND_US)
#define LONGEST_POLL_US SECOND_US
#define LONGEST_POOLED_POLL_US (250 * MILLISECOND_US)

static void close_engine(struct engine *engine)
{
    struct sql_engine *sql = sql_engine_of(engine);
    sql_stop_notifications(engine);
    sql_readers_close(&sql->readers);
    sql_pool_close(&sql->pool);
    free(sql);
}

static const struct engine_ops ops = {
    .prepare = sql_prepare,
    .commit = sql_commit_group,
    .stream_begin = spool_begin,
    .stream_stage = spool_stage,
    .stream_commit = sql_stream_commit,
    .stream_close = spool_close,
    .scan_open = sql_scan_open,
    .scan_next = sql_scan_next,
    .scan_close = sql_scan_close,
    .register_get = sql_register_get,
    .register_list = sql_register_list,
    .entry_read = sql_entry_read,
    .entry_write = sql_entry_write,
    .change_token = sql_change_token,
    .await_notification = sql_await_notification,
    .stop_notifications = sql_stop_notifications,
    .restore_begin = sql_restore_begin,
    .restore_continue = sql_restore_continue,
    .restore_list = sql_restore_list,
    .restore_remove = sql_restore_remove,
    .restore_records = sql_restore_records,
    .restore_registers = sql_restore_registers,
    .restore_commit = sql_restore_commit,
    .restore_close = sql_restore_close,
    .rewrite = sql_rewrite,
    .count_erasure = sql_count_erasure,
    .purge = sql_purge,
    .check = sql_check,
    .close = close_engine,
};

bool sql_is_engine(const struct engine *engine)
{
    return engine->ops == &ops;
}

tally_status sql_open(const char *url, const tally_open_options *options, struct engine **engine,
                      struct call *call)
{
    struct sql_engine *sql = malloc(sizeof *sql);
    if (sql == NULL) {
        return call_no_memory(call);
    }
    *sql = (struct sql_engine){.listener.server = &sql->pool.server};
    tally_status status = sql_pool_open(&sql->pool, url, call);
    sql->engine = (struct engine){.ops = &ops, .log_groups = 1, .register_groups = 1};
    if (status == TALLY_OK) {
        status = options->initialize ? sql_create_store(&sql->pool, call)
                                     : sql_require_store(&sql->pool, call);
    }
    sql_readers_open(&sql->readers, &sql->pool, call->host);
    if (status != TALLY_OK) {
        close_engine(&sql->engine);
        return status;
    }
    bool listens = sql_can_listen(sql);
    sql->engine.shortest_poll_us = listens ? SHORTEST_FALLBACK_POLL_US : SHORTEST_POLL_US;
    sql->engine.longest_poll_us =
        listens || sql->pool.server.config.dsql_rules ? LONGEST_POLL_US : LONGEST_POOLED_POLL_US;
    *engine = &sql->engine;
    return TALLY_OK;
}
