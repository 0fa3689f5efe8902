#include "dynamodb/trail.h"

/* Pointers on the first page. Even the fewest are far below one read unit. */
#define FEWEST_FIRST_POINTERS 8
#define MOST_FIRST_POINTERS 256

/* A page that has this many is big enough. */
#define PLENTY_OF_POSTINGS 4096

void trail_init(struct trail *trail, const struct stretch *stretch, uint64_t term,
                uint64_t most_per_page)
{
    *trail = (struct trail){.term = term,
                            .wanted = true,
                            .most_per_page = GREATER(most_per_page, FEWEST_FIRST_POINTERS)};
    uint64_t limit = LESSER(GREATER(stretch->limit, FEWEST_FIRST_POINTERS), MOST_FIRST_POINTERS);
    struct address from = {ITEM_POINTER, stretch->generation, term, stretch->after + 1};
    trail->pagers[stretch->backwards] = pager_of_range(from, stretch->head, stretch->backwards,
                                                       LESSER(limit, trail->most_per_page));

    /* A pointer that straddles the head is the first to end above it. */
    from.minor = stretch->head + 1;
    struct pager *straddler = &trail->pagers[!stretch->backwards];
    *straddler = pager_of_range(from, stretch->ceiling, false, 0);
    straddler->one_item = true;
}

/* The first that is not spent, or NULL. */
static struct pager *current_pager(struct trail *trail)
{
    struct pager *pager = &trail->pagers[pager_is_spent(&trail->pagers[0])];
    return pager_is_spent(pager) ? NULL : pager;
}

struct pager *trail_due(struct trail *trail)
{
    bool low = LENGTH_OF(trail->postings, struct posting) <= trail->last_page_postings / 2;
    return trail->wanted && low ? current_pager(trail) : NULL;
}

static tally_status add_pointer(struct trail *trail, const struct stretch *stretch,
                                const struct node *node, struct buffer *scratch, struct call *call)
{
    struct item pointer;
    buffer_clear(scratch);
    tally_status status = bulk_parse_item(node, &pointer, call);
    if (status == TALLY_OK) {
        status = pointer_decode(&pointer, scratch, call);
    }
    size_t count = status == TALLY_OK ? LENGTH_OF(*scratch, struct posting) : 0;
    for (size_t i = 0; i < count; i++) {
        const struct posting *posting =
            &ARRAY_OF(*scratch, struct posting)[stretch->backwards ? count - 1 - i : i];
        if (!stretch_holds(stretch, posting->position)) {
            continue;
        }
        if (stretch_rank(stretch, posting->position) <= trail->reach) {
            return call_fail(call, TALLY_DAMAGED, "two pointers overlap at position %" PRIu64,
                             posting->position);
        }
        trail->reach = stretch_rank(stretch, posting->position);
        buffer_put(&trail->postings, posting, sizeof *posting);
    }
    return trail->postings.failed ? call_no_memory(call) : status;
}

static tally_status add_page(struct trail *trail, const struct stretch *stretch,
                             const struct pager *pager, struct call *call)
{
    const uint64_t reach = trail->reach;
    const size_t size = trail->postings.size;
    struct buffer scratch = {0};
    tally_status status = TALLY_OK;
    const struct node *node = pager_items(pager);
    for (; node != NULL && status == TALLY_OK; node = node->next) {
        status = add_pointer(trail, stretch, node, &scratch, call);
    }
    buffer_free(&scratch);
    if (status != TALLY_OK) {
        trail->reach = reach;
        trail->postings.size = size;
        trail->postings.failed = false;
        return status;
    }
    trail->last_page_postings = (trail->postings.size - size) / sizeof(struct posting);
    trail->seen += trail->last_page_postings;
    return TALLY_OK;
}

tally_status trail_absorb(struct trail *trail, const struct stretch *stretch, struct call *call)
{
    struct pager *pager = current_pager(trail);
    if (pager == NULL || !pager->has_page) {
        return TALLY_OK;
    }
    tally_status status = add_page(trail, stretch, pager, call);
    if (status != TALLY_OK) {
        return status;
    }
    pager_drop_page(pager);
    if (trail->last_page_postings < PLENTY_OF_POSTINGS) {
        pager->limit = LESSER(4 * pager->limit, trail->most_per_page);
    }
    if (current_pager(trail) == NULL) {
        trail->reach = stretch_length(stretch);
    }
    return TALLY_OK;
}

size_t trail_count_through(const struct trail *trail, const struct stretch *stretch, uint64_t rank)
{
    const struct posting *postings = ARRAY_OF(trail->postings, struct posting);
    size_t low = 0;
    for (size_t high = LENGTH_OF(trail->postings, struct posting); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (stretch_rank(stretch, postings[middle].position) <= rank) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

void trail_pass(struct trail *trail, size_t count)
{
    size_t passed = count * sizeof(struct posting);
    if (passed > 0) {
        trail->postings.size -= passed;
        memmove(trail->postings.bytes, trail->postings.bytes + passed, trail->postings.size);
    }
}

void trail_free(struct trail *trail)
{
    pager_free(&trail->pagers[0]);
    pager_free(&trail->pagers[1]);
    buffer_free(&trail->postings);
}
