#include "engines/dynamodb/write/doubt.h"

static struct address address_of_note(uint64_t generation, uint64_t txn)
{
    return (struct address){
        .kind = ITEM_TXN_STATUS, .generation = generation, .major = txn, .minor = 1};
}

tally_status doubt_note(struct client *client, uint64_t generation, uint64_t txn, struct call *call)
{
    int64_t earliest_us = 0;
    int64_t latest_us = 0;
    clock_bounds(&client->clock, &earliest_us, &latest_us);
    struct action note = {.operation = UPDATE_ITEM,
                          .key = address_of_note(generation, txn),
                          .update = "SET w = :now",
                          .condition = "attribute_not_exists(w) OR w < :now",
                          .values = {value_i64(":now", latest_us)},
                          .omits_item = true};
    return ddb_perform(client, &note, NULL, call);
}

tally_status doubt_require_over(struct client *client, uint64_t generation, uint64_t txn,
                                struct doubt_memo *memo, struct call *call)
{
    if (memo->known && memo->txn == txn) {
        return TALLY_OK;
    }
    *memo = (struct doubt_memo){0};
    if (txn == 0 && generation == 0) {
        return TALLY_OK; /* without an import, only small appends have no transaction */
    }
    struct action get = {.operation = GET_ITEM, .key = address_of_note(generation, txn)};
    struct request request;
    int64_t sent_us = 0;
    tally_status status = ddb_perform(client, &get, &request, call);
    bool noted = status == TALLY_OK && attribute_i64(ddb_item(&request), "w", &sent_us);
    ddb_free(&request, 1);
    int64_t earliest_us = 0;
    int64_t latest_us = 0;
    clock_bounds(&client->clock, &earliest_us, &latest_us);
    if (noted && sent_us > earliest_us - DOUBT_US) {
        return call_fail(call, TALLY_BUSY,
                         "a request of the %s that wrote these events got no answer, and could "
                         "write them again for another %" PRId64 " s",
                         txn == 0 ? "import" : "append",
                         (sent_us - (earliest_us - DOUBT_US)) / SECOND_US + 1);
    }
    *memo = (struct doubt_memo){.known = status == TALLY_OK, .txn = txn, .noted = noted};
    return status;
}
