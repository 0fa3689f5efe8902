/* One projection during a call: its callbacks, what its state covers, and its snapshot. */
#ifndef TALLY_FEATURES_DECISIONS_FOLDING_H
#define TALLY_FEATURES_DECISIONS_FOLDING_H

#include "core/store.h"

struct fold_request {
    const tally_projection *projections;
    const tally_projection_options *options;
    size_t count;
    bool latest_only;
    bool may_repeat; /* fold_run may be called again */
};

enum stage {
    UNREAD,    /* it needs a read */
    VERIFYING, /* the present read is to meet its snapshot's last event */
    FOLDING,   /* the present read folds into it */
    DONE
};

struct folding {
    tally_projection projection; /* with its query prepared */
    tally_projection_options options;
    enum stage stage;
    struct coverage covers; /* of the state */
    struct snapshot_id id;
    struct snapshot snapshot;
};

/* Checks the request's projection at `index`, and takes it into a zeroed `folding`. */
tally_status folding_init(struct folding *folding, const struct fold_request *request, size_t index,
                          struct arena *arena, struct call *call);

/* Prepares the query that matches what any of the members does. */
tally_status foldings_unite(struct folding *const *members, size_t count, struct arena *arena,
                            tally_query *united, struct call *call);

static inline bool folding_is_plain(const struct folding *folding)
{
    return folding->options.snapshot == NULL && !folding->options.latest_only;
}

/* These set the state and make the stage FOLDING; the second unless its callback declines. */
void folding_reset(struct folding *folding, uint64_t erasures);
tally_status folding_decode(struct folding *folding, struct call *call);

/* Takes a matching event while VERIFYING. At the snapshot's head it decodes, or becomes UNREAD. */
tally_status folding_verify(struct folding *folding, const struct record *record, uint64_t position,
                            struct call *call);

/* Folds a matching event while FOLDING. */
tally_status folding_add(struct folding *folding, const struct record *record,
                         const tally_event *event, struct call *call);

/* Brings the snapshot up to the state, if it can, and puts it in the handle's cache. */
tally_status folding_cache(struct folding *folding, tally_store *store, struct call *call);

#endif
