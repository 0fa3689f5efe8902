#include "json/tokens.h"

#include "base/text.h"

#define PIECE_BYTES (64 * KIB)
#define LONG_TOKEN_BYTES KIB

/* Steps to the start of the next token. Line breaks stand nowhere else, so they are counted here.
 */
static void skip_spacing(struct json_tokens *tokens, size_t end)
{
    const uint8_t *bytes = tokens->window.bytes;
    size_t at = tokens->taken;
    for (; at < end; at++) {
        uint8_t byte = bytes[at];
        if ((byte == ',' || byte == ':') && tokens->separator == 0) {
            tokens->separator = byte;
        } else if (byte == '\n') {
            tokens->line_breaks++;
            tokens->line_offset = tokens->window_offset + at + 1;
        } else if (byte != ' ' && byte != '\r' && byte != '\t') {
            break;
        }
    }
    tokens->taken = at;
}

static struct json_place next_place(const struct json_tokens *tokens)
{
    return (struct json_place){tokens->line_breaks + 1,
                               tokens->window_offset + tokens->taken - tokens->line_offset + 1};
}

/* Blames the next token for the failure that the call already describes. */
static tally_status refuse(struct json_tokens *tokens)
{
    tokens->malformed = true;
    tokens->place = next_place(tokens);
    return TALLY_INVALID;
}

static bool at_false_spacing(const struct json_tokens *tokens)
{
    return syntax_is_false_spacing(tokens->window.bytes[tokens->taken]);
}

static tally_status refuse_false_spacing(struct json_tokens *tokens, struct call *call)
{
    call_fail(call, TALLY_INVALID, "not JSON: " SYNTAX_FALSE_SPACING);
    return refuse(tokens);
}

static int emit(void *context, enum json_kind kind, const uint8_t *text, size_t size)
{
    struct json_tokens *tokens = context;
    size_t end = tokens->parsed + yajl_get_bytes_consumed(tokens->syntax.yajl);
    skip_spacing(tokens, end);
    if (at_false_spacing(tokens)) {
        tokens->status = refuse_false_spacing(tokens, tokens->call);
        return 0;
    }
    struct json_token token = {
        .kind = kind,
        .separator = tokens->separator,
        .raw = {tokens->window.bytes + tokens->taken, end - tokens->taken},
        .text = {text, size},
        .place = next_place(tokens),
    };
    tokens->taken = end;
    tokens->separator = 0;
    tokens->status = tokens->take(tokens->context, &token, tokens->call);
    return tokens->status == TALLY_OK;
}

static int on_null(void *context)
{
    return emit(context, JSON_NULL, NULL, 0);
}

static int on_boolean(void *context, int value)
{
    return emit(context, JSON_BOOLEAN, NULL, 0);
}

static int on_number(void *context, const char *text, size_t size)
{
    return emit(context, JSON_NUMBER, NULL, 0);
}

static int on_string(void *context, const unsigned char *text, size_t size)
{
    return emit(context, JSON_STRING, text, size);
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    return emit(context, JSON_KEY, text, size);
}

static int on_object(void *context)
{
    return emit(context, JSON_OBJECT, NULL, 0);
}

static int on_array(void *context)
{
    return emit(context, JSON_ARRAY, NULL, 0);
}

static int on_end(void *context)
{
    return emit(context, JSON_END, NULL, 0);
}

static const yajl_callbacks callbacks = {
    .yajl_null = on_null,
    .yajl_boolean = on_boolean,
    .yajl_number = on_number,
    .yajl_string = on_string,
    .yajl_start_map = on_object,
    .yajl_map_key = on_key,
    .yajl_end_map = on_end,
    .yajl_start_array = on_array,
    .yajl_end_array = on_end,
};

static void start(struct json_tokens *tokens)
{
    tokens->syntax =
        (struct syntax){.callbacks = &callbacks, .context = tokens, .many_values = true};
    size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (tokens->window.size >= mark_size &&
        memcmp(tokens->window.bytes, BYTE_ORDER_MARK, mark_size) == 0) {
        tokens->taken = tokens->parsed = tokens->line_offset = mark_size;
    }
}

