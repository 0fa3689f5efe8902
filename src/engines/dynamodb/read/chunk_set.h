/* Chunks that have been fetched and verified, for as long as a reader needs their records. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_CHUNK_SET_H
#define TALLY_ENGINES_DYNAMODB_READ_CHUNK_SET_H

#include "engines/dynamodb/format/posting_block.h"
#include "format/chunk.h"

struct loaded_chunk {
    uint64_t first;
    size_t count;
    const struct record *records;
    struct chunk whole;
    uint64_t txn;
    bool is_fence;
    uint64_t last_listed; /* of a fence: where its append's last other chunk starts, or 0 */
};

/* The most that a reader fetches in one go. */
#define MOST_BYTES_LOADED (2048 * KIB)

/* A chunk being put together from its item and its parts. */
struct assembly {
    struct item item; /* its `data` is the start of `bytes` */
    uint8_t *bytes;
    size_t size;
    bool fetched;
};

/* Starts zeroed but for the first two fields. */
struct chunk_set {
    struct client *client;
    uint64_t generation;
    VECTOR(struct loaded_chunk) chunks; /* in rising order */
    VECTOR(struct loaded_chunk) copies; /* the same: each is one event, with no `whole` */
    VECTOR(struct assembly) waiting;
    struct arena arena;
};

/* Adds a chunk whose item is at hand, and fetches its parts if it has any. */
tally_status chunk_set_add(struct chunk_set *chunk_set, const struct item *item, struct call *call);

/* The same in two steps, so that the parts of many chunks are fetched together: a chunk that has
 * parts is only added by chunk_set_complete. That drops a damaged one, and may then be repeated. */
tally_status chunk_set_begin(struct chunk_set *chunk_set, const struct item *item,
                             struct call *call);
tally_status chunk_set_complete(struct chunk_set *chunk_set, struct call *call);

/* Adds the chunks of the visible postings, as far as they exist, or the copies that they have. */
tally_status chunk_set_fetch(struct chunk_set *chunk_set, const struct posting *postings,
                             size_t count, struct call *call);

/* The posting's chunk or else its copy, or NULL if neither is here. */
const struct loaded_chunk *chunk_set_chunk(const struct chunk_set *chunk_set,
                                           const struct posting *posting);

/* The posting's record, or NULL if it is not here. */
const struct record *chunk_set_record(const struct chunk_set *chunk_set,
                                      const struct posting *posting);

void chunk_set_clear(struct chunk_set *chunk_set);
void chunk_set_free(struct chunk_set *chunk_set);

#endif
