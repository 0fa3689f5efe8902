/* Large appends and streamed transactions.
 *
 * 1. The status item exists before anything that names the transaction, and the manifest lists each
 *    lock and item before it is written. So anyone can abort the transaction and clean up.
 * 2. Each (tag, type) pair of a batch is locked or announced before its positions are reserved. So
 *    a reader that sees the positions finds the pair.
 * 3. A batch is written only after its conditions have held up to its first position.
 * 4. The commit is one conditional write, sent only when every batch has been written whole.
 * 5. The reservation, locks and announcements go only once the status item is not active.
 * 6. Its own ranges, and nothing between them, are noted as gaps once it is known to have aborted.
 * 7. A later batch begins only if the transaction is seen to be active after the one before. So
 * only the latest batch can have been written after others have cleaned up, and its writer removes
 * it.
 */
#include <stdlib.h>

#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/format/gap_item.h"
#include "engines/dynamodb/sequencer/reserve.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/announce.h"
#include "engines/dynamodb/write/conditions.h"
#include "engines/dynamodb/write/heartbeat.h"
#include "engines/dynamodb/write/locks.h"
#include "engines/dynamodb/write/manifest.h"

struct large {
    struct stream stream;
    struct dynamodb *db;
    struct txn_status txn_status;
    struct reservation reservation;
    uint64_t generation;
    gap_vector ranges; /* that it has reserved */
    uint64_t batches_written;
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
    struct read_view view = {.db = large->db,
                             .sequencer = sequencer,
                             .head = large->reservation.latest - 1,
                             .self = large->txn_status.id,
                             .waiter = &large->waiter};
    struct ddb_finder finder = ddb_finder_of(view, 0, call);
    struct write write = {.call = call, .batch = batch};
    struct placement placement = {.head = view.head, .first = large->reservation.latest};
    tally_status status = conditions_check(&finder.finder, &write, batch, placement);
    if (status == TALLY_DAMAGED) {
        return explain_damage(large, call);
    }
    *outcome = write.outcome;
    return status == TALLY_OK ? waiter_stop(&large->waiter, call) : status;
}

static void remember_range(struct large *large, const struct sequencer_state *sequencer)
{
    struct gap range = {large->reservation.latest, reservation_last(&large->reservation)};
    gap_vector *ranges = &large->ranges;
    large->generation = sequencer->generation;
    if (ranges->count > 0 && ranges->items[ranges->count - 1].last + 1 == range.first) { /* 6 */
        ranges->items[ranges->count - 1].last = range.last;
    } else {
        vector_push(ranges, range);
    }
}

/* Not in format 1, where an earlier release's recovery could give their positions out again. */
static void note_gaps(const struct large *large, struct call *call)
{
    struct layout gaps = {.generation = large->generation,
                          .format = atomic_load(&large->db->format)};
    for (size_t i = 0; i < large->ranges.count && gaps.format > 1; i++) {
        gap_item_add(&gaps, large->ranges.items[i]);
    }
    layout_write(&gaps, &large->db->client, call);
    layout_free(&gaps);
}

static tally_status confirm_earlier_batches(struct large *large, struct call *call)
{
    txn_status_vector txns = {0};
    txn_table_want(&txns, large->txn_status.id);
    tally_status status = txn_table_look_up(&large->db->txn_table, &txns, call);
    if (status == TALLY_OK && txns.items->state != TXN_ACTIVE) {
        status = ddb_fail_fenced(call);
    }
    if (status == TALLY_OK) {
        vector_clear(&large->manifest.latest);
    }
    vector_free(&txns);
    return status;
}

tally_status dynamodb_stream_stage(struct stream *stream, const struct batch *batch,
                                   struct outcome *outcome, struct call *call)
{
    struct large *large = large_of(stream);
    struct dynamodb *db = large->db;
    struct reservation *reservation = &large->reservation;
    assert(large->txn_status.state == TXN_ACTIVE);         /* 1 */
    assert(large->batches_written == reservation->ranges); /* 4 */
    int64_t deadline_us = call_deadline_us(call);
    reservation->ranges++;
    reservation->count = batch->record_count;
    reservation->after = conditions_highest_after(batch);
    write_set_add_types(&reservation->write_set, batch);

