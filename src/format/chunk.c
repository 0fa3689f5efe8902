#include "format/chunk.h"

#include <inttypes.h>

#include "base/hash.h"

#define COUNT_BITS 16

void chunk_finish(struct buffer *buffer, uint64_t first, size_t count, uint64_t gap)
{
    assert(count <= CHUNK_MAX_RECORDS);
    assert(gap <= CHUNK_MAX_GAP);
    buffer_put_u64(buffer, gap << COUNT_BITS | count);
    checksum_put(buffer, first);
}

static uint64_t shape_of(struct slice bytes)
{
    return bytes.size < CHUNK_TRAILER_BYTES
               ? 0
               : load_u64(bytes.bytes + bytes.size - CHUNK_TRAILER_BYTES);
}

static bool verify(struct slice bytes, uint64_t first, struct chunk *chunk)
{
    uint64_t shape = shape_of(bytes);
    *chunk = (struct chunk){.first = first,
                            .count = shape & CHUNK_MAX_RECORDS,
                            .gap = shape >> COUNT_BITS,
                            .records = {0}};
    if (bytes.size < CHUNK_TRAILER_BYTES || !checksum_take(&bytes, first)) {
        return false;
    }
    chunk->records = (struct slice){bytes.bytes, bytes.size - sizeof shape};
    return first > chunk->gap && first <= TALLY_MAX_POSITION + 1 - chunk->count;
}

tally_status chunk_open(struct slice bytes, uint64_t first, struct chunk *chunk, struct call *call)
{
    if (!verify(bytes, first, chunk)) {
        return call_fail(call, TALLY_DAMAGED,
                         "the events from position %" PRIu64 " fail their checksum", first);
    }
    return TALLY_OK;
}

tally_status chunk_open_by_last(struct slice bytes, uint64_t last, struct chunk *chunk,
                                struct call *call)
{
    if (!verify(bytes, last + 1 - (shape_of(bytes) & CHUNK_MAX_RECORDS), chunk)) {
        return call_fail(call, TALLY_DAMAGED,
                         "the events up to position %" PRIu64 " fail their checksum", last);
    }
    return TALLY_OK;
}

tally_status chunk_take_record(struct decoder *records, uint64_t position, struct record *record,
                               struct call *call)
{
    if (!record_decode(records, record)) {
        return call_fail(call, TALLY_DAMAGED, "the event at position %" PRIu64 " is malformed",
                         position);
    }
    return TALLY_OK;
}
