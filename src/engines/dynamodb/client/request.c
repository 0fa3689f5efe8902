#include "engines/dynamodb/client/request.h"

void ddb_close_to(struct request *request, size_t depth)
{
    while (request->depth > depth) {
        buffer_put_byte(&request->body, (uint8_t)request->closers[--request->depth]);
    }
}

const struct node *ddb_item(const struct request *request)
{
    const struct node *item = node_get(request->reply.root, "Item");
    return item != NULL ? item : node_get(request->reply.root, "Attributes");
}

void ddb_free(struct request *requests, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        buffer_free(&requests[i].body);
        ddb_reply_free(&requests[i].reply);
    }
}

/* strtod would follow the program's locale. With strongly consistent reads there are no halves. */
static size_t stated_units(const struct node *root)
{
    const struct node *consumed = node_get(root, "ConsumedCapacity");
    if (consumed != NULL && consumed->kind == NODE_ARRAY) {
        consumed = consumed->first;
    }
    size_t units = 0;
    const char *digit = node_text(node_get(consumed, "CapacityUnits"));
    for (; *digit >= '0' && *digit <= '9'; digit++) {
        units = units * 10 + (size_t)(*digit - '0');
    }
    return units;
}

static size_t units_of(size_t bytes, size_t unit_bytes)
{
    return bytes == 0 ? 1 : (bytes - 1) / unit_bytes + 1;
}

/* A page is rounded up as a whole, and a batch item by item. */
static size_t units_read(const struct request *request)
{
    const struct node *root = request->reply.root;
    size_t bytes = node_item_size(ddb_item(request));
    for (const struct node *item = node_first(node_get(root, "Items")); item; item = item->next) {
        bytes += node_item_size(item);
    }
    if (request->operation != BATCH_GET_ITEM) {
        return request->operation == DESCRIBE_TABLE ? 0 : units_of(bytes, READ_UNIT_BYTES);
    }
    size_t units = 0;
    const struct node *item = node_first(node_first(node_get(root, "Responses")));
    for (; item != NULL; item = item->next) {
        units += units_of(node_item_size(item), READ_UNIT_BYTES);
    }
    return units;
}

static size_t units_written(const struct request *request)
{
    if (request->operation == TRANSACT_WRITE_ITEMS) {
        return 2 * request->put_units;
    }
    if (request->operation == BATCH_WRITE_ITEM) {
        bool whole = node_first(node_get(request->reply.root, "UnprocessedItems")) == NULL;
        return whole ? request->put_units : 0;
    }
    size_t bytes = node_item_size(ddb_item(request));
    return request->operation == CREATE_TABLE ? 0 : units_of(bytes, WRITE_UNIT_BYTES);
}

double ddb_units(const struct request *request, bool writes)
{
    if (request->reply.kind != REPLY_DONE && !ddb_refused(request)) {
        return 0;
    }
    size_t stated = stated_units(request->reply.root);
    size_t by_size = writes ? units_written(request) : units_read(request);
    return (double)GREATER(stated, by_size);
}
