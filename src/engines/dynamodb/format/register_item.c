#include "engines/dynamodb/format/register_item.h"

#include "base/hash.h"
#include "engines/dynamodb/format/attributes.h"

struct address dynamodb_register_address(enum register_kind kind, const char *name)
{
    if (kind >= REGISTER_KEY) { /* an entry's name has no separator, so all of it counts */
        struct register_name counter = register_key_counter(name);
        return (struct address){.kind = ITEM_ENTRY,
                                .generation = (uint64_t)entry_space(kind),
                                .major = hash64(slice_of_text(counter.text), 0) % REGISTER_SHARDS,
                                .name = name};
    }
    return (struct address){.kind = kind == REGISTER_COUNTER ? ITEM_COUNTER : ITEM_CHECKPOINT,
                            .major = hash64(slice_of_text(name), 0) % REGISTER_SHARDS,
                            .name = name};
}

static struct address address_of_archive(const char *name, uint64_t epoch)
{
    return (struct address){.kind = ITEM_RECEIPTS,
                            .generation = 0,
                            .major = hash64(slice_of_text(name), 0),
                            .minor = epoch % ARCHIVED_EPOCHS};
}

struct action dynamodb_register_get_action(enum register_kind kind, const char *name)
{
    return (struct action){.operation = GET_ITEM, .key = dynamodb_register_address(kind, name)};
}

struct action dynamodb_register_put(enum register_kind kind, const struct named_value *reg)
{
    return (struct action){.operation = PUT_ITEM,
                           .key = dynamodb_register_address(kind, reg->name),
                           .attributes = {value_i64("v", reg->value), value_u64("e", 0),
                                          value_map("r", NULL, 0), value_map("p", NULL, 0)}};
}

static bool parse_receipts(const struct node *map, struct register_state *reg)
{
    for (const struct node *one = node_first(map); one != NULL; one = one->next) {
        int64_t value = 0;
        if (reg->receipt_count == RECEIPTS_PER_EPOCH || !attribute_i64(map, one->name, &value)) {
            return false;
        }
        store_u64(reg->receipts[reg->receipt_count][0], address_id_parse(one->name));
        store_u64(reg->receipts[reg->receipt_count++][1], (uint64_t)value);
    }
    return map != NULL;
}

tally_status dynamodb_register_parse(const struct node *item, struct register_state *reg,
                                     struct call *call)
{
    *reg = (struct register_state){.exists = item != NULL};
    bool has_incarnation = attribute_u64(item, "n", &reg->incarnation);
    reg->deleted = has_incarnation && node_get(item, "v") == NULL;
    if (item != NULL &&
        (!parse_receipts(attribute_map(item, "r"), reg) || attribute_map(item, "p") == NULL ||
         (!reg->deleted && !attribute_i64(item, "v", &reg->value)) ||
         (!has_incarnation && node_get(item, "n") != NULL) ||
         !attribute_u64(item, "e", &reg->epoch))) {
        return call_fail(call, TALLY_DAMAGED, "the counter or checkpoint \"%s\" is malformed",
                         attribute_text(item, "SK"));
    }
    return item_require_known(item, "vnerp", call);
}

tally_status dynamodb_register_read(struct client *client, enum register_kind kind,
                                    const char *name, struct register_state *reg, struct call *call)
{
    struct action get = dynamodb_register_get_action(kind, name);
    struct request request;
    tally_status status = ddb_perform(client, &get, &request, call);
    if (status == TALLY_OK) {
        status = dynamodb_register_parse(ddb_item(&request), reg, call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status dynamodb_register_archive(struct client *client, const char *name,
                                       const struct register_state *reg, struct call *call)
{
    assert(reg->receipt_count == RECEIPTS_PER_EPOCH);
    struct slice receipts = {.bytes = (const uint8_t *)reg->receipts, .size = sizeof reg->receipts};
    struct action put = {.operation = PUT_ITEM,
                         .key = address_of_archive(name, reg->epoch),
                         .attributes = {value_u64("e", reg->epoch), value_bytes("d", receipts)},
                         .condition = "attribute_not_exists(e) OR e < :epoch",
                         .values = {value_u64(":epoch", reg->epoch)}};
    return ddb_perform(client, &put, NULL, call);
}

tally_status dynamodb_register_recall(struct client *client, const char *name, uint64_t epoch,
                                      uint64_t id, bool *found, int64_t *value, struct call *call)
{
    struct action get = {.operation = GET_ITEM, .key = address_of_archive(name, epoch)};
    struct request request;
    tally_status status = ddb_perform(client, &get, &request, call);
    uint64_t archived = 0;
    if (status == TALLY_OK &&
        (!attribute_u64(ddb_item(&request), "e", &archived) || archived != epoch)) {
        status = call_fail(call, TALLY_OUTCOME_UNKNOWN, "too many changes have followed to tell");
    }
    struct decoder receipts = decoder_of(attribute_bytes(ddb_item(&request), "d"));
    while (status == TALLY_OK && receipts.left > 0 && !*found) {
        *found = decode_u64(&receipts) == id;
        uint64_t before = decode_u64(&receipts);
        *value = *found ? (int64_t)before : *value;
    }
    ddb_free(&request, 1);
    return status;
}
