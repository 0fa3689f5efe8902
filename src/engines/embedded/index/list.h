/* Reading a run: the list of positions filed under one term, and a walk over all its terms. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_LIST_H
#define TALLY_ENGINES_EMBEDDED_INDEX_LIST_H

#include "base/arena.h"
#include "engines/embedded/index/filter.h"
#include "engines/embedded/index/run.h"
#include "engines/embedded/log/leaf.h"

/* It may point into itself, so it must not be moved. */
struct list {
    uint64_t count;
    size_t segment_count; /* 0 if the positions are inline */

    /* The loaded positions: all of them, or the segment last loaded. */
    const uint64_t *positions;
    size_t position_count;

    /* Private. */
    const struct run *run;
    struct cache_view cache;
    uint64_t first_segment;
    uint64_t *lasts; /* of each segment */
    uint64_t *segment;
    size_t loaded;
    uint64_t inline_positions[RUN_INLINE_POSITIONS];
};

/* Lends one of the run's filter pages. */
tally_status list_read_filter(struct database *db, const struct run *run, uint64_t number,
                              struct slice *page);

#define LIST_PREFETCHED_RUNS 16

/* cache_prefetch, for what the next two functions need of up to that many runs. */
void list_prefetch(struct cache_view cache, const struct run *const *runs, size_t count,
                   uint64_t term);

/* Whether the run may have the term. */
tally_status list_may_exist(struct database *db, struct cache_view cache, const struct run *run,
                            uint64_t term, bool *may_exist);

/* Opens the term's list, which is empty if the run lacks it. A long one takes from `arena`. */
tally_status list_find(struct database *db, struct cache_view cache, const struct run *run,
                       uint64_t term, struct arena *arena, struct list *list);

/* Takes the next entry off a bucket: its term, and what follows its size. */
struct slice list_take_entry(struct decoder *bucket, uint64_t *term);

tally_status list_load(struct database *db, struct list *list, size_t segment);

/* Loads the next positions from `from` on, in the given direction. If the list has more
 * beyond them, sets `*reach` to the position up to which they are complete. */
tally_status list_load_from(struct database *db, struct list *list, uint64_t from, bool backwards,
                            uint64_t *reach);

/* Starts zeroed but for `run`. */
struct term_walk {
    const struct run *run;
    bool ended;
    uint64_t term;
    struct list list;

    /* Private. */
    uint64_t next_bucket;
    uint64_t terms_seen;
    struct buffer bucket;
    struct decoder rest;
    struct arena arena;
};

/* Moves to the run's next term, in rising order, or sets `ended`. */
tally_status term_walk_next(struct database *db, struct term_walk *walk);
void term_walk_free(struct term_walk *walk);

#endif
