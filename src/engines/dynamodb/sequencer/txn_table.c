#include "engines/dynamodb/sequencer/txn_table.h"

#include "engines/dynamodb/client/bulk.h"

#define IF_ACTIVE "s = :active"

static struct address address_of_status(uint64_t id)
{
    return (struct address){.kind = ITEM_TXN_STATUS, .major = id};
}

static tally_status fail_damaged(uint64_t id, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED,
                     "the status item of transaction %" PRIu64
                     " is missing or malformed; if the table was restored, run `tally recover`",
                     id);
}

static tally_status parse_status(struct txn_table *table, const struct node *item,
                                 struct txn_status *txn, struct call *call)
{
    const char *state = attribute_text(item, "s");
    if (strcmp(state, "ACTIVE") == 0 && attribute_u64(item, "t", &txn->token) &&
        attribute_i64(item, "l", &txn->lease_us) && attribute_i64(item, "w", &txn->stamp.time_us)) {
        txn->state = TXN_ACTIVE;
        txn->stamp.shared = node_get(item, "c") != NULL;
        txn->awaited = address_id_parse(attribute_text(item, "b"));
        return TALLY_OK;
    }
    if (strcmp(state, "COMMITTED") == 0 && attribute_u64(item, "z", &txn->last)) {
        txn->state = TXN_COMMITTED;
    } else if (strcmp(state, "ABORTED") == 0) {
        txn->state = TXN_ABORTED;
    } else {
        return fail_damaged(txn->id, call);
    }
    pthread_mutex_lock(&table->mutex);
    table->ended[txn->id % TXN_TABLE_CACHED] = *txn;
    pthread_mutex_unlock(&table->mutex);
    return TALLY_OK;
}

struct txn_status *txn_table_status(const txn_status_vector *txns, uint64_t id)
{
    struct txn_status *list = txns->items;
    for (size_t i = txns->count; i-- > 0;) {
        if (list[i].id == id) {
            return &list[i];
        }
    }
    return NULL;
}

void txn_table_want(txn_status_vector *txns, uint64_t id)
{
    if (id != 0 && txn_table_status(txns, id) == NULL) {
        vector_push(txns, (struct txn_status){.id = id});
    }
}

bool txn_table_committed(const txn_status_vector *txns, uint64_t id)
{
    return id == 0 || txn_table_status(txns, id)->state == TXN_COMMITTED;
}

struct look_up {
    struct txn_table *table;
    txn_status_vector *txns;
};

static tally_status take_found(void *context, const struct node *item, struct call *call)
{
    const struct look_up *look_up = context;
    struct address address;
    struct txn_status *txn =
        address_parse(item, &address) ? txn_table_status(look_up->txns, address.major) : NULL;
    return txn == NULL ? TALLY_OK : parse_status(look_up->table, item, txn, call);
}

tally_status txn_table_look_up(struct txn_table *table, txn_status_vector *txns, struct call *call)
{
    struct txn_status *list = txns->items;
    address_vector unknown = {0};
    pthread_mutex_lock(&table->mutex);
    for (size_t i = 0; i < txns->count; i++) {
        const struct txn_status *cached = &table->ended[list[i].id % TXN_TABLE_CACHED];
        list[i] = cached->id == list[i].id ? *cached : (struct txn_status){.id = list[i].id};
        if (list[i].state == TXN_UNKNOWN) {
            vector_push(&unknown, address_of_status(list[i].id));
        }
    }
    pthread_mutex_unlock(&table->mutex);

    tally_status status = TALLY_OK;
    if (txns->failed || unknown.failed) {
        status = call_no_memory(call);
    } else if (unknown.count > 0) {
        status = bulk_get(table->client, unknown.items, unknown.count, take_found,
                          &(struct look_up){.table = table, .txns = txns}, call);
    }
    for (size_t i = 0; i < txns->count && status == TALLY_OK; i++) {
        status = list[i].state == TXN_UNKNOWN ? fail_damaged(list[i].id, call) : TALLY_OK;
    }
    vector_free(&unknown);
    return status;
}

