/* Opening a store, and the table of methods. */
#include <stdlib.h>

#include "engines/dynamodb/admin/table.h"
#include "engines/dynamodb/client/url.h"
#include "engines/dynamodb/sequencer/sequence.h"

/* Enough for one group's requests to hide behind another's, and few enough that groups fill up and
 * one handle leaves most reservations to others. */
#define GROUPS_AT_ONCE 4
#define CHANGES_AT_ONCE 2 /* of each counter */

static void close_engine(struct engine *engine)
{
    struct dynamodb *db = dynamodb_of(engine);
    aws_close(db->client.aws);
    pthread_mutex_destroy(&db->txn_table.mutex);
    pthread_mutex_destroy(&db->mutex);
    free(db);
}

static const struct engine_ops dynamodb_ops = {
    .prepare = dynamodb_prepare,
    .commit = dynamodb_commit,
    .stream_begin = dynamodb_stream_begin,
    .stream_stage = dynamodb_stream_stage,
    .stream_commit = dynamodb_stream_commit,
    .stream_close = dynamodb_stream_close,
    .scan_open = dynamodb_scan_open,
    .scan_next = dynamodb_scan_next,
    .scan_inspect = dynamodb_scan_inspect,
    .scan_close = dynamodb_scan_close,
    .register_get = dynamodb_register_get,
    .register_list = dynamodb_register_list,
    .entry_read = dynamodb_entry_read,
    .entry_write = dynamodb_entry_write,
    .change_token = dynamodb_change_token,
    .restore_begin = dynamodb_restore_begin,
    .restore_continue = dynamodb_restore_continue,
    .restore_list = dynamodb_restore_list,
    .restore_remove = dynamodb_restore_remove,
    .restore_records = dynamodb_restore_records,
    .restore_registers = dynamodb_restore_registers,
    .restore_commit = dynamodb_restore_commit,
    .restore_close = dynamodb_restore_close,
    .rewrite = dynamodb_rewrite,
    .count_erasure = dynamodb_count_erasure,
    .purge = dynamodb_purge,
    .check = dynamodb_check,
    .recover = dynamodb_recover,
    .close = close_engine,
};

static tally_status configure(struct dynamodb *db, const char *url, struct call *call)
{
    struct dynamodb_url settings = {0};
    struct arena arena = {0};
    tally_status status = dynamodb_url_parse(url, &settings, &arena, call);
    if (status == TALLY_OK) {
        status = ddb_client_open(&db->client, &settings, call);
    }
    db->lease_us = (int64_t)settings.lease_ms * MILLISECOND_US;
    db->engine.longest_poll_us = (int64_t)settings.poll_ms * MILLISECOND_US;
    db->engine.shortest_poll_us = LESSER(20 * MILLISECOND_US, db->engine.longest_poll_us);
    arena_free(&arena);
    return status;
}

tally_status dynamodb_open(const char *url, const tally_open_options *options,
                           struct engine **engine, struct call *call)
{
    struct dynamodb *db = calloc(1, sizeof *db);
    if (db == NULL) {
        return call_no_memory(call);
    }
    db->engine.ops = &dynamodb_ops;
    db->engine.stream_locks = true;
    db->engine.log_groups = GROUPS_AT_ONCE;
    db->engine.register_groups = CHANGES_AT_ONCE;
    db->client.host = call->host;
    db->client.clock.host = call->host;
    db->txn_table.client = &db->client;
    pthread_mutex_init(&db->txn_table.mutex, NULL);
    pthread_mutex_init(&db->mutex, NULL);

    tally_status status = configure(db, url, call);
    struct sequencer_state sequencer = {0};
    if (status == TALLY_OK) {
        status = sequence_read(db, &sequencer, call);
    }
    if (status == TALLY_NOT_READY && options->initialize) {
        status = dynamodb_initialize(db, call);
    } else if (status == TALLY_NOT_READY && sequencer.absent) {
        status = dynamodb_adopt(db, call);
    }
    if (status == TALLY_OK && options->initialize) {
        status = dynamodb_upgrade(db, call);
    }
    if (status != TALLY_OK) {
        close_engine(&db->engine);
        return status;
    }
    *engine = &db->engine;
    return TALLY_OK;
}
