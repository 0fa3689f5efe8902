/* Finding the stored events that fail conditions.
 *
 * Most conditions hold because some tag of theirs has had no event since their `after`. One round
 * trip, the prefilter, shows that for all the conditions of a commit; only the rest need a search.
 */
#ifndef TALLY_ENGINES_POSTGRES_CONDITIONS_H
#define TALLY_ENGINES_POSTGRES_CONDITIONS_H

#include "core/conditions.h"
#include "engines/postgres/log.h"

struct sql_finder {
    struct finder finder;
    struct sql_connection *connection;

    /* The user may set these. */
    bool in_turn;            /* others wait, so a long search is costly unless it was presearched */
    uint64_t uploaded_above; /* events above this position are in the upload tables */
};

struct sql_finder sql_finder_of(struct sql_connection *connection);

#endif
