#include "dynamodb/tap.h"

#include <stdio.h>

#define HASTE 10

_Atomic int64_t tap_date_us;

static struct tap *taps[64];
static size_t tap_count;
static tally_txn *txns[16];
static size_t txn_count;
static _Thread_local bool on_test_thread;

static struct tap *tap_of(const struct host *host)
{
    return CONTAINER_OF(host, struct tap, host);
}

static int64_t now_us(const struct host *host)
{
    return on_test_thread ? tap_of(host)->now_us : 0;
}

static int64_t wall_us(const struct host *host)
{
    return host_system.wall_us(&host_system) + tap_of(host)->wall_offset_us;
}

static bool await_beat(struct tap *tap, struct parker *parker)
{
    static _Thread_local bool has_beaten;
    tap->beats_done += has_beaten;
    while (tap->beats_asked == tap->beats_done) {
        if (host_system.wait(&host_system, parker, host_system.now_us(&host_system) + 5000)) {
            return true;
        }
    }
    has_beaten = true;
    return false;
}

static bool wait_for(const struct host *host, struct parker *parker, int64_t until_us)
{
    struct tap *tap = tap_of(host);
    if (!on_test_thread) {
        return await_beat(tap, parker);
    }
    tap->now_us += HASTE * GREATER(until_us - tap->now_us, 0);
    if (tap->on_wait != NULL) {
        tap->on_wait();
    }
    return false;
}

void tap_beat(struct tap *tap)
{
    tap->beats_asked++;
    while (tap->beats_asked != tap->beats_done) {
        host_system.wait(&host_system, &(struct parker){0},
                         host_system.now_us(&host_system) + 1000);
    }
}

static struct rule *rule_for(struct tap *tap, const struct http_request *request)
{
    const char *operation = strchr(http_header(request, "X-Amz-Target"), '.') + 1;
    for (size_t i = 0; i < tap->rule_count && on_test_thread; i++) {
        struct rule *rule = tap->rules[i];
        const char *part = rule->containing == NULL ? "" : rule->containing;
        if (rule->applied == rule->times ||
            (rule->operation != NULL && strcmp(rule->operation, operation) != 0) ||
            memmem(request->body.bytes, request->body.size, part, strlen(part)) == NULL) {
            continue;
        }
        if (rule->skip == 0) {
            rule->applied++;
            rule->body = text("%.*s", (int)request->body.size, (const char *)request->body.bytes);
            return rule;
        }
        rule->skip--;
    }
    return NULL;
}

static void deliver(struct tap *tap, struct http_exchange *exchange)
{
    struct call own;
    call_init(&own, &host_system, 0);
    exchange->request.timeout_us = PATIENCE_MS * MILLISECOND_US;
    http_run(aws_http(tap->aws), exchange, 1, &own);
    exchange->reply.date_us = tap_date_us;
}

static void answer(struct http_reply *reply, const struct rule *rule)
{
    reply->outcome = HTTP_ANSWERED;
    reply->status = rule->status;
    reply->date_us = rule->date_us;
    for (const char *at = rule->reply; *at != '\0'; at++) {
        buffer_put_byte(&reply->body, *at == '\'' ? '"' : (uint8_t)*at);
    }
}

static void apply(struct tap *tap, const struct rule *rule, struct http_exchange *exchange)
{
    enum tap_action action = rule->action;
    struct http_reply *reply = &exchange->reply;
    if (action == REPEAT) {
        deliver(tap, exchange);
    }
    if (action == ANSWER) {
        answer(reply, rule);
    } else if (action != HOLD && action != DIE_BEFORE) {
        deliver(tap, exchange);
    }
    if (rule->bad_checksum) {
        reply->has_crc32 = true;
        reply->crc32++;
    }
    tap->dead |= action == DIE_BEFORE || action == DIE_AFTER;
    if (action == HOLD || action == LOSE_REPLY || tap->dead) {
        reply->outcome = action == DIE_BEFORE ? HTTP_NOT_SENT : HTTP_UNANSWERED;
        reply->lasting = tap->dead;
        snprintf(reply->failure, sizeof reply->failure, "the tap is closed");
    }
}

static tally_status run(struct http *http, struct http_exchange *exchanges, size_t count,
                        struct call *unused)
{
    struct tap *tap = CONTAINER_OF(http, struct tap, http);
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule =
            tap->dead ? &(struct rule){.action = DIE_BEFORE} : rule_for(tap, &exchanges[i].request);
        if (rule == NULL) {
            deliver(tap, &exchanges[i]);
            continue;
        }
        struct rule copy = *rule;
        if (copy.before != NULL) {
            copy.before();
        }
        apply(tap, &copy, &exchanges[i]);
        if (copy.after != NULL) {
            copy.after();
        }
    }
    return TALLY_OK;
}

