/* Tally: race-free event logs and counters. This header is the manual of the C interface.
 *
 * THE MODEL
 *
 * A store holds one log of events, named counters and named checkpoints. An event has a type, tags
 * and a payload; the store gives it a position. To change something, read the events that bear on
 * it, decide, and append on condition that nothing matching your query has arrived since the
 * read's head. This is the Dynamic Consistency Boundary (dcb.events/specification). tally_decide
 * does those steps and their retries, and tally_run keeps a projection up to date. By hand:
 *
 *     const char *tags[] = {"user=ada"};
 *     tally_query_item item = {.tags = tags, .tag_count = 1};
 *     tally_condition unclaimed = {.query = {&item, 1}};
 *     tally_event event = {.type = "NameClaimed", .tags = tags, .tag_count = 1};
 *     tally_command claim = {&event, 1, &unclaimed};
 *
 *     tally_call call = TALLY_CALL();
 *     tally_store *store = NULL;
 *     if (tally_open("tally.db", NULL, &store, &call) != TALLY_OK ||
 *         tally_append(store, &claim, 1, NULL, NULL, &call) != TALLY_OK) {
 *         fprintf(stderr, "%s\n", call.message);
 *     }
 *     tally_close(store);
 *
 * THE GUARANTEES, on every engine
 *
 * 1. An append is stored whole or not at all, and TALLY_OK means that it is durable.
 * 2. No event that matches a stored append's condition lies between the condition's `after` and
 *    the command that it guards.
 * 3. A read returns exactly the matching events at or below its head, and none appears there later.
 *    So a head is safe as a condition's `after` and as a checkpoint. Only tally_erase changes them.
 * 4. A counter never applies one call twice.
 * 5. Damage is reported, never returned as data.
 *
 * WHERE ENGINES DIFFER
 *
 * Positions rise from 1. Compare them, never compute with them: DynamoDB leaves gaps, and may put
 * other writers' events inside a streamed transaction. On DynamoDB a read waits for unfinished
 * appends that it overlaps.
 *
 * HAZARDS
 *
 * - After TALLY_OUTCOME_UNKNOWN the write may or may not be there. Give appends and increments a
 *   key, and repeat them; repeating an increment without one may skip a number.
 * - A child of fork() must open the store again. Its parent's handles are refused there.
 * - Close your stores before exit() if you compiled Tally yourself and use OpenSSL before the first
 *   tally_open. The system's OpenSSL then frees itself at exit, while Tally's threads may use it.
 *
 * CONVENTIONS
 *
 * Arguments are borrowed for the length of the call unless an entry says otherwise. Strings are
 * UTF-8 and end with NUL. Every close function accepts NULL. The library never prints or exits.
 *
 * A struct that starts with `size` can gain fields in later releases. Make it with its macro,
 * as in `TALLY_READ_OPTIONS(.limit = 10)`, or zero it and set `size` to its sizeof. Zero means the
 * default for every field, and a NULL options pointer means all defaults. A field that is set but
 * unknown to the library is refused, and a field beyond the given size is never touched.
 *
 * Other structs never change, since they travel in arrays. What a later release has to add to one
 * goes beside it: for a lent event, in a function that takes the event; for a receipt, in an output
 * field of tally_call; for a projection, in a parallel array of sized structs in tally_decision. */
#ifndef TALLY_TALLY_H
#define TALLY_TALLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TALLY_API __attribute__((visibility("default")))
#define TALLY_NEW_FIELD __attribute__((aligned(sizeof(size_t)))) /* starts beyond old padding */
#define TALLY_SIZED(type, ...) ((type){.size = sizeof(type), __VA_ARGS__})

/* The version of this header, and of the library in use. The string is static. */
#define TALLY_VERSION "0.2.0"
TALLY_API const char *tally_version(void);

/* ---- Limits. Input past one is TALLY_INVALID. ---- */

/* A type, tag, key, counter name or checkpoint name has 1 to this many bytes of UTF-8, and no
 * control characters. Names are compared byte for byte. */
#define TALLY_MAX_NAME_BYTES 512
#define TALLY_MAX_TAGS 64               /* distinct tags of one event */
#define TALLY_MAX_PAYLOAD_BYTES 1000000 /* data plus metadata, JSON counted without spacing */
#define TALLY_MAX_QUERY_ITEMS 100000
#define TALLY_MAX_JSON_DEPTH 100         /* of data, and of metadata */
#define TALLY_MAX_COUNTER_KEY_BYTES 1000 /* of a counter's name and one of its keys together */
#define TALLY_MAX_POSITION ((UINT64_C(1) << 53) - 1)

/* ---- Statuses and calls ---- */

/* What a program should do next. A write that returns anything but TALLY_OK or
 * TALLY_OUTCOME_UNKNOWN has changed nothing. */
typedef enum tally_status {
    TALLY_OK = 0,
    TALLY_CONFLICT = 1,        /* a condition or a bound failed: read and decide again */
    TALLY_INVALID = 2,         /* bad input: the same call will fail again */
    TALLY_BUSY = 3,            /* locked, throttled or timed out: try again */
    TALLY_OUTCOME_UNKNOWN = 4, /* the write may have been applied */
    TALLY_DAMAGED = 5,         /* stored data failed a check */
    TALLY_IO = 6,              /* the disk, network or service failed, or denied access */
    TALLY_NO_MEMORY = 7,
    TALLY_OVERFLOW = 8,     /* a counter would leave the range of int64_t */
    TALLY_NOT_READY = 9,    /* the store is missing, foreign, half imported or due an upgrade */
    TALLY_UNSUPPORTED = 10, /* a newer format, or an engine left out of this build */
    TALLY_CANCELLED = 11,   /* the call's `cancelled` function said so */
    TALLY_DECLINED = 12     /* for your callbacks to return; the library only passes it on */
} tally_status;

