#include "engines/dynamodb/format/posting_block.h"

#include "base/hash.h"
#include "format/record.h"

void posting_block_put(struct buffer *out, const struct posting *posting, uint64_t previous)
{
    assert(posting->position > previous);
    buffer_put_varint(out, posting->position - previous);
    buffer_put_varint(out, posting->position - posting->chunk);
    assert(posting->chunk_units > 0);
    if (posting->copy.size > 0) {
        buffer_put_varint(out, 0);
    }
    buffer_put_varint(out, posting->chunk_units);
    buffer_put_byte(out, (uint8_t)posting->type);
    buffer_put_byte(out, (uint8_t)(posting->type >> 8));
    buffer_put(out, posting->copy.bytes, posting->copy.size);
}

/* Makes `posting` the next one. */
static bool take_posting(struct decoder *input, struct posting *posting)
{
    uint64_t step = decode_varint(input);
    uint64_t offset = decode_varint(input);
    uint64_t units = decode_varint(input);
    bool has_copy = units == 0;
    posting->chunk_units = (uint32_t)(has_copy ? decode_varint(input) : units);
    uint8_t low = decode_byte(input);
    posting->type = (uint16_t)(low | decode_byte(input) << 8);
    posting->copy = has_copy ? record_skip(input) : (struct slice){0};
    if (input->failed || posting->chunk_units == 0 || step == 0 ||
        step > TALLY_MAX_POSITION - posting->position) {
        return false;
    }
    posting->position += step;
    posting->chunk = posting->position - offset;
    return offset < posting->position;
}

tally_status posting_block_decode(const struct item *posting_block, posting_vector *postings,
                                  struct call *call)
{
    struct slice bytes = posting_block->data;
    bool sound = checksum_take(&bytes, posting_block->address.major);
    struct decoder input = decoder_of(bytes);
    struct posting posting = {.txn = posting_block->txn};
    while (sound && input.left > 0) {
        sound = take_posting(&input, &posting);
        vector_push(postings, posting);
    }
    if (!sound || posting.position == 0 || posting.position > posting_block->address.minor ||
        (posting.position < posting_block->address.minor && posting_block->revision == 0)) {
        return call_fail(call, TALLY_DAMAGED,
                         "a posting block for the events up to position %" PRIu64
                         " fails its checksum",
                         posting_block->address.minor);
    }
    return postings->failed ? call_no_memory(call) : TALLY_OK;
}
