/* Small appends: one reservation and one TransactWriteItems for a whole commit group. Also the
 * choice between this path and the others. */
#include <stdlib.h>

#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/format/layout.h"
#include "engines/dynamodb/registers/change.h"
#include "engines/dynamodb/sequencer/finished.h"
#include "engines/dynamodb/sequencer/reserve.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/conditions.h"

#define MAX_MEMBERS 64

/* A transaction costs double. Beyond this it is cheaper to take locks, and one partition could not
 * take it within a second. */
#define MOST_SMALL_BYTES (256 * KIB)
_Static_assert(MOST_SMALL_BYTES < PART_BYTES, "a small append has no parts");

/* Members cannot leave, so no step holds them for longer than this. */
#define LONGEST_STEP_US (10 * SECOND_US)

/* An append that needs longer than a small lease, as one with a huge condition may, would be
 * aborted by other writers for ever. After this many times it takes the large path, which has a
 * heartbeat. */
#define MOST_EXPIRIES 2

/* What some batches would make of a transaction. Starts zeroed. */
struct footprint {
    size_t records;
    size_t bytes;
    uint64_t terms[MAX_TRANSACTION_ITEMS]; /* each has a posting block */
    size_t term_count;
};

/* What it takes to learn the outcome of a transaction. */
struct sent_transaction {
    struct reservation reservation;
    struct fence fence;
};

struct small {
    struct dynamodb *db;
    struct commit_group *group;
    struct reservation reservation;
    struct sequencer_state sequencer;
    bool may_close;
};

static bool add_term(struct footprint *footprint, uint64_t term)
{
    for (size_t i = 0; i < footprint->term_count; i++) {
        if (footprint->terms[i] == term) {
            return true;
        }
    }
    if (footprint->term_count == COUNT_OF(footprint->terms)) {
        return false;
    }
    footprint->terms[footprint->term_count++] = term;
    return true;
}

/* Adds the append to the footprint if the transaction can still hold it. */
static bool fits(void *context, const struct write *write)
{
    struct footprint *footprint = context;
    const struct batch *batch = write->batch;
    size_t term_count = footprint->term_count;
    size_t records = footprint->records + batch->record_count;
    size_t bytes = footprint->bytes + batch->record_bytes;
    bool room = bytes <= MOST_SMALL_BYTES;
    for (size_t i = 0; i < batch->record_count && room; i++) {
        uint64_t terms[RECORD_MAX_TERMS];
        for (size_t t = terms_of_record(&batch->records[i], terms); t-- > 0 && room;) {
            room = add_term(footprint, terms[t]);
        }
    }
    if (!room ||
        footprint->term_count + layout_most_chunks(records, bytes) > MAX_TRANSACTION_ITEMS) {
        footprint->term_count = term_count;
        return false;
    }
    footprint->records = records;
    footprint->bytes = bytes;
    return true;
}

/* Takes members while they fit, and describes a reservation for them all. */
static struct reservation take_members(struct dynamodb *db, struct commit_group *group)
{
    struct footprint footprint = {0};
    bool is_small = fits(&footprint, group->first);
    assert(is_small);
    while (group->count < MAX_MEMBERS && commit_take(group, fits, &footprint) != NULL) {
    }
    struct reservation reservation = {.id = ddb_new_id(&db->client),
                                      .count = footprint.records,
                                      .lease_us = dynamodb_small_lease_us(db)};
    for (size_t i = 0; i < footprint.term_count; i++) {
        write_set_add(&reservation.write_set, footprint.terms[i]);
    }
    for (const struct write *write = group->first; write != NULL; write = write->next) {
        reservation.after = GREATER(reservation.after, conditions_highest_after(write->batch));
    }
    return reservation;
}

/* Some condition names a position that was never reserved. That fails its own append alone. */
static tally_status refuse_positions(struct commit_group *group, uint64_t last)
{
    for (struct write *write = group->first; write != NULL; write = write->next) {
        write->status = batch_check_after(write->batch, last, write->call);
        write->done = write->status != TALLY_OK;
    }
    return call_fail(&group->call, TALLY_BUSY, "an append that it waited with was refused");
}

/* Lays out the members that passed. It has no items if none did. */
static tally_status lay_out(const struct small *small, struct layout *layout)
{
    struct call *call = &small->group->call;
    VECTOR(struct record) records = {0};
    for (const struct write *write = small->group->first; write != NULL; write = write->next) {
        if (write->status == TALLY_OK) {
            assert(records.failed ||
                   write->outcome.first == small->reservation.first + records.count); /* 2 */
            vector_append(&records, write->batch->records, write->batch->record_count);
        }
    }
    assert(records.count <= small->reservation.count);
    *layout = (struct layout){.generation = small->sequencer.generation,
                              .format = atomic_load(&small->db->format),
                              .fenced = true,
                              .overflows = small->reservation.overflows};
    tally_status status = records.failed ? call_no_memory(call) : TALLY_OK;
    if (status == TALLY_OK && records.count > 0) {
        status = layout_build(layout, records.items, records.count, small->reservation.first, call);
    }
    vector_free(&records);
    return status;
}