/* A static name such as "conflict" or "outcome_unknown". */
TALLY_API const char *tally_status_name(tally_status status);

/* What calls cost on a remote engine. Only DynamoDB has capacity units. Appends that share
 * requests have them charged to one of their calls, so sums are right. */
typedef struct tally_cost {
    uint64_t requests;
    double read_units;
    double write_units;
} tally_cost;

#define TALLY_MESSAGE_BYTES 1024
#define TALLY_DEFAULT_TIMEOUT_MS 60000

/* The last argument of whatever can fail or wait. It may be NULL, and may be used again, by one
 * thread at a time. */
typedef struct tally_call {
    size_t size;

    /* The longest that any one wait or retry loop may last; by default the store's. */
    uint64_t timeout_ms;

    /* Asked on the calling thread, about every 50 ms of waiting. Once it returns true the call
     * gives up with TALLY_CANCELLED. A commit that is under way gets about a second to be answered,
     * and is then TALLY_OUTCOME_UNKNOWN. */
    bool (*cancelled)(void *context);
    void *context;

    /* Out: each call adds its own cost. */
    tally_cost cost;

    /* Out: why the call failed, for a person, or "". It holds no secret or control character. */
    char message[TALLY_MESSAGE_BYTES];

    /* Out: how many attempts the last call made, whether or not it succeeded. A decision makes one
     * for each time that it reads, and an SQL transaction for each time that its work runs. Other
     * calls make 1, and their resent requests are in `cost`. */
    TALLY_NEW_FIELD uint64_t attempts;
} tally_call;
#define TALLY_CALL(...) TALLY_SIZED(tally_call, __VA_ARGS__)

/* ---- Stores ---- */

typedef struct tally_store tally_store;

typedef struct tally_open_options {
    size_t size;
    uint64_t timeout_ms; /* for calls that set none; by default TALLY_DEFAULT_TIMEOUT_MS */

    /* A deployment step: create the DynamoDB table or SQL schema if it is missing, and upgrade a
     * store in format 1, which earlier releases then refuse. A client that may not change the store
     * leaves it in format 1. */
    bool initialize;

    bool must_exist; /* do not create a missing embedded store */

    /* Open an embedded store whose -wal file is missing, damaged or another's, which is otherwise
     * TALLY_DAMAGED. What is sound is kept, and the commits that are not are given up for good. */
    TALLY_NEW_FIELD bool accept_loss;
} tally_open_options;
#define TALLY_OPEN_OPTIONS(...) TALLY_SIZED(tally_open_options, __VA_ARGS__)

/* Opens the store at `url`:
 *
 *     a path                   embedded (SQLite), created when first opened
 *     memory:                  embedded, private to the handle and gone when it closes
 *     dynamodb://TABLE         Amazon DynamoDB, by the table's name or ARN
 *       ?namespace=NAME        a separate store in that table, which only `initialize` creates
 *     postgres://...           PostgreSQL, by libpq's URI
 *     dsql://[ROLE@]HOST       Aurora DSQL
 *
 * Ownership: on failure `*store` is NULL and there is nothing to close.
 * Threads:   any number may share the handle, and any number of processes the store. Writes that
 *            wait in one handle share commits, so open a store once. A child of fork()
 *            opens its own: calls on an inherited handle fail, and its close does nothing.
 * Errors:    TALLY_NOT_READY, TALLY_UNSUPPORTED; the message says what to do.
 *            TALLY_INVALID  another program's form, such as "host=db" or ":memory:".
 *            TALLY_DAMAGED  see `accept_loss`. */
TALLY_API tally_status tally_open(const char *url, const tally_open_options *options,
                                  tally_store **store, tally_call *call);

/* Closes a store that no call is using, after its cursors, transactions and subscriptions. */
TALLY_API void tally_close(tally_store *store);

/* ---- Events and queries ---- */

typedef enum tally_encoding {
    TALLY_JSON = 0, /* one JSON value; checked, and kept as written but for its spacing */
    TALLY_BYTES = 1 /* anything */
} tally_encoding;

typedef struct tally_event {
    const char *type;
    const char *const *tags; /* they keep their order; repeats are dropped */
    size_t tag_count;

    const void *data; /* NULL for none. Reads do not end it with NUL. */
    size_t data_size;
    tally_encoding data_encoding;

    const char *metadata; /* JSON, or NULL for none. Reads do not end it with NUL. */
    size_t metadata_size;

    /* Set by reads, ignored by appends. */
    uint64_t position;
    int64_t time_us; /* when the append began, by its writer, since 1970 UTC; it gives no order */
} tally_event;

/* Whether an erasure has removed something from an event. It takes only the very pointer that the
 * library has lent, and no copy of the struct. */
TALLY_API bool tally_event_erased(const tally_event *event);

/* Matches an event that has any of `types` and all of `tags`. An empty list restricts nothing. */
typedef struct tally_query_item {
    const char *const *types;
    size_t type_count;
    const char *const *tags;
    size_t tag_count;
} tally_query_item;

/* Matches an event that any item matches. With no items it matches every event. */
typedef struct tally_query {
    const tally_query_item *items;
    size_t item_count;
} tally_query;

/* ---- Appending ---- */

/* Fails if an event above position `after` matches `query`. An `after` above tally_last_position is
 * TALLY_INVALID: it comes from another log, or from before a restore. */
typedef struct tally_condition {
    tally_query query;
    uint64_t after;
} tally_condition;

