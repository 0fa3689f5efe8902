/* /v1/read, /v1/head, and GET /read. */
#include "server/budget.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "server/stream.h"
#include "json/writer.h"

/* How a read's events are framed. */
struct layout {
    const char *type;
    const char *opening;
    const char *before_others; /* than the first event */
    const char *after_each;
    const char *before_head; /* NULL for no head */
    const char *closing;
};

static const struct layout as_object = {.type = TYPE_JSON,
                                        .opening = "{\"events\":[",
                                        .before_others = ",",
                                        .after_each = "",
                                        .before_head = "],\"head\":",
                                        .closing = "}"};
static const struct layout as_lines = {.type = TYPE_JSON_LINES,
                                       .opening = "",
                                       .before_others = "",
                                       .after_each = "\n",
                                       .before_head = "{\"head\":",
                                       .closing = "}\n"};
static const struct layout as_array = {
    .type = TYPE_JSON, .opening = "[", .before_others = ",", .after_each = "", .closing = "]"};

/* What has been put into the reply. */
struct progress {
    bool has_opening;
    uint64_t count;
    uint64_t position; /* of the last event */
};

struct reading {
    struct reply_stream stream;
    const struct layout *layout;
    tally_read_options options;
    tally_cursor *cursor; /* NULL before the first attempt, and after an eviction */
    bool has_head;
    uint64_t head; /* of the first cursor, which bounds all later ones */
    struct progress progress;
    struct progress mark;
};

static bool is_at_limit(const struct reading *reading)
{
    return reading->options.limit > 0 && reading->progress.count == reading->options.limit;
}

/* The part of the read that is still to come. */
static tally_read_options options_for_rest(const struct reading *reading)
{
    const struct progress *progress = &reading->progress;
    tally_read_options options = reading->options;
    if (reading->has_head) {
        options.before = reading->head + 1;
        options.no_wait = false; /* all that it overlaps below its head is finished */
    }
    if (progress->count > 0) {
        *(options.backwards ? &options.before : &options.after) = progress->position;
        options.limit -= options.limit > 0 ? progress->count : 0;
    }
    return options;
}

static tally_status open_cursor(struct exchange *exchange, struct reading *reading)
{
    struct query_draft draft = {0};
    tally_read_options options = options_for_rest(reading);
    tally_status status = exchange_parse_query(exchange, &draft);
    if (status == TALLY_OK) {
        status = tally_read(exchange->server->store, &draft.query, &options, &reading->cursor,
                            &exchange->library);
    }
    query_draft_free(&draft);
    if (status == TALLY_OK && !reading->has_head) {
        reading->head = tally_cursor_head(reading->cursor);
        reading->has_head = true;
    }
    return status;
}

static void close_cursor(struct reading *reading)
{
    tally_cursor_close(reading->cursor);
    reading->cursor = NULL;
    stream_note_cursor_closed(&reading->stream);
}

static void put_event(struct reading *reading, const tally_event *event)
{
    struct buffer *piece = &reading->stream.piece;
    buffer_put_text(piece, reading->progress.count > 0 ? reading->layout->before_others : "");
    json_put_event(piece, event);
    buffer_put_text(piece, reading->layout->after_each);
    reading->progress.count++;
    reading->progress.position = event->position;
    stream_note_event(&reading->stream, event);
}

static void put_end(struct reading *reading)
{
    struct buffer *piece = &reading->stream.piece;
    if (reading->layout->before_head != NULL) {
        bool stops_short = is_at_limit(reading) && !reading->options.backwards;
        buffer_put_text(piece, reading->layout->before_head);
        json_put_unsigned(piece, stops_short ? reading->progress.position : reading->head);
    }
    buffer_put_text(piece, reading->layout->closing);
}

static enum fill_result fill(struct exchange *exchange)
{
    struct reading *reading = exchange->state;
    struct buffer *piece = &reading->stream.piece;
    if (!reading->progress.has_opening) {
        buffer_put_text(piece, reading->layout->opening);
        reading->progress.has_opening = true;
    }
    tally_status status = TALLY_OK;
    if (reading->cursor == NULL && !is_at_limit(reading)) {
        status = open_cursor(exchange, reading);
    }
    while (status == TALLY_OK) {
        const tally_event *event = NULL;
        if (!is_at_limit(reading)) {
            status = tally_cursor_next(reading->cursor, &event, &exchange->library);
        }
        if (status != TALLY_OK) {
            break;
        }
        if (event == NULL) {
            put_end(reading);
            close_cursor(reading);
            return FILL_END;
        }
        put_event(reading, event);
        if (piece->size >= PIECE_BYTES || piece->failed) {
            return FILL_PIECE;
        }
        status = dispatch_note_progress(exchange);
    }
    return dispatch_fail(exchange, status) == WORK_RETRY ? FILL_RETRY : FILL_FAILED;
}

