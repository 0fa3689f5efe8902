#include "engines/dynamodb/registers/change.h"

#include "base/backoff.h"
#include "base/hash.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/sequencer/sequence.h"

/* An older hint could name an epoch that has left the archive. */
#define HINT_LIFE_US (10 * SECOND_US)

/* Being out of date this often is no sign of a crowd. */
#define PROMPT_ATTEMPTS 3

static uint64_t name_hash_of(const struct register_change *change)
{
    return hash64(slice_of_text(change->name), change->kind);
}

static void keep_hint(const struct changing *changing, const struct call *call)
{
    struct register_hint hint = {name_hash_of(&changing->change), call_now_us(call), changing->reg};
    pthread_mutex_lock(&changing->db->mutex);
    changing->db->register_hints[hint.name_hash % REGISTER_HINTS] = hint;
    pthread_mutex_unlock(&changing->db->mutex);
}

static tally_status find_state(struct changing *changing, struct call *call)
{
    struct dynamodb *db = changing->db;
    const struct register_change *change = &changing->change;
    uint64_t name_hash = name_hash_of(change);
    pthread_mutex_lock(&db->mutex);
    struct register_hint hint = db->register_hints[name_hash % REGISTER_HINTS];
    pthread_mutex_unlock(&db->mutex);
    if (hint.name_hash == name_hash && call_now_us(call) - hint.seen_us < HINT_LIFE_US &&
        atomic_load(&db->in_use)) {
        changing->reg = hint.state;
        return sequence_refuse_import(db, call);
    }
    tally_status status = dynamodb_register_fetch(db, change->kind, change->name, &changing->reg,
                                                  &changing->generation, call);
    changing->may_meet_import = !atomic_load(&db->in_use);
    return status;
}

/* Where the value is known: in a new register, and in a full one, which nothing else can change. */
static void put_new_epoch(struct request *request, const struct changing *changing, int64_t result)
{
    const struct register_state *reg = &changing->reg;
    if (reg->exists) {
        ddb_put(request,
                ",'UpdateExpression':'SET v = :result, e = :next, p = r, r = :receipts'"
                ",'ConditionExpression':'e = :epoch AND v = :value AND size(r) >= :most"
                " AND attribute_not_exists(r.#id) AND attribute_not_exists(p.#id)'"
                ",'ExpressionAttributeNames':{'#id':'%s'}"
                ",'ExpressionAttributeValues':{':epoch':" AS_U64 ",':value':" AS_I64
                ",':most':{'N':'%d'}",
                address_id_text(changing->id).text, reg->epoch, reg->value, RECEIPTS_PER_EPOCH);
    } else {
        ddb_put(request,
                ",'UpdateExpression':'SET v = :result, e = :next, p = :none, r = :receipts'"
                ",'ConditionExpression':'attribute_not_exists(PK)'"
                ",'ExpressionAttributeValues':{':none':{'M':{}}");
    }
    ddb_put(request,
            ",':result':" AS_I64 ",':next':" AS_U64 ",':receipts':{'M':{'%s':" AS_I64 "}}}", result,
            reg->exists ? reg->epoch + 1 : 0, address_id_text(changing->id).text, reg->value);
}

static void put_within_epoch(struct request *request, const struct changing *changing)
{
    const struct register_change *change = &changing->change;
    int64_t operand = change->operand;
    int64_t least = change->verb == REGISTER_ADD && operand < 0 ? INT64_MIN - operand : INT64_MIN;
    int64_t most = change->verb == REGISTER_ADD && operand > 0 ? INT64_MAX - operand : INT64_MAX;
    ddb_put(request,
            ",'UpdateExpression':'SET v = %s:operand, r.#id = v'"
            ",'ConditionExpression':'e BETWEEN :epoch AND :next AND size(r) < :full"
            " AND attribute_not_exists(r.#id) AND attribute_not_exists(p.#id)"
            " AND v BETWEEN :least AND :most','ExpressionAttributeNames':{'#id':'%s'}",
            change->verb == REGISTER_ADD ? "v + " : "", address_id_text(changing->id).text);
    ddb_put(request,
            ",'ExpressionAttributeValues':{':operand':" AS_I64 ",':epoch':" AS_U64
            ",':next':" AS_U64 ",':full':{'N':'%d'},':least':" AS_I64 ",':most':" AS_I64 "}",
            operand, changing->reg.epoch, changing->reg.epoch + 1, RECEIPTS_PER_EPOCH, least,
            change->verb == REGISTER_RAISE ? operand : most);
}

/* Every copy so far was for the epoch `named` or the next, and the item shows only its last two. A
 * checkpoint needs no archive, since changing it again within one call does no harm. */
