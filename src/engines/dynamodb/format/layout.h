/* Records as items: chunks, the parts of large ones, and posting blocks. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_LAYOUT_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_LAYOUT_H

#include "engines/dynamodb/client/bulk.h"
#include "format/record.h"

/* With its key and attributes, a chunk of this size takes one read unit. */
#define CHUNK_TARGET_BYTES 3990

/* With its key and attributes, an item with this much data takes one write unit. */
#define WRITE_UNIT_DATA_BYTES 880

/* Outside a small append, a larger chunk keeps only one write unit in its bucket. The rest goes to
 * parts, whose partition key is the chunk's own. */
#define SPREAD_CHUNK_BYTES (8 * KIB)

#define PART_BYTES (350 * KIB)
#define MAX_PARTS 3

/* Starts zeroed but for the fields above `items`. */
struct layout {
    uint64_t generation;
    uint64_t txn;
    uint64_t format;           /* of the store; below 2, only what format 1 has is used */
    bool fenced;               /* for one TransactWriteItems: the first item lists all the others */
    bool overflows;            /* the posting blocks of types go under their second keys */
    const uint64_t *positions; /* of each record, or NULL if they are consecutive */

    VECTOR(struct item) items; /* out: the first chunk first */
    struct arena arena;
};

tally_status layout_build(struct layout *layout, const struct record *records, size_t count,
                          uint64_t first, struct call *call);

/* Adds an item with a copy of `data`. False when memory runs out. */
bool layout_add(struct layout *layout, struct address address, const struct buffer *data);

/* The same for a chunk's item, and then those of its parts. */
bool layout_add_chunk(struct layout *layout, uint64_t first, struct slice bytes);

/* The size of a chunk with its parts, as far as its unverified item tells. */
size_t layout_chunk_bytes(const struct item *chunk);

tally_status layout_write(const struct layout *layout, struct client *client, struct call *call);

void layout_free(struct layout *layout);

/* The most chunks that a fenced layout of so many records and bytes can have. */
size_t layout_most_chunks(size_t count, size_t bytes);

#endif
