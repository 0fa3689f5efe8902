/* One append, as its commands come in: checked, encoded and gathered into batches. If they all fit
 * one batch the engine gets a plain append, and otherwise a stream. */
#ifndef TALLY_CORE_APPEND_H
#define TALLY_CORE_APPEND_H

#include "core/event.h"
#include "core/key.h"
#include "core/store.h"

/* It must not be moved. After any failure, only append_end may follow. */
struct append {
    tally_store *store;
    tally_receipt receipt;
    uint64_t command_count;
    uint64_t event_count;

    /* Private. */
    uint64_t events_in_command;
    bool ignore_own;
    struct stream *stream;
    struct batch_builder batch;
    struct buffer scratch;
    struct clean_event clean;
    struct key key;
};

/* Whatever this returns, append_end must follow. */
tally_status append_begin(struct append *append, tally_store *store,
                          const tally_append_options *options, struct call *call);

/* The counterparts of tally_txn_stage, _extend, _flush, _commit and _close. */
tally_status append_stage(struct append *append, const tally_command *commands, size_t count,
                          struct call *call);
tally_status append_extend(struct append *append, const tally_event *events, size_t count,
                           struct call *call);
tally_status append_flush(struct append *append, struct call *call);
tally_status append_commit(struct append *append, struct call *call);
void append_end(struct append *append, struct call *call);

#endif
