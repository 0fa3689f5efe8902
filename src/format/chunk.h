/* Records at consecutive positions, packed under one checksum. This format is permanent.
 *
 *     records  back to back
 *     u64      the number of records in its low 16 bits, the gap in its high 48
 *     u64      XXH3-64 of all the above, seeded with the first record's position
 *
 * The seed makes a chunk found under the wrong key fail its checksum. The gap is the number of
 * unused positions just before the first record. With it, chunks can account for every position,
 * so that a lost chunk is told from positions that never had an event; an engine that has no use
 * for that leaves it 0. A chunk may be all gap. */
#ifndef TALLY_FORMAT_CHUNK_H
#define TALLY_FORMAT_CHUNK_H

#include "base/call.h"
#include "format/record.h"

#define CHUNK_TRAILER_BYTES 16
#define CHUNK_MAX_RECORDS 0xffff
#define CHUNK_MAX_GAP ((UINT64_C(1) << 48) - 1)

struct chunk {
    uint64_t first; /* the position of the first record; `first + count - 1` is the last */
    size_t count;
    uint64_t gap;
    struct slice records; /* walk them with record_decode and record_skip */
};

/* Makes a chunk of `buffer`, which holds `count` encoded records and nothing else. */
void chunk_finish(struct buffer *buffer, uint64_t first, size_t count, uint64_t gap);

/* Verify stored bytes, found by their first or by their last position. `chunk` borrows them.
 * Errors: TALLY_DAMAGED, with a message that names the position. */
tally_status chunk_open(struct slice bytes, uint64_t first, struct chunk *chunk, struct call *call);
tally_status chunk_open_by_last(struct slice bytes, uint64_t last, struct chunk *chunk,
                                struct call *call);

/* record_decode, with TALLY_DAMAGED and a message for a malformed record. */
tally_status chunk_take_record(struct decoder *records, uint64_t position, struct record *record,
                               struct call *call);

#endif
