#include "internal/json_append.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/append.h"
#include "internal/json_commands.h"

/* About a byte for each command. A conflict beyond that many is reported without its line. */
#define MAX_LINE_TABLE_BYTES (16 * MIB)

struct json_append {
    tally_call *caller;
    tally_status status;
    enum { READING, FINISHED, COMMITTED } stage;

    /* A varint for each command: 0 if it has no condition, or else 1 more than the distance in
     * lines from the last that had. */
    struct buffer line_table;
    uint64_t last_line;

    /* These are large, and start themselves. */
    struct json_commands commands;
    struct append core;
    struct call call; /* holds the message of the failure */
};

static void note_line(struct json_append *append, const struct json_step *step)
{
    if (append->line_table.size >= MAX_LINE_TABLE_BYTES) {
        return;
    }
    bool conditional = step->condition != NULL;
    buffer_put_varint(&append->line_table, conditional ? step->line - append->last_line + 1 : 0);
    append->last_line = conditional ? step->line : append->last_line;
}

/* Where a command with a condition starts, or 0. */
static uint64_t line_of(const struct json_append *append, uint64_t command)
{
    struct decoder table = decoder_of(buffer_slice(&append->line_table));
    uint64_t line = 0;
    uint64_t entry = 0;
    for (uint64_t i = 0; i <= command && !table.failed; i++) {
        entry = decode_varint(&table);
        line += entry == 0 ? 0 : entry - 1;
    }
    return entry == 0 ? 0 : line;
}

static tally_status stage_step(void *context, const struct json_step *step, struct call *call)
{
    struct json_append *append = context;
    if (!step->starts_command) {
        return append_extend(&append->core, step->event, 1, call);
    }
    note_line(append, step);
    tally_command command = {.events = step->event, .event_count = 1, .condition = step->condition};
    return append_stage(&append->core, &command, 1, call);
}

/* Hands the message and the cost so far to the caller. */
static tally_status leave(struct json_append *append)
{
    store_leave(&append->call, append->status, append->caller);
    append->call.cost = (tally_cost){0};
    return append->status;
}

tally_status json_append_begin(tally_store *store, const tally_append_options *options,
                               struct json_append **append, tally_call *call)
{
    *append = NULL;
    struct json_append *made = malloc(sizeof *made);
    if (made == NULL) {
        struct call inner;
        store_enter(store, &inner, call);
        return store_leave(&inner, call_no_memory(&inner), call);
    }
    memset(made, 0, offsetof(struct json_append, commands));
    made->caller = call;
    json_commands_init(&made->commands, stage_step, made);
    tally_status entered = store_enter(store, &made->call, call);
    tally_status begun = append_begin(&made->core, store, options, &made->call);
    made->core.events_are_clean = true;
    made->status = entered == TALLY_OK ? begun : entered;

    tally_status status = leave(made);
    if (status != TALLY_OK) {
        json_append_close(made);
        return status;
    }
    *append = made;
    return TALLY_OK;
}

/* Keeps the outcome of a step, which is final unless it is TALLY_OK. */
static void keep_status(struct json_append *append, tally_status status)
{
    append->status = status;
    if (append->stage == READING && append->commands.parser.tokens.malformed &&
        append->core.event_count == 0) {
        call_fail(&append->call, status,
                  "%s; expected uncompressed JSON, such as {\"type\":\"Opened\"} on each line",
                  append->call.message);
    }
    uint64_t line =
        status == TALLY_CONFLICT ? line_of(append, append->core.receipt.conflict_command) : 0;
    if (line > 0) {
        call_wrap(&append->call, status, "line %" PRIu64, line);
    }
}

tally_status json_append_feed(struct json_append *append, struct slice text)
{
    assert(append->stage == READING);
    if (append->status == TALLY_OK) {
        keep_status(append, json_parser_feed(&append->commands.parser, text, &append->call));
    }
    return leave(append);
}

static tally_status end_text(struct json_append *append)
{
    tally_status status = json_parser_finish(&append->commands.parser, &append->call);
    if (status == TALLY_OK && append->core.event_count == 0) {
        return call_fail(&append->call, TALLY_INVALID, "there are no events to append");
    }
    return status == TALLY_OK ? call_check_cancelled(&append->call) : status;
}

bool json_append_finish(struct json_append *append)
{
    if (append->status == TALLY_OK && append->stage == READING) {
        keep_status(append, end_text(append));
        append->stage = FINISHED;
        /* While it is in the cache, and so that the next parser gets the same memory. */
        json_commands_free(&append->commands, &append->call);
    }
    return append->status == TALLY_OK && append_can_share(&append->core);
}

void json_append_commit_many(struct json_append *const *appends, size_t count)
{
    struct shared_commit commits[APPEND_MOST_SHARED];
    assert(count > 0 && count <= COUNT_OF(commits));
    for (size_t i = 0; i < count; i++) {
        assert(appends[i]->stage == FINISHED && appends[i]->status == TALLY_OK);
        commits[i] = (struct shared_commit){.append = &appends[i]->core, .call = &appends[i]->call};
    }
    append_commit_many(commits, count);
    for (size_t i = 0; i < count; i++) {
        keep_status(appends[i], commits[i].status);
        appends[i]->stage = COMMITTED;
    }
}

tally_status json_append_commit(struct json_append *append, tally_receipt *receipt)
{
    json_append_finish(append);
    if (append->status == TALLY_OK && append->stage == FINISHED) {
        keep_status(append, append_commit(&append->core, &append->call));
        append->stage = COMMITTED;
    }
    *receipt = append->core.receipt;
    return leave(append);
}

void json_append_limit_wait(struct json_append *append, int64_t patience_us, bool was_blocked)
{
    assert(append->stage != COMMITTED && patience_us > 0);
    append->core.txn_patience_us = patience_us;
    append->core.blocked = was_blocked;
}

bool json_append_is_blocked(const struct json_append *append)
{
    return append->status == TALLY_BUSY && append->core.blocked;
}

uint64_t json_append_events(const struct json_append *append)
{
    return append->core.event_count;
}

void json_append_close(struct json_append *append)
{
    if (append == NULL) {
        return;
    }
    append_end(&append->core, &append->call);
    store_report_cost(&append->call, append->caller);
    if (append->stage == READING) {
        json_commands_free(&append->commands, &append->call);
    }
    buffer_free(&append->line_table);
    free(append);
}
