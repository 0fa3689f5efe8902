/* One append, as its commands come in: checked, encoded and gathered into batches. If they all fit
 * one batch the engine gets a plain append, and otherwise a stream. */
#ifndef TALLY_CORE_APPEND_H
#define TALLY_CORE_APPEND_H

#include "core/idempotency.h"
#include "core/store.h"
#include "format/event.h"

/* It must not be moved. After any failure, only append_end may follow. */
struct append {
    tally_store *store;
    tally_receipt receipt;
    uint64_t command_count;
    int64_t time_us; /* of all its events, which is how exports and erasures find its bounds */
    uint64_t event_count;
    unsigned record_flags; /* for each event of an append without a key */
    bool events_are_clean; /* a caller that knows (see event.h) may set this, to save the work */

    /* A caller whose events may rightly differ from one try to the next sets this after
     * append_begin. A key that is taken then gives its receipt, whatever events it was used for. */
    bool first_outcome_stands;

    /* Full batches wait in `spool` until a flush or the commit, so that a slow producer holds up
     * nobody. A caller that has all the events at hand may clear this after append_begin. */
    bool holds_back;

    /* For a caller that has other uses for its thread. With a patience, an append that fits a
     * commit group fails with TALLY_BUSY and sets `blocked` when it finds another writer's open
     * transaction in its way. A repeat that starts `blocked` first waits that long for the
     * transaction, and writes nothing while it is open. */
    int64_t txn_patience_us;
    bool blocked;

    /* Private. */
    uint64_t events_in_command;
    bool ignore_own;
    struct stream *spool;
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

/* Looks for the key before any event is added. If it is taken, `receipt` is that of its append,
 * with `repeated` set, and only append_end may follow. Without a key it does nothing. */
tally_status append_find_outcome(struct append *append, struct call *call);

/* For an event loop, which cannot spare a thread for each append that waits. */
#define APPEND_MOST_SHARED 256

struct shared_commit {
    struct append *append;
    struct call *call;
    tally_status status; /* out */
};

/* Whether append_commit_many can take it. It must have an event. */
bool append_can_share(const struct append *append);

/* Does append_commit for each of some appends to one store, with one sync if all goes well. */
void append_commit_many(struct shared_commit *commits, size_t count);

#endif
