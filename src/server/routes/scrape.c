/* GET /metrics: what the server has counted, and where the store's log and checkpoints stand. */
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"

/* For each of three calls, which must end within the 10 seconds that Prometheus allows. */
#define CALL_TIMEOUT_MS 3000

static tally_status note_checkpoint(void *context, const char *name, int64_t position)
{
    struct store_gauges *gauges = context;
    if (gauges->checkpoints.count == METRICS_MOST_CHECKPOINTS) {
        gauges->has_more_checkpoints = true;
        return TALLY_DECLINED;
    }
    struct checkpoint_gauge gauge = {.position = (uint64_t)position};
    memcpy(gauge.name, name, strlen(name) + 1);
    vector_append(&gauges->checkpoints, &gauge, 1);
    return gauges->checkpoints.failed ? TALLY_NO_MEMORY : TALLY_OK;
}

/* The last position is asked for last, so that no checkpoint lies above it. */
static tally_status measure(tally_store *store, struct store_gauges *gauges, tally_call *call)
{
    call->timeout_ms = CALL_TIMEOUT_MS;
    tally_status status = tally_checkpoint_list(store, note_checkpoint, gauges, call);
    if (status == TALLY_OK || gauges->has_more_checkpoints) {
        status = tally_head(store, &gauges->head, call);
    }
    return status == TALLY_OK ? tally_last_position(store, &gauges->last_position, call) : status;
}

static enum work_result scrape(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct store_gauges store = {0};
    bool is_up = measure(server->store, &store, &exchange->library) == TALLY_OK;
    struct gauges gauges = {.connections = server->connections.used_slots,
                            .subscribers = server->subscribers.count,
                            .waits = server->waits.count,
                            .dropped_log_lines = server->request_log.dropped,
                            .store = is_up ? &store : NULL};
    metrics_write(&exchange->reply.text, &server->metrics, &gauges);
    vector_free(&store.checkpoints);
    reply_ok_if_room(exchange, "text/plain; version=0.0.4; charset=utf-8");
    return WORK_DONE;
}

void handle_metrics(struct exchange *exchange)
{
    dispatch_work(exchange, POOL_METRICS, scrape);
}
