/* tally_recover: watches every unfinished writer until it ends, shows a sign of life, or outstays
 * its lease, and cleans up after those that have ended. It also mends a sequence item that is older
 * than the log, as in a restored table. */
#include "engines/dynamodb/sequencer/repair.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/manifest.h"

struct recovering {
    struct dynamodb *db;
    tally_recovery *recovery;
    struct sequencer_state sequencer;
    reservation_set open; /* of its reservations, those still watched */
    manifest_owner_vector owners;
    txn_status_vector
        watched; /* the transactions not yet known to be alive or ended, as last seen */
};

static void stop_watching_reservation(struct recovering *recovering, uint64_t id)
{
    const struct reservation *reservation = sequence_find(&recovering->sequencer, id);
    recovering->open &= reservation == NULL
                            ? ~(reservation_set)0
                            : ~RESERVATION_BIT(reservation - recovering->sequencer.reservations);
}

/* Compares with the last round, and leaves in `now` only those still to be watched. */
static tally_status sort_out(struct recovering *recovering, txn_status_vector *now,
                             struct call *call)
{
    struct txn_status *list = now->items;
    size_t kept = 0;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < now->count && status == TALLY_OK; i++) {
        const struct txn_status *before = txn_table_status(&recovering->watched, list[i].id);
        if (list[i].state != TXN_ACTIVE) {
            status = manifest_clean_up(recovering->db, list[i].id, list[i].state == TXN_COMMITTED,
                                       recovering->recovery, call);
        } else if (before->state == TXN_ACTIVE && before->token != list[i].token) {
            stop_watching_reservation(recovering, list[i].id);
        } else {
            list[kept++] = list[i];
        }
    }
    now->count = kept;
    return status;
}

static tally_status watch_transactions(struct recovering *recovering, struct call *call)
{
    txn_status_vector now = {0};
    vector_append(&now, recovering->watched.items, recovering->watched.count);
    tally_status status = resolve_transactions(recovering->db, &now, call);
    if (status == TALLY_OK) {
        status = sort_out(recovering, &now, call);
    }
    vector_free(&recovering->watched);
    recovering->watched = now;
    return status;
}

static tally_status watch_reservations(struct recovering *recovering, struct call *call)
{
    struct sequencer_state later;
    tally_status status = sequence_read(recovering->db, &later, call);
    if (status != TALLY_OK) {
        return status;
    }
    reservation_set before = sequence_still_open(&recovering->sequencer, recovering->open, &later);
    recovering->open = before;
    status = resolve_reservations(recovering->db, &recovering->sequencer, &recovering->open, call);
    recovering->recovery->appends_settled +=
        (uint64_t)__builtin_popcount(before ^ recovering->open);
    return status;
}

static tally_status watch(struct recovering *recovering, struct call *call)
{
    struct backoff backoff = backoff_start(call, 10 * MILLISECOND_US, SECOND_US);
    for (;;) {
        tally_status status = watch_reservations(recovering, call);
        if (status == TALLY_OK) {
            status = watch_transactions(recovering, call);
        }
        if (status == TALLY_OK && ddb_is_read_only(&recovering->db->client)) {
            return call_fail(call, TALLY_IO, "recovery needs permission to write to %s",
                             recovering->db->client.store);
        }
        if (status != TALLY_OK || (recovering->open == 0 && recovering->watched.count == 0)) {
            return status;
        }
        call_fail(call, TALLY_BUSY, "the lease of an unfinished append has not yet run out");
        status = backoff_pause(&backoff, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

static tally_status find_work(struct recovering *recovering, struct call *call)
{
    const struct sequencer_state *sequencer = &recovering->sequencer;
    tally_status status = sequence_read(recovering->db, &recovering->sequencer, call);
    if (status == TALLY_OK) {
        status = manifest_find_owners(recovering->db, &recovering->owners, call);
    }
    recovering->open = sequencer_all(sequencer);
    sequence_want_txns(sequencer, recovering->open, &recovering->watched);
    for (size_t i = 0; i < recovering->owners.count; i++) {
        const struct manifest_owner *owner = &recovering->owners.items[i];
        txn_table_want(&recovering->watched, owner->is_import ? 0 : owner->id);
    }
    return recovering->watched.failed ? call_no_memory(call) : status;
}

tally_status dynamodb_recover(struct engine *engine, tally_recovery *recovery, struct call *call)
{
    struct recovering recovering = {.db = dynamodb_of(engine), .recovery = recovery};
    tally_status status = find_work(&recovering, call);
    if (status == TALLY_OK && recovering.sequencer.importer == 0) {
        status = repair_sequence(recovering.db, recovering.sequencer.generation,
                                 recovering.sequencer.value, call);
    }
    if (status == TALLY_OK) {
        status = manifest_clean_up_imports(recovering.db, &recovering.owners, recovery, call);
    }
    if (status == TALLY_OK) {
        status = txn_table_abort_missing(&recovering.db->txn_table, &recovering.watched, call);
    }
    if (status == TALLY_OK) {
        status = watch(&recovering, call);
    }

    vector_free(&recovering.owners);
    vector_free(&recovering.watched);
    return status;
}