/* One or more events. The condition, which may be NULL, never sees the command's own events. */
typedef struct tally_command {
    const tally_event *events;
    size_t event_count;
    const tally_condition *condition;
} tally_command;

typedef struct tally_append_options {
    size_t size;

    /* An idempotency key: the append is stored at most once, for as long as the store lasts. A
     * repeat with the same events gets the first receipt again, whatever its conditions would now
     * say. The same key with other events is TALLY_INVALID. */
    const char *key;

    /* One more condition, checked as if it were the first command's. */
    const tally_condition *condition;

    /* Conditions do not see the earlier commands of this append. */
    bool ignore_own_events;
} tally_append_options;
#define TALLY_APPEND_OPTIONS(...) TALLY_SIZED(tally_append_options, __VA_ARGS__)

typedef struct tally_receipt {
    /* On TALLY_OK. */
    uint64_t first;
    uint64_t last;
    bool repeated; /* the key was known, so nothing new was stored */

    /* On TALLY_CONFLICT: a command whose condition failed, counted from 0, and an event that
     * matched. For an event of the same append, that is the position it would have had. */
    uint64_t conflict_command;
    uint64_t conflict_position;
} tally_receipt;

/* Stores all of `commands` in order, or none. `receipt` may be NULL.
 * Errors: TALLY_CONFLICT         see the receipt.
 *         TALLY_INVALID          the message names the command and event.
 *         TALLY_BUSY             nothing was stored; safe to repeat.
 *         TALLY_OUTCOME_UNKNOWN  safe to repeat only with a key. */
TALLY_API tally_status tally_append(tally_store *store, const tally_command *commands,
                                    size_t command_count, const tally_append_options *options,
                                    tally_receipt *receipt, tally_call *call);

/* A streamed transaction is one append, of any size, handed over piece by piece in bounded memory.
 * Nobody sees its events before the commit. They wait in a file under TMPDIR until then, so an open
 * transaction holds up nobody unless it is flushed.
 *
 * Threads: one at a time.
 * Errors:  a failed condition is reported by the call that staged it or by a later one, the commit
 *          at the latest. After any failure the transaction is dead, and every further call
 *          repeats that failure. */
typedef struct tally_txn tally_txn;

TALLY_API tally_status tally_txn_begin(tally_store *store, const tally_append_options *options,
                                       tally_txn **txn, tally_call *call);

/* Adds commands. They are numbered on from those staged before. */
TALLY_API tally_status tally_txn_stage(tally_txn *txn, const tally_command *commands,
                                       size_t command_count, tally_call *call);

/* Adds events to the last command staged, or starts an unconditional one if there is none. */
TALLY_API tally_status tally_txn_extend(tally_txn *txn, const tally_event *events,
                                        size_t event_count, tally_call *call);

/* Hands what is staged, and all that follows, to the engine. On DynamoDB that checks its conditions
 * and takes positions, which it loses if it is then idle for its lease. With a key it does nothing,
 * since the last event must wait for the commit. */
TALLY_API tally_status tally_txn_flush(tally_txn *txn, tally_call *call);

/* Commits, with the results of tally_append. On a dead transaction it gives the failure again, so
 * this is also the way to the receipt of a conflict. Close the transaction in either case. */
TALLY_API tally_status tally_txn_commit(tally_txn *txn, tally_receipt *receipt, tally_call *call);

/* Frees the transaction, aborting it if it has not committed. `call` may be NULL: it bounds the
 * clean-up and gathers its cost, and keeps its message. */
TALLY_API void tally_txn_close(tally_txn *txn, tally_call *call);

/* ---- Reading ---- */

typedef struct tally_cursor tally_cursor;

typedef struct tally_read_options {
    size_t size;
    uint64_t after;  /* only positions above this */
    uint64_t before; /* only positions below this; 0 for no bound */
    uint64_t limit;  /* at most this many events; 0 for no limit */
    bool head_only;  /* no events: a limit of zero */
    bool backwards;  /* newest first; the bounds keep their meaning */
    bool no_wait;    /* stop short of an unfinished append that overlaps, rather than wait for it */

    /* Only events timed from `since` on, and before `until`. Each is a date, such as "2026-01-31",
     * which starts at midnight UTC, or a time in RFC 3339. Times have no order, so the read tests
     * each event, but for those that the summary of tally_stats rules out. It extends that summary
     * when this pays. Its head tells nothing about events at other times. */
    TALLY_NEW_FIELD const char *since;
    const char *until;
} tally_read_options;
#define TALLY_READ_OPTIONS(...) TALLY_SIZED(tally_read_options, __VA_ARGS__)

/* Starts a read of the events that match `query` (NULL for all) as of now. A cursor takes bounded
 * memory and holds up no writer, however long it stays open.
 * Threads: one at a time for each cursor. */
TALLY_API tally_status tally_read(tally_store *store, const tally_query *query,
                                  const tally_read_options *options, tally_cursor **cursor,
                                  tally_call *call);

/* Sets `*event` to the next event, or to NULL at the end and on failure.
 * Ownership: the event is lent until the cursor moves or closes.
 * Errors:    a failed call skips nothing, and another goes on from where it stopped.
 *            TALLY_BUSY  the search found no match within the timeout. */
TALLY_API tally_status tally_cursor_next(tally_cursor *cursor, const tally_event **event,
                                         tally_call *call);

/* The read's head: no matching event will ever appear at or below it that is not there now. It is
 * below `before`. Ask after the last event, because a forward read that reaches its limit lowers
 * the head to that event's position. */
TALLY_API uint64_t tally_cursor_head(const tally_cursor *cursor);

TALLY_API void tally_cursor_close(tally_cursor *cursor);

