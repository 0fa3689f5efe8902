/* A run: the index of one range of positions, written once. Only an erasure changes it (prune.h).
 *
 * It is made of numbered blocks of three kinds, each a row with the id `run id << 32 | number`.
 * Terms are hashes, so a term's filter page and bucket follow from its value, with nothing to
 * look up first. Every block exists, even if empty, so a lost one is noticed.
 *
 *     filter    see filter.h
 *     bucket    entries in the order of their terms:
 *                   u64     the term
 *                   varint  size of the rest
 *                   varint  number of positions
 *                   if at most RUN_INLINE_POSITIONS: the positions
 *                   else: varint number of the first segment, then each segment's last position
 *     segment   RUN_SEGMENT_POSITIONS positions of one term, or the last of them
 *
 * Positions are varints, each the difference from the one before, starting from the run's `after`.
 * A block ends with a checksum, seeded with `salt + 4 * number + kind`. The salt is random, so no
 * block can pass for one of another run. The run's row in `runs` holds the fields of struct run
 * from `after` on, as varints, and a checksum seeded with its id. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_RUN_H
#define TALLY_ENGINES_EMBEDDED_INDEX_RUN_H

#include "base/vector.h"
#include "engines/embedded/sqlite/database.h"

#define RUN_INLINE_POSITIONS 32
#define RUN_SEGMENT_POSITIONS 1024

enum block_kind { BLOCK_FILTER = 0, BLOCK_BUCKET = 1, BLOCK_SEGMENT = 2, BLOCK_KINDS };

struct run {
    uint64_t id;
    uint64_t after; /* it covers positions above this... */
    uint64_t through;
    uint64_t salt;
    uint64_t terms;
    uint64_t postings; /* as it was written; an erasure may have left fewer */
    uint64_t blocks[BLOCK_KINDS];
};

typedef VECTOR(struct run) run_vector;

/* Which of the run's filter pages or buckets the term belongs in. */
static inline uint64_t run_block_of(const struct run *run, enum block_kind kind, uint64_t term)
{
    return (term >> 32) * run->blocks[kind] >> 32;
}

/* The seed of a block's checksum, and its key in the cache. */
static inline uint64_t run_block_key(const struct run *run, enum block_kind kind, uint64_t number)
{
    return run->salt + 4 * number + kind;
}

/* Lends a verified block until the next of its kind is read. */
tally_status run_read_block(struct database *db, const struct run *run, enum block_kind kind,
                            uint64_t number, struct slice *block);

/* Writes `block`, and empties it. */
tally_status run_write_block(struct database *db, const struct run *run, enum block_kind kind,
                             uint64_t number, struct buffer *block);

/* The same, over a block that is there. */
tally_status run_replace_block(struct database *db, const struct run *run, enum block_kind kind,
                               uint64_t number, struct buffer *block);

/* Loads all runs, oldest first. They cover the log from its start, without a gap. */
tally_status run_load_all(struct database *db, run_vector *runs);

/* Reads the newest run, or zeroes if there is none. */
tally_status run_load_newest(struct database *db, struct run *run);

/* Makes a run known, or stores its numbers again, once its blocks are written. */
tally_status run_publish(struct database *db, const struct run *run);

/* Removes the runs with ids from `first` to `last`, and their blocks. */
tally_status run_remove(struct database *db, uint64_t first, uint64_t last);

/* TALLY_DAMAGED, with the remedy. */
tally_status run_damaged(struct database *db, const struct run *run);

#endif
