/* Events kept back until the end of their command shows whether it has a condition. A few megabytes
 * stay in memory, and the rest wait in a spool. */
#ifndef TALLY_INTERNAL_HELD_EVENTS_H
#define TALLY_INTERNAL_HELD_EVENTS_H

#include "core/spool.h"

/* Starts zeroed. */
struct held_events {
    struct batch_builder newest;
    struct stream *spool; /* of those before, or NULL */
    struct buffer encoded;
};

typedef tally_status held_event_fn(void *context, const tally_event *event, struct call *call);

/* Copies a clean event. */
tally_status held_add(struct held_events *held, const tally_event *event, struct call *call);

/* Hands all to `take` in order, and forgets them. */
tally_status held_release(struct held_events *held, held_event_fn *take, void *context,
                          struct call *call);

void held_free(struct held_events *held, struct call *call);

#endif