/* Gives the number of events that the same read would. Unless the query has tags, or both types and
 * bounds, most of that comes from the summary. */
TALLY_API tally_status tally_count(tally_store *store, const tally_query *query,
                                   const tally_read_options *options, uint64_t *count,
                                   tally_call *call);

/* The highest position up to which the whole log is final. It waits for no writer. */
TALLY_API tally_status tally_head(tally_store *store, uint64_t *head, tally_call *call);

/* The last position that the log has given out: no acknowledged event lies above it, so count a
 * consumer's lag from here. It is the head, or on DynamoDB above that while appends are unfinished.
 * It is not safe as an `after`. */
TALLY_API tally_status tally_last_position(tally_store *store, uint64_t *position,
                                           tally_call *call);

/* ---- What a log holds ---- */

#define TALLY_MAX_PERIODS 400

typedef struct tally_type_count {
    const char *type;
    uint64_t events;
} tally_type_count;

typedef struct tally_period {
    int64_t start_us;
    uint64_t events;
} tally_period;

/* Of the events at or below `head`. Only the library makes one, so it may gain fields. */
typedef struct tally_summary {
    uint64_t events;
    uint64_t head;
    uint64_t bytes;      /* of the events as they are encoded, without the index */
    int64_t earliest_us; /* of their times; 0 if there are none */
    int64_t latest_us;

    const tally_type_count *types; /* in byte order */
    size_t type_count;

    /* The periods that have events, in order. Each starts at a multiple of `period_us`: the
     * shortest of a fixed series, from a second up, with which TALLY_MAX_PERIODS are enough. */
    int64_t period_us;
    const tally_period *periods;
    size_t period_count;
} tally_summary;

typedef struct tally_stats_options {
    size_t size;
    uint64_t limit; /* read at most this many new events, and end the head there; 0 for no limit */
    bool no_wait;   /* as for a read */
} tally_stats_options;
#define TALLY_STATS_OPTIONS(...) TALLY_SIZED(tally_stats_options, __VA_ARGS__)

/* Summarizes the log. The first call reads all of it, and so does the first after an erasure. The
 * summary is cached as a snapshot (see tally_projection_options), so later calls read only what is
 * new: in any process, unless the store is in format 1 or no client that asks may write to it.
 * Ownership: free `*summary`, which is NULL on failure.
 * Errors:    the handle keeps what a failed call has read. */
TALLY_API tally_status tally_stats(tally_store *store, const tally_stats_options *options,
                                   tally_summary **summary, tally_call *call);

TALLY_API void tally_summary_free(tally_summary *summary);

/* ---- Counters ---- */

/* Adds `delta`, which may be zero or negative, and gives the sum. A new counter starts at 0.
 * `*value` is set only on TALLY_OK, when the change is durable.
 * Errors: TALLY_OVERFLOW         the sum does not fit; nothing changed.
 *         TALLY_BUSY             nothing changed; safe to repeat.
 *         TALLY_OUTCOME_UNKNOWN  may have been applied; a repeat may count twice. */
TALLY_API tally_status tally_counter_next(tally_store *store, const char *name, int64_t delta,
                                          int64_t *value, tally_call *call);

typedef struct tally_counter_options {
    size_t size;

    /* An idempotency key: the counter counts once for it, until the counter is deleted. A repeat
     * gets the first value again, whatever the bounds would now say. */
    const char *key;

    /* The least and the most that the sum may be. */
    bool has_min;
    bool has_max;
    int64_t min;
    int64_t max;
} tally_counter_options;
#define TALLY_COUNTER_OPTIONS(...) TALLY_SIZED(tally_counter_options, __VA_ARGS__)

/* tally_counter_next with options. With a key, it repeats a request whose reply was lost.
 * Errors: TALLY_CONFLICT         the sum is out of bounds; nothing changed, and the key is unused.
 *         TALLY_INVALID          the key was used with another delta.
 *         TALLY_NOT_READY        keys need a store in format 2: see `initialize`.
 *         TALLY_OUTCOME_UNKNOWN  safe to repeat only with a key. */
TALLY_API tally_status tally_counter_add(tally_store *store, const char *name, int64_t delta,
                                         const tally_counter_options *options, int64_t *value,
                                         tally_call *call);

/* Gives the value, or 0 for a counter never written. It creates nothing. */
TALLY_API tally_status tally_counter_current(tally_store *store, const char *name, int64_t *value,
                                             tally_call *call);

/* Sets the value, and keeps the keys. Numbers above it will be handed out again. */
TALLY_API tally_status tally_counter_reset(tally_store *store, const char *name, int64_t value,
                                           tally_call *call);

/* Removes the counter, if it is there, and its keys. On DSQL more than 2,000 keys take several
 * transactions, so there a call that is interrupted may have removed only some of them.
 * Errors: TALLY_NOT_READY        this needs a store in format 2: see `initialize`.
 *         TALLY_OUTCOME_UNKNOWN  call it again. */
TALLY_API tally_status tally_counter_delete(tally_store *store, const char *name, tally_call *call);

/* Callbacks here and below run on the calling thread and may use the store. Any status but
 * TALLY_OK ends the call and becomes its result. */
typedef tally_status (*tally_visit_fn)(void *context, const char *name, int64_t value);

/* Visits every counter, in the byte order of the names. The listing is no snapshot. */
TALLY_API tally_status tally_counter_list(tally_store *store, tally_visit_fn visit, void *context,
                                          tally_call *call);

/* The same for the names that start with `prefix`, which may be "". It reads no others. */
TALLY_API tally_status tally_counter_list_prefix(tally_store *store, const char *prefix,
                                                 tally_visit_fn visit, void *context,
                                                 tally_call *call);

