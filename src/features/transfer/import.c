/* tally_import and tally_import_events: what both do around their grammars. */
#include "features/transfer/import.h"

static tally_status run(import_fn *import, tally_store *store, tally_read_fn read, void *context,
                        tally_totals *totals, tally_call *caller)
{
    tally_totals unwanted;
    totals = totals != NULL ? totals : &unwanted;
    *totals = (tally_totals){0};

    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = store_require(read != NULL, "read", &call);
    }
    if (status == TALLY_OK) {
        status = import(store, read, context, totals, &call);
        watch_signal(&store->watch);
    }
    return store_leave(&call, status, caller);
}

tally_status tally_import(tally_store *store, tally_read_fn read, void *context,
                          tally_totals *totals, tally_call *call)
{
    return run(import_export, store, read, context, totals, call);
}

tally_status tally_import_events(tally_store *store, tally_read_fn read, void *context,
                                 tally_totals *totals, tally_call *call)
{
    return run(import_history, store, read, context, totals, call);
}
