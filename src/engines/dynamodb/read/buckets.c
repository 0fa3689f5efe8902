#include "engines/dynamodb/read/buckets.h"

#define FIRST_WIDE_WINDOW 4

/* For a read with a limit. A chunk has a dozen ordinary events. */
#define FIRST_PAGE_CHUNKS 4

bool buckets_at_end(const struct buckets *buckets, const struct scan_range *range)
{
    return buckets->at == buckets->count && buckets->planned == scan_range_length(range);
}

/* The chunk that straddles the lower bound is the last to start at or below it. */
static void plan_straddler(struct buckets *buckets, const struct scan_range *range, uint64_t start)
{
    struct pager *pager = &buckets->window[buckets->count++];
    *pager = pager_of_range(address_of_chunk(range->generation, start), range->after, true, 0);
    pager->one_item = true;
}

static void plan_bucket(struct buckets *buckets, const struct scan_range *range)
{
    uint64_t position = scan_range_position(range, buckets->planned + 1);
    uint64_t start = position - position % BUCKET_POSITIONS;
    uint64_t low = range->backwards ? GREATER(start, range->after + 1) : position;
    uint64_t high = range->backwards ? position : LESSER(start + BUCKET_POSITIONS - 1, range->head);
    bool straddled = low == range->after + 1 && low > GREATER(start, 1);
    if (straddled && !range->backwards) {
        plan_straddler(buckets, range, start);
    }
    bool sparing = range->limit < BUCKET_POSITIONS;
    buckets->window[buckets->count++] =
        pager_of_range(address_of_chunk(range->generation, low), high, range->backwards,
                       sparing ? LESSER(range->limit, FIRST_PAGE_CHUNKS) : 0);
    if (straddled && range->backwards) {
        plan_straddler(buckets, range, start);
    }
    buckets->planned += high - low + 1;
}

static void free_window(struct buckets *buckets, struct dynamodb *db)
{
    for (size_t i = 0; i < buckets->count; i++) {
        pager_free(&buckets->window[i]);
    }
    db->pages_ahead -= buckets->claimed;
    buckets->claimed = 0;
}

