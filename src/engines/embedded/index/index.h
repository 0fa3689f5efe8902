/* The index, as one connection sees it: stored runs for the old part of the log, and postings in
 * memory for the tail above them. It says nothing that the log does not, and can be made anew.
 *
 * An ordinary commit writes only the log. The one that takes the tail past its bound also turns it
 * into a run, and perhaps merges runs. Every handle, in any process, reads the tail from the
 * log for itself (its readers together: shared_tail.h), so the bound is what keeps opening a store
 * cheap.
 *
 * 1. The runs and then the tail cover the log from its start, in order and without a gap.
 * 2. Every change to the stored runs ends with a new one, so the newest identifies them all; or
 *    it is an erasure's, after which each connection forgets its index. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_INDEX_H
#define TALLY_ENGINES_EMBEDDED_INDEX_INDEX_H

#include "engines/embedded/index/run.h"
#include "engines/embedded/log/log.h"
#include "query/postings.h"

/* Starts zeroed but for the first two fields. */
struct index {
    struct log *log;
    struct cache_view cache;

    run_vector runs; /* oldest first */
    struct postings tail;
    uint64_t tail_after;
    uint64_t tail_through;

    /* Private. */
    size_t tail_events;
    size_t tail_bytes;
    bool runs_are_current;
};

/* Removes every run. */
tally_status index_empty(struct database *db);

/* Another connection may have changed the runs. */
void index_invalidate(struct index *index);

/* What is in memory may never have been committed. */
void index_forget(struct index *index);

/* Brings the index up to `through`, at most the log's head. A writer may also store runs, so that
 * its memory stays bounded even if the index is lost. */
tally_status index_catch_up(struct index *index, uint64_t through, bool writing);

/* Adds the record that was just added to the log of an index that has caught up. */
tally_status index_add(struct index *index, const struct record *record, uint64_t position);

/* Before a commit: stores the tail if it has passed its bound. */
tally_status index_bound_tail(struct index *index);

/* Whether the tail, as last seen, is longer than a closing handle should leave it. */
bool index_needs_flush(const struct index *index);

/* In a writing transaction: stores the tail if it is that long. */
tally_status index_flush_tail(struct index *index);

void index_free(struct index *index);

#endif
