#include "engines/dynamodb/read/iterator.h"

#include <stdlib.h>

#include "query/deadline.h"
#include "query/match.h"

#define MOST_UNITS_LOADED (MOST_BYTES_LOADED / READ_UNIT_BYTES)

struct bucket_scan {
    struct buckets buckets;
    struct missing missing;
    uint64_t accounted; /* the rank up to which each position has an event or seems unused */
    uint64_t last_gap;  /* the lowest position of the latest gap, or 0 */
};

tally_status iterator_open(struct iterator *iter, const struct scan_range *range,
                           const tally_query *query, const struct sequencer_state *sequencer,
                           struct call *call)
{
    *iter = (struct iterator){
        .range = *range,
        .query = *query,
        .chunk_set = {.client = &range->db->client, .generation = range->generation},
    };
    iter->range.overflow_through = sequencer->overflow_through;
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct reservation *open = &sequencer->reservations[i];
        if (open->ranges == 0) {
            iter->open[iter->open_count++] = (struct position_range){
                .after = open->first - 1, .through = reservation_last(open)};
        }
    }
    if (scan_range_length(range) == 0) {
        iter->candidates.ended = true;
        return TALLY_OK;
    }
    if (!plan_prefers_scan(query, scan_range_length(range))) {
        return candidates_open(&iter->candidates, &iter->range, &iter->query, call);
    }
    iter->bucket_scan = calloc(1, sizeof *iter->bucket_scan);
    return iter->bucket_scan == NULL ? call_no_memory(call) : TALLY_OK;
}

static bool source_at_end(const struct iterator *iter)
{
    return iter->bucket_scan != NULL ? buckets_at_end(&iter->bucket_scan->buckets, &iter->range)
                                     : iter->candidates.ended;
}

/* Replaces the queue, which is used up, with the next postings, perhaps none. */
static tally_status refill(struct iterator *iter, struct call *call)
{
    vector_clear(&iter->queue);
    tally_status status =
        iter->bucket_scan != NULL
            ? buckets_step(&iter->bucket_scan->buckets, &iter->range, &iter->chunk_set,
                           &iter->queue, call)
            : candidates_step(&iter->candidates, &iter->range, &iter->queue, call);
    if (status != TALLY_OK) {
        vector_clear(&iter->queue);
    }
    iter->at = 0;
    iter->loaded = iter->bucket_scan != NULL ? iter->queue.count : 0;
    return status;
}

/* A load is for what the limit still allows, and more the more candidates have not matched. */
static size_t end_of_load(const struct iterator *iter)
{
    uint64_t limit = iter->range.limit;
    uint64_t wanted = GREATER(limit - LESSER(limit, iter->yielded), iter->wasted + 1);
    uint64_t units = 0;
    size_t end = iter->at;
    for (; end < iter->queue.count; end++) {
        if (end == iter->at || iter->queue.items[end].chunk != iter->queue.items[end - 1].chunk) {
            if (end - iter->at >= wanted || units >= MOST_UNITS_LOADED) {
                break;
            }
            units += iter->queue.items[end].chunk_units;
        }
    }
    return end;
}

/* Finds which postings are visible, and fetches their chunks. */
static tally_status load(const struct scan_range *range, struct posting *postings, size_t count,
                         struct chunk_set *chunk_set, struct call *call)
{
    txn_status_vector txns = {0};
    for (size_t i = 0; i < count; i++) {
        txn_table_want(&txns, postings[i].txn);
    }
    tally_status status = txn_table_look_up(&range->db->txn_table, &txns, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        postings[i].visible = scan_range_sees(range, &txns, postings[i].txn);
    }
    vector_free(&txns);
    chunk_set_clear(chunk_set);
    return status == TALLY_OK ? chunk_set_fetch(chunk_set, postings, count, call) : status;
}

static tally_status fail_missing(uint64_t position, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED, "the event at position %" PRIu64 " is missing", position);
}

/* For a position that ought to have an event, and has none. */
static tally_status report_missing(const struct iterator *iter, uint64_t position,
                                   struct call *call)
{
    for (size_t i = 0; i < iter->open_count; i++) {
        if (iter->open[i].after < position && position <= iter->open[i].through) {
            return TALLY_OK;
        }
    }
    return fail_missing(position, call);
}

