/* Large appends and streamed transactions. For each sub-batch: lock, reserve, check, write. Then
 * one write to the record commits them all, and only after that is anything let go. */
#include <stdlib.h>

#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/sequencer/reserve.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/conditions.h"
#include "engines/dynamodb/write/heartbeat.h"
#include "engines/dynamodb/write/locks.h"
#include "engines/dynamodb/write/manifest.h"

struct large {
    struct stream stream;
    struct dynamodb *db;
    struct txn_status txn_status;
    struct reservation reservation;
    bool may_be_open;
    bool out_of_time; /* a step may have used up its caller's timeout */
    struct waiter waiter;
    struct manifest manifest;
    struct heartbeat heartbeat;
};

static struct large *large_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct large, stream);
}

tally_status dynamodb_stream_begin(struct engine *engine, struct stream **stream, struct call *call)
{
    struct large *large = calloc(1, sizeof *large);
    if (large == NULL) {
        return call_no_memory(call);
    }
    struct dynamodb *db = dynamodb_of(engine);
    uint64_t id = ddb_new_id(&db->client);
    large->stream.engine = engine;
    large->db = db;
    large->txn_status =
        (struct txn_status){.id = id, .state = TXN_ACTIVE, .lease_us = db->lease_us};
    large->waiter = (struct waiter){.txn_table = &db->txn_table, .id = id};
    large->reservation = (struct reservation){.id = id, .lease_us = db->lease_us};
    large->manifest.owner = id;
    tally_status status = txn_table_begin(&db->txn_table, id, db->lease_us, call);
    if (status == TALLY_OK) {
        status = heartbeat_start(&large->heartbeat, db, id, call);
    }
    if (status != TALLY_OK) {
        free(large);
        return status;
    }
    *stream = &large->stream;
    return TALLY_OK;
}

static tally_status lock(struct large *large, const struct batch *batch, struct call *call)
{
    address_vector locks = {0};
    tally_status status = locks_of_batch(batch, &locks, call);
    const struct address *addresses = locks.items;
    size_t count = locks.count;
    if (status == TALLY_OK) {
        status = manifest_list(large->db, &large->manifest, addresses, count, call);
    }
    if (status == TALLY_OK) {
        status = locks_take(large->db, &large->waiter, large->reservation.ranges, addresses, count,
                            call);
    }
    vector_free(&locks);
    return status;
}

/* Once others have aborted the transaction, they may be deleting the items that its check reads. */
static tally_status explain_damage(struct large *large, struct call *call)
{
    tally_status status =
        txn_table_beat(&large->db->txn_table, &large->txn_status, call_now_us(call), call);
    if (status != TALLY_OK) {
        return status;
    }
    return large->txn_status.state == TXN_ABORTED ? ddb_fail_fenced(call) : TALLY_DAMAGED;
}

static tally_status check(struct large *large, const struct sequencer_state *sequencer,
                          const struct batch *batch, struct outcome *outcome, struct call *call)
{
    struct condition_set own = {.conditions = batch->conditions,
                                .condition_count = batch->condition_count};
    tally_status status = conditions_check_own(&own, batch, large->reservation.latest, call);
    if (status != TALLY_OK) {
        return status;
    }

    /* The guards before one that has failed get a look, but no wait. */
    struct read_view view = {.db = large->db,
                             .sequencer = sequencer,
                             .head = large->reservation.latest - 1,
                             .self = large->txn_status.id,
                             .waiter = &large->waiter};
    struct condition_set set = {.conditions = batch->conditions,
                                .condition_count = own.failed == NULL
                                                       ? batch->condition_count
                                                       : (size_t)(own.failed - own.conditions)};
    status = conditions_check(&view, &set, 1, own.failed == NULL ? 0 : 1, call);
    if (status == TALLY_DAMAGED) {
        return explain_damage(large, call);
    }
    conditions_fail(&set, own.failed, own.match);
    if (status == TALLY_OK) {
        status = conditions_verdict(&set, outcome);
    }
    return status == TALLY_OK ? waiter_stop(&large->waiter, call) : status;
}

static tally_status write_records(struct large *large, uint64_t generation,
                                  const struct batch *batch, struct call *call)
{
    struct layout layout = {.generation = generation, .txn = large->txn_status.id};
    tally_status status =
        layout_build(&layout, batch->records, batch->record_count, large->reservation.latest, call);
    if (status == TALLY_OK) {
        status = manifest_write_layout(large->db, &large->manifest, &layout, call);
    }
    layout_free(&layout);
    return status;
}