/* A late copy must not bring an ended transaction back to life, hence the condition. */
tally_status txn_table_begin(struct txn_table *table, uint64_t id, int64_t lease_us,
                             struct call *call)
{
    const struct service_clock *clock = &table->client->clock;
    int64_t began_us = call_now_us(call);
    struct stamp stamp = clock_stamp(clock, began_us, lease_us);
    struct action put = {
        .operation = PUT_ITEM,
        .key = address_of_status(id),
        .attributes = {value_text("s", "ACTIVE"), value_u64("t", 0), value_i64("l", lease_us),
                       value_i64("w", stamp.time_us), value_if(stamp.shared, value_u64("c", 1))},
        .condition = IF_ABSENT,
    };
    tally_status status = ddb_perform(table->client, &put, NULL, call);

    /* A machine that has slept learns only from this reply how much time has passed. */
    if (status == TALLY_OK &&
        clock_stamp(clock, began_us, lease_us).time_us > stamp.time_us + 2 * SECOND_US) {
        status = txn_table_beat(table, &(struct txn_status){.id = id, .lease_us = lease_us},
                                call_now_us(call), call);
    }
    return status;
}

tally_status txn_table_abort_missing(struct txn_table *table, txn_status_vector *txns,
                                     struct call *call)
{
    tally_status status = txn_table_look_up(table, txns, call);
    if (status != TALLY_DAMAGED) {
        return status;
    }
    status = TALLY_OK;
    for (size_t i = 0; i < txns->count && status == TALLY_OK; i++) {
        struct action put = {.operation = PUT_ITEM,
                             .key = address_of_status(txns->items[i].id),
                             .attributes = {value_text("s", "ABORTED")},
                             .condition = IF_ABSENT};
        status = ddb_perform(table->client, &put, NULL, call);
    }
    return status;
}

/* `operand` is one more value for the expressions. */
static tally_status change(struct txn_table *table, struct txn_status *txn, const char *update,
                           const char *condition, struct value operand, struct call *call)
{
    struct action action = {
        .operation = UPDATE_ITEM,
        .key = address_of_status(txn->id),
        .update = update,
        .condition = condition,
        .values = {operand, value_u64(":one", 1), value_text(":active", "ACTIVE"),
                   value_text(":committed", "COMMITTED"), value_text(":aborted", "ABORTED")},
        .urgent = true,
    };
    struct request request;
    tally_status status = ddb_perform(table->client, &action, &request, call);
    if (status == TALLY_OK) {
        status = parse_status(table, ddb_item(&request), txn, call);
    }
    ddb_free(&request, 1);
    return status;
}

tally_status txn_table_set_awaited(struct txn_table *table, uint64_t id, uint64_t awaited,
                                   struct call *call)
{
    return change(table, &(struct txn_status){.id = id},
                  awaited != 0 ? "SET b = :awaited" : "REMOVE b", IF_ACTIVE,
                  value_id(":awaited", awaited), call);
}

tally_status txn_table_beat(struct txn_table *table, struct txn_status *txn, int64_t at_us,
                            struct call *call)
{
    struct stamp stamp = clock_stamp(&table->client->clock, at_us, txn->lease_us);
    return change(table, txn, "SET t = t + :one, w = :now", IF_ACTIVE,
                  value_i64(":now", stamp.time_us), call);
}

tally_status txn_table_commit(struct txn_table *table, struct txn_status *txn, uint64_t last,
                              struct call *call)
{
    return change(table, txn, "SET s = :committed, z = :last", IF_ACTIVE, value_u64(":last", last),
                  call);
}

tally_status txn_table_abort(struct txn_table *table, struct txn_status *txn, struct call *call)
{
    return change(table, txn, "SET s = :aborted", IF_ACTIVE, (struct value){0}, call);
}

tally_status txn_table_abort_expired(struct txn_table *table, struct txn_status *txn,
                                     struct call *call)
{
    return change(table, txn, "SET s = :aborted", IF_ACTIVE " AND t = :token",
                  value_u64(":token", txn->token), call);
}
