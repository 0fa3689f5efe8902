#include "engines/dynamodb/sequencer/resolve.h"

#include "base/hash.h"
#include "engines/dynamodb/client/bulk.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/sequencer/repair.h"
#include "format/chunk.h"

/* For each request of a writer that resolves reservations which are not in its way. */
#define LONGEST_RESOLVE_US (2 * SECOND_US)

/* By the service's clock, or because this handle has seen the writer at one `version` so long. */
static bool lease_has_expired(struct dynamodb *db, uint64_t id, uint64_t version, int64_t lease_us,
                              struct stamp stamp)
{
    int64_t now_us = db->client.host->now_us(db->client.host);
    pthread_mutex_lock(&db->mutex);
    struct lease_observation *slot = &db->lease_observations[0];
    for (size_t i = 1; i < LEASE_OBSERVATIONS && slot->id != id; i++) {
        struct lease_observation *other = &db->lease_observations[i];
        if (other->id == id || other->id == 0 ||
            (slot->id != 0 && other->latest_us < slot->latest_us)) {
            slot = other;
        }
    }
    if (slot->id != id || slot->version != version) {
        *slot = (struct lease_observation){.id = id, .version = version, .since_us = now_us};
    }
    slot->latest_us = now_us;
    int64_t unchanged_us = now_us - slot->since_us;
    pthread_mutex_unlock(&db->mutex);
    return unchanged_us >= lease_us || clock_is_past(&db->client.clock, stamp, lease_us);
}

static bool small_has_expired(struct dynamodb *db, const struct reservation *small)
{
    return lease_has_expired(db, small->id, small->first, small->lease_us, small->stamp);
}

uint64_t resolve_hash_chunk(struct slice data)
{
    return hash64(data, 0) | 1;
}

/* Plain reads can see a transaction half applied. TransactGetItems cannot: it is cancelled, and so
 * sent again, until every item is in place. */
static tally_status confirm(struct dynamodb *db, const struct item *fence, struct call *call)
{
    address_vector others = {0};
    struct request request;
    tally_status status = bulk_parse_others(fence, &others, call);
    ddb_begin(&request, &db->client, TRANSACT_GET_ITEMS);
    for (size_t i = 0; i < others.count; i++) {
        ddb_add(&request, &(struct action){.operation = GET_ITEM, .key = others.items[i]});
    }
    status = status == TALLY_OK ? ddb_send(&db->client, &request, 1, call) : status;
    ddb_free(&request, 1);
    vector_free(&others);
    return status;
}

/* The slot holds a tombstone or the append's fence, unless the table has been restored. Then the
 * next writer could get a position inside an older chunk, where no slot would stop it. An erasure
 * may have changed the fence, if others have resolved the append. */
static tally_status resolve_by_slot(struct dynamodb *db, const struct fence *fence,
                                    const struct node *slot, bool *committed, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(slot, &item, call);
    if (status != TALLY_OK || item.data.size == CHUNK_TRAILER_BYTES) {
        return status;
    }
    if (fence->hash != 0 && item.revision == 0 && resolve_hash_chunk(item.data) != fence->hash) {
        repair_sequence(db, fence->generation, fence->position - 1, call);
        return call_fail(
            call, TALLY_DAMAGED,
            "position %" PRIu64 " of %s already holds events, so its item _SEQ "
            "was out of date, as after a restore; run `tally recover` and `tally check`",
            fence->position, db->client.store);
    }
    *committed = item.others.size > 0;
    return *committed ? confirm(db, &item, call) : TALLY_OK;
}

