/* /v1/subscribe: server-sent events.
 *
 * A subscriber with nothing to send is parked: its connection is suspended and no thread has it. A
 * change in the log queues it for a look, in a lane that is paced, so that a thousand of them take
 * only a share of one processor however fast events come. The connection is resumed only if there
 * is something to send. */
#include <inttypes.h>

#include "base/text.h"
#include "server/reply.h"
#include "json/writer.h"

#define LONGEST_SILENCE_MS 15000

struct subscriber {
    struct exchange *exchange;
    uint64_t after;
    tally_subscription *subscription;
    bool caught_up;
    bool has_backlog;
    _Atomic int64_t heartbeat_due_us;
    atomic_bool gone; /* the client is */

    /* Under the server's mutex. */
    struct subscriber *next;
    struct subscriber **link; /* what points to it; NULL if it is not listed */
    bool parked;
    bool woken; /* while it was not parked */
};

/* ---- Parking ---- */

static void wake_locked(struct subscriber *subscriber)
{
    struct exchange *exchange = subscriber->exchange;
    subscriber->woken = !subscriber->parked;
    if (subscriber->parked) {
        subscriber->parked = false;
        lane_add(&exchange->server->lanes[LANE_SUBSCRIBERS], &exchange->job);
    }
}

static void wake(void *context)
{
    struct subscriber *subscriber = context;
    struct server *server = subscriber->exchange->server;
    pthread_mutex_lock(&server->subscribers_mutex);
    wake_locked(subscriber);
    pthread_mutex_unlock(&server->subscribers_mutex);
}

static void park(struct subscriber *subscriber)
{
    struct server *server = subscriber->exchange->server;
    buffer_free(&subscriber->exchange->reply.text);
    pthread_mutex_lock(&server->subscribers_mutex);
    subscriber->parked = true;
    if (subscriber->woken) {
        wake_locked(subscriber);
    }
    pthread_mutex_unlock(&server->subscribers_mutex);
}

void subscribe_tend(struct server *server)
{
    int64_t now_us = host_system.now_us(&host_system);
    pthread_mutex_lock(&server->subscribers_mutex);
    for (struct subscriber *each = server->subscribers; each != NULL; each = each->next) {
        each->gone = exchange_is_deserted(each->exchange);
        if (each->gone || server->phase != PHASE_SERVING || now_us >= each->heartbeat_due_us) {
            wake_locked(each);
        }
    }
    pthread_mutex_unlock(&server->subscribers_mutex);
}

static void enlist(struct server *server, struct subscriber *subscriber)
{
    pthread_mutex_lock(&server->subscribers_mutex);
    subscriber->next = server->subscribers;
    if (subscriber->next != NULL) {
        subscriber->next->link = &subscriber->next;
    }
    subscriber->link = &server->subscribers;
    server->subscribers = subscriber;
    server->subscriber_count++;
    pthread_mutex_unlock(&server->subscribers_mutex);
}

static void release(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    struct server *server = exchange->server;
    tally_subscription_close(subscriber->subscription);
    pthread_mutex_lock(&server->subscribers_mutex);
    if (subscriber->link != NULL) {
        *subscriber->link = subscriber->next;
        if (subscriber->next != NULL) {
            subscriber->next->link = subscriber->link;
        }
        server->subscriber_count--;
    }
    pthread_mutex_unlock(&server->subscribers_mutex);
}

/* ---- The stream ---- */

static void put_event(struct buffer *text, const tally_event *event)
{
    buffer_put_text(text, "id: ");
    json_put_unsigned(text, event->position);
    buffer_put_text(text, "\ndata: ");
    json_put_event(text, event);
    buffer_put_text(text, "\n\n");
}

/* Both carry an id, so that a client resumes beyond the events that did not match. */
static void put_standstill(struct buffer *text, struct subscriber *subscriber, int64_t now_us)
{
    uint64_t position = tally_subscription_position(subscriber->subscription);
    if (!subscriber->caught_up) {
        buffer_printf(text,
                      "event: caught-up\nid: %" PRIu64 "\ndata: {\"position\":%" PRIu64 "}\n\n",
                      position, position);
    } else if (text->size == 0 && now_us >= subscriber->heartbeat_due_us) {
        buffer_printf(text, ": alive\nid: %" PRIu64 "\n\n", position);
    }
    subscriber->caught_up = true;
}

