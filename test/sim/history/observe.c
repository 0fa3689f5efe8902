#include "sim/history/observe.h"

#include "sim/history/operation.h"

/* Ends an append with `receipt`, and hands that on to a caller who wants it. */
static tally_status end_append(struct operation *append, tally_status status,
                               const tally_receipt *receipt, tally_receipt *wanted)
{
    history_end_append(append, status, receipt);
    if (wanted != NULL) {
        *wanted = *receipt;
    }
    return status;
}

tally_status observe_append(struct history *history, tally_store *store,
                            const tally_command *commands, size_t command_count,
                            const tally_append_options *options, tally_receipt *receipt,
                            tally_call *call)
{
    struct operation *append = history_begin_append(history, options);
    history_add_commands(append, commands, command_count);
    history_add_commit(append);
    tally_receipt given = {0};
    tally_status status = tally_append(store, commands, command_count, options, &given, call);
    return end_append(append, status, &given, receipt);
}

tally_status observe_txn_begin(struct history *history, tally_store *store,
                               const tally_append_options *options, struct observed_txn *observed,
                               tally_call *call)
{
    *observed = (struct observed_txn){.append = history_begin_append(history, options)};
    return tally_txn_begin(store, options, &observed->txn, call);
}

tally_status observe_txn_stage(struct observed_txn *observed, const tally_command *commands,
                               size_t command_count, tally_call *call)
{
    history_add_commands(observed->append, commands, command_count);
    return tally_txn_stage(observed->txn, commands, command_count, call);
}

tally_status observe_txn_commit(struct observed_txn *observed, tally_receipt *receipt,
                                tally_call *call)
{
    history_add_commit(observed->append);
    tally_receipt given = {0};
    tally_status status = tally_txn_commit(observed->txn, &given, call);
    return end_append(observed->append, status, &given, receipt);
}

static struct operation *record_read(struct history *history, tally_store *store,
                                     const tally_query *query, const tally_read_options *options,
                                     tally_call *call)
{
    struct operation *read = history_begin_read(history, query, options);
    tally_cursor *cursor = NULL;
    tally_status status = tally_read(store, query, options, &cursor, call);
    const tally_event *event = NULL;
    while (status == TALLY_OK && (status = tally_cursor_next(cursor, &event, call)) == TALLY_OK &&
           event != NULL) {
        history_add_event(read, event);
    }
    history_end_read(read, status, cursor == NULL ? 0 : tally_cursor_head(cursor));
    tally_cursor_close(cursor);
    return read;
}

tally_status observe_read(struct history *history, tally_store *store, const tally_query *query,
                          const tally_read_options *options, uint64_t *head, tally_call *call)
{
    const struct operation *read = record_read(history, store, query, options, call);
    if (read->status == TALLY_OK && head != NULL) {
        *head = read->read.head;
    }
    return read->status;
}

tally_status observe_head(struct history *history, tally_store *store, uint64_t *head,
                          tally_call *call)
{
    struct operation *read =
        history_begin_read(history, NULL, &TALLY_READ_OPTIONS(.head_only = true, .no_wait = true));
    tally_status status = tally_head(store, head, call);
    history_end_read(read, status, status == TALLY_OK ? *head : 0);
    return status;
}

/* Each step is a read from the old position to the new, and even a failed one skips nothing. */
tally_status observe_subscription_next(struct history *history, tally_subscription *subscription,
                                       const tally_query *query, uint64_t wait_ms,
                                       const tally_event **event, tally_call *call)
{
    uint64_t after = tally_subscription_position(subscription);
    struct operation *read =
        history_begin_read(history, query, &TALLY_READ_OPTIONS(.after = after, .no_wait = true));
    tally_status status = tally_subscription_next(subscription, wait_ms, event, call);
    if (status == TALLY_OK && *event != NULL) {
        history_add_event(read, *event);
    }
    uint64_t position = tally_subscription_position(subscription);
    assert(position >= after);
    history_end_read(read, TALLY_OK, position);
    return status;
}

tally_status observe_counter_next(struct history *history, tally_store *store, const char *name,
                                  int64_t delta, int64_t *value, tally_call *call)
{
    struct operation *use = history_begin_register(history, HISTORY_COUNT, name, delta);
    tally_status status = tally_counter_next(store, name, delta, value, call);
    history_end_register(use, status, status == TALLY_OK ? *value : 0);
    return status;
}

tally_status observe_counter_current(struct history *history, tally_store *store, const char *name,
                                     int64_t *value, tally_call *call)
{
    struct operation *use = history_begin_register(history, HISTORY_COUNT, name, 0);
    tally_status status = tally_counter_current(store, name, value, call);
    history_end_register(use, status, status == TALLY_OK ? *value : 0);
    return status;
}

tally_status observe_counter_reset(struct history *history, tally_store *store, const char *name,
                                   int64_t value, tally_call *call)
{
    struct operation *use = history_begin_register(history, HISTORY_RESET, name, value);
    tally_status status = tally_counter_reset(store, name, value, call);
    history_end_register(use, status, value);
    return status;
}

tally_status observe_checkpoint_advance(struct history *history, tally_store *store,
                                        const char *name, uint64_t position, tally_call *call)
{
    struct operation *use =
        history_begin_register(history, HISTORY_ADVANCE, name, (int64_t)position);
    uint64_t current = 0;
    tally_status status = position == 0
                              ? tally_checkpoint_get(store, name, &current, call)
                              : tally_checkpoint_advance(store, name, position, &current, call);
    history_end_register(use, status, (int64_t)current);
    return status;
}

static bool is_read_after(const struct operation *use, const struct operation *since)
{
    for (const struct operation *each = since->next; each != NULL; each = each->next) {
        if ((each->reg.verb == HISTORY_ADVANCE) == (use->reg.verb == HISTORY_ADVANCE) &&
            strcmp(each->reg.name, use->reg.name) == 0) {
            return true;
        }
    }
    return false;
}

const char *observe_violation(struct history *history, tally_store *store, tally_call *call)
{
    const struct operation *log = record_read(history, store, NULL, NULL, call);
    tally_status status = log->status;
    for (const struct operation *each = history->first; status == TALLY_OK && each != log;
         each = each->next) {
        if (each->kind == OPERATION_REGISTER && !is_read_after(each, log)) {
            int64_t value = 0;
            status = each->reg.verb == HISTORY_ADVANCE
                         ? observe_checkpoint_advance(history, store, each->reg.name, 0, call)
                         : observe_counter_current(history, store, each->reg.name, &value, call);
        }
    }
    return status == TALLY_OK ? history_verify(history, log) : call->message;
}
