/* The sequence item: the last position reserved, and every writer that has positions and has not
 * finished. One write does both, so one read of the item bounds a read.
 *
 *     f  the format
 *     g  the generation
 *     i  the id of an import that has not finished, if there is one
 *     c  how many transactions that import has sent, and k, the registers' names in the latest
 *     u  how often the fence of a continuation has changed, if ever; odd while one stands
 *     v  the last position reserved
 *     w  no overflow block lies above this position; none for 0
 *     x  the count of erasures, or none for 0
 *     o  by id, or by packed name (see reservation.h): the position before the writer's first
 *     s  by id: varints for the size of its latest range, its lease in milliseconds and the time in
 *        seconds; then its write set, as two bytes for each fingerprint, or none for "any".
 *        The first comes again at the end if the time is by the service's clock (see clock.h).
 *     l  by id, for a large writer: the position before its latest range
 *     n  by id, for a large writer: how many ranges it has reserved
 *
 * A reservation is spread over maps because an update can copy `v` only to a path of its own. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_SEQUENCE_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_SEQUENCE_H

#include "engines/dynamodb/dynamodb.h"
#include "engines/dynamodb/sequencer/reservation.h"

/* Every write pays for the whole item, and this many ordinary reservations fit one write unit. A
 * reader refuses more, so raising it changes the format. */
#define MAX_OPEN_RESERVATIONS 32
#define MAX_UNPACKED_RESERVATIONS 20 /* as in format 1 */
#define MAX_LARGE_RESERVATIONS (MAX_UNPACKED_RESERVATIONS / 2)

/* So many small writers at once are about as many as can each write the item twice. */
#define CROWD_RESERVATIONS 16

/* How long a handle remembers a crowd, a wait for room, or throttling. */
#define CONGESTED_US SECOND_US

/* Some of a sequencer_state's reservations: bit N stands for reservations[N]. */
typedef uint32_t reservation_set;
#define RESERVATION_BIT(index) ((reservation_set)1 << (index))

struct sequencer_state {
    uint64_t value;
    uint64_t generation;
    uint64_t overflow_through;
    uint64_t erasures;
    uint64_t importer; /* or 0 */
    uint64_t fence_changes;
    struct reservation reservations[MAX_OPEN_RESERVATIONS];
    size_t count;
    size_t bytes; /* of the item */
    reservation_set large;
    bool absent; /* with TALLY_NOT_READY: the table exists, and has no such item */
};

/* Whether the importer's is a continuation, whose fence lets reads of the log pass. */
static inline bool sequencer_is_continuing(const struct sequencer_state *sequencer)
{
    return sequencer->fence_changes % 2 == 1;
}

static inline reservation_set sequencer_all(const struct sequencer_state *sequencer)
{
    return (reservation_set)((UINT64_C(1) << sequencer->count) - 1);
}

static inline bool sequencer_is_crowded(const struct sequencer_state *sequencer)
{
    return sequencer->count - (size_t)__builtin_popcount(sequencer->large) >= CROWD_RESERVATIONS;
}

/* Sends, and frees, a request that gives the item back whether it is done or refused.
 * Errors: TALLY_NOT_READY for no item, TALLY_UNSUPPORTED, TALLY_DAMAGED. The last is for good
 * once the item has gone back or away under this handle. */
tally_status sequence_send(struct dynamodb *db, struct request *request,
                           struct sequencer_state *sequencer, struct call *call);

tally_status sequence_read(struct dynamodb *db, struct sequencer_state *sequencer,
                           struct call *call);

/* The same in one round trip with `other`, which the caller frees. */
tally_status sequence_read_beside(struct dynamodb *db, struct request *other,
                                  struct sequencer_state *sequencer, struct call *call);

/* sequence_read, but it refuses a store with an unfinished import. */
tally_status sequence_read_ready(struct dynamodb *db, struct sequencer_state *sequencer,
                                 struct call *call);

/* For reads of the log: the same, but it lets an unfinished continuation pass. */
tally_status sequence_read_for_scan(struct dynamodb *db, struct sequencer_state *sequencer,
                                    struct call *call);

/* For registers: sequence_read_ready, but with no request once the store is known to be in use. */
tally_status sequence_refuse_import(struct dynamodb *db, struct call *call);

/* The reservation with that id, or NULL. */
const struct reservation *sequence_find(const struct sequencer_state *sequencer, uint64_t id);

/* Adds the transactions of the large reservations in `among` to `txns`. */
void sequence_want_txns(const struct sequencer_state *sequencer, reservation_set among,
                        txn_status_vector *txns);

/* Those of `among` that are still open in `later`. */
reservation_set sequence_still_open(const struct sequencer_state *sequencer, reservation_set among,
                                    const struct sequencer_state *later);

/* Writes the item of an empty store, unless there is one. */
tally_status sequence_create(struct dynamodb *db, struct call *call);

/* Whether small writers' reservations are packed, and may be closed by other writers. */
static inline bool sequence_packs(const struct dynamodb *db)
{
    return atomic_load(&db->format) > 1;
}

static inline size_t sequence_most_open(const struct dynamodb *db)
{
    return sequence_packs(db) ? MAX_OPEN_RESERVATIONS : MAX_UNPACKED_RESERVATIONS;
}

/* One try at reserving `wanted->count` positions. `sequencer` has the reservation if it has them,
 * whether by this request or by an earlier copy. It sets `*in_doubt` if a copy may yet land. A
 * small writer's id may change, if its stamp has.
 *
 * The same write closes some of `finished`, which are packed reservations of `sequencer` as it was
 * before, and whose owners will write no more with them. */
tally_status sequence_reserve(struct dynamodb *db, struct reservation *wanted,
                              reservation_set finished, struct sequencer_state *sequencer,
                              bool *in_doubt, struct call *call);

/* Closes another writer's reservation, which must have been resolved. */
tally_status sequence_close(struct dynamodb *db, const struct reservation *reservation,
                            struct call *call);

/* Closes whatever reservation has the id of `own`, whose owner will write no more with it. It gives
 * up after `patience_us`, or a small lease, since by then anyone can do it. */
void sequence_close_own(struct dynamodb *db, const struct reservation *own, int64_t patience_us,
                        struct call *call);

#endif
