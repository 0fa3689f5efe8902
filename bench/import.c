/* One streamed transaction of new entities, each a guarded command of ten events. */
#include "support/data.h"
#include "support/measure.h"

static tally_status stage_entity(tally_txn *txn, uint64_t entity, tally_call *call)
{
    char tag[TAG_BYTES];
    struct bench_event first = data_event(entity, 0, tag);
    tally_event events[ENTITY_EVENTS];
    for (size_t i = 0; i < ENTITY_EVENTS; i++) {
        events[i] = (tally_event){first.type, first.tags, 2,
                                  data_payload(entity * ENTITY_EVENTS + i), PAYLOAD_BYTES};
    }
    tally_query_item item = {&first.type, 1, first.tags, 1};
    tally_condition unused = {.query = {&item, 1}};
    return tally_txn_stage(txn, &(tally_command){events, ENTITY_EVENTS, &unused}, 1, call);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fail("usage: import URL EVENTS");
    }
    data_init();
    uint64_t count = number_argument(argv[2]);
    tally_call call = TALLY_CALL();
    tally_store *store = NULL;
    uint64_t head = 0;
    require_ok(tally_open(argv[1], &TALLY_OPEN_OPTIONS(.initialize = true), &store, &call), &call);
    require_ok(tally_head(store, &head, &call), &call);

    int64_t start_ns = now_ns();
    tally_txn *txn = NULL;
    tally_receipt receipt;
    require_ok(tally_txn_begin(store, NULL, &txn, &call), &call);
    for (uint64_t i = 0; i < count / ENTITY_EVENTS; i++) {
        require_ok(stage_entity(txn, head + i, &call), &call);
    }
    require_ok(tally_txn_commit(txn, &receipt, &call), &call);
    int64_t elapsed_ns = now_ns() - start_ns;
    tally_txn_close(txn, NULL);

    static struct latencies latencies;
    latencies_add(&latencies, elapsed_ns);
    report("import", count, elapsed_ns, &latencies);
    REQUIRE(receipt.first == head + 1 && receipt.last == head + count);
    require_ok(tally_head(store, &head, &call), &call);
    REQUIRE(head == receipt.last);
    tally_close(store);
    return 0;
}
