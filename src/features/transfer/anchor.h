/* The anchor ties a continuation to the log that it continues. Stores have no id that a copy would
 * not share, so the log is known by its last events: their times are a writer's microseconds.
 *
 * For each of the last ANCHOR_EVENTS events at or below a position, newest first, it has two u64s:
 * a hash of the position, time and type, which never change; and a hash of the whole event, or 0 if
 * that is erased. This format is permanent. */
#ifndef TALLY_FEATURES_TRANSFER_ANCHOR_H
#define TALLY_FEATURES_TRANSFER_ANCHOR_H

#include "core/engine.h"

#define ANCHOR_EVENTS 16
#define ANCHOR_EVENT_BYTES 16

struct anchor {
    uint8_t bytes[ANCHOR_EVENTS * ANCHOR_EVENT_BYTES];
    size_t size;
};

tally_status anchor_read(struct engine *engine, uint64_t position, struct anchor *anchor,
                         struct call *call);

/* Whether both are of one log. An event that either has erased counts by its first hash alone. */
bool anchor_matches(const struct anchor *left, const struct anchor *right);

/* An event's first hash. */
uint64_t anchor_hash_of(uint64_t position, int64_t time_us, const char *type);

#endif
