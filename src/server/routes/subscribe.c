/* A subscriber with nothing to send is parked: its connection is suspended and no thread has it. A
 * change in the log queues it in a pool that is paced, so that a thousand of them take only a share
 * of one processor however fast events come. The connection is resumed only if there is something
 * to send. */
#include "server/routes/subscribe.h"

#include <inttypes.h>

#include "base/text.h"
#include "platform/sockets.h"
#include "server/budget.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "server/stream.h"
#include "json/writer.h"

#define LONGEST_SILENCE_MS 15000

/* What has been put into the stream. */
struct progress {
    uint64_t position;
    bool caught_up;
};

struct subscriber {
    struct reply_stream stream;
    tally_subscription *subscription; /* NULL before the first attempt, and after an eviction */
    bool is_reading;                  /* the subscription has a cursor open */
    struct progress progress;
    struct progress mark;
    _Atomic int64_t heartbeat_due_us;
    atomic_bool client_left;

    /* Under the mutex. */
    LIST_ENTRY(subscriber) link;
    bool parked;
    bool woken; /* while it was not parked */
};

/* ---- Parking ---- */

static struct subscribers *subscribers_of(const struct subscriber *subscriber)
{
    return &subscriber->stream.exchange->server->subscribers;
}

static void wake_locked(struct subscriber *subscriber)
{
    subscriber->woken = !subscriber->parked;
    if (subscriber->parked) {
        subscriber->parked = false;
        dispatch_repeat_read(subscriber->stream.exchange, POOL_SUBSCRIBERS);
    }
}

static void wake(void *context)
{
    struct subscribers *subscribers = subscribers_of(context);
    pthread_mutex_lock(&subscribers->mutex);
    wake_locked(context);
    pthread_mutex_unlock(&subscribers->mutex);
}

static void park(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    struct subscribers *subscribers = subscribers_of(subscriber);
    pthread_mutex_lock(&subscribers->mutex);
    subscriber->parked = true;
    if (subscriber->woken) {
        wake_locked(subscriber);
    }
    pthread_mutex_unlock(&subscribers->mutex);
}

void subscribers_check(struct server *server)
{
    int64_t now_us = server_now_us();
    pthread_mutex_lock(&server->subscribers.mutex);
    for (struct subscriber *each = LIST_FIRST(&server->subscribers.all); each != NULL;
         each = LIST_NEXT(each, link)) {
        each->client_left = sockets_peer_has_closed(each->stream.exchange->socket);
        if (each->client_left || server->phase != PHASE_SERVING ||
            now_us >= each->heartbeat_due_us) {
            wake_locked(each);
        }
    }
    pthread_mutex_unlock(&server->subscribers.mutex);
}

/* ---- The stream ---- */

static tally_status open_subscription(struct exchange *exchange, struct subscriber *subscriber)
{
    tally_subscribe_options options =
        TALLY_SUBSCRIBE_OPTIONS(.after = subscriber->progress.position, .notify = wake,
                                .context = subscriber);
    struct query_draft draft = {0};
    tally_status status = exchange_parse_query(exchange, &draft);
    if (status == TALLY_OK) {
        status = tally_subscribe(exchange->server->store, &draft.query, &options,
                                 &subscriber->subscription, &exchange->library);
    }
    query_draft_free(&draft);
    return status;
}

/* Adds events until the piece is full, or there are no more for now. */
static tally_status put_events(struct exchange *exchange, struct subscriber *subscriber)
{
    struct buffer *piece = &subscriber->stream.piece;
    tally_status status = TALLY_OK;
    subscriber->is_reading = true;
    while (status == TALLY_OK && piece->size < PIECE_BYTES && !piece->failed) {
        const tally_event *event = NULL;
        status = tally_subscription_next(subscriber->subscription, 0, &event, &exchange->library);
        subscriber->progress.position = tally_subscription_position(subscriber->subscription);
        if (event == NULL) {
            subscriber->is_reading = status != TALLY_OK;
            break;
        }
        buffer_put_text(piece, "id: ");
        json_put_unsigned(piece, event->position);
        buffer_put_text(piece, "\ndata: ");
        json_put_event(piece, event);
        buffer_put_text(piece, "\n\n");
        stream_note_event(&subscriber->stream, event);
        status = dispatch_note_progress(exchange);
    }
    return status;
}

