/* The sequence item: the last position reserved, and every writer that has positions and has not
 * finished. One write does both, so one look at the item bounds a read.
 *
 *     f  the format
 *     g  the generation
 *     i  the id of an import that has not finished, if there is one
 *     c  how many transactions on cells that import has sent, and k, the names in the latest
 *     v  the last position reserved
 *     o  by id: the position before the writer's first
 *     s  by id: varints for the size of its latest range, its lease in milliseconds and the time in
 *        seconds; then its scope, as two bytes for each mark, or none for "any". The first mark
 *        comes again at the end if the time is by the service's clock (see clock.h)
 *     l  by id, for a large writer: the position before its latest range
 *     n  by id, for a large writer: how many ranges it has reserved
 *
 * An entry is spread over maps because an update can copy `v` only to a path of its own. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_SEQUENCE_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_SEQUENCE_H

#include "engines/dynamodb/dynamodb.h"
#include "engines/dynamodb/format/write_set.h"

/* Every write pays for the whole item, and this many ordinary entries fit one write unit. A reader
 * refuses more, so raising it changes the format. */
#define MAX_OPEN_ENTRIES 20
#define MAX_LARGE_ENTRIES (MAX_OPEN_ENTRIES / 2)

struct entry {
    uint64_t id; /* known by this and `first` together: a late reservation can reuse an id */
    uint64_t first;
    uint64_t latest; /* the first position of its latest range... */
    uint64_t count;  /* ...and the size of that */
    uint64_t ranges; /* 0 for a small writer */
    uint64_t after;  /* not stored: it is reserved only if this position has been */
    int64_t lease_us;
    struct stamp stamp;
    struct scope scope;
};

static inline uint64_t entry_last(const struct entry *entry)
{
    return entry->latest + entry->count - 1;
}

/* Some of a snapshot's entries: bit N stands for entries[N]. */
typedef uint32_t entry_set;
#define ENTRY(index) ((entry_set)1 << (index))

struct snapshot {
    uint64_t value;
    uint64_t generation;
    uint64_t importer; /* or 0 */
    struct entry entries[MAX_OPEN_ENTRIES];
    size_t count;
    entry_set large;
};

static inline entry_set snapshot_all(const struct snapshot *snapshot)
{
    return ENTRY(snapshot->count) - 1;
}

/* Sends, and frees, a request that gives the item back whether it is done or refused.
 * Errors: TALLY_NOT_READY for no item, TALLY_UNSUPPORTED, TALLY_DAMAGED. The last is for good
 * once the item has gone back or away under this handle. */
tally_status sequence_exchange(struct dynamodb *db, struct request *request,
                               struct snapshot *snapshot, struct call *call);

tally_status sequence_look(struct dynamodb *db, struct snapshot *snapshot, struct call *call);

/* The same, but it refuses a store with an unfinished import. */
tally_status sequence_look_ready(struct dynamodb *db, struct snapshot *snapshot, struct call *call);

/* For cells, which need no snapshot: the same, but it looks only while an import is possible. */
tally_status sequence_refuse_import(struct dynamodb *db, struct call *call);

/* The entry with that id, or NULL. */
const struct entry *sequence_find(const struct snapshot *snapshot, uint64_t id);

/* Those of `among` that are still open in the `later` snapshot. */
entry_set sequence_still_open(const struct snapshot *snapshot, entry_set among,
                              const struct snapshot *later);

/* Writes the item of an empty store, unless there is one. */
tally_status sequence_create(struct dynamodb *db, struct call *call);

/* One try at reserving `wanted->count` positions. `snapshot` has the entry if it has them, whether
 * by this request or by an earlier copy. It sets `*in_doubt` if a copy may yet land. */
tally_status sequence_reserve(struct dynamodb *db, const struct entry *wanted,
                              struct snapshot *snapshot, bool *in_doubt, struct call *call);

/* Closes another writer's entry, which must have been settled. */
tally_status sequence_close(struct dynamodb *db, const struct entry *entry, struct call *call);

/* Closes whatever entry has `id`, whose owner will write no more with it. It gives up after
 * `patience_us`, or a small lease, since by then anyone can do it. */
void sequence_close_own(struct dynamodb *db, uint64_t id, int64_t patience_us, struct call *call);

/* Raises the value to `value` if it is below `used`, a position that holds a chunk. */
tally_status sequence_catch_up(struct dynamodb *db, uint64_t generation, uint64_t used,
                               uint64_t value, struct call *call);

#endif
