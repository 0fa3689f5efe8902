#include "engines/dynamodb/sequencer/txn_table.h"

#include "engines/dynamodb/client/bulk.h"

#define IF_ACTIVE "s = :active"

static struct address address_of_record(uint64_t id)
{
    return (struct address){.kind = ITEM_TXN_STATUS, .major = id};
}

static tally_status fail_damaged(uint64_t id, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED,
                     "the record of transaction %" PRIu64 " is missing or malformed", id);
}

static tally_status take_record(struct txn_table *txn_table, const struct node *item,
                                struct txn_status *txn_status, struct call *call)
{
    const char *state = attribute_text(item, "s");
    if (strcmp(state, "ACTIVE") == 0 && attribute_u64(item, "t", &txn_status->token) &&
        attribute_i64(item, "l", &txn_status->lease_us) &&
        attribute_i64(item, "w", &txn_status->stamp.time_us)) {
        txn_status->state = TXN_ACTIVE;
        txn_status->stamp.shared = node_get(item, "c") != NULL;
        txn_status->awaited = address_id_parse(attribute_text(item, "b"));
        return TALLY_OK;
    }
    if (strcmp(state, "COMMITTED") == 0 && attribute_u64(item, "z", &txn_status->last)) {
        txn_status->state = TXN_COMMITTED;
    } else if (strcmp(state, "ABORTED") == 0) {
        txn_status->state = TXN_ABORTED;
    } else {
        return fail_damaged(txn_status->id, call);
    }
    pthread_mutex_lock(&txn_table->mutex);
    txn_table->ended[txn_status->id % TXN_TABLE_CACHED] = *txn_status;
    pthread_mutex_unlock(&txn_table->mutex);
    return TALLY_OK;
}

struct txn_status *txn_table_status(const txn_status_vector *txn_statuses, uint64_t id)
{
    struct txn_status *list = txn_statuses->items;
    for (size_t i = txn_statuses->count; i-- > 0;) {
        if (list[i].id == id) {
            return &list[i];
        }
    }
    return NULL;
}

void txn_table_want(txn_status_vector *txn_statuses, uint64_t id)
{
    if (id != 0 && txn_table_status(txn_statuses, id) == NULL) {
        vector_push(txn_statuses, (struct txn_status){.id = id});
    }
}

bool txn_table_committed(const txn_status_vector *txn_statuses, uint64_t id)
{
    return id == 0 || txn_table_status(txn_statuses, id)->state == TXN_COMMITTED;
}

struct look_up {
    struct txn_table *txn_table;
    txn_status_vector *txn_statuses;
};

static tally_status take_found(void *context, const struct node *item, struct call *call)
{
    const struct look_up *look_up = context;
    struct address address;
    struct txn_status *txn_status = address_parse(item, &address)
                                        ? txn_table_status(look_up->txn_statuses, address.major)
                                        : NULL;
    return txn_status == NULL ? TALLY_OK : take_record(look_up->txn_table, item, txn_status, call);
}

/* Fills in what the cache knows, and lists the addresses of the rest. */
static void recall(struct txn_table *txn_table, struct txn_status *list, size_t count,
                   address_vector *unknown)
{
    pthread_mutex_lock(&txn_table->mutex);
    for (size_t i = 0; i < count; i++) {
        const struct txn_status *cached = &txn_table->ended[list[i].id % TXN_TABLE_CACHED];
        list[i] = cached->id == list[i].id ? *cached : (struct txn_status){.id = list[i].id};
        if (list[i].state == TXN_UNKNOWN) {
            vector_push(unknown, address_of_record(list[i].id));
        }
    }
    pthread_mutex_unlock(&txn_table->mutex);
}

