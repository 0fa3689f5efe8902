#include "server/stream.h"

#include "base/hash.h"
#include "server/budget.h"
#include "server/dispatch.h"
#include "server/reply.h"

#define STALLED_US (2 * SECOND_US)

/* What an eviction keeps of a piece that it cuts short. That much progress is certain however
 * often a stream is evicted, and the cut is never in the few lines that may follow the events. */
#define CUT_BYTES (STREAM_KEPT_BYTES / 2)

/* A cursor fetches ahead in pages that grow with what it has yielded, up to these sizes. What it
 * has not yet yielded may include an event of the largest size, whatever came before. */
#define LOCAL_PAGE_BYTES (256 * KIB)
#define REMOTE_FIRST_PAGE_BYTES (2 * MIB)
#define REMOTE_PAGE_BYTES (32 * MIB)

/* It also keeps a window of the index for each name in its query: this much for each byte. */
#define POSTINGS_PER_QUERY_BYTE (2 * KIB)
#define POSTINGS_BYTES (4 * MIB)

void stream_init(struct reply_stream *stream, struct exchange *exchange,
                 const struct stream_source *source, const char *type)
{
    assert(stream == exchange->state);
    *stream = (struct reply_stream){
        .source = source, .exchange = exchange, .type = type, .next_pool = POOL_STREAMS};
}

void stream_note_event(struct reply_stream *stream, const tally_event *event)
{
    stream->event_bytes += sizeof *event + event->data_size + event->metadata_size;
}

void stream_note_cursor_closed(struct reply_stream *stream)
{
    stream->event_bytes = 0;
}

/* A search that has found nothing has no page, and must not lose its progress for lack of room. */
static size_t cursor_bytes(const struct reply_stream *stream)
{
    const struct exchange *exchange = stream->exchange;
    size_t postings = POSTINGS_PER_QUERY_BYTE * exchange_query_size(exchange);
    size_t grown = 2 * stream->event_bytes;
    size_t page = exchange->server->store_is_local
                      ? LESSER(LOCAL_PAGE_BYTES, PIECE_BYTES + grown)
                      : LESSER(REMOTE_PAGE_BYTES, REMOTE_FIRST_PAGE_BYTES + grown);
    return LESSER(POSTINGS_BYTES, postings) +
           (stream->event_bytes > 0 ? page + TALLY_MAX_PAYLOAD_BYTES : PIECE_BYTES);
}

static size_t held_bytes(const struct reply_stream *stream)
{
    bool has_cursor = stream->is_filling || stream->event_bytes > 0;
    return stream->piece.capacity + (has_cursor ? cursor_bytes(stream) : 0);
}

/* ---- Eviction. The static functions here run under the mutex. ---- */

static void unlist(struct streams *streams, struct reply_stream *stream)
{
    if (stream->is_listed) {
        TAILQ_REMOVE(&streams->evictable, stream, link);
        streams->held_bytes -= stream->counted_bytes;
        stream->is_listed = false;
    }
}

static void list_as_newest(struct streams *streams, struct reply_stream *stream)
{
    unlist(streams, stream);
    TAILQ_INSERT_TAIL(&streams->evictable, stream, link);
    stream->counted_bytes = held_bytes(stream);
    streams->held_bytes += stream->counted_bytes;
    stream->used_us = server_now_us();
    stream->is_listed = true;
}

static void evict(struct streams *streams, struct reply_stream *stream)
{
    unlist(streams, stream);
    struct buffer *piece = &stream->piece;
    size_t unsent = piece->size - stream->sent;
    /* A piece that is still filling is short of PIECE_BYTES, and keeping it keeps the progress. */
    bool is_cut = !stream->is_filling && unsent > STREAM_KEPT_BYTES;
    struct buffer kept = {0};
    if (unsent > 0) {
        buffer_put(&kept, piece->bytes + stream->sent, is_cut ? CUT_BYTES : unsent);
    }
    if (is_cut) {
        stream->replay_bytes = stream->sent + CUT_BYTES;
        stream->replay_hash = hash64((struct slice){piece->bytes, stream->replay_bytes}, 0);
        stream->is_last = false;
    }
    if (stream->source->evict != NULL) {
        stream->source->evict(stream->exchange, is_cut);
    }
    stream_note_cursor_closed(stream);
    buffer_free(piece);
    *piece = kept;
    stream->sent = 0;
}

static void evict_to_fit(struct streams *streams)
{
    while (streams->held_bytes > streams->most_bytes) {
        evict(streams, TAILQ_FIRST(&streams->evictable));
    }
}

/* A stream that is still filling waits for a thread and not for its client. Its search would have
 * to start again, so only a lack of room evicts it. */
