/* Finding the events that match a query, for reads and for conditions alike. A search goes in steps
 * of bounded work. It keeps nothing of a connection's, so each step may use another. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_SEARCH_H
#define TALLY_ENGINES_EMBEDDED_INDEX_SEARCH_H

#include "engines/embedded/index/shared_tail.h"
#include "query/intersect.h"

/* Work is counted in postings. This much takes well under a millisecond. */
#define SEARCH_STEP_WORK 32768

/* Candidates are found so many at a time, so that the disk can be asked for them together. */
#define SEARCH_CANDIDATES 32

/* Starts zeroed, and may be started again and again. */
struct search {
    struct range left;               /* what is still to be searched */
    struct shared_tail *shared_tail; /* may be set, if the steps' transactions only read */

    /* Private. */
    const tally_query *query;
    bool indexed; /* the intersection is open */
    struct intersection intersection;
    uint64_t candidates[SEARCH_CANDIDATES];
    size_t candidate_count;
    size_t examined; /* of those */
    struct fetching fetching;
};

/* Memory that one connection's searches share. Starts zeroed. */
struct search_scratch {
    struct arena lists;
    struct search condition;
};

/* The query outlives the search. Until the first step, `left` may still be narrowed. */
void search_start(struct search *search, const tally_query *query, struct range range);

static inline bool search_is_over(const struct search *search)
{
    return search->left.after >= search->left.through;
}

/* Takes all up to `position` off what is left. A visitor that wants the search to go on later calls
 * this for each event, since with no query to apply, it is given the log directly. */
static inline void search_pass(struct search *search, uint64_t position)
{
    if (search->left.backwards) {
        search->left.through = position - 1;
    } else {
        search->left.after = position;
    }
}

/* Visits the next matching events, until the visitor has enough or `*work` is used up. The range
 * ends at or below the log's head. A failed step skips nothing, and may be repeated. */
tally_status search_step(struct search *search, struct index *index, struct search_scratch *scratch,
                         struct visitor *visitor, int64_t *work);

/* Clears `*may` if each item has a tag that the range lacks, which is how most conditions hold.
 * That is quicker than planning a search. The index has caught up. */
tally_status search_may_match(struct index *index, const tally_query *query, struct range range,
                              bool *may);

void search_free(struct search *search);
void search_scratch_free(struct search_scratch *scratch);

#endif
