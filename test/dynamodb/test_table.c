/* Opening and creating tables, and finding damage in them. */
#include "dynamodb/tap.h"
#include "engines/dynamodb/client/client.h"
#include "format/term.h"

#define FIRST_CHUNK "'PK':{'S':'E0#0'},'SK':{'S':'00000000000000000001'}"

static void assert_refused(const char *url, bool initialize, tally_status status, const char *words)
{
    tally_store *opened = NULL;
    FAILS(status, tally_open(url, &TALLY_OPEN_OPTIONS(.initialize = initialize), &opened, &call));
    assert_contains(call.message, words);
}

static void set(const char *key, const char *attribute, const char *value)
{
    service_call(store_url(), "UpdateItem",
                 text("%s,'UpdateExpression':'SET %s = :v','ExpressionAttributeValues':{':v':%s}",
                      key, attribute, value));
}

CLAIM(bad_url_is_refused_with_its_cause)
{
    assert_refused("dynamodb://", false, TALLY_INVALID, "name");
    assert_refused("dynamodb://ab", false, TALLY_INVALID, "name");
    assert_refused("dynamodb://abc\"/d", false, TALLY_INVALID, "name");
    assert_refused(text("dynamodb://%s", repeated("a", 256)), false, TALLY_INVALID, "255");
    assert_refused(text("%s&lease=5", store_url()), false, TALLY_INVALID, "lease");
    assert_refused(text("%s&lease_ms=0", store_url()), false, TALLY_INVALID, "lease_ms");
}

#define ARN_START "arn:aws:dynamodb:eu-north-1:123456789012:table/"

CLAIM(arn_that_is_not_a_tables_is_refused)
{
    const char *const arns[] = {
        "arn:",
        "arn:aws:s3:::bucket",
        "arn:aws:dynamodb::123456789012:table/events",
        "arn:aws:dynamodb:eu-north-1:1234:table/events",
        text("%sevents/index/by-tag", ARN_START),
        text("arn:%s:dynamodb:a:123456789012:table/abc", repeated("a", 400))};
    for (size_t i = 0; i < COUNT_OF(arns); i++) {
        assert_refused(text("dynamodb://%s", arns[i]), false, TALLY_INVALID, "ACCOUNT:table/NAME");
    }
    assert_refused("dynamodb://" ARN_START "a'c", false, TALLY_INVALID, "name");
    assert_refused("dynamodb://" ARN_START "abc?region=us-east-1", false, TALLY_INVALID, "differs");
}

/* Opening a client sends nothing. */
static void assert_table_sent(const char *endpoint, const char *table)
{
    struct call own;
    call_init(&own, &host_system, 0);
    struct arena arena = {0};
    struct dynamodb_url url;
    struct client client = {.host = &host_system};
    const char *given = text("dynamodb://" ARN_START "events?endpoint=%s", endpoint);
    assert_ok(dynamodb_url_parse(given, &url, &arena, &own), own);
    assert_ok(ddb_client_open(&client, &url, &own), own);
    assert_string_equal(aws_region(client.aws), "eu-north-1");
    assert_string_equal(client.table, table);
    aws_close(client.aws);
    arena_free(&arena);
}

CLAIM(arn_gives_the_region_and_keeps_its_account)
{
    assert_table_sent("https://proxy.test", ARN_START "events");
    assert_table_sent("http://dynamodb.eu-north-1.amazonaws.com", ARN_START "events");
    assert_table_sent("http://127.0.0.1:1", "events");
}

CLAIM(missing_table_is_told_to_init)
{
    assert_refused(other_url(), false, TALLY_NOT_READY, "tally init");
    assert_contains(call.message, "(request id ");
}

CLAIM(table_with_other_keys_is_left_alone)
{
    const char *url = other_url();
    service_call(url, "CreateTable",
                 "'BillingMode':'PAY_PER_REQUEST','KeySchema':[{'AttributeName':'id','KeyType':"
                 "'HASH'}],'AttributeDefinitions':[{'AttributeName':'id','AttributeType':'S'}]");
    assert_refused(url, false, TALLY_NOT_READY, "is not a Tally store");
    assert_refused(url, true, TALLY_NOT_READY, "choose another name");
    assert_null(service_scan(url));
}

static void delete_sequence_item(void)
{
    service_call(store_url(), "DeleteItem", SEQUENCE_KEY);
}

static const char *stored_format(void)
{
    const struct reply *reply = service_call(store_url(), "GetItem", SEQUENCE_KEY);
    return node_text(node_get(node_get(node_get(reply->root, "Item"), "f"), "N"));
}

/* Opens the store once more through the tap, and closes it. */
static tally_status open_through(struct tap *tap)
{
    tally_store *opened = NULL;
    tally_status status = store_open_on(&tap->host, store_url(), NULL, &opened, &call);
    tally_close(opened);
    return status;
}

static void deny(struct tap *tap, const char *operation)
{
    tap_rule(tap, (struct rule){operation, NULL, ANSWER, .times = SIZE_MAX, .status = 400,
                                .reply = "{'__type':'#AccessDeniedException'}"});
}

TAPPED(empty_table_made_by_others_needs_no_init)
{
    struct tap *tap = tap_open();
    deny(tap, "CreateTable");
    delete_sequence_item();
    OK(open_through(tap));
    assert_string_equal(stored_format(), "2");
    OK(tap_append(tap_open(), "A", NULL));
    assert_log("A");
}

