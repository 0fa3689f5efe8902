/* Imports. The sequence item names the importer, which keeps everyone else out, and a generation of
 * its own, so its events need no record: they appear when the mark is lifted. Cells have no
 * generation, so each write of them is a transaction that checks the mark. */
#include <stdlib.h>

#include "dynamodb/buckets.h"
#include "dynamodb/manifest.h"

#define MARK "SET i = :id, g = :number"

struct importing {
    struct restore restore;
    struct dynamodb *db;
    struct manifest manifest;
    uint64_t generation;
    uint64_t last; /* of the records so far */
    uint64_t cell_writes;
    bool may_have_committed;
};

static struct importing *importing_of(struct restore *restore)
{
    return CONTAINER_OF(restore, struct importing, restore);
}

static tally_status fail_replaced(struct call *call)
{
    return call_fail(call, TALLY_BUSY, "another import into this store has replaced this one");
}

/* The first action of a transaction on cells, which holds only for the present importer. A write
 * also leaves its names there, as its kind's byte and each name with its NUL. */
static void put_fence(struct request *request, struct importing *importing, enum cell_kind kind,
                      const struct cell *cells, size_t count, bool deleting)
{
    ddb_put(request, "{'%s':{'TableName':'%s','Key':{", deleting ? "ConditionCheck" : "Update",
            importing->db->client.table);
    ddb_put_key(request, &ADDRESS_OF_SEQUENCE);
    ddb_put(request, "},'ExpressionAttributeValues':{':id':" AS_ID,
            address_id_text(importing->manifest.owner).text);
    if (deleting) {
        ddb_put(request, "},'ConditionExpression':'i = :id'}}");
        return;
    }
    struct buffer names = {0};
    buffer_put_byte(&names, (uint8_t)kind);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(&names, cells[i].name);
    }
    ddb_put(request, ",':number':" AS_U64 ",':names':", ++importing->cell_writes);
    ddb_put_bytes(request, buffer_slice(&names));
    ddb_put(request, "},'UpdateExpression':'SET c = :number, k = :names','ConditionExpression':"
                     "'i = :id AND (attribute_not_exists(c) OR c <= :number)'}}");
    request->body.failed |= names.failed;
    buffer_free(&names);
}

static tally_status transact_cells(struct importing *importing, enum cell_kind kind,
                                   const struct cell *cells, size_t count, bool deleting,
                                   struct call *call)
{
    struct client *client = &importing->db->client;
    struct request request;
    ddb_start(&request, client, TRANSACT_WRITE_ITEMS);
    ddb_put(&request, ",'TransactItems':[");
    put_fence(&request, importing, kind, cells, count, deleting);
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
    status = status == TALLY_OK && ddb_refused(&request) ? fail_replaced(call) : status;
    ddb_free(&request, 1);
    return status;
}

static tally_status write_cells(struct importing *importing, enum cell_kind kind,
                                const struct cell_page *page, bool deleting, struct call *call)
{
    const size_t most = MAX_TRANSACTION_ITEMS - 1;
    tally_status status = TALLY_OK;
    for (size_t at = 0; at < page->count && status == TALLY_OK; at += most) {
        status = transact_cells(importing, kind, page->cells + at, LESSER(page->count - at, most),
                                deleting, call);
    }
    return status;
}

/* Deletes every cell, or else refuses a store that has any. */
static tally_status clear_cells(struct importing *importing, bool deleting, struct call *call)
{
    tally_status status = TALLY_OK;
    for (enum cell_kind kind = CELL_COUNTER; kind <= CELL_CHECKPOINT && status == TALLY_OK;) {
        struct cell_page page = {0};
        status = dynamodb_cell_page(importing->db, kind, "", &page, call);
        if (status == TALLY_OK && page.count > 0) {
            status = deleting ? write_cells(importing, kind, &page, true, call)
                              : engine_refuse_not_empty(call);
        }
        kind += page.count < CELL_PAGE_CELLS;
        arena_free(&page.names);
    }
    return status;
}

