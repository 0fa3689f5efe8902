/* A full batch is sent only when more arrives. So a condition stays with its command's first event,
 * and the last event is still here at the commit, to be given the request digest. */
#include "core/append.h"

#include <inttypes.h>

#include "core/commit.h"
#include "core/spool.h"
#include "query/prepare.h"

static tally_status add_condition(struct append *append, const tally_condition *given,
                                  struct call *call)
{
    if (given == NULL) {
        return TALLY_OK;
    }
    if (given->after > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID,
                         "the condition's after is %" PRIu64 ", but a position is at most %" PRIu64,
                         given->after, TALLY_MAX_POSITION);
    }
    struct condition condition = {
        .after = given->after,
        .at = batch_of(&append->batch).record_count,
        .command = append->command_count,
        .ignore_own = append->ignore_own,
    };
    tally_status status =
        query_prepare(&given->query, &append->batch.arena, &condition.query, call);
    if (status == TALLY_OK && !batch_add_condition(&append->batch, &condition)) {
        return call_no_memory(call);
    }
    return call_wrap(call, status, "condition");
}

tally_status append_begin(struct append *append, tally_store *store,
                          const tally_append_options *options, struct call *call)
{
    memset(append, 0, offsetof(struct append, key));
    append->store = store;
    append->holds_back = store != NULL && store->engine->stream_locks;
    tally_append_options whole;
    tally_status status =
        store_take_sized("tally_append_options", options, &whole, sizeof whole, call);
    if (status == TALLY_OK) {
        append->ignore_own = whole.ignore_own_events;
        status = key_init(&append->key, whole.key, call);
    }
    if (status == TALLY_OK && whole.key != NULL &&
        !batch_add_condition(&append->batch, &(struct condition){.query = append->key.query})) {
        return call_no_memory(call);
    }
    return status == TALLY_OK ? add_condition(append, whole.condition, call) : status;
}

static void close_stream(struct append *append, struct call *call)
{
    if (append->stream != NULL) {
        /* The clean-up must not replace the call's message. The engine says how long it outlasts a
         * cancellation. */
        struct call cleanup;
        call_init(&cleanup, call->host, call->timeout_us);
        cleanup.cancelled = call->cancelled;
        cleanup.context = call->context;
        append->store->engine->ops->stream_close(append->stream, &cleanup);
        cost_add(&call->cost, &cleanup.cost);
        append->stream = NULL;
    }
}

/* The key is taken, so nothing more goes to the engine; the rest is read only for its digest. */
static bool is_repeat(const struct append *append)
{
    return append->key.last != 0;
}

/* Turns the engine's refusal into the user's. If the key is taken, that outranks any conflict. */
static tally_status explain(struct append *append, tally_status status,
                            const struct outcome *outcome, struct call *call)
{
    if (status != TALLY_CONFLICT) {
        return status;
    }
    close_stream(append, call);
    if (append->key.text != NULL) {
        status = key_look_up(&append->key, append->store->engine, call);
        if (status != TALLY_OK || is_repeat(append)) {
            return call_wrap(call, status, "look up the key");
        }
    }
    append->receipt.conflict_command = outcome->command;
    append->receipt.conflict_position = outcome->match;
    return call_fail(call, TALLY_CONFLICT,
                     "the condition of command %" PRIu64 " failed: the event at position %" PRIu64
                     " matches",
                     outcome->command + 1, outcome->match);
}

static tally_status stage(struct append *append, const struct batch *batch, struct call *call)
{
    struct engine *engine = append->store->engine;
    tally_status status = TALLY_OK;
    if (!is_repeat(append) && append->stream == NULL) {
        struct stream *stream = NULL;
        status = engine->ops->stream_begin(engine, &stream, call);
        append->stream = status == TALLY_OK ? stream : NULL;
    }
    if (append->stream != NULL) {
        struct outcome outcome = {0};
        status = engine->ops->stream_stage(append->stream, batch, &outcome, call);
        status = explain(append, status, &outcome, call);
    }
    return status;
}

static void close_spool(struct append *append, struct call *call)
{
    if (append->spool != NULL) {
        spool_close(append->spool, call);
        append->spool = NULL;
    }
}

