/* Finding the stored events that fail conditions. Nearly all searches take microseconds under the
 * write lock. One that turns out costly is given up there and done as a read is, which holds up
 * nobody. When the append comes back, only newer events are left to search. */
#ifndef TALLY_ENGINES_EMBEDDED_CONDITIONS_H
#define TALLY_ENGINES_EMBEDDED_CONDITIONS_H

#include "core/conditions.h"
#include "engines/embedded/connection.h"

/* It serves one append, through all its batches, in the connection's writing transaction. */
struct locked_finder {
    struct finder finder;
    struct connection *connection;
    int64_t work_left;
};

struct locked_finder locked_finder_of(struct connection *connection, const struct write *write);

/* conditions_presearch, without the write lock. */
tally_status embedded_presearch(struct engine *engine, struct write *write);

#endif
