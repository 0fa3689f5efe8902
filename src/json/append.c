#include "json/append.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/store.h"
#include "json/commands.h"

/* About a byte for each command. A conflict beyond that many is reported without its line. */
#define MAX_LINE_TABLE_BYTES (16 * MIB)

struct json_append {
    struct json_commands commands;
    tally_txn *txn;
    tally_call *caller;
    struct call call; /* holds the message of the failure */
    tally_status status;
    tally_receipt receipt;
    uint64_t events;

    /* A varint for each command: 0 if it has no condition, or else 1 more than the distance in
     * lines from the last that had. */
    struct buffer line_table;
    uint64_t last_line;
};

static void note_line(struct json_append *append, const struct json_step *step)
{
    if (append->line_table.size >= MAX_LINE_TABLE_BYTES) {
        return;
    }
    bool guarded = step->condition != NULL;
    buffer_put_varint(&append->line_table, guarded ? step->line - append->last_line + 1 : 0);
    append->last_line = guarded ? step->line : append->last_line;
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

static tally_status adopt_result(struct json_append *append, tally_status status)
{
    if (status != TALLY_OK) {
        call_fail(&append->call, status, "%s", append->caller->message);
    }
    return status;
}

static tally_status stage_step(void *context, const struct json_step *step, struct call *call)
{
    struct json_append *append = context;
    append->events++;
    if (!step->starts_command) {
        return adopt_result(append, tally_txn_extend(append->txn, step->event, 1, append->caller));
    }
    note_line(append, step);
    tally_command command = {step->event, 1, step->condition};
    return adopt_result(append, tally_txn_stage(append->txn, &command, 1, append->caller));
}

tally_status json_append_begin(tally_store *store, const tally_append_options *options,
                               struct json_append **append, tally_call *call)
{
    *append = NULL;
    struct call inner;
    tally_status status = store_enter(store, &inner, call);
    struct json_append *made = status == TALLY_OK ? calloc(1, sizeof *made) : NULL;
    if (made == NULL) {
        return store_leave(&inner, status == TALLY_OK ? call_no_memory(&inner) : status, call);
    }
    made->caller = call;
    made->call = inner;
    json_commands_init(&made->commands, stage_step, made);
    status = tally_txn_begin(store, options, &made->txn, call);
    if (status != TALLY_OK) {
        json_append_close(made);
        return status;
    }
    *append = made;
    return TALLY_OK;
}

/* Keeps the outcome of a step, which is final unless it is TALLY_OK. */
static void settle(struct json_append *append, tally_status status)
{
    append->status = status;
    if (status != TALLY_CONFLICT) {
        return;
    }
    tally_txn_commit(append->txn, &append->receipt, append->caller); /* dead: only the receipt */
    uint64_t line = line_of(append, append->receipt.conflict_command);
    if (line > 0) {
        call_wrap(&append->call, status, "line %" PRIu64, line);
    }
}

tally_status json_append_feed(struct json_append *append, struct slice text)
{
    if (append->status == TALLY_OK) {
        settle(append, json_parser_feed(&append->commands.parser, text, &append->call));
    }
    return store_leave(&append->call, append->status, append->caller);
}

static tally_status finish(struct json_append *append)
{
    tally_status status = json_parser_finish(&append->commands.parser, &append->call);
    if (status == TALLY_OK && append->events == 0) {
        status = call_fail(&append->call, TALLY_INVALID, "there are no events to append");
    }
    if (status == TALLY_OK) {
        status = call_check_cancelled(&append->call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    return adopt_result(append, tally_txn_commit(append->txn, &append->receipt, append->caller));
}

tally_status json_append_commit(struct json_append *append, tally_receipt *receipt)
{
    if (append->status == TALLY_OK) {
        settle(append, finish(append));
    }
    *receipt = append->receipt;
    return store_leave(&append->call, append->status, append->caller);
}

uint64_t json_append_events(const struct json_append *append)
{
    return append->events;
}

void json_append_close(struct json_append *append)
{
    if (append == NULL) {
        return;
    }
    tally_txn_close(append->txn, append->caller);
    json_commands_free(&append->commands, &append->call);
    buffer_free(&append->line_table);
    free(append);
}
