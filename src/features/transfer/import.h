/* The two grammars that an import can read. Each has committed if it returns TALLY_OK. */
#ifndef TALLY_FEATURES_TRANSFER_IMPORT_H
#define TALLY_FEATURES_TRANSFER_IMPORT_H

#include "core/store.h"

typedef tally_status import_fn(tally_store *store, tally_read_fn read, void *context,
                               tally_totals *totals, struct call *call);

import_fn import_export;  /* export_reader.c */
import_fn import_history; /* history.c */

#endif