/* A listing can miss the cells of a transaction that is half applied, so these go by name. */
static tally_status delete_latest_cells(struct importing *importing, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &importing->db->client, GET_ITEM, &ADDRESS_OF_SEQUENCE);
    tally_status status = ddb_send(&importing->db->client, &request, 1, call);
    struct decoder names = decoder_of(attribute_bytes(ddb_item(&request), "k"));
    enum cell_kind kind = decode_byte(&names) == CELL_COUNTER ? CELL_COUNTER : CELL_CHECKPOINT;
    struct cell_page page = {0};
    while (names.left > 0 && page.count < CELL_PAGE_CELLS) {
        page.cells[page.count++].name = decode_string(&names);
    }
    if (status == TALLY_OK) {
        status = write_cells(importing, kind, &page, true, call);
    }
    ddb_free(&request, 1);
    return status;
}

/* Changes the sequence item if no position is in use and the generation is still `:now`. */
static tally_status update_sequence(const struct importing *importing, const char *update,
                                    uint64_t number, struct snapshot *snapshot, struct call *call)
{
    struct dynamodb *db = importing->db;
    bool marks = strstr(update, ":id") != NULL;
    struct request request;
    ddb_start_at(&request, &db->client, UPDATE_ITEM, &ADDRESS_OF_SEQUENCE);
    ddb_put(&request,
            ",'ReturnValues':'ALL_NEW','UpdateExpression':'%s'"
            ",'ConditionExpression':'v = :zero AND g = :now%s','ExpressionAttributeValues':{"
            "':zero':{'N':'0'},':now':" AS_U64 ",':number':" AS_U64 ",':id':" AS_ID "}",
            update, marks ? "" : " AND i = :id", importing->generation, number,
            address_id_text(importing->manifest.owner).text);
    return sequence_exchange(db, &request, snapshot, call);
}

static tally_status clean_up_imports(struct dynamodb *db, struct call *call)
{
    struct buffer owners = {0};
    tally_status status = manifest_find_owners(db, &owners, call);
    if (status == TALLY_OK && owners.size > 0) {
        status = manifest_clean_up_imports(db, &owners, &(tally_recovery){0}, call);
    }
    buffer_free(&owners);
    return status;
}

/* Takes the store for a new id and generation. That fences off all that was sent before, by another
 * import or by this one. */
