#include "engines/dynamodb/sequencer/reserve.h"

#include "engines/dynamodb/sequencer/resolve.h"

#define CROWDED_RESERVATIONS (MAX_OPEN_RESERVATIONS * 4 / 5)
#define WARY_US SECOND_US

tally_status ddb_fail_fenced(struct call *call)
{
    return call_fail(call, TALLY_BUSY,
                     "the transaction was idle or out of reach until its lease ran out, and "
                     "another client aborted it; nothing was stored, so try again");
}

/* Others see the same room at the same time, so a waiter leaves some for them. */
static bool has_room(const struct sequencer_state *sequencer, const struct reservation *reservation)
{
    return sequencer->count < CROWDED_RESERVATIONS &&
           (reservation->ranges == 0 ||
            __builtin_popcount(sequencer->large) < MAX_LARGE_RESERVATIONS);
}

/* A refused write costs as much as any other, and would crowd out the closes that make room. So
 * this only reads until there is some. */
static tally_status await_room(struct dynamodb *db, const struct reservation *reservation,
                               struct sequencer_state *sequencer, struct backoff *backoff,
                               struct call *call)
{
    tally_status status = TALLY_OK;
    do {
        reservation_set open = sequencer_all(sequencer);
        status = resolve_reservations(db, sequencer, &open, call);
        if (status == TALLY_OK &&
            (open == sequencer_all(sequencer) || ddb_is_read_only(&db->client))) {
            call_fail(call, TALLY_BUSY, "table %s has too many unfinished appends",
                      db->client.table);
            status = backoff_pause(backoff, call);
        }
        if (status == TALLY_OK) {
            status = sequence_read(db, sequencer, call);
        }
    } while (status == TALLY_OK && !has_room(sequencer, reservation));
    atomic_store(&db->wary_until_us, call_now_us(call) + WARY_US);
    return status;
}

/* A handle that has lately had to wait would most likely be refused again, so it looks first. */
static tally_status look_if_wary(struct dynamodb *db, const struct reservation *reservation,
                                 struct sequencer_state *sequencer, struct backoff *backoff,
                                 struct call *call)
{
    if (reservation->ranges > 1 || call_now_us(call) >= atomic_load(&db->wary_until_us)) {
        return TALLY_OK;
    }
    tally_status status = sequence_read(db, sequencer, call);
    return status == TALLY_OK && !has_room(sequencer, reservation)
               ? await_room(db, reservation, sequencer, backoff, call)
               : status;
}

/* TALLY_OK if all that the reservation lacked was room. */
static tally_status explain_refusal(const struct sequencer_state *sequencer,
                                    const struct reservation *reservation, struct call *call)
{
    if (sequencer->importer != 0) {
        return engine_refuse_unfinished_import(call);
    }
    if (sequencer->value < reservation->after) {
        return TALLY_CONFLICT;
    }
    if (sequencer->value > TALLY_MAX_POSITION - reservation->count) {
        return call_fail(call, TALLY_INVALID, "the store has run out of positions");
    }
    return reservation->ranges > 1 ? ddb_fail_fenced(call) : TALLY_OK;
}

tally_status ddb_reserve(struct dynamodb *db, struct reservation *reservation,
                         struct sequencer_state *sequencer, bool *may_be_open, struct call *call)
{
    struct backoff backoff = backoff_start(call, 25 * MILLISECOND_US, SECOND_US);
    tally_status status = look_if_wary(db, reservation, sequencer, &backoff, call);
    while (status == TALLY_OK) {
        reservation->stamp =
            clock_stamp(&db->client.clock, call_now_us(call), reservation->lease_us);
        status = sequence_reserve(db, reservation, sequencer, may_be_open, call);
        if (status != TALLY_OK) {
            break;
        }
        const struct reservation *own = sequence_find(sequencer, reservation->id);
        if (own != NULL && own->ranges == reservation->ranges) {
            *may_be_open = true;
            reservation->first = own->first;
            reservation->latest = own->latest;
            return TALLY_OK;
        }
        status = explain_refusal(sequencer, reservation, call);
        if (status == TALLY_OK) {
            status = await_room(db, reservation, sequencer, &backoff, call);
        }
    }
    return status;
}
