#include "engines/dynamodb/write/heartbeat.h"

#include "engines/dynamodb/sequencer/reserve.h"

#define BEATS_PER_LEASE 3

static bool is_stopping(void *context)
{
    struct heartbeat *heartbeat = context;
    return atomic_load(&heartbeat->stopping);
}

static tally_status beat(struct heartbeat *heartbeat, int64_t at_us, struct call *call)
{
    struct txn_status txn_status = {.id = heartbeat->id, .lease_us = heartbeat->db->lease_us};
    tally_status status = txn_table_beat(&heartbeat->db->txn_table, &txn_status, at_us, call);
    if (txn_status.state == TXN_ABORTED) {
        atomic_store(&heartbeat->fenced, true);
    }
    return status;
}

/* A beat that fails is given up when the next is due. The last beat of an idle transaction renews
 * its lease from the end of its work. */
static void beat_until_stopped(void *context)
{
    struct heartbeat *heartbeat = context;
    struct call *call = &heartbeat->call;
    int64_t renewed_us = INT64_MIN;
    int64_t due_us = call_deadline_us(call);
    while (!atomic_load(&heartbeat->fenced) &&
           !call->host->wait(call->host, &heartbeat->parker, due_us)) {
        due_us = call_deadline_us(call);
        int64_t idle_since_us = atomic_load(&heartbeat->idle_since_us);
        int64_t at_us = idle_since_us == NEVER_US ? call_now_us(call) : idle_since_us;
        if (at_us != renewed_us && beat(heartbeat, at_us, call) == TALLY_OK) {
            renewed_us = at_us;
        }
    }
}

/* After a long pause, the lease could run out before the thread's next beat. */
tally_status heartbeat_resume(struct heartbeat *heartbeat, struct call *call)
{
    int64_t now_us = call_now_us(call);
    int64_t idle_us = now_us - atomic_exchange(&heartbeat->idle_since_us, NEVER_US);
    tally_status status = TALLY_OK;
    if (idle_us > heartbeat->db->lease_us / BEATS_PER_LEASE) {
        status = beat(heartbeat, now_us, call);
    }
    return atomic_load(&heartbeat->fenced) ? ddb_fail_fenced(call) : status;
}

void heartbeat_pause(struct heartbeat *heartbeat, const struct call *call)
{
    atomic_store(&heartbeat->idle_since_us, call_now_us(call));
}

tally_status heartbeat_start(struct heartbeat *heartbeat, struct dynamodb *db, uint64_t id,
                             struct call *call)
{
    heartbeat->db = db;
    heartbeat->id = id;
    heartbeat_pause(heartbeat, call);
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
        call->host->unpark(call->host, &heartbeat->parker);
        call->host->join(call->host, heartbeat->thread);
        heartbeat->thread = NULL;
        cost_add(&call->cost, &heartbeat->call.cost);
    }
}
