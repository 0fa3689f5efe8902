#include "engines/dynamodb/format/key_item.h"

#include "engines/dynamodb/format/attributes.h"

struct action key_item_put(const struct key_state *key)
{
    return (struct action){
        .operation = PUT_ITEM,
        .key = dynamodb_register_address(REGISTER_KEY, key->named.name),
        .attributes = {value_i64("v", key->named.value), value_i64("b", key->named.delta),
                       value_u64("n", key->incarnation)},
    };
}

tally_status key_item_parse(const struct node *item, struct key_state *key, struct call *call)
{
    *key = (struct key_state){.named.name = attribute_text(item, "SK")};
    if (strlen(key->named.name) > TALLY_MAX_COUNTER_KEY_BYTES + 1 ||
        !attribute_i64(item, "v", &key->named.value) ||
        !attribute_i64(item, "b", &key->named.delta) ||
        !attribute_u64(item, "n", &key->incarnation)) {
        return call_fail(call, TALLY_DAMAGED, "a key of counter \"%s\" is malformed",
                         register_key_counter(key->named.name).text);
    }
    return item_require_known(item, "vbn", call);
}
