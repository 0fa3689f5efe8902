/* Telling a lost chunk from unused positions, for a walk through the buckets.
 *
 * Failed and aborted appends leave positions unused, so a gap between chunks proves nothing. But a
 * fence lists the other chunks of its append, and the posting blocks name every event. They are
 * filed by term, so only those of the types that the walk has lately seen can be asked. tally_check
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

    /* The posting blocks of those types, from one gap on. Where gaps are many, a probe spans more.
     */
    struct scan_range probe;
    struct arena arena;
    tally_query query;
    struct candidates candidates;
    posting_vector named;
    size_t named_done;
    uint64_t span;
};

/* Notes the event that the walk is about to pass. */
void missing_note(struct missing *missing, const struct loaded_chunk *chunk,
                  const struct record *record);

/* Whether the latest fence says that the position has an event. */
static inline bool missing_is_fenced(const struct missing *missing, uint64_t position)
{
    return position > missing->fence && position <= missing->last_listed;
}

/* Lends the next postings that posting blocks have in `gap`, perhaps none, until missing_pass. Sets
 * `*done` when there are no more. Gaps come in the order of the walk. After a failure it may be
 * repeated. */
tally_status missing_step(struct missing *missing, const struct scan_range *range,
                          struct position_range gap, struct posting **postings, size_t *count,
                          bool *done, struct call *call);

static inline void missing_pass(struct missing *missing, size_t count)
{
    missing->named_done += count;
}

void missing_free(struct missing *missing);

#endif
