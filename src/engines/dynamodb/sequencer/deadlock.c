#include "engines/dynamodb/sequencer/deadlock.h"

/* Most waits are shorter, and cost no request here. */
#define SEARCH_INTERVAL_US SECOND_US

/* Ends a search that has run into a cycle of others. */
#define LONGEST_CYCLE 16

static tally_status set_awaited(struct waiter *waiter, uint64_t awaited, struct call *call)
{
    if (waiter->stored == awaited) {
        return TALLY_OK;
    }
    waiter->stored = awaited;
    return txn_table_set_awaited(waiter->txn_table, waiter->id, awaited, call);
}

tally_status waiter_wait_for(struct waiter *waiter, uint64_t awaited, struct call *call)
{
    int64_t now_us = call_now_us(call);
    if (waiter->awaited != awaited) {
        waiter->awaited = awaited;
        waiter->due_us = now_us + SEARCH_INTERVAL_US;
        return set_awaited(waiter, 0, call);
    }
    if (now_us < waiter->due_us) {
        return TALLY_OK;
    }
    waiter->due_us = now_us + SEARCH_INTERVAL_US;
    tally_status status = set_awaited(waiter, awaited, call);
    uint64_t id = status == TALLY_OK ? awaited : 0;
    for (size_t steps = 0; steps < LONGEST_CYCLE && id != 0 && id < waiter->id; steps++) {
        txn_status_vector txns = {0};
        txn_table_want(&txns, id);
        status = txn_table_look_up(waiter->txn_table, &txns, call);
        id = status == TALLY_OK && txns.items[0].state == TXN_ACTIVE ? txns.items[0].awaited : 0;
        vector_free(&txns);
    }
    return id != waiter->id
               ? status
               : call_fail(call, TALLY_BUSY,
                           "deadlock: the transaction and another were waiting for each other; "
                           "nothing was stored, so try again");
}

tally_status waiter_stop(struct waiter *waiter, struct call *call)
{
    waiter->awaited = 0;
    return set_awaited(waiter, 0, call);
}