/* Hands the engine all that was held back, and then the batch. Nothing is held back after that. */
static tally_status send_all(struct append *append, struct call *call)
{
    tally_status status = TALLY_OK;
    while (append->spool != NULL && status == TALLY_OK) {
        const struct batch *held = NULL;
        status = spool_next(append->spool, &held, call);
        if (held == NULL || is_repeat(append)) {
            close_spool(append, call);
        } else {
            status = stage(append, held, call);
        }
    }
    struct batch batch = batch_of(&append->batch);
    if (status == TALLY_OK && batch.record_count > 0) {
        append->holds_back = false;
        status = stage(append, &batch, call);
        batch_clear(&append->batch);
    }
    return status;
}

static tally_status make_room(struct append *append, struct call *call)
{
    if (!batch_is_full(&append->batch)) {
        return TALLY_OK;
    }
    if (!append->holds_back) {
        return send_all(append, call);
    }
    tally_status status =
        append->spool == NULL ? spool_begin(append->store->engine, &append->spool, call) : TALLY_OK;
    if (status == TALLY_OK) {
        struct batch batch = batch_of(&append->batch);
        status = spool_stage(append->spool, &batch, NULL, call);
        batch_clear(&append->batch);
    }
    return status;
}

static tally_status add_event(struct append *append, const tally_event *given, int64_t time_us,
                              struct call *call)
{
    append->events_in_command++;
    tally_event *event = &append->clean.view.event;
    *event = *given;
    tally_status status =
        append->events_are_clean ? TALLY_OK : event_clean(given, &append->clean, call);
    if (status != TALLY_OK) {
        return call_wrap(call, status, "command %" PRIu64 ", event %" PRIu64, append->command_count,
                         append->events_in_command);
    }
    event->time_us = time_us;
    if (append->key.text != NULL && !key_absorb(&append->key, event, &append->scratch)) {
        return call_no_memory(call);
    }
    buffer_clear(&append->scratch);
    record_encode_flagged(&append->scratch, event,
                          append->event_count == 0 ? append->key.text : NULL, NULL,
                          append->record_flags);
    if (append->scratch.failed ||
        !batch_add_record(&append->batch, buffer_slice(&append->scratch))) {
        return call_no_memory(call);
    }
    append->event_count++;
    return TALLY_OK;
}

tally_status append_extend(struct append *append, const tally_event *events, size_t count,
                           struct call *call)
{
    tally_status status = store_require(events != NULL || count == 0, "the list of events", call);
    if (append->event_count == 0) {
        append->time_us = call->host->wall_us(call->host);
        append->time_us += append->time_us % MILLISECOND_US == 0; /* see transfer/cut.h */
    }
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        append->command_count = GREATER(append->command_count, 1);
        if (append->events_in_command > 0) {
            status = make_room(append, call);
        }
        if (status == TALLY_OK) {
            status = add_event(append, &events[i], append->time_us, call);
        }
    }
    return status;
}

static tally_status add_command(struct append *append, const tally_command *command,
                                struct call *call)
{
    uint64_t number = append->command_count + 1;
    if (command->event_count == 0) {
        return call_fail(call, TALLY_INVALID, "command %" PRIu64 " has no events", number);
    }
    tally_status status = make_room(append, call);
    if (status != TALLY_OK) {
        return status;
    }
    status = add_condition(append, command->condition, call);
    if (status != TALLY_OK) {
        return call_wrap(call, status, "command %" PRIu64, number);
    }
    append->command_count = number;
    append->events_in_command = 0;
    return append_extend(append, command->events, command->event_count, call);
}

tally_status append_stage(struct append *append, const tally_command *commands, size_t count,
                          struct call *call)
{
    tally_status status =
        store_require(commands != NULL || count == 0, "the list of commands", call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = add_command(append, &commands[i], call);
    }
    return status;
}

tally_status append_flush(struct append *append, struct call *call)
{
    return append->key.text == NULL ? send_all(append, call) : TALLY_OK;
}

