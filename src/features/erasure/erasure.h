/* Erasure, for the features that have to know of it. erasure.c has the protocol. */
#ifndef TALLY_FEATURES_ERASURE_ERASURE_H
#define TALLY_FEATURES_ERASURE_ERASURE_H

#include "core/store.h"

/* Carries out every erasure that the log records and that is not known to be finished. It appends
 * nothing, and any number of callers may do it at once. */
tally_status erasure_finish(tally_store *store, struct call *call);

/* TALLY_BUSY, with the remedy, if there is such an erasure. It only reads. */
tally_status erasure_require_finished(tally_store *store, struct call *call);

#endif
