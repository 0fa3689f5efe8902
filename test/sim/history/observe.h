/* Calls of the public API that record themselves in a history. Each takes the arguments of its
 * namesake in tally.h and returns its status. history.h has the rules for workloads.
 *
 *     struct history *history = history_new();
 *     ...threads call observe_append(history, store, ...), observe_read(...) and so on...
 *     const char *violation = observe_violation(history, store, &call);
 *     if (violation != NULL) { fail_msg("%s", violation); }
 *     history_free(history); */
#ifndef TALLY_TEST_SIM_HISTORY_OBSERVE_H
#define TALLY_TEST_SIM_HISTORY_OBSERVE_H

#include "sim/history/history.h"

tally_status observe_append(struct history *history, tally_store *store,
                            const tally_command *commands, size_t command_count,
                            const tally_append_options *options, tally_receipt *receipt,
                            tally_call *call);

/* A streamed transaction. Flush `txn` directly, and close it whatever has failed. A failure is
 * recorded by the commit; a transaction that is closed without one must leave nothing. */
struct observed_txn {
    tally_txn *txn;
    struct operation *append;
};

tally_status observe_txn_begin(struct history *history, tally_store *store,
                               const tally_append_options *options, struct observed_txn *observed,
                               tally_call *call);
tally_status observe_txn_stage(struct observed_txn *observed, const tally_command *commands,
                               size_t command_count, tally_call *call);
tally_status observe_txn_commit(struct observed_txn *observed, tally_receipt *receipt,
                                tally_call *call);

/* Reads to the end. `head` may be NULL, and is set only on TALLY_OK. */
tally_status observe_read(struct history *history, tally_store *store, const tally_query *query,
                          const tally_read_options *options, uint64_t *head, tally_call *call);
tally_status observe_head(struct history *history, tally_store *store, uint64_t *head,
                          tally_call *call);

/* `query` is the one that was subscribed to. */
tally_status observe_subscription_next(struct history *history, tally_subscription *subscription,
                                       const tally_query *query, uint64_t wait_ms,
                                       const tally_event **event, tally_call *call);

tally_status observe_counter_next(struct history *history, tally_store *store, const char *name,
                                  int64_t delta, int64_t *value, tally_call *call);
tally_status observe_counter_current(struct history *history, tally_store *store, const char *name,
                                     int64_t *value, tally_call *call);
tally_status observe_counter_reset(struct history *history, tally_store *store, const char *name,
                                   int64_t value, tally_call *call);
tally_status observe_checkpoint_advance(struct history *history, tally_store *store,
                                        const char *name, uint64_t position, tally_call *call);

/* Once no write can land any more: reads the whole log and every register that the history names,
 * and checks it. Returns NULL, the first broken promise, or the call's message if it could not
 * read. */
const char *observe_violation(struct history *history, tally_store *store, tally_call *call);

#endif