/* ---- Decisions ---- */

/* A piece of state, folded from the events that match a query. */
typedef struct tally_projection {
    tally_query query;
    void *state;
    void (*reset)(void *state); /* puts `state` as it is before any event */
    tally_status (*fold)(void *state, const tally_event *event);
} tally_projection;

/* More about a projection. Its callbacks get the projection's `state`, and may return
 * TALLY_DECLINED, which costs time and changes no result.
 *
 * In each attempt a state is first set by `resume`, `decode` or `reset`: the next is tried if one
 * declines. Then come its folds, in order, and then perhaps `encode`. So a fold may only queue its
 * event, if the queue is worked off before `encode` or `decide` answers and after tally_fold. */
typedef struct tally_projection_options {
    size_t size;
    bool latest_only; /* fold only the newest event that matches; `snapshot` then has no effect */

    /* Names the fold and its version, such as "balance-v1", and needs `encode` and `decode`. The
     * encoded state is then cached under that name and the query, in the handle and, when that
     * pays, in the store. Change the name whenever `reset`, `fold` or the encoding changes. */
    const char *snapshot;

    /* Lends the state's bytes until the next callback. It must decline a state that `decode` would
     * not bring back exactly. More than TALLY_MAX_SNAPSHOT_BYTES are not cached. */
    tally_status (*encode)(void *state, const void **bytes, size_t *size);

    /* Replaces the state with a copy of what `encode` gave, perhaps in another process. */
    tally_status (*decode)(void *state, const void *bytes, size_t size);

    /* Optional. Before a retry, puts the state as it was after its last fold, so that only newer
     * events are folded. If `decide` never changes the state it need only return TALLY_OK. Without
     * it or a snapshot, a retry folds the earlier events again, from memory if they fit 16 MB. */
    tally_status (*resume)(void *state);
} tally_projection_options;
#define TALLY_PROJECTION_OPTIONS(...) TALLY_SIZED(tally_projection_options, __VA_ARGS__)

#define TALLY_MAX_SNAPSHOT_BYTES 8000000

/* Brings `count` projections to their states as of one head, which is safe as the `after` of a
 * condition on their queries. `options` is NULL, or has one for each projection, all of one size.
 * `head` may be NULL. */
TALLY_API tally_status tally_fold(tally_store *store, const tally_projection *projections,
                                  const tally_projection_options *options, size_t count,
                                  uint64_t *head, tally_call *call);

/* Removes all snapshots from the store and this handle, those under retired names too. No result
 * changes, and the ones in use are made again. `removed` may be NULL. */
TALLY_API tally_status tally_snapshot_clear(tally_store *store, uint64_t *removed,
                                            tally_call *call);

/* Gathers the events that a decision wants to append. */
typedef struct tally_proposal tally_proposal;

/* Copies `event` into the proposal. A failure also fails the decision. */
TALLY_API tally_status tally_proposal_add(tally_proposal *proposal, const tally_event *event);

typedef struct tally_decision {
    size_t size;
    const tally_projection *projections; /* at least one */
    size_t projection_count;

    /* Looks at the states, and proposes events or returns TALLY_DECLINED. It runs once for each
     * attempt, so it should have no other effect. What it does to the states is not kept. */
    tally_status (*decide)(void *context, tally_proposal *proposal);
    void *context;

    uint64_t max_attempts; /* by default as many as the timeout allows */
    bool latest_only;      /* sets that option for every projection */

    TALLY_NEW_FIELD const tally_projection_options *projection_options; /* as in tally_fold */

    /* An idempotency key, of the same kind as an append's. The first events stored under it stand:
     * a repeat gets their receipt, whatever `decide` would now say, and as a rule without calling
     * it. A decision that stores nothing does not use up its key. */
    const char *key;
} tally_decision;
#define TALLY_DECISION(...) TALLY_SIZED(tally_decision, __VA_ARGS__)

/* Does tally_fold, calls `decide`, and appends its events on condition that no projection has
 * missed an event. After a conflict it backs off, reads what is new and calls `decide` again. If
 * nothing is proposed the result is TALLY_OK, with a receipt of zeroes.
 * Threads: decisions in one handle that bear on each other take turns, in order. One that keeps its
 *          turn too long is passed, so a callback may itself decide.
 * Errors:  TALLY_CONFLICT         `max_attempts` were all lost.
 *          TALLY_BUSY             the timeout ran out first.
 *          TALLY_OUTCOME_UNKNOWN  safe to repeat only with a key. Otherwise as tally_append. */
TALLY_API tally_status tally_decide(tally_store *store, const tally_decision *decision,
                                    tally_receipt *receipt, tally_call *call);

/* ---- Subscriptions ---- */

typedef struct tally_subscription tally_subscription;

typedef struct tally_subscribe_options {
    size_t size;
    uint64_t after; /* start above this position, which is at most tally_last_position */

    /* For event loops: called, on any thread, when there may be more to take. It is not called
     * again until tally_subscription_next has returned TALLY_OK and no event, so after a failure
     * repeat that call rather than wait. It is never called after the close. It must be quick and
     * must not call Tally. */
    void (*notify)(void *context);
    void *context;
} tally_subscribe_options;
#define TALLY_SUBSCRIBE_OPTIONS(...) TALLY_SIZED(tally_subscribe_options, __VA_ARGS__)

/* Follows the events that match `query` (NULL for all): in order, each once, none skipped, whoever
 * writes them. Events are fetched as they are taken, so a slow consumer costs nobody anything. All
 * subscriptions of a handle share one thread that watches the store.
 * Threads: one at a time for each subscription. */
