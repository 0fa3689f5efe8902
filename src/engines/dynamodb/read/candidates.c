#include "engines/dynamodb/read/candidates.h"

#include <stdlib.h>

/* Bounds on one step. The posting blocks are shared out among its terms. */
#define TERMS_PER_STEP 128
#define POSTING_BLOCKS_PER_STEP 2048
#define CANDIDATES_PER_STEP 4096
#define WORK_PER_STEP 65536

/* What the terms of a query may hold together. */
#define MOST_COPY_BYTES (8192 * KIB)

static const struct posting *posting_at(const struct candidates *candidates,
                                        const struct posting_cursor *cursor, size_t index)
{
    const struct term_pager *term = &candidates->terms[cursor - candidates->intersection.cursors];
    assert(index < term->postings.count);
    return &term->postings.items[index];
}

/* A posting has its event's type as a fingerprint, so types' posting blocks are not fetched. */
static bool admits_type(void *candidates, const struct posting_cursor *cursor, size_t index,
                        const tally_query_item *item)
{
    if (item->type_count == 0 || item->type_count > WRITE_SET_MAX_FINGERPRINTS) {
        return true;
    }
    uint16_t fingerprint = posting_at(candidates, cursor, index)->type;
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

tally_status candidates_open(struct candidates *candidates, const struct scan_range *range,
                             const tally_query *query, struct call *call)
{
    struct intersection *intersection = &candidates->intersection;
    struct position_range bounds = {.after = range->after, .through = range->head};
    intersection->context = candidates;
    if (!intersection_open(intersection, query, bounds, range->backwards, &policy)) {
        return call_no_memory(call);
    }
    size_t count = intersection->cursor_count;
    candidates->terms = calloc(count, sizeof *candidates->terms);
    if (candidates->terms == NULL) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < count; i++) {
        term_pager_init(&candidates->terms[i], range, &intersection->cursors[i],
                        POSTING_BLOCKS_PER_STEP / LESSER(count, TERMS_PER_STEP),
                        MOST_COPY_BYTES / count);
    }
    return TALLY_OK;
}

void candidates_list_due(struct candidates *candidates, const struct scan_range *range,
                         pager_vector *pagers)
{
    struct intersection *intersection = &candidates->intersection;
    struct posting_cursor *due[TERMS_PER_STEP];
    size_t count = intersection_due(intersection, due, TERMS_PER_STEP);
    for (size_t i = 0; i < count; i++) {
        struct pager *pager = term_pager_next(&candidates->terms[due[i] - intersection->cursors],
                                              range, intersection_lacking(intersection, due[i]));
        if (pager != NULL) {
            vector_push(pagers, pager);
        }
    }
}

/* Takes what the postings at hand give. Each has its room before it is found, so that none is lost
 * for lack of memory. */
static enum intersection_step gather(struct candidates *candidates, posting_vector *postings)
{
    struct intersection *intersection = &candidates->intersection;
    int64_t work = WORK_PER_STEP;
    while (postings->count < CANDIDATES_PER_STEP && vector_reserve(postings, 1)) {
        enum intersection_step step = intersection_next(intersection, &work);
        if (step != INTERSECTION_CANDIDATE) {
            candidates->ended = step == INTERSECTION_ENDED;
            return step;
        }
        const struct posting *posting =
            posting_at(candidates, intersection->cursor, intersection->index);
        assert(posting->position == intersection->candidate);
        postings->items[postings->count++] = *posting;
    }
    return INTERSECTION_PAUSED;
}

tally_status candidates_step(struct candidates *candidates, const struct scan_range *range,
                             posting_vector *postings, struct call *call)
{
    if (gather(candidates, postings) == INTERSECTION_NEEDS_POSTINGS && postings->count == 0) {
        pager_vector pagers = {0};
        candidates_list_due(candidates, range, &pagers);
        tally_status status = pager_turn_listed(&range->db->client, &pagers, call);
        struct intersection *intersection = &candidates->intersection;
        struct posting_cursor *due[TERMS_PER_STEP];
        size_t count = intersection_due(intersection, due, TERMS_PER_STEP);
        for (size_t i = 0; i < count && status == TALLY_OK; i++) {
            status = term_pager_take(&candidates->terms[due[i] - intersection->cursors], range,
                                     intersection, due[i], call);
        }
        if (status != TALLY_OK) {
            return status;
        }
        gather(candidates, postings);
    }
    return postings->failed && postings->count == 0 ? call_no_memory(call) : TALLY_OK;
}

void candidates_free(struct candidates *candidates)
{
    for (size_t i = 0; candidates->terms != NULL && i < candidates->intersection.cursor_count;
         i++) {
        term_pager_free(&candidates->terms[i]);
    }
    free(candidates->terms);
    intersection_free(&candidates->intersection);
    *candidates = (struct candidates){0};
}
