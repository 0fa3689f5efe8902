#include "engines/dynamodb/client/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

#include "base/backoff.h"

/* A reply holds 16 MB of items at most, which base64 makes longer. */
#define MAX_REPLY_BYTES (32 * MIB)

/* How long one attempt may take. It doubles with each that goes unanswered or times out. */
#define FIRST_ATTEMPT_US (5 * SECOND_US)
#define LONGEST_ATTEMPT_US (40 * SECOND_US)
#define SHORTEST_ATTEMPT_US (250 * MILLISECOND_US)

/* Less than this is only the coarseness of a Date header, and the time it took to come. */
#define NOTICEABLE_SKEW_US (30 * SECOND_US)

/* Of the service's own words, so that the request id after them fits in the message. */
#define MAX_DETAIL_BYTES 512

/* How long a denied write is remembered. Permissions can change under a live handle. */
#define DENIAL_MEMORY_US (10 * SECOND_US)

#define TARGET_PREFIX "DynamoDB_20120810."

static const struct {
    const char *target;
    bool writes;
} operations[] = {
    [GET_ITEM] = {TARGET_PREFIX "GetItem", false},
    [PUT_ITEM] = {TARGET_PREFIX "PutItem", true},
    [UPDATE_ITEM] = {TARGET_PREFIX "UpdateItem", true},
    [DELETE_ITEM] = {TARGET_PREFIX "DeleteItem", true},
    [QUERY] = {TARGET_PREFIX "Query", false},
    [SCAN] = {TARGET_PREFIX "Scan", false},
    [BATCH_GET_ITEM] = {TARGET_PREFIX "BatchGetItem", false},
    [BATCH_WRITE_ITEM] = {TARGET_PREFIX "BatchWriteItem", true},
    [TRANSACT_GET_ITEMS] = {TARGET_PREFIX "TransactGetItems", false},
    [TRANSACT_WRITE_ITEMS] = {TARGET_PREFIX "TransactWriteItems", true},
    [CREATE_TABLE] = {TARGET_PREFIX "CreateTable", true},
    [DESCRIBE_TABLE] = {TARGET_PREFIX "DescribeTable", false},
};

/* One ddb_send. */
struct sending {
    struct client *client;
    struct request *waiting[MAX_PARALLEL_REQUESTS];
    struct http_exchange *exchanges; /* one for each that waits */
    size_t count;
    struct arena headers;
    int64_t attempt_us;
    uint64_t keys_generation;
    bool keys_reloaded;
    int64_t sent_us; /* of the latest attempt */
};

/* An endpoint in the clear that is not AWS's own. */
static bool is_emulator(const char *endpoint)
{
    return strncmp(endpoint, "http://", strlen("http://")) == 0 &&
           strstr(endpoint, ".amazonaws.") == NULL && strstr(endpoint, ".aws") == NULL;
}

tally_status ddb_client_open(struct client *client, const struct dynamodb_url *url,
                             struct call *call)
{
    struct aws_options options = {.service = "dynamodb",
                                  .region = url->region,
                                  .endpoint = url->endpoint,
                                  .profile = url->profile,
                                  .shared = url->space != NULL};
    tally_status status = aws_open(&options, &client->aws, call);
    if (status != TALLY_OK) {
        return status;
    }
    /* AWS gets the whole ARN, since the bare name would mean a table of the caller's own account.
     * Emulators know tables by name alone. */
    const char *table = is_emulator(aws_endpoint(client->aws)) ? url->name : url->table;
    assert(strlen(table) < sizeof client->table);
    memcpy(client->table, table, strlen(table) + 1);
    if (url->space == NULL) {
        snprintf(client->store, sizeof client->store, "table %s", table);
    } else {
        snprintf(client->prefix, sizeof client->prefix, "%s/", url->space);
        snprintf(client->store, sizeof client->store, "namespace %s of table %s", url->space,
                 table);
    }
    return TALLY_OK;
}

uint64_t ddb_new_id(const struct client *client)
{
    uint64_t id = client->host->random(client->host);
    return id == 0 ? 1 : id;
}

