/* A reservation, and its name in the sequence item. That is its id, but in format 2 a small
 * writer's is packed into its name, so that more fit one write unit. It is then these bytes in
 * base 64:
 *
 *     6 bytes  a random number, never 0
 *     3 bytes  the low bits of its stamp in seconds
 *     varint   twice the size of its range, plus one if the stamp is by the service's clock
 *     varint   its lease in milliseconds
 *     2 bytes  for each fingerprint of its write set; none for "any"
 *
 * The low byte comes first. Its id is a hash of all that, so two writers share an id only if they
 * draw the same number in the same second for the same write set. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_RESERVATION_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_RESERVATION_H

#include "engines/dynamodb/client/clock.h"
#include "engines/dynamodb/format/write_set.h"

#define LONGEST_LEASE_MS (UINT64_C(1) << 40)

struct reservation {
    uint64_t id;    /* known by this and `first` together: a late reservation can reuse an id */
    uint64_t nonce; /* the random part of a packed name, or 0 if its name is its id */
    uint64_t first;
    uint64_t latest; /* the first position of its latest range... */
    uint64_t count;  /* ...and the size of that */
    uint64_t ranges; /* 0 for a small writer */
    uint64_t after;  /* not stored: it is reserved only if this position has been */
    bool overflows;  /* not stored: it raises `w`, so that it may write overflow blocks */
    int64_t lease_us;
    struct stamp stamp;
    struct write_set write_set;
};

static inline uint64_t reservation_last(const struct reservation *reservation)
{
    return reservation->latest + reservation->count - 1;
}

/* Adds the reservation's name in the sequence item, packed or not, and a NUL. */
void reservation_put_name(struct buffer *out, const struct reservation *reservation);

/* Packs the reservation, and gives it the id that goes with its present stamp. Adds its name as
 * above. */
void reservation_pack(struct buffer *out, struct reservation *reservation);

/* Fills in all but the positions. False if the name is malformed, or `scratch` has failed. */
bool reservation_unpack(const char *name, const struct service_clock *clock, struct buffer *scratch,
                        struct reservation *reservation);

#endif
