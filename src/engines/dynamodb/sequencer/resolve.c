#include "engines/dynamodb/sequencer/resolve.h"

#include "base/hash.h"
#include "engines/dynamodb/client/bulk.h"
#include "engines/dynamodb/client/grace.h"
#include "format/chunk.h"

/* For each request of a writer that resolves reservations which are not in its way. */
#define LONGEST_SETTLING_US (2 * SECOND_US)

/* How long this handle has seen the writer `id` stand at `mark`. */
static int64_t time_unchanged_us(struct dynamodb *db, uint64_t id, uint64_t mark, int64_t now_us)
{
    pthread_mutex_lock(&db->mutex);
    struct lease_observation *slot = &db->lease_observations[0];
    for (size_t i = 1; i < LEASE_OBSERVATIONS && slot->id != id; i++) {
        struct lease_observation *other = &db->lease_observations[i];
        if (other->id == id || other->id == 0 ||
            (slot->id != 0 && other->latest_us < slot->latest_us)) {
            slot = other;
        }
    }
    if (slot->id != id || slot->mark != mark) {
        *slot = (struct lease_observation){.id = id, .mark = mark, .since_us = now_us};
    }
    slot->latest_us = now_us;
    int64_t since_us = slot->since_us;
    pthread_mutex_unlock(&db->mutex);
    return now_us - since_us;
}

static bool lease_has_run_out(struct dynamodb *db, uint64_t id, uint64_t mark, int64_t lease_us,
                              struct stamp stamp)
{
    const struct host *host = db->client.host;
    return time_unchanged_us(db, id, mark, host->now_us(host)) >= lease_us ||
           clock_is_past(&db->client.clock, stamp, lease_us);
}

/* Plain reads can see a transaction half applied. TransactGetItems cannot: it is cancelled, and so
 * sent again, until every item is in place. */
static tally_status confirm(struct dynamodb *db, const struct address *others, size_t count,
                            struct call *call)
{
    struct request request;
    ddb_begin(&request, &db->client, TRANSACT_GET_ITEMS);
    for (size_t i = 0; i < count; i++) {
        ddb_add(&request, &(struct action){.operation = GET_ITEM, .key = others[i]});
    }
    tally_status status = ddb_send(&db->client, &request, 1, call);
    ddb_free(&request, 1);
    return status;
}

uint64_t resolve_hash_chunk(struct slice data)
{
    return hash64(data, 0) | 1;
}

static tally_status fail_position_reused(const struct dynamodb *db, uint64_t position,
                                         struct call *call)
{
    return call_fail(call, TALLY_DAMAGED,
                     "position %" PRIu64 " of table %s already holds events, so its item _SEQ is "
                     "out of date, as after a restore; run `tally recover` and `tally check`",
                     position, db->client.table);
}

