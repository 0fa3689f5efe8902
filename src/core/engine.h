/* What an engine supplies. Validation, idempotency keys, limits on reads, subscriptions, decisions
 * and export are written once, above this table, and never ask which engine is below.
 *
 * For every method: the input is valid; any number of threads may call at once, but only one for
 * each stream, scan or restore; a failure sets the call's message; the engine retries what is
 * transient until call_deadline_us, and a write that fails with anything but TALLY_OUTCOME_UNKNOWN
 * has changed nothing that anyone can see. */
#ifndef TALLY_CORE_ENGINE_H
#define TALLY_CORE_ENGINE_H

#include "base/arena.h"
#include "base/group.h"
#include "core/batch.h"
#include "core/entry.h"

struct commit_group;
struct rewrite;
struct write;

/* The queues of writes. They belong to commit.c. */
struct coordinator {
    struct group log;
    pthread_mutex_t mutex; /* for `registers` */
    struct register_queue *registers;

    /* The threads of the last group that have yet to run again, and a leader's wait for them. */
    _Atomic size_t waking;
    int64_t awaited_until_us;
    struct parker all_awake;
};

/* Each of these is the first member of an engine's own struct. */
struct engine {
    const struct engine_ops *ops;
    const char *kind; /* "embedded", "dynamodb", "postgres" or "dsql"; url.c sets it */

    /* The watcher asks for the change token this soon after a change, and ever more rarely after
     * that. */
    int64_t shortest_poll_us;
    int64_t longest_poll_us;

    bool local;        /* a read makes no round trip and waits for no other process */
    bool stream_locks; /* a stream holds up others from its first stage on */

    /* How many groups may commit at once: to the log (0 means 1), and to each register. With 0 for
     * the second, changes to registers join the log's groups. */
    unsigned log_groups;
    unsigned register_groups;
    struct coordinator coordinator;
};

struct stream {
    struct engine *engine;
};

struct scan {
    uint64_t head; /* set by scan_open, and final */

    /* The last position given out, whatever `through` is. Only an engine whose unfinished appends
     * can hold the head below that position sets it. */
    uint64_t reserved;
    uint64_t unfinished; /* how many appends hold positions, on such an engine */

    /* The count of erasures, read before any record. It only rises, and has risen by the time that
     * an erasure returns. So whatever was made from records is out of date once this differs. */
    uint64_t erasures;
};

/* Where the count starts in a store that could take another's place under an open handle: at the
 * time in milliseconds, so that nothing that the handle made from the other's records is used. */
static inline uint64_t engine_first_erasure_count(const struct call *call)
{
    return (uint64_t)(call->host->wall_us(call->host) / MILLISECOND_US);
}

struct restore {
    struct engine *engine;
    uint64_t format; /* the store's */
    bool replaced;   /* it found an earlier import unfinished */

    /* For the close of a continuation: the registers may be half changed. It starts as `replaced`,
     * and is then the caller's. */
    bool keeps_fence;
};

/* The answer to an append. */
struct outcome {
    /* On TALLY_OK: the positions of the first and last records. */
    uint64_t first;
    uint64_t last;

    /* On TALLY_CONFLICT, which needs no message: the failed condition's `command`, and the position
     * of an event that it matches. Of several failed conditions in a batch, report the first if
     * that costs no wait. */
    uint64_t command;
    uint64_t match;
};

/* TALLY_INVALID, naming `what` and both numbers, if `position` is above the log's `last`. */
tally_status position_check(const char *what, uint64_t position, uint64_t last, struct call *call);

/* The same for each condition's `after`. `last` is the last position given out before the append.
 */
tally_status batch_check_after(const struct batch *batch, uint64_t last, struct call *call);

struct scan_request {
    tally_query query; /* prepared (see query/prepare.h); it outlives the scan */
    uint64_t after;    /* positions above this... */
    uint64_t through;  /* ...and at or below this; both are at most TALLY_MAX_POSITION */
    uint64_t limit;    /* the most that will be taken, perhaps 0; UINT64_MAX for no limit */
    bool backwards;
    bool no_wait;
};

/* Where `check` puts what it finds. */
struct audit {
    tally_check_options options;
    tally_check_report report; /* the engine fills in `events` and `head` */
    char first_problem[TALLY_MESSAGE_BYTES];

