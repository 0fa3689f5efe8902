/* What an emulator cannot vouch for: the model's faults, its time and its capacity units. Requests
 * are written with ' for ", and %s stands for padding. */
#include <stdlib.h>

#include "sim/model/service.h"
#include "support/test.h"

#define KEY(sort) "'PK':{'S':'p'},'SK':{'S':'" sort "'}"
#define PUT(sort) "{'TableName':'t','Item':{" KEY(sort) ",'v':{'S':'%s'}}}"
#define GET(sort) "{'TableName':'t','ConsistentRead':true,'Key':{" KEY(sort) "}}"
#define PUT_BOTH "{'TransactItems':[{'Put':" PUT("a") "},{'Put':" PUT("b") "}]}"
#define QUERY                                                                                      \
    "{'TableName':'t','ConsistentRead':true,'KeyConditionExpression':'PK = :p',"                   \
    "'ExpressionAttributeValues':{':p':{'S':'p'}}"
#define KEY_BYTES 7 /* of an item, all but the padding */

static struct world world;
static struct service service;
static struct answer answer;

static const char *ask_padded(const char *operation, const char *form, size_t padding)
{
    struct buffer body = {0};
    for (const char *at = form; *at != '\0'; at++) {
        if (*at == '%') {
            memset(buffer_extend(&body, padding + 1), 'x', padding);
            body.size--;
            at = strchr(at, 's');
        } else {
            buffer_put_byte(&body, *at == '\'' ? '"' : (uint8_t)*at);
        }
    }
    buffer_free(&answer.body);
    service.billed = (tally_cost){0};
    service_answer(&service, operation, buffer_slice(&body), WORLD_EPOCH_US, &answer);
    buffer_free(&body);
    return buffer_text(&answer.body);
}

static const char *ask(const char *operation, const char *form)
{
    return ask_padded(operation, form, 0);
}

static int set_up(void **state)
{
    world = (struct world){.chance = 1, .longest_delay_us = SECOND_US};
    service = (struct service){.world = &world, .transaction_us = 10 * MILLISECOND_US};
    ask("CreateTable",
        "{'TableName':'t','KeySchema':[{'AttributeName':'PK'},{'AttributeName':'SK'}]"
        ",'AttributeDefinitions':[{'AttributeName':'PK'},{'AttributeName':'SK'}]}");
    return answer.status != 200;
}

static int tear_down(void **state)
{
    buffer_free(&answer.body);
    service_free(&service);
    world_free(&world);
    return 0;
}

static void assert_billed(int read_units, int write_units)
{
    assert_int_equal(service.billed.read_units, read_units);
    assert_int_equal(service.billed.write_units, write_units);
}

static int count_visible(void)
{
    int count = strstr(ask("GetItem", GET("a")), "Item") != NULL;
    return count + (strstr(ask("GetItem", GET("b")), "Item") != NULL);
}

static void a_transaction_is_seen_half_applied(void **state)
{
    assert_string_equal(ask("TransactWriteItems", PUT_BOTH), "{}");
    int64_t ready_us = answer.ready_us;
    for (int applied = 0; applied < 2; applied++, world_step(&world)) {
        assert_int_equal(count_visible(), applied);
        assert_contains(ask("TransactGetItems",
                            "{'TransactItems':["
                            "{'Get':{'TableName':'t','Key':{" KEY(
                                "a") "}}},"
                                     "{'Get':{'TableName':'t','Key':{" KEY("b") "}}}]}"),
                        "\"TransactionConflict\"");
    }
    assert_int_equal(count_visible(), 2);
    assert_true(world.now_us < ready_us);
}

static void a_running_transaction_keeps_other_writes_out(void **state)
{
    ask("TransactWriteItems", PUT_BOTH);
    assert_contains(ask("PutItem", PUT("a")), "TransactionConflictException");
    assert_contains(ask("TransactWriteItems", PUT_BOTH), "\"TransactionConflict\"");
}

static void writes_pay_for_the_larger_item_by_the_kilobyte(void **state)
{
    ask_padded("PutItem", PUT("a"), KIB - KEY_BYTES);
    assert_billed(0, 1);
    ask_padded("PutItem", PUT("a"), KIB - KEY_BYTES + 1);
    assert_billed(0, 2);
    ask("PutItem", PUT("a"));
    assert_billed(0, 2);
}

static void a_failed_condition_pays(void **state)
{
    ask_padded("PutItem", PUT("a"), 2 * KIB);
    assert_contains(
        ask("DeleteItem", "{'TableName':'t','Key':{" KEY(
                              "a") "},'ConditionExpression':'attribute_not_exists(PK)'}"),
        "ConditionalCheckFailed");
    assert_billed(0, 3);
}

