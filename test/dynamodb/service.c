#include "dynamodb/service.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "aws/aws.h"
#include "support/test.h"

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

static void put_body(struct buffer *body, const char *url, const char *members)
{
    const char *table = url + strlen("dynamodb://");
    buffer_printf(body, "{'TableName':'%.*s'%s%s}", (int)strcspn(table, "?"), table,
                  members[0] == '\0' ? "" : ",", members);
    for (size_t i = 0; i < body->size; i++) {
        body->bytes[i] = body->bytes[i] == '\'' ? '"' : body->bytes[i];
    }
}

const struct reply *service_call(const char *url, const char *operation, const char *members)
{
    static struct aws *aws;
    static struct reply reply;
    struct call call;
    call_init(&call, &host_system, 60 * SECOND_US);
    if (aws == NULL) {
        assert_ok(aws_open(&(struct aws_options){"dynamodb", NULL, endpoint()}, &aws, &call), call);
    }
    struct arena arena = {0};
    struct buffer body = {0};
    put_body(&body, url, members);
    struct http_exchange exchange = {{
        .method = "POST",
        .url = aws_endpoint(aws),
        .headers = {{"Content-Type", "application/x-amz-json-1.0"},
                    {"X-Amz-Target", arena_printf(&arena, "DynamoDB_20120810.%s", operation)}},
        .body = buffer_slice(&body),
        .timeout_us = call.timeout_us,
        .max_reply_bytes = 32 * MIB,
    }};
    int64_t wall_us = host_system.wall_us(&host_system);
    assert_ok(aws_sign(aws, &exchange.request, wall_us, &arena, NULL, &call), call);
    assert_ok(http_run(aws_http(aws), &exchange, 1, &call), call);
    assert_int_equal(exchange.reply.outcome, HTTP_ANSWERED);
    assert_true(ddb_reply_parse(&reply, exchange.reply.status, buffer_slice(&exchange.reply.body)));
    buffer_free(&exchange.reply.body);
    buffer_free(&body);
    arena_free(&arena);
    return &reply;
}

void service_delete_table(const char *url)
{
    service_call(url, "DeleteTable", "");
}
