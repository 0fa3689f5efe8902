#include "engines/dynamodb/admin/import_fence.h"

#include "engines/dynamodb/sequencer/sequence.h"

#define FORGET_NAMES "c, k"

tally_status mark_fail_replaced(struct call *call)
{
    return call_fail(call, TALLY_BUSY, "another import into this store has replaced this one");
}

/* Changes the sequence item if no position is in use and it is still as `mark` says. */
static tally_status update(const struct mark *mark, const char *expression, uint64_t number,
                           uint64_t new_id, struct snapshot *snapshot, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &mark->db->client, UPDATE_ITEM, &ADDRESS_OF_SEQUENCE);
    ddb_put(&request,
            ",'ReturnValues':'ALL_NEW','UpdateExpression':'%s'"
            ",'ConditionExpression':'v = :zero AND g = :now%s','ExpressionAttributeValues':{"
            "':zero':{'N':'0'},':now':" AS_U64 ",':number':" AS_U64,
            expression, mark->id != 0 ? " AND attribute_exists(i)" : "", mark->generation, number);
    if (new_id != 0) {
        ddb_put(&request, ",':id':" AS_ID, address_id_text(new_id).text);
    }
    ddb_put(&request, "}");
    return sequence_exchange(mark->db, &request, snapshot, call);
}

tally_status mark_renew(struct mark *mark, bool keeps_names, struct call *call)
{
    const char *expression =
        keeps_names ? "SET i = :id, g = :number" : "SET i = :id, g = :number REMOVE " FORGET_NAMES;
    uint64_t id = ddb_new_id(&mark->db->client);
    struct snapshot snapshot;
    tally_status status = update(mark, expression, mark->generation + 1, id, &snapshot, call);
    if (status != TALLY_OK) {
        return status;
    }
    if (snapshot.importer != id) {
        return snapshot.value > 0 ? engine_refuse_not_empty(call) : mark_fail_replaced(call);
    }
    *mark = (struct mark){mark->db, id, snapshot.generation};
    return TALLY_OK;
}

tally_status mark_verify(const struct mark *mark, struct call *call)
{
    struct snapshot snapshot;
    tally_status status = sequence_look(mark->db, &snapshot, call);
    return status == TALLY_OK && snapshot.importer != mark->id ? mark_fail_replaced(call) : status;
}

tally_status mark_commit(const struct mark *mark, uint64_t head, struct call *call)
{
    struct snapshot snapshot;
    tally_status status =
        update(mark, "SET v = :number REMOVE i, " FORGET_NAMES, head, 0, &snapshot, call);
    if (status != TALLY_OK) {
        return call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the import may have finished");
    }
    return snapshot.generation == mark->generation ? TALLY_OK : mark_fail_replaced(call);
}

tally_status mark_abandon(const struct mark *mark, struct call *call)
{
    struct snapshot snapshot;
    return update(mark, "SET g = :number REMOVE i, " FORGET_NAMES, mark->generation + 1, 0,
                  &snapshot, call);
}