TALLY_API tally_status tally_subscribe(tally_store *store, const tally_query *query,
                                       const tally_subscribe_options *options,
                                       tally_subscription **subscription, tally_call *call);

#define TALLY_WAIT_FOREVER UINT64_MAX

/* Sets `*event` to the next event, waiting up to `wait_ms` for one, or to NULL if none came. On
 * first catching up it gives NULL at once. Without `notify` it gives none before that, so the first
 * NULL means "caught up". An event loop cannot wait for that, and asks
 * tally_subscription_caught_up. Ownership: the event is lent until the next call or the close.
 * Errors:    a failed call skips nothing, and may be repeated.
 *            TALLY_BUSY     a lost connection, or an unfinished append that is in the way of
 *                           catching up, outlasted the timeout (and for the append, `wait_ms`).
 *            TALLY_INVALID  the log now ends below the subscription: it was restored.  */
TALLY_API tally_status tally_subscription_next(tally_subscription *subscription, uint64_t wait_ms,
                                               const tally_event **event, tally_call *call);

/* Every matching event at or below this position has been delivered: the place to resume from. It
 * also moves past events that do not match. */
TALLY_API uint64_t tally_subscription_position(const tally_subscription *subscription);

/* Whether every matching event that was acknowledged before the first tally_subscription_next has
 * been delivered. */
TALLY_API bool tally_subscription_caught_up(const tally_subscription *subscription);

TALLY_API void tally_subscription_close(tally_subscription *subscription);

/* ---- Checkpoints: how far a named consumer has come ---- */

/* Gives the position, or 0 for a checkpoint never written. */
TALLY_API tally_status tally_checkpoint_get(tally_store *store, const char *name,
                                            uint64_t *position, tally_call *call);

/* Raises the checkpoint to `position`, and never lowers it. `current`, which may be NULL, gets the
 * position that it then has. Always safe to repeat. It heeds no lease.
 * Errors: TALLY_INVALID  here and in a reset, `position` is above tally_last_position. */
TALLY_API tally_status tally_checkpoint_advance(tally_store *store, const char *name,
                                                uint64_t position, uint64_t *current,
                                                tally_call *call);

/* Sets the checkpoint, also backwards, and forgets its failure and its skip. This and the next two
 * fence off whoever holds its lease. In format 1, which has no leases, stop its runner first. */
TALLY_API tally_status tally_checkpoint_reset(tally_store *store, const char *name,
                                              uint64_t position, tally_call *call);

/* As tally_counter_delete. Runners that stand by end too. */
TALLY_API tally_status tally_checkpoint_delete(tally_store *store, const char *name,
                                               tally_call *call);

/* Moves the checkpoint past the event that its handler failed on. `position`, which may be NULL,
 * gets the event's.
 * Errors: TALLY_INVALID  there is no such event. */
TALLY_API tally_status tally_checkpoint_skip(tally_store *store, const char *name,
                                             uint64_t *position, tally_call *call);

/* As tally_counter_list. */
TALLY_API tally_status tally_checkpoint_list(tally_store *store, tally_visit_fn visit,
                                             void *context, tally_call *call);

typedef struct tally_checkpoint {
    const char *name;
    uint64_t position;
    const char *owner;       /* of its lease, or NULL while that is free */
    const char *error;       /* why its runner last failed, or NULL; "" after an erasure */
    uint64_t error_position; /* of the event at fault; 0 for a batch, `flush` or `resume` */
} tally_checkpoint;

typedef tally_status (*tally_checkpoint_fn)(void *context, const tally_checkpoint *checkpoint);

/* The same with owners and errors, for the names above `after`, which may be NULL. It includes
 * checkpoints that have either and were never written. What it visits is lent. */
TALLY_API tally_status tally_checkpoint_survey(tally_store *store, const char *after,
                                               tally_checkpoint_fn visit, void *context,
                                               tally_call *call);

/* Waits until the checkpoint has reached `position`, such as a receipt's `last`.
 * Errors: TALLY_BUSY  the timeout ran out first. */
TALLY_API tally_status tally_checkpoint_wait(tally_store *store, const char *name,
                                             uint64_t position, tally_call *call);

/* ---- Runners and leases ---- */

#define TALLY_DEFAULT_LEASE_MS 10000
#define TALLY_MIN_LEASE_MS 100
#define TALLY_MAX_LEASE_MS 3600000
#define TALLY_MAX_OWNER_BYTES 128
#define TALLY_MAX_ERROR_BYTES 500 /* a checkpoint keeps this much of an error's text */
#define TALLY_DEFAULT_BATCH_SIZE 100
#define TALLY_MAX_BATCH_SIZE 100000
#define TALLY_DEFAULT_MAX_ATTEMPTS 5

/* What a run shows its callbacks, and leaves as its result. */
typedef struct tally_run_state {
    size_t size;

    /* The fencing token, which is higher for each later holder of the lease. 0 in format 1. */
    uint64_t token;

    /* The last event handled; before that, what `resume` gave, or the checkpoint. A read model that
     * keeps its position stores a delivery only if it still stands here. */
    uint64_t after;

    uint64_t attempt;  /* counted from 1 */
    uint64_t position; /* of the checkpoint, as last saved or seen */
    uint64_t handled;  /* events, in this run */
    bool caught_up;
    bool gave_up; /* the run's status is that of a callback's failure */

    /* In: a callback that fails may say why. The text is stored, so keep secrets out of it. */
    char error[TALLY_MESSAGE_BYTES];
} tally_run_state;
#define TALLY_RUN_STATE() ((tally_run_state){.size = sizeof(tally_run_state)})

