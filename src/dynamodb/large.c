/* Large appends and streamed transactions. For each sub-batch: lock, reserve, check, write. Then
 * one write to the record commits them all, and only after that is anything let go. */
#include <stdlib.h>

#include "dynamodb/guards.h"
#include "dynamodb/heartbeat.h"
#include "dynamodb/locks.h"
#include "dynamodb/manifest.h"
#include "dynamodb/reserve.h"

struct large {
    struct stream stream;
    struct dynamodb *db;
    struct fate fate;
    struct entry entry;
    bool may_be_open;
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
    large->fate = (struct fate){id, TXN_ACTIVE};
    large->entry = (struct entry){id, .lease_us = db->lease_us};
    large->manifest.owner = id;
    tally_status status = ledger_begin(&db->ledger, id, db->lease_us, call);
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
    struct buffer locks = {0};
    tally_status status = locks_of_batch(batch, &locks, call);
    const struct address *addresses = ARRAY_OF(locks, struct address);
    size_t count = LENGTH_OF(locks, struct address);
    if (status == TALLY_OK) {
        status = manifest_list(large->db, &large->manifest, addresses, count, call);
    }
    if (status == TALLY_OK) {
        status = locks_take(large->db, large->fate.id, large->entry.ranges, addresses, count, call);
    }
    buffer_free(&locks);
    return status;
}

/* Once others have aborted the transaction, they may be deleting the items that its check reads. */
static tally_status explain_damage(struct large *large, struct call *call)
{
    tally_status status = ledger_beat(&large->db->ledger, &large->fate, call);
    if (status != TALLY_OK) {
        return status;
    }
    return large->fate.state == TXN_ABORTED ? ddb_fail_fenced(call) : TALLY_DAMAGED;
}

static tally_status check(struct large *large, const struct snapshot *snapshot,
                          const struct batch *batch, struct outcome *outcome, struct call *call)
{
    struct trial own = {batch->guards, batch->guard_count};
    tally_status status = guards_check_own(&own, batch, large->entry.latest, call);
    if (status != TALLY_OK) {
        return status;
    }

    /* The guards before one that has failed get a look, but no wait. */
    struct view view = {large->db, snapshot, large->entry.latest - 1, large->fate.id};
    struct trial trial = {batch->guards, own.failed == NULL ? batch->guard_count
                                                            : (size_t)(own.failed - own.guards)};
    status = guards_check(&view, &trial, 1, own.failed == NULL ? 0 : 1, call);
    if (status == TALLY_DAMAGED) {
        return explain_damage(large, call);
    }
    guards_fail(&trial, own.failed, own.match);
    return status == TALLY_OK ? guards_verdict(&trial, outcome) : status;
}

static tally_status write_records(struct large *large, uint64_t generation,
                                  const struct batch *batch, struct call *call)
{
    struct layout layout = {generation, large->fate.id};
    tally_status status =
        layout_build(&layout, batch->records, batch->record_count, large->entry.latest, call);
    if (status == TALLY_OK) {
        status = manifest_write_layout(large->db, &large->manifest, &layout, call);
    }
    layout_free(&layout);
    return status;
}

tally_status dynamodb_stream_stage(struct stream *stream, const struct batch *batch,
                                   struct outcome *outcome, struct call *call)
{
    struct large *large = large_of(stream);
    if (atomic_load(&large->heartbeat.fenced)) {
        return ddb_fail_fenced(call);
    }
    large->entry.ranges++;
    large->entry.count = batch->record_count;
    large->entry.after = guards_highest_after(batch);
    scope_add_types(&large->entry.scope, batch);

    struct snapshot snapshot;
    tally_status status = lock(large, batch, call);
    if (status == TALLY_OK) {
        status = ddb_reserve(large->db, &large->entry, &snapshot, &large->may_be_open, call);
        if (status == TALLY_CONFLICT) {
            return batch_check_after(batch, snapshot.value, call);
        }
    }
    if (status == TALLY_OK) {
        status = check(large, &snapshot, batch, outcome, call);
    }
    return status == TALLY_OK ? write_records(large, snapshot.generation, batch, call) : status;
}

/* Whichever of the commit and the abort comes first stands, and the other learns of it. */
static tally_status decide(struct large *large, struct call *call)
{
    struct ledger *ledger = &large->db->ledger;
    tally_status status = ledger_commit(ledger, &large->fate, entry_last(&large->entry), call);
    if (status != TALLY_OK && ledger_abort(ledger, &large->fate, call) != TALLY_OK) {
        large->fate.state = TXN_UNKNOWN;
        return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the transaction may have committed");
    }
    if (large->fate.state == TXN_COMMITTED) {
        return TALLY_OK;
    }
    return status != TALLY_OK ? status : ddb_fail_fenced(call);
}

tally_status dynamodb_stream_commit(struct stream *stream, struct outcome *outcome,
                                    struct call *call)
{
    struct large *large = large_of(stream);
    assert(large->entry.ranges > 0);
    struct call aside;
    ddb_aside_begin(&aside, call, call->timeout_us);
    tally_status status = ddb_aside_end(&aside, decide(large, &aside), call);
    if (status == TALLY_OK) {
        *outcome = (struct outcome){large->entry.first, entry_last(&large->entry)};
    }
    return status;
}

/* What fails here is left to whoever is held up, and to `tally recover`. */
void dynamodb_stream_close(struct stream *stream, struct call *call)
{
    struct large *large = large_of(stream);
    struct call aside;
    ddb_aside_begin(&aside, call, call->timeout_us);
    heartbeat_stop(&large->heartbeat, call);
    if (large->fate.state == TXN_ACTIVE) {
        ledger_abort(&large->db->ledger, &large->fate, &aside);
    }
    bool committed = large->fate.state == TXN_COMMITTED;
    if (committed || large->fate.state == TXN_ABORTED) {
        if (large->may_be_open) {
            sequence_close_own(large->db, large->fate.id, &aside);
        }
        manifest_clean_up(large->db, large->fate.id, committed, &(tally_recovery){0}, &aside);
    }
    ddb_aside_end(&aside, TALLY_OK, call);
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
