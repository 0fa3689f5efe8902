/* The service's clock, which all clients share through the Date header of its replies. It lets a
 * client that has only just started tell that a lease has run out. No promise rests on it.
 *
 * A Date is rounded down to a second. So a stamp is the latest that the time can be, and is
 * compared with the earliest: a lease ends up to 2 s late, and not early. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_CLOCK_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_CLOCK_H

#include "base/host.h"

/* Starts zeroed but for the host. */
struct service_clock {
    const struct host *host;
    _Atomic int64_t date_us;   /* of the last reply that had one, or 0 */
    _Atomic int64_t offset_us; /* the least by which it is ahead of the host's monotonic clock */
};

/* When a lease began, since 1970. */
struct stamp {
    int64_t time_us;
    bool shared; /* by the service's clock, and in whole seconds; otherwise by the writer's own */
};

/* Takes the Date of a reply to a request that was sent at the monotonic time `sent_us`. */
void clock_note_date(struct service_clock *clock, int64_t date_us, int64_t sent_us);

/* The stamp for a lease that begins at the monotonic time `at_us`. */
struct stamp clock_stamp(const struct service_clock *clock, int64_t at_us, int64_t lease_us);

bool clock_is_past(const struct service_clock *clock, struct stamp stamp, int64_t lease_us);

/* The least and the most that the service's clock can show now. */
void clock_bounds(const struct service_clock *clock, int64_t *earliest_us, int64_t *latest_us);

#endif
