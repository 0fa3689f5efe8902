/* Telling a lost chunk from unused positions, in a scan of the buckets.
 *
 * Failed and aborted appends leave positions unused, so a gap between chunks proves nothing. But a
 * fence lists the other chunks of its append, and the posting blocks name every event. They are
 * filed by term, so only those of the types that the scan has lately seen can be asked. tally_check
 * finds the rest. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_MISSING_H
#define TALLY_ENGINES_DYNAMODB_READ_MISSING_H

#include "engines/dynamodb/read/candidates.h"
#include "engines/dynamodb/read/chunk_set.h"

#define MISSING_TYPES 4

/* Starts zeroed, and must not be moved. */
struct missing {
    char types[MISSING_TYPES][TALLY_MAX_NAME_BYTES + 1];
    size_t types_seen;
    uint64_t fence;       /* the first position of the latest fence... */
    uint64_t last_listed; /* ...and of the last chunk that it lists */

    /* The postings of those types, from one gap on. Where gaps are many, a probe spans more. */
    struct scan_range probe;
    struct arena arena;
    tally_query query;
    struct candidates candidates;
    posting_vector named;
    size_t named_done;
    uint64_t span;
};

/* Notes the type of the next event, which may tell of the gap before it. */
void missing_note_type(struct missing *missing, const char *type);

/* Notes a chunk once the gap before it has been checked against the previous fence. */
static inline void missing_note_chunk(struct missing *missing, const struct loaded_chunk *chunk)
{
    if (chunk->last_listed != 0) {
        missing->fence = chunk->first;
        missing->last_listed = chunk->last_listed;
    }
}

/* Whether the latest fence says that the position has an event. */
static inline bool missing_is_fenced(const struct missing *missing, uint64_t position)
{
    return position > missing->fence && position <= missing->last_listed;
}

/* Lends the next postings that posting blocks have in `gap`, perhaps none, which the
 * caller adds to `named_done` once it has checked them. Sets `*done` when there are no more. Gaps
 * come in the order of the scan. After a failure it may be repeated. */
tally_status missing_step(struct missing *missing, const struct scan_range *range,
                          struct position_range gap, struct posting **postings, size_t *count,
                          bool *done, struct call *call);

void missing_free(struct missing *missing);

#endif
