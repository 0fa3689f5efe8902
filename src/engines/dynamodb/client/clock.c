#include "engines/dynamodb/client/clock.h"

/* For a stamp by the writer's own clock. Such a writer corrects that clock by the Date header once
 * it is 30 s off. */
#define SKEW_ALLOWANCE_US (40 * SECOND_US)

/* For a reader whose endpoint sends no Date, so that nothing corrects any clock. */
#define DATELESS_ALLOWANCE_US (300 * SECOND_US)

static int64_t whole_seconds_up(int64_t time_us)
{
    return (time_us + SECOND_US - 1) / SECOND_US * SECOND_US;
}

/* An earlier estimate stands unless this reply contradicts it, so a slow reply spoils nothing. */
void clock_note_date(struct service_clock *clock, int64_t date_us, int64_t sent_us)
{
    if (date_us <= 0) {
        return;
    }
    int64_t least_us = date_us - clock->host->now_us(clock->host);
    int64_t most_us = date_us + SECOND_US - sent_us;
    int64_t offset_us = atomic_load(&clock->offset_us);
    if (atomic_load(&clock->date_us) == 0 || offset_us < least_us || offset_us > most_us) {
        atomic_store(&clock->offset_us, least_us);
    }
    atomic_store(&clock->date_us, date_us);
}

/* The lease's end is what is rounded, since only a Date, in whole seconds, is compared with it. */
struct stamp clock_stamp(const struct service_clock *clock, int64_t at_us, int64_t lease_us)
{
    const struct host *host = clock->host;
    if (atomic_load(&clock->date_us) == 0) {
        return (struct stamp){.time_us = host->wall_us(host) - (host->now_us(host) - at_us)};
    }
    int64_t latest_us = at_us + atomic_load(&clock->offset_us) + SECOND_US;
    return (struct stamp){
        .time_us = whole_seconds_up(latest_us + lease_us) - whole_seconds_up(lease_us),
        .shared = true,
    };
}

bool clock_is_past(const struct service_clock *clock, struct stamp stamp, int64_t lease_us)
{
    int64_t date_us = atomic_load(&clock->date_us);
    if (date_us == 0) {
        date_us = clock->host->wall_us(clock->host) - DATELESS_ALLOWANCE_US;
    } else if (!stamp.shared) {
        date_us -= SKEW_ALLOWANCE_US;
    }
    return lease_us >= 0 && stamp.time_us <= date_us - lease_us;
}

void clock_bounds(const struct service_clock *clock, int64_t *earliest_us, int64_t *latest_us)
{
    const struct host *host = clock->host;
    if (atomic_load(&clock->date_us) == 0) {
        *earliest_us = host->wall_us(host) - DATELESS_ALLOWANCE_US;
        *latest_us = *earliest_us + 2 * DATELESS_ALLOWANCE_US;
    } else {
        *earliest_us = host->now_us(host) + atomic_load(&clock->offset_us);
        *latest_us = *earliest_us + SECOND_US;
    }
}