static void build_transaction(struct request *request, const struct client *client,
                              const struct layout *layout)
{
    assert(layout->items.count <= MAX_TRANSACTION_ITEMS);
    ddb_begin(request, client, TRANSACT_WRITE_ITEMS);
    for (size_t i = 0; i < layout->items.count; i++) {
        struct action put = bulk_put_action(&layout->items.items[i]);
        put.condition = i == 0 ? IF_ABSENT : NULL; /* 3 */
        ddb_add(request, &put);
    }
}

/* How long each step may take that follows one that ended with `status`. */
static int64_t patience_after(const struct commit_group *group, tally_status status)
{
    return status == TALLY_BUSY ? GREATER(group->deadline_us - call_now_us(&group->call), GRACE_US)
                                : group->first->call->timeout_us;
}

/* Only success says that every item is in place, and no other reply rules out a commit by another
 * copy of the request. `failure` is TALLY_OK if the fence refused. */
static tally_status learn_outcome(struct small *small, const struct layout *layout,
                                  tally_status failure, bool in_doubt)
{
    struct commit_group *group = small->group;
    struct sent_transaction sent = {
        .reservation = small->reservation,
        .fence = {.generation = layout->generation,
                  .position = small->reservation.first,
                  .hash = resolve_hash_chunk(layout->items.items->data)}};
    struct grace grace;
    grace_begin(&grace, &group->call, patience_after(group, failure));
    bool committed = false;
    tally_status status = resolve_small(small->db, &sent.fence, &committed, &grace.call);
    small->may_close = status == TALLY_OK; /* 4 */
    grace_end(&grace, TALLY_OK, &group->call);
    if (committed) {
        return TALLY_OK;
    }
    if (status == TALLY_DAMAGED && in_doubt) {
        /* The table has changed under the transaction, so nothing that it held is tried again. */
        return commit_fail_all(group, call_fail(&group->call, status, "%s", grace.call.message));
    }
    if (status != TALLY_OK && in_doubt) {
        if ((group->unfinished = malloc(sizeof sent)) != NULL) {
            memcpy(group->unfinished, &sent, sizeof sent);
        }
        return call_fail(&group->call, TALLY_OUTCOME_UNKNOWN, "the append may have been stored: %s",
                         grace.call.message);
    }
    if (failure != TALLY_OK) {
        return failure;
    }
    for (struct write *write = group->first; write != NULL; write = write->next) {
        write->setbacks += write->status == TALLY_OK;
        write->deferred = true;
    }
    return call_fail(&group->call, TALLY_BUSY, "the append took longer than its lease");
}

/* Invariants:
 *
 * 1. The reservation comes before the check. Every append below it is then either stored or listed
 *    as open, and every append above it sees this one's write set.
 * 2. The members that pass get consecutive positions from the start of the reservation. So the
 *    fence, the item at that position, is a real chunk whichever of them were refused.
 * 3. The transaction commits only if the fence is absent. Whoever puts a tombstone there aborts it.
 * 4. The reservation is closed only when no transaction was sent, or its outcome is known. */