/* Whatever is in the slot is the append's fence, or else a tombstone. */
static tally_status resolve_by_slot(struct dynamodb *db, const struct fence *fence,
                                    const struct node *slot, bool *committed, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(slot, &item, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (fence->hash != 0 && (item.txn != 0 || (item.others.size != 0 &&
                                               resolve_hash_chunk(item.data) != fence->hash))) {
        return fail_position_reused(db, fence->position, call);
    }
    if (item.others.size == 0) {
        return TALLY_OK;
    }
    *committed = true;
    address_vector others = {0};
    if (!address_decode_all(item.others, &others)) {
        status = call_fail(call, TALLY_DAMAGED, "the fence at position %" PRIu64 " is malformed",
                           item.address.minor);
    } else if (others.failed) {
        status = call_no_memory(call);
    } else {
        status = confirm(db, others.items, others.count, call);
    }
    vector_free(&others);
    return status;
}

/* A tombstone is a chunk with no events. */
tally_status resolve_small(struct dynamodb *db, const struct fence *fence, bool *committed,
                           struct call *call)
{
    *committed = false;
    struct buffer empty = {0};
    chunk_finish(&empty, fence->position, 0, 0);
    struct action put = {.operation = PUT_ITEM,
                         .key = address_of_chunk(fence->generation, fence->position),
                         .attributes = {value_buffer("d", &empty)},
                         .condition = IF_ABSENT};
    struct request request;
    tally_status status = ddb_perform(&db->client, &put, &request, call);
    if (status == TALLY_OK && ddb_refused(&request)) {
        status = resolve_by_slot(db, fence, ddb_item(&request), committed, call);
    }
    ddb_free(&request, 1);
    buffer_free(&empty);
    return status;
}

tally_status resolve_observe_small(struct dynamodb *db, const struct fence *fence, bool *decided,
                                   struct call *call)
{
    struct action get = {.operation = GET_ITEM,
                         .key = address_of_chunk(fence->generation, fence->position)};
    struct request request;
    tally_status status = ddb_perform(&db->client, &get, &request, call);
    *decided = status == TALLY_OK && ddb_item(&request) != NULL;
    if (*decided) {
        status = resolve_by_slot(db, fence, ddb_item(&request), &(bool){false}, call);
    }
    ddb_free(&request, 1);
    return status;
}

/* Whether a write that ended with `status` failed only because this client may not write. */
static bool was_denied(const struct dynamodb *db, tally_status status)
{
    return status == TALLY_IO && ddb_is_read_only(&db->client);
}

tally_status resolve_transactions(struct dynamodb *db, txn_status_vector *txn_statuses,
                                  struct call *call)
{
    tally_status status = txn_table_look_up(&db->txn_table, txn_statuses, call);
    for (size_t i = 0; i < txn_statuses->count && status == TALLY_OK; i++) {
        struct txn_status *txn_status = &txn_statuses->items[i];
        if (txn_status->state == TXN_ACTIVE &&
            lease_has_run_out(db, txn_status->id, txn_status->token, txn_status->lease_us,
                              txn_status->stamp) &&
            !ddb_is_read_only(&db->client)) {
            status = txn_table_abort_quiet(&db->txn_table, txn_status, call);
            status = was_denied(db, status) ? TALLY_OK : status;
        }
    }
    return status;
}

static tally_status resolve_small_if_due(struct dynamodb *db, uint64_t generation,
                                         const struct reservation *reservation, bool *ended,
                                         struct call *call)
{
    *ended = lease_has_run_out(db, reservation->id, reservation->first, reservation->lease_us,
                               reservation->stamp);
    if (!*ended) {
        return TALLY_OK;
    }
    struct fence fence = {.generation = generation, .position = reservation->first};
    if (!ddb_is_read_only(&db->client)) {
        tally_status status = resolve_small(db, &fence, &(bool){false}, call);
        if (!was_denied(db, status)) {
            return status;
        }
    }
    return resolve_observe_small(db, &fence, ended, call);
}

static tally_status resolve_reservation(struct dynamodb *db, uint64_t generation,
                                        const struct reservation *reservation,
                                        const txn_status_vector *txn_statuses, bool *ended,
                                        struct call *call)
{
    tally_status status = TALLY_OK;
    if (reservation->ranges > 0) {
        *ended = txn_table_status(txn_statuses, reservation->id)->state != TXN_ACTIVE;
    } else {
        status = resolve_small_if_due(db, generation, reservation, ended, call);
    }
    if (status == TALLY_OK && *ended && !ddb_is_read_only(&db->client)) {
        /* The writer has ended either way, so a reader that may not write can go on. */
        status = sequence_close(db, reservation, call);
        status = was_denied(db, status) ? TALLY_OK : status;
    }
    return call_wrap(call, status, "settle the append at position %" PRIu64, reservation->first);
}

tally_status resolve_reservations(struct dynamodb *db, const struct sequencer_state *sequencer,
                                  reservation_set *reservations, struct call *call)
{
    txn_status_vector txn_statuses = {0};
    for (size_t i = 0; i < sequencer->count; i++) {
        txn_table_want(&txn_statuses, *reservations & sequencer->large & RESERVATION_BIT(i)
                                          ? sequencer->reservations[i].id
                                          : 0);
    }
    tally_status status = resolve_transactions(db, &txn_statuses, call);
    for (size_t i = 0; i < sequencer->count && status == TALLY_OK; i++) {
        bool ended = false;
        if (*reservations & RESERVATION_BIT(i)) {
            status = resolve_reservation(db, sequencer->generation, &sequencer->reservations[i],
                                         &txn_statuses, &ended, call);
        }
        if (status == TALLY_OK && ended) {
            *reservations &= ~RESERVATION_BIT(i);
        }
    }
    vector_free(&txn_statuses);
    return status;
}

/* A large writer's record has the last word. Its reservation only says when that is worth a
 * request. */
reservation_set resolve_find_expired(struct dynamodb *db, const struct sequencer_state *sequencer,
                                     uint64_t self)
{
    reservation_set overdue = 0;
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct reservation *reservation = &sequencer->reservations[i];
        struct stamp stamp = {.time_us = reservation->stamp.time_us, .shared = true};
        if (reservation->id != self &&
            (reservation->ranges > 0
                 ? clock_is_past(&db->client.clock, stamp, reservation->lease_us)
                 : lease_has_run_out(db, reservation->id, reservation->first, reservation->lease_us,
                                     reservation->stamp))) {
            overdue |= RESERVATION_BIT(i);
        }
    }
    return overdue;
}

void resolve_expired(struct dynamodb *db, const struct sequencer_state *sequencer,
                     reservation_set overdue, struct call *call)
{
    if (overdue != 0) {
        struct grace grace;
        grace_begin(&grace, call, LESSER(call->timeout_us, LONGEST_SETTLING_US));
        resolve_reservations(db, sequencer, &overdue, &grace.call);
        grace_end(&grace, TALLY_OK, call);
    }
}

struct backoff resolve_backoff(const struct call *call)
{
    return backoff_start(call, 10 * MILLISECOND_US, 250 * MILLISECOND_US);
}

static tally_status pause_for(const struct dynamodb *db, const struct reservation *reservation,
                              struct backoff *backoff, struct call *call)
{
    call_fail(call, TALLY_BUSY, "another writer's append at position %" PRIu64 " is unfinished%s",
              reservation->first,
              ddb_is_read_only(&db->client)
                  ? ", and this client may not write; any append, or `tally recover`, settles it"
                  : "");
    return backoff_pause(backoff, call);
}

tally_status resolve_await(struct dynamodb *db, const struct sequencer_state *sequencer,
                           reservation_set *reservations, struct backoff *backoff,
                           struct waiter *waiter, struct call *call)
{
    const reservation_set before = *reservations;
    const reservation_set large = before & sequencer->large;
    assert(before != 0);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && *reservations == before) {
        struct sequencer_state later;
        status = pause_for(db, &sequencer->reservations[__builtin_ctz(before)], backoff, call);
        if (status == TALLY_OK && waiter != NULL && large != 0) {
            status =
                waiter_wait_for(waiter, sequencer->reservations[__builtin_ctz(large)].id, call);
        }
        if (status == TALLY_OK) {
            status = sequence_read(db, &later, call);
        }
        if (status == TALLY_OK) {
            *reservations = sequence_still_open(sequencer, *reservations, &later);
            status = resolve_reservations(db, sequencer, reservations, call);
        }
    }
    return status;
}
