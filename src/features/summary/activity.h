/* How many events each period of time has. Only periods that have any are kept, and they are made
 * longer whenever there are too many. So the result does not depend on the order of the times, and
 * a few stray ones take no detail from the rest. */
#ifndef TALLY_FEATURES_SUMMARY_ACTIVITY_H
#define TALLY_FEATURES_SUMMARY_ACTIVITY_H

#include <tally/tally.h>

#include "base/buffer.h"

/* Starts zeroed. */
struct activity {
    tally_period periods[TALLY_MAX_PERIODS + 1]; /* in order */
    size_t count;
    size_t level; /* which length they have */
};

int64_t activity_period_us(const struct activity *activity);
void activity_add(struct activity *activity, int64_t time_us);
void activity_encode(const struct activity *activity, struct buffer *out);

/* False if it is malformed. */
bool activity_decode(struct activity *activity, struct decoder *input);

#endif
