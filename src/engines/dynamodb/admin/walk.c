#include "engines/dynamodb/admin/walk.h"

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/gap_item.h"
#include "engines/dynamodb/format/register_item.h"
#include "engines/dynamodb/sequencer/repair.h"
#include "format/term.h"

/* Each holds a page of up to 1 MB. */
#define PARTITIONS_AT_ONCE 32

/* Partitions that are read side by side. */
struct window {
    const struct walk *walk;
    struct pager pagers[PARTITIONS_AT_ONCE];
    size_t count;
};

/* Reads them to their ends, unless `status` is a failure, and empties the window. */
static tally_status window_drain(struct window *window, tally_status status, struct call *call)
{
    const struct walk *walk = window->walk;
    struct pager *pagers[PARTITIONS_AT_ONCE];
    for (size_t i = 0; i < window->count; i++) {
        pagers[i] = &window->pagers[i];
    }
    for (bool more = true; more && status == TALLY_OK;) {
        status = pager_turn_all(walk->client, pagers, window->count, call);
        more = false;
        for (size_t i = 0; i < window->count; i++) {
            const struct node *item = pager_items(pagers[i]);
            for (; item != NULL && status == TALLY_OK; item = item->next) {
                status = walk->take(walk->context, item, call);
            }
            pager_drop_page(pagers[i]);
            more |= !pagers[i]->at_end;
        }
    }
    for (; window->count > 0; window->count--) {
        pager_free(pagers[window->count - 1]);
    }
    return status;
}

static tally_status window_add(struct window *window, struct address partition, struct call *call)
{
    window->pagers[window->count++] = (struct pager){.span = SPAN_PARTITION, .from = partition};
    return window->count < PARTITIONS_AT_ONCE ? TALLY_OK : window_drain(window, TALLY_OK, call);
}

struct log_walk {
    struct window window;
    uint64_t head;
    uint64_t bucket; /* the first that is neither read nor skipped */
};

static tally_status add_buckets(struct log_walk *log, uint64_t last, struct call *call)
{
    tally_status status = TALLY_OK;
    for (; log->bucket <= last && status == TALLY_OK; log->bucket++) {
        struct address first =
            address_of_chunk(log->window.walk->generation, log->bucket * BUCKET_POSITIONS);
        status = window_add(&log->window, first, call);
    }
    return status;
}

/* Gap items come in rising order. A malformed one skips nothing. */
static tally_status pass_gap(void *context, const struct node *node, struct call *call)
{
    struct log_walk *log = context;
    struct gap gap;
    if (gap_item_parse(node, &gap, call) != TALLY_OK || gap.last > log->head) {
        return TALLY_OK;
    }
    tally_status status = add_buckets(log, gap.first / BUCKET_POSITIONS, call);
    log->bucket = GREATER(log->bucket, gap.last / BUCKET_POSITIONS);
    return status;
}

tally_status walk_chunks(const struct walk *walk, uint64_t head, struct call *call)
{
    struct log_walk log = {.window = {.walk = walk}, .head = head};
    struct pager gaps = {.span = SPAN_PARTITION, .from = address_of_gap(walk->generation, 0)};
    tally_status status = pager_drain(walk->client, &gaps, pass_gap, &log, call);
    if (status == TALLY_OK) {
        status = add_buckets(&log, head / BUCKET_POSITIONS + REPAIR_EMPTY_BUCKETS, call);
    }
    return window_drain(&log.window, status, call);
}

static int compare_terms(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void drop_repeats(struct term_set *set)
{
    vector_sort(&set->terms, compare_terms);
    uint64_t *terms = set->terms.items;
    set->distinct = 0;
    for (size_t i = 0; i < set->terms.count; i++) {
        if (set->distinct == 0 || terms[set->distinct - 1] != terms[i]) {
            terms[set->distinct++] = terms[i];
        }
    }
    set->terms.count = set->distinct;
}

static void add_terms(struct term_set *set, const uint64_t *terms, size_t count)
{
    vector_append(&set->terms, terms, count);
    if (set->terms.count > 2 * set->distinct) {
        drop_repeats(set);
    }
}

void term_set_add(struct term_set *set, const struct record *record)
{
    uint64_t terms[RECORD_MAX_TERMS];
    add_terms(set, terms, terms_of_record(record, terms));
}

tally_status term_set_add_listed(struct term_set *set, struct term_set *overflow,
                                 const struct item *fence, struct call *call)
{
    address_vector others = {0};
    tally_status status = bulk_parse_others(fence, &others, call);
    for (size_t i = 0; i < others.count && status == TALLY_OK; i++) {
        if (others.items[i].kind == ITEM_POSTING_BLOCK) {
            add_terms(set, &others.items[i].major, 1);
        } else if (others.items[i].kind == ITEM_OVERFLOW_BLOCK) {
            add_terms(overflow, &others.items[i].major, 1);
        }
    }
    vector_free(&others);
    return status;
}

tally_status walk_posting_blocks(const struct walk *walk, enum item_kind kind, struct term_set *set,
                                 struct call *call)
{
    drop_repeats(set);
    struct window window = {.walk = walk};
    struct address term = {.kind = kind, .generation = walk->generation};
    tally_status status = set->terms.failed ? call_no_memory(call) : TALLY_OK;
    for (size_t i = 0; i < set->terms.count && status == TALLY_OK; i++) {
        term.major = set->terms.items[i];
        status = window_add(&window, term, call);
    }
    return window_drain(&window, status, call);
}

tally_status walk_registers(const struct walk *walk, struct call *call)
{
    struct window window = {.walk = walk};
    tally_status status = TALLY_OK;
    for (int kind = REGISTER_COUNTER; kind <= REGISTER_LAST_KIND; kind++) {
        struct address shard = dynamodb_register_address((enum register_kind)kind, "");
        for (shard.major = 0; shard.major < REGISTER_SHARDS && status == TALLY_OK; shard.major++) {
            status = window_add(&window, shard, call);
        }
    }
    return window_drain(&window, status, call);
}
