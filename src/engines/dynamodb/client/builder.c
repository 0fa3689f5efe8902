#include "engines/dynamodb/client/builder.h"

#include <ctype.h>

#include "base/base64.h"
#include "json/writer.h"

/* Starts a member of the innermost object, or without a name an element of the innermost array. */
static struct buffer *member(struct request *request, const char *name)
{
    struct buffer *out = &request->body;
    if (out->size > 0 && out->bytes[out->size - 1] != '{' && out->bytes[out->size - 1] != '[') {
        buffer_put_byte(out, ',');
    }
    if (name != NULL) {
        json_put_string(out, name);
        buffer_put_byte(out, ':');
    }
    return out;
}

/* Opens an object or an array, and returns the depth at which to close it. */
static size_t open_level(struct request *request, const char *name, char bracket)
{
    assert(request->depth < COUNT_OF(request->closers));
    buffer_put_byte(member(request, name), (uint8_t)bracket);
    request->closers[request->depth] = bracket == '{' ? '}' : ']';
    return request->depth++;
}

static void put_text(struct request *request, const char *name, const char *text)
{
    if (text != NULL) {
        json_put_string(member(request, name), text);
    }
}

/* Returns the least size by which DynamoDB can bill it. */
static size_t put_value(struct request *request, const struct value *value)
{
    if (value->type == VALUE_ABSENT) {
        return 0;
    }
    struct id_text id = address_id_text(value->number);
    const char *text = value->type == VALUE_ID ? id.text : value->data;
    if (value->name[0] == '#') {
        assert(value->type == VALUE_ID || value->type == VALUE_TEXT);
        put_text(request, value->name, text);
        return 0;
    }
    size_t size = 2;
    size_t depth = open_level(request, value->name, '{');
    if (value->type == VALUE_U64) {
        buffer_printf(member(request, "N"), "\"%" PRIu64 "\"", value->number);
    } else if (value->type == VALUE_I64) {
        buffer_printf(member(request, "N"), "\"%" PRId64 "\"", (int64_t)value->number);
    } else if (value->type == VALUE_BYTES) {
        size = (size_t)value->number;
        buffer_put_byte(member(request, "B"), '"');
        base64_encode(&request->body, (struct slice){.bytes = value->data, .size = size});
        buffer_put_byte(&request->body, '"');
        request->body.failed |= value->failed;
    } else if (value->type == VALUE_MAP) {
        open_level(request, "M", '{');
        for (size_t i = 0; i < value->number; i++) {
            size += put_value(request, (const struct value *)value->data + i);
        }
    } else {
        size = strlen(text);
        put_text(request, "S", text);
    }
    ddb_close_to(request, depth);
    return strlen(value->name) + size;
}

/* Returns the size of both attributes. */
static size_t put_key(struct request *request, const struct address *key)
{
    size_t start = request->body.size;
    address_put_partition(member(request, "PK"), request->prefix, key);
    address_put_sort(member(request, "SK"), key);
    return request->body.size - start - strlen("\"\":{\"S\":\"\"},\"\":{\"S\":\"\"}");
}

static bool mentions(const char *expression, const char *name)
{
    for (const char *at = expression; at != NULL && (at = strstr(at, name)) != NULL; at++) {
        char next = at[strlen(name)];
        if (!isalnum((unsigned char)next) && next != '_') {
            return true;
        }
    }
    return false;
}

/* The values whose names start with `sign`. DynamoDB refuses an empty object of them. */
static void put_substitutions(struct request *request, const char *name, char sign,
                              const struct action *action)
{
    size_t depth = request->depth;
    for (const struct value *value = action->values; value < action->values + MAX_ACTION_VALUES;
         value++) {
        if (value->type != VALUE_ABSENT && value->name[0] == sign &&
            (mentions(action->update, value->name) || mentions(action->condition, value->name))) {
            if (request->depth == depth) {
                open_level(request, name, '{');
            }
            put_value(request, value);
        }
    }
    ddb_close_to(request, depth);
}

static void put_action(struct request *request, const struct action *action)
{
    assert((action->update != NULL) == (action->operation == UPDATE_ITEM));
    size_t depth = open_level(request, action->operation == PUT_ITEM ? "Item" : "Key", '{');
    size_t size = put_key(request, &action->key);
    if (action->operation == PUT_ITEM) {
        for (size_t i = 0; i < MAX_ACTION_VALUES; i++) {
            size += put_value(request, &action->attributes[i]);
        }
        request->put_units += (size - 1) / WRITE_UNIT_BYTES + 1;
    }
    ddb_close_to(request, depth);
    put_text(request, "UpdateExpression", action->update);
    put_text(request, "ConditionExpression", action->condition);
    put_substitutions(request, "ExpressionAttributeNames", '#', action);
    put_substitutions(request, "ExpressionAttributeValues", ':', action);
    request->urgent |= action->urgent;
}

static void put_key_schema(struct request *request, const char *name, const char *field,
                           const char *of_partition, const char *of_sort)
{
    size_t depth = open_level(request, name, '[');
    for (size_t i = 0; i < 2; i++) {
        open_level(request, NULL, '{');
        put_text(request, "AttributeName", i == 0 ? "PK" : "SK");
        put_text(request, field, i == 0 ? of_partition : of_sort);
        ddb_close_to(request, depth + 1);
    }
    ddb_close_to(request, depth);
}