static tally_status digest_last_event(struct append *append, struct call *call)
{
    struct batch batch = batch_of(&append->batch);
    struct event_view view;
    record_view(&batch.records[batch.record_count - 1], 0, &view);
    buffer_clear(&append->scratch);
    record_encode(&append->scratch, &view.event, append->key.text, append->key.request_digest);
    if (append->scratch.failed ||
        !batch_replace_last_record(&append->batch, buffer_slice(&append->scratch))) {
        return call_no_memory(call);
    }
    return TALLY_OK;
}

static tally_status store_all(struct append *append, struct outcome *outcome, struct call *call)
{
    struct engine *engine = append->store->engine;
    if (append->stream == NULL && append->spool == NULL) {
        struct batch batch = batch_of(&append->batch);
        struct write write = {.call = call,
                              .batch = &batch,
                              .txn_patience_us = append->txn_patience_us,
                              .deferred = append->blocked};
        tally_status status = commit_write(engine, &write);
        append->blocked = status == TALLY_BUSY && write.check.blocked;
        *outcome = write.outcome;
        return explain(append, status, outcome, call);
    }
    tally_status status = send_all(append, call);
    if (status != TALLY_OK || is_repeat(append)) {
        return status;
    }
    return explain(append, engine->ops->stream_commit(append->stream, outcome, call), outcome,
                   call);
}

/* Makes the receipt of an append that is stored, now or from before. */
static tally_status conclude(struct append *append, const struct outcome *outcome,
                             struct call *call)
{
    if (is_repeat(append)) {
        tally_status status =
            append->first_outcome_stands ? TALLY_OK : key_check_events(&append->key, call);
        if (status == TALLY_OK) {
            append->receipt = key_receipt(&append->key);
        }
        return status;
    }
    append->receipt = (tally_receipt){.first = outcome->first, .last = outcome->last};
    close_stream(append, call);
    return TALLY_OK;
}

tally_status append_find_outcome(struct append *append, struct call *call)
{
    tally_status status = append->key.text == NULL
                              ? TALLY_OK
                              : key_look_up(&append->key, append->store->engine, call);
    if (status == TALLY_OK && is_repeat(append)) {
        append->receipt = key_receipt(&append->key);
    }
    return call_wrap(call, status, "look up the key");
}

tally_status append_commit(struct append *append, struct call *call)
{
    if (append->event_count == 0) {
        return call_fail(call, TALLY_INVALID, "an append needs at least one event");
    }
    tally_status status = append->key.text == NULL ? TALLY_OK : digest_last_event(append, call);
    struct outcome outcome = {0};
    if (status == TALLY_OK && !is_repeat(append)) {
        status = store_all(append, &outcome, call);
    }
    if (status == TALLY_OK && !is_repeat(append)) {
        watch_signal(&append->store->watch);
    }
    return status == TALLY_OK ? conclude(append, &outcome, call) : status;
}

bool append_can_share(const struct append *append)
{
    return append->store->engine->local && append->stream == NULL && append->spool == NULL &&
           !is_repeat(append);
}

void append_commit_many(struct shared_commit *commits, size_t count)
{
    struct batch batches[APPEND_MOST_SHARED];
    struct write writes[APPEND_MOST_SHARED];
    assert(count > 0 && count <= APPEND_MOST_SHARED);
    tally_store *store = commits->append->store;
    for (size_t i = 0; i < count; i++) {
        struct append *append = commits[i].append;
        struct call *call = commits[i].call;
        assert(append_can_share(append) && append->event_count > 0);
        tally_status status = append->key.text == NULL ? TALLY_OK : digest_last_event(append, call);
        batches[i] = batch_of(&append->batch);
        writes[i] = (struct write){
            .call = call, .batch = &batches[i], .status = status, .done = status != TALLY_OK};
    }
    commit_appends(store->engine, writes, count);
    watch_signal(&store->watch);
    for (size_t i = 0; i < count; i++) {
        struct shared_commit *commit = &commits[i];
        const struct outcome *outcome = &writes[i].outcome;
        commit->status = explain(commit->append, writes[i].status, outcome, commit->call);
        if (commit->status == TALLY_OK) {
            commit->status = conclude(commit->append, outcome, commit->call);
        }
    }
}

void append_end(struct append *append, struct call *call)
{
    close_stream(append, call);
    close_spool(append, call);
    batch_free(&append->batch);
    buffer_free(&append->scratch);
    clean_event_free(&append->clean);
}
