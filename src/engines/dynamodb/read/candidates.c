#include "engines/dynamodb/read/candidates.h"

#include <stdlib.h>

/* Bounds on one step. The posting blocks are shared out among its terms. */
#define TERMS_PER_STEP 128
#define POSTING_BLOCKS_PER_STEP 2048
#define CANDIDATES_PER_STEP 4096
#define WORK_PER_STEP 65536

/* What the terms of a query may hold together. */
#define MOST_COPY_BYTES (8192 * KIB)

static const struct posting *posting_at(const struct block_search *search,
                                        const struct posting_cursor *cursor, size_t index)
{
    const struct term_pager *term = &search->terms[cursor - search->intersection.cursors];
    assert(index < term->postings.count);
    return &term->postings.items[index];
}

/* A posting has its event's type as a fingerprint, so types' posting blocks are not fetched. */
static bool admits_type(void *search, const struct posting_cursor *cursor, size_t index,
                        const tally_query_item *item)
{
    if (item->type_count == 0 || item->type_count > WRITE_SET_MAX_FINGERPRINTS) {
        return true;
    }
    uint16_t fingerprint = posting_at(search, cursor, index)->type;
    for (size_t i = 0; i < item->type_count; i++) {
        if (write_set_fingerprint(term_of_type(item->types[i])) == fingerprint) {
            return true;
        }
    }
    return false;
}

/* A posting block costs about a sixteenth as much to read as a chunk. */
static const struct fetch_policy policy = {
    .most_density_ratio = 16,
    .batches = true,
    .admits = admits_type,
};

static tally_status search_open(struct block_search *search, const struct scan_range *range,
                                enum item_kind kind, const tally_query *query, struct call *call)
{
    struct intersection *intersection = &search->intersection;
    struct position_range bounds = {.after = range->after, .through = range->head};
    intersection->context = search;
    if (!intersection_open(intersection, query, bounds, range->backwards, &policy)) {
        return call_no_memory(call);
    }
    size_t count = intersection->cursor_count;
    search->terms = calloc(count, sizeof *search->terms);
    if (search->terms == NULL) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < count; i++) {
        term_pager_init(&search->terms[i], range, kind, &intersection->cursors[i],
                        POSTING_BLOCKS_PER_STEP / LESSER(count, TERMS_PER_STEP),
                        MOST_COPY_BYTES / count);
    }
    return TALLY_OK;
}

static void search_list_due(struct block_search *search, const struct scan_range *range,
                            pager_vector *pagers)
{
    struct intersection *intersection = &search->intersection;
    struct posting_cursor *due[TERMS_PER_STEP];
    size_t count = intersection_due(intersection, due, TERMS_PER_STEP);
    for (size_t i = 0; i < count; i++) {
        struct pager *pager = term_pager_next(&search->terms[due[i] - intersection->cursors], range,
                                              intersection_lacking(intersection, due[i]));
        if (pager != NULL) {
            vector_push(pagers, pager);
        }
    }
}

/* Takes what the postings at hand give. Each has its room before it is found, so that none is lost
 * for lack of memory. */
static enum intersection_step gather(struct block_search *search, posting_vector *postings)
{
    struct intersection *intersection = &search->intersection;
    int64_t work = WORK_PER_STEP;
    while (postings->count < CANDIDATES_PER_STEP && vector_reserve(postings, 1)) {
        enum intersection_step step = intersection_next(intersection, &work);
        if (step != INTERSECTION_CANDIDATE) {
            search->ended = step == INTERSECTION_ENDED;
            return step;
        }
        const struct posting *posting =
            posting_at(search, intersection->cursor, intersection->index);
        assert(posting->position == intersection->candidate);
        postings->items[postings->count++] = *posting;
    }
    return INTERSECTION_PAUSED;
}

static tally_status search_step(struct block_search *search, const struct scan_range *range,
                                posting_vector *postings, struct call *call)
{
    if (gather(search, postings) == INTERSECTION_NEEDS_POSTINGS && postings->count == 0) {
        pager_vector pagers = {0};
        search_list_due(search, range, &pagers);
        tally_status status = pager_turn_listed(&range->db->client, &pagers, call);
        struct intersection *intersection = &search->intersection;
        struct posting_cursor *due[TERMS_PER_STEP];
        size_t count = intersection_due(intersection, due, TERMS_PER_STEP);
        for (size_t i = 0; i < count && status == TALLY_OK; i++) {
            status = term_pager_take(&search->terms[due[i] - intersection->cursors], range,
                                     intersection, due[i], call);
        }
        if (status != TALLY_OK) {
            return status;
        }
        gather(search, postings);
    }
    return postings->failed && postings->count == 0 ? call_no_memory(call) : TALLY_OK;
}

