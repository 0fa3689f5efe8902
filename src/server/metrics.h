/* What the server counts, for Prometheus. Any thread may add to it. */
#ifndef TALLY_SERVER_METRICS_H
#define TALLY_SERVER_METRICS_H

#include "base/buffer.h"
#include "server/route.h"

#define METRICS_BUCKETS 12
#define METRICS_STATUSES 600

struct route_metrics {
    _Atomic uint64_t by_status[METRICS_STATUSES];
    _Atomic uint64_t by_duration[METRICS_BUCKETS];
    _Atomic uint64_t duration_us;
};

/* Starts zeroed, but for the table. */
struct metrics {
    const struct route *table;                    /* of ROUTE_COUNT routes */
    struct route_metrics routes[ROUTE_COUNT + 1]; /* the last is for requests without a route */
    _Atomic uint64_t events_appended;
    _Atomic uint64_t store_requests;
    _Atomic uint64_t read_milliunits;
    _Atomic uint64_t write_milliunits;
};

void metrics_count_reply(struct metrics *metrics, const struct route *route, unsigned status,
                         int64_t duration_us);

/* Adds `cost`, and zeroes it. */
void metrics_take_cost(struct metrics *metrics, tally_cost *cost);
tally_cost metrics_cost(const struct metrics *metrics);

/* What is measured rather than counted. */
struct gauges {
    size_t connections;
    size_t subscribers;
    size_t waits;
};

void metrics_write(struct buffer *out, const struct metrics *metrics, const struct gauges *gauges);

#endif