TAPPED(store_that_has_lost_its_sequence_item_is_not_begun_again)
{
    append("A");
    delete_sequence_item();
    assert_refused(store_url(), false, TALLY_NOT_READY, "lost its item _SEQ");
    assert_refused(store_url(), true, TALLY_NOT_READY, "holds other data");
    FAILS(TALLY_DAMAGED, append_if("B", NULL));
    assert_int_equal(count_items('_'), 0);
}

TAPPED(client_that_may_not_begin_a_store_is_told_what_it_lacks)
{
    const char *const needed[] = {"DescribeTable", "Scan", "PutItem"};
    struct tap *taps[] = {tap_open(), tap_open(), tap_open()};
    delete_sequence_item();
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        deny(taps[i], needed[i]);
        FAILS(TALLY_NOT_READY, open_through(taps[i]));
        assert_contains(call.message, "tally init");
        assert_contains(call.message, text("%s on table", needed[i]));
    }
    assert_null(service_scan(store_url()));
}

static void initialize_in_format_1(void)
{
    service_call(store_url(), "PutItem",
                 "'Item':{'PK':{'S':'_SEQ'},'SK':{'S':'_SEQ'},'f':{'N':'1'},'g':{'N':'0'},"
                 "'v':{'N':'0'},'o':{'M':{}},'s':{'M':{}},'l':{'M':{}},'n':{'M':{}}}");
}

TAPPED(store_that_an_earlier_release_begins_first_stays_in_its_format)
{
    struct tap *tap = tap_open();
    delete_sequence_item();
    struct rule *put = tap_rule(tap, (struct rule){"PutItem", .before = initialize_in_format_1});
    OK(open_through(tap));
    assert_int_equal(put->applied, 1);
    assert_string_equal(stored_format(), "1");
}

CLAIM(created_table_has_a_stream_of_keys)
{
    const struct reply *reply = service_call(store_url(), "DescribeTable", "");
    const struct node *stream = node_get(node_get(reply->root, "Table"), "StreamSpecification");
    assert_string_equal(node_text(node_get(stream, "StreamViewType")), "KEYS_ONLY");
}

static tally_status initialize_and_append(struct racer *racer)
{
    tally_status status = tally_open(racer->context, &TALLY_OPEN_OPTIONS(.initialize = true),
                                     &racer->store, &racer->call);
    if (status == TALLY_OK) {
        status = racer_append(racer, command("A", NULL));
        tally_close(racer->store);
    }
    return status;
}

CLAIM(many_may_initialize_one_table_at_once)
{
    char *url = text("%s", other_url());
    assert_all_ok(race(6, initialize_and_append, url), 6);
    assert_int_equal(read_from(open_store(url), NULL, NULL).count, 6);
}

CLAIM(newer_format_is_refused_even_by_an_open_handle)
{
    set(SEQUENCE_KEY, "f", "{'N':'3'}");
    assert_refused(store_url(), true, TALLY_UNSUPPORTED, "upgrade");
    FAILS(TALLY_UNSUPPORTED, append_if("A", NULL));
    assert_int_equal(count_open_reservations(), 0);
}

static void assert_damaged(const char *query_words, const char *read_says, const char *check_says)
{
    if (read_says != NULL) {
        const tally_event *next = NULL;
        FAILS(TALLY_DAMAGED, tally_cursor_next(open_cursor(query_words, NULL), &next, &call));
        assert_contains(call.message, read_says);
    }
    FAILS(TALLY_DAMAGED, tally_check(store, NULL, NULL, &call));
    assert_contains(call.message, check_says);
}

static const char *key_of_posting_block(const char *tag)
{
    return text("'Key':{'PK':{'S':'I0#%" PRIu64 "'},'SK':{'S':'00000000000000000001'}}",
                term_of_tag(tag));
}

CLAIM(altered_chunk_is_damage)
{
    append("A x");
    set("'Key':{" FIRST_CHUNK "}", "d", "{'B':'AAAAAAAAAAAAAAAAAAAAAAAAAAAA'}");
    assert_damaged("", "position 1 fail their checksum", "checksum");
    FAILS(TALLY_DAMAGED, append_if("B", unless("A", 0)));
    FAILS(TALLY_CONFLICT, append_if("B", unless("x", 0))); /* its copy is sound */
}

CLAIM(lost_chunk_is_damage)
{
    append("A x");
    append("B y");
    service_call(store_url(), "DeleteItem", "'Key':{" FIRST_CHUNK "}");
    assert_damaged("A", "position 1 is missing", "positions 1 to 1");
}

CLAIM(lost_or_altered_posting_block_is_damage)
{
    append("A x y");
    service_call(store_url(), "DeleteItem", key_of_posting_block("x"));
    assert_damaged("x", NULL, "disagree within positions 1 to 1");
    set(key_of_posting_block("y"), "d", "{'B':'AAAAAAAAAAAAAAAAAA=='}");
    assert_damaged("y", "posting block", "posting block");
}

CLAIM(lost_part_is_damage)
{
    tally_event *big = event("A");
    set_bytes(big, 400000);
    OK(append_event(big));
    service_call(store_url(), "DeleteItem",
                 "'Key':{'PK':{'S':'P0#1'},'SK':{'S':'00000000000000000001'}}");
    assert_damaged("A", "checksum", "checksum");
}

CLAIM(lost_record_of_a_transaction_is_damage)
{
    append("A x");
    set("'Key':{" FIRST_CHUNK "}", "x", "{'S':'10000000000'}");
    assert_damaged("", "transaction 1 is missing", "transaction 1 is missing");
}

CLAIM(check_names_items_that_are_not_tallys)
{
    set("'Key':{'PK':{'S':'user'},'SK':{'S':'ada'}}", "a", "{'N':'1'}");
    assert_damaged("", NULL, "user / ada is not Tally's");
}
