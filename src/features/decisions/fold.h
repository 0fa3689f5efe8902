/* Brings projections to their states as of one head, reading as little as it can. */
#ifndef TALLY_FEATURES_DECISIONS_FOLD_H
#define TALLY_FEATURES_DECISIONS_FOLD_H

#include "core/cursor.h"
#include "features/decisions/folding.h"

/* Starts zeroed. */
struct fold {
    tally_query query; /* of all the projections together */
    uint64_t head;     /* as of the last fold_run */

    /* Private. */
    tally_store *store;
    struct folding *foldings;
    struct folding **members; /* room for those of one read */
    size_t count;
    struct query_set *query_set;
    struct arena arena;
    bool head_is_fixed;
    bool has_run;

    /* The events of the projections that have no snapshot, each after its u64 position. */
    struct buffer kept;
    bool keeps;
};

/* Checks the request. Whatever this returns, fold_end must follow. */
tally_status fold_begin(struct fold *fold, tally_store *store, const struct fold_request *request,
                        struct call *call);

/* Sets the states and `head`, whatever has been done to the states since the last run. After a
 * failure only fold_end may follow. */
tally_status fold_run(struct fold *fold, struct call *call);

/* Stores the snapshots that are due. It may be called after a failure, and reports none. */
void fold_store_snapshots(struct fold *fold, struct call *call);

void fold_end(struct fold *fold);

#endif