/* A tombstone is a chunk with no events. */
tally_status resolve_small(struct dynamodb *db, const struct fence *fence, bool *committed,
                           struct call *call)
{
    *committed = false;
    struct buffer tombstone = {0};
    chunk_finish(&tombstone, fence->position, 0, 0);
    struct action put = {.operation = PUT_ITEM,
                         .key = address_of_chunk(fence->generation, fence->position),
                         .attributes = {value_buffer("d", &tombstone)},
                         .condition = IF_ABSENT};
    struct request request;
    tally_status status = ddb_perform(&db->client, &put, &request, call);
    if (status == TALLY_OK && ddb_refused(&request)) {
        status = resolve_by_slot(db, fence, ddb_item(&request), committed, call);
    }
    ddb_free(&request, 1);
    buffer_free(&tombstone);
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

/* A client that may not write leaves the write to others, and goes on. */
static tally_status unless_denied(const struct dynamodb *db, tally_status status)
{
    return status == TALLY_IO && ddb_is_read_only(&db->client) ? TALLY_OK : status;
}

tally_status resolve_transactions(struct dynamodb *db, txn_status_vector *txns, struct call *call)
{
    tally_status status = txn_table_look_up(&db->txn_table, txns, call);
    for (size_t i = 0; i < txns->count && status == TALLY_OK; i++) {
        struct txn_status *txn = &txns->items[i];
        if (txn->state == TXN_ACTIVE &&
            lease_has_expired(db, txn->id, txn->token, txn->lease_us, txn->stamp) &&
            !ddb_is_read_only(&db->client)) {
            status = unless_denied(db, txn_table_abort_expired(&db->txn_table, txn, call));
        }
    }
    return status;
}

/* 1. An append is decided by one conditional write, which excludes its writer's commit: the
 *    tombstone of a small one, the abort of a large one. Clocks say only when to try that.
 * 2. A reservation is closed, or passed over, only once its append is decided and, if it has
 *    committed, all its items can be read.
 * 3. A close names the first position as well as the id, which a late request can bring back. */
tally_status resolve_reservations(struct dynamodb *db, const struct sequencer_state *sequencer,
                                  reservation_set *open, struct call *call)
{
    assert((*open & ~sequencer_all(sequencer)) == 0);
    txn_status_vector txns = {0};
    sequence_want_txns(sequencer, *open, &txns);
    tally_status status = resolve_transactions(db, &txns, call);
    for (size_t i = 0; i < sequencer->count && status == TALLY_OK; i++) {
        const struct reservation *reservation = &sequencer->reservations[i];
        struct fence fence = {.generation = sequencer->generation, .position = reservation->first};
        bool decided = false;
        if (*open & sequencer->large & RESERVATION_BIT(i)) {
            enum txn_state state = txn_table_status(&txns, reservation->id)->state;
            assert(state != TXN_UNKNOWN); /* 1 */
            decided = state != TXN_ACTIVE;
        } else if ((*open & RESERVATION_BIT(i)) && small_has_expired(db, reservation)) {
            if (!ddb_is_read_only(&db->client)) {
                status = resolve_small(db, &fence, &(bool){false}, call);
                decided = status == TALLY_OK;
            }
            if (!decided && unless_denied(db, status) == TALLY_OK) {
                status = resolve_observe_small(db, &fence, &decided, call);
            }
        }
        if (status == TALLY_OK && decided && !ddb_is_read_only(&db->client)) { /* 2 */
            assert(reservation->first != 0);                                   /* 3 */
            status = unless_denied(db, sequence_close(db, reservation, call));
        }
        if (status == TALLY_OK && decided) {
            *open &= ~RESERVATION_BIT(i);
        }
        call_wrap(call, status, "resolve the append at position %" PRIu64, reservation->first);
    }
    vector_free(&txns);
    return status;
}

/* A large writer's status item decides. Its reservation only says when that is worth a request. */
reservation_set resolve_find_expired(struct dynamodb *db, const struct sequencer_state *sequencer,
                                     uint64_t self)
{
    reservation_set expired = 0;
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct reservation *other = &sequencer->reservations[i];
        struct stamp stamp = {.time_us = other->stamp.time_us, .shared = true};
        if (other->id != self &&
            (other->ranges > 0 ? clock_is_past(&db->client.clock, stamp, other->lease_us)
                               : small_has_expired(db, other))) {
            expired |= RESERVATION_BIT(i);
        }
    }
    return expired;
}

void resolve_expired(struct dynamodb *db, const struct sequencer_state *sequencer,
                     reservation_set expired, struct call *call)
{
    if (expired != 0) {
        struct grace grace;
        grace_begin(&grace, call, LESSER(call->timeout_us, LONGEST_RESOLVE_US));
        resolve_reservations(db, sequencer, &expired, &grace.call);
        grace_end(&grace, TALLY_OK, call);
    }
}

struct backoff resolve_backoff(const struct call *call)
{
    return backoff_start(call, 10 * MILLISECOND_US, 250 * MILLISECOND_US);
}

tally_status resolve_await(struct dynamodb *db, const struct sequencer_state *sequencer,
                           reservation_set *open, struct backoff *backoff, struct waiter *waiter,
                           struct call *call)
{
    const reservation_set before = *open;
    const reservation_set large = before & sequencer->large;
    assert(before != 0);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && *open == before) {
        call_fail(
            call, TALLY_BUSY, "another writer's append at position %" PRIu64 " is unfinished%s",
            sequencer->reservations[__builtin_ctz(before)].first,
            ddb_is_read_only(&db->client)
                ? ", and this client may not write; any append, or `tally recover`, resolves it"
                : "");
        status = backoff_pause(backoff, call);
        if (status == TALLY_OK && waiter != NULL && large != 0) {
            status =
                waiter_wait_for(waiter, sequencer->reservations[__builtin_ctz(large)].id, call);
        }
        struct sequencer_state later;
        status = status == TALLY_OK ? sequence_read(db, &later, call) : status;
        if (status == TALLY_OK) {
            *open = sequence_still_open(sequencer, *open, &later);
            status = resolve_reservations(db, sequencer, open, call);
        }
    }
    return status;
}
