/* What one large append without conditions costs on the simulator's model of DynamoDB. Its events
 * are shaped like the log of a permit office: each case goes through six usual steps and now and
 * then a rare one, and an event has a tag for its case, its clerk and its channel. */
#include <stdio.h>

#include "sim/world/fiber.h"
#include "sim/world/process.h"
#include "support/data.h"
#include "support/measure.h"

#define EVENTS 8577
#define USUAL_TYPES 6
#define RARE_TYPES 21
#define RARE_ONE_IN 18
#define CLERKS 48
#define CHANNELS 5
#define DATA_BYTES 100

static struct world world = {.chance = 1};
static struct service service = {&world, .transaction_us = 10 * MILLISECOND_US,
                                 .partition_write_units = 1000, .partition_read_units = 3000,
                                 .partitions = WARM_PARTITIONS};
static struct network network = {&world, &service, .fastest_us = 2000, .slowest_us = 3000};

static void stage_event(tally_txn *txn, size_t index, uint64_t *random, tally_call *call)
{
    size_t step = data_random(random) % RARE_ONE_IN == 0
                      ? USUAL_TYPES + data_random(random) % RARE_TYPES
                      : index % USUAL_TYPES;
    size_t number = index / USUAL_TYPES;
    char type[64];
    char tags[3][TAG_BYTES];
    snprintf(type, sizeof type, "T%02zu Determine necessity of a step", step);
    snprintf(tags[0], TAG_BYTES, "case=case-%zu", number);
    snprintf(tags[1], TAG_BYTES, "resource=Resource%02u", (unsigned)(data_random(random) % CLERKS));
    snprintf(tags[2], TAG_BYTES, "channel=Channel%zu", number % CHANNELS);
    tally_event event = {.type = type,
                         .tags = (const char *[]){tags[0], tags[1], tags[2]},
                         .tag_count = COUNT_OF(tags),
                         .data = data_payload(index),
                         .data_size = DATA_BYTES,
                         .data_encoding = TALLY_BYTES};
    require_ok(tally_txn_extend(txn, &event, 1, call), call);
}

static void load(void *context)
{
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    require_ok(process_open_store(process_new(&network), "",
                                  &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call),
               &call);
    call = TALLY_CALL();
    int64_t began_us = world.now_us;
    tally_txn *txn = NULL;
    uint64_t random = 1;
    require_ok(tally_txn_begin(store, NULL, &txn, &call), &call);
    for (size_t i = 0; i < EVENTS; i++) {
        stage_event(txn, i, &random, &call);
    }
    require_ok(tally_txn_commit(txn, NULL, &call), &call);
    tally_txn_close(txn, &call);
    printf("{\"name\":\"permits\",\"rate\":%.1f,\"requests\":%zu,\"units\":%.0f}\n",
           (double)EVENTS * SECOND_US / (double)(world.now_us - began_us),
           (size_t)call.cost.requests, call.cost.write_units + call.cost.read_units);

    tally_check_report report;
    require_ok(tally_check(store, NULL, &report, &call), &call);
    REQUIRE(report.events == EVENTS);
    tally_close(store);
}

int main(void)
{
    data_init();
    REQUIRE(fiber_run_world(&world, load, NULL, NEVER_US));
    service_free(&service);
    world_free(&world);
    return 0;
}