static tally_status renew_mark(struct importing *importing, const char *update, struct call *call)
{
    struct snapshot snapshot;
    importing->manifest = (struct manifest){ddb_new_id(&importing->db->client), .of_import = true};
    tally_status status =
        update_sequence(importing, update, importing->generation + 1, &snapshot, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (snapshot.importer != importing->manifest.owner) {
        return snapshot.value > 0 ? engine_refuse_not_empty(call) : fail_replaced(call);
    }
    importing->generation = snapshot.generation;
    return TALLY_OK;
}

/* The new mark keeps late writes from following the deletions. The caller changes it once more, to
 * keep late deletions from following anything. */
static tally_status discard_cells(struct importing *importing, struct call *call)
{
    tally_status status = renew_mark(importing, MARK, call);
    if (status == TALLY_OK) {
        status = delete_latest_cells(importing, call);
    }
    return status == TALLY_OK ? clear_cells(importing, true, call) : status;
}

static tally_status begin(struct importing *importing, struct call *call)
{
    struct snapshot snapshot;
    tally_status status = sequence_look(importing->db, &snapshot, call);
    if (status != TALLY_OK || snapshot.value > 0) {
        return status != TALLY_OK ? status : engine_refuse_not_empty(call);
    }
    importing->generation = snapshot.generation;
    status = snapshot.importer != 0 ? discard_cells(importing, call)
                                    : clear_cells(importing, false, call);
    if (status == TALLY_OK) {
        status = renew_mark(importing, MARK " REMOVE c, k", call);
    }
    return status == TALLY_OK ? clean_up_imports(importing->db, call) : status;
}

tally_status dynamodb_restore_begin(struct engine *engine, struct restore **restore,
                                    struct call *call)
{
    struct importing *importing = calloc(1, sizeof *importing);
    if (importing == NULL) {
        return call_no_memory(call);
    }
    *importing = (struct importing){{engine}, dynamodb_of(engine)};
    tally_status status = begin(importing, call);
    if (status != TALLY_OK) {
        free(importing);
        return status;
    }
    *restore = &importing->restore;
    return TALLY_OK;
}

/* Moves on to `position`, noting the gap before it if that is long. */
static tally_status advance(struct importing *importing, struct layout *layout, uint64_t position,
                            struct call *call)
{
    struct buffer first = {0};
    bool fine = true;
    if (position - importing->last > SHORTEST_NOTED_GAP) {
        buffer_put_u64(&first, importing->last + 1);
        fine = layout_add(
            layout, (struct address){ITEM_GAP, importing->generation, 0, position - 1}, &first);
    }
    importing->last = position;
    buffer_free(&first);
    return fine ? TALLY_OK : call_no_memory(call);
}

static tally_status write_layout(struct importing *importing, const struct layout *layout,
                                 struct call *call)
{
    struct snapshot snapshot;
    tally_status status = sequence_look(importing->db, &snapshot, call);
    if (status == TALLY_OK && snapshot.importer != importing->manifest.owner) {
        return fail_replaced(call);
    }
    return status == TALLY_OK
               ? manifest_write_layout(importing->db, &importing->manifest, layout, call)
               : status;
}

tally_status dynamodb_restore_records(struct restore *restore, const struct batch *batch,
                                      const uint64_t *positions, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct layout layout = {importing->generation, .positions = positions};
    tally_status status = layout_build(&layout, batch->records, batch->record_count, 0, call);
    for (size_t i = 0; i < batch->record_count && status == TALLY_OK; i++) {
        status = advance(importing, &layout, positions[i], call);
    }
    if (status == TALLY_OK) {
        status = write_layout(importing, &layout, call);
    }
    layout_free(&layout);
    return status;
}

tally_status dynamodb_restore_cells(struct restore *restore, enum cell_kind kind,
                                    const struct cell_page *page, struct call *call)
{
    return write_cells(importing_of(restore), kind, page, false, call);
}

static tally_status lift_mark(struct importing *importing, uint64_t head, struct call *call)
{
    struct snapshot snapshot;
    importing->may_have_committed = true;
    tally_status status =
        update_sequence(importing, "SET v = :number REMOVE i, c, k", head, &snapshot, call);
    if (status != TALLY_OK) {
        return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the import may have finished");
    }
    return snapshot.generation == importing->generation ? TALLY_OK : fail_replaced(call);
}

tally_status dynamodb_restore_commit(struct restore *restore, uint64_t head, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct layout layout = {0};
    tally_status status = advance(importing, &layout, head + 1, call);
    if (status == TALLY_OK && layout.items.size > 0) {
        status = write_layout(importing, &layout, call);
    }
    layout_free(&layout);
    if (status != TALLY_OK) {
        return status;
    }
    struct call aside;
    ddb_aside_begin(&aside, call, call->timeout_us);
    return ddb_aside_end(&aside, lift_mark(importing, head, &aside), call);
}

/* A commit that may still land must find its cells, so after one was sent the mark stays. */
void dynamodb_restore_close(struct restore *restore, struct call *call)
{
    struct importing *importing = importing_of(restore);
    struct call aside;
    ddb_aside_begin(&aside, call, call->timeout_us);
    if (!importing->may_have_committed && discard_cells(importing, &aside) == TALLY_OK) {
        struct snapshot snapshot;
        update_sequence(importing, "SET g = :number REMOVE i, c, k", importing->generation + 1,
                        &snapshot, &aside);
    }
    clean_up_imports(importing->db, &aside);
    ddb_aside_end(&aside, TALLY_OK, call);
    free(importing);
}
