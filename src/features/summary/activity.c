#include "features/summary/activity.h"

#include "base/host.h"

#define DAY_S INT64_C(86400)
#define LONGEST_PERIOD_S (DAY_S * 364 * 32)
#define LAST_TIME_US                                                                               \
    (TALLY_MAX_PERIODS * LONGEST_PERIOD_S * SECOND_US - 1) /* past the year 9999                   \
                                                            */

/* Each divides the next, so that periods can be joined. */
static const int64_t lengths_s[] = {
    1, 10, 60, 600, 3600, 21600, DAY_S, 7 * DAY_S, 28 * DAY_S, 364 * DAY_S, LONGEST_PERIOD_S,
};

int64_t activity_period_us(const struct activity *activity)
{
    return lengths_s[activity->level] * SECOND_US;
}

static void lengthen(struct activity *activity)
{
    activity->level++;
    assert(activity->level < COUNT_OF(lengths_s));
    size_t kept = 0;
    for (size_t i = 0; i < activity->count; i++) {
        tally_period period = activity->periods[i];
        period.start_us -= period.start_us % activity_period_us(activity);
        if (kept > 0 && activity->periods[kept - 1].start_us == period.start_us) {
            activity->periods[kept - 1].events += period.events;
        } else {
            activity->periods[kept++] = period;
        }
    }
    activity->count = kept;
}

/* The index of the first period that starts at or after `start_us`. */
static size_t find(const struct activity *activity, int64_t start_us)
{
    size_t high = activity->count;
    if (high > 0 && activity->periods[high - 1].start_us == start_us) {
        return high - 1;
    }
    size_t low = 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (activity->periods[middle].start_us < start_us) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static void add(struct activity *activity, int64_t time_us, uint64_t events)
{
    int64_t start_us = LESSER(GREATER(time_us, 0), LAST_TIME_US);
    start_us -= start_us % activity_period_us(activity);
    size_t at = find(activity, start_us);
    tally_period *period = &activity->periods[at];
    if (at == activity->count || period->start_us != start_us) {
        memmove(period + 1, period, (activity->count++ - at) * sizeof *period);
        *period = (tally_period){start_us, 0};
    }
    period->events += events;
    while (activity->count > TALLY_MAX_PERIODS) {
        lengthen(activity);
    }
}

void activity_add(struct activity *activity, int64_t time_us)
{
    add(activity, time_us, 1);
}

void activity_encode(const struct activity *activity, struct buffer *out)
{
    buffer_put_varint(out, activity->level);
    buffer_put_varint(out, activity->count);
    for (size_t i = 0; i < activity->count; i++) {
        buffer_put_u64(out, (uint64_t)activity->periods[i].start_us);
        buffer_put_varint(out, activity->periods[i].events);
    }
}

bool activity_decode(struct activity *activity, struct decoder *input)
{
    uint64_t level = decode_varint(input);
    if (level >= COUNT_OF(lengths_s)) {
        return false;
    }
    activity->level = (size_t)level;
    for (uint64_t left = decode_varint(input); left > 0 && !input->failed; left--) {
        int64_t start_us = (int64_t)decode_u64(input);
        add(activity, start_us, decode_varint(input));
    }
    return !input->failed;
}
