/* The internal interface: all that the HTTP server asks of a store beyond <tally/tally.h>. It is
 * not installed, and may change in any release. Its functions follow the public conventions. */
#ifndef TALLY_INTERNAL_INTERNAL_H
#define TALLY_INTERNAL_INTERNAL_H

#include <tally/tally.h>

/* The most appends that json_append_commit_many takes. */
#define INTERNAL_MOST_SHARED_APPENDS 256

/* Whether a read makes no round trip and waits for no other process. */
bool internal_is_local(const tally_store *store);

/* What kind of store it is, and where its log ends, as of one moment. */
struct store_status {
    const char *engine; /* "embedded", "dynamodb", "postgres" or "dsql" */
    uint64_t head;
    uint64_t last_position;
    uint64_t unfinished_appends;
};
tally_status internal_status(tally_store *store, struct store_status *status, tally_call *call);

/* The timeout of calls that set none. */
int64_t internal_timeout_us(const tally_store *store);

/* How soon after a change, and how rarely at last, the engine should be polled. */
struct poll_intervals {
    int64_t shortest_us;
    int64_t longest_us;
};
struct poll_intervals internal_poll_intervals(const tally_store *store);

/* TALLY_INVALID unless `name` is within the limits on names. `what` is for the message. */
tally_status internal_check_name(const char *what, const char *name, tally_call *call);

/* As tally_counter_list_prefix and tally_checkpoint_list, for the names above `after`, so that a
 * listing can pause. `after` is copied before the first visit. */
tally_status internal_counter_list(tally_store *store, const char *prefix, const char *after,
                                   tally_visit_fn visit, void *context, tally_call *call);

#endif
