/* /v1/read, /v1/head, and GET /read. A cursor is moved only when the client has taken what came
 * before, so a slow one costs a piece of memory and no thread. */
#include "server/reply.h"
#include "json/writer.h"

/* A query with more names or text than this may take too long for the loop. */
#define SMALL_QUERY_NAMES 16
#define SMALL_QUERY_BYTES (2 * KIB)

/* How a read's events are framed. */
struct layout {
    const char *type;
    const char *opening;
    const char *before_others; /* than the first event */
    const char *after_each;
    const char *before_head; /* NULL for no head */
    const char *closing;
};

static const struct layout as_object = {TYPE_JSON, "{\"events\":[", ",", "", "],\"head\":", "}"};
static const struct layout as_lines = {TYPE_JSON_LINES, "", "", "\n", "{\"head\":", "}\n"};
static const struct layout as_array = {TYPE_JSON, "[", ",", "", NULL, "]"};

struct reading {
    const struct layout *layout;
    tally_read_options options;
    tally_cursor *cursor;
    bool has_event;
};

static step_fn defer_piece;

static void put_end(struct buffer *text, const struct reading *reading)
{
    if (reading->layout->before_head != NULL) {
        buffer_put_text(text, reading->layout->before_head);
        json_put_unsigned(text, tally_cursor_head(reading->cursor));
    }
    buffer_put_text(text, reading->layout->closing);
}

static void put_piece(struct exchange *exchange)
{
    struct reading *reading = exchange->state;
    struct buffer *text = &exchange->reply.text;
    exchange->reply.more = defer_piece;
    while (text->size < REPLY_PIECE_BYTES && !text->failed) {
        const tally_event *event = NULL;
        tally_status status = tally_cursor_next(reading->cursor, &event, &exchange->library);
        if (status != TALLY_OK) {
            reply_failure(exchange, status);
            return;
        }
        if (event == NULL) {
            put_end(text, reading);
            exchange->reply.more = NULL;
            return;
        }
        buffer_put_text(text, reading->has_event ? reading->layout->before_others : "");
        json_put_event(text, event);
        buffer_put_text(text, reading->layout->after_each);
        reading->has_event = true;
    }
}

static void defer_piece(struct exchange *exchange)
{
    exchange_defer(exchange, LANE_READS, put_piece);
}

static void put_first_piece(struct exchange *exchange)
{
    struct reading *reading = exchange->state;
    struct query_draft draft = {0};
    tally_status status = parameters_query(exchange, &draft);
    if (status == TALLY_OK) {
        status = tally_read(exchange->server->store, &draft.query, &reading->options,
                            &reading->cursor, &exchange->library);
    }
    query_draft_free(&draft);
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    reply_ok(exchange, reading->layout->type);
    buffer_put_text(&exchange->reply.text, reading->layout->opening);
    put_piece(exchange);
}

static bool has_small_query(const struct exchange *exchange)
{
    const struct parameter_values *given = exchange->parameters.of;
    const char *text = given[PARAMETER_QUERY].text;
    return given[PARAMETER_TYPE].count + given[PARAMETER_TAG].count <= SMALL_QUERY_NAMES &&
           (text == NULL ? exchange->body.size : strlen(text)) <= SMALL_QUERY_BYTES;
}

static void release(struct exchange *exchange)
{
    struct reading *reading = exchange->state;
    tally_cursor_close(reading->cursor);
}

static void start(struct exchange *exchange, const struct layout *layout,
                  const tally_read_options *options)
{
    struct reading *reading = exchange_keep(exchange, sizeof *reading, release);
    if (reading == NULL) {
        return;
    }
    *reading = (struct reading){layout, *options};
    if (has_small_query(exchange)) {
        exchange_look(exchange, put_first_piece);
    } else {
        exchange_defer(exchange, LANE_READS, put_first_piece);
    }
}

/* To the library 0 means no bound and no limit; here it means what it says. */
void handle_read(struct exchange *exchange)
{
    const struct parameter_values *given = exchange->parameters.of;
    const struct parameter_values *before = &given[PARAMETER_BEFORE];
    const struct parameter_values *limit = &given[PARAMETER_LIMIT];
    const char *accept = exchange->headers[HEADER_ACCEPT];
    start(exchange,
          accept != NULL && strstr(accept, TYPE_JSON_LINES) != NULL ? &as_lines : &as_object,
          &TALLY_READ_OPTIONS(.after = given[PARAMETER_AFTER].number,
                              .before = before->count > 0 ? GREATER(before->number, 1) : 0,
                              .limit = limit->number,
                              .head_only = limit->count > 0 && limit->number == 0,
                              .backwards = given[PARAMETER_BACKWARDS].number != 0,
                              .no_wait = given[PARAMETER_NO_WAIT].number != 0));
}

/* ---- The shape of the DCB community's test suite ---- */

struct dcb_options {
    uint64_t from;
    uint64_t limit;
    bool backwards;
    bool has_from;
};

static tally_status take_flag(void *target, const struct json_value *value, struct call *call)
{
    *(bool *)target = strcmp(value->text, "true") == 0;
    return TALLY_OK;
}

static tally_status take_dcb_options(void *target, const struct json_value *value,
                                     struct call *call)
{
    struct dcb_options *options = target;
    options->has_from = (value->present & 1) != 0;
    return TALLY_OK;
}

static const struct json_rule flag = {JSON_BOOLEAN, "true or false", .take = take_flag};
static const struct json_field dcb_fields[] = {
    {"from", &json_unsigned, offsetof(struct dcb_options, from)},
    {"limit", &json_unsigned, offsetof(struct dcb_options, limit)},
    {"backwards", &flag, offsetof(struct dcb_options, backwards)},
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

static void put_head(struct exchange *exchange)
{
    uint64_t head = 0;
    tally_status status = tally_head(exchange->server->store, &head, &exchange->library);
    buffer_put_text(&exchange->reply.text, "{\"head\":");
    json_put_unsigned(&exchange->reply.text, head);
    buffer_put_byte(&exchange->reply.text, '}');
    reply_result(exchange, status);
}

void handle_head(struct exchange *exchange)
{
    exchange_look(exchange, put_head);
}
