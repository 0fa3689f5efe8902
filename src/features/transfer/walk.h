/* One scan, from its opening to its end. */
#ifndef TALLY_FEATURES_TRANSFER_WALK_H
#define TALLY_FEATURES_TRANSFER_WALK_H

#include "core/engine.h"

typedef tally_status walk_take_fn(void *context, const struct record *record, uint64_t position,
                                  struct call *call);

/* Lends `take` each record, up to the request's limit. `*head`, if wanted, is set before the first.
 */
tally_status walk_records(struct engine *engine, const struct scan_request *request,
                          walk_take_fn *take, void *context, uint64_t *head, struct call *call);

/* The head, once every unfinished append below it has ended. */
tally_status walk_find_head(struct engine *engine, uint64_t *head, struct call *call);

#endif