bool ddb_is_read_only(const struct client *client)
{
    return client->host->now_us(client->host) < atomic_load(&client->denied_until_us);
}

static tally_status sign_all(struct sending *sending, int64_t left_us, struct call *call)
{
    struct client *client = sending->client;
    tally_status status = TALLY_OK;
    int64_t now_us = client->host->wall_us(client->host) + atomic_load(&client->clock_offset_us);
    arena_clear(&sending->headers);
    for (size_t i = 0; i < sending->count && status == TALLY_OK; i++) {
        const struct request *request = sending->waiting[i];
        sending->exchanges[i].request = (struct http_request){
            .method = "POST",
            .url = aws_endpoint(client->aws),
            .headers = {{"Content-Type", "application/x-amz-json-1.0"},
                        {"X-Amz-Target", operations[request->operation].target}},
            .body = buffer_slice(&request->body),
            .timeout_us = GREATER(LESSER(sending->attempt_us, left_us), SHORTEST_ATTEMPT_US),
            .max_reply_bytes = MAX_REPLY_BYTES,
        };
        status = aws_sign(client->aws, &sending->exchanges[i].request, now_us, &sending->headers,
                          &sending->keys_generation, call);
    }
    return status;
}

static void note_clock(struct client *client, int64_t date_us, int64_t sent_us)
{
    clock_note_date(&client->clock, date_us, sent_us);
    if (date_us != 0) {
        int64_t offset_us = date_us - client->host->wall_us(client->host);
        atomic_store(&client->clock_offset_us,
                     llabs(offset_us) < NOTICEABLE_SKEW_US ? 0 : offset_us);
    }
}

static void set_failure(struct request *request, enum reply_kind kind, const char *failure)
{
    ddb_reply_free(&request->reply);
    request->reply = (struct reply){.kind = kind, .error = "", .detail = failure};
}

/* False when memory runs out. */
static bool classify(const struct sending *sending, struct request *request,
                     const struct http_reply *reply)
{
    bool parsed = true;
    if (reply->outcome != HTTP_ANSWERED) {
        set_failure(request, reply->lasting ? REPLY_FAILED : REPLY_TRANSIENT, reply->failure);
    } else if (reply->has_crc32 &&
               reply->crc32 != crc32_z(0, reply->body.bytes, reply->body.size)) {
        set_failure(request, REPLY_IN_DOUBT, "the reply fails its checksum");
    } else {
        note_clock(sending->client, reply->date_us, sending->sent_us);
        parsed = ddb_reply_parse(&request->reply, reply->status, buffer_slice(&reply->body));
    }
    request->in_doubt |= reply->outcome == HTTP_UNANSWERED || request->reply.kind == REPLY_IN_DOUBT;
    return parsed;
}

static void describe(const struct client *client, const struct request *request,
                     const struct http_reply *answer, struct call *call)
{
    const struct reply *reply = &request->reply;
    call_fail(call, TALLY_IO, "%s%s%.*s", reply->error,
              reply->error[0] != '\0' && reply->detail[0] != '\0' ? ": " : "", MAX_DETAIL_BYTES,
              reply->detail);
    http_note_request_id(answer->request_id, call);
    if (answer->outcome == HTTP_ANSWERED && reply->error[0] == '\0') {
        call_wrap(call, TALLY_IO, "HTTP status %d", answer->status);
    }
    call_wrap(call, TALLY_IO, "%s on %s",
              operations[request->operation].target + strlen(TARGET_PREFIX), client->store);
}

/* TALLY_OK if the request is to be sent again. */
static tally_status handle_failure(struct sending *sending, const struct request *request,
                                   const struct http_reply *answer, struct call *call)
{
    struct client *client = sending->client;
    describe(client, request, answer, call);
    switch (request->reply.kind) {
    case REPLY_TRANSIENT:
    case REPLY_IN_DOUBT:
        return TALLY_OK;
    case REPLY_STALE_CREDENTIALS:
        return sending->keys_reloaded ? TALLY_IO : TALLY_OK;
    case REPLY_DENIED:
        if (operations[request->operation].writes) {
            atomic_store(&client->denied_until_us, call_now_us(call) + DENIAL_MEMORY_US);
        }
        return TALLY_IO;
    case REPLY_NO_TABLE:
        call_fail(call, TALLY_NOT_READY,
                  "there is no DynamoDB table %s in %s; check its name and the Region, or "
                  "create it with `tally init`",
                  client->table, aws_region(client->aws));
        http_note_request_id(answer->request_id, call);
        return TALLY_NOT_READY;
    default:
        return TALLY_IO;
    }
}

