/* The DynamoDB engine's handle, and its methods. docs/dynamodb-design.md explains the protocol.
 * Its folders, from the bottom up:
 *
 *     client     requests and replies, keys, batches and pages, the service's clock
 *     format     chunks, posting blocks, write sets and registers as they are stored
 *     sequencer  reserving positions, transactions' status, and getting past other writers
 *     read       fixing a head, finding events below it, and fetching them
 *     write      small appends, large appends with their locks and manifests, conditions
 *     registers  counters and checkpoints
 *     admin      creating the table, imports, erasures, check and recover */
#ifndef TALLY_ENGINES_DYNAMODB_DYNAMODB_H
#define TALLY_ENGINES_DYNAMODB_DYNAMODB_H

#include "core/engine.h"
#include "engines/dynamodb/format/register_item.h"
#include "engines/dynamodb/sequencer/txn_table.h"

#define LEASE_OBSERVATIONS 256
#define REGISTER_HINTS 256

/* When a writer was first seen in one state. */
struct lease_observation {
    uint64_t id;
    uint64_t version; /* its fencing token, or a small writer's first position */
    int64_t since_us;
    int64_t latest_us;
};

/* What a register was last seen to hold. A wrong hint costs more requests. */
struct register_hint {
    uint64_t name_hash;
    int64_t seen_us;
    struct register_state state;
};

struct dynamodb {
    struct engine engine;
    struct client client;
    struct txn_table txn_table;
    int64_t lease_us;                   /* of a large transaction */
    _Atomic int64_t congested_until_us; /* the sequence item was lately full, or crowded */
    _Atomic int64_t throttled_until_us; /* a small append's commit was lately sent again */
    atomic_size_t pages_ahead;          /* that its scans have claimed: see read/buckets.h */

    /* What reads of the sequence item have shown. */
    _Atomic uint64_t format;
    _Atomic uint64_t highest_value;
    _Atomic uint64_t generation; /* of the last that showed no import */
    _Atomic bool in_use;         /* the store is not empty, and was last seen unfenced */
    _Atomic bool rewound;        /* it has fallen below `highest_value`, or gone */

    pthread_mutex_t mutex; /* guards the rest */
    struct lease_observation lease_observations[LEASE_OBSERVATIONS];
    struct register_hint register_hints[REGISTER_HINTS];
};

static inline struct dynamodb *dynamodb_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct dynamodb, engine);
}

static inline int64_t dynamodb_small_lease_us(const struct dynamodb *db)
{
    return db->lease_us / 10;
}

/* small.c */
tally_status dynamodb_prepare(struct engine *engine, struct write *write);
tally_status dynamodb_commit(struct engine *engine, struct commit_group *group);

/* large.c */
tally_status dynamodb_append_large(struct engine *engine, const struct batch *batch,
                                   struct outcome *outcome, struct call *call);
tally_status dynamodb_stream_begin(struct engine *engine, struct stream **stream,
                                   struct call *call);
tally_status dynamodb_stream_stage(struct stream *stream, const struct batch *batch,
                                   struct outcome *outcome, struct call *call);
tally_status dynamodb_stream_commit(struct stream *stream, struct outcome *outcome,
                                    struct call *call);
void dynamodb_stream_close(struct stream *stream, struct call *call);

/* read.c */
tally_status dynamodb_scan_open(struct engine *engine, const struct scan_request *request,
                                struct scan **scan, struct call *call);
tally_status dynamodb_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                                struct call *call);
tally_status dynamodb_scan_inspect(struct scan *scan, uint64_t *last, struct call *call);
void dynamodb_scan_close(struct scan *scan);
tally_status dynamodb_change_token(struct engine *engine, uint64_t *change_token,
                                   struct call *call);

/* read.c, increments.c. dynamodb_register_page is a listing that does not ask about imports, and
 * may take deleted registers for present ones, and dynamodb_register_fetch a read that does. It
 * gives the generation unless the store is `in_use`.
 */
tally_status dynamodb_register_fetch(struct dynamodb *db, enum register_kind kind, const char *name,
                                     struct register_state *reg, uint64_t *generation,
                                     struct call *call);
tally_status dynamodb_register_get(struct engine *engine, enum register_kind kind, const char *name,
                                   int64_t *value, struct call *call);
tally_status dynamodb_register_list(struct engine *engine, const struct register_range *range,
                                    struct register_page *page, struct call *call);
tally_status dynamodb_register_page(struct dynamodb *db, const struct register_range *range,
                                    bool with_deleted, struct register_page *page,
                                    struct call *call);
tally_status dynamodb_commit_increments(struct dynamodb *db, struct commit_group *group);

/* entries.c */
tally_status dynamodb_entry_read(struct engine *engine, struct entry_read *read, struct call *call);
tally_status dynamodb_entry_write(struct engine *engine, const struct entry_write *write,
                                  struct call *call);

/* restore.c */
tally_status dynamodb_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call);
tally_status dynamodb_restore_continue(struct engine *engine, uint64_t after,
                                       struct restore **restore, struct call *call);
tally_status dynamodb_restore_list(struct restore *restore, const struct register_range *range,
                                   struct register_page *page, struct call *call);
tally_status dynamodb_restore_remove(struct restore *restore, enum register_kind kind,
                                     const struct register_page *page, struct call *call);
tally_status dynamodb_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call);
tally_status dynamodb_restore_registers(struct restore *restore, enum register_kind kind,
                                        const struct register_page *page, struct call *call);
tally_status dynamodb_restore_commit(struct restore *restore, uint64_t head, struct call *call);
void dynamodb_restore_close(struct restore *restore, struct call *call);

/* erase.c */
tally_status dynamodb_rewrite(struct engine *engine, const struct rewrite *rewrite,
                              struct call *call);
tally_status dynamodb_count_erasure(struct engine *engine, struct call *call);
tally_status dynamodb_purge(struct engine *engine, struct call *call);

/* check.c, recover.c */
tally_status dynamodb_check(struct engine *engine, struct audit *audit, struct call *call);
tally_status dynamodb_recover(struct engine *engine, tally_recovery *recovery, struct call *call);

#endif
