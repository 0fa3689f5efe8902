#include "engines/dynamodb/admin/import_fence.h"

#include "engines/dynamodb/sequencer/sequence.h"

#define FORGET_NAMES "c, k"
#define IS_AS_SEEN "v = :zero AND g = :now AND " IMPORT_FENCE_UNCHANGED

tally_status import_fence_fail_replaced(struct call *call)
{
    return call_fail(call, TALLY_BUSY, "another import into this store has replaced this one");
}

/* Changes the sequence item if no position is in use and it is still as `fence` says. */
static tally_status update(const struct import_fence *fence, const char *expression,
                           uint64_t number, uint64_t new_id, struct sequencer_state *sequencer,
                           struct call *call)
{
    struct action action = {
        .operation = UPDATE_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .update = expression,
        .condition = fence->id != 0 ? IS_AS_SEEN " AND attribute_exists(i)" : IS_AS_SEEN,
        .values = {value_u64(":zero", 0), value_u64(":now", fence->generation),
                   value_u64(":number", number), value_id(":id", new_id),
                   value_u64(":changes", fence->changes)},
    };
    struct request request;
    ddb_build(&request, &fence->db->client, &action);
    return sequence_send(fence->db, &request, sequencer, call);
}

tally_status import_fence_renew(struct import_fence *fence, bool keeps_names, struct call *call)
{
    const char *expression =
        keeps_names ? "SET i = :id, g = :number" : "SET i = :id, g = :number REMOVE " FORGET_NAMES;
    uint64_t id = ddb_new_id(&fence->db->client);
    struct sequencer_state sequencer;
    tally_status status = update(fence, expression, fence->generation + 1, id, &sequencer, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (sequencer.importer != id) {
        return sequencer.value > 0 ? engine_refuse_not_empty(call)
                                   : import_fence_fail_replaced(call);
    }
    *fence = (struct import_fence){
        .db = fence->db, .id = id, .generation = sequencer.generation, .changes = fence->changes};
    return TALLY_OK;
}

tally_status import_fence_verify(const struct import_fence *fence, struct call *call)
{
    struct sequencer_state sequencer;
    tally_status status = sequence_read(fence->db, &sequencer, call);
    return status == TALLY_OK && sequencer.importer != fence->id ? import_fence_fail_replaced(call)
                                                                 : status;
}

tally_status import_fence_commit(const struct import_fence *fence, uint64_t head, struct call *call)
{
    struct sequencer_state sequencer;
    tally_status status =
        update(fence, "SET v = :number REMOVE i, " FORGET_NAMES, head, 0, &sequencer, call);
    if (status != TALLY_OK) {
        return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the import may have finished");
    }
    return sequencer.generation == fence->generation ? TALLY_OK : import_fence_fail_replaced(call);
}

tally_status import_fence_abandon(const struct import_fence *fence, struct call *call)
{
    struct sequencer_state sequencer;
    return update(fence, "SET g = :number REMOVE i, " FORGET_NAMES, fence->generation + 1, 0,
                  &sequencer, call);
}

void import_fence_begin_transaction(struct request *request, struct import_fence *fence,
                                    const struct buffer *names)
{
    struct action action = {
        .operation = UPDATE_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .update = names != NULL ? "SET c = :number, k = :names" : "SET c = :number REMOVE k",
        .condition = "i = :id AND (attribute_not_exists(c) OR c <= :number)",
        .values = {value_id(":id", fence->id), value_u64(":number", ++fence->transactions)}};
    if (names != NULL) {
        action.values[2] = value_buffer(":names", names);
    }
    ddb_begin(request, &fence->db->client, TRANSACT_WRITE_ITEMS);
    ddb_add(request, &action);
}

tally_status import_fence_send_transaction(struct request *request,
                                           const struct import_fence *fence, struct call *call)
{
    tally_status status = ddb_send(&fence->db->client, request, 1, call);
    if (status == TALLY_OK && ddb_refused(request)) {
        status = import_fence_fail_replaced(call);
    }
    ddb_free(request, 1);
    return status;
}
