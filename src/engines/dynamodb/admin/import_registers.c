/* Writing and deleting the registers of an import. */
#include "engines/dynamodb/admin/import_fence.h"

/* The first action of a transaction on registers, which holds only for the present importer. A
 * write also leaves its names there, as its kind's byte and each name with its NUL. */
static void put_fence(struct request *request, struct import_fence *fence, enum register_kind kind,
                      const struct named_value *registers, size_t count, bool deleting)
{
    ddb_put(request, "{'%s':{'TableName':'%s','Key':{", deleting ? "ConditionCheck" : "Update",
            fence->db->client.table);
    ddb_put_key(request, &ADDRESS_OF_SEQUENCE);
    ddb_put(request, "},'ExpressionAttributeValues':{':id':" AS_ID,
            address_id_text(fence->id).text);
    if (deleting) {
        ddb_put(request, "},'ConditionExpression':'i = :id'}}");
        return;
    }
    struct buffer names = {0};
    buffer_put_byte(&names, (uint8_t)kind);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(&names, registers[i].name);
    }
    ddb_put(request, ",':number':" AS_U64 ",':names':", ++fence->register_writes);
    ddb_put_bytes(request, buffer_slice(&names));
    ddb_put(request, "},'UpdateExpression':'SET c = :number, k = :names','ConditionExpression':"
                     "'i = :id AND (attribute_not_exists(c) OR c <= :number)'}}");
    request->body.failed |= names.failed;
    buffer_free(&names);
}

static tally_status transact_registers(struct import_fence *fence, enum register_kind kind,
                                       const struct named_value *registers, size_t count,
                                       bool deleting, struct call *call)
{
    struct client *client = &fence->db->client;
    struct request request;
    ddb_start(&request, client, TRANSACT_WRITE_ITEMS);
    ddb_put(&request, ",'TransactItems':[");
    put_fence(&request, fence, kind, registers, count, deleting);
    for (size_t i = 0; i < count; i++) {
        struct address address = dynamodb_register_address(kind, registers[i].name);
        ddb_put(&request, ",{'%s':{'TableName':'%s','%s':{", deleting ? "Delete" : "Put",
                client->table, deleting ? "Key" : "Item");
        ddb_put_key(&request, &address);
        if (!deleting) {
            dynamodb_register_put(&request, registers[i].value);
        }
        ddb_put(&request, "}}}");
    }
    ddb_put(&request, "]");
    tally_status status = ddb_send(client, &request, 1, call);
    status =
        status == TALLY_OK && ddb_refused(&request) ? import_fence_fail_replaced(call) : status;
    ddb_free(&request, 1);
    return status;
}

static tally_status write_registers(struct import_fence *fence, enum register_kind kind,
                                    const struct register_page *page, bool deleting,
                                    struct call *call)
{
    const size_t most = MAX_TRANSACTION_ITEMS - 1;
    tally_status status = TALLY_OK;
    for (size_t at = 0; at < page->count && status == TALLY_OK; at += most) {
        status = transact_registers(fence, kind, page->registers + at,
                                    LESSER(page->count - at, most), deleting, call);
    }
    return status;
}

/* Deletes every register, or else refuses a store that has any. */
static tally_status clear_registers(struct import_fence *fence, bool deleting, struct call *call)
{
    tally_status status = TALLY_OK;
    for (enum register_kind kind = REGISTER_COUNTER;
         kind <= REGISTER_CHECKPOINT && status == TALLY_OK;) {
        struct register_page page = {0};
        status = dynamodb_register_page(fence->db, kind, "", &page, call);
        if (status == TALLY_OK && page.count > 0) {
            status = deleting ? write_registers(fence, kind, &page, true, call)
                              : engine_refuse_not_empty(call);
        }
        kind += page.count < REGISTER_PAGE_REGISTERS;
        arena_free(&page.names);
    }
    return status;
}

/* A listing can miss the registers of a transaction that is half applied, so these go by name. */
static tally_status delete_latest_registers(struct import_fence *fence, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &fence->db->client, GET_ITEM, &ADDRESS_OF_SEQUENCE);
    tally_status status = ddb_send(&fence->db->client, &request, 1, call);
    struct decoder names = decoder_of(attribute_bytes(ddb_item(&request), "k"));
    enum register_kind kind =
        decode_byte(&names) == REGISTER_COUNTER ? REGISTER_COUNTER : REGISTER_CHECKPOINT;
    struct register_page page = {0};
    while (names.left > 0 && page.count < REGISTER_PAGE_REGISTERS) {
        page.registers[page.count++].name = decode_string(&names);
    }
    if (status == TALLY_OK) {
        status = write_registers(fence, kind, &page, true, call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status import_fence_write_registers(struct import_fence *fence, enum register_kind kind,
                                          const struct register_page *page, struct call *call)
{
    return write_registers(fence, kind, page, false, call);
}

tally_status import_fence_refuse_registers(struct import_fence *fence, struct call *call)
{
    return clear_registers(fence, false, call);
}

tally_status import_fence_discard_registers(struct import_fence *fence, struct call *call)
{
    tally_status status = import_fence_renew(fence, true, call);
    if (status == TALLY_OK) {
        status = delete_latest_registers(fence, call);
    }
    return status == TALLY_OK ? clear_registers(fence, true, call) : status;
}