static bool is_over(const struct request *request)
{
    return request->reply.kind == REPLY_DONE || ddb_refused(request);
}

/* Classifies every reply even after a failure, since callers rely on `in_doubt`. Leaves waiting
 * only the requests that are to be sent again. */
static tally_status take_replies(struct sending *sending, tally_status status, struct call *call)
{
    size_t left = 0;
    bool stale_keys = false;
    bool unanswered = false;
    for (size_t i = 0; i < sending->count; i++) {
        struct request *request = sending->waiting[i];
        const struct http_reply *answer = &sending->exchanges[i].reply;
        if (!classify(sending, request, answer)) {
            status = call_no_memory(call);
        }
        call->cost.requests += answer->outcome != HTTP_NOT_SENT;
        bool writes = operations[request->operation].writes;
        *(writes ? &call->cost.write_units : &call->cost.read_units) += ddb_units(request, writes);
        call->write_in_doubt |= request->operation == BATCH_WRITE_ITEM && request->in_doubt;
        unanswered |= answer->outcome == HTTP_UNANSWERED || answer->timed_out;
        stale_keys |= request->reply.kind == REPLY_STALE_CREDENTIALS;
        if (!is_over(request)) {
            status = status == TALLY_OK ? handle_failure(sending, request, answer, call) : status;
            request->reply.detail = ""; /* it may point into the exchange */
            sending->waiting[left++] = request;
        }
    }
    if (stale_keys) {
        aws_reload_credentials(sending->client->aws, sending->keys_generation);
        sending->keys_reloaded = true;
    }
    if (unanswered) {
        sending->attempt_us = LESSER(2 * sending->attempt_us, LONGEST_ATTEMPT_US);
    }
    sending->count = left;
    return left == 0 ? TALLY_OK : status;
}

tally_status ddb_send(struct client *client, struct request *requests, size_t count,
                      struct call *call)
{
    assert(count <= MAX_PARALLEL_REQUESTS);
    if (count == 0) {
        return TALLY_OK;
    }
    /* A long series of quick requests never waits, so nothing else would ask. */
    tally_status status = call_check_cancelled(call);
    if (status != TALLY_OK) {
        return status;
    }
    struct sending sending = {.client = client, .count = count, .attempt_us = FIRST_ATTEMPT_US};
    for (size_t i = 0; i < count; i++) {
        ddb_close_to(&requests[i], 0);
        if (requests[i].body.failed) {
            return call_no_memory(call);
        }
        sending.waiting[i] = &requests[i];
    }
    sending.exchanges = calloc(count, sizeof *sending.exchanges);
    if (sending.exchanges == NULL) {
        return call_no_memory(call);
    }
    struct backoff backoff = requests[0].urgent
                                 ? backoff_start(call, 4 * MILLISECOND_US, 50 * MILLISECOND_US)
                                 : backoff_start(call, 25 * MILLISECOND_US, SECOND_US);
    while (status == TALLY_OK && sending.count > 0) {
        status = sign_all(&sending, backoff.deadline_us - call_now_us(call), call);
        if (status == TALLY_OK) {
            sending.sent_us = call_now_us(call);
            status = http_run(aws_http(client->aws), sending.exchanges, sending.count, call);
            status = take_replies(&sending, status, call);
        }
        if (status == TALLY_OK && sending.count > 0) {
            status = backoff_pause(&backoff, call);
        }
    }
    for (size_t i = 0; i < count; i++) {
        buffer_free(&sending.exchanges[i].reply.body);
    }
    free(sending.exchanges);
    arena_free(&sending.headers);
    return status;
}
