/* Listing registers, a page at a time. */
#ifndef TALLY_CORE_LISTING_H
#define TALLY_CORE_LISTING_H

#include "core/engine.h"

typedef tally_status listing_take_fn(void *context, const struct named_value *reg,
                                     struct call *call);

/* Lends `take` each register of the range, in byte order, having checked its name. */
tally_status listing_walk(struct engine *engine, struct register_range range, listing_take_fn *take,
                          void *context, struct call *call);

/* A whole public call, which visits the names that start with `prefix` and are above `after`.
 * Either may be "". `after` is copied before the first visit. */
tally_status listing_visit(tally_store *store, enum register_kind kind, const char *prefix,
                           const char *after, tally_visit_fn visit, void *context,
                           tally_call *caller);

#endif