static void mark(struct exchange *exchange)
{
    struct reading *reading = exchange->state;
    reading->mark = reading->progress;
}

static void evict(struct exchange *exchange, bool rewind)
{
    struct reading *reading = exchange->state;
    close_cursor(reading);
    if (rewind) {
        reading->progress = reading->mark;
    }
}

static void release(struct exchange *exchange)
{
    struct reading *reading = exchange->state;
    stream_close(&reading->stream);
    tally_cursor_close(reading->cursor);
}

static void start(struct exchange *exchange, const struct layout *layout,
                  const tally_read_options *options)
{
    static const struct stream_source source = {.mark = mark, .fill = fill, .evict = evict};
    struct reading *reading = exchange_keep(exchange, sizeof *reading, NULL);
    tally_status status =
        reading == NULL ? call_no_memory(&exchange->own) : exchange_admit_query(exchange);
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    *reading = (struct reading){.layout = layout, .options = *options};
    stream_init(&reading->stream, exchange, &source, layout->type);
    exchange->release = release;
    /* A read by time may store the summary, which is too slow for the loop. */
    if (exchange->query_bytes == 0 && options->since == NULL && options->until == NULL) {
        dispatch_quick_read(exchange, stream_fill);
    } else {
        stream_start(exchange, POOL_READS);
    }
}

void handle_read(struct exchange *exchange)
{
    const char *accept = exchange->headers[HEADER_ACCEPT];
    tally_read_options options = parameters_read_options(&exchange->parameters);
    start(exchange,
          accept != NULL && strstr(accept, TYPE_JSON_LINES) != NULL ? &as_lines : &as_object,
          &options);
}

/* ---- The shape of the DCB community's test suite ---- */

struct dcb_options {
    uint64_t from;
    uint64_t limit;
    bool backwards;
    bool has_from;
};

static tally_status take_dcb_options(void *target, const struct json_value *value,
                                     struct call *call)
{
    struct dcb_options *options = target;
    options->has_from = (value->present & 1) != 0;
    return TALLY_OK;
}

static const struct json_field dcb_fields[] = {
    {"from", &json_unsigned, offsetof(struct dcb_options, from)},
    {"limit", &json_unsigned, offsetof(struct dcb_options, limit)},
    {"backwards", &json_flag, offsetof(struct dcb_options, backwards)},
    {0},
};
static const struct json_rule dcb_rule = {JSON_OBJECT, "the options", dcb_fields,
                                          .take = take_dcb_options};

void handle_dcb_read(struct exchange *exchange)
{
    struct dcb_options given = {.limit = UINT64_MAX};
    const char *text = exchange->parameters.of[PARAMETER_OPTIONS].text;
    tally_status status = text == NULL
                              ? TALLY_OK
                              : json_parse(slice_of_text(text), &dcb_rule, &given, &exchange->own);
    if (status != TALLY_OK) {
        reply_failure(exchange, call_wrap(&exchange->own, status, "options"));
        return;
    }
    tally_read_options options =
        TALLY_READ_OPTIONS(.limit = given.limit, .head_only = given.limit == 0,
                           .backwards = given.backwards);
    if (given.has_from && given.backwards) {
        options.before = LESSER(given.from, TALLY_MAX_POSITION) + 1;
    } else if (given.from > 0) {
        options.after = given.from - 1;
    }
    start(exchange, &as_array, &options);
}

/* ---- The head ---- */

static enum work_result get_head(struct exchange *exchange)
{
    uint64_t head = 0;
    tally_status status = tally_head(exchange->server->store, &head, &exchange->library);
    if (status != TALLY_OK) {
        return dispatch_fail(exchange, status);
    }
    buffer_put_text(&exchange->reply.text, "{\"head\":");
    json_put_unsigned(&exchange->reply.text, head);
    buffer_put_byte(&exchange->reply.text, '}');
    reply_ok(exchange, TYPE_JSON);
    return WORK_DONE;
}

void handle_head(struct exchange *exchange)
{
    dispatch_quick_read(exchange, get_head);
}
