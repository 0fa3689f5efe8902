/* A stored chunk, edited. Under its old checksum it is refused. With the checksum made right, each
 * record is refused or can be used in every way. */
#include "format/chunk.h"

#include <stdlib.h>

#include "base/hash.h"
#include "fuzz.h"
#include "query/match.h"
#include "query/postings.h"
#include "json/writer.h"

#define FIRST 1000

static void make_chunk(struct buffer *bytes)
{
    static const char *tags[TALLY_MAX_TAGS];
    for (size_t i = 0; i < TALLY_MAX_TAGS; i++) {
        tags[i] = "x";
    }
    const tally_event events[] = {
        {"A"},
        {"B", tags, 1, "[1]", 3, TALLY_JSON, "{}", 2},
        {"C", tags, TALLY_MAX_TAGS, "\xff", 1, TALLY_BYTES},
    };
    record_encode(bytes, &events[0], NULL, NULL);
    record_encode(bytes, &events[1], "key", NULL);
    record_encode(bytes, &events[2], "key", (const uint8_t *)"0123456789abcdef");
    chunk_finish(bytes, FIRST, COUNT_OF(events), 5);
}

static void use_record(const struct record *record, uint64_t position)
{
    static const char *const tags[] = {"x"};
    const tally_query query = {&(tally_query_item){.tags = tags, .tag_count = 1}, 1};
    struct event_view view;
    record_view(record, position, &view);
    assert(view.event.tag_count <= TALLY_MAX_TAGS);
    assert(query_matches(&query, record) == fuzz_matches(&query, &view.event));

    struct buffer text = {0};
    struct postings postings = {0};
    json_put_event(&text, &view.event);
    assert(postings_add_record(&postings, record, position));
    postings_free(&postings);
    buffer_free(&text);
}

static void use_chunk(const struct chunk *chunk, struct call *call)
{
    struct decoder records = decoder_of(chunk->records);
    for (uint64_t position = chunk->first; position < chunk->first + chunk->count; position++) {
        struct decoder skipping = records;
        struct record record;
        if (!fuzz_succeeded(chunk_take_record(&records, position, &record, call),
                            ALLOW(TALLY_DAMAGED), call->message)) {
            return;
        }
        assert(fuzz_same(record_skip(&skipping), record.encoded));
        use_record(&record, position);
    }
}

void fuzz_one(struct slice input)
{
    struct buffer sound = {0};
    struct buffer edited = {0};
    make_chunk(&sound);
    make_chunk(&edited);
    for (struct decoder script = decoder_of(input); script.left > 0;) {
        fuzz_edit(&edited, &script);
    }
    struct call call;
    call_init(&call, &host_system, 0);
    struct chunk chunk;
    bool unchanged = fuzz_same(buffer_slice(&sound), buffer_slice(&edited));
    assert((chunk_open(buffer_slice(&edited), FIRST, &chunk, &call) == TALLY_OK) == unchanged);
    assert((chunk_open_by_last(buffer_slice(&edited), FIRST + 2, &chunk, &call) == TALLY_OK) ==
           unchanged);

    edited.size -= LESSER(edited.size, sizeof(uint64_t));
    checksum_put(&edited, FIRST);
    edited.bytes = realloc(edited.bytes, edited.size); /* for the sanitizer to know its end */
    if (fuzz_succeeded(chunk_open(buffer_slice(&edited), FIRST, &chunk, &call),
                       ALLOW(TALLY_DAMAGED), call.message)) {
        use_chunk(&chunk, &call);
    }
    buffer_free(&edited);
    buffer_free(&sound);
}
