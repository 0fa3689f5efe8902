#include "engines/dynamodb/read/iterator.h"

#include <stdlib.h>

#include "query/deadline.h"
#include "query/match.h"

/* The most that one load puts on the chunk set, in read units: 2 MiB. */
#define MOST_UNITS_LOADED 512

struct in_order {
    struct buckets buckets;
    struct missing missing;
    uint64_t accounted; /* the rank up to which each position has an event or seems unused */
    uint64_t last_gap;  /* the lowest position of the latest gap, or 0 */
};

tally_status iterator_open(struct iterator *walk, const struct scan_range *range,
                           const tally_query *query, const struct sequencer_state *sequencer,
                           struct call *call)
{
    *walk = (struct iterator){
        .range = *range,
        .query = *query,
        .chunk_set = {.client = &range->db->client, .generation = range->generation},
    };
    for (size_t i = 0; i < sequencer->count; i++) {
        if (sequencer->reservations[i].ranges == 0) {
            walk->open[walk->open_count][0] = sequencer->reservations[i].first;
            walk->open[walk->open_count++][1] = reservation_last(&sequencer->reservations[i]);
        }
    }
    if (scan_range_length(range) == 0) {
        walk->candidates.ended = true;
        return TALLY_OK;
    }
    if (!plan_prefers_scan(query, scan_range_length(range))) {
        return candidates_open(&walk->candidates, range, &walk->query, call);
    }
    walk->in_order = calloc(1, sizeof *walk->in_order);
    return walk->in_order == NULL ? call_no_memory(call) : TALLY_OK;
}

static size_t queued(const struct iterator *walk)
{
    return walk->queue.count;
}

static struct posting *posting_at(const struct iterator *walk, size_t index)
{
    return &walk->queue.items[index];
}

static bool source_at_end(const struct iterator *walk)
{
    return walk->in_order != NULL ? buckets_at_end(&walk->in_order->buckets, &walk->range)
                                  : walk->candidates.ended;
}

/* Replaces the queue, which is used up, with the next postings, perhaps none. */
static tally_status refill(struct iterator *walk, struct call *call)
{
    vector_clear(&walk->queue);
    tally_status status =
        walk->in_order != NULL
            ? buckets_step(&walk->in_order->buckets, &walk->range, &walk->chunk_set, &walk->queue,
                           call)
            : candidates_step(&walk->candidates, &walk->range, &walk->queue, call);
    if (status != TALLY_OK) {
        vector_clear(&walk->queue);
    }
    walk->at = 0;
    walk->loaded = walk->in_order != NULL ? queued(walk) : 0;
    return status;
}

/* A load is for what the limit still allows, and more the more candidates have come to nothing. */
static size_t end_of_load(const struct iterator *walk)
{
    uint64_t limit = walk->range.limit;
    uint64_t wanted = GREATER(limit - LESSER(limit, walk->yielded), walk->wasted + 1);
    uint64_t units = 0;
    size_t end = walk->at;
    for (; end < queued(walk); end++) {
        if (end == walk->at || posting_at(walk, end)->chunk != posting_at(walk, end - 1)->chunk) {
            if (end - walk->at >= wanted || units >= MOST_UNITS_LOADED) {
                break;
            }
            units += posting_at(walk, end)->chunk_units;
        }
    }
    return end;
}

/* Chooses the postings that count, and puts their chunks on the chunk set. */
static tally_status load(const struct scan_range *range, struct posting *postings, size_t count,
                         struct chunk_set *chunk_set, struct call *call)
{
    txn_status_vector txn_statuses = {0};
    for (size_t i = 0; i < count; i++) {
        txn_table_want(&txn_statuses, postings[i].txn);
    }
    tally_status status = txn_table_look_up(&range->db->txn_table, &txn_statuses, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        postings[i].chosen = scan_range_counts(range, &txn_statuses, postings[i].txn);
    }
    vector_free(&txn_statuses);
    chunk_set_clear(chunk_set);
    return status == TALLY_OK ? chunk_set_fetch(chunk_set, postings, count, call) : status;
}

