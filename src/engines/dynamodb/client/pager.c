#include "engines/dynamodb/client/pager.h"

struct pager pager_of_range(struct address from, uint64_t last, bool backwards, uint64_t limit)
{
    struct pager pager = {
        .span = SPAN_RANGE, .from = from, .through = from, .backwards = backwards, .limit = limit};
    pager.through.minor = last;
    pager.at_end = last < from.minor;
    return pager;
}

void pager_skip_to(struct pager *pager, uint64_t first)
{
    assert(pager->span == SPAN_RANGE && !pager->backwards);
    if (!pager->has_page && !pager->at_end && first > pager->from.minor) {
        assert(first <= pager->through.minor);
        pager->from.minor = first;
        buffer_clear(&pager->resume);
    }
}

static void build_page(struct request *request, const struct client *client,
                       const struct pager *pager)
{
    static const char *const conditions[] = {[SPAN_RANGE] = "PK = :p AND SK BETWEEN :a AND :z",
                                             [SPAN_ABOVE] = "PK = :p AND SK > :a",
                                             [SPAN_FROM] = "PK = :p AND SK >= :a",
                                             [SPAN_PARTITION] = "PK = :p",
                                             [SPAN_TABLE] = NULL};
    struct page_request page = {.condition = conditions[pager->span],
                                .from = &pager->from,
                                .through = &pager->through,
                                .backwards = pager->backwards,
                                .limit = pager->one_item ? 1 : pager->limit,
                                .start_key = buffer_slice(&pager->resume)};
    ddb_build_page(request, client, &page);
}

static tally_status take_page(struct pager *pager, struct request *request, struct call *call)
{
    const struct node *items = node_get(request->reply.root, "Items");
    const struct node *last = node_get(request->reply.root, "LastEvaluatedKey");
    if (items == NULL || items->kind != NODE_ARRAY) {
        return call_fail(call, TALLY_IO, "a page from DynamoDB has no list of items");
    }
    struct buffer resume = {0};
    buffer_put_string(&resume, attribute_text(last, "PK"));
    buffer_put_string(&resume, attribute_text(last, "SK"));
    if (resume.failed) {
        buffer_free(&resume);
        return call_no_memory(call);
    }
    buffer_free(&pager->resume);
    pager->resume = resume;
    pager->at_end = node_first(last) == NULL || (pager->one_item && items->first != NULL);
    pager->has_page = true;
    pager->page = request->reply;
    request->reply = (struct reply){0};
    return TALLY_OK;
}

tally_status pager_turn_all(struct client *client, struct pager *const *pagers, size_t count,
                            struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK;) {
        struct pager *due[MAX_PARALLEL_REQUESTS];
        struct request requests[MAX_PARALLEL_REQUESTS];
        size_t due_count = 0;
        for (; i < count && due_count < COUNT_OF(due); i++) {
            if (!pagers[i]->has_page && !pagers[i]->at_end) {
                build_page(&requests[due_count], client, pagers[i]);
                due[due_count++] = pagers[i];
            }
        }
        status = ddb_send(client, requests, due_count, call);
        for (size_t at = 0; at < due_count && status == TALLY_OK; at++) {
            status = take_page(due[at], &requests[at], call);
        }
        ddb_free(requests, due_count);
    }
    return status;
}

tally_status pager_turn_listed(struct client *client, pager_vector *pagers, struct call *call)
{
    tally_status status = pagers->failed
                              ? call_no_memory(call)
                              : pager_turn_all(client, pagers->items, pagers->count, call);
    vector_free(pagers);
    return status;
}

const struct node *pager_items(const struct pager *pager)
{
    return node_first(node_get(pager->page.root, "Items"));
}

tally_status pager_find_item(struct client *client, struct pager *pager, const struct node **item,
                             struct call *call)
{
    tally_status status = TALLY_OK;
    while ((*item = pager_items(pager)) == NULL && !pager->at_end && status == TALLY_OK) {
        pager_drop_page(pager);
        status = pager_turn(client, pager, call);
    }
    return status;
}

void pager_drop_page(struct pager *pager)
{
    ddb_reply_free(&pager->page);
    pager->has_page = false;
}

tally_status pager_drain(struct client *client, struct pager *pager, bulk_take_fn *take,
                         void *context, struct call *call)
{
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && !pager_is_spent(pager)) {
        status = pager_turn(client, pager, call);
        const struct node *item = pager_items(pager);
        for (; item != NULL && status == TALLY_OK; item = item->next) {
            status = take(context, item, call);
        }
        pager_drop_page(pager);
    }
    pager_free(pager);
    return status;
}

void pager_free(struct pager *pager)
{
    pager_drop_page(pager);
    buffer_free(&pager->resume);
}