void streams_evict_stalled(struct streams *streams)
{
    int64_t stalled_since_us = server_now_us() - STALLED_US;
    pthread_mutex_lock(&streams->mutex);
    struct reply_stream *each = TAILQ_FIRST(&streams->evictable);
    while (each != NULL && each->used_us < stalled_since_us) {
        struct reply_stream *next = TAILQ_NEXT(each, link);
        if (!each->is_filling && each->sent < each->piece.size) {
            evict(streams, each);
        }
        each = next;
    }
    pthread_mutex_unlock(&streams->mutex);
}

/* ---- Filling ---- */

static void allow_eviction(struct reply_stream *stream)
{
    struct streams *streams = &stream->exchange->server->streams;
    stream->is_shared = true;
    pthread_mutex_lock(&streams->mutex);
    list_as_newest(streams, stream);
    evict_to_fit(streams);
    pthread_mutex_unlock(&streams->mutex);
}

static void forbid_eviction(struct reply_stream *stream)
{
    struct streams *streams = &stream->exchange->server->streams;
    if (stream->is_shared) {
        pthread_mutex_lock(&streams->mutex);
        unlist(streams, stream);
        pthread_mutex_unlock(&streams->mutex);
        stream->is_shared = false;
    }
}

/* The log does not change below its head, but a store can be replaced. Two different texts must
 * never be joined. */
static bool skip_replay(struct reply_stream *stream)
{
    struct slice known = {stream->piece.bytes, stream->replay_bytes};
    stream->sent = stream->replay_bytes;
    stream->replay_bytes = 0;
    return known.size == 0 ||
           (known.size <= stream->piece.size && hash64(known, 0) == stream->replay_hash);
}

enum work_result stream_fill(struct exchange *exchange)
{
    struct reply_stream *stream = exchange->state;
    struct reply *reply = &exchange->reply;
    forbid_eviction(stream);
    if (!stream->is_filling) {
        buffer_clear(&stream->piece);
        stream->sent = 0;
        stream->is_filling = true;
        if (stream->source->mark != NULL) {
            stream->source->mark(exchange);
        }
    }

    enum fill_result result = stream->source->fill(exchange);
    metrics_take_cost(&exchange->server->metrics, &exchange->library.cost);
    if (stream->piece.failed) {
        reply_failure(exchange, call_no_memory(&exchange->own));
        result = FILL_FAILED;
    }
    if (result == FILL_RETRY) {
        allow_eviction(stream);
        return WORK_RETRY;
    }
    stream->is_filling = false;
    stream->is_last = result == FILL_END;
    if (result != FILL_FAILED && !skip_replay(stream)) {
        reply->broken = true;
        result = FILL_FAILED;
    }

    if (result == FILL_FAILED) {
        buffer_clear(&stream->piece);
        stream->sent = 0;
        allow_eviction(stream);
    } else if (!reply->begun && stream->is_last) {
        reply_ok(exchange, stream->type);
        reply->text = stream->piece;
        stream->piece = (struct buffer){0};
    } else if (reply->begun && stream->piece.size == 0 && !stream->is_last) {
        buffer_free(&stream->piece);
        stream->source->park(exchange);
        return WORK_DEFERRED;
    } else {
        reply_ok(exchange, stream->type);
        reply->stream = stream;
        allow_eviction(stream);
    }
    return WORK_DONE;
}

void stream_start(struct exchange *exchange, enum pool_id pool)
{
    bool is_slow = exchange->query_bytes > SMALL_BODY_BYTES;
    dispatch_read(exchange, is_slow ? POOL_SLOW_READS : pool, stream_fill);
}

/* ---- Sending ---- */

ssize_t stream_read(struct reply_stream *stream, char *bytes, size_t capacity)
{
    struct exchange *exchange = stream->exchange;
    struct streams *streams = &exchange->server->streams;
    if (exchange->reply.broken) {
        return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    pthread_mutex_lock(&streams->mutex);
    size_t size = LESSER(stream->piece.size - stream->sent, capacity);
    if (size > 0) {
        memcpy(bytes, stream->piece.bytes + stream->sent, size);
        stream->sent += size;
    }
    if (stream->is_listed) {
        list_as_newest(streams, stream);
    }
    bool failed = stream->piece.failed;
    bool is_last = stream->is_last;
    pthread_mutex_unlock(&streams->mutex);

    if (size > 0) {
        return (ssize_t)size;
    }
    if (failed || is_last) {
        return failed ? MHD_CONTENT_READER_END_WITH_ERROR : MHD_CONTENT_READER_END_OF_STREAM;
    }
    connection_protect(exchange->client, NEVER_US);
    exchange->dispatch.deferred = false;
    dispatch_read(exchange, stream->next_pool, stream_fill);
    return exchange->dispatch.deferred ? 0 : MHD_CONTENT_READER_END_WITH_ERROR;
}

void stream_close(struct reply_stream *stream)
{
    forbid_eviction(stream);
    buffer_free(&stream->piece);
}
