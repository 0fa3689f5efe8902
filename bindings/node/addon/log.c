/* Appends, transactions, reads and subscriptions. */
#include <stdlib.h>

#include "internal/freshness.h"
#include "operations.h"
#include "json/writer.h"

/* append options, list of commands -> receipt */
static tally_status append(struct job *job)
{
    tally_append_options options = wire_append_options(&job->request);
    size_t count;
    const tally_command *commands = wire_commands(&job->request, &count);
    tally_receipt receipt = {0};
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_append(job->target->object, commands, count, &options, &receipt, &job->call);
    }
    wire_put_receipt(&job->output, &receipt);
    return status;
}

/* ---- Transactions ---- */

static void close_txn(void *txn, tally_call *call)
{
    tally_txn_close(txn, call);
}

/* append options -> a handle */
static tally_status txn_begin(struct job *job)
{
    tally_append_options options = wire_append_options(&job->request);
    tally_txn *txn = NULL;
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_txn_begin(job->target->object, &options, &txn, &job->call);
    }
    return status == TALLY_OK ? job_keep(job, txn, close_txn) : status;
}

/* -> receipt */
static tally_status txn_commit(struct job *job)
{
    tally_receipt receipt = {0};
    tally_status status = tally_txn_commit(job->target->object, &receipt, &job->call);
    wire_put_receipt(&job->output, &receipt);
    return status;
}

/* A conflict has ended the transaction, so the commit only fetches its receipt. */
static tally_status explain_conflict(struct job *job, tally_status status)
{
    return status == TALLY_CONFLICT ? txn_commit(job) : status;
}

/* list of commands -> the receipt of a conflict */
static tally_status txn_stage(struct job *job)
{
    size_t count;
    const tally_command *commands = wire_commands(&job->request, &count);
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_txn_stage(job->target->object, commands, count, &job->call);
    }
    return explain_conflict(job, status);
}

/* list of events -> the receipt of a conflict */
static tally_status txn_extend(struct job *job)
{
    size_t count;
    const tally_event *events = wire_events(&job->request, &count);
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_txn_extend(job->target->object, events, count, &job->call);
    }
    return explain_conflict(job, status);
}

/* -> the receipt of a conflict */
static tally_status txn_flush(struct job *job)
{
    return explain_conflict(job, tally_txn_flush(job->target->object, &job->call));
}

/* ---- Pages: (1, stored) for each event, 0, whether it was the last page, its freshness, a
 * position
 * ---- */

static void put_freshness(struct buffer *out, struct freshness freshness)
{
    buffer_put_varint(out, freshness.erasures);
    buffer_put_varint(out, (uint64_t)freshness.trust_us);
}

/* -> a freshness */
static tally_status renew_freshness(struct job *job)
{
    struct freshness freshness = {0};
    tally_status status = freshness_renew(job->target->object, &freshness, &job->call);
    put_freshness(&job->output, freshness);
    return status;
}

typedef tally_status next_fn(void *source, const tally_event **event, tally_call *call);

/* Fills the page up to its position. A failure waits for the next page if this one has events,
 * since a failed call skips nothing. */
static tally_status put_events(struct job *job, next_fn *next, void *source, bool *ended)
{
    tally_status status = TALLY_OK;
    struct freshness freshness = {0};
    *ended = false;
    while (status == TALLY_OK && !*ended && !wire_page_is_full(&job->output)) {
        const tally_event *event;
        status = next(source, &event, &job->call);
        *ended = status == TALLY_OK && event == NULL;
        if (event != NULL) {
            freshness = job->output.size == 0 ? freshness_of(event) : freshness;
            buffer_put_varint(&job->output, true);
            wire_put_stored(&job->output, event);
        }
    }
    bool has_events = job->output.size > 0;
    buffer_put_varint(&job->output, false);
    buffer_put_varint(&job->output, *ended);
    put_freshness(&job->output, freshness);
    return job->output.failed ? TALLY_NO_MEMORY : has_events ? TALLY_OK : status;
}

/* ---- Reads ---- */

static void close_cursor(void *cursor, tally_call *call)
{
    tally_cursor_close(cursor);
}

static tally_status next_of_cursor(void *cursor, const tally_event **event, tally_call *call)
{
    return tally_cursor_next(cursor, event, call);
}

static tally_status put_read_page(struct job *job, tally_cursor *cursor, bool *ended)
{
    tally_status status = put_events(job, next_of_cursor, cursor, ended);
    buffer_put_varint(&job->output, tally_cursor_head(cursor));
    return status;
}

/* Optional since, optional until, and the six other fields in their order. */
static tally_read_options take_read_options(struct request *request)
{
    tally_read_options options = TALLY_READ_OPTIONS();
    options.since = wire_optional_string(request);
    options.until = wire_optional_string(request);
    options.after = wire_number(request);
    options.before = wire_number(request);
    options.limit = wire_number(request);
    options.head_only = wire_flag(request);
    options.backwards = wire_flag(request);
    options.no_wait = wire_flag(request);
    return options;
}

