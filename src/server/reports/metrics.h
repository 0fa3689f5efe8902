/* What the server counts, for Prometheus. Any thread may add to it. */
#ifndef TALLY_SERVER_REPORTS_METRICS_H
#define TALLY_SERVER_REPORTS_METRICS_H

#include "base/buffer.h"
#include "server/route.h"

#define METRICS_BUCKETS 12
#define METRICS_STATUSES 600
#define METRICS_MOST_CHECKPOINTS 1000

struct route_metrics {
    _Atomic uint64_t by_status[METRICS_STATUSES];
    _Atomic uint64_t by_duration[METRICS_BUCKETS];
    _Atomic uint64_t duration_us;
};

/* Starts zeroed, but for the table. */
struct metrics {
    const struct route *table;
    struct route_metrics routes[MOST_ROUTES + 1]; /* the last is for requests without a route */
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

struct checkpoint_gauge {
    char name[TALLY_MAX_NAME_BYTES + 1];
    uint64_t position;
};

struct store_gauges {
    uint64_t head;
    uint64_t last_position;
    VECTOR(struct checkpoint_gauge) checkpoints;
    bool has_more_checkpoints;
};

/* What is measured rather than counted. */
struct gauges {
    size_t connections;
    size_t subscribers;
    size_t waits;
    uint64_t dropped_log_lines;
    const struct store_gauges *store; /* NULL if it cannot be read */
};

void metrics_write(struct buffer *out, const struct metrics *metrics, const struct gauges *gauges);

#endif
