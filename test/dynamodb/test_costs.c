/* What work costs in requests and capacity units, with payloads of 256 bytes. */
#include "dynamodb/tap.h"

#define DATA_BYTES 256
#define EVENTS_EACH 10

static tally_cost spent(void)
{
    tally_cost cost = call.cost;
    call.cost = (tally_cost){0};
    return cost;
}

static tally_command entity(size_t number)
{
    const char *tag = text("meter=%06zu", number);
    tally_command readings = bulk(text("ReadingTaken %s", tag), EVENTS_EACH, DATA_BYTES);
    tally_event *events = ARRAY(tally_event, EVENTS_EACH);
    memcpy(events, readings.events, EVENTS_EACH * sizeof *events);
    events[0].type = "MeterInstalled";
    return (tally_command){events, EVENTS_EACH, unless(tag, 0)};
}

static void import_entities(size_t count)
{
    tally_txn *txn = begin(NULL);
    for (size_t i = 0; i < count; i++) {
        OK(STAGE(txn, entity(i)));
    }
    OK(commit(txn));
}

CLAIM(cost_of_opening_is_one_request)
{
    spent();
    another_handle();
    assert_int_equal(spent().requests, 1);
    open_store(store_url());
    assert_int_equal(spent().requests, 1);
}

CLAIM(cost_of_a_guarded_append_with_two_tags_is_10_write_units_in_4_requests)
{
    const uint64_t afters[] = {0, append("Opened course=c1")};
    append("Opened course=c2");
    for (size_t i = 0; i < COUNT_OF(afters); i++) {
        tally_command one = bulk(text("Subscribed course=c1 student=s%zu", i), 1, DATA_BYTES);
        one.condition = unless(text("Subscribed student=s%zu", i), afters[i]);
        spent();
        OK(APPEND(NULL, one));
        tally_cost cost = spent();
        assert_int_equal(cost.requests, 4);
        assert_int_equal(cost.write_units, 10);
        assert_int_equal(cost.read_units, 1);

        FAILS(TALLY_CONFLICT, APPEND(NULL, one));
        cost = spent();
        assert_int_equal(cost.requests, 3);
        assert_int_equal(cost.write_units, 2);
        assert_int_equal(cost.read_units, 1);
    }
}

/* The cost for each entity does not depend on their number. */
CLAIM(cost_of_an_import_is_under_a_write_unit_an_event_and_an_entity_is_read_in_4_requests)
{
    const size_t entities = 150;
    append("Seed");
    spent();
    import_entities(entities);
    assert_in_range(spent().write_units, 8 * entities, entities * EVENTS_EACH);

    store = another_handle();
    for (uint64_t requests = 4; requests >= 3; requests--) {
        spent();
        assert_int_equal(read_events("meter=000077", NULL).count, EVENTS_EACH);
        assert_int_equal(spent().requests, requests);
    }

    assert_int_equal(read_events("", NULL).count, 1 + entities * EVENTS_EACH);
    assert_in_range(spent().read_units, 1, entities * EVENTS_EACH * 8 / 100);

    const char *queries[] = {"", "ReadingTaken"};
    for (size_t i = 0; i < 2 * COUNT_OF(queries); i++) {
        assert_int_equal(
            read_events(queries[i / 2], READ(.after = 700, .limit = 3, .backwards = i % 2)).count,
            3);
        assert_in_range(spent().read_units, 2, 6);
    }
}

CLAIM(cost_of_reading_an_entity_of_10_appends_is_2_requests_and_2_units)
{
    for (size_t i = 0; i < EVENTS_EACH; i++) {
        OK(APPEND(NULL, bulk("Deposited account=1", 1, DATA_BYTES)));
    }
    spent();
    assert_int_equal(read_events("Deposited account=1 | Closed account=1", NULL).count,
                     EVENTS_EACH);
    tally_cost cost = spent();
    assert_int_equal(cost.requests, 2);
    assert_int_equal(cost.read_units, 2);
}

CLAIM(cost_of_a_tag_that_no_condition_names_is_a_small_part_of_a_request)
{
    const size_t tags = 600;
    tally_txn *txn = begin(NULL);
    for (size_t i = 0; i < tags; i++) {
        OK(STAGE(txn, command(text("A id=%zu | B id=%zu", i, i), NULL)));
    }
    spent();
    OK(commit(txn));
    tally_cost cost = spent();
    assert_in_range(cost.requests, 1, tags / 10);
    assert_in_range(cost.write_units, tags, 2 * tags);
}

CLAIM(cost_of_an_increment_is_one_request_while_the_counter_is_busy)
{
    append("Seed");
    struct tap *tap = tap_open();
    int64_t value = 0;
    spent();
    for (size_t i = 0; i < 60; i++) {
        OK(tally_counter_next(tap->store, "invoice", 1, &value, &call));
    }
    tally_cost cost = spent();
    assert_int_equal(cost.requests, 1 + 60 + 2); /* a first look, and two archived epochs */
    assert_int_equal(cost.write_units, 60 + 2);
    tap_close_all();
}

static tally_status append_own_entity(struct racer *racer)
{
    const char *tag = text("a=%zu", racer->index);
    tally_command one = bulk(text("A %s b=%zu", tag, racer->index), 1, DATA_BYTES);
    one.condition = unless(tag, 0);
    return racer_append(racer, one);
}

CLAIM(cost_of_appends_that_wait_together_is_shared)
{
    const size_t count = 128;
    struct racer *racers = race(count, append_own_entity, NULL);
    assert_all_ok(racers, count);
    double write_units = 0;
    for (size_t i = 0; i < count; i++) {
        write_units += racers[i].call.cost.write_units;
    }
    assert_in_range(write_units, 4 * count, 10 * count - 1);
}

static void reset_nothing(void *state)
{
}

static tally_status fold_nothing(void *state, const tally_event *folded)
{
    return TALLY_OK;
}

static tally_status encode_nothing(void *state, const void **bytes, size_t *size)
{
    *bytes = "";
    *size = 0;
    return TALLY_OK;
}

static tally_status decode_nothing(void *state, const void *bytes, size_t size)
{
    return TALLY_OK;
}

TAPPED(cost_of_storing_a_snapshot_is_4_write_units_and_no_further_permission)
{
    struct tap *tap = tap_open();
    struct rule *checks = tap_rule(tap, (struct rule){.containing = "\"ConditionCheck\""});
    tally_projection all = {*query("x"), NULL, reset_nothing, fold_nothing};
    tally_projection_options options =
        TALLY_PROJECTION_OPTIONS(.snapshot = "v1", .encode = encode_nothing,
                                 .decode = decode_nothing);
    for (int i = 0; i < 2; i++) { /* the store's first snapshot also makes the guard */
        OK(APPEND(NULL, bulk("A x", 12, DATA_BYTES)));
        spent();
        OK(tally_fold(tap->store, &all, &options, 1, NULL, &call));
    }
    assert_int_equal(spent().write_units, 4);
    assert_int_equal(checks->applied, 0);
}