static void a_transaction_pays_twice_even_if_cancelled(void **state)
{
    ask("TransactWriteItems", PUT_BOTH);
    assert_billed(0, 4);
    assert_contains(ask("TransactWriteItems", PUT_BOTH), "TransactionCanceledException");
    assert_billed(0, 4);
}

static void a_query_rounds_its_page_and_a_batch_each_item(void **state)
{
    ask_padded("PutItem", PUT("a"), KIB);
    ask_padded("PutItem", PUT("b"), 5 * KIB);
    ask("Query", QUERY "}");
    assert_billed(2, 0);
    ask("BatchGetItem", "{'RequestItems':{'t':{'ConsistentRead':true,"
                        "'Keys':[{" KEY("a") "},{" KEY("b") "},{" KEY("missing") "}]}}}");
    assert_billed(4, 0);
}

static void a_page_ends_at_a_megabyte(void **state)
{
    const char *const puts[] = {PUT("a"), PUT("b"), PUT("c"), PUT("d")};
    for (size_t i = 0; i < COUNT_OF(puts); i++) {
        ask_padded("PutItem", puts[i], 390 * KIB);
    }
    assert_contains(ask("Query", QUERY "}"), "\"ScannedCount\":3,\"LastEvaluatedKey\"");
}

static void a_page_may_be_empty_and_have_a_sequel(void **state)
{
    ask("PutItem", PUT("b"));
    world.per_mille[FAULT_SHORT_PAGE] = 1000;
    assert_contains(ask("Query", QUERY ",'ExclusiveStartKey':{" KEY("a") "}}"),
                    "\"ScannedCount\":0,\"LastEvaluatedKey\"");
}

static void a_partition_takes_only_its_units_a_second(void **state)
{
    service.partition_write_units = 10;
    for (int second = 0; second < 2; second++, world.now_us += SECOND_US) {
        for (int i = 0; i < 11; i++) {
            ask("PutItem", PUT("a"));
            assert_int_equal(answer.status, i < 10 ? 200 : 400);
        }
        assert_contains(ask("TransactWriteItems", PUT_BOTH), "ThrottlingError");
    }
}

static void keys_share_the_partitions_of_a_new_table(void **state)
{
    service.partition_write_units = 10;
    size_t admitted = 0;
    for (int i = 0; i < 200; i++) {
        char put[128];
        snprintf(put, sizeof put, "{'TableName':'t','Item':{'PK':{'S':'%d'},'SK':{'S':'a'}}}", i);
        ask("PutItem", put);
        admitted += answer.status == 200;
    }
    assert_int_equal(admitted, 10 * NEW_TABLE_PARTITIONS);
}

static void a_batch_leaves_what_does_not_fit(void **state)
{
    service.partition_write_units = 1;
    assert_contains(ask("BatchWriteItem", "{'RequestItems':{'t':["
                                          "{'PutRequest':{'Item':{" KEY(
                                              "a") "}}},"
                                                   "{'PutRequest':{'Item':{" KEY("b") "}}}]}}"),
                    "\"UnprocessedItems\":{\"t\":[{\"PutRequest\"");
    assert_int_equal(count_visible(), 1);
}

static void an_old_signature_is_refused(void **state)
{
    world.now_us = 301 * SECOND_US;
    assert_contains(ask("GetItem", GET("a")), "Signature expired");
}

static void a_weak_read_is_a_mistake(void **state)
{
    ask("GetItem", "{'TableName':'t','Key':{" KEY("a") "}}");
    assert_string_equal(service.first_mistake, "ConsistentRead is missing");
}

#define MODELLED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        MODELLED(a_transaction_is_seen_half_applied),
        MODELLED(a_running_transaction_keeps_other_writes_out),
        MODELLED(writes_pay_for_the_larger_item_by_the_kilobyte),
        MODELLED(a_failed_condition_pays),
        MODELLED(a_transaction_pays_twice_even_if_cancelled),
        MODELLED(a_query_rounds_its_page_and_a_batch_each_item),
        MODELLED(a_page_ends_at_a_megabyte),
        MODELLED(a_page_may_be_empty_and_have_a_sequel),
        MODELLED(a_partition_takes_only_its_units_a_second),
        MODELLED(keys_share_the_partitions_of_a_new_table),
        MODELLED(a_batch_leaves_what_does_not_fit),
        MODELLED(an_old_signature_is_refused),
        MODELLED(a_weak_read_is_a_mistake),
    };
    test_select(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
