/* The tables: their format, their absence, and damage to them. */
#include <stdio.h>

#include "embedded/specimen.h"
#include "sql/sql_suite.h"

CLAIM(format_1_opens_whole_and_takes_more)
{
    store = open_as_it_is(load_specimen(1));
    struct found found = read_events("", NULL);
    assert_int_equal(found.count, 603);
    for (size_t i = 0; i < 600; i++) {
        assert_int_equal(found.events[i].position, i < 590 ? i + 3 : i + 1000003);
        assert_int_equal(found.events[i].time_us, INT64_C(1700000000000000) + (int64_t)i);
        assert_string_equal(words_of(&found.events[i], 1), i % 100 == 0 ? "B x" : "A");
    }
    assert_found(read_events("", READ(.after = 1000602)), specimen_keyed());
    assert_int_equal(read_events("A", READ(.backwards = true)).count, 594);
    assert_int_equal(read_events("B x", NULL).count, 6);
    assert_string_equal(counters_of(store), SPECIMEN_COUNTERS);
    assert_string_equal(checkpoints_of(store), SPECIMEN_CHECKPOINTS);

    OK(APPEND(KEY(SPECIMEN_KEY), specimen_keyed()));
    assert_true(receipt.repeated);
    FAILS(TALLY_CONFLICT, append_if("F", unless("B", 3)));
    assert_int_equal(receipt.conflict_position, 103);
    assert_int_equal(append("F"), 1000606);
}

CLAIM(newer_format_is_refused_also_by_a_handle_that_is_open)
{
    tally_store *opened = NULL;
    ADMIN("UPDATE _tally_log SET format = 3");
    FAILS(TALLY_UNSUPPORTED, tally_open(store_url(), NULL, &opened, &call));
    FAILS(TALLY_UNSUPPORTED, tally_sql_migrate(store_url(), NULL, NULL, &call));
    FAILS(TALLY_UNSUPPORTED, append_if("A", NULL));
    assert_contains(call.message, "format 3");
    FAILS(TALLY_UNSUPPORTED, tally_counter_next(store, "n", 1, &(int64_t){0}, &call));
    ADMIN("UPDATE _tally_log SET format = 2");
}

CLAIM(append_that_the_server_refuses_is_a_known_outcome)
{
    ADMIN("ALTER TABLE _tally_postings ADD CHECK (last < 2)");
    append("A");
    FAILS(TALLY_IO, append_if("B", NULL));
    assert_log("A");
}

CLAIM(missing_tables_name_the_command_that_makes_them)
{
    tally_store *opened = NULL;
    FAILS(TALLY_NOT_READY, tally_open(other_url(), NULL, &opened, &call));
    assert_contains(call.message, "tally migrate");

    ADMIN("DROP TABLE _blocks_counters, _tally_log");
    FAILS(TALLY_NOT_READY, tally_counter_next(store, "n", 1, &(int64_t){0}, &call));
    assert_contains(call.message, "tally migrate");
    OK(tally_sql_migrate(store_url(), NULL, NULL, &call));
    assert_int_equal(counter_next("n", 1), 1);
    assert_int_equal(append("B"), 1);
}

/* Reads to the end or to the failure, which must come again when it is tried again. */
static tally_status read_through(const char *query_words, bool backwards)
{
    tally_cursor *cursor = NULL;
    const tally_event *one = NULL;
    size_t count = 0;
    tally_status status =
        tally_read(store, query(query_words), READ(.backwards = backwards), &cursor, &call);
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &one, &call)) == TALLY_OK &&
           one != NULL) {
        assert_int_equal(one->position, backwards ? 5 - count : count + 1);
        count++;
    }
    if (cursor != NULL) {
        FAILS(status, tally_cursor_next(cursor, &one, &call));
    }
    tally_cursor_close(cursor);
    return status;
}

#define FLIP "SET bytes = set_bit(bytes, 9, 1 - get_bit(bytes, 9))"

