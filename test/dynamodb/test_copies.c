/* The copies of small events in their tags' posting blocks. */
#include "dynamodb/tap.h"

static uint64_t requests_to_read(const char *words, size_t count)
{
    call.cost = (tally_cost){0};
    assert_int_equal(read_events(words, NULL).count, count);
    return call.cost.requests;
}

CLAIM(copies_never_cost_a_write_unit)
{
    for (size_t size = 810; size < 900; size += 10) {
        call.cost = (tally_cost){0};
        OK(APPEND(NULL, bulk(text("A size=%zu", size), 1, size)));
        assert_int_equal(call.cost.write_units, 8);
    }
    assert_int_equal(requests_to_read("size=810", 1), 2);
    assert_int_equal(requests_to_read("size=890", 1), 3);
    assert_int_equal(requests_to_read("size=810 | size=890", 2), 4);
    OK(tally_check(store, NULL, NULL, &call));
}

CLAIM(copies_are_not_written_in_format_1)
{
    service_call(store_url(), "UpdateItem",
                 SEQUENCE_KEY ",'UpdateExpression':'SET f = :f',"
                              "'ExpressionAttributeValues':{':f':{'N':'1'}}");
    store = another_handle();
    append("A x");
    assert_int_equal(requests_to_read("x", 1), 3);
}

CLAIM(copies_of_an_erased_event_go_and_those_of_its_neighbour_stay)
{
    OK(APPEND(NULL, bulk("A x both", 1, 100), bulk("A y both", 1, 100)));
    OK(tally_erase(store, &TALLY_ERASURE(.query = *query("x"), .yes = true), NULL, &call));
    assert_int_equal(requests_to_read("x", 1), 3);
    assert_int_equal(requests_to_read("both", 2), 3);
    assert_int_equal(requests_to_read("y", 1), 2);
    OK(tally_check(store, NULL, NULL, &call));
}

TAPPED(copies_that_differ_from_their_chunk_are_damage)
{
    struct tap *tap = tap_open();
    OK(APPEND(NULL, bulk("A x", 1, 100)));
    tap_rule(tap, (struct rule){.operation = "PutItem",
                                .containing = "\"I0#",
                                .action = ANSWER,
                                .status = 200,
                                .reply = "{}"});
    OK(tally_erase(tap->store, &TALLY_ERASURE(.query = *query("x"), .yes = true), NULL, &call));
    FAILS(TALLY_DAMAGED, tally_check(store, NULL, NULL, &call));
}

/* A recorded erasure that cannot be carried out would hold up all later ones, and every export. */
CLAIM(copies_do_not_let_an_erasure_of_a_lost_chunk_be_recorded)
{
    for (int i = 0; i < 3; i++) {
        OK(APPEND(NULL, bulk(text("A all n=%d", i), 1, 100)));
    }
    service_call(store_url(), "DeleteItem",
                 "'Key':{'PK':{'S':'E0#0'},'SK':{'S':'00000000000000000002'}}");
    static const char *const queries[] = {"n=1", "all"};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        FAILS(TALLY_DAMAGED,
              tally_erase(store, &TALLY_ERASURE(.query = *query(queries[i]), .yes = true), NULL,
                          &call));
        assert_contains(call.message, "the event at position 2 is missing");
        assert_int_equal(head(), 3);
    }
    OK(tally_erase(store, &TALLY_ERASURE(.query = *query("n=2"), .yes = true), NULL, &call));
}
