/* A read by time, or a count: a cursor whose events are tested one by one, and that leaps over the
 * parts of the log that the summary can answer for. */
#ifndef TALLY_FEATURES_SUMMARY_SELECTION_H
#define TALLY_FEATURES_SUMMARY_SELECTION_H

#include "core/cursor.h"
#include "features/summary/time_range.h"

/* Starts zeroed, and must not move. */
struct selection {
    tally_cursor cursor;
    uint64_t found; /* so far */

    /* Private. */
    struct time_range times;
    uint64_t limit;
    uint64_t
        scan_limit; /* keeps a remote scan from fetching far more; raised before it is reached */
    bool is_timed;
    bool counts;
    bool counts_spans;       /* the query matches everything */
    bool counts_types;       /* only types decide, from the start of the log */
    struct summary *summary; /* NULL until the first leap */
    uint64_t wasted;         /* events read that a summary would have spared */
    uint64_t until_leap;     /* how many more of them come before the next */
};

/* As cursor_start. With `counts`, only selection_count may follow. */
tally_status selection_start(struct selection *selection, tally_store *store,
                             const tally_query *query, const tally_read_options *options,
                             bool counts, struct call *call);

/* As cursor_next. */
tally_status selection_next(struct selection *selection, const tally_event **event,
                            struct call *call);

/* Brings `found` to the number of events that the read would give. */
tally_status selection_count(struct selection *selection, struct call *call);

void selection_stop(struct selection *selection);

#endif
