#include "engines/dynamodb/sequencer/txn_table.h"

#include "engines/dynamodb/client/bulk.h"

#define IF_ACTIVE ",'ConditionExpression':'s = :active%s'"
#define VALUES ",'ExpressionAttributeValues':{':active':{'S':'ACTIVE'}"

static struct address address_of_record(uint64_t id)
{
    return (struct address){ITEM_RECORD, .major = id};
}

static tally_status fail_damaged(uint64_t id, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED,
                     "the record of transaction %" PRIu64 " is missing or malformed", id);
}

static tally_status take_record(struct ledger *ledger, const struct node *item, struct fate *fate,
                                struct call *call)
{
    const char *state = attribute_text(item, "s");
    if (strcmp(state, "ACTIVE") == 0 && attribute_u64(item, "t", &fate->token) &&
        attribute_i64(item, "l", &fate->lease_us) &&
        attribute_i64(item, "w", &fate->stamp.time_us)) {
        fate->state = TXN_ACTIVE;
        fate->stamp.shared = node_get(item, "c") != NULL;
        fate->awaited = address_id_parse(attribute_text(item, "b"));
        return TALLY_OK;
    }
    if (strcmp(state, "COMMITTED") == 0 && attribute_u64(item, "z", &fate->last)) {
        fate->state = TXN_COMMITTED;
    } else if (strcmp(state, "ABORTED") == 0) {
        fate->state = TXN_ABORTED;
    } else {
        return fail_damaged(fate->id, call);
    }
    pthread_mutex_lock(&ledger->mutex);
    ledger->ended[fate->id % LEDGER_CACHED] = *fate;
    pthread_mutex_unlock(&ledger->mutex);
    return TALLY_OK;
}

struct fate *ledger_fate(const struct fates *fates, uint64_t id)
{
    struct fate *list = ARRAY_OF(fates->list, struct fate);
    for (size_t i = LENGTH_OF(fates->list, struct fate); i-- > 0;) {
        if (list[i].id == id) {
            return &list[i];
        }
    }
    return NULL;
}

void ledger_want(struct fates *fates, uint64_t id)
{
    if (id != 0 && ledger_fate(fates, id) == NULL) {
        buffer_put(&fates->list, &(struct fate){id}, sizeof(struct fate));
    }
}

bool ledger_committed(const struct fates *fates, uint64_t id)
{
    return id == 0 || ledger_fate(fates, id)->state == TXN_COMMITTED;
}

struct look_up {
    struct ledger *ledger;
    struct fates *fates;
};

static tally_status take_found(void *context, const struct node *item, struct call *call)
{
    const struct look_up *look_up = context;
    struct address address;
    struct fate *fate =
        address_parse(item, &address) ? ledger_fate(look_up->fates, address.major) : NULL;
    return fate == NULL ? TALLY_OK : take_record(look_up->ledger, item, fate, call);
}

/* Fills in what the cache knows, and lists the addresses of the rest. */
static void recall(struct ledger *ledger, struct fate *list, size_t count, struct buffer *unknown)
{
    pthread_mutex_lock(&ledger->mutex);
    for (size_t i = 0; i < count; i++) {
        const struct fate *cached = &ledger->ended[list[i].id % LEDGER_CACHED];
        list[i] = cached->id == list[i].id ? *cached : (struct fate){list[i].id};
        if (list[i].state == TXN_UNKNOWN) {
            struct address address = address_of_record(list[i].id);
            buffer_put(unknown, &address, sizeof address);
        }
    }
    pthread_mutex_unlock(&ledger->mutex);
}

tally_status ledger_look_up(struct ledger *ledger, struct fates *fates, struct call *call)
{
    struct fate *list = ARRAY_OF(fates->list, struct fate);
    size_t count = LENGTH_OF(fates->list, struct fate);
    struct buffer unknown = {0};
    recall(ledger, list, count, &unknown);
    tally_status status = TALLY_OK;
    if (fates->list.failed || unknown.failed) {
        status = call_no_memory(call);
    } else if (unknown.size > 0) {
        status = bulk_get(ledger->client, ARRAY_OF(unknown, struct address),
                          LENGTH_OF(unknown, struct address), take_found,
                          &(struct look_up){ledger, fates}, call);
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = list[i].state == TXN_UNKNOWN ? fail_damaged(list[i].id, call) : TALLY_OK;
    }
    buffer_free(&unknown);
    return status;
}