typedef struct tally_runner {
    size_t size;
    const char *checkpoint;
    tally_query query;
    void *context;

    /* The handler is exactly one of this, `handle_batch` and `react`. From any callback,
     * TALLY_DECLINED and TALLY_CANCELLED end the run at once. Any other status is a failure. */
    tally_status (*handle)(void *context, const tally_event *event);

    /* Optional. Makes the work on all events so far durable; the checkpoint moves only after. A
     * failure ends the run. */
    tally_status (*flush)(void *context);

    /* Optional. Called once, when the saved checkpoint covers every append that was acknowledged
     * before the run began, whoever saved it. */
    tally_status (*caught_up)(void *context);

    /* Return TALLY_OK then, rather than follow the log. */
    bool until_caught_up;

    /* Takes the events that are there, up to `batch_size` and about 4 MiB. A batch that fails comes
     * again in halves, until the event at fault is alone. */
    TALLY_NEW_FIELD tally_status (*handle_batch)(void *context, const tally_event *const *events,
                                                 size_t count);
    uint64_t batch_size;

    /* What it proposes is appended once for each event and checkpoint name, for as long as the
     * store lasts. It is not called for an event that has had its reaction. */
    tally_status (*react)(void *context, const tally_event *event, tally_proposal *proposal);

    /* Optional. Gives the position that a read model stores in the same transaction as its work, or
     * 0. The run starts above that, whatever the checkpoint says. It is asked once the lease is
     * taken, and again after each failure. */
    tally_status (*resume)(void *context, uint64_t *position);

    /* A deadline, from now. The run stops when a fifth of this, or at most a second, is left, or
     * sooner if its slowest calls so far would not fit. Its lease ends with the deadline. */
    uint64_t time_left_ms;

    uint64_t max_attempts;  /* on one event; the pauses between them double from 100 ms to 10 s */
    uint64_t limit;         /* a run that follows the log ends after this many events */
    uint64_t lease_ms;      /* how long the checkpoint waits for a runner that dies or freezes */
    const char *owner;      /* for listings; by default the machine's name and the process id */
    tally_run_state *state; /* optional; only the calling thread touches it */
} tally_runner;
#define TALLY_RUNNER(...) TALLY_SIZED(tally_runner, __VA_ARGS__)

/* Keeps a projection up to date: hands the handler each matching event above the checkpoint, and
 * moves the checkpoint on, also past events that do not match. A busy runner saves once a second,
 * and any runner before it waits. Without `resume` or `react`, delivery is at least once: after a
 * crash, the events since the last save come again.
 *
 * It works only while it holds the checkpoint's lease, which a thread renews and which it frees as
 * it returns. Until it has the lease it stands by. In format 1 every runner works, and no failure
 * is recorded. A callback that has used up its attempts ends the run with its status, and the
 * checkpoint shows the error.
 *
 * Errors: TALLY_CONFLICT   it was fenced off. It notices a takeover at its next event, and a reset,
 *                          skip or deletion within 50 ms of work. A run until caught up first waits
 *                          for a successor to do its work.
 *         TALLY_BUSY       a run until caught up met its deadline, or an unfinished append or
 *                          another holder kept the checkpoint still for the whole timeout.
 *         TALLY_NOT_READY  `lease_ms` or `owner` is set, and the store has format 1.
 *         TALLY_CANCELLED  the usual end of a run that follows the log. */
TALLY_API tally_status tally_run(tally_store *store, const tally_runner *runner, tally_call *call);

/* A lease for a consumer that reads the log by itself. It excludes runners, and they it. */
typedef struct tally_lease {
    uint64_t token;
    uint64_t position; /* of the checkpoint */
} tally_lease;

/* Takes the lease for `lease_ms`, without waiting. `owner` and `lease_ms` are as a runner's.
 * Errors: TALLY_CONFLICT   another holds it.
 *         TALLY_NOT_READY  this needs a store in format 2: see `initialize`. */
TALLY_API tally_status tally_lease_acquire(tally_store *store, const char *checkpoint,
                                           const char *owner, uint64_t lease_ms, tally_lease *lease,
                                           tally_call *call);

/* Raises the checkpoint to the lease's `position`, and sets that to where it then stands. The first
 * starts the lease's time again, and the second frees it. Both are safe to repeat.
 * Errors: TALLY_CONFLICT  the token is fenced off. */
TALLY_API tally_status tally_lease_renew(tally_store *store, const char *checkpoint,
                                         tally_lease *lease, tally_call *call);
TALLY_API tally_status tally_lease_release(tally_store *store, const char *checkpoint,
                                           tally_lease *lease, tally_call *call);

/* ---- Export and import ---- */

/* How much an export or import has moved so far. */
typedef struct tally_totals {
    uint64_t events;
    uint64_t counters;
    uint64_t checkpoints;
    uint64_t head;
} tally_totals;

/* Takes all `size` bytes. */
typedef tally_status (*tally_write_fn)(void *context, const void *bytes, size_t size);

/* Puts up to `capacity` bytes in `bytes` and their number in `*size`; 0 means the end. */
typedef tally_status (*tally_read_fn)(void *context, void *bytes, size_t capacity, size_t *size);

/* Writes the whole store as JSON Lines that end with a checksum. It is safe beside writers: the
 * events are those of one read, checkpoints are no newer than they, and counters no older.
 * `totals` may be NULL; it is kept up to date throughout, so `write` can show progress. */
TALLY_API tally_status tally_export(tally_store *store, tally_write_fn write, void *context,
                                    tally_totals *totals, tally_call *call);

