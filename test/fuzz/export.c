/* An export, to which the right checksum is added. If it is refused, the store stays empty. If not,
 * the store passes its check, and exports the same text, in the present version.
 * The same input is also tried as a history, and as the continuation of a small store. */
#include <openssl/sha.h>

#include "fuzz.h"

static tally_status take_piece(void *context, void *bytes, size_t capacity, size_t *size)
{
    struct decoder *rest = context;
    *size = LESSER(capacity, rest->left);
    memcpy(bytes, decode_bytes(rest, *size).bytes, *size);
    return TALLY_OK;
}

/* Adds the store's export after the import to `out`. */
static bool pass_through(struct slice text, struct buffer *out)
{
    tally_store *store = fuzz_store();
    tally_call call = TALLY_CALL();
    struct decoder rest = decoder_of(text);
    tally_totals in = {0};
    tally_totals left = {0};
    bool accepted = fuzz_succeeded(tally_import(store, take_piece, &rest, &in, &call),
                                   ALLOW(TALLY_INVALID) | ALLOW(TALLY_UNSUPPORTED), call.message);
    fuzz_succeeded(tally_check(store, NULL, NULL, &call), 0, call.message);
    fuzz_succeeded(tally_export(store, fuzz_gather, out, &left, &call), 0, call.message);
    assert(memcmp(&left, accepted ? &in : &(tally_totals){0}, sizeof left) == 0);
    tally_close(store);
    return accepted;
}

static struct buffer with_its_checksum(struct slice lines)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    SHA256(lines.bytes, lines.size, digest);
    struct buffer text = {0};
    buffer_put(&text, lines.bytes, lines.size);
    buffer_put_text(&text, "{\"sha256\":\"");
    for (size_t i = 0; i < sizeof digest; i++) {
        buffer_printf(&text, "%02x", digest[i]);
    }
    buffer_put_text(&text, "\"}\n");
    return text;
}

static void try_as_history(struct slice text)
{
    tally_store *store = fuzz_store();
    tally_call call = TALLY_CALL();
    struct decoder rest = decoder_of(text);
    tally_totals in = {0};
    tally_check_report report = {0};
    bool accepted = fuzz_succeeded(tally_import_events(store, take_piece, &rest, &in, &call),
                                   ALLOW(TALLY_INVALID), call.message);
    fuzz_succeeded(tally_check(store, NULL, &report, &call), 0, call.message);
    assert(report.events == (accepted ? in.events : 0) && report.head == (accepted ? in.head : 0));
    tally_close(store);
}

static const char continued[] =
    "{\"tally_export\":2}\n"
    "{\"checkpoint\":{\"name\":\"c\",\"position\":1}}\n"
    "{\"event\":{\"position\":1,\"time\":\"2026-01-01T00:00:00.000001Z\","
    "\"type\":\"A\",\"tags\":[\"x\"],\"data\":{\"mail\":\"m\",\"n\":1}}}\n"
    "{\"counter_key\":{\"counter\":\"a\",\"key\":\"k\",\"by\":1,\"value\":1}}\n"
    "{\"counter\":{\"name\":\"a\",\"value\":1}}\n"
    "{\"counter\":{\"name\":\"gone\",\"value\":7}}\n"
    "{\"totals\":{\"events\":1,\"counters\":2,\"checkpoints\":1,\"head\":1}}\n";

static tally_status import_text(tally_store *store, struct slice text, tally_call *call)
{
    struct decoder rest = decoder_of(text);
    return tally_import(store, take_piece, &rest, NULL, call);
}

/* One that is taken may hold the record of an erasure that cannot be carried out. */
static void try_as_continuation(struct slice text)
{
    tally_store *store = fuzz_store();
    tally_call call = TALLY_CALL();
    struct buffer before = with_its_checksum(slice_of_text(continued));
    struct buffer after = {0};
    fuzz_succeeded(import_text(store, buffer_slice(&before), &call), 0, call.message);
    tally_status status = import_text(store, text, &call);
    fuzz_succeeded(status,
                   ALLOW(TALLY_INVALID) | ALLOW(TALLY_UNSUPPORTED) | ALLOW(TALLY_OUTCOME_UNKNOWN),
                   call.message);
    fuzz_succeeded(tally_check(store, NULL, NULL, &call), 0, call.message);
    fuzz_succeeded(tally_export(store, fuzz_gather, &after, NULL, &call), 0, call.message);
    assert(status == TALLY_OK || status == TALLY_OUTCOME_UNKNOWN ||
           fuzz_same(buffer_slice(&before), buffer_slice(&after)));
    buffer_free(&after);
    buffer_free(&before);
    tally_close(store);
}

void fuzz_one(struct slice input)
{
    try_as_history(input);
    struct buffer text = with_its_checksum(input);
    try_as_continuation(buffer_slice(&text));
    struct buffer exported = {0};
    bool erases = strstr(buffer_text(&text), "\"erasure\"") != NULL; /* which changes the text */
    if (!erases && pass_through(buffer_slice(&text), &exported)) {
        /* A continuation, which came after 0, differs in its first line alone. */
        const uint8_t *rest = memchr(input.bytes, '\n', input.size);
        struct buffer lines = {0};
        buffer_put_text(&lines, "{\"tally_export\":2}");
        buffer_put(&lines, rest, input.size - (size_t)(rest - input.bytes));
        struct buffer expected = with_its_checksum(buffer_slice(&lines));
        buffer_free(&lines);
        assert(fuzz_same(buffer_slice(&expected), buffer_slice(&exported)));
        buffer_free(&expected);
    }
    buffer_free(&exported);
    buffer_free(&text);
}