tally_status txn_table_look_up(struct txn_table *txn_table, txn_status_vector *txn_statuses,
                               struct call *call)
{
    struct txn_status *list = txn_statuses->items;
    size_t count = txn_statuses->count;
    address_vector unknown = {0};
    recall(txn_table, list, count, &unknown);
    tally_status status = TALLY_OK;
    if (txn_statuses->failed || unknown.failed) {
        status = call_no_memory(call);
    } else if (unknown.count > 0) {
        status = bulk_get(txn_table->client, unknown.items, unknown.count, take_found,
                          &(struct look_up){txn_table, txn_statuses}, call);
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = list[i].state == TXN_UNKNOWN ? fail_damaged(list[i].id, call) : TALLY_OK;
    }
    vector_free(&unknown);
    return status;
}

/* A late copy must not bring an ended transaction back to life, hence the condition. */
tally_status txn_table_begin(struct txn_table *txn_table, uint64_t id, int64_t lease_us,
                             struct call *call)
{
    const struct service_clock *clock = &txn_table->client->clock;
    int64_t began_us = call_now_us(call);
    struct stamp stamp = clock_stamp(clock, began_us, lease_us);
    struct action put = {
        .operation = PUT_ITEM,
        .key = address_of_record(id),
        .attributes = {value_text("s", "ACTIVE"), value_u64("t", 0), value_i64("l", lease_us),
                       value_i64("w", stamp.time_us), value_if(stamp.shared, value_u64("c", 1))},
        .condition = IF_ABSENT,
    };
    tally_status status = ddb_perform(txn_table->client, &put, NULL, call);

    /* A machine that has slept learns only from this reply how much time has passed. */
    if (status == TALLY_OK &&
        clock_stamp(clock, began_us, lease_us).time_us > stamp.time_us + 2 * SECOND_US) {
        status = txn_table_beat(txn_table, &(struct txn_status){.id = id, .lease_us = lease_us},
                                call_now_us(call), call);
    }
    return status;
}

/* `operand` is one more value for the expressions. */
static tally_status change(struct txn_table *txn_table, struct txn_status *txn_status,
                           const char *update, const char *condition, struct value operand,
                           struct call *call)
{
    struct action action = {
        .operation = UPDATE_ITEM,
        .key = address_of_record(txn_status->id),
        .update = update,
        .condition = condition,
        .values = {operand, value_u64(":one", 1), value_text(":active", "ACTIVE"),
                   value_text(":committed", "COMMITTED"), value_text(":aborted", "ABORTED")},
        .urgent = true,
    };
    struct request request;
    tally_status status = ddb_perform(txn_table->client, &action, &request, call);
    if (status == TALLY_OK) {
        status = take_record(txn_table, ddb_item(&request), txn_status, call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status txn_table_name_awaited(struct txn_table *txn_table, uint64_t id, uint64_t awaited,
                                    struct call *call)
{
    return change(txn_table, &(struct txn_status){.id = id},
                  awaited != 0 ? "SET b = :awaited" : "REMOVE b", IF_ACTIVE,
                  value_id(":awaited", awaited), call);
}

tally_status txn_table_beat(struct txn_table *txn_table, struct txn_status *txn_status,
                            int64_t at_us, struct call *call)
{
    struct stamp stamp = clock_stamp(&txn_table->client->clock, at_us, txn_status->lease_us);
    return change(txn_table, txn_status, "SET t = t + :one, w = :now", IF_ACTIVE,
                  value_i64(":now", stamp.time_us), call);
}

tally_status txn_table_commit(struct txn_table *txn_table, struct txn_status *txn_status,
                              uint64_t last, struct call *call)
{
    return change(txn_table, txn_status, "SET s = :committed, z = :last", IF_ACTIVE,
                  value_u64(":last", last), call);
}

tally_status txn_table_abort(struct txn_table *txn_table, struct txn_status *txn_status,
                             struct call *call)
{
    return change(txn_table, txn_status, "SET s = :aborted", IF_ACTIVE, (struct value){0}, call);
}

tally_status txn_table_abort_quiet(struct txn_table *txn_table, struct txn_status *txn_status,
                                   struct call *call)
{
    return change(txn_table, txn_status, "SET s = :aborted", IF_ACTIVE " AND t = :token",
                  value_u64(":token", txn_status->token), call);
}
