/* A row of SQL's index, and a posting block of DynamoDB's, with the checksum made right. Each is
 * reported as damaged, or gives positions that rise to the one in its key. */
#include "base/hash.h"
#include "engines/dynamodb/format/posting_block.h"
#include "engines/postgres/pack.h"
#include "fuzz.h"

#define TERM 7

static struct buffer with_checksum(struct slice bytes, uint64_t seed)
{
    struct buffer stored = {0};
    buffer_put(&stored, bytes.bytes, bytes.size);
    checksum_put(&stored, seed);
    return stored;
}

static void try_row(struct slice bytes, uint64_t last, struct call *call)
{
    struct buffer stored = with_checksum(bytes, TERM + last);
    u64_vector found = {0};
    struct sql_row row = {1, last, buffer_slice(&stored)};
    if (fuzz_succeeded(sql_unpack_postings(&row, TERM, &found, call), ALLOW(TALLY_DAMAGED),
                       call->message)) {
        uint64_t previous = 0;
        for (size_t i = 0; i < found.count; i++) {
            assert(found.items[i] > previous);
            previous = found.items[i];
        }
        assert(previous == last);
    }
    vector_free(&found);
    buffer_free(&stored);
}

static void try_posting_block(struct slice bytes, uint64_t last, struct call *call)
{
    struct buffer stored = with_checksum(bytes, TERM);
    posting_vector found = {0};
    struct item item = {{ITEM_POSTING_BLOCK, 0, TERM, last}, buffer_slice(&stored)};
    if (fuzz_succeeded(posting_block_decode(&item, &found, call), ALLOW(TALLY_DAMAGED),
                       call->message)) {
        uint64_t previous = 0;
        for (size_t i = 0; i < found.count; i++) {
            const struct posting *posting = &found.items[i];
            assert(posting->position > previous);
            assert(posting->chunk > 0 && posting->chunk <= posting->position);
            previous = posting->position;
        }
        assert(previous == last);
    }
    vector_free(&found);
    buffer_free(&stored);
}

/* The key comes first. */
void fuzz_one(struct slice input)
{
    struct call call;
    call_init(&call, &host_system, 0);
    struct decoder rest = decoder_of(input);
    uint64_t last = decode_varint(&rest);
    struct slice bytes = decode_bytes(&rest, rest.left);
    try_row(bytes, last, &call);
    try_posting_block(bytes, last, &call);
}
