/* POST /v1/append, and POST /append.
 *
 * For a local store a small append is parsed on the loop, and one thread then commits all that have
 * gathered while it waited for the last sync. Any other append gets a thread of its own, from a
 * pool for bodies of its size, so large ones hold up no small one. One that has to wait for an
 * open transaction gives that thread back, and takes turns with its like in another pool. */
#include "internal/json_append.h"

#include <inttypes.h>

#include "internal/internal.h"
#include "server/budget.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "json/writer.h"

/* A group that is not committed in this time is broken up, and each member tries by itself. So a
 * condition that takes long to check holds up the others for no longer. */
#define GROUP_TIMEOUT_MS 100

/* What a parsed append takes beside its events, in the unit of GROUP_COMMIT_BYTES. */
#define APPEND_OVERHEAD_BYTES 512

/* How long an append keeps its thread while an open transaction blocks it. Each turn searches anew,
 * so turns are longer while no other blocked append needs the thread. */
#define SHORT_TURN_US (250 * MILLISECOND_US)
#define LONG_TURN_US (2 * SECOND_US)

struct appending {
    struct json_append *append;
    size_t group_bytes; /* its share of the server's */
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
    json_put_unsigned(text, (uint64_t)(server_now_us() - exchange->started_us));
    buffer_put_byte(text, '}');
    reply_result(exchange, status == TALLY_CONFLICT ? TALLY_OK : status);
}

static void release(struct exchange *exchange)
{
    struct appending *appending = exchange->state;
    json_append_close(appending->append);
    appending->append = NULL;
    exchange->server->group_commit_bytes -= appending->group_bytes;
    appending->group_bytes = 0;
}

static tally_status parse(struct exchange *exchange)
{
    struct appending *appending = exchange->state;
    bool ignore_own = exchange->parameters.of[PARAMETER_IGNORE_OWN_EVENTS].number != 0;
    tally_append_options options =
        TALLY_APPEND_OPTIONS(.key = exchange->headers[HEADER_IDEMPOTENCY_KEY],
                             .ignore_own_events = ignore_own);
    tally_status status = json_append_begin(exchange->server->store, &options, &appending->append,
                                            &exchange->library);
    return status == TALLY_OK ? json_append_feed(appending->append, exchange_body(exchange))
                              : status;
}

static void answer(struct exchange *exchange, tally_status status, const tally_receipt *receipt)
{
    struct appending *appending = exchange->state;
    if (status == TALLY_OK && !receipt->repeated) {
        exchange->server->metrics.events_appended += json_append_events(appending->append);
    }
    appending->answer(exchange, status, receipt);
}

/* Larger bodies keep their threads, since POOL_BLOCKED_APPENDS has no memory for them. */
static void limit_wait(struct exchange *exchange)
{
    const struct appending *appending = exchange->state;
    if (exchange_body(exchange).size > MEDIUM_APPEND_BYTES) {
        return;
    }
    struct worker_pool *pool = &exchange->server->pools[POOL_BLOCKED_APPENDS];
    bool was_blocked = exchange->dispatch.pool == POOL_BLOCKED_APPENDS;
    int64_t turn_us = was_blocked && !worker_pool_is_saturated(pool) ? LONG_TURN_US : SHORT_TURN_US;
    int64_t left_us = exchange->dispatch.job.expires_us - server_now_us();
    json_append_limit_wait(appending->append, GREATER(LESSER(turn_us, left_us), 1), was_blocked);
}

/* Aborting a large append may wait for the store, so that too is done here. */
static enum work_result append_alone(struct exchange *exchange)
{
    struct appending *appending = exchange->state;
    tally_receipt receipt = {0};
    exchange->library.timeout_ms = 0;
    tally_status status = parse(exchange);
    if (appending->append != NULL) {
        limit_wait(exchange);
        status = json_append_commit(appending->append, &receipt);
    }
    if (appending->append != NULL && json_append_is_blocked(appending->append)) {
        if (server_now_us() < exchange->dispatch.job.expires_us) {
            release(exchange);
            dispatch_requeue(exchange, POOL_BLOCKED_APPENDS, append_alone);
            return WORK_DEFERRED;
        }
        call_fail(&exchange->own, status,
                  "timed out after %" PRId64 " ms behind another writer's unfinished append",
                  exchange->server->timeout_us / MILLISECOND_US);
    }
    answer(exchange, status, &receipt);
    release(exchange);
    return WORK_DONE;
}

static enum pool_id pool_for(const struct exchange *exchange)
{
    size_t size = exchange_body(exchange).size;
    if (size <= MEDIUM_APPEND_BYTES) {
        return size <= SMALL_APPEND_BYTES ? POOL_SMALL_APPENDS : POOL_MEDIUM_APPENDS;
    }
    return size <= LARGE_APPEND_BYTES ? POOL_LARGE_APPENDS : POOL_HUGE_APPENDS;
}

static void commit_group(struct job *jobs)
{
    struct exchange *exchanges[INTERNAL_MOST_SHARED_APPENDS];
    struct json_append *appends[INTERNAL_MOST_SHARED_APPENDS];
    size_t count = 0;
    for (struct job *job = jobs, *next; job != NULL; job = next) {
        next = job->next;
        struct exchange *exchange = exchange_of(job);
        if (!dispatch_expire(exchange)) {
            const struct appending *appending = exchange->state;
            exchanges[count] = exchange;
            appends[count++] = appending->append;
        }
    }
    if (count > 0) {
        json_append_commit_many(appends, count);
    }
    for (size_t i = 0; i < count; i++) {
        tally_receipt receipt;
        tally_status status = json_append_commit(appends[i], &receipt);
        if (status == TALLY_BUSY) {
            release(exchanges[i]);
            dispatch_requeue(exchanges[i], pool_for(exchanges[i]), append_alone);
        } else {
            answer(exchanges[i], status, &receipt);
            dispatch_resume(exchanges[i]);
        }
    }
}

/* A small body cannot fill a batch, so parsing it never calls the engine. */
static bool join_group(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct appending *appending = exchange->state;
    size_t size = exchange_body(exchange).size;
    if (!server->store_is_local || size > SMALL_BODY_BYTES ||
        server->group_commit_bytes > GROUP_COMMIT_BYTES) {
        return false;
    }
    appending->group_bytes = size + APPEND_OVERHEAD_BYTES;
    server->group_commit_bytes += appending->group_bytes;
    exchange->library.timeout_ms = GROUP_TIMEOUT_MS;
    tally_status status = parse(exchange);
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
    } else if (json_append_finish(appending->append)) {
        dispatch_job(exchange, POOL_GROUP_COMMITS, commit_group);
    } else {
        release(exchange);
        return false;
    }
    return true;
}

static void start(struct exchange *exchange, struct appending how)
{
    struct appending *appending = exchange_keep(exchange, sizeof *appending, release);
    if (appending == NULL) {
        reply_failure(exchange, call_no_memory(&exchange->own));
        return;
    }
    *appending = how;
    if (!join_group(exchange)) {
        dispatch_work(exchange, pool_for(exchange), append_alone);
    }
}

void handle_append(struct exchange *exchange)
{
    start(exchange, (struct appending){.answer = answer_v1});
}

void handle_dcb_append(struct exchange *exchange)
{
    start(exchange, (struct appending){.answer = answer_dcb});
}