    /* A check that has no snapshot may see an erasure's index and log at different times. So with
     * `defers`, where the two disagree is no finding yet: pairs of first and last positions. */
    bool defers;
    u64_vector disagreements;
};

void audit_problem(struct audit *audit, const char *format, ...) PRINTF_LIKE(2);

/* A store whose import has begun and not ended refuses appends, scans, registers and checks with
 * this. A remote engine may refuse registers only in handles that have seen the import. */
tally_status engine_refuse_unfinished_import(struct call *call);

/* What restore_begin returns for a store that holds anything. */
tally_status engine_refuse_not_empty(struct call *call);

/* The same for one with an unfinished continuation. */
tally_status engine_refuse_unfinished_continuation(struct call *call);

/* What restore_continue returns for a store at another head. */
tally_status engine_refuse_out_of_turn(uint64_t after, uint64_t head, struct call *call);

struct engine_ops {
    /* Runs on a write's own thread, holding nothing, before each time that it joins its queue. It
     * does what a `deferred` write needs, such as a long search. It may also do the whole of a
     * write that no group can hold, and then sets `done`. A failure is final. */
    tally_status (*prepare)(struct engine *engine, struct write *write);

    /* Commits a group (see commit.h), atomically and durably. It takes members once it has its
     * lock, has conditions.h decide the appends, and stores those that pass at the positions given.
     * It applies each change at most once, to 0 if the register is new. TALLY_OK means that each
     * member has its status. A failure is the group's, and its message is in the group's call. */
    tally_status (*commit)(struct engine *engine, struct commit_group *group);

    /* An append of one or more batches. A conflict may come from its batch's stage or any later
     * step. After a failure, and after the commit, only the close follows, which aborts what has
     * not committed. A batch is borrowed only for its stage. An engine whose transactions block
     * other writers takes these from spool.h, and commit_spool. */
    tally_status (*stream_begin)(struct engine *engine, struct stream **stream, struct call *call);
    tally_status (*stream_stage)(struct stream *stream, const struct batch *batch,
                                 struct outcome *outcome, struct call *call);
    tally_status (*stream_commit)(struct stream *stream, struct outcome *outcome,
                                  struct call *call);
    void (*stream_close)(struct stream *stream, struct call *call);

    /* Fixes the head, which is at most `through` and covers every append acknowledged before the
     * call, unless `no_wait` caps it below an unfinished one. The scan then yields exactly the
     * matching records in (after, head]. Between calls it holds no lock or connection. */
    tally_status (*scan_open)(struct engine *engine, const struct scan_request *request,
                              struct scan **scan, struct call *call);

    /* Lends the next record until the next call; `*position` is 0 at the end. A failed call skips
     * nothing, and may be repeated. */
    tally_status (*scan_next)(struct scan *scan, struct record *record, uint64_t *position,
                              struct call *call);
    void (*scan_close)(struct scan *scan);

    /* Gives 0 for a register that is not there, and creates nothing. */
    tally_status (*register_get)(struct engine *engine, enum register_kind kind, const char *name,
                                 int64_t *value, struct call *call);

    /* Fills the empty `page` with the first registers of the range, in byte order. A page that is
     * not full ends the listing. */
    tally_status (*register_list)(struct engine *engine, const struct register_range *range,
                                  struct register_page *page, struct call *call);

    /* Reads one entry. register_list gives the names and numbers of many. */
    tally_status (*entry_read)(struct engine *engine, struct entry_read *read, struct call *call);

    /* Errors: TALLY_CONFLICT         something expected did not hold.
     *         TALLY_NOT_READY        the store has format 1.
     *         TALLY_OUTCOME_UNKNOWN  it may have been applied.
     * After any result, a late copy may be applied for as long as all that it expects holds. */
    tally_status (*entry_write)(struct engine *engine, const struct entry_write *write,
                                struct call *call);

    /* Gives, cheaply, a number that differs from the last whenever a `no_wait` scan may get further
     * than it could then. Only the handle's watcher thread calls this and `await_notification`. */
    tally_status (*change_token)(struct engine *engine, uint64_t *change_token, struct call *call);

