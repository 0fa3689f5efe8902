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

    /* Private. */
    struct scan *scan; /* NULL at the end */
    uint64_t left;
    bool backwards;
    struct event_view view;
    struct arena query; /* of a cursor that tally_read made */
};

/* Starts a zeroed or stopped cursor. `query` is prepared, and outlives the read. */
tally_status cursor_start(tally_cursor *cursor, tally_store *store, const tally_query *query,
                          const tally_read_options *options, struct call *call);

tally_status cursor_next(tally_cursor *cursor, const tally_event **event, struct call *call);

/* Ends the read. It may be called at any time, and again. */
void cursor_stop(tally_cursor *cursor);

/* What tally_head and tally_last_position give. */
struct log_end {
    uint64_t head;
    uint64_t last_position;
    uint64_t erasures;
};

tally_status cursor_find_end(tally_store *store, struct log_end *end, struct call *call);

/* position_check, against the log as it is now. */
tally_status cursor_check_position(tally_store *store, const char *what, uint64_t position,
                                   struct call *call);

#endif
