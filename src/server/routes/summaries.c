/* /v1/stats and /v1/count. Either may read the whole log before it has anything to say, so they
 * have threads of their own, and go on for as long as their clients wait. */
#include <inttypes.h>

#include "platform/sockets.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "json/writer.h"

/* A client may close its side once it has sent its request, so a quick answer does not ask. */
#define FIRST_LOOK_US SECOND_US

struct patience {
    struct exchange *exchange;
    int64_t next_look_us;
    bool client_left;
};

static bool should_stop(void *context)
{
    struct patience *patience = context;
    int64_t now_us = server_now_us();
    if (now_us >= patience->next_look_us && !patience->client_left) {
        patience->next_look_us = now_us + CALL_POLL_US;
        patience->client_left = sockets_peer_has_closed(patience->exchange->socket);
    }
    return patience->client_left || patience->exchange->server->phase == PHASE_ABANDONING;
}

static tally_call *patient_call(struct exchange *exchange)
{
    exchange->library.cancelled = should_stop;
    exchange->library.context = exchange->state;
    return &exchange->library;
}

static void start(struct exchange *exchange, work_fn *work)
{
    struct patience *patience = exchange_keep(exchange, sizeof *patience, NULL);
    tally_status status =
        patience == NULL ? call_no_memory(&exchange->own) : exchange_admit_query(exchange);
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    *patience = (struct patience){exchange, exchange->started_us + FIRST_LOOK_US};
    dispatch_work(exchange, POOL_SUMMARIES, work);
}

static enum work_result summarize(struct exchange *exchange)
{
    const struct parameter_values *given = exchange->parameters.of;
    tally_stats_options options =
        TALLY_STATS_OPTIONS(.limit = given[PARAMETER_LIMIT].number,
                            .no_wait = given[PARAMETER_NO_WAIT].number != 0);
    tally_summary *summary = NULL;
    tally_status status =
        given[PARAMETER_LIMIT].count > 0 && options.limit == 0
            ? call_fail(&exchange->own, TALLY_INVALID, "\"limit\" must be at least 1")
            : tally_stats(exchange->server->store, &options, &summary, patient_call(exchange));
    if (status == TALLY_OK) {
        json_put_summary(&exchange->reply.text, summary);
        reply_ok_if_room(exchange, TYPE_JSON);
    } else {
        reply_failure(exchange, status);
    }
    tally_summary_free(summary);
    return WORK_DONE;
}

void handle_stats(struct exchange *exchange)
{
    start(exchange, summarize);
}

static enum work_result count(struct exchange *exchange)
{
    struct query_draft draft = {0};
    tally_read_options options = parameters_read_options(&exchange->parameters);
    uint64_t events = 0;
    tally_status status = exchange_parse_query(exchange, &draft);
    if (status == TALLY_OK) {
        status = tally_count(exchange->server->store, &draft.query, &options, &events,
                             patient_call(exchange));
    }
    query_draft_free(&draft);
    buffer_printf(&exchange->reply.text, "{\"count\":%" PRIu64 "}", events);
    reply_result(exchange, status);
    return WORK_DONE;
}

void handle_count(struct exchange *exchange)
{
    start(exchange, count);
}