    /* Optional. Sleeps until there is a sign of a write (true), or `until_us` or the call's
     * cancellation comes (false). Signs may be false or missed; the change token decides. */
    bool (*await_notification)(struct engine *engine, int64_t until_us, struct call *call);

    /* Optional. The last subscription has closed, so nobody awaits hints until the next opens. */
    void (*stop_notifications)(struct engine *engine);

    /* An import. The begin durably fences a store that is empty, or that holds only an unfinished
     * import, which it discards and whose writer it fences off. */
    tally_status (*restore_begin)(struct engine *engine, struct restore **restore,
                                  struct call *call);

    /* Begins a continuation instead, in a store of format 2 whose last position is `after`. Others
     * can still scan the log as it was, but no append commits, and no register is seen half changed
     * (or is refused, as in an import). It fences off an unfinished continuation, and discards that
     * one's records. Nothing at or below `after` is ever written. */
    tally_status (*restore_continue)(struct engine *engine, uint64_t after,
                                     struct restore **restore, struct call *call);

    /* For a continuation: register_list, before it has written any register; and the removal of
     * counters, checkpoints or keys, each by its own name. */
    tally_status (*restore_list)(struct restore *restore, const struct register_range *range,
                                 struct register_page *page, struct call *call);
    tally_status (*restore_remove)(struct restore *restore, enum register_kind kind,
                                   const struct register_page *page, struct call *call);

    /* Stores a batch, which has no conditions, at `positions`: one for each record, rising
     * throughout the import, with any gaps. */
    tally_status (*restore_records)(struct restore *restore, const struct batch *batch,
                                    const uint64_t *positions, struct call *call);

    /* Keys are TALLY_NOT_READY in a store of format 1. A receipt is stored after all that came
     * before it, and before the return. */
    tally_status (*restore_registers)(struct restore *restore, enum register_kind kind,
                                      const struct register_page *page, struct call *call);

    /* Makes `head`, which is at or above every record, the last position used; lifts the fence. */
    tally_status (*restore_commit)(struct restore *restore, uint64_t head, struct call *call);

    /* Without a commit, tries to leave the store empty, and fenced only if it was so before;
     * failing that, fenced. For a continuation, as it was unless it `keeps_fence`. */
    void (*restore_close)(struct restore *restore, struct call *call);

    /* The three steps of an erasure, for format 2 (see features/erasure/erasure.c). Each may be
     * repeated, also by many callers at once, and a failure may leave it partly done.
     *
     * Replaces records durably, and takes the tags that they lose out of the index. A read
     * meanwhile gets each record as it was or as it will be, and misses no other. Nothing that was
     * sent before, and no slower rewrite, brings back what it removed. */
    tally_status (*rewrite)(struct engine *engine, const struct rewrite *rewrite,
                            struct call *call);

    /* Optional, for planning that. Gives the last position of the append whose record the scan has
     * just lent, or 0 if the engine cannot tell.
     * Errors: TALLY_BUSY     the record cannot be rewritten yet.
     *         TALLY_DAMAGED  it could never be. */
    tally_status (*scan_inspect)(struct scan *scan, uint64_t *last, struct call *call);

    /* Raises the count of erasures. */
    tally_status (*count_erasure)(struct engine *engine, struct call *call);

    /* Removes the copies that no read can reach: what was replaced or deleted, and what failed
     * appends left. */
    tally_status (*purge)(struct engine *engine, struct call *call);

    /* Verifies everything stored. Damage goes to audit_problem, and the check goes on if it can; a
     * failure means that it could not look. */
    tally_status (*check)(struct engine *engine, struct audit *audit, struct call *call);

    /* Optional. */
    tally_status (*rebuild_index)(struct engine *engine, struct call *call);
    tally_status (*recover)(struct engine *engine, tally_recovery *recovery, struct call *call);

    void (*close)(struct engine *engine);
};

/* Opens the engine for `url` on the call's host. `options` is whole, with its timeout set. A store
 * in a newer format is TALLY_UNSUPPORTED; one with an unfinished import opens. */
typedef tally_status engine_open_fn(const char *url, const tally_open_options *options,
                                    struct engine **engine, struct call *call);

engine_open_fn embedded_open; /* a path, or memory: */
engine_open_fn dynamodb_open; /* dynamodb:// */
engine_open_fn sql_open;      /* postgres://, postgresql://, dsql:// */

#endif
