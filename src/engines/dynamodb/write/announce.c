#include "engines/dynamodb/write/announce.h"

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/announcement.h"
#include "format/term.h"

/* The partitions of the locks under those tags, in order. */
static void find_named_tags(const struct batch *batch, address_vector *named)
{
    for (size_t i = 0; i < batch->condition_count; i++) {
        const tally_query *query = &batch->conditions[i].query;
        for (size_t at = 0; at < query->item_count; at++) {
            for (size_t tag = 0; tag < query->items[at].tag_count; tag++) {
                vector_push(named,
                            (struct address){.kind = ITEM_LOCK,
                                             .major = term_of_tag(query->items[at].tags[tag])});
            }
        }
    }
    address_sort_distinct(named);
}

tally_status announce_choose(struct dynamodb *db, const struct batch *batch, address_vector *locks,
                             address_vector *pairs, struct call *call)
{
    if (atomic_load(&db->format) < 2) {
        return TALLY_OK;
    }
    address_vector named = {0};
    find_named_tags(batch, &named);
    size_t kept = 0;
    for (size_t i = 0, next = 0; i < locks->count; i++) {
        struct address pair = locks->items[i];
        while (next < named.count && named.items[next].major < pair.major) {
            next++;
        }
        if (next < named.count && named.items[next].major == pair.major) {
            locks->items[kept++] = pair;
        } else {
            vector_push(pairs, pair);
        }
    }
    locks->count = kept;
    bool failed = named.failed || pairs->failed;
    vector_free(&named);
    return failed ? call_no_memory(call) : TALLY_OK;
}

/* If a write gets no answer, the note of doubt for the batch's events covers it too. */
tally_status announce(struct dynamodb *db, struct manifest *manifest, uint64_t batch_number,
                      const address_vector *pairs, struct call *call)
{
    struct layout layout = {.txn = manifest->owner};
    tally_status status = announcement_lay_out(&layout, batch_number, pairs, call);
    status = status == TALLY_OK ? manifest_list_layout(db, manifest, &layout, call) : status;
    status = status == TALLY_OK ? layout_write(&layout, &db->client, call) : status;
    layout_free(&layout);
    return status;
}

static tally_status note_address(void *context, const struct node *node, struct call *call)
{
    address_vector *found = context;
    struct item item;
    tally_status status = bulk_parse_item(node, &item, call);
    if (status == TALLY_OK) {
        vector_push(found, item.address);
    }
    return found->failed ? call_no_memory(call) : status;
}

tally_status announce_remove(struct dynamodb *db, uint64_t txn, const address_vector *pairs,
                             struct call *call)
{
    address_vector found = {0};
    struct address latest = {0};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < pairs->count && status == TALLY_OK; i++) {
        struct pager pager = {.span = SPAN_PARTITION,
                              .from = announcement_partition(txn, pairs->items[i].major)};
        if (address_compare(&pager.from, &latest) != 0) {
            latest = pager.from;
            status = pager_drain(&db->client, &pager, note_address, &found, call);
        }
    }
    status = status == TALLY_OK ? bulk_delete(&db->client, found.items, found.count, call) : status;
    vector_free(&found);
    return status;
}
