#include "server/reports/metrics.h"

#include <inttypes.h>

static const int64_t bucket_bounds_us[METRICS_BUCKETS - 1] = {
    100, 300, 1000, 3000, 10000, 30000, 100000, 300000, 1000000, 3000000, 10000000};

void metrics_count_reply(struct metrics *metrics, const struct route *route, unsigned status,
                         int64_t duration_us)
{
    struct route_metrics *counts =
        &metrics->routes[route == NULL ? MOST_ROUTES : route - metrics->table];
    size_t bucket = 0;
    while (bucket < COUNT_OF(bucket_bounds_us) && duration_us > bucket_bounds_us[bucket]) {
        bucket++;
    }
    assert(status < METRICS_STATUSES);
    counts->by_status[status]++;
    counts->by_duration[bucket]++;
    counts->duration_us += (uint64_t)duration_us;
}

void metrics_take_cost(struct metrics *metrics, tally_cost *cost)
{
    if (cost->requests > 0) {
        metrics->store_requests += cost->requests;
        metrics->read_milliunits += (uint64_t)(cost->read_units * 1000);
        metrics->write_milliunits += (uint64_t)(cost->write_units * 1000);
        *cost = (tally_cost){0};
    }
}

tally_cost metrics_cost(const struct metrics *metrics)
{
    return (tally_cost){metrics->store_requests, (double)metrics->read_milliunits / 1000,
                        (double)metrics->write_milliunits / 1000};
}

/* ---- The text format ---- */

#define REQUESTS "tally_http_requests_total"
#define DURATIONS "tally_http_request_duration_seconds"
#define POSITIONS "tally_checkpoint_position"
#define LAGS "tally_checkpoint_lag"

static void put_heading(struct buffer *out, const char *name, const char *type, const char *help)
{
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

/* Leaves the braces open for one more label. */
static void start_sample(struct buffer *out, const char *name, const struct route *route)
{
    buffer_printf(out, "%s{method=\"%s\",route=\"%s\"", name, route == NULL ? "" : route->method,
                  route_label(route));
}

/* Only for a route that has been counted: the table is shorter than the room for it. */
static const struct route *route_at(const struct metrics *metrics, size_t index)
{
    return index < MOST_ROUTES ? &metrics->table[index] : NULL;
}

static void put_requests(struct buffer *out, const struct metrics *metrics, size_t index)
{
    const struct route_metrics *counts = &metrics->routes[index];
    for (unsigned status = 0; status < METRICS_STATUSES; status++) {
        if (counts->by_status[status] > 0) {
            start_sample(out, REQUESTS, route_at(metrics, index));
            buffer_printf(out, ",status=\"%u\"} %" PRIu64 "\n", status, counts->by_status[status]);
        }
    }
}

static void put_durations(struct buffer *out, const struct route_metrics *counts,
                          const struct route *route)
{
    uint64_t total = 0;
    for (size_t i = 0; i < METRICS_BUCKETS; i++) {
        total += counts->by_duration[i];
        start_sample(out, DURATIONS "_bucket", route);
        if (i < COUNT_OF(bucket_bounds_us)) {
            buffer_printf(out, ",le=\"%g\"}", (double)bucket_bounds_us[i] / SECOND_US);
        } else {
            buffer_put_text(out, ",le=\"+Inf\"}");
        }
        buffer_printf(out, " %" PRIu64 "\n", total);
    }
    start_sample(out, DURATIONS "_sum", route);
    buffer_printf(out, "} %.6f\n", (double)counts->duration_us / SECOND_US);
    start_sample(out, DURATIONS "_count", route);
    buffer_printf(out, "} %" PRIu64 "\n", total);
}

struct sample {
    const char *name, *type, *help;
    double value;
};

static void put_samples(struct buffer *out, const struct sample *samples, size_t count)
{
    for (const struct sample *sample = samples; sample < samples + count; sample++) {
        put_heading(out, sample->name, sample->type, sample->help);
        buffer_printf(out, "%s %.16g\n", sample->name, sample->value);
    }
}

static void put_totals(struct buffer *out, const struct metrics *metrics,
                       const struct gauges *gauges)
{
    tally_cost cost = metrics_cost(metrics);
    const struct sample totals[] = {
        {"tally_http_connections", "gauge", "Open connections.", (double)gauges->connections},
        {"tally_subscribers", "gauge", "Open subscriptions.", (double)gauges->subscribers},
        {"tally_checkpoint_waits", "gauge", "Requests that wait for a checkpoint.",
         (double)gauges->waits},
        {"tally_events_appended_total", "counter", "Events stored through this server.",
         (double)metrics->events_appended},
        {"tally_store_requests_total", "counter", "Requests to a remote store.",
         (double)cost.requests},
        {"tally_store_read_units_total", "counter", "DynamoDB read units.", cost.read_units},
        {"tally_store_write_units_total", "counter", "DynamoDB write units.", cost.write_units},
        {"tally_request_log_dropped_total", "counter", "Lines that the request log has lost.",
         (double)gauges->dropped_log_lines},
        {"tally_store_up", "gauge", "Whether the store could be read.", gauges->store != NULL},
    };
    put_samples(out, totals, COUNT_OF(totals));
}

/* A name has no line break, the one other character that a label must escape. */
static void put_checkpoint(struct buffer *out, const char *metric, const char *name, uint64_t value)
{
    buffer_printf(out, "%s{checkpoint=\"", metric);
    for (; *name != '\0'; name++) {
        buffer_put_text(out, *name == '"' || *name == '\\' ? "\\" : "");
        buffer_put_byte(out, (uint8_t)*name);
    }
    buffer_printf(out, "\"} %" PRIu64 "\n", value);
}

static void put_store(struct buffer *out, const struct store_gauges *store)
{
    const struct sample samples[] = {
        {"tally_head", "gauge", "The position up to which the log is final.", (double)store->head},
        {"tally_last_position", "gauge", "The last position given out.",
         (double)store->last_position},
        {"tally_checkpoints_truncated", "gauge", "Whether there are too many to show.",
         store->has_more_checkpoints},
    };
    put_samples(out, samples, COUNT_OF(samples));

    const struct checkpoint_gauge *checkpoints = store->checkpoints.items;
    put_heading(out, POSITIONS, "gauge", "How far each consumer has come.");
    for (size_t i = 0; i < store->checkpoints.count; i++) {
        put_checkpoint(out, POSITIONS, checkpoints[i].name, checkpoints[i].position);
    }
    put_heading(out, LAGS, "gauge", "Positions from each checkpoint to the last one given out.");
    for (size_t i = 0; i < store->checkpoints.count; i++) {
        uint64_t position = LESSER(checkpoints[i].position, store->last_position);
        put_checkpoint(out, LAGS, checkpoints[i].name, store->last_position - position);
    }
}

void metrics_write(struct buffer *out, const struct metrics *metrics, const struct gauges *gauges)
{
    const struct route_metrics *counts = metrics->routes;
    put_heading(out, REQUESTS, "counter", "Replies, by route and status.");
    for (size_t i = 0; i <= MOST_ROUTES; i++) {
        put_requests(out, metrics, i);
    }
    put_heading(out, DURATIONS, "histogram", "From a request's headers to the start of its reply.");
    for (size_t i = 0; i <= MOST_ROUTES; i++) {
        if (counts[i].duration_us > 0) {
            put_durations(out, &counts[i], route_at(metrics, i));
        }
    }
    put_totals(out, metrics, gauges);
    if (gauges->store != NULL) {
        put_store(out, gauges->store);
    }
}