/* Only an empty bucket makes a scan ask for the gaps, so a log without any pays nothing. */
static tally_status plan_window(struct buckets *buckets, const struct scan_range *range,
                                struct call *call)
{
    uint64_t length = scan_range_length(range);
    if (buckets->found_empty && length - buckets->planned > BUCKET_POSITIONS) {
        tally_status status = gaps_fetch(&buckets->gaps, range, buckets->planned, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
    uint64_t wanted = range->limit / BUCKET_POSITIONS + 1;
    size_t width =
        buckets->width == 0 ? (size_t)LESSER(wanted, FIRST_WIDE_WINDOW) : 2 * buckets->width;
    width = buckets->found ? (size_t)LESSER(width, wanted) : width;
    free_window(buckets, range->db);
    *buckets = (struct buckets){
        .width = LESSER(width, WIDEST_WINDOW), .planned = buckets->planned, .gaps = buckets->gaps};
    for (size_t i = 0; i < buckets->width; i++) {
        buckets->planned = gaps_skip(&buckets->gaps, range, buckets->planned);
        if (buckets->planned < length) {
            plan_bucket(buckets, range);
        }
    }
    return TALLY_OK;
}

/* Loads the items after the first `*taken`, but no more once their chunks are large enough. It sets
 * `*taken` to where the next load is to start, or to 0 at the end of the page. */
static tally_status load_page(const struct pager *pager, const struct scan_range *range,
                              size_t *taken, struct chunk_set *chunk_set, struct call *call)
{
    txn_status_vector txns = {0};
    for (const struct node *node = pager_items(pager); node != NULL; node = node->next) {
        txn_table_want(&txns, address_id_parse(attribute_text(node, "x")));
    }
    tally_status status = txn_table_look_up(&range->db->txn_table, &txns, call);
    const struct node *node = pager_items(pager);
    for (size_t i = 0; i < *taken; i++) {
        node = node->next;
    }
    size_t bytes = 0;
    for (; node != NULL && bytes < MOST_BYTES_LOADED && status == TALLY_OK; node = node->next) {
        struct item chunk;
        status = bulk_parse_item(node, &chunk, call);
        bool in_range = chunk.parts == 0 || scan_range_holds(range, chunk.address.minor);
        if (status == TALLY_OK && in_range && scan_range_sees(range, &txns, chunk.txn)) {
            status = chunk_set_begin(chunk_set, &chunk, call);
            bytes += layout_chunk_bytes(&chunk);
        }
        ++*taken;
    }
    *taken = node == NULL ? 0 : *taken;
    vector_free(&txns);
    return status == TALLY_OK ? chunk_set_complete(chunk_set, call) : status;
}

static void list_postings(const struct chunk_set *chunk_set, const struct scan_range *range,
                          posting_vector *postings)
{
    size_t count = chunk_set->chunks.count;
    for (size_t c = 0; c < count; c++) {
        const struct loaded_chunk *chunk =
            &chunk_set->chunks.items[range->backwards ? count - 1 - c : c];
        for (size_t i = 0; i < chunk->count; i++) {
            uint64_t position = chunk->first + (range->backwards ? chunk->count - 1 - i : i);
            if (scan_range_holds(range, position)) {
                struct posting posting = {.position = position,
                                          .chunk = chunk->first,
                                          .txn = chunk->txn,
                                          .visible = true};
                vector_push(postings, posting);
            }
        }
    }
}

/* Gives how many of the `wanted` pages it could claim. */
static size_t claim_pages(struct dynamodb *db, size_t wanted)
{
    size_t held = db->pages_ahead;
    size_t claimed;
    do {
        assert(held <= MOST_PAGES_AHEAD);
        claimed = LESSER(wanted, MOST_PAGES_AHEAD - held);
    } while (!atomic_compare_exchange_weak(&db->pages_ahead, &held, held + claimed));
    return claimed;
}

/* Gives back the claims beyond the pages that it still holds. */
static void release_pages(struct buckets *buckets, struct dynamodb *db)
{
    size_t held = 0;
    for (size_t i = buckets->at; i < buckets->count; i++) {
        held += buckets->window[i].has_page;
    }
    assert(held <= buckets->claimed);
    db->pages_ahead -= buckets->claimed - held;
    buckets->claimed = held;
}

/* Fetches the current page, and beside it as many later ones as it can claim. */
static tally_status fetch_pages(struct buckets *buckets, struct dynamodb *db, struct call *call)
{
    buckets->claimed += claim_pages(db, buckets->count - buckets->at - 1 - buckets->claimed);
    struct pager *pagers[COUNT_OF(buckets->window)];
    for (size_t i = 0; i <= buckets->claimed; i++) {
        pagers[i] = &buckets->window[buckets->at + i];
    }
    return pager_turn_all(&db->client, pagers, buckets->claimed + 1, call);
}

tally_status buckets_step(struct buckets *buckets, const struct scan_range *range,
                          struct chunk_set *chunk_set, posting_vector *postings, struct call *call)
{
    if (buckets->at == buckets->count) {
        return plan_window(buckets, range, call);
    }
    struct pager *pager = &buckets->window[buckets->at];
    size_t taken = buckets->taken;
    chunk_set_clear(chunk_set);
    tally_status status = pager->has_page ? TALLY_OK : fetch_pages(buckets, range->db, call);
    if (status == TALLY_OK) {
        status = load_page(pager, range, &taken, chunk_set, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    list_postings(chunk_set, range, postings);
    if (postings->failed) {
        return call_no_memory(call);
    }
    buckets->found |= postings->count > 0;
    buckets->taken = taken;
    if (taken > 0) {
        return TALLY_OK;
    }
    buckets->found_empty |= postings->count == 0 && !pager->one_item;
    pager_drop_page(pager);
    pager->limit = LESSER(2 * pager->limit, BUCKET_POSITIONS);
    buckets->at += pager->at_end;
    release_pages(buckets, range->db);
    return TALLY_OK;
}

void buckets_free(struct buckets *buckets, const struct scan_range *range)
{
    free_window(buckets, range->db);
    gaps_free(&buckets->gaps);
}
