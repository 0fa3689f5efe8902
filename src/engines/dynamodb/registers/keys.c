#include "engines/dynamodb/registers/keys.h"

#include "engines/dynamodb/client/pager.h"

/* No key has the name of either bound, so the range may include both. */
static struct pager pager_of_keys(const struct register_range *keys)
{
    struct pager pager = {.span = SPAN_RANGE,
                          .from = dynamodb_register_address(REGISTER_KEY, keys->from.text),
                          .limit = MAX_PARALLEL_REQUESTS};
    pager.through = pager.from;
    pager.through.name = keys->below.text;
    return pager;
}

/* The condition keeps a late request from removing the same key of a later incarnation. */
static tally_status sweep_page(struct client *client, const struct node *item, uint64_t incarnation,
                               struct call *call)
{
    tally_status status = TALLY_OK;
    while (item != NULL && status == TALLY_OK) {
        struct request requests[MAX_PARALLEL_REQUESTS];
        size_t count = 0;
        for (; item != NULL && count < COUNT_OF(requests); item = item->next) {
            struct action remove = {
                .operation = DELETE_ITEM,
                .key = dynamodb_register_address(REGISTER_KEY, attribute_text(item, "SK")),
                .condition = "n < :incarnation",
                .values = {value_u64(":incarnation", incarnation)},
            };
            ddb_build(&requests[count++], client, &remove);
        }
        status = ddb_send(client, requests, count, call);
        ddb_free(requests, count);
    }
    return status;
}

tally_status keys_sweep(struct client *client, const char *counter, uint64_t incarnation,
                        struct call *call)
{
    struct register_range keys = register_range_of_keys(counter);
    struct pager pager = pager_of_keys(&keys);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && !pager_is_spent(&pager)) {
        status = pager_turn(client, &pager, call);
        if (status == TALLY_OK) {
            status = sweep_page(client, pager_items(&pager), incarnation, call);
        }
        pager_drop_page(&pager);
    }
    pager_free(&pager);
    return status;
}

/* A plain read can see a transaction half applied, and so a key whose counter is still one
 * increment behind it. */
static bool may_be_ahead(const struct named_value *key, const struct register_state *counter)
{
    return (uint64_t)counter->value + (uint64_t)key->delta == (uint64_t)key->value;
}

/* A transactional read succeeds only when no transaction is writing the counter. */
static tally_status await_counter(struct client *client, const char *key_name, struct call *call)
{
    struct register_name counter = register_key_counter(key_name);
    struct action get = dynamodb_register_get_action(REGISTER_COUNTER, counter.text);
    struct request request;
    ddb_begin(&request, client, TRANSACT_GET_ITEMS);
    ddb_add(&request, &get);
    tally_status status = ddb_send(client, &request, 1, call);
    ddb_free(&request, 1);
    return status;
}

tally_status keys_drop_deleted(struct client *client, struct register_page *page, size_t first,
                               const uint64_t *incarnations, struct call *call)
{
    size_t kept = first;
    tally_status status = TALLY_OK;
    while (first < page->count && status == TALLY_OK) {
        /* Keys of one counter are next to each other, and share one read of it. */
        struct request requests[MAX_PARALLEL_REQUESTS];
        size_t ends[MAX_PARALLEL_REQUESTS];
        size_t count = 0;
        for (size_t at = first; at < page->count && count < COUNT_OF(requests); count++) {
            struct register_name counter = register_key_counter(page->registers[at].name);
            while (at < page->count &&
                   strcmp(register_key_counter(page->registers[at].name).text, counter.text) == 0) {
                at++;
            }
            ends[count] = at;
            struct action get = dynamodb_register_get_action(REGISTER_COUNTER, counter.text);
            ddb_build(&requests[count], client, &get);
        }
        status = ddb_send(client, requests, count, call);
        for (size_t i = 0; i < count && status == TALLY_OK; i++) {
            struct register_state counter;
            status = dynamodb_register_parse(ddb_item(&requests[i]), &counter, call);
            bool awaited = false;
            for (; first < ends[i] && status == TALLY_OK; first++) {
                if (incarnations[first] < counter.incarnation) {
                    continue;
                }
                page->registers[kept++] = page->registers[first];
                if (!awaited && may_be_ahead(&page->registers[first], &counter)) {
                    awaited = true;
                    status = await_counter(client, page->registers[first].name, call);
                }
            }
        }
        ddb_free(requests, count);
    }
    page->count = kept;
    return status;
}
