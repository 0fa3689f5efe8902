/* Idempotency keys, which need nothing of an engine but tags and conditions.
 *
 * An append with a key carries it as a hidden tag (see record.h), and its first condition forbids
 * that tag anywhere in the log. So of two appends with one key, one has a conflict. That one looks
 * the tag up, and compares digests to tell a repeat from a mistake.
 *
 * The request digest is permanent. It starts as 16 zero bytes; each event turns it into XXH3-128 of
 * the digest so far and the event's record, encoded with time 0, no key and no digest. */
#ifndef TALLY_CORE_IDEMPOTENCY_H
#define TALLY_CORE_IDEMPOTENCY_H

#include "core/engine.h"

/* What no erasure changes of an append, and the events that have its key show. */
struct outline {
    uint64_t first_type; /* as a term */
    uint64_t last_type;
    uint64_t count; /* of a stored append, the most that it can have */
};

/* It points into itself, so it must not be moved. */
struct key {
    const char *text; /* NULL for an append without a key */
    uint8_t request_digest[RECORD_DIGEST_BYTES];
    struct outline outline;
    tally_query query; /* matches the hidden tag */

    /* The append that already has the key, if key_look_up found one. */
    uint64_t first;
    uint64_t last;
    uint8_t stored_digest[RECORD_DIGEST_BYTES];
    struct outline stored_outline;

    /* Private. */
    char tag[RECORD_MAX_TAG_BYTES + 1];
    const char *tags[1];
    tally_query_item item;
};

/* `text` may be NULL. */
tally_status key_init(struct key *key, const char *text, struct call *call);

/* Folds a clean event into the digest. False when memory runs out. */
bool key_absorb(struct key *key, const tally_event *event, struct buffer *scratch);

tally_status key_look_up(struct key *key, struct engine *engine, struct call *call);

/* TALLY_INVALID if the append that was found had other events. Once any of them is erased, only
 * the outline can tell. */
tally_status key_check_events(const struct key *key, struct call *call);

/* The receipt for a repeat of the append that was found. */
static inline tally_receipt key_receipt(const struct key *key)
{
    return (tally_receipt){.first = key->first, .last = key->last, .repeated = true};
}

#endif
