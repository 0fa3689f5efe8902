/* Judges guards by the stored log. What lies at or below a head never changes, so most of that can
 * be done before an append takes its turn.
 *
 * Most guards hold because some tag of theirs has had no event since their `after`. One round trip
 * shows that for all the guards of a commit; only the rest need a search. */
#ifndef TALLY_ENGINES_POSTGRES_CONDITIONS_H
#define TALLY_ENGINES_POSTGRES_CONDITIONS_H

#include "core/batch.h"
#include "engines/postgres/log.h"

/* The stored events that guards are judged by: those above `after` and at or below `through`. */
struct sql_scope {
    uint64_t after;
    uint64_t through;
    bool own; /* they are earlier events of the same append */
};

/* Starts zeroed. */
struct sql_prefilter {
    size_t probe_count; /* so far: where those of the next condition will start */

    /* Private. */
    struct sql_array terms;
    struct sql_array afters;
    bool *found;
};

/* Adds the probes for a batch's guards. */
void sql_prefilter_add(struct sql_prefilter *prefilter, const struct batch *batch,
                       struct sql_scope scope);

tally_status sql_prefilter_run(struct sql_prefilter *prefilter, struct sql_connection *connection);
void sql_prefilter_free(struct sql_prefilter *prefilter);

/* The first of a batch's guards that is known to fail, and the position of an event that fails it;
 * or `condition_count` and 0. */
struct sql_verdict {
    size_t condition;
    uint64_t match;
};

/* Judges the guards before the verdict's, whose probes start at `probe`. Each step of a search is
 * taken off `*steps_left`; if that reaches 0, the verdict is not final. */
tally_status sql_conditions_search(struct sql_connection *connection,
                                   const struct sql_prefilter *prefilter, size_t probe,
                                   const struct batch *batch, struct sql_scope scope,
                                   size_t *steps_left, struct sql_verdict *verdict);

/* The prefilter and the whole search, for one batch. */
tally_status sql_conditions_judge(struct sql_connection *connection, const struct batch *batch,
                                  struct sql_scope scope, struct sql_verdict *verdict);

#endif
