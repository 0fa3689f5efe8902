/* Writing and deleting the registers of an import. */
#include "engines/dynamodb/admin/import_fence.h"
#include "engines/dynamodb/admin/table.h"
#include "engines/dynamodb/format/entry_item.h"
#include "engines/dynamodb/format/key_item.h"
#include "format/version.h"

/* Starts a transaction that holds only for the present importer. It leaves its names in the
 * sequence item, as its kind's byte and each name with its NUL, unless it empties the store. */
static void begin(struct request *request, struct import_fence *fence, enum register_kind kind,
                  const struct named_value *registers, size_t count, bool deleting)
{
    if (deleting && !fence->continues) {
        ddb_begin(request, &fence->db->client, TRANSACT_WRITE_ITEMS);
        ddb_add(request, &(struct action){.operation = CONDITION_CHECK,
                                          .key = ADDRESS_OF_SEQUENCE,
                                          .condition = "i = :id",
                                          .values = {value_id(":id", fence->id)}});
        return;
    }
    struct buffer names = {0};
    buffer_put_byte(&names, (uint8_t)kind);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(&names, registers[i].name);
    }
    import_fence_begin_transaction(request, fence, &names);
    buffer_free(&names);
}

/* In a store that may have been in use, a counter or checkpoint keeps its item, with the receipts
 * and the incarnation that refuse late requests. Its keys are written or deleted one by one. */
static struct action update_in_place(enum register_kind kind, const struct named_value *reg,
                                     bool deleting)
{
    return (struct action){
        .operation = UPDATE_ITEM,
        .key = dynamodb_register_address(kind, reg->name),
        .update = deleting ? "SET n = if_not_exists(n, :zero) REMOVE v"
                           : "SET v = :value, e = if_not_exists(e, :zero),"
                             " r = if_not_exists(r, :none), p = if_not_exists(p, :none)",
        .values = {value_i64(":value", reg->value), value_u64(":zero", 0),
                   value_map(":none", NULL, 0)}};
}

static struct action action_of(const struct import_fence *fence, enum register_kind kind,
                               const struct key_state *reg, bool deleting)
{
    const struct named_value *named = &reg->named;
    if (fence->continues && kind < REGISTER_KEY) {
        return update_in_place(kind, named, deleting);
    }
    if (deleting) {
        return (struct action){.operation = DELETE_ITEM,
                               .key = dynamodb_register_address(kind, named->name)};
    }
    if (register_kind_is_entry(kind)) {
        return entry_item_write(&(struct entry_write){
            .kind = kind, .name = named->name, .value = named->value, .detail = named->delta});
    }
    return kind == REGISTER_KEY ? key_item_put(reg) : dynamodb_register_put(kind, named);
}

/* Gives `key` its counter's incarnation, unless the key before it was that counter's too. */
static tally_status find_incarnation(struct client *client, const char *before,
                                     struct key_state *key, struct call *call)
{
    struct register_name counter = register_key_counter(key->named.name);
    if (before != NULL && strcmp(register_key_counter(before).text, counter.text) == 0) {
        return TALLY_OK;
    }
    struct register_state state = {0};
    tally_status status =
        dynamodb_register_read(client, REGISTER_COUNTER, counter.text, &state, call);
    key->incarnation = state.incarnation;
    return status;
}

static tally_status transact_registers(struct import_fence *fence, enum register_kind kind,
                                       const struct named_value *registers, size_t count,
                                       bool deleting, struct call *call)
{
    struct request request;
    begin(&request, fence, kind, registers, count, deleting);
    struct key_state reg = {0};
    for (size_t i = 0; i < count; i++) {
        const char *before = reg.named.name;
        reg.named = registers[i];
        tally_status status = fence->continues && kind == REGISTER_KEY && !deleting
                                  ? find_incarnation(&fence->db->client, before, &reg, call)
                                  : TALLY_OK;
        if (status != TALLY_OK) {
            ddb_free(&request, 1);
            return status;
        }
        struct action action = action_of(fence, kind, &reg, deleting);
        ddb_add(&request, &action);
    }
    return import_fence_send_transaction(&request, fence, call);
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

/* Reads the names of the latest transaction on registers. They are part of `request`, which the
 * caller frees whatever the status. */
static tally_status read_latest_names(struct import_fence *fence, struct request *request,
                                      enum register_kind *kind, struct register_page *page,
                                      struct call *call)
{
    tally_status status = ddb_perform(
        &fence->db->client, &(struct action){.operation = GET_ITEM, .key = ADDRESS_OF_SEQUENCE},
        request, call);
    struct decoder names = decoder_of(attribute_bytes(ddb_item(request), "k"));
    uint8_t kind_byte = decode_byte(&names);
    *kind = LESSER(kind_byte, REGISTER_RECEIPT);
    while (names.left > 0 && page->count < MAX_TRANSACTION_ITEMS) {
        page->registers[page->count++].name = decode_string(&names);
    }
    return status;
}

/* A listing can miss the registers of a transaction that is half applied, so these go by name. */
static tally_status delete_latest_registers(struct import_fence *fence, struct call *call)
{
    struct request request;
    enum register_kind kind;
    struct register_page page = {0};
    tally_status status = read_latest_names(fence, &request, &kind, &page, call);
    if (status == TALLY_OK) {
        status = write_registers(fence, kind, &page, true, call);
    }
    ddb_free(&request, 1);
    return status;
}

/* A transactional read succeeds only when no transaction is writing its items. */
tally_status import_fence_await_registers(struct import_fence *fence, struct call *call)
{
    struct request requests[2];
    enum register_kind kind;
    struct register_page page = {0};
    tally_status status = read_latest_names(fence, &requests[0], &kind, &page, call);
    ddb_begin(&requests[1], &fence->db->client, TRANSACT_GET_ITEMS);
    for (size_t i = 0; i < page.count; i++) {
        struct action get = dynamodb_register_get_action(kind, page.registers[i].name);
        ddb_add(&requests[1], &get);
    }
    if (status == TALLY_OK && page.count > 0) {
        status = ddb_send(&fence->db->client, &requests[1], 1, call);
    }
    ddb_free(requests, COUNT_OF(requests));
    return status;
}

tally_status import_fence_remove_registers(struct import_fence *fence, enum register_kind kind,
                                           const struct register_page *page, struct call *call)
{
    return write_registers(fence, kind, page, true, call);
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
