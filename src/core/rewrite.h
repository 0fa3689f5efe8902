/* What an erasure asks of an engine: that some stored records be replaced by edited ones. */
#ifndef TALLY_CORE_REWRITE_H
#define TALLY_CORE_REWRITE_H

#include "format/chunk.h"
#include "query/postings.h"

struct rewrite {
    const uint64_t *positions; /* rising; each has an event that has committed */
    size_t count;

    /* Adds to `out` what is to take the place of the record at positions[index], or nothing if that
     * stays. It keeps the type and adds no tag, and what it has made it leaves alone. */
    tally_status (*edit)(void *context, size_t index, const struct record *record,
                         struct buffer *out, struct call *call);
    void *context;
};

/* What a rewrite makes of one chunk after another. Starts zeroed. */
struct rewritten {
    size_t done;             /* how many of the positions are dealt with */
    bool changed;            /* whether the last chunk has... */
    struct buffer chunk;     /* ...and then its new bytes */
    struct postings dropped; /* what the index must lose for the chunks so far */
};

/* Edits the chunk, in which rewrite->positions[rewritten->done] should lie.
 * Errors: TALLY_DAMAGED  it does not. */
tally_status rewrite_chunk(const struct rewrite *rewrite, const struct chunk *chunk,
                           struct rewritten *rewritten, struct call *call);

/* TALLY_DAMAGED, for a position that no chunk holds. */
tally_status rewrite_fail_missing(uint64_t position, struct call *call);

/* Whether `dropped`, which is one term's list, has the position. */
bool rewrite_drops(const struct posting_list *dropped, uint64_t position);

void rewritten_free(struct rewritten *rewritten);

#endif