    address_vector locks = {0};
    address_vector unlocked = {0};
    struct sequencer_state sequencer;
    struct layout layout = {.txn = reservation->id};
    tally_status status = heartbeat_resume(&large->heartbeat, call);
    if (status == TALLY_OK && large->batches_written > 0) { /* 7 */
        status = confirm_earlier_batches(large, call);
    }
    status = status == TALLY_OK ? locks_of_batch(batch, &locks, call) : status;
    status = status == TALLY_OK ? announce_choose(db, batch, &locks, &unlocked, call) : status;
    if (status == TALLY_OK) { /* 1 */
        status = manifest_list(db, &large->manifest, locks.items, locks.count, call);
    }
    if (status == TALLY_OK) { /* 2 */
        status = locks_take(db, &large->waiter, reservation->ranges, &locks, call);
    }
    if (status == TALLY_OK) { /* 1, 2 */
        status = announce(db, &large->manifest, reservation->ranges, &unlocked, call);
    }
    if (status == TALLY_OK) {
        status = ddb_reserve(db, reservation, &sequencer, &large->may_be_open, call);
        if (status == TALLY_CONFLICT) {
            status = batch_check_after(batch, sequencer.value, call);
            assert(status != TALLY_OK);
        }
    }
    if (status == TALLY_OK) { /* 3 */
        remember_range(large, &sequencer);
        resolve_expired(db, &sequencer, resolve_find_expired(db, &sequencer, reservation->id),
                        call);
        status = check(large, &sequencer, batch, outcome, call);
    }
    if (status == TALLY_OK) {
        layout.generation = sequencer.generation;
        layout.format = atomic_load(&db->format);
        status =
            layout_build(&layout, batch->records, batch->record_count, reservation->latest, call);
    }
    if (status == TALLY_OK) { /* 1 */
        status = manifest_write_layout(db, &large->manifest, &layout, call);
    }
    large->manifest.in_doubt |= call->write_in_doubt;
    large->batches_written += status == TALLY_OK;
    large->out_of_time = status == TALLY_BUSY && call_now_us(call) >= deadline_us;
    heartbeat_pause(&large->heartbeat, call);
    layout_free(&layout);
    vector_free(&unlocked);
    vector_free(&locks);
    return status;
}

tally_status dynamodb_stream_commit(struct stream *stream, struct outcome *outcome,
                                    struct call *call)
{
    struct large *large = large_of(stream);
    struct txn_status *txn = &large->txn_status;
    assert(large->batches_written > 0);
    assert(large->batches_written == large->reservation.ranges); /* 4 */
    uint64_t last = reservation_last(&large->reservation);
    struct grace grace;
    grace_begin(&grace, call, call->timeout_us);
    tally_status status =
        grace_end(&grace, txn_table_commit(&large->db->txn_table, txn, last, &grace.call), call);
    large->out_of_time = status == TALLY_BUSY;

    /* The commit may yet land. Whichever of it and an abort comes first stands, and both tell. */
    if (status != TALLY_OK) {
        grace_begin(&grace, call, large->out_of_time ? GRACE_US : call->timeout_us);
        if (grace_end(&grace, txn_table_abort(&large->db->txn_table, txn, &grace.call), call) !=
            TALLY_OK) {
            txn->state = TXN_UNKNOWN;
            return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the transaction may have committed");
        }
    }
    if (txn->state != TXN_COMMITTED) {
        return status != TALLY_OK ? status : ddb_fail_fenced(call);
    }
    *outcome = (struct outcome){.first = large->reservation.first, .last = last};
    return TALLY_OK;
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
    if (committed || large->txn_status.state == TXN_ABORTED) { /* 5 */
        if (large->may_be_open) {
            sequence_close_own(large->db, &large->reservation, grace.call.timeout_us, &grace.call);
        }
        manifest_clean_up_own(large->db, &large->manifest, committed, &grace.call); /* 7 */
    }
    if (large->txn_status.state == TXN_ABORTED) { /* 6 */
        note_gaps(large, &grace.call);
    }
    vector_free(&large->ranges);
    grace_end(&grace, TALLY_OK, call);
    vector_free(&large->manifest.latest);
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
