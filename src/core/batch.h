/* A batch: what an engine is given to append. It is a whole append, or a piece of a streamed one.
 * All in it is valid. */
#ifndef TALLY_CORE_BATCH_H
#define TALLY_CORE_BATCH_H

#include "base/arena.h"
#include "base/vector.h"
#include "format/record.h"

/* A batch takes no more once it has reached either of these. Its conditions count as bytes. */
#define BATCH_FULL_BYTES (2 * MIB)
#define BATCH_FULL_RECORDS 8192

/* A condition in its place. It fails if `query` matches an event above `after` that is either
 * another append's and precedes the batch, or, unless `ignore_own` is set, this append's and
 * precedes records[at]. */
struct condition {
    tally_query query; /* prepared: see query/prepare.h */
    uint64_t after;
    size_t at;
    uint64_t command; /* for the report of a conflict */
    bool ignore_own;
};

struct batch {
    const struct record *records; /* at least one */
    size_t record_count;
    const struct condition *conditions; /* in rising order of `at` */
    size_t condition_count;
    size_t record_bytes; /* the sum of the encoded sizes */
};

/* Owns a batch while it is put together. Starts zeroed. */
struct batch_builder {
    struct arena arena;
    VECTOR(struct record) records;
    VECTOR(struct condition) conditions;
    size_t record_bytes;
};

/* Copies an encoded record. False when memory runs out or the record is malformed. */
bool batch_add_record(struct batch_builder *builder, struct slice encoded);

/* Swaps the last record for another. */
bool batch_replace_last_record(struct batch_builder *builder, struct slice encoded);

/* Adds a condition whose query lives in the builder's arena. */
bool batch_add_condition(struct batch_builder *builder, const struct condition *condition);

/* The batch so far, valid until the builder changes. */
struct batch batch_of(const struct batch_builder *builder);

bool batch_is_full(const struct batch_builder *builder);
void batch_clear(struct batch_builder *builder);
void batch_free(struct batch_builder *builder);

#endif