static tally_status load_next(struct iterator *iter, struct call *call)
{
    size_t end = end_of_load(iter);
    tally_status status =
        load(&iter->range, &iter->queue.items[iter->at], end - iter->at, &iter->chunk_set, call);
    iter->loaded = status == TALLY_OK ? end : iter->loaded;
    return status;
}

/* The chunks are fetched again, after their transactions' status: one that was still being written
 * when its bucket was read is there by the time that it has committed. */
static tally_status require_events(const struct iterator *iter, struct posting *postings,
                                   size_t count, struct call *call)
{
    struct chunk_set chunk_set = {.client = iter->chunk_set.client,
                                  .generation = iter->chunk_set.generation};
    tally_status status = load(&iter->range, postings, count, &chunk_set, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        if (postings[i].visible && chunk_set_record(&chunk_set, &postings[i]) == NULL) {
            status = report_missing(iter, postings[i].position, call);
        }
    }
    chunk_set_free(&chunk_set);
    return status;
}

/* In a scan of the buckets, the rank just before the next event, or the last of all. */
static uint64_t end_of_gap(const struct iterator *iter)
{
    return iter->at < iter->queue.count
               ? scan_range_rank(&iter->range, iter->queue.items[iter->at].position) - 1
               : scan_range_length(&iter->range);
}

/* Takes a step towards showing that the gap before the next event hides no lost chunk. */
static tally_status check_gap(struct iterator *iter, struct call *call)
{
    const struct scan_range *range = &iter->range;
    struct bucket_scan *bucket_scan = iter->bucket_scan;
    uint64_t end = end_of_gap(iter);
    struct position_range gap = {
        .after = range->backwards ? range->head - end : range->after + bucket_scan->accounted,
        .through = range->backwards ? range->head - bucket_scan->accounted : range->after + end,
    };
    bucket_scan->last_gap = gap.after + 1;
    tally_status status = TALLY_OK;
    if (missing_is_fenced(&bucket_scan->missing, bucket_scan->last_gap)) {
        status = report_missing(iter, bucket_scan->last_gap, call);
    }
    struct posting *named = NULL;
    size_t count = 0;
    bool done = false;
    if (status == TALLY_OK) {
        status = missing_step(&bucket_scan->missing, range, gap, &named, &count, &done, call);
    }
    if (status == TALLY_OK && count > 0) {
        status = require_events(iter, named, count, call);
    }
    if (status == TALLY_OK) {
        bucket_scan->missing.named_done += count;
        bucket_scan->accounted = done ? end : bucket_scan->accounted;
    }
    return status;
}

