#include "engines/dynamodb/sequencer/reserve.h"

#include "engines/dynamodb/sequencer/resolve.h"

#define CROWDED_ENTRIES (MAX_OPEN_ENTRIES * 4 / 5)
#define WARY_US SECOND_US

tally_status ddb_fail_fenced(struct call *call)
{
    return call_fail(call, TALLY_BUSY,
                     "the transaction was idle or out of reach until its lease ran out, and "
                     "another client aborted it; nothing was stored, so try again");
}

/* Others see the same room at the same time, so a waiter leaves some for them. */
static bool has_room(const struct snapshot *snapshot, const struct entry *entry)
{
    return snapshot->count < CROWDED_ENTRIES &&
           (entry->ranges == 0 || __builtin_popcount(snapshot->large) < MAX_LARGE_ENTRIES);
}

/* A refused write costs as much as any other, and would crowd out the closes that make room. So
 * this only reads until there is some. */
static tally_status await_room(struct dynamodb *db, const struct entry *entry,
                               struct snapshot *snapshot, struct backoff *backoff,
                               struct call *call)
{
    tally_status status = TALLY_OK;
    do {
        entry_set open = snapshot_all(snapshot);
        status = settle_entries(db, snapshot, &open, call);
        if (status == TALLY_OK &&
            (open == snapshot_all(snapshot) || ddb_is_read_only(&db->client))) {
            call_fail(call, TALLY_BUSY, "table %s has too many unfinished appends",
                      db->client.table);
            status = backoff_pause(backoff, call);
        }
        if (status == TALLY_OK) {
            status = sequence_look(db, snapshot, call);
        }
    } while (status == TALLY_OK && !has_room(snapshot, entry));
    atomic_store(&db->wary_until_us, call_now_us(call) + WARY_US);
    return status;
}

/* A handle that has lately had to wait would most likely be refused again, so it looks first. */
static tally_status look_if_wary(struct dynamodb *db, const struct entry *entry,
                                 struct snapshot *snapshot, struct backoff *backoff,
                                 struct call *call)
{
    if (entry->ranges > 1 || call_now_us(call) >= atomic_load(&db->wary_until_us)) {
        return TALLY_OK;
    }
    tally_status status = sequence_look(db, snapshot, call);
    return status == TALLY_OK && !has_room(snapshot, entry)
               ? await_room(db, entry, snapshot, backoff, call)
               : status;
}

/* TALLY_OK if all that the reservation lacked was room. */
static tally_status explain_refusal(const struct snapshot *snapshot, const struct entry *entry,
                                    struct call *call)
{
    if (snapshot->importer != 0) {
        return engine_refuse_unfinished_import(call);
    }
    if (snapshot->value < entry->after) {
        return TALLY_CONFLICT;
    }
    if (snapshot->value > TALLY_MAX_POSITION - entry->count) {
        return call_fail(call, TALLY_INVALID, "the store has run out of positions");
    }
    return entry->ranges > 1 ? ddb_fail_fenced(call) : TALLY_OK;
}

tally_status ddb_reserve(struct dynamodb *db, struct entry *entry, struct snapshot *snapshot,
                         bool *may_be_open, struct call *call)
{
    struct backoff backoff = backoff_start(call, 25 * MILLISECOND_US, SECOND_US);
    tally_status status = look_if_wary(db, entry, snapshot, &backoff, call);
    while (status == TALLY_OK) {
        entry->stamp = clock_stamp(&db->client.clock, call_now_us(call), entry->lease_us);
        status = sequence_reserve(db, entry, snapshot, may_be_open, call);
        if (status != TALLY_OK) {
            break;
        }
        const struct entry *own = sequence_find(snapshot, entry->id);
        if (own != NULL && own->ranges == entry->ranges) {
            *may_be_open = true;
            entry->first = own->first;
            entry->latest = own->latest;
            return TALLY_OK;
        }
        status = explain_refusal(snapshot, entry, call);
        if (status == TALLY_OK) {
            status = await_room(db, entry, snapshot, &backoff, call);
        }
    }
    return status;
}
