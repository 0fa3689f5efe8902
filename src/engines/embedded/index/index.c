#include "engines/embedded/index/index.h"

#include "engines/embedded/index/build.h"

/* No commit leaves a tail that has reached any of these. */
#define TAIL_EVENTS 8192
#define TAIL_POSTINGS 65536
#define TAIL_BYTES (4 * MIB)

/* The tail's bound in sixteenths of those. A handle that closes leaves a shorter one, for the sake
 * of whoever opens next. Within a transaction it is longer, since fewer runs mean less merging. */
enum tail_bound { TAIL_AT_CLOSE = 1, TAIL_AT_COMMIT = 16, TAIL_IN_TRANSACTION = 256 };

/* Runs are merged about this many at a time, but to no more than the cap: a merge holds up writers
 * for as long as it takes. */
#define MERGE_FAN_IN 4
#define MERGE_CAP_POSTINGS (UINT64_C(16) << 20)

tally_status index_empty(struct database *db)
{
    return database_script(db, "DELETE FROM runs; DELETE FROM run_filters;"
                               "DELETE FROM run_buckets; DELETE FROM run_segments");
}

static struct run newest_run(const struct index *index)
{
    size_t count = index->runs.count;
    return count == 0 ? (struct run){0} : index->runs.items[count - 1];
}

static void start_tail(struct index *index)
{
    postings_clear(&index->tail);
    index->tail_after = index->tail_through = newest_run(index).through;
    index->tail_events = 0;
    index->tail_bytes = 0;
}

void index_invalidate(struct index *index)
{
    index->runs_are_current = false;
}

void index_forget(struct index *index)
{
    vector_clear(&index->runs);
    start_tail(index);
    index_invalidate(index);
}

/* By invariant 2, the newest run tells whether any has changed. */
static tally_status refresh_runs(struct index *index)
{
    struct database *db = index->log->db;
    struct run stored;
    tally_status status = run_load_newest(db, &stored);
    struct run known = newest_run(index);
    if (status == TALLY_OK && (stored.id != known.id || stored.salt != known.salt)) {
        status = run_load_all(db, &index->runs);
        start_tail(index);
    }
    if (status == TALLY_OK && index->tail_after > index->log->head) {
        status = run_damaged(db, &(struct run){.after = index->log->head});
    }
    index->runs_are_current = status == TALLY_OK;
    return status;
}

/* The oldest run that is small beside those after it, or the newest if there is none. */
static size_t first_to_merge(const struct index *index)
{
    const struct run *runs = index->runs.items;
    size_t first = index->runs.count - 1;
    uint64_t newer = runs[first].postings;
    for (size_t i = first; i-- > 0 && newer + runs[i].postings <= MERGE_CAP_POSTINGS;) {
        if (runs[i].postings * (MERGE_FAN_IN - 1) <= newer + newer / 8) {
            first = i;
        }
        newer += runs[i].postings;
    }
    return first;
}

static tally_status merge_if_due(struct index *index)
{
    size_t first = first_to_merge(index);
    size_t count = index->runs.count - first;
    if (count == 1) {
        return TALLY_OK;
    }
    const struct run *sources = &index->runs.items[first];
    const struct run *newest = &sources[count - 1];
    struct run merged = {.id = newest->id + 1, .after = sources->after, .through = newest->through};
    tally_status status = build_by_merging(index->log->db, sources, count, &merged);
    if (status == TALLY_OK) {
        status = run_remove(index->log->db, sources->id, newest->id);
    }
    index->runs.items[first] = merged;
    index->runs.count = first + 1;
    return status;
}

static bool tail_is_over(const struct index *index, size_t bound)
{
    return index->tail_events * TAIL_AT_COMMIT >= bound * TAIL_EVENTS ||
           index->tail_bytes * TAIL_AT_COMMIT >= bound * TAIL_BYTES ||
           index->tail.total * TAIL_AT_COMMIT >= bound * TAIL_POSTINGS;
}

static tally_status store_tail_if_over(struct index *index, enum tail_bound bound)
{
    if (!tail_is_over(index, bound)) {
        return TALLY_OK;
    }
    assert(index->tail_after == newest_run(index).through); /* invariant 1 */
    struct database *db = index->log->db;
    struct run run = {
        .id = newest_run(index).id + 1, .after = index->tail_after, .through = index->tail_through};
    tally_status status = build_from_postings(db, &index->tail, &run);
    if (status != TALLY_OK) {
        return status;
    }
    vector_push(&index->runs, run);
    if (index->runs.failed) {
        return call_no_memory(db->call);
    }
    if (index->tail_events > 2 * TAIL_EVENTS) {
        postings_free(&index->tail);
    }
    start_tail(index);
    return merge_if_due(index);
}

static tally_status add_to_tail(void *context, const struct record *record, uint64_t position,
                                bool *enough)
{
    struct index *index = context;
    assert(position > index->tail_through); /* invariant 1 */
    if (!postings_add_record(&index->tail, record, position)) {
        return call_no_memory(index->log->db->call);
    }
    index->tail_through = position;
    index->tail_events++;
    index->tail_bytes += record->encoded.size;
    return TALLY_OK;
}

tally_status index_add(struct index *index, const struct record *record, uint64_t position)
{
    tally_status status = add_to_tail(index, record, position, NULL);
    return status == TALLY_OK ? store_tail_if_over(index, TAIL_IN_TRANSACTION) : status;
}

static tally_status add_as_writer(void *context, const struct record *record, uint64_t position,
                                  bool *enough)
{
    return index_add(context, record, position);
}

tally_status index_catch_up(struct index *index, uint64_t through, bool writing)
{
    tally_status status = index->runs_are_current ? TALLY_OK : refresh_runs(index);
    if (status == TALLY_OK && index->tail_through < through) {
        struct visitor visitor = {.visit = writing ? add_as_writer : add_to_tail, .context = index};
        status = log_walk(
            index->log, (struct range){.after = index->tail_through, .through = through}, &visitor);
        index->tail_through = through;
    }
    if (status != TALLY_OK) {
        index_forget(index);
    }
    return status;
}

tally_status index_bound_tail(struct index *index)
{
    return index->runs_are_current ? store_tail_if_over(index, TAIL_AT_COMMIT) : TALLY_OK;
}

bool index_needs_flush(const struct index *index)
{
    return tail_is_over(index, TAIL_AT_CLOSE);
}

tally_status index_flush_tail(struct index *index)
{
    tally_status status = index_catch_up(index, index->log->head, true);
    return status == TALLY_OK ? store_tail_if_over(index, TAIL_AT_CLOSE) : status;
}

void index_free(struct index *index)
{
    vector_free(&index->runs);
    postings_free(&index->tail);
}
