#include "engines/dynamodb/format/register_item.h"

#include "base/hash.h"

struct address dynamodb_cell_address(enum cell_kind kind, const char *name)
{
    return (struct address){kind == CELL_COUNTER ? ITEM_COUNTER : ITEM_CHECKPOINT,
                            .major = hash64(slice_of_text(name), 0) % CELL_SHARDS, .name = name};
}

static struct address address_of_archive(const char *name, uint64_t epoch)
{
    return (struct address){ITEM_RECEIPTS, 0, hash64(slice_of_text(name), 0),
                            epoch % ARCHIVED_EPOCHS};
}

void dynamodb_cell_put(struct request *request, int64_t value)
{
    ddb_put(request, ",'v':" AS_I64 ",'e':{'N':'0'},'r':{'M':{}},'p':{'M':{}}", value);
}

static bool parse_receipts(const struct node *map, struct cell_state *cell)
{
    for (const struct node *one = node_first(map); one != NULL; one = one->next) {
        int64_t value = 0;
        if (cell->receipt_count == RECEIPTS_PER_EPOCH || !attribute_i64(map, one->name, &value)) {
            return false;
        }
        store_u64(cell->receipts[cell->receipt_count][0], address_id_parse(one->name));
        store_u64(cell->receipts[cell->receipt_count++][1], (uint64_t)value);
    }
    return map != NULL;
}

tally_status dynamodb_cell_parse(const struct node *item, struct cell_state *cell,
                                 struct call *call)
{
    *cell = (struct cell_state){.exists = item != NULL};
    if (item != NULL &&
        (!parse_receipts(attribute_map(item, "r"), cell) || attribute_map(item, "p") == NULL ||
         !attribute_i64(item, "v", &cell->value) || !attribute_u64(item, "e", &cell->epoch))) {
        return call_fail(call, TALLY_DAMAGED, "the counter or checkpoint \"%s\" is malformed",
                         attribute_text(item, "SK"));
    }
    return TALLY_OK;
}

tally_status dynamodb_cell_read(struct client *client, enum cell_kind kind, const char *name,
                                struct cell_state *cell, struct call *call)
{
    struct address address = dynamodb_cell_address(kind, name);
    struct request request;
    ddb_start_at(&request, client, GET_ITEM, &address);
    tally_status status = ddb_send(client, &request, 1, call);
    if (status == TALLY_OK) {
        status = dynamodb_cell_parse(ddb_item(&request), cell, call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status dynamodb_cell_archive(struct client *client, const char *name,
                                   const struct cell_state *cell, struct call *call)
{
    assert(cell->receipt_count == RECEIPTS_PER_EPOCH);
    struct address address = address_of_archive(name, cell->epoch);
    struct request request;
    ddb_start_at(&request, client, PUT_ITEM, &address);
    ddb_put(&request, ",'e':" AS_U64 ",'d':", cell->epoch);
    ddb_put_bytes(&request, (struct slice){(const uint8_t *)cell->receipts, sizeof cell->receipts});
    ddb_put(&request,
            "},'ConditionExpression':'attribute_not_exists(e) OR e < :epoch'"
            ",'ExpressionAttributeValues':{':epoch':" AS_U64 "}",
            cell->epoch);
    tally_status status = ddb_send(client, &request, 1, call);
    ddb_free(&request, 1);
    return status;
}

tally_status dynamodb_cell_recall(struct client *client, const char *name, uint64_t epoch,
                                  uint64_t id, bool *found, int64_t *value, struct call *call)
{
    struct address address = address_of_archive(name, epoch);
    struct request request;
    ddb_start_at(&request, client, GET_ITEM, &address);
    tally_status status = ddb_send(client, &request, 1, call);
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
