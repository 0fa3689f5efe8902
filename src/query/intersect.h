/* The candidates for a query, in order, from windows of postings that an engine fetches.
 *
 * The engine calls intersection_next until that needs postings, fetches some, hands them to
 * intersection_extend, and calls again. Nothing here waits or fails halfway, so a search can stop
 * between any two calls and go on later. */
#ifndef TALLY_QUERY_INTERSECT_H
#define TALLY_QUERY_INTERSECT_H

#include "query/plan.h"

/* Positions above `after` and at or below `through`. */
struct position_range {
    uint64_t after;
    uint64_t through;
};

/* What is known of one term's postings. */
struct posting_cursor {
    uint64_t term;
    size_t count; /* in the window: those not yet passed when it was last extended */

    /* Private. Ranks are positions, with their bits flipped in a search that goes backwards. */
    uint64_t *ranks;
    size_t capacity;
    uint64_t known; /* the window is complete up to this rank */
    size_t last_found;
    size_t last_added;
    size_t due_at; /* its place among those that are due, plus one; or 0 */
    float density; /* of what was last added */
    bool loaded;
};

/* What postings cost an engine, beside the events that they spare it. */
struct fetch_policy {
    bool filter_by_types; /* see plan_build */

    /* A list is not fetched just to thin out this few candidates... */
    size_t few_candidates;

    /* ...nor, unless this is 0, if it is more than this many times as dense as they are. */
    unsigned most_density_ratio;

    bool batches;         /* the engine uses intersection_due */
    bool refreshes_dense; /* lists that were not worth a fetch of their own may join a batch */

    /* Optional. Whether the posting at `index` of the cursor's window may match the item. */
    bool (*admits)(void *context, const struct posting_cursor *cursor, size_t index,
                   const tally_query_item *item);
};

/* Starts zeroed, and may be opened again and again. */
struct intersection {
    struct posting_cursor *cursors;
    size_t cursor_count;
    void *context; /* for the policy's `admits` */

    /* Out, from intersection_next: the cursor to extend, or one that has the candidate... */
    struct posting_cursor *cursor;
    size_t index; /* ...at this place in its window */
    uint64_t candidate;

    /* Private. */
    const struct fetch_policy *policy;
    struct plan plan;
    uint64_t flip;     /* turns a position into a rank, and back */
    uint64_t frontier; /* the least rank that is still to be searched */
    uint64_t last;
    uint64_t alone_through; /* up to this rank, the candidates are just the postings of `cursor` */
    struct heap_entry *heap;
    size_t heap_count;
    struct posting_cursor **due;
    size_t due_count;
    struct arena arena;
};

enum intersection_step {
    INTERSECTION_CANDIDATE,
    INTERSECTION_NEEDS_POSTINGS,
    INTERSECTION_PAUSED, /* the work that was allowed is done */
    INTERSECTION_ENDED
};

/* The query is prepared, has items, and outlives the search. False when memory runs out. */
bool intersection_open(struct intersection *search, const tally_query *query,
                       struct position_range range, bool backwards,
                       const struct fetch_policy *policy);

/* Takes from `*work` about one for each posting that it looks at, and pauses at zero. */
enum intersection_step intersection_next(struct intersection *search, int64_t *work);

/* The positions that may still hold candidates. */
struct position_range intersection_left(const struct intersection *search);

/* Gives up the positions outside `range`. */
void intersection_narrow(struct intersection *search, struct position_range range);

/* The positions for which the cursor still lacks postings. */
struct position_range intersection_lacking(const struct intersection *search,
                                           const struct posting_cursor *cursor);

/* Lists up to `most` cursors that are worth extending together: the one that is needed, and others
 * that soon will be. Returns their number. */
size_t intersection_due(const struct intersection *search, struct posting_cursor **cursors,
                        size_t most);

/* Adds rising positions to a cursor's window. They are all that the term has from the near end of
 * what the cursor lacks up to the position `reach`; any outside that are ignored. False, with
 * nothing changed, when memory runs out. */
bool intersection_extend(struct intersection *search, struct posting_cursor *cursor,
                         const uint64_t *positions, size_t count, uint64_t reach);

void intersection_free(struct intersection *search);

#endif
