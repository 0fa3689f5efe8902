/* The public ways to append: all at once, or as a streamed transaction. */
#include <stdlib.h>

#include "core/append.h"

struct tally_txn {
    struct append append;
    tally_status failure; /* TALLY_OK while it lives */
    char message[TALLY_MESSAGE_BYTES];
};

tally_status tally_append(tally_store *store, const tally_command *commands, size_t command_count,
                          const tally_append_options *options, tally_receipt *receipt,
                          tally_call *caller)
{
    struct call call;
    struct append append;
    append.receipt = (tally_receipt){0};
    tally_status status = store_enter(store, &call, caller);
    if (status == TALLY_OK) {
        status = append_begin(&append, store, options, &call);
        append.holds_back = false; /* all of it is at hand */
        if (status == TALLY_OK) {
            status = append_stage(&append, commands, command_count, &call);
        }
        if (status == TALLY_OK) {
            status = append_commit(&append, &call);
        }
        append_end(&append, &call);
    }
    if (receipt != NULL) {
        *receipt = append.receipt;
    }
    return store_leave(&call, status, caller);
}

static tally_status begin(tally_store *store, const tally_append_options *options,
                          tally_txn **begun, struct call *call)
{
    tally_txn *txn = calloc(1, sizeof *txn);
    if (txn == NULL) {
        return call_no_memory(call);
    }
    tally_status status = append_begin(&txn->append, store, options, call);
    if (status != TALLY_OK) {
        append_end(&txn->append, call);
        free(txn);
        return status;
    }
    *begun = txn;
    return TALLY_OK;
}

tally_status tally_txn_begin(tally_store *store, const tally_append_options *options,
                             tally_txn **txn, tally_call *caller)
{
    struct call call;
    tally_status status = store_enter(store, &call, caller);
    if (txn != NULL) {
        *txn = NULL;
    }
    if (status == TALLY_OK) {
        status = store_require(txn != NULL, "txn", &call);
    }
    if (status == TALLY_OK) {
        status = begin(store, options, txn, &call);
    }
    return store_leave(&call, status, caller);
}

static tally_status enter(const tally_txn *txn, struct call *call, const tally_call *caller)
{
    tally_status status = store_enter(txn == NULL ? NULL : txn->append.store, call, caller);
    if (txn != NULL && txn->failure != TALLY_OK) {
        return call_fail(call, txn->failure, "%s", txn->message);
    }
    return status;
}

/* Lets go of the engine at once: a dead transaction must hold up nobody until its close. */
static void finish(tally_txn *txn, tally_status failure, const char *message, struct call *call)
{
    txn->failure = failure;
    memcpy(txn->message, message, strlen(message) + 1);
    append_end(&txn->append, call);
}

static tally_status leave(tally_txn *txn, struct call *call, tally_status status,
                          tally_call *caller)
{
    if (status != TALLY_OK && txn != NULL && txn->failure == TALLY_OK &&
        !store_is_inherited(txn->append.store)) {
        finish(txn, status, call->message, call);
    }
    return store_leave(call, status, caller);
}

tally_status tally_txn_stage(tally_txn *txn, const tally_command *commands, size_t command_count,
                             tally_call *caller)
{
    struct call call;
    tally_status status = enter(txn, &call, caller);
    if (status == TALLY_OK) {
        status = append_stage(&txn->append, commands, command_count, &call);
    }
    return leave(txn, &call, status, caller);
}

tally_status tally_txn_extend(tally_txn *txn, const tally_event *events, size_t event_count,
                              tally_call *caller)
{
    struct call call;
    tally_status status = enter(txn, &call, caller);
    if (status == TALLY_OK) {
        status = append_extend(&txn->append, events, event_count, &call);
    }
    return leave(txn, &call, status, caller);
}

tally_status tally_txn_flush(tally_txn *txn, tally_call *caller)
{
    struct call call;
    tally_status status = enter(txn, &call, caller);
    if (status == TALLY_OK) {
        status = append_flush(&txn->append, &call);
    }
    return leave(txn, &call, status, caller);
}

tally_status tally_txn_commit(tally_txn *txn, tally_receipt *receipt, tally_call *caller)
{
    struct call call;
    tally_status status = enter(txn, &call, caller);
    if (status == TALLY_OK) {
        status = append_commit(&txn->append, &call);
    }
    if (status == TALLY_OK) {
        finish(txn, TALLY_INVALID, "the transaction has already committed", &call);
    }
    if (receipt != NULL) {
        *receipt = txn == NULL ? (tally_receipt){0} : txn->append.receipt;
    }
    return leave(txn, &call, status, caller);
}

void tally_txn_close(tally_txn *txn, tally_call *caller)
{
    if (txn != NULL && !store_is_inherited(txn->append.store)) {
        struct call call;
        store_enter(txn->append.store, &call, caller);
        append_end(&txn->append, &call);
        free(txn);
        store_report_cost(&call, caller);
    }
}
