/* The log cut into spans of consecutive events, with the earliest and the latest time of each.
 * Times have no order, but most lie near their neighbours', so a read by time can leave out most
 * spans. When there are too many, each is joined with the next. */
#ifndef TALLY_FEATURES_SUMMARY_SPANS_H
#define TALLY_FEATURES_SUMMARY_SPANS_H

#include "base/buffer.h"

#define MOST_SPANS 1024

/* The events above the last position of the span before it, up to its own. */
struct span {
    uint64_t last;
    uint64_t events;
    int64_t earliest_us;
    int64_t latest_us;
};

/* Starts zeroed. */
struct spans {
    struct span items[MOST_SPANS];
    size_t count;
};

/* `position` is above all before. */
void spans_add(struct spans *spans, uint64_t position, int64_t time_us);

/* The index of the span that `position` lies in, or `count` if it is above them all. */
size_t spans_find(const struct spans *spans, uint64_t position);

/* The position that the span at `index` starts above. `index` may be `count`. */
static inline uint64_t spans_start(const struct spans *spans, size_t index)
{
    return index == 0 ? 0 : spans->items[index - 1].last;
}

/* All of them as one; zeroes if there is none. */
struct span spans_whole(const struct spans *spans);

void spans_encode(const struct spans *spans, struct buffer *out);

/* False if it is malformed. */
bool spans_decode(struct spans *spans, struct decoder *input);

#endif
