#include "engines/dynamodb/read/buckets.h"

#define FIRST_WIDE_WAVE 4

/* For a read with a limit. A chunk has a dozen ordinary events. */
#define FIRST_PAGE_CHUNKS 4

bool buckets_at_end(const struct buckets *buckets, const struct stretch *stretch)
{
    return buckets->at == buckets->count && buckets->planned == stretch_length(stretch);
}

static uint64_t next_position(const struct buckets *buckets, const struct stretch *stretch)
{
    return stretch->backwards ? stretch->head - buckets->planned
                              : stretch->after + 1 + buckets->planned;
}

/* The chunk that straddles the lower bound is the last to start at or below it. */
static void plan_straddler(struct buckets *buckets, const struct stretch *stretch, uint64_t start)
{
    struct pager *pager = &buckets->wave[buckets->count++];
    *pager = pager_of_range(address_of_chunk(stretch->generation, start), stretch->after, true, 0);
    pager->one_item = true;
}

static void plan_bucket(struct buckets *buckets, const struct stretch *stretch)
{
    uint64_t position = next_position(buckets, stretch);
    uint64_t start = position - position % BUCKET_POSITIONS;
    uint64_t low = stretch->backwards ? GREATER(start, stretch->after + 1) : position;
    uint64_t high =
        stretch->backwards ? position : LESSER(start + BUCKET_POSITIONS - 1, stretch->head);
    bool straddled = low == stretch->after + 1 && low > GREATER(start, 1);
    if (straddled && !stretch->backwards) {
        plan_straddler(buckets, stretch, start);
    }
    bool sparing = stretch->limit < BUCKET_POSITIONS;
    buckets->wave[buckets->count++] =
        pager_of_range(address_of_chunk(stretch->generation, low), high, stretch->backwards,
                       sparing ? LESSER(stretch->limit, FIRST_PAGE_CHUNKS) : 0);
    if (straddled && stretch->backwards) {
        plan_straddler(buckets, stretch, start);
    }
    buckets->planned += high - low + 1;
}

struct jump {
    struct buckets *buckets;
    const struct stretch *stretch;
};

static tally_status take_gap(void *context, const struct node *node, struct call *call)
{
    const struct jump *jump = context;
    const struct stretch *stretch = jump->stretch;
    struct item gap;
    tally_status status = bulk_parse_item(node, &gap, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (gap.data.size != sizeof(uint64_t)) {
        return call_fail(call, TALLY_DAMAGED, "the gap up to position %" PRIu64 " is malformed",
                         gap.address.minor);
    }
    uint64_t first = load_u64(gap.data.bytes);
    uint64_t position = next_position(jump->buckets, stretch);
    if (first <= position && position <= gap.address.minor) {
        uint64_t end = stretch->backwards ? first : gap.address.minor;
        jump->buckets->planned =
            stretch_holds(stretch, end) ? stretch_rank(stretch, end) : stretch_length(stretch);
    }
    return TALLY_OK;
}

static tally_status jump_gap(struct buckets *buckets, const struct stretch *stretch,
                             struct call *call)
{
    struct address from = {ITEM_GAP, stretch->generation, 0, next_position(buckets, stretch)};
    struct pager pager = pager_of_range(from, TALLY_MAX_POSITION, false, 0);
    pager.one_item = true;
    return pager_drain(&stretch->db->client, &pager, take_gap, &(struct jump){buckets, stretch},
                       call);
}

static tally_status plan_wave(struct buckets *buckets, const struct stretch *stretch,
                              struct call *call)
{
    if (buckets->width >= FIRST_WIDE_WAVE && !buckets->found) {
        tally_status status = jump_gap(buckets, stretch, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
    uint64_t wanted = stretch->limit / BUCKET_POSITIONS + 1;
    size_t width =
        buckets->width == 0 ? (size_t)LESSER(wanted, FIRST_WIDE_WAVE) : 2 * buckets->width;
    width = buckets->found ? (size_t)LESSER(width, wanted) : width;
    buckets_free(buckets);
    *buckets = (struct buckets){.width = LESSER(width, WIDEST_WAVE), .planned = buckets->planned};
    for (size_t i = 0; i < buckets->width && buckets->planned < stretch_length(stretch); i++) {
        plan_bucket(buckets, stretch);
    }
    return TALLY_OK;
}

static tally_status shelve_page(const struct pager *pager, const struct stretch *stretch,
                                struct shelf *shelf, struct call *call)
{
    struct fates fates = {0};
    for (const struct node *node = pager_items(pager); node != NULL; node = node->next) {
        ledger_want(&fates, address_id_parse(attribute_text(node, "x")));
    }
    tally_status status = ledger_look_up(&stretch->db->ledger, &fates, call);
    const struct node *node = pager_items(pager);
    for (; node != NULL && status == TALLY_OK; node = node->next) {
        struct item chunk;
        status = bulk_parse_item(node, &chunk, call);
        if (status == TALLY_OK && stretch_counts(stretch, &fates, chunk.txn)) {
            status = shelf_add(shelf, &chunk, call);
        }
    }
    buffer_free(&fates.list);
    return status;
}

static void list_shelf(const struct shelf *shelf, const struct stretch *stretch,
                       struct buffer *postings)
{
    size_t count = LENGTH_OF(shelf->chunks, struct shelved);
    for (size_t c = 0; c < count; c++) {
        const struct shelved *chunk =
            &ARRAY_OF(shelf->chunks, struct shelved)[stretch->backwards ? count - 1 - c : c];
        for (size_t i = 0; i < chunk->count; i++) {
            uint64_t position = chunk->first + (stretch->backwards ? chunk->count - 1 - i : i);
            if (stretch_holds(stretch, position)) {
                struct posting posting = {position, chunk->first, chunk->txn, .chosen = true};
                buffer_put(postings, &posting, sizeof posting);
            }
        }
    }
}

static tally_status turn_wave(struct buckets *buckets, const struct stretch *stretch,
                              struct call *call)
{
    struct pager *pagers[COUNT_OF(buckets->wave)];
    for (size_t i = buckets->at; i < buckets->count; i++) {
        pagers[i - buckets->at] = &buckets->wave[i];
    }
    return pager_turn_all(&stretch->db->client, pagers, buckets->count - buckets->at, call);
}

tally_status buckets_step(struct buckets *buckets, const struct stretch *stretch,
                          struct shelf *shelf, struct buffer *postings, struct call *call)
{
    if (buckets->at == buckets->count) {
        return plan_wave(buckets, stretch, call);
    }
    struct pager *pager = &buckets->wave[buckets->at];
    shelf_clear(shelf);
    tally_status status = turn_wave(buckets, stretch, call);
    if (status == TALLY_OK) {
        status = shelve_page(pager, stretch, shelf, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    list_shelf(shelf, stretch, postings);
    if (postings->failed) {
        return call_no_memory(call);
    }
    buckets->found |= postings->size > 0;
    pager_drop_page(pager);
    pager->limit = LESSER(2 * pager->limit, BUCKET_POSITIONS);
    buckets->at += pager->at_end;
    return TALLY_OK;
}

void buckets_free(struct buckets *buckets)
{
    for (size_t i = 0; i < buckets->count; i++) {
        pager_free(&buckets->wave[i]);
    }
}
