#include "engines/dynamodb/write/locks.h"

#include <stdlib.h>

#include "engines/dynamodb/sequencer/resolve.h"

#define ATTEMPT_BITS 32
#define IF_FREE_OR_OWN "attribute_not_exists(h) OR (h = :holder AND n BETWEEN :first AND :number)"

enum claim_state { CLAIM_WANTED = 0, CLAIM_TAKEN, CLAIM_KEPT /* from an earlier batch */ };

struct claim {
    const struct address *address;
    enum claim_state state;
    uint64_t number;   /* once taken */
    uint64_t holder;   /* who was last seen to hold it... */
    bool holder_ended; /* ...and whether it may be taken over from them */
};

struct locking {
    struct dynamodb *db;
    uint64_t holder;
    uint64_t first_number; /* of this batch */
    uint64_t number;
    struct claim *claims;
    size_t count;
};

tally_status locks_of_batch(const struct batch *batch, address_vector *addresses, struct call *call)
{
    for (size_t i = 0; i < batch->record_count; i++) {
        uint64_t terms[RECORD_MAX_TERMS];
        size_t count = terms_of_record(&batch->records[i], terms);
        for (size_t tag = 1; tag < count; tag++) {
            vector_push(addresses, (struct address){
                                       .kind = ITEM_LOCK, .major = terms[tag], .minor = terms[0]});
        }
    }
    address_sort_distinct(addresses);
    return addresses->failed ? call_no_memory(call) : TALLY_OK;
}

/* The number never falls, so a late copy of an earlier release removes nothing. A lock from an
 * earlier batch refuses, which tells that it must be kept. */
static void build_take(struct request *request, const struct locking *locking,
                       const struct claim *claim)
{
    struct action put = {
        .operation = PUT_ITEM,
        .key = *claim->address,
        .attributes = {value_id("h", locking->holder), value_u64("n", locking->number)},
        .condition = claim->holder_ended ? IF_FREE_OR_OWN " OR h = :ended" : IF_FREE_OR_OWN,
        .values = {value_id(":holder", locking->holder), value_u64(":first", locking->first_number),
                   value_u64(":number", locking->number), value_id(":ended", claim->holder)},
    };
    ddb_build(request, &locking->db->client, &put);
}

/* With a `number`, only that acquisition. */
static void build_release(struct request *request, const struct dynamodb *db,
                          const struct address *address, uint64_t holder, uint64_t number)
{
    struct action release = {.operation = DELETE_ITEM,
                             .key = *address,
                             .condition =
                                 number != 0 ? "h = :holder AND n = :number" : "h = :holder",
                             .values = {value_id(":holder", holder), value_u64(":number", number)}};
    ddb_build(request, &db->client, &release);
}

static tally_status note_reply(const struct locking *locking, struct claim *claim,
                               const struct request *request, struct call *call)
{
    if (claim->state == CLAIM_TAKEN) {
        *claim = (struct claim){.address = claim->address};
        return TALLY_OK;
    }
    if (!ddb_refused(request)) {
        *claim = (struct claim){
            .address = claim->address, .state = CLAIM_TAKEN, .number = locking->number};
        return TALLY_OK;
    }
    uint64_t holder = address_id_parse(attribute_text(ddb_item(request), "h"));
    *claim = holder == locking->holder
                 ? (struct claim){.address = claim->address, .state = CLAIM_KEPT}
                 : (struct claim){.address = claim->address, .holder = holder};
    return holder != 0 ? TALLY_OK : call_fail(call, TALLY_DAMAGED, "a lock has no holder");
}

