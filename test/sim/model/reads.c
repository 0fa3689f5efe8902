/* GetItem and BatchGetItem. Like every plain read, they see a transaction's items one by one. */
#include "sim/model/request.h"

#define MAX_BATCH_KEYS 100
#define MAX_BATCH_REPLY_BYTES (16 * MIB)

void require_consistent_read(struct request *request, const struct value *fields)
{
    if (!required_field(request, fields, "ConsistentRead", VALUE_BOOL)->number) {
        refuse_invalid(request, "eventually consistent reads are not modelled");
    }
}

const struct value *read_item(struct request *request, struct key key, double price)
{
    const struct slot *slot = table_find(request->table, key);
    const struct value *item = slot == NULL ? NULL : slot->item;

    capacity_charge(request, key, USAGE_READ, price * capacity_units(USAGE_READ, item_size(item)));
    return item;
}

void get_item(struct request *request)
{
    const struct value *body = request->body;
    allow_fields(request, body, "TableName Key ConsistentRead ");
    require_table_field(request, body);
    require_consistent_read(request, body);
    struct key key = key_from_wire(request, required_field(request, body, "Key", VALUE_M));
    if (!capacity_admits(request, key, USAGE_READ)) {
        refuse_throttled(request);
    }
    reply_item(request, "Item", read_item(request, key, 1));
}

/* Takes the keys in any order, as the service answers in none. */
static size_t shuffled_keys(struct request *request, const struct value *fields, struct key *keys)
{
    const struct value *list = list_field(request, fields, "Keys", MAX_BATCH_KEYS);
    size_t count = 0;
    for (const struct value *each = list->first; each != NULL; each = each->next, count++) {
        struct key key = keys[count] = key_from_wire(request, each);
        require_new_key(request, keys, count);
        size_t other = world_below(request->world, count + 1);
        keys[count] = keys[other];
        keys[other] = key;
    }
    return count;
}

static void reply_unprocessed(struct request *request, const struct key *keys, size_t count)
{
    reply_member(request, "UnprocessedKeys");
    buffer_put_byte(request->out, '{');
    for (size_t i = 0; i < count; i++) {
        if (i == 0) {
            reply_member(request, request->table->name);
        }
        buffer_put_text(request->out, i == 0 ? "{\"ConsistentRead\":true,\"Keys\":[" : ",");
        item_to_wire(request->out, key_to_item(request, keys[i]));
    }
    buffer_put_text(request->out, count > 0 ? "]}}" : "}");
}

void batch_get_item(struct request *request)
{
    const struct value *fields = batch_field(request);
    allow_fields(request, fields, "Keys ConsistentRead ");
    require_consistent_read(request, fields);
    struct key keys[MAX_BATCH_KEYS];
    size_t count = shuffled_keys(request, fields, keys);

    buffer_printf(request->out, "\"Responses\":{\"%s\":[", request->table->name);
    size_t start = request->out->size;
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (request->out->size > MAX_BATCH_REPLY_BYTES ||
            !capacity_admits(request, keys[i], USAGE_READ) ||
            world_strikes(request->world, FAULT_UNPROCESSED_ITEM)) {
            keys[left++] = keys[i];
            continue;
        }
        const struct value *item = read_item(request, keys[i], 1);
        if (item != NULL) {
            buffer_put(request->out, ",", request->out->size > start);
            item_to_wire(request->out, item);
        }
    }
    if (left == count) {
        refuse_throttled(request);
    }
    buffer_put_text(request->out, "]}");
    reply_unprocessed(request, keys, left);
}
