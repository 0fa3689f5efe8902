/* Where the log can be cut without tearing an append.
 *
 * No engine stores the bounds of appends: a chunk may hold several, or a part of one. But all the
 * events of an append have one time, and the first and last have its key, if any. Both survive an
 * export. Two appends with the same microsecond count as one, which only moves a cut down.
 *
 * A time in whole milliseconds is from another store's clock, since no append gets one. Many events
 * may share it by chance, so it joins only neighbours. */
#ifndef TALLY_FEATURES_TRANSFER_CUT_H
#define TALLY_FEATURES_TRANSFER_CUT_H

#include "core/engine.h"

/* Gives the highest position below `before`, and at most the head, such that no append has events
 * both at or below it and above it. It reads the whole log. */
tally_status cut_find(struct engine *engine, uint64_t before, uint64_t *through, struct call *call);

#endif
