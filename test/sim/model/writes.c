/* PutItem, UpdateItem, DeleteItem and BatchWriteItem. */
#include "sim/model/expression.h"

#define MAX_BATCH_WRITES 25

#define CONDITION_FIELDS                                                                           \
    "TableName ConditionExpression ExpressionAttributeNames ExpressionAttributeValues "            \
    "ReturnValuesOnConditionCheckFailure ReturnValues "

static struct write write_begin(struct request *request, enum write_kind kind,
                                const struct value *fields)
{
    const struct value *item = kind == WRITE_PUT ? item_field(request, fields, "Item") : NULL;
    if (item_size(item) > MAX_ITEM_BYTES) {
        refuse_invalid(request, "the item is too big");
    }
    struct key key = kind == WRITE_PUT
                         ? key_of_item(request, item)
                         : key_from_wire(request, required_field(request, fields, "Key", VALUE_M));
    struct slot *slot = table_find_or_add(request->table, key);
    return (struct write){slot, slot->item, kind == WRITE_CHECK ? slot->item : item};
}

/* A write pays for the larger of the two items, even if its condition fails. */
static double units_of(const struct write *write)
{
    size_t before = item_size(write->before);
    size_t after = item_size(write->after);
    return capacity_units(USAGE_WRITE, GREATER(before, after));
}

struct write write_plan(struct request *request, enum write_kind kind, const struct value *fields)
{
    allow_fields(request, fields,
                 kind == WRITE_PUT      ? CONDITION_FIELDS "Item "
                 : kind == WRITE_UPDATE ? CONDITION_FIELDS "Key UpdateExpression "
                                        : CONDITION_FIELDS "Key ");
    require_table_field(request, fields);
    struct write write = write_begin(request, kind, fields);
    struct expressions expressions = expressions_open(request, fields);
    write.allowed = condition_holds(&expressions, write.before);
    if (kind == WRITE_UPDATE) {
        update_apply(&expressions, &write);
    }
    expressions_close(&expressions);
    write.returns_stale = choice_field(request, fields, "ReturnValuesOnConditionCheckFailure",
                                       (const char *[]){"NONE", "ALL_OLD", NULL});
    write.units = units_of(&write);
    return write;
}

const struct value *write_result(struct request *request, const struct write *write)
{
    return write->after == NULL ? NULL : value_copy(request->table->arena, write->after);
}

static const struct value *returned_by(struct request *request, enum write_kind kind,
                                       const struct write *write)
{
    const char *choices[] = {"NONE", "ALL_OLD", "ALL_NEW", NULL};
    const struct value *items[] = {NULL, write->before, write->after};
    if (kind != WRITE_UPDATE) {
        choices[2] = NULL;
    }
    return items[choice_field(request, request->body, "ReturnValues", choices)];
}

static void write_alone(struct request *request, enum write_kind kind)
{
    struct write write = write_plan(request, kind, request->body);
    const struct value *returned = returned_by(request, kind, &write);
    if (!capacity_admits(request, write.slot->key, USAGE_WRITE)) {
        refuse_throttled(request);
    }
    if (write.slot->held && (write.allowed || world_one_in(request->world, 2))) {
        refuse(request, "TransactionConflictException", "Transaction is ongoing for the item");
    }
    capacity_charge(request, write.slot->key, USAGE_WRITE, write.units);
    if (!write.allowed) {
        reply_error(request, "ConditionalCheckFailedException", "The conditional request failed");
        reply_item(request, "Item", write.returns_stale ? write.before : NULL);
    } else if (write.unfit != NULL) {
        refuse_invalid(request, "%s", write.unfit);
    } else {
        table_store(request->table, write.slot, write_result(request, &write),
                    request->world->now_us);
        reply_item(request, "Attributes", returned);
    }
}

void put_item(struct request *request)
{
    write_alone(request, WRITE_PUT);
}

void update_item(struct request *request)
{
    write_alone(request, WRITE_UPDATE);
}

void delete_item(struct request *request)
{
    write_alone(request, WRITE_DELETE);
}

static struct write plan_batched(struct request *request, const struct value *element)
{
    allow_fields(request, element, "PutRequest DeleteRequest ");
    if (value_count(element) != 1) {
        refuse_invalid(request, "a batched write must be one put or one delete");
    }
    bool puts = value_member(element, "PutRequest") != NULL;
    allow_fields(request, element->first, puts ? "Item " : "Key ");
    return write_begin(request, puts ? WRITE_PUT : WRITE_DELETE, element->first);
}

static bool apply_batched(struct request *request, const struct write *write)
{
    if (write->slot->held || !capacity_admits(request, write->slot->key, USAGE_WRITE) ||
        world_strikes(request->world, FAULT_UNPROCESSED_ITEM)) {
        return false;
    }
    capacity_charge(request, write->slot->key, USAGE_WRITE, units_of(write));
    table_store(request->table, write->slot, write_result(request, write), request->world->now_us);
    return true;
}

static void reply_unprocessed(struct request *request, const struct write *writes, size_t count)
{
    reply_member(request, "UnprocessedItems");
    buffer_put_byte(request->out, '{');
    for (size_t i = 0; i < count; i++) {
        if (i == 0) {
            reply_member(request, request->table->name);
        }
        bool puts = writes[i].after != NULL;
        buffer_printf(request->out, "%c{\"%sRequest\":{", i == 0 ? '[' : ',',
                      puts ? "Put" : "Delete");
        reply_item(request, puts ? "Item" : "Key",
                   puts ? writes[i].after : key_to_item(request, writes[i].slot->key));
        buffer_put_text(request->out, i + 1 == count ? "}}]" : "}}");
    }
    buffer_put_byte(request->out, '}');
}

void batch_write_item(struct request *request)
{
    const char *table = batch_field(request)->name;
    const struct value *list =
        list_field(request, value_member(request->body, "RequestItems"), table, MAX_BATCH_WRITES);
    struct write writes[MAX_BATCH_WRITES];
    struct key keys[MAX_BATCH_WRITES];
    size_t count = 0;
    for (const struct value *each = list->first; each != NULL; each = each->next, count++) {
        writes[count] = plan_batched(request, each);
        keys[count] = writes[count].slot->key;
        require_new_key(request, keys, count);
    }
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        if (!apply_batched(request, &writes[i])) {
            writes[left++] = writes[i];
        }
    }
    if (left == count) {
        refuse_throttled(request);
    }
    reply_unprocessed(request, writes, left);
}