static tally_status put_events(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    struct buffer *text = &exchange->reply.text;
    const tally_event *event = NULL;
    tally_status status = TALLY_OK;
    do {
        status = tally_subscription_next(subscriber->subscription, 0, &event, &exchange->library);
        if (event != NULL) {
            put_event(text, event);
        }
    } while (event != NULL && text->size < REPLY_PIECE_BYTES && !text->failed);

    int64_t now_us = call_now_us(&exchange->own);
    if (status == TALLY_OK && event == NULL) {
        put_standstill(text, subscriber, now_us);
    }
    if (text->size > 0) {
        uint64_t silence_ms = LESSER(exchange->server->options.idle_timeout_ms, LONGEST_SILENCE_MS);
        subscriber->heartbeat_due_us = now_us + (int64_t)silence_ms * MILLISECOND_US;
    }
    subscriber->has_backlog = event != NULL;
    metrics_take_cost(&exchange->server->metrics, &exchange->library.cost);
    return status;
}

static void put_piece(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    struct reply *reply = &exchange->reply;
    bool ends = subscriber->gone || exchange->server->phase != PHASE_SERVING;
    tally_status status = ends ? TALLY_OK : put_events(exchange);
    if (status != TALLY_OK) {
        buffer_put_text(&reply->text, "event: problem\ndata: ");
        reply_put_failure(exchange, status);
        buffer_put_text(&reply->text, "\n\n");
    }
    if (ends || status != TALLY_OK) {
        reply->more = NULL;
    }
}

void subscribe_run_look(struct job *job)
{
    struct exchange *exchange = exchange_of(job);
    const struct reply *reply = &exchange->reply;
    put_piece(exchange);
    if (reply->text.size > 0 || reply->text.failed || reply->more == NULL) {
        exchange_resume(exchange);
    } else {
        park(exchange->state);
    }
}

/* A backlog is worked off as fast as the client takes it. */
static void defer_piece(struct exchange *exchange)
{
    const struct subscriber *subscriber = exchange->state;
    exchange_defer(exchange, subscriber->has_backlog ? LANE_READS : LANE_SUBSCRIBERS, put_piece);
}

static void put_first_piece(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    tally_subscribe_options options =
        TALLY_SUBSCRIBE_OPTIONS(.after = subscriber->after, .notify = wake, .context = subscriber);
    struct query_draft draft = {0};
    tally_status status = parameters_query(exchange, &draft);
    if (status == TALLY_OK) {
        status = tally_subscribe(exchange->server->store, &draft.query, &options,
                                 &subscriber->subscription, &exchange->library);
    }
    query_draft_free(&draft);
    if (status == TALLY_OK) {
        status = put_events(exchange);
    }
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    enlist(exchange->server, subscriber);
    reply_ok(exchange, "text/event-stream");
    reply_header(exchange, "X-Accel-Buffering", "no"); /* for nginx */
    exchange->reply.more = defer_piece;
}

void handle_subscribe(struct exchange *exchange)
{
    uint64_t after = exchange->parameters.of[PARAMETER_AFTER].number;
    const char *last_id = exchange->headers[HEADER_LAST_EVENT_ID];
    if (last_id != NULL && last_id[0] != '\0' && !text_to_u64(last_id, &after)) {
        reply_failure(exchange,
                      call_fail(&exchange->own, TALLY_INVALID,
                                "Last-Event-ID must be a position, not \"%.64s\"", last_id));
        return;
    }
    struct subscriber *subscriber = exchange_keep(exchange, sizeof *subscriber, release);
    if (subscriber != NULL) {
        subscriber->exchange = exchange;
        subscriber->after = after;
        exchange_defer(exchange, LANE_READS, put_first_piece);
    }
}
