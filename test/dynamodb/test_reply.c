/* What replies mean. */
#include "contract/words.h"
#include "engines/dynamodb/client/keys.h"

static struct reply reply;

static enum reply_kind parse(int status, const char *quoted)
{
    char *body = text("%s", quoted);
    for (char *quote = strchr(body, '\''); quote != NULL; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    assert_true(ddb_reply_parse(&reply, status, slice_of_text(body)));
    return reply.kind;
}

static enum reply_kind cancelled(const char *first, const char *second)
{
    return parse(400, text("{'__type':'a#TransactionCanceledException',"
                           "'CancellationReasons':[{'Code':'%s'},{'Code':'%s'}]}",
                           first, second));
}

static void error_is_named_without_its_namespace_or_suffix(void **state)
{
    assert_int_equal(parse(400, "{'__type':'a.b#ThrottlingException:http://x#y','Message':'m'}"),
                     REPLY_TRANSIENT);
    assert_string_equal(reply.error, "ThrottlingException");
    assert_string_equal(reply.detail, "m");
    assert_int_equal(parse(400, "{'__type':'ConditionalCheckFailedException'}"), REPLY_REFUSED);
    assert_int_equal(parse(400, "{'__type':'#TransactionInProgressException'}"), REPLY_IN_DOUBT);
    assert_int_equal(parse(400, "{'__type':7}"), REPLY_FAILED);
    assert_int_equal(parse(403, ""), REPLY_FAILED);
}

static void final_reason_for_a_cancellation_outranks_a_transient_one(void **state)
{
    assert_int_equal(cancelled("None", "ThrottlingError"), REPLY_TRANSIENT);
    assert_int_equal(cancelled("TransactionConflict", "ConditionalCheckFailed"), REPLY_REFUSED);
    assert_int_equal(cancelled("ConditionalCheckFailed", "ThrottlingError"), REPLY_REFUSED);
    assert_int_equal(cancelled("None", "ItemCollectionSizeLimitExceeded"), REPLY_FAILED);
}

static void success_that_cannot_be_read_is_in_doubt(void **state)
{
    const char *bodies[] = {"", "[]", "{} {}", "{'a':{'B':'*'}}", repeated("{'a':", 10000)};
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        assert_int_equal(parse(200, bodies[i]), REPLY_IN_DOUBT);
        assert_null(reply.root);
    }
}

static void attributes_come_by_their_type_and_add_up_to_the_billed_size(void **state)
{
    parse(200, "{'s':{'S':'\\u00e9'},'n':{'N':'-123'},'b':{'B':'AAEC'},'m':{'M':{'k':{'S':'v'}}}}");
    int64_t number = 0;
    assert_string_equal(attribute_text(reply.root, "s"), "é");
    assert_true(attribute_i64(reply.root, "n", &number));
    assert_int_equal(number, -123);
    assert_false(attribute_u64(reply.root, "n", &(uint64_t){0}));
    assert_false(attribute_i64(reply.root, "s", &number));
    assert_int_equal(attribute_bytes(reply.root, "b").size, 3);
    assert_int_equal(attribute_bytes(reply.root, "s").size, 0);
    assert_int_equal(node_item_size(reply.root), 3 + 4 + 4 + 7);
}

static void only_tallys_own_keys_and_ids_are_taken(void **state)
{
    struct address address;
    parse(200, "{'PK':{'S':'M0#0'},'SK':{'S':'18446744073709551615#007'}}");
    assert_true(address_parse(reply.root, &address));
    assert_int_equal(address.major, UINT64_MAX);
    assert_int_equal(address.minor, 7);
    const char *keys[][2] = {
        {"", "1"}, {"E#1", "1"}, {"Z0#0", "1"}, {"E0#0", "1x"}, {"E0#18446744073709551616", "1"}};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        parse(200, text("{'PK':{'S':'%s'},'SK':{'S':'%s'}}", keys[i][0], keys[i][1]));
        assert_false(address_parse(reply.root, &address));
    }
    assert_int_equal(address_id_parse(address_id_text(UINT64_MAX).text), UINT64_MAX);
    assert_int_equal(address_id_parse("___________"), 0);
    assert_int_equal(address_id_parse("1"), 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(error_is_named_without_its_namespace_or_suffix),
        cmocka_unit_test(final_reason_for_a_cancellation_outranks_a_transient_one),
        cmocka_unit_test(success_that_cannot_be_read_is_in_doubt),
        cmocka_unit_test(attributes_come_by_their_type_and_add_up_to_the_billed_size),
        cmocka_unit_test(only_tallys_own_keys_and_ids_are_taken),
    };
    test_select(argc, argv);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    ddb_reply_free(&reply);
    words_forget();
    return failures;
}