static bool was_open(const struct iterator *walk, uint64_t position)
{
    for (size_t i = 0; i < walk->open_count; i++) {
        if (walk->open[i][0] <= position && position <= walk->open[i][1]) {
            return true;
        }
    }
    return false;
}

/* For a position that ought to have an event, and has none. */
static tally_status report_missing(const struct iterator *walk, uint64_t position,
                                   struct call *call)
{
    return was_open(walk, position)
               ? TALLY_OK
               : call_fail(call, TALLY_DAMAGED, "the event at position %" PRIu64 " is missing",
                           position);
}

static tally_status load_next(struct iterator *walk, struct call *call)
{
    size_t end = end_of_load(walk);
    tally_status status =
        load(&walk->range, posting_at(walk, walk->at), end - walk->at, &walk->chunk_set, call);
    walk->loaded = status == TALLY_OK ? end : walk->loaded;
    return status;
}

/* The chunks are fetched again, after their transactions' records: one that was still being written
 * when its bucket was read is there by the time that it has committed. */
static tally_status require_events(const struct iterator *walk, struct posting *postings,
                                   size_t count, struct call *call)
{
    struct chunk_set chunk_set = {.client = walk->chunk_set.client,
                                  .generation = walk->chunk_set.generation};
    tally_status status = load(&walk->range, postings, count, &chunk_set, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        if (postings[i].chosen && chunk_set_record(&chunk_set, &postings[i]) == NULL) {
            status = report_missing(walk, postings[i].position, call);
        }
    }
    chunk_set_free(&chunk_set);
    return status;
}

/* In a walk through the buckets, the rank just before the next event, or the last of all. */
static uint64_t end_of_gap(const struct iterator *walk)
{
    return walk->at < queued(walk)
               ? scan_range_rank(&walk->range, posting_at(walk, walk->at)->position) - 1
               : scan_range_length(&walk->range);
}

/* Takes a step towards showing that the gap before the next event hides no lost chunk. */
static tally_status check_gap(struct iterator *walk, struct call *call)
{
    const struct scan_range *range = &walk->range;
    struct in_order *in_order = walk->in_order;
    uint64_t end = end_of_gap(walk);
    struct position_range gap = {
        .after = range->backwards ? range->head - end : range->after + in_order->accounted,
        .through = range->backwards ? range->head - in_order->accounted : range->after + end,
    };
    in_order->last_gap = gap.after + 1;
    tally_status status = TALLY_OK;
    if (missing_is_fenced(&in_order->missing, in_order->last_gap)) {
        status = report_missing(walk, in_order->last_gap, call);
    }
    struct posting *named = NULL;
    size_t count = 0;
    bool done = false;
    if (status == TALLY_OK) {
        status = missing_step(&in_order->missing, range, gap, &named, &count, &done, call);
    }
    if (status == TALLY_OK && count > 0) {
        status = require_events(walk, named, count, call);
    }
    if (status == TALLY_OK) {
        missing_pass(&in_order->missing, count);
        in_order->accounted = done ? end : in_order->accounted;
    }
    return status;
}

