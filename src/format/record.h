/* An event as every engine stores it. This format is permanent.
 *
 *     varint   size of the rest
 *     byte     flags: 1 has data, 2 the data is bytes, 4 has metadata, 8 has a digest,
 *              and those of enum record_flag
 *     u64      time, in microseconds since 1970
 *     string   type, ending with NUL
 *     byte     number of tags
 *     string   each tag, ending with NUL
 *     [varint size, bytes]   data
 *     [varint size, bytes]   metadata
 *     [16 bytes]             digest
 *
 * A record does not hold its position; the chunk around it does.
 *
 * The first and the last event of an append with an idempotency key end their tags with a hidden
 * one: RECORD_KEY_MARK, then the key. No user's tag can look like that, and engines index it as
 * any other. The last event also has the request digest: that of all the append's events (see
 * idempotency.h). An erasure of any of them leaves 16 zero bytes in its place. */
#ifndef TALLY_FORMAT_RECORD_H
#define TALLY_FORMAT_RECORD_H

#include <tally/tally.h>

#include "base/buffer.h"

#define RECORD_KEY_MARK '\x01'
#define RECORD_DIGEST_BYTES 16
#define RECORD_MAX_TAGS (TALLY_MAX_TAGS + 1)
#define RECORD_MAX_TAG_BYTES (TALLY_MAX_NAME_BYTES + 1)

/* No append of a user's sets these, and format 1 has neither. */
enum record_flag {
    RECORD_ERASED = 16, /* an erasure has removed something from the event */
    RECORD_ERASURE = 32 /* the event is the record of an erasure */
};

/* A view of an encoded record; everything points into `encoded`. */
struct record {
    struct slice encoded; /* size prefix included */
    int64_t time_us;
    const char *type;
    const char *tags; /* back to back: step with record_next_tag */
    size_t tag_count;
    struct slice data; /* `bytes` is NULL if there is none */
    struct slice metadata;
    const uint8_t *request_digest; /* or NULL */
    tally_encoding data_encoding;
    unsigned flags; /* of enum record_flag */
};

static inline const char *record_next_tag(const char *tag)
{
    return tag + strlen(tag) + 1;
}

/* Adds the record of a clean event (see event.h) to `out`. `key` and `request_digest` may be NULL.
 */
void record_encode(struct buffer *out, const tally_event *event, const char *key,
                   const uint8_t *request_digest);

void record_encode_flagged(struct buffer *out, const tally_event *event, const char *key,
                           const uint8_t *request_digest, unsigned flags);

extern const uint8_t record_erased_digest[RECORD_DIGEST_BYTES];

/* Takes one record from `input`. False if it is malformed. */
bool record_decode(struct decoder *input, struct record *record);

/* Steps over one record without looking inside, and returns its bytes. */
struct slice record_skip(struct decoder *input);

/* The idempotency key that the record carries, or NULL. */
const char *record_key(const struct record *record);

/* A record as users see it, without its hidden tag. */
struct event_view {
    tally_event event;
    unsigned flags; /* of enum record_flag */
    const char *tags[RECORD_MAX_TAGS];
};

/* For an event that is part of a view, as all are that the library lends. */
static inline unsigned event_flags(const tally_event *event)
{
    return ((const struct event_view *)event)->flags;
}

void record_view(const struct record *record, uint64_t position, struct event_view *view);

#endif
