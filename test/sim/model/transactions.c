/* TransactWriteItems and TransactGetItems.
 *
 * A transaction is decided when it arrives, and then holds its items. Each is applied at a moment
 * of its own, so plain reads can see any part of it, and the answer follows the last. */

#include "sim/model/request.h"

#define MAX_ACTIONS 100
#define MAX_TRANSACTION_BYTES (4 * MIB)
#define PRICE 2

struct held_write {
    struct timer due;
    struct service *service;
    struct slot *slot;
    const struct value *item;
};

/* Why an action cancels its transaction; `code` is NULL if it does not. */
struct reason {
    const char *code;
    const struct value *item;
};

static bool reply_cancellation(struct request *request, const struct reason *reasons, size_t count)
{
    size_t first = 0;
    while (first < count && reasons[first].code == NULL) {
        first++;
    }
    if (first == count) {
        return false;
    }
    reply_error(request, "TransactionCanceledException", "Transaction cancelled");
    reply_member(request, "CancellationReasons");
    for (size_t i = 0; i < count; i++) {
        buffer_printf(request->out, "%c{\"Code\":\"%s\"", i == 0 ? '[' : ',',
                      reasons[i].code == NULL ? "None" : reasons[i].code);
        reply_item(request, "Item", reasons[i].item);
        buffer_put_byte(request->out, '}');
    }
    buffer_put_byte(request->out, ']');
    return true;
}

/* The faults fall on one action, and hide whatever else that had to say. */
static void add_faults(struct world *world, struct reason *reasons, size_t count)
{
    if (world_strikes(world, FAULT_TRANSACTION_CONFLICT)) {
        reasons[world_below(world, count)] = (struct reason){"TransactionConflict"};
    } else if (world_strikes(world, FAULT_THROTTLING)) {
        reasons[world_below(world, count)] = (struct reason){
            world_one_in(world, 2) ? "ThrottlingError" : "ProvisionedThroughputExceeded"};
    }
}

static struct reason obstacle_at(struct request *request, struct key key, enum usage usage)
{
    const struct slot *slot = table_find(request->table, key);
    if (!capacity_admits(request, key, usage)) {
        return (struct reason){"ThrottlingError"};
    }
    return (struct reason){slot != NULL && slot->held ? "TransactionConflict" : NULL};
}

static struct write plan_action(struct request *request, const struct value *action)
{
    static const char *const kinds[] = {"Put", "Update", "Delete", "ConditionCheck"};
    for (enum write_kind kind = WRITE_PUT; kind <= WRITE_CHECK; kind++) {
        const struct value *fields = value_member(action, kinds[kind]);
        if (fields != NULL && value_count(action) == 1 &&
            value_member(fields, "ReturnValues") == NULL) {
            return write_plan(request, kind, fields);
        }
    }
    refuse_invalid(request, "a transaction has a malformed action");
}

static size_t plan_actions(struct request *request, struct write *writes)
{
    const struct value *list = list_field(request, request->body, "TransactItems", MAX_ACTIONS);
    struct key keys[MAX_ACTIONS];
    size_t count = 0;
    size_t bytes = 0;
    for (const struct value *each = list->first; each != NULL; each = each->next, count++) {
        writes[count] = plan_action(request, each);
        keys[count] = writes[count].slot->key;
        require_new_key(request, keys, count);
        bytes += item_size(writes[count].after);
    }
    if (bytes > MAX_TRANSACTION_BYTES) {
        refuse_invalid(request, "the transaction is too big");
    }
    return count;
}

static struct reason reason_of(struct request *request, const struct write *write)
{
    struct reason reason = obstacle_at(request, write->slot->key, USAGE_WRITE);
    if (reason.code == NULL && !write->allowed) {
        return (struct reason){"ConditionalCheckFailed",
                               write->returns_stale ? write->before : NULL};
    }
    return reason.code == NULL && write->unfit != NULL ? (struct reason){"ValidationError"}
                                                       : reason;
}

static void apply_held(struct timer *due)
{
    struct held_write *write = CONTAINER_OF(due, struct held_write, due);
    table_store(&write->service->table, write->slot, write->item, write->service->world->now_us);
    write->service->unapplied_writes--;
}

static void hold(struct request *request, const struct write *writes, size_t count)
{
    struct world *world = request->world;
    struct service *service = request->service;
    int64_t stall_us = world_strikes(world, FAULT_STALLED_COMMIT) ? world_delay_us(world) : 0;
    for (size_t i = 0; i < count; i++) {
        struct held_write *held = world_allocate(world, sizeof *held);
        *held = (struct held_write){
            {apply_held}, service, writes[i].slot, write_result(request, &writes[i])};
        held->slot->held = true;
        service->unapplied_writes++;
        int64_t due_us = world->now_us + world_between(world, 0, service->transaction_us);
        world_set_timer(world, &held->due, due_us + (world_one_in(world, 2) ? stall_us : 0));
    }
    request->answer->ready_us += service->transaction_us + stall_us + 1;
}

void transact_write_items(struct request *request)
{
    allow_fields(request, request->body, "TransactItems ");
    struct write writes[MAX_ACTIONS];
    struct reason reasons[MAX_ACTIONS];
    size_t count = plan_actions(request, writes);
    for (size_t i = 0; i < count; i++) {
        reasons[i] = reason_of(request, &writes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (capacity_admits(request, writes[i].slot->key, USAGE_WRITE) || reasons[i].code == NULL) {
            capacity_charge(request, writes[i].slot->key, USAGE_WRITE, PRICE * writes[i].units);
        }
    }
    add_faults(request->world, reasons, count);
    if (reply_cancellation(request, reasons, count)) {
        request->answer->ready_us += request->service->transaction_us;
    } else {
        hold(request, writes, count);
    }
}

void transact_get_items(struct request *request)
{
    allow_fields(request, request->body, "TransactItems ");
    const struct value *list = list_field(request, request->body, "TransactItems", MAX_ACTIONS);
    struct key keys[MAX_ACTIONS];
    struct reason reasons[MAX_ACTIONS];
    size_t count = 0;
    size_t bytes = 0;
    reply_member(request, "Responses");
    for (const struct value *each = list->first; each != NULL; each = each->next, count++) {
        const struct value *fields = required_field(request, each, "Get", VALUE_M);
        allow_fields(request, fields, "TableName Key ");
        require_table_field(request, fields);
        keys[count] = key_from_wire(request, required_field(request, fields, "Key", VALUE_M));
        require_new_key(request, keys, count);
        reasons[count] = obstacle_at(request, keys[count], USAGE_READ);
        const struct value *item = read_item(request, keys[count], PRICE);
        bytes += item_size(item);
        buffer_put_text(request->out, count == 0 ? "[{" : ",{");
        reply_item(request, "Item", item);
        buffer_put_text(request->out, each->next == NULL ? "}]" : "}");
    }
    if (bytes > MAX_TRANSACTION_BYTES) {
        refuse_invalid(request, "the transaction is too big");
    }
    add_faults(request->world, reasons, count);
    reply_cancellation(request, reasons, count);
    request->answer->ready_us += request->service->transaction_us;
}