static tally_status stage(struct large *large, const struct batch *batch, struct outcome *outcome,
                          struct call *call)
{
    large->reservation.ranges++;
    large->reservation.count = batch->record_count;
    large->reservation.after = conditions_highest_after(batch);
    write_set_add_types(&large->reservation.write_set, batch);

    struct sequencer_state sequencer;
    tally_status status = lock(large, batch, call);
    if (status == TALLY_OK) {
        status = ddb_reserve(large->db, &large->reservation, &sequencer, &large->may_be_open, call);
        if (status == TALLY_CONFLICT) {
            return batch_check_after(batch, sequencer.value, call);
        }
    }
    if (status == TALLY_OK) {
        resolve_expired(large->db, &sequencer,
                        resolve_find_expired(large->db, &sequencer, large->txn_status.id), call);
        status = check(large, &sequencer, batch, outcome, call);
    }
    return status == TALLY_OK ? write_records(large, sequencer.generation, batch, call) : status;
}

tally_status dynamodb_stream_stage(struct stream *stream, const struct batch *batch,
                                   struct outcome *outcome, struct call *call)
{
    struct large *large = large_of(stream);
    int64_t deadline_us = call_deadline_us(call);
    tally_status status = heartbeat_resume(&large->heartbeat, call);
    if (status == TALLY_OK) {
        status = stage(large, batch, outcome, call);
    }
    heartbeat_pause(&large->heartbeat, call);
    large->out_of_time = status == TALLY_BUSY && call_now_us(call) >= deadline_us;
    return status;
}

/* Sets the fate to the outcome, if that can be learned in time. */
static tally_status try_abort(struct large *large, struct call *call)
{
    struct grace grace;
    grace_begin(&grace, call, large->out_of_time ? GRACE_US : call->timeout_us);
    return grace_end(&grace,
                     txn_table_abort(&large->db->txn_table, &large->txn_status, &grace.call), call);
}

/* Whichever of the commit and the abort comes first stands, and the other learns of it. */
static tally_status decide(struct large *large, struct call *call)
{
    struct grace grace;
    grace_begin(&grace, call, call->timeout_us);
    tally_status status = txn_table_commit(&large->db->txn_table, &large->txn_status,
                                           reservation_last(&large->reservation), &grace.call);
    grace_end(&grace, status, call);
    large->out_of_time = status == TALLY_BUSY;
    if (status != TALLY_OK && try_abort(large, call) != TALLY_OK) {
        large->txn_status.state = TXN_UNKNOWN;
        return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the transaction may have committed");
    }
    if (large->txn_status.state == TXN_COMMITTED) {
        return TALLY_OK;
    }
    return status != TALLY_OK ? status : ddb_fail_fenced(call);
}

tally_status dynamodb_stream_commit(struct stream *stream, struct outcome *outcome,
                                    struct call *call)
{
    struct large *large = large_of(stream);
    assert(large->reservation.ranges > 0);
    tally_status status = decide(large, call);
    if (status == TALLY_OK) {
        *outcome = (struct outcome){.first = large->reservation.first,
                                    .last = reservation_last(&large->reservation)};
    }
    return status;
}

/* What fails here is left to whoever is held up, and to `tally recover`. */
void dynamodb_stream_close(struct stream *stream, struct call *call)
{
    struct large *large = large_of(stream);
    heartbeat_stop(&large->heartbeat, call);
    struct grace grace;
    grace_begin(&grace, call, large->out_of_time ? GRACE_US : call->timeout_us);
    if (large->txn_status.state == TXN_ACTIVE) {
        txn_table_abort(&large->db->txn_table, &large->txn_status, &grace.call);
    }
    bool committed = large->txn_status.state == TXN_COMMITTED;
    if (committed || large->txn_status.state == TXN_ABORTED) {
        if (large->may_be_open) {
            sequence_close_own(large->db, large->txn_status.id, grace.call.timeout_us, &grace.call);
        }
        manifest_clean_up(large->db, large->txn_status.id, committed, &(tally_recovery){0},
                          &grace.call);
    }
    grace_end(&grace, TALLY_OK, call);
    free(large);
}

tally_status dynamodb_append_large(struct engine *engine, const struct batch *batch,
                                   struct outcome *outcome, struct call *call)
{
    struct stream *stream = NULL;
    tally_status status = dynamodb_stream_begin(engine, &stream, call);
    if (stream == NULL) {
        return status;
    }
    status = dynamodb_stream_stage(stream, batch, outcome, call);
    if (status == TALLY_OK) {
        status = dynamodb_stream_commit(stream, outcome, call);
    }
    dynamodb_stream_close(stream, call);
    return status;
}