static tally_status commit_small(struct dynamodb *db, struct commit_group *group)
{
    struct call *call = &group->call;
    struct small small = {.db = db, .group = group, .reservation = take_members(db, group)};
    int64_t step_us = LESSER(group->deadline_us - call_now_us(call), LONGEST_STEP_US);
    call->timeout_us = GREATER(step_us, MILLISECOND_US);

    /* Reserve. */
    tally_status status =
        ddb_reserve(db, &small.reservation, &small.sequencer, &small.may_close, call);
    if (status == TALLY_CONFLICT) {
        status = refuse_positions(group, small.sequencer.value);
    }

    /* Check. */
    reservation_set expired = 0;
    if (status == TALLY_OK) {
        assert(sequence_find(&small.sequencer, small.reservation.id) != NULL); /* 1 */
        expired = resolve_find_expired(db, &small.sequencer, small.reservation.id);
        struct read_view view = {.db = db,
                                 .sequencer = &small.sequencer,
                                 .head = small.reservation.first - 1,
                                 .self = small.reservation.id};
        struct ddb_finder finder = ddb_finder_of(view, small.reservation.lease_us / 4, call);
        status = conditions_resolve(&finder.finder, group, view.head);
    }

    /* Commit. */
    struct layout layout = {0};
    if (status == TALLY_OK) {
        status = lay_out(&small, &layout);
    }
    if (status == TALLY_OK && layout.items.count > 0) {
        struct request request;
        build_transaction(&request, &db->client, &layout);
        uint64_t sent = call->cost.requests;
        status = grace_send_write(&db->client, &request, call);
        if (call->cost.requests > sent + 1) {
            atomic_store(&db->throttled_until_us, call_now_us(call) + CONGESTED_US);
        }
        bool refused = ddb_refused(&request);
        if (status != TALLY_OK || refused) {
            status = learn_outcome(&small, &layout, status, request.in_doubt || refused);
        }
        ddb_free(&request, 1);
    }
    layout_free(&layout);

    /* Close. */
    if (small.may_close) {
        assert(status != TALLY_OUTCOME_UNKNOWN); /* 4 */
        if (status == TALLY_OK && small.reservation.nonce != 0 &&
            sequencer_is_crowded(&small.sequencer)) {
            finished_close(db, &small.reservation, patience_after(group, status), call);
        } else {
            sequence_close_own(db, &small.reservation, patience_after(group, status), call);
        }
    }
    if (status == TALLY_OK) {
        resolve_expired(db, &small.sequencer, expired, call);
    }
    return status;
}

/* Learns the outcome of a transaction that got no answer, for the members that still wait. */
static tally_status resume(struct dynamodb *db, struct commit_group *group)
{
    const struct sent_transaction *sent = group->unfinished;
    struct call *call = &group->call;
    bool committed = false;
    struct grace grace;
    grace_begin(&grace, call, GREATER(group->deadline_us - call_now_us(call), MILLISECOND_US));
    tally_status status =
        grace_end(&grace, resolve_small(db, &sent->fence, &committed, &grace.call), call);
    if (status == TALLY_OK) {
        sequence_close_own(db, &sent->reservation, call->timeout_us, call);
    }
    if (committed) {
        return TALLY_OK;
    }
    if (status == TALLY_OK) {
        return call_fail(call, TALLY_BUSY, "its commit got no answer");
    }
    if (status != TALLY_CANCELLED && status != TALLY_BUSY) {
        free(group->unfinished);
        group->unfinished = NULL;
    }
    return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the append may have been stored");
}

tally_status dynamodb_commit(struct engine *engine, struct commit_group *group)
{
    struct dynamodb *db = dynamodb_of(engine);
    if (group->first->change != NULL) {
        return dynamodb_commit_increments(db, group);
    }
    return group->unfinished != NULL ? resume(db, group) : commit_small(db, group);
}

/* Waits for the writers in the way, holding no reservation. They may well leave a match, which ends
 * the append at once. If not, the next attempt has only what is new to check. */
static tally_status await_blockers(struct dynamodb *db, struct write *write)
{
    struct sequencer_state sequencer;
    tally_status status = sequence_read_ready(db, &sequencer, write->call);
    if (status == TALLY_OK) {
        struct read_view view = {.db = db, .sequencer = &sequencer, .head = sequencer.value};
        struct ddb_finder finder = ddb_finder_of(view, 0, write->call);
        finder.txn_patience_us = write->txn_patience_us;
        status = conditions_clear(&finder.finder, write, view.head);
    }
    if (status != TALLY_OK) {
        return status;
    }
    call_fail(write->call, TALLY_BUSY, "other writers keep getting in the append's way");
    return backoff_pause(&write->backoff, write->call);
}

tally_status dynamodb_prepare(struct engine *engine, struct write *write)
{
    struct dynamodb *db = dynamodb_of(engine);
    if (write->change != NULL) {
        /* Increments with keys are not merged, but they queue, or each would make the others'
         * conditional writes fail. Other changes that cannot be merged skip the queue. */
        write->done = !commit_may_merge(write->change) && write->change->key == NULL;
        return write->done ? dynamodb_change_once(db, write->change, &write->value, write->call)
                           : TALLY_OK;
    }
    if (write->txn_patience_us != 0 && write->deferred && write->check.blocked) {
        return call_fail(write->call, TALLY_BUSY, "another writer's append is unfinished");
    }
    tally_status status = write->deferred ? await_blockers(db, write) : TALLY_OK;
    write->done = write->setbacks >= MOST_EXPIRIES || !fits(&(struct footprint){0}, write);
    return status == TALLY_OK && write->done
               ? dynamodb_append_large(engine, write->batch, &write->outcome, write->call)
               : status;
}
