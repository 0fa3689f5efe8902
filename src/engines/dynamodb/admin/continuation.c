/* A continuation writes into the store's own generation, at the keys that a predecessor may have
 * used for other bytes. So it cannot leave late requests to land where nobody reads. Invariants:
 *
 * 1. Each change of the fence raises the sequence item's count of them, on condition of the count
 *    before. So a late copy raises no fence, and lifts none.
 * 2. Every chunk, posting block and register is put or deleted in a transaction that finds the
 *    fence to be its sender's, and no later transaction of the sender's applied. So nothing lands
 *    late, or out of order.
 * 3. A manifest lists each item before it is put, and no import's manifest is removed while a
 *    continuation's fence stands. So a successor finds all that lies above the head, and deletes it
 *    before it writes or lifts the fence.
 * 4. The registers of a predecessor's last transaction are awaited before any is read, since a
 *    plain read can see a transaction half applied. */
#include "engines/dynamodb/admin/continuation.h"

#include "engines/dynamodb/sequencer/sequence.h"
#include "format/version.h"

/* Far below DynamoDB's 4 MB, since one or two partitions take all the chunks. */
#define TRANSACTION_BYTES (512 * KIB)

/* Puts `items`, or else deletes `addresses`: as many of the first as fit, which `*count` gives. */
static tally_status transact(struct import_fence *fence, const struct item *items,
                             const struct address *addresses, size_t *count, struct call *call)
{
    assert((items == NULL) != (addresses == NULL));
    struct request request;
    import_fence_begin_transaction(&request, fence, NULL); /* 2 */
    size_t most = LESSER(*count, MAX_TRANSACTION_ITEMS - 1);
    size_t bytes = 0;
    for (*count = 0; *count < most && bytes < TRANSACTION_BYTES; ++*count) {
        struct action action = {.operation = DELETE_ITEM};
        if (addresses == NULL) {
            action = bulk_put_action(&items[*count]);
            bytes += items[*count].data.size;
        } else {
            action.key = addresses[*count];
        }
        ddb_add(&request, &action);
    }
    return import_fence_send_transaction(&request, fence, call);
}

tally_status continuation_write_layout(struct import_fence *fence, struct manifest *manifest,
                                       const struct layout *layout, struct call *call)
{
    tally_status status = manifest_list_layout(fence->db, manifest, layout, call); /* 3 */
    for (size_t at = 0, count = 0; at < layout->items.count && status == TALLY_OK; at += count) {
        count = layout->items.count - at;
        status = transact(fence, layout->items.items + at, NULL, &count, call);
    }
    return status;
}

/* An import that has committed may have left its manifest too. */
static tally_status delete_above_head(void *context, address_vector *listed, struct call *call)
{
    struct import_fence *fence = context;
    size_t kept = 0;
    for (const struct address *one = listed->items; one < listed->items + listed->count; one++) {
        uint64_t position = one->kind == ITEM_PART ? one->major : one->minor;
        if (one->generation == fence->generation && position > fence->head) {
            listed->items[kept++] = *one;
        }
    }
    tally_status status = TALLY_OK;
    for (size_t at = 0, count = 0; at < kept && status == TALLY_OK; at += count) {
        count = kept - at;
        status = transact(fence, NULL, listed->items + at, &count, call);
    }
    return status;
}

static tally_status discard_events(struct import_fence *fence, struct call *call)
{
    return manifest_walk_imports(fence->db, delete_above_head, fence, call);
}

/* Changes the sequence item if its head, generation and count are still the fence's (1). */
static tally_status change_fence(const struct import_fence *fence, const char *update,
                                 uint64_t changes, uint64_t head, struct sequencer_state *sequencer,
                                 struct call *call)
{
    struct action action = {
        .operation = UPDATE_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .update = update,
        .condition = "v = :after AND g = :generation AND " IMPORT_FENCE_UNCHANGED,
        .values = {value_u64(":after", fence->head), value_u64(":generation", fence->generation),
                   value_u64(":changes", fence->changes), value_u64(":next", changes),
                   value_u64(":head", head), value_id(":id", fence->id)},
    };
    struct request request;
    ddb_build(&request, &fence->db->client, &action);
    return sequence_send(fence->db, &request, sequencer, call);
}

static tally_status lift_fence(const struct import_fence *fence, uint64_t head,
                               struct sequencer_state *sequencer, struct call *call)
{
    return change_fence(fence, "SET v = :head, u = :next REMOVE i, c, k", fence->changes + 1, head,
                        sequencer, call);
}

static tally_status check_store(struct dynamodb *db, const struct sequencer_state *sequencer,
                                uint64_t after, struct call *call)
{
    if (sequencer->importer != 0 && !sequencer_is_continuing(sequencer)) {
        return engine_refuse_unfinished_import(call);
    }
    return sequencer->value == after
               ? format_require_newest(atomic_load(&db->format), "a continuation", call)
               : engine_refuse_out_of_turn(after, sequencer->value, call);
}

tally_status continuation_begin(struct import_fence *fence, uint64_t after, bool *replaced,
                                struct call *call)
{
    struct dynamodb *db = fence->db;
    struct sequencer_state sequencer;
    tally_status status = sequence_read(db, &sequencer, call);
    if (status != TALLY_OK || (status = check_store(db, &sequencer, after, call)) != TALLY_OK) {
        return status;
    }
    *replaced = sequencer.importer != 0;
    *fence = (struct import_fence){.db = db,
                                   .id = ddb_new_id(&db->client),
                                   .generation = sequencer.generation,
                                   .changes = sequencer.fence_changes,
                                   .head = after,
                                   .continues = true};
    uint64_t changes = fence->changes + (*replaced ? 2 : 1);
    status = change_fence(fence, "SET i = :id, u = :next REMOVE c", changes, 0, &sequencer, call);
    fence->changes = changes;
    if (status == TALLY_OK && sequencer.importer != fence->id) {
        fence->id = 0;
        status = check_store(db, &sequencer, after, call);
        return status == TALLY_OK ? import_fence_fail_replaced(call) : status;
    }
    if (status == TALLY_OK && *replaced) {
        status = import_fence_await_registers(fence, call); /* 4 */
    }
    return status == TALLY_OK && *replaced ? discard_events(fence, call) : status; /* 3 */
}

/* Only this importer can give the count its next value. A higher one may have come after that. */
tally_status continuation_commit(const struct import_fence *fence, uint64_t head, struct call *call)
{
    struct sequencer_state sequencer;
    tally_status status = lift_fence(fence, head, &sequencer, call);
    if (status == TALLY_OK && sequencer.fence_changes != fence->changes + 1) {
        status = import_fence_fail_replaced(call);
    }
    return status == TALLY_OK
               ? TALLY_OK
               : call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the import may have finished");
}

tally_status continuation_abandon(struct import_fence *fence, struct call *call)
{
    tally_status status = import_fence_verify(fence, call);
    if (status == TALLY_OK) {
        status = discard_events(fence, call); /* 3 */
    }
    return status == TALLY_OK ? lift_fence(fence, fence->head, &(struct sequencer_state){0}, call)
                              : status;
}