/* A late copy must not bring an ended transaction back to life, hence the condition. */
tally_status ledger_begin(struct ledger *ledger, uint64_t id, int64_t lease_us, struct call *call)
{
    struct address address = address_of_record(id);
    const struct service_clock *clock = &ledger->client->clock;
    int64_t began_us = call_now_us(call);
    struct stamp stamp = clock_stamp(clock, began_us, lease_us);
    struct request request;
    ddb_start_at(&request, ledger->client, PUT_ITEM, &address);
    ddb_put(&request, ",'s':{'S':'ACTIVE'},'t':{'N':'0'},'l':" AS_I64 ",'w':" AS_I64 "%s}",
            lease_us, stamp.time_us, stamp.shared ? ",'c':{'N':'1'}" : "");
    ddb_put(&request, ",'ConditionExpression':'attribute_not_exists(PK)'");
    tally_status status = ddb_send(ledger->client, &request, 1, call);
    ddb_free(&request, 1);

    /* A machine that has slept learns only from this reply how much time has passed. */
    if (status == TALLY_OK &&
        clock_stamp(clock, began_us, lease_us).time_us > stamp.time_us + 2 * SECOND_US) {
        status = ledger_beat(ledger, &(struct fate){.id = id, .lease_us = lease_us},
                             call_now_us(call), call);
    }
    return status;
}

/* Leaves the values open. */
static void start_change(struct request *request, const struct ledger *ledger, uint64_t id,
                         const char *update, const char *more_conditions)
{
    struct address address = address_of_record(id);
    ddb_start_at(request, ledger->client, UPDATE_ITEM, &address);
    ddb_put(request, ",'ReturnValues':'ALL_NEW','UpdateExpression':'%s'" IF_ACTIVE VALUES, update,
            more_conditions);
    request->urgent = true;
}

static tally_status send_change(struct request *request, struct ledger *ledger, struct fate *fate,
                                struct call *call)
{
    ddb_put(request, "}");
    tally_status status = ddb_send(ledger->client, request, 1, call);
    if (status == TALLY_OK) {
        status = take_record(ledger, ddb_item(request), fate, call);
    }
    ddb_free(request, 1);
    return status;
}

tally_status ledger_name_awaited(struct ledger *ledger, uint64_t id, uint64_t awaited,
                                 struct call *call)
{
    struct request request;
    start_change(&request, ledger, id, awaited != 0 ? "SET b = :awaited" : "REMOVE b", "");
    if (awaited != 0) {
        ddb_put(&request, ",':awaited':" AS_ID, address_id_text(awaited).text);
    }
    return send_change(&request, ledger, &(struct fate){.id = id}, call);
}

tally_status ledger_beat(struct ledger *ledger, struct fate *fate, int64_t at_us, struct call *call)
{
    struct stamp stamp = clock_stamp(&ledger->client->clock, at_us, fate->lease_us);
    struct request request;
    start_change(&request, ledger, fate->id, "SET t = t + :one, w = :now", "");
    ddb_put(&request, ",':one':{'N':'1'},':now':" AS_I64, stamp.time_us);
    return send_change(&request, ledger, fate, call);
}

tally_status ledger_commit(struct ledger *ledger, struct fate *fate, uint64_t last,
                           struct call *call)
{
    struct request request;
    start_change(&request, ledger, fate->id, "SET s = :committed, z = :last", "");
    ddb_put(&request, ",':committed':{'S':'COMMITTED'},':last':" AS_U64, last);
    return send_change(&request, ledger, fate, call);
}

tally_status ledger_abort(struct ledger *ledger, struct fate *fate, struct call *call)
{
    struct request request;
    start_change(&request, ledger, fate->id, "SET s = :aborted", "");
    ddb_put(&request, ",':aborted':{'S':'ABORTED'}");
    return send_change(&request, ledger, fate, call);
}

tally_status ledger_abort_quiet(struct ledger *ledger, struct fate *fate, struct call *call)
{
    struct request request;
    start_change(&request, ledger, fate->id, "SET s = :aborted", " AND t = :token");
    ddb_put(&request, ",':aborted':{'S':'ABORTED'},':token':" AS_U64, fate->token);
    return send_change(&request, ledger, fate, call);
}
