#include "engines/dynamodb/sequencer/deadlock.h"

/* Most waits are shorter, and cost no request here. */
#define SEARCH_INTERVAL_US SECOND_US

/* Ends a search that has run into a circle of others. */
#define LONGEST_CIRCLE 16

static tally_status name_awaited(struct waiter *waiter, uint64_t awaited, struct call *call)
{
    if (waiter->named == awaited) {
        return TALLY_OK;
    }
    waiter->named = awaited;
    return txn_table_name_awaited(waiter->txn_table, waiter->id, awaited, call);
}

/* Replaces `*id` with the transaction that it waits for, or 0. */
static tally_status follow(struct txn_table *txn_table, uint64_t *id, struct call *call)
{
    txn_status_vector txn_statuses = {0};
    txn_table_want(&txn_statuses, *id);
    tally_status status = txn_table_look_up(txn_table, &txn_statuses, call);
    const struct txn_status *txn_status = txn_table_status(&txn_statuses, *id);
    *id = status == TALLY_OK && txn_status->state == TXN_ACTIVE ? txn_status->awaited : 0;
    vector_free(&txn_statuses);
    return status;
}

static tally_status search(const struct waiter *waiter, struct call *call)
{
    uint64_t id = waiter->awaited;
    tally_status status = TALLY_OK;
    for (size_t steps = 0; steps < LONGEST_CIRCLE && id != 0 && id < waiter->id; steps++) {
        status = follow(waiter->txn_table, &id, call);
    }
    return id != waiter->id
               ? status
               : call_fail(call, TALLY_BUSY,
                           "deadlock: the transaction and another were waiting for each other; "
                           "nothing was stored, so try again");
}

tally_status waiter_wait_for(struct waiter *waiter, uint64_t awaited, struct call *call)
{
    int64_t now_us = call_now_us(call);
    if (waiter->awaited != awaited) {
        waiter->awaited = awaited;
        waiter->due_us = now_us + SEARCH_INTERVAL_US;
        return name_awaited(waiter, 0, call);
    }
    if (now_us < waiter->due_us) {
        return TALLY_OK;
    }
    waiter->due_us = now_us + SEARCH_INTERVAL_US;
    tally_status status = name_awaited(waiter, awaited, call);
    return status == TALLY_OK ? search(waiter, call) : status;
}

tally_status waiter_stop(struct waiter *waiter, struct call *call)
{
    waiter->awaited = 0;
    return name_awaited(waiter, 0, call);
}
