/* Replies that may be long. They are made a piece at a time, and the next piece only when the
 * client has taken the last, so a slow client costs no thread.
 *
 * Nor does it cost memory for long. A stream that no thread is filling can be evicted: when all of
 * them together hold too much, or when its client has stalled. Its cursor is then closed, and all
 * but a few kilobytes of its piece are freed. When the client has taken those, the piece is made
 * again from the log, and what the client already has is checked and skipped. */
#ifndef TALLY_SERVER_STREAM_H
#define TALLY_SERVER_STREAM_H

#include "server/exchange.h"

/* A piece of up to this size is never freed before it is sent, so it need not be repeatable. */
#define STREAM_KEPT_BYTES (16 * KIB)

enum fill_result {
    FILL_PIECE, /* the piece is ready; perhaps it is empty */
    FILL_END,   /* it is ready, and the last */
    FILL_RETRY, /* the time slice is over; the next call goes on with the same piece */
    FILL_FAILED /* the reply says why */
};

/* The functions of a route that streams. */
struct stream_source {
    /* Optional, if no piece is longer than STREAM_KEPT_BYTES. A piece starts here. */
    void (*mark)(struct exchange *exchange);

    /* A read's attempt (see dispatch.h) that adds to the stream's piece. */
    enum fill_result (*fill)(struct exchange *exchange);

    /* Optional. Frees what it can open again, and with `rewind` goes back to the mark. Any thread
     * may call it, though never during the others; it must be quick. */
    void (*evict)(struct exchange *exchange, bool rewind);

    /* Optional. Takes the suspended exchange after an empty piece, and later repeats its read. */
    void (*park)(struct exchange *exchange);
};

/* Embed it in the route's state, zeroed. */
struct reply_stream {
    const struct stream_source *source;
    struct exchange *exchange;
    const char *type;
    struct buffer piece;
    enum pool_id next_pool; /* for the next piece; `fill` may change it */

    /* Private. Once it is shared, the mutex guards the rest and the piece, until the next fill. */
    bool is_shared;
    bool is_listed;
    bool is_filling;
    bool is_last;
    size_t sent;
    size_t replay_bytes; /* of the next piece, which the client will already have */
    uint64_t replay_hash;
    size_t event_bytes; /* that the open cursor has yielded */
    size_t counted_bytes;
    int64_t used_us;
    TAILQ_ENTRY(reply_stream) link;
};

void stream_init(struct reply_stream *stream, struct exchange *exchange,
                 const struct stream_source *source, const char *type);

/* The read's attempt that makes a piece, for an exchange whose state starts with its stream. A
 * first piece that is also the last becomes a whole reply. */
work_fn stream_fill;

/* On the loop: queues the first piece, in `pool` unless its query is slow to parse. */
void stream_start(struct exchange *exchange, enum pool_id pool);

/* For `fill`: what its cursor holds is estimated from the events that it has yielded. */
void stream_note_event(struct reply_stream *stream, const tally_event *event);
void stream_note_cursor_closed(struct reply_stream *stream);

/* For `fill`: whether the piece has anything that the client has not. */
static inline bool stream_has_news(const struct reply_stream *stream)
{
    return stream->piece.size > stream->replay_bytes;
}

/* On the loop: libmicrohttpd's content reader. */
ssize_t stream_read(struct reply_stream *stream, char *bytes, size_t capacity);

/* Evicts the streams whose clients have stalled. Call it about once a second. */
void streams_evict_stalled(struct streams *streams);

/* Afterwards no function of the source is called. */
void stream_close(struct reply_stream *stream);

#endif