CLAIM(damage_is_reported_and_never_read_as_data)
{
    static const struct {
        const char *harm;
        const char *stops; /* the queries whose reads it stops: "*" for all */
    } harms[] = {
        {"UPDATE _tally_chunks " FLIP " WHERE last = 3", "*"},
        {"UPDATE _tally_chunks SET bytes = '' WHERE last = 1", "*"},
        {"DELETE FROM _tally_chunks WHERE last = 1", "*"},
        {"DELETE FROM _tally_chunks WHERE last = 3", "*"},
        {"DELETE FROM _tally_chunks WHERE last = 5", "*"},
        {"UPDATE _tally_postings " FLIP " WHERE last = 3", "x"},
        {"UPDATE _tally_postings SET last = 9 WHERE last = 5", "x"},
        {"DELETE FROM _tally_postings WHERE last = 3"},
        {"UPDATE _tally_log SET head = 4"},
    };
    for (int i = 0; i < 5; i++) {
        append("A x");
    }
    ADMIN("CREATE TABLE c AS TABLE _tally_chunks; CREATE TABLE p AS TABLE _tally_postings");
    for (size_t i = 0; i < COUNT_OF(harms); i++) {
        ADMIN("%s", harms[i].harm);
        FAILS(TALLY_DAMAGED, tally_check(store, NULL, NULL, &call));
        for (int backwards = 0; backwards < 2 && harms[i].stops != NULL; backwards++) {
            FAILS(TALLY_DAMAGED, read_through("x", backwards));
            FAILS(harms[i].stops[0] == '*' ? TALLY_DAMAGED : TALLY_OK, read_through("", backwards));
        }
        ADMIN("DELETE FROM _tally_chunks; INSERT INTO _tally_chunks TABLE c;"
              "DELETE FROM _tally_postings; INSERT INTO _tally_postings TABLE p;"
              "UPDATE _tally_log SET head = 5");
    }
}

#define MEMBERS 8

/* The last thread lets the rival go once a leader waits for it, with the others queued behind. */
static tally_status append_as_member(struct racer *racer)
{
    if (racer->index == MEMBERS) {
        await_blocked();
        rival_end("ROLLBACK");
        return TALLY_OK;
    }
    const tally_command *commands = racer->context;
    return tally_append(store, &commands[racer->index % 4], 1, NULL, NULL, &racer->call);
}

CLAIM(member_of_a_shared_commit_fails_alone)
{
    append("A old");
    ADMIN("UPDATE _tally_chunks " FLIP ";"
          "ALTER TABLE _tally_chunks ADD CHECK (position('Refused' IN bytes) = 0)");
    tally_command commands[] = {command("B", NULL), command("C", unless("old", 0)),
                                command("D", unless("x", 500)), command("Refused", NULL)};
    tally_status expected[] = {TALLY_OK, TALLY_DAMAGED, TALLY_INVALID, TALLY_IO};
    rival_begin("SELECT FROM _tally_log FOR UPDATE");
    struct racer *racers = race(MEMBERS + 1, append_as_member, commands);
    ADMIN("UPDATE _tally_chunks " FLIP " WHERE last = 1");
    for (size_t i = 0; i < MEMBERS; i++) {
        assert_status(racers[i].status, expected[i % 4], racers[i].call);
    }
    assert_log("A old | B | B");
}

/* The index is read a few rows of each term at a time, so these cross many windows. */
CLAIM(reads_of_terms_with_many_rows_find_every_match)
{
    enum { COUNT = 150 };
    for (int i = 1; i <= COUNT; i++) {
        append(text("%s all%s%s", i % 2 ? "Odd" : "Even", i % 3 ? "" : " third",
                    i % 70 ? "" : " rare"));
    }
    static const struct {
        const char *words;
        size_t count;
    } queries[] = {{"all", COUNT},  {"Odd Even", COUNT},      {"Even third", 25},   {"all rare", 2},
                   {"Odd rare", 0}, {"Odd third | rare", 27}, {"all | none", COUNT}};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        assert_int_equal(read_events(queries[i].words, NULL).count, queries[i].count);
        assert_int_equal(read_events(queries[i].words, READ(.backwards = true)).count,
                         queries[i].count);
    }
    OK(APPEND(NULL, bulk("Common many", 2000, 8), command("Rare many", NULL)));
    assert_read("Rare many", NULL, "Rare many");
    OK(append_if("B", unless("Odd rare", 0)));
    FAILS(TALLY_CONFLICT, append_if("B", unless("Even all rare", 70)));
    assert_int_equal(receipt.conflict_position, 140);
}