/* query, read options -> a page, and a handle unless it is the last */
static tally_status read_first(struct job *job)
{
    tally_query query = wire_query(&job->request);
    tally_read_options options = take_read_options(&job->request);
    tally_cursor *cursor = NULL;
    bool ended = false;
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_read(job->target->object, &query, &options, &cursor, &job->call);
    }
    if (status == TALLY_OK) {
        status = put_read_page(job, cursor, &ended);
    }
    if (status == TALLY_OK && !ended) {
        return job_keep(job, cursor, close_cursor);
    }
    tally_cursor_close(cursor);
    return status;
}

/* -> a page */
static tally_status read_more(struct job *job)
{
    bool ended;
    return put_read_page(job, job->target->object, &ended);
}

/* query, read options -> count */
static tally_status count_events(struct job *job)
{
    tally_query query = wire_query(&job->request);
    tally_read_options options = take_read_options(&job->request);
    uint64_t events = 0;
    tally_status status = job_check_request(job);
    if (status == TALLY_OK) {
        status = tally_count(job->target->object, &query, &options, &events, &job->call);
    }
    buffer_put_varint(&job->output, events);
    return status;
}

/* limit, no_wait -> the JSON of `tally stats`, as a string */
static tally_status stats(struct job *job)
{
    tally_stats_options options = TALLY_STATS_OPTIONS();
    options.limit = wire_number(&job->request);
    options.no_wait = wire_flag(&job->request);
    tally_summary *summary = NULL;
    tally_status status = tally_stats(job->target->object, &options, &summary, &job->call);
    if (status == TALLY_OK) {
        json_put_summary(&job->output, summary);
        buffer_put_byte(&job->output, 0);
    }
    tally_summary_free(summary);
    return job->output.failed ? TALLY_NO_MEMORY : status;
}

/* -> position */
static tally_status head(struct job *job)
{
    uint64_t position = 0;
    tally_status status = tally_head(job->target->object, &position, &job->call);
    buffer_put_varint(&job->output, position);
    return status;
}

/* -> position */
static tally_status last_position(struct job *job)
{
    uint64_t position = 0;
    tally_status status = tally_last_position(job->target->object, &position, &job->call);
    buffer_put_varint(&job->output, position);
    return status;
}

/* ---- Subscriptions. They hold a thread only while they fetch a page. ---- */

struct follower {
    tally_subscription *subscription;
    struct runtime *runtime;
    uint32_t id;
};

static void close_follower(void *object, tally_call *call)
{
    struct follower *follower = object;
    tally_subscription_close(follower->subscription);
    free(follower);
}

static void wake_follower(void *context)
{
    const struct follower *follower = context;
    runtime_wake(follower->runtime, follower->id);
}

/* query, after -> a handle */
static tally_status subscribe(struct job *job)
{
    tally_query query = wire_query(&job->request);
    uint64_t after = wire_number(&job->request);
    struct follower *follower =
        job_check_request(job) == TALLY_OK ? malloc(sizeof *follower) : NULL;
    if (follower == NULL) {
        return TALLY_NO_MEMORY;
    }
    *follower = (struct follower){.runtime = job->runtime, .id = job->id};
    tally_subscribe_options options =
        TALLY_SUBSCRIBE_OPTIONS(.after = after, .notify = wake_follower, .context = follower);
    tally_status status =
        tally_subscribe(job->target->object, &query, &options, &follower->subscription, &job->call);
    if (status != TALLY_OK) {
        free(follower);
        return status;
    }
    return job_keep(job, follower, close_follower);
}

static tally_status next_of_subscription(void *subscription, const tally_event **event,
                                         tally_call *call)
{
    return tally_subscription_next(subscription, 0, event, call);
}

/* -> a page, whether it has caught up. After a last page, the subscription wakes JavaScript when
 * there may be more */
static tally_status take(struct job *job)
{
    const struct follower *follower = job->target->object;
    bool ended;
    tally_status status = put_events(job, next_of_subscription, follower->subscription, &ended);
    buffer_put_varint(&job->output, tally_subscription_position(follower->subscription));
    buffer_put_varint(&job->output, tally_subscription_caught_up(follower->subscription));
    return status;
}

const struct operation log_operations[] = {
    {"append", append},
    {"txnBegin", txn_begin},
    {"txnStage", txn_stage},
    {"txnExtend", txn_extend},
    {"txnFlush", txn_flush},
    {"txnCommit", txn_commit},
    {"read", read_first},
    {"readMore", read_more},
    {"renewFreshness", renew_freshness},
    {"count", count_events},
    {"stats", stats},
    {"head", head},
    {"lastPosition", last_position},
    {"subscribe", subscribe},
    {"take", take},
    {NULL, NULL},
};
