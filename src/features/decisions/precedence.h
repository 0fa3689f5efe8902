/* Precedence between processes. A slow decider loses to quick ones for as long as they go on, and
 * no backoff helps it. So one that has lost for some time notes its query in the store for the
 * length of one attempt. Busy handles look there now and then, and hold back commits that would
 * beat it. A store has one such note at a time, which lapses by itself. Results never rest on it.
 */
#ifndef TALLY_FEATURES_DECISIONS_PRECEDENCE_H
#define TALLY_FEATURES_DECISIONS_PRECEDENCE_H

#include "core/store.h"

/* Whether a decider has lost often and long enough to claim it. */
bool precedence_is_due(const tally_store *store, uint64_t losses, int64_t losing_us);

/* Before an attempt: claims it, unless somebody else has it. It fails only by being cancelled. */
tally_status precedence_claim(tally_store *store, struct decider *decider, struct call *call);

/* After an attempt: gives it up, if it was claimed. */
void precedence_release(tally_store *store, struct decider *decider, struct call *call);

/* Before a commit: waits while another decider has precedence over the decider's events, but not
 * beyond its deadline. It fails only by being cancelled. */
tally_status precedence_yield(tally_store *store, const struct decider *decider, struct call *call);

#endif