void ddb_begin(struct request *request, const struct client *client, enum operation operation)
{
    assert(operation != CONDITION_CHECK);
    *request =
        (struct request){.operation = operation, .table = client->table, .prefix = client->prefix};
    open_level(request, NULL, '{');
    if (operation != CREATE_TABLE && operation != DESCRIBE_TABLE) {
        put_text(request, "ReturnConsumedCapacity", "TOTAL");
    }
    if (operation == TRANSACT_GET_ITEMS || operation == TRANSACT_WRITE_ITEMS) {
        open_level(request, "TransactItems", '[');
    } else if (operation == BATCH_GET_ITEM || operation == BATCH_WRITE_ITEM) {
        open_level(request, "RequestItems", '{');
        open_level(request, client->table, operation == BATCH_GET_ITEM ? '{' : '[');
    } else {
        put_text(request, "TableName", client->table);
    }
    if (operation == GET_ITEM || operation == QUERY || operation == SCAN ||
        operation == BATCH_GET_ITEM) {
        buffer_put_text(member(request, "ConsistentRead"), "true");
    }
    if (operation == BATCH_GET_ITEM) {
        open_level(request, "Keys", '[');
    } else if (operation == CREATE_TABLE) {
        put_text(request, "BillingMode", "PAY_PER_REQUEST");
        put_key_schema(request, "AttributeDefinitions", "AttributeType", "S", "S");
        put_key_schema(request, "KeySchema", "KeyType", "HASH", "RANGE");
        buffer_put_text(member(request, "StreamSpecification"),
                        "{\"StreamEnabled\":true,\"StreamViewType\":\"KEYS_ONLY\"}");
    }
}

void ddb_add(struct request *request, const struct action *action)
{
    static const char *const in_transaction[] = {[GET_ITEM] = "Get",
                                                 [PUT_ITEM] = "Put",
                                                 [UPDATE_ITEM] = "Update",
                                                 [DELETE_ITEM] = "Delete",
                                                 [CONDITION_CHECK] = "ConditionCheck"};
    size_t depth = open_level(request, NULL, '{');
    if (request->operation == BATCH_GET_ITEM) {
        put_key(request, &action->key);
    } else if (request->operation == BATCH_WRITE_ITEM) {
        assert(action->condition == NULL);
        open_level(request, action->operation == PUT_ITEM ? "PutRequest" : "DeleteRequest", '{');
        put_action(request, action);
    } else {
        open_level(request, in_transaction[action->operation], '{');
        put_text(request, "TableName", request->table);
        put_action(request, action);
    }
    ddb_close_to(request, depth);
}

void ddb_build(struct request *request, const struct client *client, const struct action *action)
{
    ddb_begin(request, client, action->operation);
    if (action->operation != GET_ITEM) {
        put_text(request, "ReturnValuesOnConditionCheckFailure", "ALL_OLD");
    }
    if (action->operation == UPDATE_ITEM && !action->omits_item) {
        put_text(request, "ReturnValues", "ALL_NEW");
    }
    put_action(request, action);
}

void ddb_build_page(struct request *request, const struct client *client,
                    const struct page_request *page)
{
    assert(page->condition != NULL || !ddb_has_namespace(client));
    ddb_begin(request, client, page->condition != NULL ? QUERY : SCAN);
    if (page->condition != NULL) {
        buffer_put_text(member(request, "ScanIndexForward"), page->backwards ? "false" : "true");
        put_text(request, "KeyConditionExpression", page->condition);
        size_t depth = open_level(request, "ExpressionAttributeValues", '{');
        address_put_partition(member(request, ":p"), request->prefix, page->from);
        if (mentions(page->condition, ":a")) {
            address_put_sort(member(request, ":a"), page->from);
        }
        if (mentions(page->condition, ":z")) {
            address_put_sort(member(request, ":z"), page->through);
        }
        ddb_close_to(request, depth);
    }
    if (page->limit != 0) {
        json_put_unsigned(member(request, "Limit"), page->limit);
    }
    if (page->start_key.size > 0) {
        struct decoder keys = decoder_of(page->start_key);
        open_level(request, "ExclusiveStartKey", '{');
        for (size_t i = 0; i < 2; i++) {
            struct value key = value_text(i == 0 ? "PK" : "SK", decode_string(&keys));
            put_value(request, &key);
        }
    }
}

tally_status ddb_perform(struct client *client, const struct action *action,
                         struct request *request, struct call *call)
{
    struct request dropped = {0};
    request = request != NULL ? request : &dropped;
    ddb_build(request, client, action);
    tally_status status = ddb_send(client, request, 1, call);
    ddb_free(&dropped, 1);
    return status;
}

tally_status ddb_get_pair(struct client *client, const struct action gets[2],
                          struct request *request, const struct node *items[2], struct call *call)
{
    items[0] = items[1] = NULL;
    ddb_begin(request, client, TRANSACT_GET_ITEMS);
    ddb_add(request, &gets[0]);
    ddb_add(request, &gets[1]);
    tally_status status = ddb_send(client, request, 1, call);
    if (status != TALLY_OK) {
        return status;
    }
    const struct node *first = node_first(node_get(request->reply.root, "Responses"));
    if (first == NULL || first->next == NULL) {
        return call_fail(call, TALLY_IO, "a reply from DynamoDB lacks an item that was asked for");
    }
    items[0] = node_get(first, "Item");
    items[1] = node_get(first->next, "Item");
    return TALLY_OK;
}
