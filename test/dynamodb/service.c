#include "dynamodb/service.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/test.h"

#define TIMEOUT_US (60 * SECOND_US)

static bool on_aws;

void service_use_aws(void)
{
    on_aws = true;
}

static const char *endpoint(void)
{
    const char *emulator = getenv("TALLY_TEST_DYNAMODB");
    if (!on_aws && emulator == NULL) {
        fprintf(stderr, "run this through scripts/with-ministack\n");
        exit(2);
    }
    return on_aws ? NULL : emulator;
}

void service_fresh_url(char url[SERVICE_URL_BYTES])
{
    snprintf(url, SERVICE_URL_BYTES, "dynamodb://tally-test-%016" PRIx64 "?poll_ms=100%s%s",
             host_system.random(&host_system),
             on_aws ? "" : "&endpoint=", on_aws ? "" : endpoint());
}

struct aws *service_client(void)
{
    static struct aws *aws;
    if (aws == NULL) {
        struct call call;
        call_init(&call, &host_system, TIMEOUT_US);
        assert_ok(aws_open(&(struct aws_options){"dynamodb", NULL, endpoint()}, &aws, &call), call);
    }
    return aws;
}

const struct reply *service_send(const char *operation, struct slice body)
{
    static struct reply reply;
    struct aws *aws = service_client();
    struct call call;
    call_init(&call, &host_system, TIMEOUT_US);
    struct arena arena = {0};
    struct http_exchange exchange = {{
        .method = "POST",
        .url = aws_endpoint(aws),
        .headers = {{"Content-Type", "application/x-amz-json-1.0"},
                    {"X-Amz-Target", arena_printf(&arena, "DynamoDB_20120810.%s", operation)}},
        .body = body,
        .timeout_us = call.timeout_us,
        .max_reply_bytes = 32 * MIB,
    }};
    int64_t wall_us = host_system.wall_us(&host_system);
    assert_ok(aws_sign(aws, &exchange.request, wall_us, &arena, NULL, &call), call);
    assert_ok(http_run(aws_http(aws), &exchange, 1, &call), call);
    assert_int_equal(exchange.reply.outcome, HTTP_ANSWERED);
    assert_true(ddb_reply_parse(&reply, exchange.reply.status, buffer_slice(&exchange.reply.body)));
    buffer_free(&exchange.reply.body);
    arena_free(&arena);
    return &reply;
}

const struct reply *service_call(const char *url, const char *operation, const char *members)
{
    const char *table = url + strlen("dynamodb://");
    struct buffer body = {0};
    buffer_printf(&body, "{'TableName':'%.*s'%s%s}", (int)strcspn(table, "?"), table,
                  members[0] == '\0' ? "" : ",", members);
    for (size_t i = 0; i < body.size; i++) {
        body.bytes[i] = body.bytes[i] == '\'' ? '"' : body.bytes[i];
    }
    const struct reply *reply = service_send(operation, buffer_slice(&body));
    buffer_free(&body);
    assert_string_equal(reply->error, "");
    return reply;
}

const struct node *service_scan(const char *url)
{
    const struct node *page = service_call(url, "Scan", "")->root;
    assert_null(node_get(page, "LastEvaluatedKey"));
    return node_first(node_get(page, "Items"));
}

void service_delete_table(const char *url)
{
    const char *table = url + strlen("dynamodb://");
    char body[SERVICE_URL_BYTES];
    snprintf(body, sizeof body, "{\"TableName\":\"%.*s\"}", (int)strcspn(table, "?"), table);
    service_send("DeleteTable", slice_of_text(body)); /* it may never have been made */
}
