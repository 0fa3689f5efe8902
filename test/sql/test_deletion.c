/* The deletion of a counter, beside other writers and when it fails. */
#include "sql/sql_suite.h"

static tally_status take_stock_or_finish_the_deletion(struct racer *racer)
{
    if (racer->index == 0) {
        return tally_counter_add(store, "stock", -1, &TALLY_COUNTER_OPTIONS(.has_min = true),
                                 &racer->value, &racer->call);
    }
    await_blocked();
    rival_end("COMMIT");
    return TALLY_OK;
}

CLAIM(deletion_beside_an_increment_lets_it_pass_no_bound)
{
    counter_next("stock", 5);
    rival_begin("DELETE FROM _blocks_counters");
    struct racer *racers = race(2, take_stock_or_finish_the_deletion, NULL);
    assert_status(racers[0].status, TALLY_CONFLICT, racers[0].call);
    assert_string_equal(counters_of(store), "");
}

CLAIM(deletion_that_fails_after_some_keys_has_an_unknown_outcome)
{
    counter_next("n", 2500);
    ADMIN("INSERT INTO _tally_entries SELECT 1, E'n\\t' || i, i, 1 FROM generate_series(1, 2500) i;"
          "CREATE TABLE pin (name TEXT REFERENCES _blocks_counters); INSERT INTO pin VALUES ('n')");
    FAILS(in_dialect() ? TALLY_OUTCOME_UNKNOWN : TALLY_IO, tally_counter_delete(store, "n", &call));
    assert_string_equal(ADMIN("SELECT count(*) FROM _tally_entries"),
                        in_dialect() ? "499" : "2500");
    FAILS(TALLY_IO, tally_counter_delete(store, "n", &call));

    ADMIN("DROP TABLE pin");
    OK(tally_counter_delete(store, "n", &call));
    assert_string_equal(ADMIN("SELECT count(*) FROM _tally_entries"), "0");
}