static uint64_t requests_of(tally_status status)
{
    OK(status);
    uint64_t requests = call.cost.requests;
    call.cost.requests = 0;
    return requests;
}

/* Another handle's appends move the head from where this one left it. */
CLAIM(append_beside_rivals_takes_three_round_trips)
{
    tally_store *rival = open_store(store_url());
    uint64_t requests = 0;
    for (uint64_t round = 0; round < 4; round++) {
        OK(tally_append(rival, COMMANDS(command("R", NULL)), NULL, NULL, &call));
        requests_of(TALLY_OK);
        requests = requests_of(append_if("A x", unless("x", 2 * round)));
        assert_true(requests <= 3 || (round == 0 && !in_dialect()));
    }
    assert_int_equal(requests, 3);
}

/* The handle has sent its events, and prefiltered its conditions, for a head that has moved. */
CLAIM(lone_writer_is_checked_and_placed_after_a_sudden_rival)
{
    tally_store *rival = open_store(store_url());
    for (int conflicts = 0; conflicts < 2; conflicts++) {
        append("A");
        append("A");
        uint64_t last = append("A");
        OK(tally_append(rival, COMMANDS(command(conflicts ? "R x" : "R", NULL)), NULL, NULL,
                        &call));
        FAILS(conflicts ? TALLY_CONFLICT : TALLY_OK, append_if("B", unless("x", last)));
    }
    assert_log("A | A | A | R | B | A | A | A | R x");
}

/* Where nearly every chunk has a match the index is left aside, and where few have it is used
 * again. */
CLAIM(read_by_a_common_tag_takes_no_more_round_trips_than_one_of_all)
{
    enum { RUN = 20000 };
    OK(APPEND(NULL, bulk("A all ends", RUN, 250), bulk("B all", 2 * RUN, 250),
              bulk("C all ends", RUN, 250)));
    for (int backwards = 0; backwards < 2; backwards++) {
        const char *queries[] = {"", "all", "ends"};
        uint64_t requests[3];
        for (size_t i = 0; i < 3; i++) {
            requests_of(TALLY_OK);
            struct found found = read_events(queries[i], READ(.backwards = backwards));
            requests[i] = requests_of(TALLY_OK);
            assert_int_equal(found.count, i < 2 ? 4 * RUN : 2 * RUN);
            for (size_t j = 0; j < found.count; j++) {
                size_t rank = j + (i == 2 && j >= RUN ? 2 * RUN : 0);
                assert_int_equal(found.events[j].position, backwards ? 4 * RUN - rank : rank + 1);
            }
        }
        assert_in_range(requests[1], 1, requests[0] + 4);
        assert_in_range(requests[2], 1, requests[0] + 4);
    }
}

CLAIM(common_calls_take_few_round_trips)
{
    uint64_t requests[3];
    append("A");
    for (int round = 0; round < 2; round++) {
        requests[0] = requests_of(append_if(text("A x%d", round), unless(text("A x%d", round), 0)));
        requests[1] = requests_of(tally_counter_next(store, "n", 1, &(int64_t){0}, &call));
        assert_read(text("x%d", round), NULL, text("A x%d", round));
        requests[2] = requests_of(TALLY_OK);
    }
    assert_int_equal(requests[0], in_dialect() ? 3 : 2);
    assert_int_equal(requests[1], in_dialect() ? 3 : 2);
    assert_int_equal(requests[2], 1);
}