/* Passes the next posting, which is loaded, and gives its record if that matches. */
static tally_status examine(struct iterator *walk, const struct record **record, struct call *call)
{
    const struct posting *posting = posting_at(walk, walk->at);
    const struct record *found =
        posting->chosen ? chunk_set_record(&walk->chunk_set, posting) : NULL;
    struct in_order *in_order = walk->in_order;
    tally_status status = TALLY_OK;
    if (found == NULL && posting->chosen) {
        status = report_missing(walk, posting->position, call);
    } else if (in_order != NULL && missing_is_fenced(&in_order->missing, in_order->last_gap)) {
        /* Going backwards, a fence comes after the chunks that it lists. */
        status = report_missing(walk, in_order->last_gap, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    if (in_order != NULL) {
        in_order->accounted = scan_range_rank(&walk->range, posting->position);
    }
    walk->at++;
    *record = found != NULL && query_matches(&walk->query, found) ? found : NULL;
    ++*(*record != NULL ? &walk->yielded : &walk->wasted);
    return TALLY_OK;
}

typedef tally_status walk_step_fn(struct iterator *walk, struct call *call);

/* What must be fetched before the next posting can be examined or the walk can end, or NULL. */
static walk_step_fn *next_fetch(struct iterator *walk)
{
    if (walk->at == queued(walk) && !source_at_end(walk)) {
        return refill;
    }
    if (walk->in_order == NULL) {
        return walk->at < queued(walk) && walk->at == walk->loaded ? load_next : NULL;
    }
    if (walk->at < queued(walk)) {
        const struct posting *posting = posting_at(walk, walk->at);
        const struct record *record = chunk_set_record(&walk->chunk_set, posting);
        if (record != NULL) {
            missing_note(&walk->in_order->missing, chunk_set_chunk(&walk->chunk_set, posting),
                         record);
        }
    }
    return walk->in_order->accounted < end_of_gap(walk) ? check_gap : NULL;
}

tally_status iterator_next(struct iterator *walk, const struct record **record, uint64_t *position,
                           struct call *call)
{
    *record = NULL;
    tally_status status = TALLY_OK;
    int64_t deadline_us = 0;
    while (status == TALLY_OK && *record == NULL) {
        walk_step_fn *fetch = next_fetch(walk);
        if (fetch != NULL) {
            status = search_may_continue(call, &deadline_us);
            status = status == TALLY_OK ? fetch(walk, call) : status;
        } else if (walk->at < queued(walk)) {
            status = examine(walk, record, call);
        } else {
            break;
        }
    }
    *position = *record == NULL ? 0 : posting_at(walk, walk->at - 1)->position;
    return status;
}

/* Finds the first candidate of each walk whose first pages have one, fetching those together. */
static tally_status find_firsts(struct iterator *walks, size_t count, posting_vector *firsts,
                                struct call *call)
{
    pager_vector pagers = {0};
    for (size_t i = 0; i < count; i++) {
        candidates_list_due(&walks[i].candidates, &walks[i].range, &pagers);
    }
    tally_status status = pager_turn_listed(walks[0].chunk_set.client, &pagers, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = source_at_end(&walks[i]) ? TALLY_OK : refill(&walks[i], call);
        if (walks[i].loaded < queued(&walks[i])) {
            vector_push(firsts, *posting_at(&walks[i], 0));
        }
    }
    return firsts->failed ? call_no_memory(call) : status;
}

/* The first candidate nearly always matches. So these are loaded together, as far as they have
 * committed, and only a walk whose first does not match goes on alone. */
tally_status iterator_firsts(struct iterator *walks, size_t count, uint64_t *positions,
                             struct call *call)
{
    struct scan_range committed = walks[0].range;
    committed.own = 0;
    struct chunk_set chunk_set = {.client = walks[0].chunk_set.client,
                                  .generation = committed.generation};
    posting_vector firsts = {0};
    tally_status status = find_firsts(walks, count, &firsts, call);
    if (status == TALLY_OK && firsts.count > 0) {
        status = load(&committed, firsts.items, firsts.count, &chunk_set, call);
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct posting *first = queued(&walks[i]) > 0 ? posting_at(&walks[i], 0) : NULL;
        const struct record *record = first == NULL ? NULL : chunk_set_record(&chunk_set, first);
        if (record != NULL && query_matches(&walks[i].query, record)) {
            positions[i] = first->position;
        } else {
            status = iterator_next(&walks[i], &record, &positions[i], call);
        }
    }
    vector_free(&firsts);
    chunk_set_free(&chunk_set);
    return status;
}

void iterator_free(struct iterator *walk)
{
    if (walk->in_order != NULL) {
        buckets_free(&walk->in_order->buckets);
        missing_free(&walk->in_order->missing);
        free(walk->in_order);
    }
    candidates_free(&walk->candidates);
    vector_free(&walk->queue);
    chunk_set_free(&walk->chunk_set);
}
