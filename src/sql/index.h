/* Asks the index which events may match a query, one window of positions at a time. */
#ifndef TALLY_SQL_INDEX_H
#define TALLY_SQL_INDEX_H

#include "sql/log.h"

/* The positions above `after` and at or below `through`. */
struct sql_range {
    uint64_t after;
    uint64_t through;
};

struct sql_window {
    struct sql_range range;
    struct buffer nominees; /* of uint64_t, rising: every match in the range is among them */
};

struct sql_inquiry {
    const tally_query *query; /* it has items */
    struct sql_range range;
    bool backwards;
    size_t rows; /* to read for each term: the more, the further the window reaches */

    /* Most queries have few matches, and rare tags. A glance bets on that: it reads no types for
     * items that have tags, and brings along some of the nominees' chunks. */
    bool glance;
};

/* Finds a window at the start of the range, or at its end if `backwards`, in one round trip, or in
 * two if a glance loses its bet. Chunks that came along are in `page`, under SQL_CHUNK_LIST. */
tally_status sql_index_nominate(struct sql_connection *connection, struct sql_inquiry inquiry,
                                struct sql_page *page, struct sql_window *window);

#endif
