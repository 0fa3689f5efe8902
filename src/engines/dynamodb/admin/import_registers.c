/* Writing and deleting the registers of an import. */
#include "engines/dynamodb/admin/import_fence.h"
#include "engines/dynamodb/admin/table.h"
#include "engines/dynamodb/format/key_item.h"
#include "format/version.h"

/* The first action of a transaction on registers, which holds only for the present importer. A
 * write also leaves its names there, as its kind's byte and each name with its NUL. */
static void put_fence(struct request *request, struct import_fence *fence, enum register_kind kind,
                      const struct named_value *registers, size_t count, bool deleting)
{
    struct action action = {.operation = CONDITION_CHECK,
                            .key = ADDRESS_OF_SEQUENCE,
                            .condition = "i = :id",
                            .values = {value_id(":id", fence->id)}};
    if (deleting) {
        ddb_add(request, &action);
        return;
    }
    struct buffer names = {0};
    buffer_put_byte(&names, (uint8_t)kind);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(&names, registers[i].name);
    }
    action.operation = UPDATE_ITEM;
    action.update = "SET c = :number, k = :names";
    action.condition = "i = :id AND (attribute_not_exists(c) OR c <= :number)";
    action.values[1] = value_u64(":number", ++fence->register_writes);
    action.values[2] = value_buffer(":names", &names);
    ddb_add(request, &action);
    buffer_free(&names);
}

static tally_status transact_registers(struct import_fence *fence, enum register_kind kind,
                                       const struct named_value *registers, size_t count,
                                       bool deleting, struct call *call)
{
    struct client *client = &fence->db->client;
    struct request request;
    ddb_begin(&request, client, TRANSACT_WRITE_ITEMS);
    put_fence(&request, fence, kind, registers, count, deleting);
    for (size_t i = 0; i < count; i++) {
        struct action action = {.operation = DELETE_ITEM,
                                .key = dynamodb_register_address(kind, registers[i].name)};
        if (!deleting) {
            action = kind == REGISTER_KEY ? key_item_put(&(struct key_state){.named = registers[i]})
                                          : dynamodb_register_put(kind, &registers[i]);
        }
        ddb_add(&request, &action);
    }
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

/* Deletes every register, or else refuses a store that has any. Deleted ones count: handles that
 * have seen one no longer look out for an import. */
static tally_status clear_registers(struct import_fence *fence, bool deleting, struct call *call)
{
    tally_status status = TALLY_OK;
    for (enum register_kind kind = REGISTER_COUNTER; kind <= REGISTER_KEY && status == TALLY_OK;) {
        struct register_page page = {0};
        status = dynamodb_register_page(fence->db, &(struct register_range){.kind = kind}, true,
                                        &page, call);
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
    tally_status status = ddb_perform(
        &fence->db->client, &(struct action){.operation = GET_ITEM, .key = ADDRESS_OF_SEQUENCE},
        &request, call);
    struct decoder names = decoder_of(attribute_bytes(ddb_item(&request), "k"));
    uint8_t kind_byte = decode_byte(&names);
    enum register_kind kind = LESSER(kind_byte, REGISTER_KEY);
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
    uint64_t format = 0;
    tally_status status = dynamodb_current_format(fence->db, &format, call);
    if (status == TALLY_OK && kind == REGISTER_KEY) {
        status = format_require_newest(format, "a counter's key", call);
    }
    return status == TALLY_OK ? write_registers(fence, kind, page, false, call) : status;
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
