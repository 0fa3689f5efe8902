/* The C half of the format in which JavaScript and the library's threads talk; lib/wire.js is the
 * other. No thread but JavaScript's own may touch its values, so everything crosses as bytes.
 *
 * Numbers and flags are varints, counter values are 64 bits, and strings end with NUL.
 *
 *     list of X   a count, then each X
 *     optional X  a flag, then X if it is set
 *     payload     a wire_payload, then, unless it is WIRE_NONE, a size and the bytes
 *     event       type, list of tags, payload (data), payload (metadata)
 *     stored      position, time as a string, event, the flag erased
 *     query       list of (list of types, list of tags)
 *     condition   optional (query, after)
 *     command     condition, list of events
 *     increment   delta, optional key, optional min, optional max */
#ifndef TALLY_NODE_WIRE_H
#define TALLY_NODE_WIRE_H

#include <tally/tally.h>

#include "base/arena.h"
#include "base/buffer.h"

enum wire_payload { WIRE_NONE = 0, WIRE_JSON = 1, WIRE_BYTES = 2 };

/* What is taken from a request lives as long as its bytes and its arena. Running out of memory
 * fails the decoder, and leaves lists empty. */
struct request {
    struct decoder decoder;
    struct arena arena;
};

static inline uint64_t wire_number(struct request *request)
{
    return decode_varint(&request->decoder);
}

static inline bool wire_flag(struct request *request)
{
    return wire_number(request) != 0;
}

static inline const char *wire_string(struct request *request)
{
    return decode_string(&request->decoder);
}

/* Takes a list's count, and gives zeroed room for its items. */
void *wire_list(struct request *request, size_t item_size, size_t *count);

const char *const *wire_strings(struct request *request, size_t *count);
const tally_event *wire_events(struct request *request, size_t *count);
const tally_command *wire_commands(struct request *request, size_t *count);
tally_query wire_query(struct request *request);

/* Optional key, condition, and the flag ignore_own_events. */
tally_append_options wire_append_options(struct request *request);

static inline const char *wire_optional_string(struct request *request)
{
    return wire_flag(request) ? wire_string(request) : NULL;
}

tally_counter_options wire_increment(struct request *request, int64_t *delta);

/* Adds the list of events that `answer` starts with. */
tally_status wire_propose(struct decoder answer, tally_proposal *proposal);

void wire_put_stored(struct buffer *out, const tally_event *event);

/* Its five fields, in order. */
void wire_put_receipt(struct buffer *out, const tally_receipt *receipt);

/* Whether `page` holds as many events as JavaScript should parse in one turn of its loop. */
bool wire_page_is_full(const struct buffer *page);

#endif