static tally_status find_receipt(struct changing *changing, const struct node *item, uint64_t named,
                                 struct call *call)
{
    struct id_text id = address_id_text(changing->id);
    changing->done = attribute_i64(attribute_map(item, "r"), id.text, &changing->result) ||
                     attribute_i64(attribute_map(item, "p"), id.text, &changing->result);
    tally_status status = TALLY_OK;
    for (uint64_t epoch = named; epoch <= named + 1 && status == TALLY_OK; epoch++) {
        if (!changing->done && changing->change.kind == REGISTER_COUNTER &&
            epoch + 1 < changing->reg.epoch) {
            status =
                dynamodb_register_recall(&changing->db->client, changing->change.name, epoch,
                                         changing->id, &changing->done, &changing->result, call);
        }
    }
    return status;
}

static tally_status take_item(struct changing *changing, const struct node *item, struct call *call)
{
    const struct register_change *change = &changing->change;
    const struct register_state named = changing->reg;
    tally_status status = dynamodb_register_parse(item, &changing->reg, call);
    if (status == TALLY_OK) {
        keep_hint(changing, call);
        status = find_receipt(changing, item, named.epoch, call);
    }
    if (status != TALLY_OK) {
        changing->reg = named;
        return status;
    }
    if (!changing->done) {
        changing->result = changing->reg.value;
        changing->done = change->verb == REGISTER_RAISE && item != NULL &&
                         changing->reg.value >= change->operand;
    }
    return register_apply(change, &changing->result, call);
}

static tally_status attempt(struct changing *changing, struct call *call)
{
    struct client *client = &changing->db->client;
    const struct register_change *change = &changing->change;
    const struct register_state *reg = &changing->reg;
    int64_t result = reg->value;
    bool starts_epoch = (!reg->exists || reg->receipt_count == RECEIPTS_PER_EPOCH) &&
                        register_apply(change, &result, call) == TALLY_OK;
    if (starts_epoch && reg->exists && change->kind == REGISTER_COUNTER) {
        tally_status status = dynamodb_register_archive(client, change->name, reg, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
    struct address address = dynamodb_register_address(change->kind, change->name);
    struct request request;
    ddb_start_at(&request, client, UPDATE_ITEM, &address);
    ddb_put(&request, ",'ReturnValues':'ALL_NEW'");
    if (starts_epoch) {
        put_new_epoch(&request, changing, result);
    } else {
        put_within_epoch(&request, changing);
    }
    tally_status status = grace_send_write(client, &request, call);
    changing->in_doubt |= request.in_doubt;
    if (status == TALLY_OK) {
        status = take_item(changing, ddb_item(&request), call);
    }
    ddb_free(&request, 1);
    return status;
}

/* An import marks the store and then looks for registers, and the first change in a store writes
 * its register and then looks for a mark. So at least one of them sees the other. */
static tally_status rule_out_import(struct changing *changing, struct call *call)
{
    struct sequencer_state sequencer;
    changing->in_doubt = true;
    tally_status status = sequence_read(changing->db, &sequencer, call);
    if (status == TALLY_OK && sequencer.generation != changing->generation) {
        return call_fail(call, TALLY_OUTCOME_UNKNOWN, "an import into the store began meanwhile");
    }
    if (status == TALLY_OK) {
        atomic_store(&changing->db->in_use, true);
    }
    return status;
}

struct changing dynamodb_change_start(struct dynamodb *db, const struct register_change *change)
{
    return (struct changing){.db = db, .change = *change, .id = ddb_new_id(&db->client)};
}

tally_status dynamodb_change_continue(struct changing *changing, struct call *call)
{
    struct backoff backoff = backoff_start(call, 2 * MILLISECOND_US, 100 * MILLISECOND_US);

    /* A copy in doubt can only be found from the epoch that it named. */
    tally_status status = changing->in_doubt ? TALLY_OK : find_state(changing, call);
    for (unsigned attempts = 0; status == TALLY_OK && !changing->done; attempts++) {
        if (attempts >= PROMPT_ATTEMPTS) {
            call_fail(call, TALLY_BUSY, "other writers keep changing it");
            status = backoff_pause(&backoff, call);
        }
        status = status == TALLY_OK ? attempt(changing, call) : status;
    }
    return status == TALLY_OK && changing->may_meet_import ? rule_out_import(changing, call)
                                                           : status;
}

tally_status dynamodb_change_verdict(const struct changing *changing, tally_status status,
                                     struct call *call)
{
    return status == TALLY_OK || (!changing->in_doubt && status != TALLY_OUTCOME_UNKNOWN)
               ? status
               : call_wrap(call, TALLY_OUTCOME_UNKNOWN, "\"%s\" may have been changed",
                           changing->change.name);
}

tally_status dynamodb_change_once(struct dynamodb *db, const struct register_change *change,
                                  int64_t *value, struct call *call)
{
    struct changing changing = dynamodb_change_start(db, change);
    tally_status status = dynamodb_change_continue(&changing, call);
    if (status == TALLY_OK) {
        *value = changing.result;
    }
    return dynamodb_change_verdict(&changing, status, call);
}
