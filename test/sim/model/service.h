/* A model of DynamoDB: one table, in memory, on a world's time and with its faults.
 *
 * It is as unkind as the service's documents allow. Whatever it does not model, such as a field
 * that it does not know or a read that is not strongly consistent, it refuses as invalid. */
#ifndef TALLY_TEST_SIM_MODEL_SERVICE_H
#define TALLY_TEST_SIM_MODEL_SERVICE_H

#include <tally/tally.h>

#include "sim/model/table.h"
#include "sim/world/world.h"

#define SERVICE_MESSAGE_BYTES 256

/* A new on-demand table takes 4,000 write and 12,000 read units a second. */
#define NEW_TABLE_PARTITIONS 4

/* Of a table whose warm throughput has been raised to 400,000 write units a second. */
#define WARM_PARTITIONS 400

/* Starts zeroed but for the settings. */
struct service {
    /* Settings. */
    struct world *world;
    int64_t transaction_us;         /* how long one takes to apply its items, unless it stalls */
    unsigned partition_write_units; /* a second, for each partition; 0 for no limit */
    unsigned partition_read_units;
    size_t partitions; /* or 0 for those of a new table; fixed once a request has come */

    struct table table;
    tally_cost billed;
    char first_mistake[SERVICE_MESSAGE_BYTES]; /* why a request was first refused as invalid */

    /* Private. */
    struct arena scratch;
    struct allowance *allowances; /* for each partition, by usage */
    size_t unapplied_writes;
};

struct answer {
    int status;
    struct buffer body;
    int64_t ready_us; /* when the service sends it */
};

/* Takes a request that arrives now. `answer` comes in zeroed, and the caller frees its body. */
void service_answer(struct service *service, const char *operation, struct slice body,
                    int64_t signed_us, struct answer *answer);

/* Whether some transaction has yet to apply an item. */
bool service_is_applying(const struct service *service);

void service_drop_table(struct service *service);
void service_free(struct service *service);

#endif
