/* Writing and deleting the cells of an import. */
#include "engines/dynamodb/admin/import_fence.h"

/* The first action of a transaction on cells, which holds only for the present importer. A write
 * also leaves its names there, as its kind's byte and each name with its NUL. */
static void put_fence(struct request *request, struct mark *mark, enum cell_kind kind,
                      const struct cell *cells, size_t count, bool deleting)
{
    ddb_put(request, "{'%s':{'TableName':'%s','Key':{", deleting ? "ConditionCheck" : "Update",
            mark->db->client.table);
    ddb_put_key(request, &ADDRESS_OF_SEQUENCE);
    ddb_put(request, "},'ExpressionAttributeValues':{':id':" AS_ID, address_id_text(mark->id).text);
    if (deleting) {
        ddb_put(request, "},'ConditionExpression':'i = :id'}}");
        return;
    }
    struct buffer names = {0};
    buffer_put_byte(&names, (uint8_t)kind);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(&names, cells[i].name);
    }
    ddb_put(request, ",':number':" AS_U64 ",':names':", ++mark->cell_writes);
    ddb_put_bytes(request, buffer_slice(&names));
    ddb_put(request, "},'UpdateExpression':'SET c = :number, k = :names','ConditionExpression':"
                     "'i = :id AND (attribute_not_exists(c) OR c <= :number)'}}");
    request->body.failed |= names.failed;
    buffer_free(&names);
}

static tally_status transact_cells(struct mark *mark, enum cell_kind kind, const struct cell *cells,
                                   size_t count, bool deleting, struct call *call)
{
    struct client *client = &mark->db->client;
    struct request request;
    ddb_start(&request, client, TRANSACT_WRITE_ITEMS);
    ddb_put(&request, ",'TransactItems':[");
    put_fence(&request, mark, kind, cells, count, deleting);
    for (size_t i = 0; i < count; i++) {
        struct address address = dynamodb_cell_address(kind, cells[i].name);
        ddb_put(&request, ",{'%s':{'TableName':'%s','%s':{", deleting ? "Delete" : "Put",
                client->table, deleting ? "Key" : "Item");
        ddb_put_key(&request, &address);
        if (!deleting) {
            dynamodb_cell_put(&request, cells[i].value);
        }
        ddb_put(&request, "}}}");
    }
    ddb_put(&request, "]");
    tally_status status = ddb_send(client, &request, 1, call);
    status = status == TALLY_OK && ddb_refused(&request) ? mark_fail_replaced(call) : status;
    ddb_free(&request, 1);
    return status;
}

static tally_status write_cells(struct mark *mark, enum cell_kind kind,
                                const struct cell_page *page, bool deleting, struct call *call)
{
    const size_t most = MAX_TRANSACTION_ITEMS - 1;
    tally_status status = TALLY_OK;
    for (size_t at = 0; at < page->count && status == TALLY_OK; at += most) {
        status = transact_cells(mark, kind, page->cells + at, LESSER(page->count - at, most),
                                deleting, call);
    }
    return status;
}

/* Deletes every cell, or else refuses a store that has any. */
static tally_status clear_cells(struct mark *mark, bool deleting, struct call *call)
{
    tally_status status = TALLY_OK;
    for (enum cell_kind kind = CELL_COUNTER; kind <= CELL_CHECKPOINT && status == TALLY_OK;) {
        struct cell_page page = {0};
        status = dynamodb_cell_page(mark->db, kind, "", &page, call);
        if (status == TALLY_OK && page.count > 0) {
            status = deleting ? write_cells(mark, kind, &page, true, call)
                              : engine_refuse_not_empty(call);
        }
        kind += page.count < CELL_PAGE_CELLS;
        arena_free(&page.names);
    }
    return status;
}

/* A listing can miss the cells of a transaction that is half applied, so these go by name. */
static tally_status delete_latest_cells(struct mark *mark, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &mark->db->client, GET_ITEM, &ADDRESS_OF_SEQUENCE);
    tally_status status = ddb_send(&mark->db->client, &request, 1, call);
    struct decoder names = decoder_of(attribute_bytes(ddb_item(&request), "k"));
    enum cell_kind kind = decode_byte(&names) == CELL_COUNTER ? CELL_COUNTER : CELL_CHECKPOINT;
    struct cell_page page = {0};
    while (names.left > 0 && page.count < CELL_PAGE_CELLS) {
        page.cells[page.count++].name = decode_string(&names);
    }
    if (status == TALLY_OK) {
        status = write_cells(mark, kind, &page, true, call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status mark_write_cells(struct mark *mark, enum cell_kind kind, const struct cell_page *page,
                              struct call *call)
{
    return write_cells(mark, kind, page, false, call);
}

tally_status mark_refuse_cells(struct mark *mark, struct call *call)
{
    return clear_cells(mark, false, call);
}

tally_status mark_discard_cells(struct mark *mark, struct call *call)
{
    tally_status status = mark_renew(mark, true, call);
    if (status == TALLY_OK) {
        status = delete_latest_cells(mark, call);
    }
    return status == TALLY_OK ? clear_cells(mark, true, call) : status;
}
