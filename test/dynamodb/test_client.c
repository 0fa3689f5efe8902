/* What the service may answer, and an emulator never does. */
#include "dynamodb/tap.h"

#define THROTTLED                                                                                  \
    "{'__type':'com.amazonaws.dynamodb.v20120810#ThrottlingException','message':'slow'}"
#define CANCELLED_BY(code)                                                                         \
    "{'__type':'x#TransactionCanceledException','CancellationReasons':[{'Code':'None'},{'Code':"   \
    "'" code "'}]}"

static const char *table_name(void)
{
    const char *name = store_url() + strlen("dynamodb://");
    return text("%.*s", (int)strcspn(name, "?"), name);
}

TAPPED(transient_failures_are_retried)
{
    const struct rule failures[] = {
        {.status = 400, .reply = THROTTLED},
        {.status = 400, .reply = CANCELLED_BY("TransactionConflict")},
        {.status = 400, .reply = "{'__type':'x#ExpiredTokenException'}"},
        {.status = 500, .reply = ""},
        {.status = 502, .reply = "<html>"},
        {.status = 200, .reply = "{'cut short"},
        {.status = 200, .reply = "{}", .bad_checksum = true},
    };
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        struct tap *tap = tap_open();
        struct rule *rule = tap_rule(tap, failures[i]);
        rule->operation = "TransactWriteItems";
        rule->action = ANSWER;
        OK(tap_append(tap, "A", NULL));
        assert_int_equal(read_events("", NULL).count, i + 1);
    }
}

TAPPED(throttling_is_busy_and_never_a_conflict)
{
    append("Seed");
    const struct rule rules[] = {
        {"UpdateItem", ":count", .reply = THROTTLED},
        {"Query", .reply = THROTTLED},
        {"TransactWriteItems", .reply = CANCELLED_BY("ThrottlingError")},
    };
    call.timeout_ms = BRIEFLY_MS;
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct tap *tap = tap_open();
        tap_rule(tap, (struct rule){rules[i].operation, rules[i].containing, ANSWER,
                                    .times = SIZE_MAX, .status = 400, .reply = rules[i].reply});
        FAILS(TALLY_BUSY, tap_append(tap, "A x", unless("x", 0)));
        assert_contains(call.message, "Throttling");
    }
    call.timeout_ms = 0;
    assert_int_equal(count_open_reservations(), 0);
    assert_log("Seed");
}

TAPPED(final_failure_is_reported_at_once_in_the_services_words)
{
    struct tap *tap = tap_open();
    tap_rule(tap,
             (struct rule){NULL, NULL, ANSWER, .skip = 1, .times = SIZE_MAX, .status = 400,
                           .reply = "{'__type':'com.amazon.coral.service#AccessDeniedException',"
                                    "'Message':'not authorized\\n'}"});
    FAILS(TALLY_IO, tap_append(tap, "A", NULL));
    assert_contains(call.message, "TransactWriteItems on table tally-test-");
    assert_contains(call.message, "AccessDeniedException: not authorized?");
    assert_int_equal(tap->now_us, 0);
}

TAPPED(unknown_credentials_get_one_more_try)
{
    struct tap *tap = tap_open();
    struct rule *rule =
        tap_rule(tap, (struct rule){.action = ANSWER,
                                    .times = SIZE_MAX,
                                    .status = 400,
                                    .reply = "{'__type':'#UnrecognizedClientException'}"});
    FAILS(TALLY_IO, tap_append(tap, "A", NULL));
    assert_int_equal(rule->applied, 2);
}

TAPPED(wrong_clock_is_corrected_by_the_date_of_a_refusal)
{
    struct tap *tap = tap_open();
    tap->wall_offset_us = -3600 * SECOND_US;
    tap_rule(tap, (struct rule){.action = ANSWER,
                                .status = 400,
                                .reply = "{'__type':'#InvalidSignatureException',"
                                         "'message':'Signature expired: it is late'}",
                                .date_us = host_system.wall_us(&host_system)});
    tap_rule(tap, (struct rule){"TransactWriteItems", NULL, DIE_BEFORE});
    FAILS(TALLY_IO, tap_append(tap, "A", NULL));

    /* The next stamp is by the corrected clock, so it is not taken for an old one. */
    assert_int_equal(head(), 1);
    tap->dead = false;
    tap_rule(tap, (struct rule){"TransactWriteItems", NULL, DIE_BEFORE});
    FAILS(TALLY_IO, tap_append(tap, "A", NULL));
    assert_int_equal(read_from(tap_open()->store, NULL, READ(.no_wait = true)).head, 1);
}

TAPPED(unprocessed_items_and_keys_are_sent_again)
{
    struct tap *tap = tap_open();
    const char *key = "{'PK':{'S':'E0#0'},'SK':{'S':'00000000000000000001'}}";
    tap_rule(tap,
             (struct rule){"BatchWriteItem", "\"E0#0", ANSWER, .times = 2, .status = 200,
                           .reply = text("{'UnprocessedItems':{'%s':[{'PutRequest':{'Item':%s}}]}}",
                                         table_name(), key)});
    OK(commit(tap_begin(tap, "A", NULL)));
    assert_log("A");
    assert_int_equal(count_items('I'), 0); /* the tap claimed to have written the posting block */

    append("B x");
    key = "{'PK':{'S':'E0#0'},'SK':{'S':'00000000000000000002'}}";
    tap_rule(tap, (struct rule){"BatchGetItem", NULL, ANSWER, .times = 2, .status = 200,
                                .reply = text("{'UnprocessedKeys':{'%s':{'Keys':[%s]}}}",
                                              table_name(), key)});
    assert_string_equal(found_words(read_from(tap->store, query("x"), NULL)), "B x");
}

TAPPED(empty_page_does_not_end_a_read)
{
    append("A");
    append("B");
    struct tap *tap = tap_open();
    tap_rule(tap, (struct rule){"Query", NULL, ANSWER, .status = 200,
                                .reply = "{'Items':[],'LastEvaluatedKey':{'PK':{'S':'E0#0'},"
                                         "'SK':{'S':'00000000000000000001'}}}"});
    assert_string_equal(found_words(read_from(tap->store, NULL, NULL)), "B");
}

TAPPED(cursor_skips_nothing_when_a_request_fails)
{
    for (size_t i = 0; i < 12; i++) {
        append(i % 2 ? "A x" : "B y");
    }
    const char *queries[] = {"", "x | y"};
    for (size_t round = 0; round < 3 * COUNT_OF(queries); round++) {
        struct tap *tap = tap_open();
        tally_cursor *cursor = NULL;
        OK(tally_read(tap->store, query(queries[round % 2]), READ(.limit = 100), &cursor, &call));
        tap_rule(tap,
                 (struct rule){.action = ANSWER, .skip = round / 2, .status = 400, .reply = ""});
        size_t count = 0;
        const tally_event *next = NULL;
        for (tally_status status = TALLY_IO; status != TALLY_OK || next != NULL;) {
            status = tally_cursor_next(cursor, &next, &call);
            assert_true(next == NULL || next->position == ++count);
        }
        assert_int_equal(count, 12);
        tally_cursor_close(cursor);
    }
}
