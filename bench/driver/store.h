/* What the workloads need of a store. Tally and each peer supply this table, so all run the same
 * code on the same data. peers/rust/src/lib.rs mirrors it. A failure ends the process. */
#ifndef TALLY_BENCH_STORE_H
#define TALLY_BENCH_STORE_H

#include "support/data.h"

#define BATCH_EVENTS 512 /* the most in one append */

/* The events above `after` with this type and tag. Both are NULL to match every event. */
struct bench_query {
    const char *type;
    const char *tag;
    uint64_t after;
};

typedef void bench_visit_fn(void *context, uint64_t position, const char *payload, size_t size);

struct bench_store {
    void *(*open)(const char *location);
    void (*close)(void *store);

    /* What one thread works through: a connection, if the store is a server. */
    void *(*connect)(void *store);
    void (*disconnect)(void *client);

    /* Durably. Gives the last position, or 0 if `guard`, which may be NULL, matched an event. */
    uint64_t (*append)(void *client, const struct bench_event *events, size_t count,
                       const struct bench_query *guard);

    /* Gives the head. */
    uint64_t (*read)(void *client, const struct bench_query *query, bench_visit_fn *visit,
                     void *context);
};

/* At any URL. Like is compared with like: the embedded peers take bytes, and the one on PostgreSQL
 * JSON, which Tally has to check. */
extern const struct bench_store tally_bytes;
extern const struct bench_store tally_json;

extern const struct bench_store tally_server; /* at a loopback port */

#endif