typedef struct tally_export_options {
    size_t size;

    /* A continuation of an export whose head was `after`: the later events, which include the
     * records of erasures, and all counters, keys and checkpoints. */
    bool has_after;
    uint64_t after;

    /* Unless 0, the log as it was below this position, less any append that reaches it. Counters
     * and keys are as they are now, no checkpoint is above the export's head, and what has been
     * erased stays so. It cannot go with `after`. */
    uint64_t before;
} tally_export_options;
#define TALLY_EXPORT_OPTIONS(...) TALLY_SIZED(tally_export_options, __VA_ARGS__)

/* tally_export with options.
 * Errors: TALLY_INVALID  `after` is above the head.
 *         TALLY_BUSY     with `before`, an erasure is unfinished. */
TALLY_API tally_status tally_export_part(tally_store *store, const tally_export_options *options,
                                         tally_write_fn write, void *context, tally_totals *totals,
                                         tally_call *call);

/* Loads an export into an empty store of any engine, keeping positions, times, keys, counters and
 * checkpoints. Until it ends, other uses of the store get TALLY_NOT_READY. If it is killed or
 * cannot clean up they go on getting that, until an import succeeds.
 *
 * A continuation goes, whole or not at all, into a store that stands where it starts. It waits in a
 * file under TMPDIR until all of it is read, and the log can be read throughout. After any failure
 * but TALLY_INVALID, import it again. For one that the store already has, the totals are 0 but for
 * the head.
 * Errors: TALLY_INVALID    the input is cut short or altered; the store is not empty; or a
 *                          continuation is out of turn, of another store, or the store has been
 *                          written to since its last import. The store is left as it was.
 *         TALLY_NOT_READY  a continuation needs a store in format 2: see `initialize`. */
TALLY_API tally_status tally_import(tally_store *store, tally_read_fn read, void *context,
                                    tally_totals *totals, tally_call *call);

/* As tally_import, for another store's history: JSON Lines of events as `tally read` prints them.
 * Positions are kept, and must rise. Times are kept, or else are those of the import. A line
 * {"head":N} marks the positions up to N as used. Nothing can tell that the input is cut short
 * between two lines, so compare the totals. */
TALLY_API tally_status tally_import_events(tally_store *store, tally_read_fn read, void *context,
                                           tally_totals *totals, tally_call *call);

/* ---- Erasure ---- */

#define TALLY_ERASED_TYPE "tally.Erased"
#define TALLY_MAX_ERASED_NAMES 64 /* fields of one erasure, and tags */

/* With neither fields nor tags, an erasure removes data and metadata. */
typedef struct tally_erasure {
    size_t size;
    tally_query query; /* it must not match every event */

    /* JSON Pointers into an event, such as "/data/email", or "/data" for all of that. An object's
     * member is removed, and an array's element becomes null. */
    const char *const *fields;
    size_t field_count;

    const char *const *untag; /* tags to remove, from the index too */
    size_t untag_count;

    bool yes; /* without it, the call only counts */
} tally_erasure;
#define TALLY_ERASURE(...) TALLY_SIZED(tally_erasure, __VA_ARGS__)

typedef struct tally_erasure_report {
    uint64_t matched;
    uint64_t erased;   /* those that had something to lose; 0 without `yes` */
    uint64_t erasable; /* the same, with `yes` or without */
} tally_erasure_report;

/* Removes data from the events that match, for good. It is safe beside readers, writers and other
 * erasures. After TALLY_OK no read in any process gives what was removed, nor does a cursor that
 * was already open. Positions, times, types and other tags stay. An append whose events were erased
 * keeps its key. A repeat is then told by the number of its events and its first and last types.
 *
 * It first appends events of the type TALLY_ERASED_TYPE, whose data is {"positions":[...]}. Those
 * cannot be erased, and one that you append yourself erases nothing. `report` may be NULL.
 * Errors: TALLY_NOT_READY        this needs a store in format 2: see `initialize`.
 *         TALLY_BUSY             nothing was erased; try again later.
 *         TALLY_OUTCOME_UNKNOWN  it may be recorded and partly done. Call it again, or
 *                                tally_recover. */
TALLY_API tally_status tally_erase(tally_store *store, const tally_erasure *erasure,
                                   tally_erasure_report *report, tally_call *call);

/* ---- Maintenance ---- */

typedef struct tally_check_options {
    size_t size;
    void (*problem)(void *context, const char *description); /* optional; must not call Tally */
    void *context;
    bool rebuild_index; /* first build the index anew from the log; embedded stores only */
} tally_check_options;
#define TALLY_CHECK_OPTIONS(...) TALLY_SIZED(tally_check_options, __VA_ARGS__)

typedef struct tally_check_report {
    uint64_t events; /* found sound */
    uint64_t head;
    uint64_t problems;
} tally_check_report;

/* Reads the whole store, and verifies its checksums and that its index agrees with its log. It is
 * safe beside writers, and covers every append acknowledged before it. `report` may be NULL.
 * Errors: TALLY_DAMAGED  `problem` was told of each finding; the message has the first.
 *         TALLY_BUSY     an unfinished append or erasure kept it from covering everything. */
TALLY_API tally_status tally_check(tally_store *store, const tally_check_options *options,
                                   tally_check_report *report, tally_call *call);

typedef struct tally_recovery {
    uint64_t appends_settled;      /* unfinished appends brought to an end, either way */
    uint64_t transactions_cleaned; /* large ones whose leftovers were removed */
    uint64_t items_removed;
    uint64_t locks_released;
} tally_recovery;

/* Finishes interrupted erasures, and on DynamoDB removes what dead writers left behind. It is safe
 * beside live ones. `recovery` may be NULL. */
TALLY_API tally_status tally_recover(tally_store *store, tally_recovery *recovery,
                                     tally_call *call);

#ifdef __cplusplus
}
#endif

#endif
