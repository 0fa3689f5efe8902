/* The way from processes to the model of DynamoDB and back, with all that can go wrong on it. */
#ifndef TALLY_TEST_SIM_WORLD_NETWORK_H
#define TALLY_TEST_SIM_WORLD_NETWORK_H

#include "aws/http.h"
#include "sim/model/service.h"

/* Starts zeroed but for the settings. */
struct network {
    /* Settings. Each way takes from `fastest_us` to `slowest_us`, unless a fault strikes. */
    struct world *world;
    struct service *service;
    int64_t fastest_us;
    int64_t slowest_us;

    size_t process_count;
    uint64_t request_count;
    uint64_t late_changes; /* late writes that changed the table */
    uint64_t digest;       /* of every request that arrived, and when */

    /* Private. */
    size_t flight_count;
    struct flight *lurkers;
};

/* `struct http`'s run, for the process with the number `sender`. */
tally_status network_run(struct network *network, size_t sender, struct http_exchange *exchanges,
                         size_t count, struct call *call);

/* From a fiber: waits until no request is on its way and no transaction is being applied. */
void network_await_quiet(struct network *network);

#endif
