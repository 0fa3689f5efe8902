/* The work that is measured, one operation at a time, with a check of every result. */
#ifndef TALLY_BENCH_WORKLOADS_H
#define TALLY_BENCH_WORKLOADS_H

#include "driver/store.h"

/* One thread's state. */
struct worker {
    const struct bench_store *store;
    void *client;
    uint64_t entities;    /* that the store was filled with */
    uint64_t next_entity; /* none from here on is in the store, or another worker's */
    uint64_t random;
    uint64_t appended; /* events that were acknowledged */
};

struct workload {
    const char *name;
    uint64_t (*step)(struct worker *worker);       /* gives what it adds to the rate; 0 when done */
    uint64_t (*fill_cache)(struct worker *worker); /* or NULL; for one that can hold the store */
};

/* NULL if there is none. */
const struct workload *workload_named(const char *name);

uint64_t workload_head(struct worker *worker);

/* Requires that exactly `count` events lie above `head`, and that a stale guard is refused. */
void workload_verify(struct worker *worker, uint64_t head, uint64_t count);

#endif