/* Among claims[from] to claims[to - 1]: tries those that are wanted, or releases those taken. */
static tally_status send_all(struct locking *locking, size_t from, size_t to,
                             enum claim_state state, struct call *call)
{
    locking->number++;
    tally_status status = TALLY_OK;
    while (from < to && status == TALLY_OK) {
        struct request requests[MAX_PARALLEL_REQUESTS];
        struct claim *claims[MAX_PARALLEL_REQUESTS];
        size_t count = 0;
        for (; from < to && count < COUNT_OF(requests); from++) {
            struct claim *claim = claims[count] = &locking->claims[from];
            if (claim->state == state && state == CLAIM_WANTED) {
                build_take(&requests[count++], locking, claim);
            } else if (claim->state == state) {
                build_release(&requests[count++], locking->db, claim->address, locking->holder,
                              claim->number);
            }
        }
        status = ddb_send(&locking->db->client, requests, count, call);
        for (size_t i = 0; i < count && status == TALLY_OK; i++) {
            call->write_in_doubt |= requests[i].in_doubt; /* see doubt.h */
            status = note_reply(locking, claims[i], &requests[i], call);
        }
        ddb_free(requests, count);
    }
    return status;
}

/* Learns which holders have ended, and sets `*blocked` to the first claim whose holder has not. */
static tally_status check_holders(struct locking *locking, size_t from, size_t to, size_t *blocked,
                                  struct call *call)
{
    txn_status_vector txns = {0};
    for (size_t i = from; i < to; i++) {
        txn_table_want(&txns, locking->claims[i].holder);
    }
    tally_status status = resolve_transactions(locking->db, &txns, call);
    *blocked = locking->count;
    for (size_t i = to; i-- > from && status == TALLY_OK;) {
        struct claim *claim = &locking->claims[i];
        if (claim->holder != 0) {
            claim->holder_ended = txn_table_status(&txns, claim->holder)->state != TXN_ACTIVE;
            *blocked = claim->holder_ended ? *blocked : i;
        }
    }
    vector_free(&txns);
    return status;
}

/* It waits for a lock only when it has all of this batch that sort before it and none that sort
 * after it, so transactions of one batch cannot deadlock. */
tally_status locks_take(struct dynamodb *db, struct waiter *waiter, uint64_t batch_number,
                        const address_vector *addresses, struct call *call)
{
    const size_t count = addresses->count;
    struct locking locking = {.db = db,
                              .holder = waiter->id,
                              .first_number = batch_number << ATTEMPT_BITS,
                              .number = batch_number << ATTEMPT_BITS,
                              .claims = calloc(count + 1, sizeof *locking.claims),
                              .count = count};
    if (locking.claims == NULL) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < count; i++) {
        locking.claims[i].address = &addresses->items[i];
    }
    struct backoff backoff = resolve_backoff(call);
    size_t from = 0;
    size_t to = count;
    tally_status status = TALLY_OK;
    while (from < count && status == TALLY_OK) {
        size_t blocked = count;
        status = send_all(&locking, from, to, CLAIM_WANTED, call);
        if (status == TALLY_OK) {
            status = check_holders(&locking, from, to, &blocked, call);
        }
        for (; from < count && locking.claims[from].state != CLAIM_WANTED; from++) {
            backoff = resolve_backoff(call);
        }
        to = LESSER(blocked + 1, count);
        if (status == TALLY_OK) {
            status = send_all(&locking, to, count, CLAIM_TAKEN, call);
        }
        if (status == TALLY_OK && from < count && blocked == from) {
            status = waiter_wait_for(waiter, locking.claims[from].holder, call);
        }
        bool overdue = call_now_us(call) >= backoff.deadline_us;
        if (status == TALLY_OK && from < count && (blocked == from || overdue)) {
            call_fail(call, TALLY_BUSY, "another transaction has events of the same type and tag");
            status = backoff_pause(&backoff, call);
        }
    }
    free(locking.claims);
    return status == TALLY_OK ? waiter_stop(waiter, call) : status;
}

tally_status locks_release(struct dynamodb *db, uint64_t holder, const struct address *addresses,
                           size_t count, uint64_t *released, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t at = 0; at < count && status == TALLY_OK; at += MAX_PARALLEL_REQUESTS) {
        struct request requests[MAX_PARALLEL_REQUESTS];
        size_t sent = LESSER(count - at, COUNT_OF(requests));
        for (size_t i = 0; i < sent; i++) {
            build_release(&requests[i], db, &addresses[at + i], holder, 0);
        }
        status = ddb_send(&db->client, requests, sent, call);
        for (size_t i = 0; i < sent; i++) {
            *released += requests[i].reply.kind == REPLY_DONE;
        }
        ddb_free(requests, sent);
    }
    return status;
}