/* Passes the next posting, which is loaded, and gives its record if that matches. */
static tally_status examine(struct iterator *iter, const struct record **record, struct call *call)
{
    const struct posting *posting = &iter->queue.items[iter->at];
    const struct record *found =
        posting->visible ? chunk_set_record(&iter->chunk_set, posting) : NULL;
    struct bucket_scan *bucket_scan = iter->bucket_scan;
    if (bucket_scan != NULL && found != NULL) {
        missing_note_chunk(&bucket_scan->missing, chunk_set_chunk(&iter->chunk_set, posting));
    }
    tally_status status = TALLY_OK;
    if (found == NULL && posting->visible) {
        status = report_missing(iter, posting->position, call);
    } else if (bucket_scan != NULL &&
               missing_is_fenced(&bucket_scan->missing, bucket_scan->last_gap)) {
        /* Going backwards, a fence comes after the chunks that it lists. */
        status = report_missing(iter, bucket_scan->last_gap, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    if (bucket_scan != NULL) {
        bucket_scan->accounted = scan_range_rank(&iter->range, posting->position);
    }
    iter->at++;
    *record = found != NULL && query_matches(&iter->query, found) ? found : NULL;
    ++*(*record != NULL ? &iter->yielded : &iter->wasted);
    return TALLY_OK;
}

typedef tally_status fetch_fn(struct iterator *iter, struct call *call);

/* What must be fetched before the next posting can be examined or the scan can end, or NULL. */
static fetch_fn *next_fetch(struct iterator *iter)
{
    if (iter->at == iter->queue.count && !source_at_end(iter)) {
        return refill;
    }
    if (iter->bucket_scan == NULL) {
        return iter->at < iter->queue.count && iter->at == iter->loaded ? load_next : NULL;
    }
    if (iter->at < iter->queue.count) {
        const struct posting *posting = &iter->queue.items[iter->at];
        const struct record *record = chunk_set_record(&iter->chunk_set, posting);
        if (record != NULL) {
            missing_note_type(&iter->bucket_scan->missing, record->type);
        }
    }
    return iter->bucket_scan->accounted < end_of_gap(iter) ? check_gap : NULL;
}

tally_status iterator_next(struct iterator *iter, const struct record **record, uint64_t *position,
                           struct call *call)
{
    *record = NULL;
    tally_status status = TALLY_OK;
    int64_t deadline_us = 0;
    while (status == TALLY_OK && *record == NULL) {
        fetch_fn *fetch = next_fetch(iter);
        if (fetch != NULL) {
            status = search_may_continue(call, &deadline_us);
            status = status == TALLY_OK ? fetch(iter, call) : status;
        } else if (iter->at < iter->queue.count) {
            status = examine(iter, record, call);
        } else {
            break;
        }
    }
    *position = *record == NULL ? 0 : iter->queue.items[iter->at - 1].position;
    return status;
}

/* Whoever asks for one chunk will ask for the next. So the rest of the queue loses its copies too,
 * and is loaded again with many chunks to a request. */
tally_status iterator_chunk(struct iterator *iter, const struct loaded_chunk **chunk,
                            struct call *call)
{
    struct posting *lent = &iter->queue.items[iter->at - 1];
    tally_status status = TALLY_OK;
    if (lent->copy.size > 0) {
        for (size_t i = iter->at - 1; i < iter->queue.count; i++) {
            iter->queue.items[i].copy = (struct slice){0};
        }
        iter->loaded = iter->at;
        vector_clear(&iter->chunk_set.copies); /* the lent record stays in the arena */
        status = chunk_set_fetch(&iter->chunk_set, lent, 1, call);
    }
    *chunk = chunk_set_chunk(&iter->chunk_set, lent);
    return status == TALLY_OK && chunk_set_record(&iter->chunk_set, lent) == NULL
               ? fail_missing(lent->position, call)
               : status;
}

/* The first candidate nearly always matches. So these are loaded together, as far as they have
 * committed, and only one whose first does not match goes on alone. */
tally_status iterator_firsts(struct iterator *iters, size_t count, uint64_t *positions,
                             struct call *call)
{
    struct scan_range committed = iters[0].range;
    committed.own = 0;
    struct chunk_set chunk_set = {.client = iters[0].chunk_set.client,
                                  .generation = committed.generation};
    posting_vector firsts = {0};
    pager_vector pagers = {0};
    for (size_t i = 0; i < count; i++) {
        candidates_list_due(&iters[i].candidates, &iters[i].range, &pagers);
    }
    tally_status status = pager_turn_listed(chunk_set.client, &pagers, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = source_at_end(&iters[i]) ? TALLY_OK : refill(&iters[i], call);
        if (iters[i].loaded < iters[i].queue.count) {
            vector_push(&firsts, iters[i].queue.items[0]);
        }
    }
    status = firsts.failed ? call_no_memory(call) : status;
    if (status == TALLY_OK && firsts.count > 0) {
        status = load(&committed, firsts.items, firsts.count, &chunk_set, call);
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct posting *first = iters[i].queue.count > 0 ? iters[i].queue.items : NULL;
        const struct record *record = first == NULL ? NULL : chunk_set_record(&chunk_set, first);
        if (record != NULL && query_matches(&iters[i].query, record)) {
            positions[i] = first->position;
        } else {
            status = iterator_next(&iters[i], &record, &positions[i], call);
        }
    }
    vector_free(&firsts);
    chunk_set_free(&chunk_set);
    return status;
}

void iterator_free(struct iterator *iter)
{
    if (iter->bucket_scan != NULL) {
        buckets_free(&iter->bucket_scan->buckets, &iter->range);
        missing_free(&iter->bucket_scan->missing);
        free(iter->bucket_scan);
    }
    candidates_free(&iter->candidates);
    vector_free(&iter->queue);
    chunk_set_free(&iter->chunk_set);
}
