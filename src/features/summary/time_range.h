/* The times that a read asks for. */
#ifndef TALLY_FEATURES_SUMMARY_TIME_RANGE_H
#define TALLY_FEATURES_SUMMARY_TIME_RANGE_H

#include "base/call.h"

/* Both ends belong to it. */
struct time_range {
    int64_t first_us;
    int64_t last_us;
};

/* Takes `since` and `until`, which may be NULL. */
tally_status time_range_parse(const tally_read_options *options, struct time_range *range,
                              struct call *call);

static inline bool time_range_covers(struct time_range range, int64_t from_us, int64_t to_us)
{
    return range.first_us <= from_us && to_us <= range.last_us;
}

static inline bool time_range_meets(struct time_range range, int64_t from_us, int64_t to_us)
{
    return GREATER(range.first_us, from_us) <= LESSER(range.last_us, to_us);
}

#endif
