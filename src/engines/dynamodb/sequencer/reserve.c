#include "engines/dynamodb/sequencer/reserve.h"

#include "engines/dynamodb/sequencer/finished.h"
#include "engines/dynamodb/sequencer/resolve.h"

#define SPARE_RESERVATIONS 2

tally_status ddb_fail_fenced(struct call *call)
{
    return call_fail(call, TALLY_BUSY,
                     "the transaction was idle or out of reach until its lease ran out, and "
                     "another client aborted it; nothing was stored, so try again");
}

/* Others see the same room at the same time, so a waiter leaves some for them. Nor does it add to a
 * crowd that would outgrow one write unit, or whose transactions are being throttled: a cancelled
 * one is billed too. */
static bool has_room(const struct dynamodb *db, const struct sequencer_state *sequencer,
                     reservation_set finished, const struct reservation *reservation)
{
    size_t busy = sequencer->count - (size_t)__builtin_popcount(finished);
    size_t wanted = busy + 1 + SPARE_RESERVATIONS;
    bool fits = wanted <= sequence_most_open(db) &&
                wanted * sequencer->bytes <= sequencer->count * WRITE_UNIT_BYTES;
    bool throttled =
        db->client.host->now_us(db->client.host) < atomic_load(&db->throttled_until_us);
    return (busy < CROWD_RESERVATIONS || (fits && !throttled)) &&
           (reservation->ranges == 0 ||
            __builtin_popcount(sequencer->large) < MAX_LARGE_RESERVATIONS);
}

/* A refused write costs as much as any other, and would crowd out the closes that make room. So
 * this only reads until there is some. */
static tally_status await_room(struct dynamodb *db, const struct reservation *reservation,
                               struct sequencer_state *sequencer, reservation_set *finished,
                               struct backoff *backoff, struct call *call)
{
    tally_status status = TALLY_OK;
    do {
        reservation_set open = sequencer_all(sequencer);
        status = resolve_reservations(db, sequencer, &open, call);
        if (status == TALLY_OK &&
            (open == sequencer_all(sequencer) || ddb_is_read_only(&db->client))) {
            call_fail(call, TALLY_BUSY, "%s has too many unfinished appends", db->client.store);
            status = backoff_pause(backoff, call);
        }
        if (status == TALLY_OK) {
            status = finished_read(db, sequencer, finished, call);
        }
    } while (status == TALLY_OK && !has_room(db, sequencer, *finished, reservation));
    atomic_store(&db->congested_until_us, call_now_us(call) + CONGESTED_US);
    return status;
}

/* 1. One write reserves the positions and lists the writer as open, so no reader sees one alone.
 * 2. It is conditional on the id and the number of the range, so a repeat reserves nothing more.
 *    Hence the item in the reply tells whether there is a reservation, even in a refusal.
 * 3. It is conditional on the log having reached `after`.
 * 4. A later range needs the earlier ones to be open: without them the writer has been aborted. */
tally_status ddb_reserve(struct dynamodb *db, struct reservation *reservation,
                         struct sequencer_state *sequencer, bool *may_be_open, struct call *call)
{
    const bool extends = reservation->ranges > 1;
    assert(reservation->id != 0 && reservation->count > 0);        /* 2 */
    assert(!extends || (*may_be_open && reservation->first != 0)); /* 4 */
    struct backoff backoff = backoff_start(call, 25 * MILLISECOND_US, SECOND_US);
    tally_status status = TALLY_OK;

    reservation_set finished = 0;

    /* A handle that has lately met a crowd may well be refused, and has others to close. In a
     * crowd, half of the small appends use their types' second keys. */
    if (!extends && call_now_us(call) < atomic_load(&db->congested_until_us)) {
        status = finished_read(db, sequencer, &finished, call);
        reservation->overflows = status == TALLY_OK && reservation->ranges == 0 &&
                                 sequence_packs(db) && sequencer_is_crowded(sequencer) &&
                                 reservation->id % 2 == 1;
        if (status == TALLY_OK && !has_room(db, sequencer, finished, reservation)) {
            status = await_room(db, reservation, sequencer, &finished, &backoff, call);
        }
    }
    while (status == TALLY_OK) {
        reservation->stamp =
            clock_stamp(&db->client.clock, call_now_us(call), reservation->lease_us);
        status = sequence_reserve(db, reservation, finished, sequencer, may_be_open, call); /* 1 */
        if (status != TALLY_OK) {
            break;
        }
        const struct reservation *own = sequence_find(sequencer, reservation->id);
        if (own != NULL && own->ranges == reservation->ranges) { /* 2 */
            *may_be_open = true;
            reservation->first = own->first;
            reservation->latest = own->latest;
            return TALLY_OK;
        }
        if (sequencer->importer != 0) {
            status = engine_refuse_unfinished_import(call);
        } else if (sequencer->value < reservation->after) { /* 3 */
            status = TALLY_CONFLICT;
        } else if (sequencer->value > TALLY_MAX_POSITION - reservation->count) {
            status = call_fail(call, TALLY_INVALID, "the store has run out of positions");
        } else if (extends) { /* 4 */
            status = ddb_fail_fenced(call);
        } else {
            status = await_room(db, reservation, sequencer, &finished, &backoff, call);
        }
    }
    return status;
}
