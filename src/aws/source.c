#include "aws/source.h"

#include "base/backoff.h"
#include "base/syntax.h"
#include "base/timestamp.h"

#define FIRST_PAUSE_US (100 * MILLISECOND_US)

static bool is_visible_ascii(const char *text)
{
    while (*text > ' ' && *text <= '~') {
        text++;
    }
    return *text == '\0';
}

tally_status source_accept(struct search *search, const char *const parts[PART_COUNT],
                           const char *const names[PART_COUNT])
{
    const char *given[PART_COUNT];
    for (size_t i = 0; i < PART_COUNT; i++) {
        given[i] = parts[i] != NULL && parts[i][0] != '\0' ? parts[i] : NULL;
        if (given[i] == NULL && i <= PART_SECRET) {
            return call_fail(search->call, TALLY_INVALID, "%s is missing", names[i]);
        }
        if (given[i] != NULL && i <= PART_TOKEN && !is_visible_ascii(given[i])) {
            return call_fail(search->call, TALLY_INVALID,
                             "%s holds a space, a line break or a character outside ASCII",
                             names[i]);
        }
    }
    int64_t expires_us = 0;
    if (given[PART_EXPIRATION] != NULL && !timestamp_parse(given[PART_EXPIRATION], &expires_us)) {
        return call_fail(search->call, TALLY_INVALID,
                         "%s is not a time such as 2026-01-31T23:59:59Z", names[PART_EXPIRATION]);
    }
    search->found =
        (struct credentials){given[PART_KEY_ID], given[PART_SECRET], given[PART_TOKEN], expires_us};
    return TALLY_OK;
}

/* Picks the parts from the members of the outermost object. */
struct picker {
    struct arena *arena;
    const char *const *names;
    const char *parts[PART_COUNT];
    const char *key;
    size_t depth;
    bool is_version_1;
    bool failed; /* out of memory */
};

static const char *keep(struct picker *picker, const unsigned char *bytes, size_t size)
{
    char *text = arena_text(picker->arena, bytes, size);
    picker->failed = text == NULL;
    return text != NULL && strlen(text) == size ? text : NULL;
}

static int on_key(void *context, const unsigned char *bytes, size_t size)
{
    struct picker *picker = context;
    picker->key = keep(picker, bytes, size);
    return picker->key != NULL;
}

static bool is_at(const struct picker *picker, const char *key)
{
    return picker->depth == 1 && picker->key != NULL && strcmp(picker->key, key) == 0;
}

static int on_string(void *context, const unsigned char *bytes, size_t size)
{
    struct picker *picker = context;
    for (size_t i = 0; i < PART_COUNT; i++) {
        if (is_at(picker, picker->names[i])) {
            picker->parts[i] = keep(picker, bytes, size);
            return picker->parts[i] != NULL;
        }
    }
    return 1;
}

static int on_number(void *context, const char *digits, size_t size)
{
    struct picker *picker = context;
    if (is_at(picker, "Version")) {
        picker->is_version_1 = size == 1 && digits[0] == '1';
    }
    return 1;
}

static int on_open(void *context)
{
    ((struct picker *)context)->depth++;
    return 1;
}

static int on_close(void *context)
{
    struct picker *picker = context;
    picker->depth--;
    picker->key = NULL;
    return 1;
}

/* The parser's own message would quote the text, secrets and all. */
tally_status source_accept_json(struct search *search, const char *json,
                                const char *const names[PART_COUNT], bool versioned)
{
    static const yajl_callbacks callbacks = {.yajl_number = on_number,
                                             .yajl_string = on_string,
                                             .yajl_start_map = on_open,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_close,
                                             .yajl_start_array = on_open,
                                             .yajl_end_array = on_close};
    struct picker picker = {.arena = search->arena, .names = names};
    struct syntax syntax = {&callbacks, &picker};
    tally_status parsed = syntax_feed(&syntax, slice_of_text(json), true);
    syntax_free(&syntax);
    if (picker.failed || parsed == TALLY_NO_MEMORY) {
        return call_no_memory(search->call);
    }
    if (parsed != TALLY_OK) {
        return call_fail(search->call, TALLY_IO, "its answer is not JSON");
    }
    if (versioned && !picker.is_version_1) {
        return call_fail(search->call, TALLY_IO, "its answer lacks \"Version\": 1");
    }
    return source_accept(search, picker.parts, names) == TALLY_OK ? TALLY_OK : TALLY_IO;
}

tally_status source_read_token(struct search *search, const char *path, const char **token)
{
    char *text = NULL;
    tally_status status =
        config_read_file(path, SOURCE_MAX_BYTES, search->arena, &text, search->call);
    if (status != TALLY_OK) {
        return status;
    }
    *token = config_trim(text);
    return **token == '\0' ? call_fail(search->call, TALLY_IO, "%s is empty", path) : TALLY_OK;
}

/* Also puts the reason in the call's message. */
static bool may_pass(const struct http_reply *reply, struct call *call)
{
    if (reply->outcome != HTTP_ANSWERED) {
        call_fail(call, TALLY_IO, "%s", reply->failure);
        return !reply->lasting;
    }
    call_fail(call, TALLY_IO, "HTTP status %d", reply->status);
    return source_is_busy(reply->status);
}

static tally_status run_with_retries(struct search *search, struct http_exchange *exchange,
                                     int attempts)
{
    struct call *call = search->call;
    struct backoff backoff = backoff_start(call, FIRST_PAUSE_US, SECOND_US);
    int64_t timeout_us = exchange->request.timeout_us;
    for (;;) {
        int64_t left_us = backoff.deadline_us - call_now_us(call);
        exchange->request.timeout_us = LESSER(timeout_us, left_us);
        tally_status status = http_run(search->http, exchange, 1, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (!may_pass(&exchange->reply, call) || --attempts == 0) {
            return exchange->reply.outcome == HTTP_ANSWERED ? TALLY_OK : TALLY_IO;
        }
        status = backoff_pause(&backoff, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

tally_status source_fetch(struct search *search, struct http_request request, int attempts,
                          struct source_reply *reply)
{
    struct http_exchange exchange = {.request = request};
    exchange.request.max_reply_bytes = SOURCE_MAX_BYTES;
    tally_status status = run_with_retries(search, &exchange, attempts);
    if (status == TALLY_OK) {
        reply->status = exchange.reply.status;
        reply->body =
            arena_text(search->arena, exchange.reply.body.bytes, exchange.reply.body.size);
        status = reply->body == NULL ? call_no_memory(search->call) : TALLY_OK;
    }
    buffer_free(&exchange.reply.body);
    return status;
}
