/* The coordinator of group commit, for appends and register changes on every engine.
 *
 * A write joins a queue, and waits there until it leads a group or a leader takes it into one. The
 * leader's thread runs the engine's `commit`, which takes members as late as it can. The rules:
 *
 * 1. Results. Nobody hears of one, not even a refusal, before the group's commit: it may rest on a
 *    neighbour's write. If the outcome is unknown, those that were refused are decided again.
 * 2. Timeouts. A queued write leaves at its timeout. A member cannot leave, so all members have the
 *    same timeout, unless the engine is local and so waits for no other process once it has any.
 * 3. Cancellation. A queued write leaves at once. A member cancels its group's call, after a grace
 *    if others still await the commit. Those others go on without it.
 * 4. Failures. A member's fault fails it alone. The others are tried again until their timeouts:
 *    together if the engine has named the member at fault or was merely busy, else one by one. */
#ifndef TALLY_CORE_COMMIT_H
#define TALLY_CORE_COMMIT_H

#include "base/backoff.h"
#include "core/engine.h"

/* What is known so far of one batch's conditions. See conditions.h. */
struct check {
    size_t failed;  /* the index of the first that is known to fail, or their count */
    uint64_t match; /* the position of an event that fails it, or 0 */
    bool costly;    /* the engine gave up a search that others would have to wait for */
    bool blocked;   /* an unfinished append of another writer could still make one fail */
};

/* One caller's write. It starts zeroed, but for `call`, one of the three fields after it, and
 * perhaps `txn_patience_us` and `deferred`. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the fields are grouped by use */
struct write {
    struct call *call;
    const struct batch *batch;
    struct stream *stream; /* a spool, which has a group to itself */
    const struct register_change *change;

    /* Unless 0, `prepare` waits only this long for another writer's open transaction, and not at
     * all if a group has left the write blocked. It then fails with TALLY_BUSY and `check.blocked`.
     */
    int64_t txn_patience_us;

    /* The result. Within a group, TALLY_OK means that the write is part of the commit, and any
     * other status that it stores nothing. */
    tally_status status;
    struct outcome outcome; /* of an append */
    int64_t value;          /* of a change */
    bool done;              /* the status is final, whatever becomes of the group */
    bool deferred;          /* it needs the engine's `prepare` before it can be decided */

    /* These last from one attempt to the next. */
    struct backoff backoff; /* has its deadline */
    uint64_t cleared;       /* no stored event at or below this position fails a condition */
    bool presearched;       /* so no search of its conditions counts as costly */
    unsigned setbacks;      /* for the engine to count the attempts that rivals have spoiled */

    struct check check;
    struct write *next; /* in its group */

    /* Private. */
    struct group_job job;
    bool alone;
    bool is_waking;      /* it counts in the coordinator's `waking` */
    bool must_lead;      /* its thread has other writes too */
    int64_t added_later; /* by the increments that were merged after it */
    void *handed_over;   /* an `unfinished` commit that it is to go on with */
};

struct commit_group {
    struct write *first; /* the leader's own */
    size_t count;
    size_t record_bytes;
    int64_t deadline_us; /* the earliest of its members' */
    struct call call;    /* for all the engine's work; the leader pays */

    /* An engine that returns TALLY_OUTCOME_UNKNOWN may leave here, in memory from malloc, what it
     * needs to go on. The members that still wait then come to `commit` again as one group, with
     * this as it was, and must take no others. The coordinator frees it. */
    void *unfinished;

    /* Private. */
    struct engine *engine;
    struct group *queue;
    struct write *last;
    struct write *own_next; /* the leader's further writes */
    struct write *own_end;
    int64_t cancelled_us;
};

void coordinator_init(struct engine *engine, const struct host *host);
void coordinator_destroy(struct engine *engine);

/* ---- For callers ---- */

/* Does one write, and returns its status. */
tally_status commit_write(struct engine *engine, struct write *write);

/* Does several appends on a local engine, in as few groups as they fit. Each gets its status. */
void commit_appends(struct engine *engine, struct write *writes, size_t count);

/* A stream_commit for engines that spool their streams. */
tally_status commit_spool(struct stream *spool, struct outcome *outcome, struct call *call);

/* ---- For engines ---- */

/* Lends an append's batches in turn. `*batch` is NULL before the first and after the last. */
tally_status write_next_batch(struct write *write, const struct batch **batch, struct call *call);

/* Whether the commit has room for `write`. It runs under the queue's mutex. */
typedef bool commit_fits_fn(void *context, const struct write *write);

/* Adds to the group the oldest waiting write that may join it and `fits`, which may be NULL.
 * Returns that, or NULL. On a local engine it may wait up to a millisecond for one. */
struct write *commit_take(struct commit_group *group, commit_fits_fn *fits, void *context);

/* Puts all but the leader back in the queue, for an engine that starts its commit again. */
void commit_release(struct commit_group *group);

/* Fails every member for good with the message of the group's call, and returns `status`. It is for
 * a failure of the storage itself, after which nothing may be tried again. */
tally_status commit_fail_all(struct commit_group *group, tally_status status);

/* Whether some member has not been cancelled. */
bool commit_is_awaited(const struct commit_group *group);

/* Whether the change could ever be merged with others. */
bool commit_may_merge(const struct register_change *change);

/* Takes the waiting changes that can be merged with the leader's, and returns the one change that
 * does the work of them all. If that is refused, the engine fails the group with the refusal. */
struct register_change commit_merge(struct commit_group *group);

/* Gives each member the value that it would have got by itself, from that of the merged change. */
void commit_set_values(struct commit_group *group, int64_t value);

#endif
