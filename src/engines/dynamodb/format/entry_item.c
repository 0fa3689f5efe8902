#include "engines/dynamodb/format/entry_item.h"

#include "engines/dynamodb/format/attributes.h"

static void expect(struct action *action, struct entry_version version)
{
    action->condition = version.found ? "v = :value AND b = :detail" : IF_ABSENT;
    action->values[0] = value_i64(":value", version.value);
    action->values[1] = value_i64(":detail", version.detail);
}

struct action entry_item_write(const struct entry_write *write)
{
    struct address key = dynamodb_register_address(write->kind, write->name);
    if (write->remove) {
        return (struct action){.operation = DELETE_ITEM, .key = key};
    }
    struct action put = {
        .operation = PUT_ITEM,
        .key = key,
        .attributes = {value_i64("v", write->value), value_i64("b", write->detail),
                       value_if(write->bytes.size > 0, value_bytes("d", write->bytes))}};
    if (write->expected != NULL) {
        expect(&put, *write->expected);
    }
    return put;
}

/* An update that changes nothing, since applications' policies need not allow a ConditionCheck. */
struct action entry_item_guard(const struct entry_write *write)
{
    struct action check = {.operation = UPDATE_ITEM,
                           .key = dynamodb_register_address(write->kind, write->guard),
                           .update = "SET v = :value",
                           .omits_item = true};
    expect(&check, write->guard_version);
    return check;
}

tally_status entry_item_parse(const struct node *item, struct entry_version *version,
                              struct call *call)
{
    *version = (struct entry_version){.found = item != NULL};
    if (item != NULL && (!attribute_i64(item, "v", &version->value) ||
                         !attribute_i64(item, "b", &version->detail))) {
        return call_fail(call, TALLY_DAMAGED, "the lease or snapshot \"%s\" is malformed",
                         attribute_text(item, "SK"));
    }
    return item_require_known(item, "vbd", call);
}
