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
    uint64_t head;          /* of the log */
};

/* Finds, in one round trip, a window at the start of `range`, or at its end if `backwards`. The
 * more `rows` it may read for each term, the further it reaches. `query` has items. */
tally_status sql_index_nominate(struct sql_connection *connection, const tally_query *query,
                                struct sql_range range, bool backwards, size_t rows,
                                struct sql_window *window);

#endif
