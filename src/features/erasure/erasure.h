/* Erasure, for the features that have to know of it. erasure.c has the protocol. */
#ifndef TALLY_FEATURES_ERASURE_ERASURE_H
#define TALLY_FEATURES_ERASURE_ERASURE_H

#include "core/store.h"

/* Carries out every erasure that the log records and that is not known to be finished. It appends
 * nothing, and any number of callers may do it at once. */
tally_status erasure_finish(tally_store *store, struct call *call);

/* TALLY_BUSY, with the remedy, if there is such an erasure. It only reads. */
tally_status erasure_require_finished(tally_store *store, struct call *call);

/* The position of the last record of the erasures that are finished, or 0. */
tally_status erasure_get_progress(tally_store *store, uint64_t *progress, struct call *call);

/* Whether the log has the record of an erasure above `after`. */
tally_status erasure_any_after(tally_store *store, uint64_t after, bool *any, struct call *call);

#endif
