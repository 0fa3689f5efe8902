#include "engines/dynamodb/sequencer/resolve.h"

#include "base/hash.h"
#include "engines/dynamodb/client/bulk.h"
#include "engines/dynamodb/client/grace.h"
#include "format/chunk.h"

/* For each request of a writer that settles entries which are not in its way. */
#define LONGEST_SETTLING_US (2 * SECOND_US)

/* How long this handle has seen the writer `id` stand at `mark`. */
static int64_t time_unchanged_us(struct dynamodb *db, uint64_t id, uint64_t mark, int64_t now_us)
{
    pthread_mutex_lock(&db->mutex);
    struct sighting *slot = &db->sightings[0];
    for (size_t i = 1; i < SIGHTINGS && slot->id != id; i++) {
        struct sighting *other = &db->sightings[i];
        if (other->id == id || other->id == 0 ||
            (slot->id != 0 && other->latest_us < slot->latest_us)) {
            slot = other;
        }
    }
    if (slot->id != id || slot->mark != mark) {
        *slot = (struct sighting){id, mark, now_us};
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
    ddb_start(&request, &db->client, TRANSACT_GET_ITEMS);
    ddb_put(&request, ",'TransactItems':[");
    for (size_t i = 0; i < count; i++) {
        ddb_put(&request, "%s{'Get':{'TableName':'%s','Key':{", i == 0 ? "" : ",",
                db->client.table);
        ddb_put_key(&request, &others[i]);
        ddb_put(&request, "}}}");
    }
    ddb_put(&request, "]");
    tally_status status = ddb_send(&db->client, &request, 1, call);
    ddb_free(&request, 1);
    return status;
}

uint64_t settle_hash_chunk(struct slice data)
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
static tally_status settle_by_slot(struct dynamodb *db, const struct fence *fence,
                                   const struct node *slot, bool *committed, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(slot, &item, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (fence->hash != 0 &&
        (item.txn != 0 || (item.others.size != 0 && settle_hash_chunk(item.data) != fence->hash))) {
        return fail_position_reused(db, fence->position, call);
    }
    if (item.others.size == 0) {
        return TALLY_OK;
    }
    *committed = true;
    struct buffer others = {0};
    if (!address_decode_all(item.others, &others)) {
        status = call_fail(call, TALLY_DAMAGED, "the fence at position %" PRIu64 " is malformed",
                           item.address.minor);
    } else if (others.failed) {
        status = call_no_memory(call);
    } else {
        status =
            confirm(db, ARRAY_OF(others, struct address), LENGTH_OF(others, struct address), call);
    }
    buffer_free(&others);
    return status;
}

/* A tombstone is a chunk with no events. */
tally_status settle_small(struct dynamodb *db, const struct fence *fence, bool *committed,
                          struct call *call)
{
    *committed = false;
    struct buffer empty = {0};
    chunk_finish(&empty, fence->position, 0, 0);
    struct item tombstone = {address_of_chunk(fence->generation, fence->position),
                             buffer_slice(&empty)};

    struct request request;
    ddb_start(&request, &db->client, PUT_ITEM);
    ddb_put(&request, ",'ConditionExpression':'attribute_not_exists(PK)','Item':{");
    bulk_put_item(&request, &tombstone);
    ddb_put(&request, "}");
    request.body.failed |= empty.failed;
    tally_status status = ddb_send(&db->client, &request, 1, call);
    if (status == TALLY_OK && ddb_refused(&request)) {
        status = settle_by_slot(db, fence, ddb_item(&request), committed, call);
    }
    ddb_free(&request, 1);
    buffer_free(&empty);
    return status;
}

tally_status settle_observe_small(struct dynamodb *db, const struct fence *fence, bool *decided,
                                  struct call *call)
{
    struct address address = address_of_chunk(fence->generation, fence->position);
    struct request request;
    ddb_start_at(&request, &db->client, GET_ITEM, &address);
    tally_status status = ddb_send(&db->client, &request, 1, call);
    *decided = status == TALLY_OK && ddb_item(&request) != NULL;
    if (*decided) {
        status = settle_by_slot(db, fence, ddb_item(&request), &(bool){false}, call);
    }
    ddb_free(&request, 1);
    return status;
}

/* Whether a write that ended with `status` failed only because this client may not write. */
static bool was_denied(const struct dynamodb *db, tally_status status)
{
    return status == TALLY_IO && ddb_is_read_only(&db->client);
}

tally_status settle_transactions(struct dynamodb *db, struct fates *fates, struct call *call)
{
    tally_status status = ledger_look_up(&db->ledger, fates, call);
    for (size_t i = 0; i < LENGTH_OF(fates->list, struct fate) && status == TALLY_OK; i++) {
        struct fate *fate = &ARRAY_OF(fates->list, struct fate)[i];
        if (fate->state == TXN_ACTIVE &&
            lease_has_run_out(db, fate->id, fate->token, fate->lease_us, fate->stamp) &&
            !ddb_is_read_only(&db->client)) {
            status = ledger_abort_quiet(&db->ledger, fate, call);
            status = was_denied(db, status) ? TALLY_OK : status;
        }
    }
    return status;
}

static tally_status settle_small_if_due(struct dynamodb *db, uint64_t generation,
                                        const struct entry *entry, bool *ended, struct call *call)
{
    *ended = lease_has_run_out(db, entry->id, entry->first, entry->lease_us, entry->stamp);
    if (!*ended) {
        return TALLY_OK;
    }
    struct fence fence = {.generation = generation, .position = entry->first};
    if (!ddb_is_read_only(&db->client)) {
        tally_status status = settle_small(db, &fence, &(bool){false}, call);
        if (!was_denied(db, status)) {
            return status;
        }
    }
    return settle_observe_small(db, &fence, ended, call);
}

static tally_status settle_entry(struct dynamodb *db, uint64_t generation,
                                 const struct entry *entry, const struct fates *fates, bool *ended,
                                 struct call *call)
{
    tally_status status = TALLY_OK;
    if (entry->ranges > 0) {
        *ended = ledger_fate(fates, entry->id)->state != TXN_ACTIVE;
    } else {
        status = settle_small_if_due(db, generation, entry, ended, call);
    }
    if (status == TALLY_OK && *ended && !ddb_is_read_only(&db->client)) {
        /* The writer has ended either way, so a reader that may not write can go on. */
        status = sequence_close(db, entry, call);
        status = was_denied(db, status) ? TALLY_OK : status;
    }
    return call_wrap(call, status, "settle the append at position %" PRIu64, entry->first);
}

tally_status settle_entries(struct dynamodb *db, const struct snapshot *snapshot,
                            entry_set *entries, struct call *call)
{
    struct fates fates = {0};
    for (size_t i = 0; i < snapshot->count; i++) {
        ledger_want(&fates, *entries & snapshot->large & ENTRY(i) ? snapshot->entries[i].id : 0);
    }
    tally_status status = settle_transactions(db, &fates, call);
    for (size_t i = 0; i < snapshot->count && status == TALLY_OK; i++) {
        bool ended = false;
        if (*entries & ENTRY(i)) {
            status =
                settle_entry(db, snapshot->generation, &snapshot->entries[i], &fates, &ended, call);
        }
        if (status == TALLY_OK && ended) {
            *entries &= ~ENTRY(i);
        }
    }
    buffer_free(&fates.list);
    return status;
}

/* A large writer's record has the last word. Its entry only says when that is worth a request. */
entry_set settle_find_overdue(struct dynamodb *db, const struct snapshot *snapshot, uint64_t self)
{
    entry_set overdue = 0;
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct entry *entry = &snapshot->entries[i];
        struct stamp stamp = {.time_us = entry->stamp.time_us, .shared = true};
        if (entry->id != self &&
            (entry->ranges > 0
                 ? clock_is_past(&db->client.clock, stamp, entry->lease_us)
                 : lease_has_run_out(db, entry->id, entry->first, entry->lease_us, entry->stamp))) {
            overdue |= ENTRY(i);
        }
    }
    return overdue;
}

void settle_overdue(struct dynamodb *db, const struct snapshot *snapshot, entry_set overdue,
                    struct call *call)
{
    if (overdue != 0) {
        struct aside aside;
        aside_begin(&aside, call, LESSER(call->timeout_us, LONGEST_SETTLING_US));
        settle_entries(db, snapshot, &overdue, &aside.call);
        aside_end(&aside, TALLY_OK, call);
    }
}

struct backoff settle_backoff(const struct call *call)
{
    return backoff_start(call, 10 * MILLISECOND_US, 250 * MILLISECOND_US);
}

static tally_status pause_for(const struct dynamodb *db, const struct entry *entry,
                              struct backoff *backoff, struct call *call)
{
    call_fail(call, TALLY_BUSY, "another writer's append at position %" PRIu64 " is unfinished%s",
              entry->first,
              ddb_is_read_only(&db->client)
                  ? ", and this client may not write; any append, or `tally recover`, settles it"
                  : "");
    return backoff_pause(backoff, call);
}

tally_status settle_await(struct dynamodb *db, const struct snapshot *snapshot, entry_set *entries,
                          struct backoff *backoff, struct waiter *waiter, struct call *call)
{
    const entry_set before = *entries;
    const entry_set large = before & snapshot->large;
    assert(before != 0);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && *entries == before) {
        struct snapshot later;
        status = pause_for(db, &snapshot->entries[__builtin_ctz(before)], backoff, call);
        if (status == TALLY_OK && waiter != NULL && large != 0) {
            status = waiter_wait_for(waiter, snapshot->entries[__builtin_ctz(large)].id, call);
        }
        if (status == TALLY_OK) {
            status = sequence_look(db, &later, call);
        }
        if (status == TALLY_OK) {
            *entries = sequence_still_open(snapshot, *entries, &later);
            status = settle_entries(db, snapshot, entries, call);
        }
    }
    return status;
}
