/* Changing a counter or checkpoint at most once, by the receipts that cells.h describes. */
#include "base/backoff.h"
#include "base/hash.h"
#include "dynamodb/cells.h"

/* Two epochs of these fit one write unit. */
#define RECEIPTS_PER_EPOCH 20

/* Being out of date this often is no sign of a crowd. */
#define PROMPT_ATTEMPTS 3

struct changing {
    struct dynamodb *db;
    const struct cell_change *change;
    struct id_text id;
    struct cell_hint cell; /* as last seen, which was without this change */
    bool in_doubt;
    bool done;
    int64_t result;
};

static void swap_hint(struct dynamodb *db, struct cell_hint *cell, bool store)
{
    pthread_mutex_lock(&db->mutex);
    struct cell_hint *slot = &db->cell_hints[cell->name_hash % CELL_HINTS];
    if (store) {
        *slot = *cell;
    } else if (slot->name_hash == cell->name_hash) {
        *cell = *slot;
    }
    pthread_mutex_unlock(&db->mutex);
}

/* Where the value is known: in a new cell, and in a full one, which nothing else can change. */
static void put_new_epoch(struct request *request, const struct changing *changing, int64_t result)
{
    const struct cell_hint *cell = &changing->cell;
    if (cell->exists) {
        ddb_put(request,
                ",'UpdateExpression':'SET v = :result, e = :next, p = r, r = :receipts'"
                ",'ConditionExpression':'e = :epoch AND v = :value AND size(r) >= :most"
                " AND attribute_not_exists(r.#id) AND attribute_not_exists(p.#id)'"
                ",'ExpressionAttributeNames':{'#id':'%s'}"
                ",'ExpressionAttributeValues':{':epoch':" AS_U64 ",':value':" AS_I64
                ",':most':{'N':'%d'}",
                changing->id.text, cell->epoch, cell->value, RECEIPTS_PER_EPOCH);
    } else {
        ddb_put(request,
                ",'UpdateExpression':'SET v = :result, e = :next, p = :none, r = :receipts'"
                ",'ConditionExpression':'attribute_not_exists(PK)'"
                ",'ExpressionAttributeValues':{':none':{'M':{}}");
    }
    ddb_put(request,
            ",':result':" AS_I64 ",':next':" AS_U64 ",':receipts':{'M':{'%s':" AS_I64 "}}}", result,
            cell->exists ? cell->epoch + 1 : 0, changing->id.text, cell->value);
}

static void put_within_epoch(struct request *request, const struct changing *changing)
{
    const struct cell_change *change = changing->change;
    int64_t operand = change->operand;
    int64_t least = change->verb == CELL_ADD && operand < 0 ? INT64_MIN - operand : INT64_MIN;
    int64_t most = change->verb == CELL_ADD && operand > 0 ? INT64_MAX - operand : INT64_MAX;
    ddb_put(request,
            ",'UpdateExpression':'SET v = %s:operand, r.#id = v'"
            ",'ConditionExpression':'e BETWEEN :epoch AND :next AND size(r) < :full"
            " AND attribute_not_exists(r.#id) AND attribute_not_exists(p.#id)"
            " AND v BETWEEN :least AND :most','ExpressionAttributeNames':{'#id':'%s'}",
            change->verb == CELL_ADD ? "v + " : "", changing->id.text);
    ddb_put(request,
            ",'ExpressionAttributeValues':{':operand':" AS_I64 ",':epoch':" AS_U64
            ",':next':" AS_U64 ",':full':{'N':'%d'},':least':" AS_I64 ",':most':" AS_I64 "}",
            operand, changing->cell.epoch, changing->cell.epoch + 1, RECEIPTS_PER_EPOCH, least,
            change->verb == CELL_RAISE ? operand : most);
}

static tally_status take_item(struct changing *changing, const struct node *item, struct call *call)
{
    const struct cell_change *change = changing->change;
    uint64_t epoch_before = changing->cell.epoch;
    tally_status status = dynamodb_cell_parse(item, &changing->cell, call);
    if (status != TALLY_OK) {
        return status;
    }
    swap_hint(changing->db, &changing->cell, true);
    changing->done =
        attribute_i64(attribute_map(item, "r"), changing->id.text, &changing->result) ||
        attribute_i64(attribute_map(item, "p"), changing->id.text, &changing->result);
    if (!changing->done) {
        if (changing->in_doubt && change->verb != CELL_RAISE &&
            changing->cell.epoch > epoch_before + 1) {
            return call_fail(call, TALLY_OUTCOME_UNKNOWN,
                             "the reply was lost, and too many changes have followed to tell");
        }
        changing->result = changing->cell.value;
        changing->done =
            change->verb == CELL_RAISE && item != NULL && changing->cell.value >= change->operand;
    }
    return cell_apply(change, &changing->result, call);
}

static tally_status attempt(struct changing *changing, struct call *call)
{
    const struct cell_change *change = changing->change;
    const struct cell_hint *cell = &changing->cell;
    struct address address = dynamodb_cell_address(change->kind, change->name);
    struct request request;
    ddb_start_at(&request, &changing->db->client, UPDATE_ITEM, &address);
    ddb_put(&request, ",'ReturnValues':'ALL_NEW'");
    int64_t result = cell->value;
    if ((!cell->exists || cell->receipts >= RECEIPTS_PER_EPOCH) &&
        cell_apply(change, &result, call) == TALLY_OK) {
        put_new_epoch(&request, changing, result);
    } else {
        put_within_epoch(&request, changing);
    }
    tally_status status = ddb_send_write(&changing->db->client, &request, call);
    changing->in_doubt |= request.in_doubt;
    if (status == TALLY_OK) {
        status = take_item(changing, ddb_item(&request), call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status dynamodb_cell_change(struct engine *engine, const struct cell_change *change,
                                  int64_t *value, struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    struct changing changing = {db, change, address_id_text(ddb_new_id(&db->client)),
                                .cell.name_hash =
                                    hash64(slice_of_text(change->name), change->kind)};
    swap_hint(db, &changing.cell, false);
    struct backoff backoff = backoff_start(call, 2 * MILLISECOND_US, 100 * MILLISECOND_US);
    tally_status status = dynamodb_cell_ready(db, call);
    for (unsigned attempts = 0; status == TALLY_OK && !changing.done; attempts++) {
        if (attempts >= PROMPT_ATTEMPTS) {
            call_fail(call, TALLY_BUSY, "other writers keep changing it");
            status = backoff_pause(&backoff, call);
        }
        status = status == TALLY_OK ? attempt(&changing, call) : status;
    }
    if (status == TALLY_OK) {
        *value = changing.result;
    }
    return status == TALLY_OK || !changing.in_doubt
               ? status
               : call_wrap(call, TALLY_OUTCOME_UNKNOWN, "\"%s\" may have been changed",
                           change->name);
}
