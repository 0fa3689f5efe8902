#include "engines/dynamodb/read/term_pager.h"

#include <stdlib.h>

/* Posting blocks on the first page. The fewest take one read unit, or two with large copies. */
#define FEWEST_FIRST_POSTING_BLOCKS 8
#define MOST_FIRST_POSTING_BLOCKS 256

/* A page that has this many is big enough. */
#define PLENTY_OF_POSTINGS 4096

void term_pager_init(struct term_pager *term, const struct scan_range *range, enum item_kind kind,
                     const struct posting_cursor *cursor, uint64_t most_per_page,
                     size_t most_copy_bytes)
{
    *term =
        (struct term_pager){.most_per_page = GREATER(most_per_page, FEWEST_FIRST_POSTING_BLOCKS),
                            .most_copy_bytes = most_copy_bytes};
    uint64_t limit =
        LESSER(GREATER(range->limit, FEWEST_FIRST_POSTING_BLOCKS), MOST_FIRST_POSTING_BLOCKS);
    struct address from = {.kind = kind,
                           .generation = range->generation,
                           .major = cursor->term,
                           .minor = range->after + 1};
    term->pagers[range->backwards] =
        pager_of_range(from, range->head, range->backwards, LESSER(limit, term->most_per_page));

    /* A posting block that straddles the head is the first to end above it. */
    from.minor = range->head + 1;
    struct pager *straddler = &term->pagers[!range->backwards];
    *straddler = pager_of_range(from, range->ceiling, false, 0);
    straddler->one_item = true;
}

/* The first that is not spent, or NULL. */
static struct pager *current_pager(struct term_pager *term)
{
    struct pager *pager = &term->pagers[pager_is_spent(&term->pagers[0])];
    return pager_is_spent(pager) ? NULL : pager;
}

struct pager *term_pager_next(struct term_pager *term, const struct scan_range *range,
                              struct position_range lacking)
{
    /* Going backwards, a skip would cost a request for the posting block that straddles it. */
    if (!range->backwards && lacking.after > range->after + term->reach) {
        pager_skip_to(&term->pagers[0], lacking.after + 1);
    }
    return current_pager(term);
}

static tally_status add_posting_block(struct term_pager *term, const struct scan_range *range,
                                      const struct node *node, posting_vector *scratch,
                                      struct call *call)
{
    struct item posting_block;
    vector_clear(scratch);
    tally_status status = bulk_parse_item(node, &posting_block, call);
    if (status == TALLY_OK) {
        status = posting_block_decode(&posting_block, scratch, call);
    }
    size_t count = status == TALLY_OK ? scratch->count : 0;
    for (size_t i = 0; i < count; i++) {
        const struct posting *posting = &scratch->items[range->backwards ? count - 1 - i : i];
        if (!scan_range_holds(range, posting->position)) {
            continue;
        }
        if (scan_range_rank(range, posting->position) <= term->reach) {
            return call_fail(call, TALLY_DAMAGED, "two posting blocks overlap at position %" PRIu64,
                             posting->position);
        }
        term->reach = scan_range_rank(range, posting->position);
        vector_push(&term->postings, *posting);
    }
    return term->postings.failed ? call_no_memory(call) : status;
}

/* Extends the cursor by the postings from index `from` on. */
static bool extend_cursor(const struct term_pager *term, const struct scan_range *range,
                          size_t from, struct intersection *intersection,
                          struct posting_cursor *cursor)
{
    size_t count = term->postings.count - from;
    u64_vector positions = {0};
    for (size_t i = 0; i < count; i++) {
        size_t index = from + (range->backwards ? count - 1 - i : i);
        vector_push(&positions, term->postings.items[index].position);
    }
    uint64_t reach = range->backwards ? range->head + 1 - term->reach : range->after + term->reach;
    bool extended = !positions.failed &&
                    intersection_extend(intersection, cursor, positions.items, count, reach);
    vector_free(&positions);
    return extended;
}

/* Moves the copies into memory of their own. One that finds no room is read from its chunk. */
static void keep_copies(struct term_pager *term)
{
    size_t room = 0;
    for (size_t i = 0; i < term->postings.count; i++) {
        room += term->postings.items[i].copy.size;
    }
    room = LESSER(room, term->most_copy_bytes);
    uint8_t *copies = room == 0 ? NULL : malloc(room);
    size_t used = 0;
    for (size_t i = 0; i < term->postings.count; i++) {
        struct slice *copy = &term->postings.items[i].copy;
        if (copies != NULL && copy->size > 0 && copy->size <= room - used) {
            copy->bytes = memcpy(copies + used, copy->bytes, copy->size);
            used += copy->size;
        } else {
            *copy = (struct slice){0};
        }
    }
    free(term->copies);
    term->copies = copies;
}

tally_status term_pager_take(struct term_pager *term, const struct scan_range *range,
                             struct intersection *intersection, struct posting_cursor *cursor,
                             struct call *call)
{
    struct pager *pager = current_pager(term);
    const uint64_t reach = term->reach;
    const size_t before = term->postings.count;
    posting_vector scratch = {0};
    tally_status status = TALLY_OK;
    const struct node *node = pager == NULL ? NULL : pager_items(pager);
    for (; node != NULL && status == TALLY_OK; node = node->next) {
        status = add_posting_block(term, range, node, &scratch, call);
    }
    if (term->pagers[0].at_end && term->pagers[1].at_end) {
        term->reach = scan_range_length(range);
    }
    if (status == TALLY_OK && !extend_cursor(term, range, before, intersection, cursor)) {
        status = call_no_memory(call);
    }
    vector_free(&scratch);
    if (status != TALLY_OK) {
        term->reach = reach;
        term->postings.count = before;
        term->postings.failed = false;
        return status;
    }
    if (pager != NULL && term->postings.count - before < PLENTY_OF_POSTINGS) {
        pager->limit = LESSER(4 * pager->limit, term->most_per_page);
    }
    if (cursor->count < term->postings.count) {
        struct posting *postings = term->postings.items;
        memmove(postings, postings + term->postings.count - cursor->count,
                cursor->count * sizeof *postings);
        term->postings.count = cursor->count;
    }
    keep_copies(term);
    if (pager != NULL) {
        pager_drop_page(pager);
    }
    return TALLY_OK;
}

void term_pager_free(struct term_pager *term)
{
    pager_free(&term->pagers[0]);
    pager_free(&term->pagers[1]);
    vector_free(&term->postings);
    free(term->copies);
}