tally_status candidates_open(struct candidates *candidates, const struct scan_range *range,
                             const tally_query *query, struct call *call)
{
    candidates->search_count = 1;
    tally_status status = search_open(candidates->searches, range, ITEM_POSTING_BLOCK, query, call);
    for (size_t i = 0; i < query->item_count && range->after < range->overflow_through; i++) {
        if (query->items[i].tag_count == 0) {
            vector_push(&candidates->by_type, query->items[i]);
        }
    }
    if (status == TALLY_OK && candidates->by_type.failed) {
        status = call_no_memory(call);
    }
    if (status != TALLY_OK || candidates->by_type.count == 0) {
        return status;
    }
    candidates->overflow_query =
        (tally_query){.items = candidates->by_type.items, .item_count = candidates->by_type.count};
    return search_open(&candidates->searches[candidates->search_count++], range,
                       ITEM_OVERFLOW_BLOCK, &candidates->overflow_query, call);
}

/* Its next posting, or NULL. */
static const struct posting *peek(const struct block_search *search)
{
    return search->taken < search->found.count ? &search->found.items[search->taken] : NULL;
}

static bool needs_step(const struct block_search *search)
{
    return peek(search) == NULL && !search->ended;
}

void candidates_list_due(struct candidates *candidates, const struct scan_range *range,
                         pager_vector *pagers)
{
    for (size_t i = 0; i < candidates->search_count; i++) {
        if (needs_step(&candidates->searches[i])) {
            search_list_due(&candidates->searches[i], range, pagers);
        }
    }
}

/* Goes on while each search shows its next posting, or has none. Both may name an event, if the
 * query has an item for its tags too; the first search's posting may have a copy. */
static void merge(struct candidates *candidates, const struct scan_range *range,
                  posting_vector *postings)
{
    struct block_search *usual = &candidates->searches[0];
    struct block_search *overflow = &candidates->searches[1];
    while (!needs_step(usual) && !needs_step(overflow)) {
        const struct posting *a = peek(usual);
        const struct posting *b = peek(overflow);
        candidates->ended = a == NULL && b == NULL;
        if (candidates->ended || !vector_reserve(postings, 1)) {
            return;
        }
        uint64_t a_rank = a == NULL ? UINT64_MAX : scan_range_rank(range, a->position);
        uint64_t b_rank = b == NULL ? UINT64_MAX : scan_range_rank(range, b->position);
        postings->items[postings->count++] = b == NULL || (a != NULL && a_rank <= b_rank) ? *a : *b;
        usual->taken += a_rank <= b_rank;
        overflow->taken += b_rank <= a_rank;
    }
}

/* A search takes a step only when all that it found has been given, so its copies last. */
static tally_status step_both(struct candidates *candidates, const struct scan_range *range,
                              posting_vector *postings, struct call *call)
{
    pager_vector pagers = {0};
    candidates_list_due(candidates, range, &pagers);
    tally_status status = pager_turn_listed(&range->db->client, &pagers, call);
    for (size_t i = 0; i < candidates->search_count && status == TALLY_OK; i++) {
        struct block_search *search = &candidates->searches[i];
        if (needs_step(search)) {
            vector_clear(&search->found);
            search->taken = 0;
            status = search_step(search, range, &search->found, call);
        }
    }
    if (status != TALLY_OK) {
        return status;
    }
    merge(candidates, range, postings);
    return postings->failed && postings->count == 0 ? call_no_memory(call) : TALLY_OK;
}

tally_status candidates_step(struct candidates *candidates, const struct scan_range *range,
                             posting_vector *postings, struct call *call)
{
    if (candidates->search_count > 1) {
        return step_both(candidates, range, postings, call);
    }
    tally_status status = search_step(candidates->searches, range, postings, call);
    candidates->ended = candidates->searches->ended;
    return status;
}

void candidates_free(struct candidates *candidates)
{
    for (size_t i = 0; i < candidates->search_count; i++) {
        struct block_search *search = &candidates->searches[i];
        for (size_t t = 0; search->terms != NULL && t < search->intersection.cursor_count; t++) {
            term_pager_free(&search->terms[t]);
        }
        free(search->terms);
        intersection_free(&search->intersection);
        vector_free(&search->found);
    }
    vector_free(&candidates->by_type);
    *candidates = (struct candidates){0};
}
