/* The JSON of an append. How the text is cut into pieces makes no difference, an event that comes
 * out is clean already, and it reads the same again once it is written. */
#include "format/event.h"
#include "fuzz.h"
#include "internal/json_commands.h"
#include "json/writer.h"

static tally_status write_step(void *out, const struct json_step *step, struct call *call)
{
    struct clean_event clean = {0};
    struct buffer cleaned = {0};
    fuzz_succeeded(event_clean(step->event, &clean, call), 0, call->message);
    json_put_event(&cleaned, &clean.view.event);

    struct buffer *text = out;
    size_t start = text->size;
    json_put_event(text, step->event);
    assert(
        fuzz_same(buffer_slice(&cleaned), (struct slice){text->bytes + start, text->size - start}));
    buffer_free(&cleaned);
    clean_event_free(&clean);
    return TALLY_OK;
}

static bool parse(struct slice text, size_t piece_size, struct buffer *events)
{
    struct call call;
    call_init(&call, &host_system, 0);
    struct json_commands commands;
    json_commands_init(&commands, write_step, events);
    tally_status status = TALLY_OK;
    for (struct decoder rest = decoder_of(text); status == TALLY_OK && rest.left > 0;) {
        struct slice piece = decode_bytes(&rest, LESSER(piece_size, rest.left));
        status = json_parser_feed(&commands.parser, piece, &call);
    }
    if (status == TALLY_OK) {
        status = json_parser_finish(&commands.parser, &call);
    }
    json_commands_free(&commands, &call);
    return fuzz_succeeded(status, ALLOW(TALLY_INVALID), call.message);
}

void fuzz_one(struct slice input)
{
    struct buffer whole = {0};
    struct buffer cut = {0};
    struct buffer again = {0};
    bool valid = parse(input, SIZE_MAX, &whole);
    assert(parse(input, 1 + input.size % 7, &cut) == valid);
    assert(!valid || fuzz_same(buffer_slice(&whole), buffer_slice(&cut)));
    assert(parse(buffer_slice(&whole), SIZE_MAX, &again));
    assert(fuzz_same(buffer_slice(&whole), buffer_slice(&again)));
    buffer_free(&again);
    buffer_free(&cut);
    buffer_free(&whole);
}
