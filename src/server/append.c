/* POST /v1/append, and POST /append.
 *
 * A small append is parsed on the loop. If the engine can commit many at once, one thread then
 * takes all that have gathered while it waited for the last sync. */
#include "json/append.h"

#include "core/append.h"
#include "server/reply.h"
#include "json/writer.h"

/* So little text cannot fill a batch, so parsing it never calls the engine. */
#define SMALL_BODY_BYTES (32 * KIB)

struct appending {
    struct json_append *append;
    void (*answer)(struct exchange *exchange, tally_status status, const tally_receipt *receipt);
};

static void answer_v1(struct exchange *exchange, tally_status status, const tally_receipt *receipt)
{
    if (status == TALLY_CONFLICT) {
        reply_conflict(exchange, receipt);
        return;
    }
    if (receipt->repeated) {
        reply_header(exchange, "Idempotent-Replayed", "true");
    }
    json_put_receipt(&exchange->reply.text, receipt);
    reply_result(exchange, status);
}

static void answer_dcb(struct exchange *exchange, tally_status status, const tally_receipt *receipt)
{
    struct buffer *text = &exchange->reply.text;
    buffer_put_text(text, "{\"appendConditionFailed\":");
    buffer_put_text(text, status == TALLY_CONFLICT ? "true" : "false");
    buffer_put_text(text, ",\"durationInMicroseconds\":");
    json_put_unsigned(text, (uint64_t)(call_now_us(&exchange->own) - exchange->started_us));
    buffer_put_byte(text, '}');
    reply_result(exchange, status == TALLY_CONFLICT ? TALLY_OK : status);
}

static void release(struct exchange *exchange)
{
    struct appending *appending = exchange->state;
    json_append_close(appending->append);
    appending->append = NULL;
}

static void commit(struct exchange *exchange)
{
    struct appending *appending = exchange->state;
    tally_receipt receipt;
    tally_status status = json_append_commit(appending->append, &receipt);
    if (status == TALLY_OK && !receipt.repeated) {
        exchange->server->metrics.events_appended += json_append_events(appending->append);
    }
    appending->answer(exchange, status, &receipt);
}

/* Aborting a large append may wait for the store, so that too is done here. */
static void parse_and_commit(struct exchange *exchange)
{
    struct appending *appending = exchange->state;
    json_append_feed(appending->append, buffer_slice(&exchange->body));
    commit(exchange);
    release(exchange);
}

void append_run_commits(struct job *jobs)
{
    struct exchange *exchanges[APPEND_MOST_SHARED];
    struct json_append *appends[APPEND_MOST_SHARED];
    size_t count = 0;
    for (struct job *job = jobs, *next; job != NULL; job = next) {
        next = job->next;
        struct exchange *exchange = exchange_of(job);
        if (!exchange_expire(exchange)) {
            const struct appending *appending = exchange->state;
            exchanges[count] = exchange;
            appends[count++] = appending->append;
        }
    }
    if (count > 0) {
        json_append_commit_many(appends, count);
    }
    for (size_t i = 0; i < count; i++) {
        commit(exchanges[i]);
        exchange_resume(exchanges[i]);
    }
}

static void start(struct exchange *exchange, struct appending how)
{
    struct appending *appending = exchange_keep(exchange, sizeof *appending, release);
    if (appending == NULL) {
        return;
    }
    *appending = how;
    bool ignore_own = exchange->parameters.of[PARAMETER_IGNORE_OWN_EVENTS].number != 0;
    tally_append_options options =
        TALLY_APPEND_OPTIONS(.key = exchange->headers[HEADER_IDEMPOTENCY_KEY],
                             .ignore_own_events = ignore_own);
    tally_status status = json_append_begin(exchange->server->store, &options, &appending->append,
                                            &exchange->library);
    if (status == TALLY_OK && exchange->body.size > SMALL_BODY_BYTES) {
        exchange_defer(exchange, LANE_WRITES, parse_and_commit);
        return;
    }
    if (status == TALLY_OK) {
        status = json_append_feed(appending->append, buffer_slice(&exchange->body));
    }
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    exchange_drop_body(exchange);
    bool shares = json_append_finish(appending->append);
    exchange_defer(exchange, shares ? LANE_COMMITS : LANE_WRITES, commit);
}

void handle_append(struct exchange *exchange)
{
    start(exchange, (struct appending){.answer = answer_v1});
}

void handle_dcb_append(struct exchange *exchange)
{
    start(exchange, (struct appending){.answer = answer_dcb});
}