struct tap *tap_open(void)
{
    on_test_thread = true;
    assert(tap_count < COUNT_OF(taps));
    struct tap *tap = calloc(1, sizeof *tap);
    assert(tap != NULL);
    taps[tap_count++] = tap;
    tap->host = host_system;
    tap->host.now_us = now_us;
    tap->host.wall_us = wall_us;
    tap->host.coarse_us = now_us;
    tap->host.wait = wait_for;
    tap->host.http = &tap->http;
    tap->http.run = run;
    tap->aws = service_client();
    tally_call opening = TALLY_CALL();
    assert_ok(store_open_on(&tap->host, store_url(), NULL, &tap->store, &opening), opening);
    return tap;
}

void tap_close_all(void)
{
    for (size_t i = 0; i < tap_count; i++) {
        taps[i]->rule_count = 0;
        taps[i]->on_wait = NULL;
    }
    while (txn_count > 0) {
        tally_txn_close(txns[--txn_count], NULL);
    }
    while (tap_count > 0) {
        tally_close(taps[--tap_count]->store);
        free(taps[tap_count]);
    }
}

struct rule *tap_rule(struct tap *tap, struct rule rule)
{
    assert(tap->rule_count < COUNT_OF(tap->rules));
    struct rule *kept = tap->rules[tap->rule_count++] = ARRAY(struct rule, 1);
    *kept = rule;
    kept->times = GREATER(rule.times, 1);
    return kept;
}

struct tap *tap_read_only(struct tap *tap)
{
    const char *writes[] = {"PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem"};
    for (size_t i = 0; i < COUNT_OF(writes); i++) {
        tap_rule(tap, (struct rule){writes[i], NULL, ANSWER, .times = SIZE_MAX, .status = 400,
                                    .reply = "{'__type':'#AccessDeniedException'}"});
    }
    return tap;
}

void tap_deliver_late(const struct rule *rule)
{
    assert_non_null(rule->body);
    service_send(rule->operation, slice_of_text(rule->body));
}

tally_status tap_append(struct tap *tap, const char *event_words, const tally_condition *condition)
{
    return tally_append(tap->store, COMMANDS(command(event_words, condition)), NULL, &receipt,
                        &call);
}

tally_status tap_stage(tally_txn *txn, const char *event_words, const tally_condition *condition)
{
    tally_status status = STAGE(txn, command(event_words, condition));
    return status == TALLY_OK ? tally_txn_flush(txn, &call) : status;
}

tally_txn *tap_begin(struct tap *tap, const char *event_words, const tally_condition *condition)
{
    assert(txn_count < COUNT_OF(txns));
    OK(tally_txn_begin(tap->store, NULL, &txns[txn_count], &call));
    tally_txn *txn = txns[txn_count++];
    if (event_words != NULL) {
        OK(tap_stage(txn, event_words, condition));
    }
    return txn;
}

tally_status try_append(const char *event_words, const tally_condition *condition)
{
    return tally_append(tap_open()->store, COMMANDS(command(event_words, condition)), NULL, NULL,
                        &TALLY_CALL(.timeout_ms = BRIEFLY_MS));
}

tally_status try_read(const char *query_words)
{
    tally_cursor *cursor = NULL;
    tally_status status = tally_read(tap_open()->store, query(query_words), NULL, &cursor,
                                     &TALLY_CALL(.timeout_ms = BRIEFLY_MS));
    tally_cursor_close(cursor);
    return status;
}

const char *read_patiently(const char *query_words)
{
    return found_words(read_from(tap_open()->store, query(query_words), NULL));
}

/* They open before there is a crowd to see, so none waits for room. */
void fill_with_dead_writers(size_t count)
{
    struct tap *writers[COUNT_OF(taps)];
    for (size_t i = 0; i < count; i++) {
        writers[i] = tap_open();
        tap_rule(writers[i], (struct rule){"UpdateItem", ":count", DIE_AFTER});
    }
    for (size_t i = 0; i < count; i++) {
        FAILS(TALLY_IO, tap_append(writers[i], "Dead x", NULL));
    }
}

size_t count_items(char kind)
{
    size_t count = 0;
    for (const struct node *item = service_scan(store_url()); item != NULL; item = item->next) {
        count += attribute_text(item, "PK")[0] == kind;
    }
    return count;
}

size_t count_open_reservations(void)
{
    const struct reply *reply = service_call(store_url(), "GetItem", SEQUENCE_KEY);
    size_t count = 0;
    const struct node *reservation = node_first(attribute_map(node_get(reply->root, "Item"), "o"));
    for (; reservation != NULL; reservation = reservation->next) {
        count++;
    }
    return count;
}