/* Both carry an id, so that a client resumes beyond the events that did not match. */
static void put_idle_message(struct subscriber *subscriber, int64_t now_us)
{
    struct buffer *piece = &subscriber->stream.piece;
    uint64_t position = subscriber->progress.position;
    if (!subscriber->progress.caught_up && tally_subscription_caught_up(subscriber->subscription)) {
        buffer_printf(piece,
                      "event: caught-up\nid: %" PRIu64 "\ndata: {\"position\":%" PRIu64 "}\n\n",
                      position, position);
        subscriber->progress.caught_up = true;
    } else if (piece->size == 0 && now_us >= subscriber->heartbeat_due_us) {
        buffer_printf(piece, ": alive\nid: %" PRIu64 "\n\n", position);
    }
}

static enum fill_result fail(struct exchange *exchange, struct buffer *piece, tally_status status)
{
    if (!exchange->reply.begun) {
        reply_failure(exchange, status);
        return FILL_FAILED;
    }
    buffer_put_text(piece, "event: problem\ndata: ");
    reply_put_failure(exchange, status, piece);
    buffer_put_text(piece, "\n\n");
    return FILL_END;
}

static enum fill_result fill(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    struct reply_stream *stream = &subscriber->stream;
    const struct server *server = exchange->server;
    if (exchange->reply.begun && (subscriber->client_left || server->phase != PHASE_SERVING)) {
        return FILL_END;
    }
    tally_status status =
        subscriber->subscription == NULL ? open_subscription(exchange, subscriber) : TALLY_OK;
    if (status == TALLY_OK) {
        status = put_events(exchange, subscriber);
    }
    if (status != TALLY_OK && !dispatch_should_retry(exchange, &status)) {
        return fail(exchange, &stream->piece, status);
    }
    if (status != TALLY_OK && !stream_has_news(stream)) {
        return FILL_RETRY;
    }

    int64_t now_us = server_now_us();
    if (!subscriber->is_reading) {
        put_idle_message(subscriber, now_us);
        stream_note_cursor_closed(stream);
    }
    if (stream->piece.size > 0) {
        uint64_t silence_ms = LESSER(server->options.idle_timeout_ms, LONGEST_SILENCE_MS);
        subscriber->heartbeat_due_us = now_us + (int64_t)silence_ms * MILLISECOND_US;
    }
    /* A backlog is sent as fast as the client takes it. */
    stream->next_pool = subscriber->is_reading ? POOL_STREAMS : POOL_SUBSCRIBERS;
    return FILL_PIECE;
}

static void mark(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    subscriber->mark = subscriber->progress;
}

static void evict(struct exchange *exchange, bool rewind)
{
    struct subscriber *subscriber = exchange->state;
    if (rewind || subscriber->is_reading) {
        tally_subscription_close(subscriber->subscription);
        subscriber->subscription = NULL;
    }
    if (rewind) {
        subscriber->progress = subscriber->mark;
    }
}

static void release(struct exchange *exchange)
{
    struct subscriber *subscriber = exchange->state;
    struct subscribers *subscribers = subscribers_of(subscriber);
    stream_close(&subscriber->stream);
    tally_subscription_close(subscriber->subscription);
    pthread_mutex_lock(&subscribers->mutex);
    LIST_REMOVE(subscriber, link);
    subscribers->count--;
    pthread_mutex_unlock(&subscribers->mutex);
}

void handle_subscribe(struct exchange *exchange)
{
    static const struct stream_source source = {
        .mark = mark, .fill = fill, .evict = evict, .park = park};
    uint64_t after = exchange->parameters.of[PARAMETER_AFTER].number;
    const char *last_id = exchange->headers[HEADER_LAST_EVENT_ID];
    if (last_id != NULL && last_id[0] != '\0' && !text_to_u64(last_id, &after)) {
        reply_failure(exchange,
                      call_fail(&exchange->own, TALLY_INVALID,
                                "Last-Event-ID must be a position, not \"%.64s\"", last_id));
        return;
    }
    struct subscriber *subscriber = exchange_keep(exchange, sizeof *subscriber, NULL);
    tally_status status =
        subscriber == NULL ? call_no_memory(&exchange->own) : exchange_admit_query(exchange);
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    subscriber->progress.position = after;
    stream_init(&subscriber->stream, exchange, &source, "text/event-stream");
    reply_header(exchange, "X-Accel-Buffering", "no"); /* for nginx */

    struct subscribers *subscribers = &exchange->server->subscribers;
    pthread_mutex_lock(&subscribers->mutex);
    LIST_INSERT_HEAD(&subscribers->all, subscriber, link);
    subscribers->count++;
    pthread_mutex_unlock(&subscribers->mutex);
    exchange->release = release;
    stream_start(exchange, POOL_STREAMS);
}
