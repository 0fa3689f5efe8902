/* Logs with gaps, which the embedded engine gets only from an import. */
#ifndef TALLY_TEST_EMBEDDED_GAPS_H
#define TALLY_TEST_EMBEDDED_GAPS_H

#include "support/test.h"

/* Fills an empty store with clean events, each at its own position and time. */
void import_with_gaps(tally_store *into, const tally_event *events, size_t count);

#endif