static tally_status refuse_syntax(struct json_tokens *tokens, struct call *call)
{
    skip_spacing(tokens, tokens->window.size);
    uint8_t byte = tokens->taken < tokens->window.size ? tokens->window.bytes[tokens->taken] : ' ';
    if (byte == 0 || byte >= 0xf5) {
        call_fail(call, TALLY_INVALID, "not UTF-8 text; save the input as UTF-8");
        return refuse(tokens);
    }
    /* yajl says "parse error: CAUSE\n" or "lexical error: CAUSE.\n". */
    const char *colon = strstr(tokens->syntax.cause, ": ");
    const char *cause = colon == NULL ? "bad syntax" : colon + 2;
    call_fail(call, TALLY_INVALID, "not JSON: %.*s", (int)strcspn(cause, ".\n"), cause);
    return refuse(tokens);
}

static void drop_taken(struct json_tokens *tokens)
{
    struct buffer *window = &tokens->window;
    window->size -= tokens->taken;
    memmove(window->bytes, window->bytes + tokens->taken, window->size);
    tokens->window_offset += tokens->taken;
    tokens->taken = 0;
    tokens->parsed = window->size;
}

static tally_status parse_window(struct json_tokens *tokens, struct call *call)
{
    if (tokens->window.failed) {
        return call_no_memory(call);
    }
    if (tokens->syntax.yajl == NULL) {
        start(tokens);
    }
    tokens->call = call;
    struct slice rest = {tokens->window.bytes + tokens->parsed,
                         tokens->window.size - tokens->parsed};
    tally_status status = syntax_feed(&tokens->syntax, rest, false);
    if (status == TALLY_NO_MEMORY) {
        return call_no_memory(call);
    }
    if (status != TALLY_OK) {
        return status == TALLY_CANCELLED ? tokens->status : refuse_syntax(tokens, call);
    }
    skip_spacing(tokens, tokens->window.size);
    drop_taken(tokens);
    if (tokens->window.size > 0 && at_false_spacing(tokens)) {
        return refuse_false_spacing(tokens, call);
    }
    if (tokens->window.size > JSON_MAX_TOKEN_BYTES) {
        call_fail(call, TALLY_INVALID,
                  "this value is too long: the limit is %d bytes for data and metadata, and %d "
                  "for a name",
                  TALLY_MAX_PAYLOAD_BYTES, TALLY_MAX_NAME_BYTES);
        return refuse(tokens);
    }
    return TALLY_OK;
}

/* yajl goes over an unfinished token from its start each time, so a long one that trickled in would
 * take quadratic time. It waits until it has grown by a quarter. */
static bool worth_parsing(const struct json_tokens *tokens)
{
    if (tokens->syntax.yajl == NULL) {
        return tokens->window.size >= strlen(BYTE_ORDER_MARK);
    }
    return tokens->parsed < LONG_TOKEN_BYTES ||
           tokens->window.size - tokens->parsed >= tokens->parsed / 4;
}

tally_status json_tokens_feed(struct json_tokens *tokens, struct slice text, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t at = 0; status == TALLY_OK && at < text.size; at += PIECE_BYTES) {
        buffer_put(&tokens->window, text.bytes + at, LESSER(text.size - at, PIECE_BYTES));
        if (tokens->window.failed || worth_parsing(tokens)) {
            status = parse_window(tokens, call);
        }
    }
    return status;
}

tally_status json_tokens_finish(struct json_tokens *tokens, struct call *call)
{
    /* A blank ends a number. yajl's own ending overlooks a string left open after a whole value. */
    buffer_put_byte(&tokens->window, ' ');
    tally_status status = parse_window(tokens, call);
    if (status == TALLY_OK && tokens->window.size > 0) {
        call_fail(call, TALLY_INVALID, "the input is cut short in the middle of a string");
        return refuse(tokens);
    }
    return status;
}

void json_tokens_free(struct json_tokens *tokens)
{
    syntax_free(&tokens->syntax);
    buffer_free(&tokens->window);
}
