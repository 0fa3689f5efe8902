#include "dynamodb/heartbeat.h"

#define BEATS_PER_LEASE 3

static bool is_stopping(void *context)
{
    struct heartbeat *heartbeat = context;
    return atomic_load(&heartbeat->stopping);
}

/* A beat that fails is given up when the next is due. */
static void beat_until_stopped(void *context)
{
    struct heartbeat *heartbeat = context;
    struct call *call = &heartbeat->call;
    struct fate fate = {heartbeat->id, TXN_ACTIVE};
    int64_t due_us = call_deadline_us(call);
    while (fate.state == TXN_ACTIVE && !call->host->wait(call->host, &heartbeat->bell, due_us)) {
        due_us = call_deadline_us(call);
        ledger_beat(&heartbeat->db->ledger, &fate, call);
    }
    atomic_store(&heartbeat->fenced, fate.state == TXN_ABORTED);
}

tally_status heartbeat_start(struct heartbeat *heartbeat, struct dynamodb *db, uint64_t id,
                             struct call *call)
{
    heartbeat->db = db;
    heartbeat->id = id;
    call_init(&heartbeat->call, call->host, db->lease_us / BEATS_PER_LEASE);
    heartbeat->call.cancelled = is_stopping;
    heartbeat->call.context = heartbeat;
    heartbeat->thread = call->host->start(call->host, beat_until_stopped, heartbeat);
    return heartbeat->thread != NULL
               ? TALLY_OK
               : call_fail(call, TALLY_NO_MEMORY, "cannot start a thread for the heartbeat");
}

void heartbeat_stop(struct heartbeat *heartbeat, struct call *call)
{
    if (heartbeat->thread != NULL) {
        atomic_store(&heartbeat->stopping, true);
        call->host->ring(call->host, &heartbeat->bell);
        call->host->join(call->host, heartbeat->thread);
        heartbeat->thread = NULL;
        cost_add(&call->cost, &heartbeat->call.cost);
    }
}
