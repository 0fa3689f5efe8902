/* A read: an engine's scan, with the limit and the rules for its head. */
#ifndef TALLY_CORE_CURSOR_H
#define TALLY_CORE_CURSOR_H

#include "core/store.h"

struct tally_cursor {
    tally_store *store;
    uint64_t head;
    uint64_t last_position; /* of the log, if the read has no `before` */
    uint64_t erasures;      /* the store's count of them as the read began: see struct scan */
    struct record record;   /* of the event last lent */

    /* Only cursor.c changes these. */
    struct scan *scan;        /* NULL at the end */
    struct scan_request rest; /* what the scan has still to give */
    uint64_t scan_erasures;
    int64_t looked_us; /* at the count of erasures, by the coarse clock */
    struct event_view view;
    struct arena query; /* of a cursor that tally_read made */
};

/* Starts a zeroed or stopped cursor. `query` is prepared, and outlives the read. */
tally_status cursor_start(tally_cursor *cursor, tally_store *store, const tally_query *query,
                          const tally_read_options *options, struct call *call);

tally_status cursor_next(tally_cursor *cursor, const tally_event **event, struct call *call);

/* Leaves out all that is still to come but the positions above `after` and at or below `through`.
 */
tally_status cursor_narrow(tally_cursor *cursor, uint64_t after, uint64_t through,
                           struct call *call);

/* From here on, gives up to `limit` more events. */
tally_status cursor_set_limit(tally_cursor *cursor, uint64_t limit, struct call *call);

/* Ends the read. It may be called at any time, and again. */
void cursor_stop(tally_cursor *cursor);

/* What tally_head and tally_last_position give. */
struct log_end {
    uint64_t head;
    uint64_t last_position;
    uint64_t erasures;
    uint64_t unfinished;
};

tally_status cursor_find_end(tally_store *store, struct log_end *end, struct call *call);

/* Gives the store's count of erasures: see struct scan. */
tally_status cursor_count_erasures(tally_store *store, uint64_t *erasures, struct call *call);

/* A scan fetches ahead. For this long after it has seen the count of erasures a cursor lends what
 * it holds; then it looks again, and if the count has risen it fetches the rest anew. */
static inline int64_t cursor_trust_us(const tally_store *store)
{
    return (store->engine->local ? 100 : 500) * MILLISECOND_US;
}

/* How much of that time is left at `now_us`, by the coarse clock. None if that was set back. */
static inline int64_t cursor_trust_left_us(const tally_cursor *cursor, int64_t now_us)
{
    int64_t age_us = now_us - cursor->looked_us;
    return age_us < 0 ? 0 : GREATER(cursor_trust_us(cursor->store) - age_us, 0);
}

/* position_check, against the log as it is now. */
tally_status cursor_check_position(tally_store *store, const char *what, uint64_t position,
                                   struct call *call);

#endif
