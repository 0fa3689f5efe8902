#include "dynamodb/walk.h"

#include <stdlib.h>

#include "core/query.h"

/* The most that one load puts on the shelf, in read units: 2 MiB. */
#define MOST_UNITS_LOADED 512

tally_status walk_open(struct walk *walk, const struct stretch *stretch, const tally_query *query,
                       const struct snapshot *snapshot, struct call *call)
{
    *walk = (struct walk){*stretch, *query, .shelf = {&stretch->db->client, stretch->generation}};
    for (size_t i = 0; i < snapshot->count; i++) {
        if (snapshot->entries[i].ranges == 0) {
            walk->open[walk->open_count][0] = snapshot->entries[i].first;
            walk->open[walk->open_count++][1] = entry_last(&snapshot->entries[i]);
        }
    }
    if (stretch_length(stretch) == 0) {
        return TALLY_OK;
    }
    if (query->item_count > 0) {
        return nominees_open(&walk->nominees, stretch, query, call);
    }
    walk->buckets = calloc(1, sizeof *walk->buckets);
    return walk->buckets == NULL ? call_no_memory(call) : TALLY_OK;
}

static size_t queued(const struct walk *walk)
{
    return LENGTH_OF(walk->queue, struct posting);
}

static struct posting *posting_at(const struct walk *walk, size_t index)
{
    return &ARRAY_OF(walk->queue, struct posting)[index];
}

static bool source_at_end(const struct walk *walk)
{
    return walk->buckets != NULL ? buckets_at_end(walk->buckets, &walk->stretch)
                                 : walk->nominees.frontier == stretch_length(&walk->stretch);
}

/* Leaves something in the queue, unless the walk is at its end. */
static tally_status refill(struct walk *walk, struct call *call)
{
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && walk->at == queued(walk) && !source_at_end(walk)) {
        buffer_clear(&walk->queue);
        status = walk->buckets != NULL
                     ? buckets_step(walk->buckets, &walk->stretch, &walk->shelf, &walk->queue, call)
                     : nominees_step(&walk->nominees, &walk->stretch, &walk->queue, call);
        if (status != TALLY_OK) {
            buffer_clear(&walk->queue);
        }
        walk->at = 0;
        walk->loaded = walk->buckets != NULL ? queued(walk) : 0;
    }
    return status;
}

/* A load is for what the limit still allows, and more the more nominees have come to nothing. */
static size_t end_of_load(const struct walk *walk)
{
    uint64_t limit = walk->stretch.limit;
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

/* Chooses the postings that count, and puts their chunks on the shelf. */
static tally_status load(const struct stretch *stretch, struct posting *postings, size_t count,
                         struct shelf *shelf, struct call *call)
{
    struct fates fates = {0};
    for (size_t i = 0; i < count; i++) {
        ledger_want(&fates, postings[i].txn);
    }
    tally_status status = ledger_look_up(&stretch->db->ledger, &fates, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        postings[i].chosen = stretch_counts(stretch, &fates, postings[i].txn);
    }
    buffer_free(&fates.list);
    shelf_clear(shelf);
    return status == TALLY_OK ? shelf_fetch(shelf, postings, count, call) : status;
}

static bool was_open(const struct walk *walk, uint64_t position)
{
    for (size_t i = 0; i < walk->open_count; i++) {
        if (walk->open[i][0] <= position && position <= walk->open[i][1]) {
            return true;
        }
    }
    return false;
}

/* Passes the next posting, and gives its record if that matches. */
static tally_status examine(struct walk *walk, const struct record **record, struct call *call)
{
    if (walk->at == walk->loaded) {
        size_t end = end_of_load(walk);
        tally_status status =
            load(&walk->stretch, posting_at(walk, walk->at), end - walk->at, &walk->shelf, call);
        if (status != TALLY_OK) {
            return status;
        }
        walk->loaded = end;
    }
    const struct posting *posting = posting_at(walk, walk->at);
    const struct record *found = posting->chosen ? shelf_record(&walk->shelf, posting) : NULL;
    if (found == NULL && posting->chosen && !was_open(walk, posting->position)) {
        return call_fail(call, TALLY_DAMAGED, "the event at position %" PRIu64 " is missing",
                         posting->position);
    }
    walk->at++;
    *record = found != NULL && query_matches(&walk->query, found) ? found : NULL;
    ++*(*record != NULL ? &walk->yielded : &walk->wasted);
    return TALLY_OK;
}

tally_status walk_next(struct walk *walk, const struct record **record, uint64_t *position,
                       struct call *call)
{
    *record = NULL;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && *record == NULL) {
        status = refill(walk, call);
        if (status != TALLY_OK || walk->at == queued(walk)) {
            break;
        }
        status = examine(walk, record, call);
    }
    *position = *record == NULL ? 0 : posting_at(walk, walk->at - 1)->position;
    return status;
}

/* Finds the first nominee of each walk that has any, fetching their first pages together. */
static tally_status nominate_firsts(struct walk *walks, size_t count, struct buffer *firsts,
                                    struct call *call)
{
    struct buffer pagers = {0};
    for (size_t i = 0; i < count; i++) {
        nominees_list_due(&walks[i].nominees, &pagers);
    }
    tally_status status = pager_turn_listed(walks[0].shelf.client, &pagers, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = refill(&walks[i], call);
        if (walks[i].loaded < queued(&walks[i])) {
            buffer_put(firsts, posting_at(&walks[i], 0), sizeof(struct posting));
        }
    }
    return firsts->failed ? call_no_memory(call) : status;
}

/* The first nominee nearly always matches. So these are loaded together, as far as they have
 * committed, and only a walk whose first does not match goes on alone. */
tally_status walk_firsts(struct walk *walks, size_t count, uint64_t *positions, struct call *call)
{
    struct stretch committed = walks[0].stretch;
    committed.own = 0;
    struct shelf shelf = {walks[0].shelf.client, committed.generation};
    struct buffer firsts = {0};
    tally_status status = nominate_firsts(walks, count, &firsts, call);
    if (status == TALLY_OK && firsts.size > 0) {
        status = load(&committed, ARRAY_OF(firsts, struct posting),
                      LENGTH_OF(firsts, struct posting), &shelf, call);
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct posting *first = queued(&walks[i]) > 0 ? posting_at(&walks[i], 0) : NULL;
        const struct record *record = first == NULL ? NULL : shelf_record(&shelf, first);
        if (record != NULL && query_matches(&walks[i].query, record)) {
            positions[i] = first->position;
        } else {
            status = walk_next(&walks[i], &record, &positions[i], call);
        }
    }
    buffer_free(&firsts);
    shelf_free(&shelf);
    return status;
}

void walk_free(struct walk *walk)
{
    if (walk->buckets != NULL) {
        buckets_free(walk->buckets);
        free(walk->buckets);
    }
    nominees_free(&walk->nominees);
    buffer_free(&walk->queue);
    shelf_free(&walk->shelf);
}
